"""Telling drift from a changed program, so that a keeper repairs the one and never rolls out the other.

A plan shows both together. A second plan that reads nothing shows only how the program differs from the state. If that
is empty, all that the first would do is undo drift.

A repair that fails halfway leaves a state that differs from any program. So its note names the serial that it began
from, and the next check compares the program with that earlier state.
"""

from __future__ import annotations

import contextlib
import re
from typing import NamedTuple

from msgspec.structs import replace

from reactiform.dsl.app import App
from reactiform.fleet.factories import described
from reactiform.fleet.messages import Condition
from reactiform.plan.ignoring import ignored_inputs
from reactiform.state.ledger import Ledger
from reactiform.values.errors import DeclarationError, StalePlanError, StateError
from reactiform.values.text import quoted
from reactiform.workspace import Plan, PlanOptions, Session, Workspace, engine_of, result_of

_NOTE = "Repair of drift from serial "


class Found(NamedTuple):
    condition: Condition
    drifted: int = 0
    repair: tuple[App, Plan] | None = None
    note: str = ""
    is_lasting: bool = False
    """Some drift is in inputs that the program leaves open, which no deploy undoes."""


async def examine(app: App, workspace: Workspace) -> Found:
    ledger = await (engine := engine_of(workspace)).load(app)
    if ledger.description.retired:  # A destroy that has not finished is no drift.
        return Found("not_deployed")
    # Labels and parameters are part of what a rollout changes.
    app = described(app, ledger.description.labels, ledger.description.parameters)
    lasting = _lasting(plan := await workspace.plan(app))
    if not (plan.changes or plan.output_changes):
        return Found("drifted" if lasting else "ok", len(lasting))
    serial: int | None = ledger.serial
    if not await _is_deployed(app, workspace, ledger):
        serial = await _start_of_unfinished_repair(app, workspace)
    if await workspace.locked(app) or (await engine.load(app)).serial != ledger.serial:
        raise StalePlanError(f"Another run changed app {quoted(app.name)} while it was checked.")
    if serial is not None:
        drifted = len(lasting | {it.urn for it in plan.changes})
        return Found("drifted", drifted, (app, plan), f"{_NOTE}{serial}", bool(lasting))
    if not (ledger.objects or ledger.outputs):
        return Found("not_deployed")
    return Found("outdated", len((await workspace.drift(app)).changes))


def _lasting(plan: Plan) -> set[str]:
    """What only the provider sets is no drift, and nor is what `ignore_changes` names."""
    graph = result_of(plan).graph
    ignored = {it.urn: ignored_inputs(graph.nodes[graph.by_urn[it.urn]]) for it in plan.drift}
    return {it.urn for it in plan.drift if {*it.fields} - {*it.computed, *ignored[it.urn]}}


async def _is_deployed(app: App, workspace: Workspace, ledger: Ledger) -> bool:
    """Whether the program is what `ledger` records, whatever has become of the objects."""
    for record in [it for it in ledger.objects.values() if it.dirty]:
        ledger.apply(ledger.rewritten(replace(record, dirty=None)))

    async def work(session: Session) -> bool:
        session.begin_from(ledger)
        plan = await session.plan(ledger, PlanOptions(refresh=False))
        others = plan.deletions or plan.deferred or plan.moves or plan.replays or plan.publishing or plan.unpublishing
        return not others and all(it.only_learns for _, it in plan.changing())

    return await engine_of(workspace).session(app, work)


async def _start_of_unfinished_repair(app: App, workspace: Workspace) -> int | None:
    """Its serial, if nothing but attempts at that repair has changed the state since, and the program is the same."""
    runs = await workspace.runs(app)
    if not (runs and (match := re.fullmatch(f"{_NOTE}([0-9]+)", runs[0].note or ""))):
        return None
    serial = int(match[1])
    before = next((it for it in runs if it.note != match[0] or it.outcome == "succeeded"), None)
    if before is None or (before.serial is not None and before.serial <= serial):
        with contextlib.suppress(DeclarationError, StateError):  # The history may no longer have it.
            if await _is_deployed(app, workspace, await engine_of(workspace).load(app, serial)):
                return serial
    return None
