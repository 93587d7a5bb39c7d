"""Plans and drift as coloured differences."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from reactiform.notebook import markup
from reactiform.notebook.markup import (
    MOST_ROWS,
    Html,
    View,
    badge,
    block,
    card,
    counted,
    left_out,
    notices,
    quiet,
    tag,
)
from reactiform.notebook.picture import picture
from reactiform.notebook.stale_providers import stale_provider_warnings
from reactiform.plan.changes import Change, DriftChange, OutputChange
from reactiform.plan.result import PlanResult
from reactiform.render import text
from reactiform.render.differences import around_difference, edits
from reactiform.render.graphs import outline
from reactiform.render.text import LOOKS, Tone
from reactiform.values.marks import Values
from reactiform.values.paths import format_path
from reactiform.values.text import quoted
from reactiform.workspace import Drift, Plan, is_readable, origin_of

# When not all fit, what destroys something must not be what is left out.
_URGENCY: dict[Tone, int] = {"remove": 0, "change": 1, "add": 2, "note": 3}
_FIELD_ROWS = 400


def plan_view(plan: Plan) -> View:
    if not is_readable(plan):
        advice = ("To look at it: ", markup.code("await plan.decrypt(encryption)"))
        return View(card("Plan", badge("encrypted", "note"), markup.footnote(advice)), repr(plan))
    changes, outputs, origin = plan.changes, plan.output_changes, origin_of(plan)
    counts = collections.Counter(change.action for change in changes)
    badges = [
        badge(f"{counts[action]:,} {words}", tone) for action, (_, words, tone) in LOOKS.items() if counts[action]
    ]
    badges += [badge(f"{counted(len(outputs), 'output')} to change", "note")] * bool(outputs)
    warnings = [*(stale_provider_warnings(origin.setup.providers) if origin else ()), *plan.warnings]
    urgent = sorted(range(len(changes)), key=lambda number: _URGENCY[LOOKS[changes[number].action][2]])
    shown = [changes[number] for number in sorted(urgent[:MOST_ROWS])]
    html = card(
        f"Plan for {markup.name(plan.app)}",
        badges or badge("only the state changes" if plan else "no changes", "note"),
        notices("Refusal", plan.refusals, "refusal", "plan.refusals"),
        notices("Warning", warnings, "warning", "plan.warnings"),
        _graph(origin.result, changes) if origin and changes else None,
        [_change(change, _most_fields(shown)) for change in shown],
        left_out(len(changes) - len(shown), "change", "plan.changes"),
        _outputs(outputs),
    )
    lines = text.plan_lines(plan.app, changes, outputs, warnings, plan.refusals, bool(plan))
    last = text.summary(plan.app, changes, outputs, bool(plan))
    last += f" It has {counted(len(plan.refusals), 'refusal')}." * bool(plan.refusals)
    return View(html, markup.plain((line.text for line in lines), last))


def _graph(plan: PlanResult, changes: Sequence[Change]) -> Html:
    graph = plan.program if plan.scope.destroy else plan.graph
    return picture(outline(plan.ledger.app, graph, changes))


def _most_fields(shown: Sequence[object]) -> int:
    return min(2 * markup.MOST_FIELDS, _FIELD_ROWS // len(shown))


def _change(change: Change, most: int) -> Html:
    tone = LOOKS[change.action][2]
    values: Html = None
    if change.before is None:
        after = change.after or {}
        rows = ((format_path((name,)), markup.value(value)) for name, value in after.items())
        values = markup.fields(rows, len(after), most)
    elif change.after is not None:
        values = _differences(change.before, change.after, most)
    return block(
        tone,
        badge(change.action.replace("_", " "), tone),
        markup.resource(change.urn),
        [tag("div", quiet(markup.clipped(note, 300)), style="padding:0 8px") for note in text.notes(change)[:most]],
        values,
    )


def _differences(before: Values, after: Values, most: int) -> Html:
    found = list(edits(before, after))
    rows = ((it.place, quiet(it.note) if it.note else _arrow(it.before, it.after)) for it in found)
    return markup.fields(rows, len(found), most)


def _arrow(before: Any, after: Any) -> Html:
    lead, before, after, tail = around_difference(before, after)

    def side(name: str, value: Any, tone: Tone) -> Html:
        style = f"text-decoration:none;padding:1px 3px;border-radius:3px;background-color:{markup.colour(tone, 0.2)}"
        return tag(name, lead, markup.value(value, is_on_tint=True), tail, style=style)

    return side("del", before, "remove"), " → ", side("ins", after, "add")


def _outputs(outputs: Sequence[OutputChange]) -> Html:
    def rows() -> Iterator[tuple[str, Html]]:
        for output in outputs:
            if output.action == "update":
                change = _arrow(output.before, output.after)
            else:
                change = markup.value(output.after) if output.action == "create" else badge("removed", "remove")
            yield f"{output.stack}.{output.name}", change

    return block("note", tag("strong", "Outputs"), markup.fields(rows(), len(outputs))) if outputs else None


def drift_view(drift: Drift) -> View:
    gone = [change for change in drift.changes if change.after is None]
    changed = [change for change in drift.changes if change.after is not None]
    shown = list(itertools.islice(itertools.chain(gone, changed), MOST_ROWS))
    badges = [badge(f"{len(gone):,} gone", "remove")] * bool(gone)
    badges += [badge(f"{len(changed):,} changed", "change")] * bool(changed)
    html = card(
        f"Drift of {markup.name(drift.app)}",
        badges or badge("no drift", "add"),
        [_drifted(change, _most_fields(shown)) for change in shown],
        left_out(len(drift.changes) - len(shown), "resource", "drift.changes"),
    )
    last = f"App {quoted(drift.app)}: {counted(len(drift.changes), 'resource')} drifted."
    return View(html, markup.plain((line.text for line in text.drift_lines(drift.app, drift.changes)), last))


def _drifted(change: DriftChange, most: int) -> Html:
    if change.after is None:
        return block("remove", badge("gone", "remove"), markup.resource(change.urn))
    heading = badge("changed", "change"), markup.resource(change.urn)
    return block("change", heading, _differences(change.before, change.after, most))
