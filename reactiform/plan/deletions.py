"""Working out what a plan takes away: objects, the results of data sources, and stack outputs."""

from __future__ import annotations

from collections.abc import Hashable
from operator import attrgetter

from msgspec.structs import replace

from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import Placed
from reactiform.plan.blueprint import Blueprint, Deletion
from reactiform.plan.diff import REPLACING, policy_of
from reactiform.state.entries import Begin
from reactiform.state.records import Record, identity_key, is_same_object, is_same_place, with_guards
from reactiform.values import urns
from reactiform.values.compare import differs


def find_deletions(blueprint: Blueprint) -> None:
    """Call this once every resource has its decision."""
    graph, ledger, declared = blueprint.graph, blueprint.ledger, blueprint.declared
    identities = _identities(graph)
    for index, decision in enumerate(blueprint.decisions if ledger.current else ()):
        if decision and decision.verdict in REPLACING and not decision.importing:
            _add(blueprint, identities, ledger.current[graph.nodes[index].urn], index, index)
    undeclared = [*ledger.old(), *(record for urn, record in ledger.current.items() if urn not in graph.by_urn)]
    former = {urn: index for index, node in enumerate(declared.nodes if undeclared else ()) for urn in node.former}
    if blueprint.scope.is_partial:
        undeclared = [record for record in undeclared if blueprint.includes(record.urn)]
    for record in undeclared:
        if record.kind == "data":
            blueprint.stale_data.append(record)
        else:
            _add(blueprint, identities, record, declared.by_urn.get(record.urn, former.get(record.urn)), None)
    if blueprint.deletions:
        _retain_twins(blueprint)
    _find_stale_outputs(blueprint)


def _identities(graph: Graph) -> dict[str, tuple[str, ...]]:
    """By type, the identity fields that the program has today."""
    schemas = set(map(attrgetter("declaration._schema"), graph.nodes[: graph.declared]))
    ordered = sorted(schemas, key=lambda schema: schema.identity)
    return {schema.type: schema.identity for schema in ordered if schema.kind == "resource"}


def _add(
    blueprint: Blueprint,
    identities: dict[str, tuple[str, ...]],
    record: Record,
    declared: int | None,
    replacement: int | None,
) -> None:
    policy = record.options
    identity = identities.get(record.type)
    if identity and identity != record.identity and record.instance not in blueprint.replays:
        # The identity guard compares it with records that have today's identity fields.
        record = replace(record, identity=identity)
        blueprint.prepare([blueprint.ledger.rewritten(record)])
    if declared is not None and declared < blueprint.declared.declared:
        today = policy_of(blueprint.declared.nodes[declared])
        if today != policy:
            policy = with_guards(today, policy)
        if (
            policy.protect
            and not today.protect
            and (record.tainted or not blueprint.ledger.is_current(record.instance))
        ):
            # Lifting the flag takes a deploy that deletes nothing, and such an object allows no such deploy.
            policy = replace(policy, protect=False)
    blueprint.deletions[record.instance] = Deletion(record, policy, replacement)


def _retain_twins(blueprint: Blueprint) -> None:
    """An object that is retained under one record, or imported, is not deleted under another."""
    deletions = blueprint.deletions
    retained: dict[Hashable, list[Record]] = {}
    for deletion in deletions.values():
        if deletion.policy.retain_on_delete and (key := blueprint.identity_of(deletion.record)) is not None:
            retained.setdefault(key, []).append(deletion.record)
    imports: dict[str, list[tuple[Record, str | None]]] = {}
    for node, decision in zip(blueprint.graph.nodes, blueprint.decisions, strict=True):
        if decision and decision.importing and decision.prior:
            imports.setdefault(decision.prior.type, []).append((decision.prior, node.options.import_id))
        elif node.options.import_id and (taken := _imported_earlier(blueprint, node)):
            imports.setdefault(taken.type, []).append((taken, node.options.import_id))
    for instance, deletion in deletions.items() if retained or imports else ():
        record, policy = deletion.record, deletion.policy
        is_retained = any(is_same_place(record, other) for other in retained.get(blueprint.identity_of(record), ()))
        if policy.retain_on_delete or not (
            is_retained or any(_is_import_of(record, *it) for it in imports.get(record.type, ()))
        ):
            continue
        deletions[instance] = replace(deletion, policy=replace(policy, retain_on_delete=True))
        if is_retained:
            # It must still hold after a crash, when the other record may be gone.
            record = replace(record, options=replace(record.options, retain_on_delete=True))
            if intent := blueprint.replays.get(instance):
                intent = blueprint.replays[instance] = replace(intent, record=record)
                blueprint.preparation.append(Begin(intent))
            else:
                blueprint.prepare([blueprint.ledger.rewritten(record)])


def _imported_earlier(blueprint: Blueprint, node: Placed) -> Record | None:
    """The record of an earlier run's import, if it stays and has no identity by which to guard its object."""
    record = blueprint.ledger.current.get(node.urn)
    if record is None or identity_key(record) is not None or record.instance in blueprint.deletions:
        return None
    return record if any(not differs(value, node.options.import_id) for value in record.outputs.values()) else None


def _is_import_of(record: Record, found: Record, import_id: str | None) -> bool:
    if identity_key(record) is not None and identity_key(found) is not None:
        return is_same_object(record, found)
    # Without an identity, the attribute that holds the import id is the best evidence there is.
    names = [name for name, value in found.outputs.items() if not differs(value, import_id)] or list(found.outputs)
    return is_same_place(record, found) and not any(differs(record.outputs.get(it), found.outputs[it]) for it in names)


def _find_stale_outputs(blueprint: Blueprint) -> None:
    scope, ledger = blueprint.scope, blueprint.ledger
    declared = {(output.stack, output.name) for output in blueprint.graph.outputs}
    going = {it.record.urn for it in blueprint.deletions.values()} if scope.destroy and ledger.outputs else set()
    blueprint.unpublishing = [
        key
        for key, output in ledger.outputs.items()
        if key not in declared
        and (scope.includes(urns.of_stack(ledger.app, key[0])) or not going.isdisjoint(output.uses))
    ]
