"""What a plan takes away: objects, the results of data sources, and stack outputs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

import attrs
from msgspec.structs import replace

from reactiform.plan.baseline import Baseline
from reactiform.plan.claims import Claims
from reactiform.plan.decide import Decision
from reactiform.plan.diff import REPLACING
from reactiform.plan.edges import RecordedEdges
from reactiform.plan.objects import Deletion
from reactiform.plan.result import PlanResult
from reactiform.plan.selection import within
from reactiform.state.records import GUARDS, Record, with_guards
from reactiform.values import urns

Decisions = Sequence[Decision | None]


def find_deletions(baseline: Baseline, decisions: Decisions) -> tuple[dict[str, Deletion], list[Record]]:
    """The objects that go, by instance, and the records of the data sources that do.

    While anything is deferred, `without_postponed` must follow.
    """
    graph, ledger, scope = baseline.graph, baseline.ledger, baseline.scope
    found = [
        _deletion(baseline, ledger.current[graph.nodes[index].urn], index, decision.action == "replace")
        for index, decision in enumerate(decisions if ledger.current else ())
        if decision and decision.action in REPLACING and not decision.importing
    ]
    undeclared = [*ledger.old(), *(record for urn, record in ledger.current.items() if urn not in graph.by_urn)]
    if baseline.deferred:
        undeclared = [
            it
            for it in (*ledger.old(), *ledger.current.values())
            if it.kind == "resource" and scope.includes(it.urn) and _may_go(baseline, it)
        ]
    elif scope.is_partial:
        undeclared = [record for record in undeclared if baseline.includes(record.urn)]
    found += [_deletion(baseline, record, None, True) for record in undeclared if record.kind == "resource"]
    deletions = {it.record.instance: it for it in found}
    return _with_kept(baseline, decisions, deletions), [record for record in undeclared if record.kind == "data"]


def _may_go(baseline: Baseline, record: Record) -> bool:
    if not baseline.ledger.is_current(record.instance):
        return True
    if baseline.defers(record.urn):
        node = baseline.declaration_of(record.urn)
        is_first = not (node.policy if node else record.options).create_before_delete
        return _is_named(baseline, record) and is_first and bool(node or not baseline.unbuilt_around(record.urn))
    return record.urn not in baseline.graph.by_urn


def _is_named(baseline: Baseline, record: Record) -> bool:
    """By `replace=`, also under the name that it moves to. One that is not declared is not replaced with its group."""
    named, node = baseline.scope.replace, baseline.declaration_of(record.urn)
    return within(record.urn, named) or within(node.urn, named) if node else record.urn in named


def without_postponed(plan: PlanResult, early: Collection[str]) -> PlanResult:
    """While anything is deferred, removals wait: a member that is not built yet may be moved from such a record, may
    name its object, or may still use it. Only what is replaced anyway goes `early`, ahead of an object that it uses.
    """

    def is_replaced(it: Deletion) -> bool:
        return not plan.ledger.is_current(it.record.instance) or _is_named(plan, it.record)

    deletions = {
        key: it for key, it in plan.deletions.items() if it.node is not None or (key in early and is_replaced(it))
    }
    later = (it for key, it in plan.deletions.items() if key not in deletions)
    postponed = [it for it in later if not (plan.defers(it.record.urn) and plan.ledger.is_current(it.record.instance))]
    return attrs.evolve(plan, deletions=deletions, postponed=postponed, edges=RecordedEdges(plan, deletions))


def _deletion(baseline: Baseline, record: Record, replacement: int | None, is_sure: bool) -> Deletion:
    policy = record.options
    if (node := baseline.declaration_of(record.urn)) and (today := node.policy) != policy:
        policy = with_guards(today, policy)
        if record.tainted or not baseline.ledger.is_current(record.instance):
            # Every deploy deletes a tainted or replaced object, so none could lift its `protect` first.
            policy = replace(policy, protect=today.protect)
    if not node and (found := baseline.program.rules_for(record.urn)) and found[0].retains(found[1]):
        policy = replace(policy, retain_on_delete=True, protect=False)
    for group in () if node else baseline.unbuilt_around(record.urn):
        policy = replace(policy, **{guard: True for guard in GUARDS if getattr(group.options, guard)})
    return Deletion(record, policy, replacement, is_sure)


def imports_in(decisions: Decisions) -> list[Record]:
    return [it.prior for it in decisions if it and it.importing and it.prior]


def _with_kept(baseline: Baseline, decisions: Decisions, deletions: dict[str, Deletion]) -> dict[str, Deletion]:
    """An object that is retained under one record, or imported, is forgotten under another, and the plan shows that."""
    nodes = baseline.graph.declarations() if deletions else []
    types = {it.record.type for it in deletions.values() if it.policy.retain_on_delete}
    types |= {node.schema.type for node in nodes if node.options.import_id}
    if not types:
        return deletions
    claims = Claims(baseline, baseline.ledger, deletions, types, imports_in(decisions), planned={})
    kept = {}
    for instance, it in deletions.items():
        for claim in () if it.policy.retain_on_delete else claims.on(it.record):
            # The result of a create that is resumed first may yet tell them apart, and its delete then asks again.
            is_settled = claim.is_sure or instance not in baseline.replays
            if claim.role in ("retained", "imported") and claim.fate == "keep" and is_settled:
                kept[instance] = replace(it, policy=replace(it.policy, retain_on_delete=True), kept_for=claim.role)
                break
    return deletions | kept


def stale_outputs(baseline: Baseline, deletions: Mapping[str, Deletion]) -> list[tuple[str, str]]:
    scope, ledger = baseline.scope, baseline.ledger
    declared = {(output.stack, output.name) for output in baseline.graph.outputs}
    going = {it.record.urn for it in deletions.values()} if scope.destroy and ledger.outputs else set()
    return [
        key
        for key, output in ledger.outputs.items()
        if key not in declared
        and (scope.includes(urns.of_stack(ledger.app, key[0])) or not going.isdisjoint(output.uses))
    ]
