"""Writing HCL, laid out as `tofu fmt` would lay it out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from msgspec import Struct

from reactiform.providers.terraform.schema import Type
from reactiform.values.intake import BadValue
from reactiform.values.text import kind_of

STRING = Type("string")

_WIDTH = 80
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_UNUSUAL = re.compile(r'[^ -~]|["\\]')
_OPENING = re.compile(r"(?<![$%])([$%]++)\{")
_BARE_KEY = re.compile(r"(?!(?:for|null|true|false)\Z)[A-Za-z_][A-Za-z0-9_]*")
# Formatting lines keys up by what a reader takes for one character. Each of these is one, whatever stands beside it.
_JOINING = re.compile("[^ -~\u00c0-\u024f\u0391-\u0482\u3041-\u3096\u30a1-\u30fa\u4e00-\u9fff\uac00-\ud7a3]")


class Expression(Struct, frozen=True, eq=False):
    """An expression. `text` is one line; `spread` is the same on several, where that reads better."""

    text: str
    type: Type | None = None
    sensitive: bool = False
    spread: str | None = None


def _code_point(char: str) -> str:
    return f"\\u{ord(char):04x}" if ord(char) < 0x10000 else f"\\U{ord(char):08x}"


def escaped(text: str) -> str:
    """`text` for between quotes."""
    text = _UNUSUAL.sub(lambda it: _ESCAPES.get(it[0]) or (it[0] if it[0].isprintable() else _code_point(it[0])), text)
    # "${" is escaped as "$${", and "%{" alike. After another $ or % that is ambiguous, so code points are used.
    return _OPENING.sub(lambda it: (it[1] * 2 if len(it[1]) == 1 else "".join(map(_code_point, it[1]))) + "{", text)


def string(text: str) -> str:
    return f'"{escaped(text)}"'


def template(pieces: Iterable[str | Expression]) -> str:
    """Text with expressions in it."""
    parts, text = [], ""
    for piece in pieces:
        if isinstance(piece, str):
            text += piece
        else:
            kept = text.rstrip("$%")
            parts += [escaped(kept), *map(_code_point, text[len(kept) :]), "${" + piece.text + "}"]
            text = ""
    return f'"{"".join(parts)}{escaped(text)}"'


def inline(value: Any) -> str:
    """A plain value, in which `Expression` may occur, on one line."""
    kind = type(value)
    if kind is str:
        return string(value)
    if kind is Expression:
        return str(value.text)
    if value is None or kind is bool:
        return {None: "null", True: "true", False: "false"}[value]
    if kind in (int, float, Decimal):
        return (repr(value) if kind is float else str(Decimal(value))) if value else "0"
    if kind in (list, tuple):
        return f"[{', '.join(map(inline, value))}]"
    if kind is dict:
        return f"{{ {', '.join(f'{_key(key)} = {inline(item)}' for key, item in value.items())} }}" if value else "{}"
    advice = " Decode it, or encode it in base64." if kind is bytes else ""
    raise BadValue(f"is {kind_of(value)}, which Terraform has no type for.{advice}")


def spread(value: Any) -> str:
    """Like `inline`, with a line for each item of a mapping or of a long list."""
    if type(value) is Expression:
        return value.spread or value.text
    if type(value) is dict and value:
        return _braced("", attributes([(_key(key), spread(item)) for key, item in value.items()]))
    if type(value) in (list, tuple):
        items = [spread(item) for item in value]
        if sum(len(item) + 2 for item in items) > _WIDTH or any("\n" in item for item in items):
            return "[\n" + indented(",\n".join(items)) + ",\n]"
        return f"[{', '.join(items)}]"
    return inline(value)


def argument(value: Any) -> str:
    """Like `spread`, for the whole of an argument, where lines of text can stand as lines."""
    if type(value) is str and value.endswith("\n") and value.count("\n") > 1:
        lines = value.split("\n")[:-1]
        is_safe = all(line.isprintable() and line == line.rstrip() and line.strip() != "EOT" for line in lines)
        # What all lines are indented by is taken off them, and the escapes differ from those between quotes.
        if is_safe and value[0].isascii() and value[0].strip() and "$$" not in value and "%%" not in value:
            return "<<-EOT\n" + indented(value.replace("${", "$${").replace("%{", "%%{")) + "EOT"
    return spread(value)


def _key(key: str | Expression) -> str:
    if isinstance(key, Expression):
        return f"({key.text})"
    return key if _BARE_KEY.fullmatch(key) else _JOINING.sub(lambda it: _code_point(it[0]), string(key))


def step(key: str | int, *, is_attribute: bool) -> str:
    """What follows an expression to select a part of it."""
    return f".{key}" if is_attribute and isinstance(key, str) and _BARE_KEY.fullmatch(key) else f"[{inline(key)}]"


def attributes(pairs: Sequence[tuple[str, str]]) -> str:
    """A line for each name and expression. Neighbours are lined up, except one that opens a bracket."""
    lines: list[str] = []
    run: list[tuple[str, str]] = []

    def end_run() -> None:
        width = max((len(name) for name, _ in run), default=0)
        lines.extend(f"{name:{width}} = {text}" for name, text in run)
        run.clear()

    for name, text in pairs:
        if "\n" in text and not text.startswith("<<"):
            end_run()
            lines.append(f"{name} = {text}")
        else:
            run.append((name, text))
    end_run()
    return "\n".join(lines)


def block(head: str, *sections: str) -> str:
    return _braced(f"{head} ", paragraphs(sections))


def paragraphs(sections: Iterable[str]) -> str:
    return "\n\n".join(filter(None, sections))


def _braced(head: str, body: str) -> str:
    return f"{head}{{\n{indented(body)}\n}}" if body else f"{head}{{}}"


def indented(text: str) -> str:
    return "\n".join(line and f"  {line}" for line in text.split("\n"))
