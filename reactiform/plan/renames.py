"""Updates that change an identity field. The old name then means no object, or another, to whatever else has it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from reactiform.plan.diff import MAKING
from reactiform.plan.identity import compare, identity_key
from reactiform.plan.objects import Refusal
from reactiform.plan.result import PlanResult
from reactiform.state.records import Record
from reactiform.values import urns
from reactiform.values.compare import differs
from reactiform.values.graphs import reachable
from reactiform.values.wording import spelled


def rename_refusals(plan: PlanResult) -> Iterator[Refusal]:
    """For a rename that would take an object from another record and its guards, or race with a create of that name."""
    renaming = {
        node.urn: it.prior
        for node, it in plan.changing()
        if it.action == "update" and it.prior and (before := it.prior_inputs) is not None
        if any(differs(before.get(name), it.inputs.get(name)) for name in node.schema.identity)
    }
    if not renaming:
        return
    examples = {it.type: it for it in renaming.values()}
    found = [it.prior for it in plan.decisions if it and it.prior]
    planned = [
        replace(example, urn=node.urn, provider=plan.providers[node.provider], inputs=it.inputs, outputs={})
        for node, it in plan.changing()
        if it.action in MAKING and (example := examples.get(node.schema.type))
    ]
    recorded, made = _by_identity([*plan.ledger.records().values(), *found]), _by_identity(planned)
    for urn, record in renaming.items():
        key, subject = identity_key(record), f"{urns.label(urn)} would be renamed"
        twins = [it for it in recorded.get(key, ()) if (it.urn, it.instance) != (urn, record.instance)]
        if twin := next((it for it in twins if compare(record, it) == "yes"), None):
            advice = f"Remove that in a deploy before the rename, or {spelled('forget()')} it."
            yield Refusal(twin.urn, f"{subject}, but {urns.label(twin.urn)} is the same object. {advice}")
            continue
        takers = [it.urn for it in made.get(key, ()) if compare(it, record) == "yes"]
        later = reachable([plan.graph.by_urn[urn]], plan.graph.needed_by.__getitem__) if takers else ()
        for taker in (it for it in takers if plan.graph.by_urn[it] not in later):
            problem = f"{urns.label(taker)} may be created under its old name before that"
            yield Refusal(urn, f"{subject}, but {problem}. Have the new one depend on it, or use two deploys.")


def _by_identity(records: list[Record]) -> dict[Hashable, list[Record]]:
    index: dict[Hashable, list[Record]] = {}
    for record in records:
        if (key := identity_key(record)) is not None:
            index.setdefault(key, []).append(record)
    return index
