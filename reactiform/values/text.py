"""Putting users' text into messages."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Spell out whatever a terminal would act on rather than show, line breaks included."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable_lines(text: str) -> str:
    return "\n".join(printable(line) for line in text.split("\n"))


def quoted(text: str) -> str:
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def kind_of(value: object) -> str:
    """What `value` is, without showing it: "an int", "a Future", "None"."""
    if value is None:
        return "None"
    if isinstance(value, type):
        return f"the class {printable(value.__name__)} itself"
    name = printable(getattr(type(value), "_shown_as", type(value).__name__))
    return f"an {name}" if name[0] in "aeioAEIO" else f"a {name}"


def suggestion(wrong: str, names: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest of `names`; empty if there are none."""
    candidates = sorted(set(names))
    if nearest := difflib.get_close_matches(wrong, candidates, n=1):
        return f" Did you mean {quoted(nearest[0])}?"
    return f" The choices are {listing([quoted(name) for name in candidates])}." if candidates else ""


def listing(items: Sequence[str], *, most: int = 10, separator: str = ", ") -> str:
    rest = [f"and {len(items) - most} more"] if len(items) > most else []
    return separator.join([*items[:most], *rest])


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
