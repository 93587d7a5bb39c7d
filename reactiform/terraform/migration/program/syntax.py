"""Python expressions, laid out so that a formatter leaves them alone at a line length of 88 or 120."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from msgspec import Struct

INDENT = "    "
_NARROW = 88
_WIDE = 120


class Text(Struct, frozen=True):
    """A string literal."""

    value: str


class Bracket(Struct, frozen=True):
    """A call, a list, a dict or a subscript. Each item has what goes before it, such as `name=`."""

    opening: str
    items: Sequence[tuple[str, PythonCode]]
    closing: str
    is_subscript: bool = False


PythonCode: TypeAlias = str | Text | Bracket
"""A `str` is source as it is."""


def call(function: str, *arguments: PythonCode, keywords: Iterable[tuple[str, PythonCode]] = ()) -> Bracket:
    named = [(f"{name}=", value) for name, value in keywords]
    return Bracket(f"{function}(", [*(("", argument) for argument in arguments), *named], ")")


def list_of(items: Iterable[PythonCode]) -> Bracket:
    return Bracket("[", [("", item) for item in items], "]")


def dict_of(items: Iterable[tuple[str, PythonCode]]) -> Bracket:
    return Bracket("{", [(f"{literal(key)}: ", value) for key, value in items], "}")


def literal(text: str, quote: str | None = None) -> str:
    quote = quote or ("'" if text.count('"') > text.count("'") else '"')
    escaped = text.replace("\\", "\\\\").replace(quote, f"\\{quote}")
    if not escaped.isprintable():
        escaped = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in escaped)
    return f"{quote}{escaped}{quote}"


def statement(prefix: str, code: PythonCode, depth: int = 0, suffix: str = "") -> list[str]:
    """A bracket that is broken up ends in a comma, which tells a formatter to keep it so."""
    margin = INDENT * depth
    flat = _flat(code, _NARROW)
    if type(code) is Bracket and code.items and (flat is None or _width(margin + prefix + flat + suffix) > _NARROW):
        comma = "" if code.is_subscript else ","
        inner = [line for before, item in code.items for line in statement(before, item, depth + 1, comma)]
        return [margin + prefix + code.opening, *inner, margin + code.closing + suffix]
    if type(code) is Text and len(margin + prefix + literal(code.value) + suffix) > _WIDE:
        pieces = _pieces(code.value, max(_NARROW - len(margin + INDENT), 40))
        # A formatter would join pieces that fit on a line of their own.
        if len(margin + INDENT + literal(code.value)) > _WIDE and len(pieces) > 1:
            return [f"{margin}{prefix}(", *(margin + INDENT + piece for piece in pieces), f"{margin}){suffix}"]
        return [f"{margin}{prefix}(", margin + INDENT + literal(code.value), f"{margin}){suffix}"]
    return [margin + prefix + (flat or _flat(code, None) or "") + suffix]


def _flat(code: PythonCode, room: int | None) -> str | None:
    """On one line, or `None` as soon as that is surely longer than `room`."""
    if isinstance(code, str):
        return code
    if isinstance(code, Text):
        return literal(code.value)
    parts, used = [], 0
    for before, item in code.items:
        if (text := _flat(item, room)) is None or (room and (used := used + len(before + text)) > room):
            return None
        parts.append(before + text)
    return code.opening + ", ".join(parts) + code.closing


def _pieces(text: str, room: int) -> list[str]:
    """Literals that add up to `text`, each ending at a line break or a space where it can."""
    pieces = []
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        start = 0
        while start < len(line):
            piece = line[start : start + room]
            while len(literal(piece)) > room:
                piece = piece[:-1]
            if start + len(piece) < len(line) and " " in piece[len(piece) // 2 :]:
                piece = piece[: piece.rindex(" ") + 1]
            pieces.append(literal(piece))
            start += len(piece)
    return pieces


def _width(line: str) -> int:
    return len(line) if line.isascii() else sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in line)


def snake_case(name: str) -> str:
    """The ASCII words of `name`, which may be none."""
    spaced = re.sub(
        r"(?<=[a-z0-9])(?=[A-Z])", " ", unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    )
    return "_".join(re.findall(r"[a-z0-9]+", spaced.lower()))


class Namespace:
    """Hands out identifiers, each once."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {*keyword.kwlist, *reserved}
        self._counts: dict[str, int] = {}

    def take(self, *candidates: str) -> str:
        """The first of `candidates` that is free, or else the last with a number. The last must begin with a letter."""
        name = next(
            (candidate for candidate in candidates if candidate[:1].isalpha() and candidate not in self._taken), None
        )
        while name is None or name in self._taken:
            self._counts[candidates[-1]] = self._counts.get(candidates[-1], 1) + 1
            name = f"{candidates[-1]}_{self._counts[candidates[-1]]}"
        self._taken.add(name)
        return name
