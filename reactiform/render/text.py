"""Plans and drift as lines of text. Each line comes with a tone, which a terminal may turn into a colour."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from reactiform.plan.changes import Change, DriftChange, OutputChange
from reactiform.plan.diff import Action
from reactiform.render.differences import Edit, around_difference, edits, line_edits
from reactiform.render.values import is_short, one_line, whole
from reactiform.values import urns
from reactiform.values.paths import ABSENT, format_path
from reactiform.values.text import counted, quoted

Tone = Literal["plain", "add", "change", "remove", "note", "warning", "refusal"]

_INDENT = " " * 6
_TONES: dict[str, Tone] = {"+": "add", "-": "remove", "#": "note"}


class Line(NamedTuple):
    text: str
    tone: Tone = "plain"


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
        name = f"{sign:>3} output {quoted(output.name)} of stack {quoted(output.stack)}"
        if output.action == "create":
            first, *rest = whole(output.after, f"{name} = ")
            yield from (Line(first, tone), *(Line(_INDENT + line) for line in rest))
        elif output.action == "update" and is_short(output.before) and is_short(output.after):
            yield Line(f"{name}: {_arrow(output.before, output.after)}", tone)
        else:
            yield Line(name, tone)
            yield from _difference_lines(output.before, output.after, "value") if output.action == "update" else ()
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
            yield from (Line(_INDENT + line) for line in whole(value, f"{format_path((name,))} = "))
    elif change.after is not None:
        yield from _difference_lines(change.before, change.after)


def _difference_lines(before: Any, after: Any, place: str = "") -> Iterator[Line]:
    for edit in edits(before, after, place):
        yield from (Line(_INDENT + line, tone) for line, tone in _edit_lines(edit))


def _edit_lines(edit: Edit) -> Iterator[tuple[str, Tone]]:
    place, before, after, note = edit
    if note:
        yield f"{place}: {note}", "plain"
    elif type(before) is type(after) is str and "\n" in before + after:
        yield f"{place}:", "plain"
        yield from ((f"  {line}", _TONES.get(line[0], "plain")) for line in line_edits(before, after))
    elif type(before) is type(after) is str or (is_short(before) and is_short(after)):
        yield f"{place}: {_arrow(before, after)}", "plain"
    else:
        for sign, value in ("-", before), ("+", after):
            lines = () if value is ABSENT else whole(value, f"{place} = ")
            yield from ((f"{sign} {line}", _TONES[sign]) for line in lines)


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
    lead, before, after, tail = around_difference(before, after)
    return f"{lead}{one_line(before)}{tail} -> {lead}{one_line(after)}{tail}"
