"""Plans and drift as lines of text. Each line comes with a tone, which a terminal may turn into a colour."""

from __future__ import annotations

import collections
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from reactiform.plan.changes import Change, DriftChange, OutputChange
from reactiform.plan.diff import Action
from reactiform.values import urns
from reactiform.values.compare import differences
from reactiform.values.marks import Secret, Unknown, Values
from reactiform.values.paths import ABSENT, format_path, value_at
from reactiform.values.text import counted, quoted

Tone = Literal["plain", "add", "change", "remove", "note", "warning", "refusal"]

_WIDEST = 200
_CONTEXT = 20


class Line(NamedTuple):
    text: str
    tone: Tone = "plain"


class Mark(str):
    """Words that stand in for a value, which may be set apart from users' own text."""


LOOKS: dict[Action, tuple[str, str, Tone]] = {
    "create": ("+", "to create", "add"),
    "resume": ("+", "to resume", "add"),
    "import": ("<-", "to import", "add"),
    "update": ("~", "to update", "change"),
    "replace": ("-/+", "to replace", "remove"),
    "may_replace": ("?", "to update or replace", "remove"),
    "delete": ("-", "to delete", "remove"),
    "forget": ("/", "to forget", "change"),
    "move": ("->", "to move", "change"),
    "read": ("<=", "to read", "note"),
    "record": ("=", "to record", "note"),
}


def joined(lines: Iterable[Line]) -> str:
    return "\n".join(line.text for line in lines)


def summary(app: str, changes: Sequence[Change], outputs: Sequence[OutputChange], has_effect: bool) -> str:
    counts = collections.Counter(change.action for change in changes)
    parts = [f"{counts[action]} {words}" for action, (_, words, _) in LOOKS.items() if counts[action]]
    parts += [f"{counted(len(outputs), 'output')} to change"] * bool(outputs)
    nothing = "no resource changes, but the state is brought up to date" if has_effect else "no changes"
    return f"App {quoted(app)}: {', '.join(parts) or nothing}."


def plan_lines(
    app: str,
    changes: Sequence[Change],
    outputs: Sequence[OutputChange],
    warnings: Sequence[str],
    refusals: Sequence[str],
    has_effect: bool,
) -> Iterator[Line]:
    for change in changes:
        yield from _change_lines(change)
    for output in outputs:
        sign, _, tone = LOOKS[output.action]
        values = {"create": f" = {shown(output.after)}", "update": f": {_arrow(output.before, output.after)}"}
        name = f"output {quoted(output.name)} of stack {quoted(output.stack)}"
        yield Line(f"{sign:>3} {name}{values.get(output.action, '')}", tone)
    if changes or outputs:
        yield Line("")
    yield from (Line(f"Warning: {warning}", "warning") for warning in warnings)
    yield from (Line(f"Refused: {refusal}", "refusal") for refusal in refusals)
    is_blocked = refusals and not (changes or outputs)
    yield Line(f"App {quoted(app)}: refused." if is_blocked else summary(app, changes, outputs, has_effect))


def notes(change: Change) -> list[str]:
    moved = [f"moved from {urns.label(change.moved_from)}"] if change.moved_from else []
    return [*moved, *change.reasons] + [
        "the new object is created before the old one goes"
    ] * change.create_before_delete


def _change_lines(change: Change) -> Iterator[Line]:
    sign, _, tone = LOOKS[change.action]
    sign = "+/-" if change.action == "replace" and change.create_before_delete else sign
    yield Line(f"{sign:>3} {change.action.replace('_', ' ')} {urns.label(change.urn)}", tone)
    yield from (Line(f"      # {note}", "note") for note in notes(change))
    if change.before is None:
        for name, value in (change.after or {}).items():
            yield Line(f"      {format_path((name,))} = {shown(value)}")
    elif change.after is not None:
        yield from _difference_lines(change.before, change.after)


def _difference_lines(before: Values, after: Values) -> Iterator[Line]:
    for path in differences(before, after):
        yield Line(f"      {format_path(path)}: {_arrow(value_at(before, path), value_at(after, path))}")


def drift_lines(app: str, changes: Sequence[DriftChange]) -> Iterator[Line]:
    for change in changes:
        if change.after is None:
            yield Line(f"  - {urns.label(change.urn)} is gone", "remove")
        else:
            yield Line(f"  ~ {urns.label(change.urn)} was changed", "change")
            yield from _difference_lines(change.before, change.after)
    if changes:
        yield Line("")
    yield Line(f"App {quoted(app)}: {counted(len(changes), 'resource') + ' drifted' if changes else 'no drift'}.")


def _arrow(before: Any, after: Any) -> str:
    lead, before, after = from_first_difference(before, after)
    return f"{lead}{shown(before)} -> {lead}{shown(after)}"


def from_first_difference(before: Any, after: Any) -> tuple[str, Any, Any]:
    """Two long texts would be cut before the place where they differ, so they lose their start to a lead of dots."""
    if type(before) is str and type(after) is str and max(len(before), len(after)) > _WIDEST:
        start = max(0, len(os.path.commonprefix([before, after])) - _CONTEXT)  # noqa: RUF071 - they are not paths.
        return "..." if start else "", before[start:], after[start:]
    return "", before, after


def shown(value: Any) -> str:
    """A value on one line, cut if it is long."""
    return "".join(shown_pieces(value))


def shown_pieces(value: Any) -> Iterator[str]:
    room = _WIDEST
    for piece in _pieces(value):
        if len(piece) > room:
            yield type(piece)(piece[:room] + "...")
            return
        room -= len(piece)
        yield piece


def _pieces(value: Any) -> Iterator[str]:
    if type(value) is dict or type(value) is list:
        yield "{" if type(value) is dict else "["
        for position, item in enumerate(value):
            yield ", " if position else ""
            if type(value) is dict:
                yield f"{quoted(item[:_WIDEST])}: "
            yield from _pieces(value[item] if type(value) is dict else item)
        yield "}" if type(value) is dict else "]"
    elif type(value) is str:
        yield quoted(value[:_WIDEST])
    elif type(value) is bytes:
        yield repr(value[:_WIDEST])
    elif type(value) is int and value.bit_length() > 4 * _WIDEST:
        yield hex(value)
    elif value is ABSENT:
        yield Mark("(not set)")
    else:
        yield Mark(value) if type(value) in (Secret, Unknown, Mark) else str(value)
