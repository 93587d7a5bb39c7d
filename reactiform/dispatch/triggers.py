"""Keeping what `replace_triggered_by` means for deferred resources, as a later run no longer sees the changes."""

from __future__ import annotations

import contextlib
from collections.abc import Set

from reactiform.dsl.evaluator import EvaluationError, Evaluator, Memory
from reactiform.dsl.expanding import as_recorded
from reactiform.plan.result import PlanResult
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.values.errors import ReactiformError


async def triggered_later(plan: PlanResult, ledger: Ledger, run: Memory, undone: Set[str]) -> list[Record]:
    """The records that `plan` defers, and whose replacement the run calls for. `undone` are URNs that it left as is."""
    found: list[Record] = []
    if not (run.loaded and run.changed):  # Only modules have triggers.
        return found
    # The next plan reports an expression that fails.
    with contextlib.suppress(ReactiformError, EvaluationError):
        graph = await as_recorded(plan.program, ledger, memory := Memory(run.stack_output, run))
        records = [(node, ledger.current.get(node.urn)) for node in graph.declarations()]
        made = (node.owner for node, record in records if record and node.urn not in undone)
        memory.changed = {it: run.changed[it] for it in made if it in run.changed}
        evaluator = Evaluator(memory, {node.owner: record.outputs if record else {} for node, record in records})
        evaluator.arguments_of = graph.arguments_of
        for node, record in records:
            triggers = node.declaration._lifecycle.triggers if node.declaration._lifecycle else None
            if record and triggers is not None and plan.defers(node.urn) and await evaluator.value(triggers):
                found.append(record)
    return found
