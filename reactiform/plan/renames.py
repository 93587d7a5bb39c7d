"""Updates that change an identity field. The old name then means no object, or another, to whatever else has it."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from reactiform.plan.diff import MAKING
from reactiform.plan.identity import by_identity, compare, identity_key, unsettled_renames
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
    found = (it.prior for it in plan.decisions if it and it.prior)
    recorded = by_identity([*plan.ledger.records().values(), *found]) if renaming else {}
    for urn, record in renaming.items():
        others = (
            it for it in recorded.get(identity_key(record), ()) if (it.urn, it.instance) != (urn, record.instance)
        )
        if twin := next((it for it in others if compare(record, it) == "yes"), None):
            problem = f"{urns.label(urn)} would be renamed, but {urns.label(twin.urn)} is the same object."
            advice = f"Remove that in a deploy before the rename, or {spelled('forget()')} it."
            yield Refusal(twin.urn, f"{problem} {advice}")
    unsettled = (plan.ledger.objects[instance] for instance in unsettled_renames(plan.ledger))
    if records := [*renaming.values(), *(it for it in unsettled if it.urn not in renaming)]:
        yield from _old_name_taken(plan, records)


def _old_name_taken(plan: PlanResult, records: list[Record]) -> Iterator[Refusal]:
    """Such a create could write over the object, or be taken for it by a read."""
    graph, examples = plan.graph, {it.type: it for it in records}
    made = by_identity(
        replace(example, urn=node.urn, provider=plan.providers[node.provider], inputs=it.inputs, outputs={})
        for node, it in plan.changing()
        if it.action in MAKING and (example := examples.get(node.schema.type))
    )
    for record in records:
        takers = [it for it in made.get(identity_key(record), ()) if compare(it, record) == "yes"]
        index = graph.by_urn.get(record.urn)
        later = reachable([index], graph.needed_by.__getitem__) if takers and index is not None else ()
        for taker in (it.urn for it in takers if graph.by_urn[it.urn] not in later):
            problem = f"{urns.label(taker)} may be created under the old name of {urns.label(record.urn)}"
            yield Refusal(taker, f"{problem} before its rename is done. Have it depend on that, or use two deploys.")
