"""The reasons to refuse a plan, and the warnings that go with one."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from reactiform.plan.blueprint import Blueprint, Deletion, Refusal
from reactiform.plan.diff import policy_of
from reactiform.plan.edges import named_on_cycles
from reactiform.state.records import Record, identity_key, is_same_place, with_guards
from reactiform.values import urns
from reactiform.values.compare import fingerprint
from reactiform.values.marks import Values
from reactiform.values.text import quoted
from reactiform.values.wording import spelled


def refusals(blueprint: Blueprint) -> Iterator[Refusal]:
    retry = spelled('on_interrupted="retry"')
    for intent in blueprint.interrupted:
        if not intent.idempotent:
            urn = intent.record.urn
            message = (
                f"{urns.label(urn)} was being created when its run ended, and may or may not exist "
                f"(token {intent.token}). Look, then call {spelled('recover()')} to adopt or forget it."
            )
            if urn in blueprint.withholding:
                yield Refusal(urn, f"{message} It cannot be sent again, as its write-only inputs were not recorded.")
            else:
                yield Refusal(urn, f"{message} Or pass {retry} to send the create again.", "on_interrupted")
    for deletion in blueprint.deletions.values():
        if deletion.policy.protect or deletion.policy.holds_data:
            yield from _guards(blueprint, deletion)
    if blueprint.replacements:
        yield from _create_first_too_early(blueprint)
    if blueprint.scope.is_partial:
        yield from _still_used(blueprint)
        yield from _guarded_outside(blueprint)
        yield from _cycle_through_excluded(blueprint)


def _fate(blueprint: Blueprint, deletion: Deletion) -> str:
    decision = None if deletion.node is None else blueprint.decisions[deletion.node]
    if decision:
        return "may be replaced" if decision.verdict == "may_replace" else "would be replaced"
    return "would be forgotten" if deletion.policy.retain_on_delete else "would be deleted"


def _guards(blueprint: Blueprint, deletion: Deletion) -> Iterator[Refusal]:
    urn, policy = deletion.record.urn, deletion.policy
    if policy.protect:
        message = "but is protected. Lift that first, with a deploy of Options(protect=False) that deletes nothing."
        yield Refusal(urn, f"{urns.label(urn)} {_fate(blueprint, deletion)}, {message}")
    elif policy.holds_data and not policy.retain_on_delete:
        message = f"and it holds data. To accept the loss, name it in {spelled('allow_data_loss')}."
        yield Refusal(urn, f"{urns.label(urn)} {_fate(blueprint, deletion)}, {message}", "allow_data_loss")


def unasked_deletion(blueprint: Blueprint, deletion: Deletion) -> Refusal:
    urn = deletion.record.urn
    message = f"If that is meant, {spelled('name it in allow_delete, or apply a plan that shows it')}."
    return Refusal(urn, f"{urns.label(urn)} {_fate(blueprint, deletion)}. {message}")


def _create_first_too_early(blueprint: Blueprint) -> Iterator[Refusal]:
    users = blueprint.edges.users
    pending = [(instance, deletion) for instance, deletion in blueprint.replacements.items() if deletion.is_first]
    seen = {instance for instance, _ in pending}
    while pending:
        instance, root = pending.pop()
        for user in users.get(instance, ()):
            deletion = blueprint.deletions.get(user)
            if user in seen or not (blueprint.edges.is_passage(user) or blueprint.really_deletes(user)):
                continue
            seen.add(user)
            pending.append((user, root))
            if deletion and deletion.node is not None:
                yield Refusal(
                    deletion.record.urn,
                    f"{urns.label(deletion.record.urn)} is to be created before it is deleted, but it depends on "
                    f"{urns.label(root.record.urn)}, which is deleted first. Give that create_before_delete too.",
                )


def _still_used(blueprint: Blueprint) -> Iterator[Refusal]:
    users = blueprint.edges.users
    records = blueprint.edges.records
    going = set(filter(blueprint.really_deletes, blueprint.deletions))
    removed = {instance for instance in going if blueprint.deletions[instance].node is None}
    pending = [(instance, instance) for instance in sorted(going)]
    barriers = blueprint.ledger.barriers
    seen = set()
    while pending:
        instance, root = pending.pop()
        for user in users.get(instance, ()):
            if user in seen:
                continue
            seen.add(user)
            if user in barriers:
                # Whoever waits for a whole group does not use each member: it is let down when the group goes.
                members = [edge for edge in barriers[user] if not blueprint.edges.is_passage(edge)]
                if blueprint.scope.destroy or removed.issuperset(members):
                    pending.append((user, root))
            elif records[user].kind == "data":
                pending.append((user, root))
            elif not blueprint.includes(records[user].urn):
                yield Refusal(
                    records[root].urn,
                    f"{urns.label(records[root].urn)} {_fate(blueprint, blueprint.deletions[root])}, but "
                    f"{urns.label(records[user].urn)} depends on it and is outside "
                    f"{spelled('stacks=')} or {spelled('targets=')}. Include that.",
                )


def _guarded_outside(blueprint: Blueprint) -> Iterator[Refusal]:
    """An old record does not keep its object from a delete, and one that is left out has had no say in this plan."""
    declared = blueprint.declared
    guarded: dict[Hashable, list[Record]] = {}
    for old in blueprint.ledger.old():
        if old.instance not in blueprint.deletions and (key := identity_key(old)) is not None:
            index = declared.by_urn.get(old.urn)
            policy = old.options if index is None else with_guards(old.options, policy_of(declared.nodes[index]))
            if policy.protect or policy.holds_data or policy.retain_on_delete:
                guarded.setdefault(key, []).append(old)
    for instance in filter(blueprint.really_deletes, blueprint.deletions) if guarded else ():
        deletion = blueprint.deletions[instance]
        for old in guarded.get(blueprint.identity_of(deletion.record), ()):
            if is_same_place(old, deletion.record):
                yield Refusal(
                    deletion.record.urn,
                    f"{urns.label(deletion.record.urn)} {_fate(blueprint, deletion)}, but it is the same object as "
                    f"a replaced one of {urns.label(old.urn)}, which has a guard and is outside "
                    f"{spelled('stacks=')} or {spelled('targets=')}. Include that.",
                )


def _cycle_through_excluded(blueprint: Blueprint) -> Iterator[Refusal]:
    """A resource that is left out keeps its old edges, which the new edges of the others must not close into a loop."""
    graph, ledger = blueprint.graph, blueprint.ledger
    edges = {user: list(used) for user, used in blueprint.edges.used.items()}
    names = [ledger.current[node.urn].instance if node.urn in ledger.current else node.urn for node in graph.nodes]
    for index, needs in enumerate(graph.needs):
        if blueprint.selected[index]:
            edges.setdefault(names[index], []).extend(names[need] for need in needs)
    for name in sorted(named_on_cycles(edges)):
        if name in ledger.objects and not blueprint.includes(urn := ledger.objects[name].urn):
            yield Refusal(
                urn,
                f"{urns.label(urn)} is recorded as depending on a resource that would now depend on it. "
                f"Include it in {spelled('stacks=')} or {spelled('targets=')}, so that both change together.",
            )


def rename_warnings(blueprint: Blueprint) -> Iterator[str]:
    """A create and a delete that look like one resource under two names."""
    leaving: dict[Hashable, Record] = {}
    for deletion in blueprint.deletions.values() if blueprint.graph.nodes else ():
        record = deletion.record
        if deletion.node is None and record.urn not in blueprint.graph.by_urn:
            for key in _likenesses(record, record.urn, record.inputs, record.outputs):
                leaving.setdefault(key, record)
    examples = {record.type: record for record in leaving.values()}
    suggested = set()
    for node, decision in zip(blueprint.graph.nodes, blueprint.decisions, strict=True) if leaving else ():
        if decision and decision.verdict == "create" and (example := examples.get(node.declaration._schema.type)):
            keys = _likenesses(example, node.urn, decision.inputs, decision.inputs)
            old = next((leaving[key].urn for key in keys if key in leaving), None)
            if old and old not in suggested:
                suggested.add(old)
                siblings = urns.containers(old)[-2] == urns.containers(node.urn)[-2]
                yield (
                    f"{urns.label(node.urn)} looks like {urns.label(old)} under a new name. To keep the object, "
                    f"give it Options(moved_from={quoted(urns.parse(old).id if siblings else old)})."
                )


def _likenesses(record: Record, urn: str, inputs: Values, attributes: Values) -> list[Hashable]:
    keys = [identity_key(record, attributes), (record.type, fingerprint(inputs)), (record.type, urns.parse(urn).id)]
    return [key for key in keys if key is not None]
