"""The reasons to refuse a plan, the consent that lifts some of them, and the warnings that go with a plan."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import attrs
from msgspec.structs import replace

from reactiform.plan.claims import Claims
from reactiform.plan.deletions import imports_in, without_postponed
from reactiform.plan.diff import CALLING, MAKING
from reactiform.plan.exposure import with_marks
from reactiform.plan.identity import identity_key
from reactiform.plan.objects import Deletion, Refusal, gone_refusal, guard_refusal, is_loss, judge
from reactiform.plan.renames import rename_refusals
from reactiform.plan.result import PlanResult
from reactiform.plan.selection import TargetResolver, Targets, within
from reactiform.plan.steps import with_values_kept
from reactiform.secrecy.writing import NEEDS_ENCRYPTION, first_secret
from reactiform.state.ledger import BARRIER_PREFIX, has_bundle
from reactiform.state.records import Record, with_guards
from reactiform.values import urns
from reactiform.values.compare import fingerprint
from reactiform.values.errors import UnsafeChangeError
from reactiform.values.graphs import named_on_cycles, reachable
from reactiform.values.marks import has_secret
from reactiform.values.text import counted, listing, quoted
from reactiform.values.wording import spelled

Allowed: TypeAlias = bool | Targets


class Consent:
    """What the caller's `allow_delete=` and `allow_data_loss=` cover."""

    def __init__(self, names: TargetResolver, allow_delete: Allowed, allow_data_loss: Allowed) -> None:
        self.may_delete = _covered(allow_delete, names, "allow_delete=")
        self.may_lose_data = _covered(allow_data_loss, names, spelled("allow_data_loss="))

    def lifts(self, refusal: Refusal) -> bool:
        return refusal.unless == "allow_data_loss" and self.may_lose_data(refusal.urn)


def _covered(given: Allowed, names: TargetResolver, keyword: str) -> Callable[[str], bool]:
    if isinstance(given, bool):
        return lambda urn: given
    # Consent for something that is already gone grants nothing, and may stay in the program.
    named = names.urns(given, keyword, must_exist=False)
    return lambda urn: within(urn, named)


def refused(outcome: str, refusals: Sequence[Refusal], hints: Iterable[str] = ()) -> UnsafeChangeError:
    lines = listing([refusal.message for refusal in refusals], most=20, separator="\n- ")
    lines += "".join(f"\n{hint}" for hint in itertools.islice(hints, 20))
    concerned = list(dict.fromkeys(refusal.urn for refusal in refusals if refusal.urn))
    return UnsafeChangeError(f"{outcome}, for {counted(len(refusals), 'reason')}:\n- {lines}", urns=concerned)


def _arranged(plan: PlanResult) -> PlanResult:
    """`plan`, with no delete sooner than it must be."""
    if plan.deferred or any(_create_first_too_early(plan, early_deletes(plan))):
        # Try deleting objects such as random values, whose delete destroys nothing, after their replacements.
        other = with_values_kept(plan)
        plan = plan if any(_create_first_too_early(other, early_deletes(other))) else other
    return without_postponed(plan, early_deletes(plan)) if plan.deferred else plan


def reviewed(plan: PlanResult, allows_secrets: bool) -> PlanResult:
    """`plan`, with the refusals and warnings that follow from it as a whole."""
    early = early_deletes(plan := _arranged(plan))
    refusals, warnings = _fates(plan, early)
    refusals = [*plan.refusals, *_interrupted(plan), *refusals, *_create_first_too_early(plan, early)]
    refusals += [*_lost(plan), *_undone_by_a_delete(plan), *rename_refusals(plan)]
    for urn in _unprovisioned(plan):
        problem = f"{urns.label(urn)} has a provisioner to run before its delete, and the program no longer has that."
        if plan.scope.destroy and not plan.program.rules_for(urn):
            advice = "Give the app with its module. To do without the provisioner, deploy the app without the module."
            refusals.append(Refusal(urn, f"{problem} {advice}"))
        else:
            warnings.append(f"{problem} To run it, put it in a `removed` block.")
    if plan.deferred:
        refusals += _used_by_deferred(plan, early)
    if plan.scope.is_partial:
        refusals += [*_still_used(plan), *_cycle_through_excluded(plan), *_may_be_taken_over(plan)]
    if plan.stores_secret and not allows_secrets:
        refusals.append(_unencrypted(plan, plan.stores_secret))
    warnings = [*plan.warnings, *rename_hints(plan), *warnings]
    if plan.ledger.objects and not plan.scope.refresh:
        warnings.append(f"Under {spelled('refresh=False')} nothing was read, so what changed outside does not show.")
    return with_marks(attrs.evolve(plan, refusals=tuple(refusals), warnings=tuple(warnings)))


def _interrupted(plan: PlanResult) -> Iterator[Refusal]:
    for intent in plan.interrupted:
        if not intent.idempotent:
            urn = intent.record.urn
            message = (
                f"{urns.label(urn)} was being created when its run ended, and may or may not exist "
                f"(token {intent.token}). Look, then call {spelled('recover()')} to adopt or forget it."
            )
            if urn in plan.write_only or (intent.record.write_only and plan.defers(urn)):
                yield Refusal(urn, f"{message} It cannot be sent again, as its write-only inputs were not recorded.")
            else:
                retry = spelled('on_interrupted="retry"')
                yield Refusal(urn, f"{message} Or pass {retry} to send the create again.", "on_interrupted")


def _unprovisioned(plan: PlanResult) -> Iterator[str]:
    """Terraform too runs no provisioner of a block that was taken out, but it cannot destroy without its files."""
    for it in plan.removals():
        record = it.record
        is_due = record.options.delete_provisioner and not (it.policy.retain_on_delete or record.tainted or it.is_gone)
        if is_due and plan.ledger.is_current(record.instance) and not plan.program.before_delete(record.urn):
            yield record.urn


def _lost(plan: PlanResult) -> Iterator[Refusal]:
    for urn in (urn for urn, answer in plan.observed.items() if answer is None and urn in plan.graph.by_urn):
        record, index = plan.ledger.current.get(urn), plan.graph.by_urn[urn]
        node, decision = plan.graph.nodes[index], plan.decisions[index]
        if record and decision and decision.action == "create":
            is_remote = plan.traits[node.provider, record.type].remote
            if is_loss(with_guards(record.options, node.policy), is_remote):
                yield gone_refusal(urn)


def _fates(plan: PlanResult, early: Collection[str]) -> tuple[list[Refusal], list[str]]:
    """What `plan.objects` says of each deletion, as far as that can be known before the apply."""
    refusals: list[Refusal] = []
    warnings: list[str] = []
    types = plan.claimable_types()
    making = ((node, it) for node, it in plan.changing() if it.action in MAKING) if types else ()
    planned = {node.urn: (it.inputs, plan.providers[node.provider]) for node, it in making}
    claims = Claims(plan, plan.ledger, plan.deletions, types, imports_in(plan.decisions), planned=planned)
    for instance, deletion in plan.deletions.items():
        record, policy = deletion.record, deletion.policy
        if policy.is_guarded and (own := guard_refusal(deletion.subject, record.urn, policy)):
            refusals.append(own)
        if policy.retain_on_delete:
            continue
        found, traits = list(claims.on(record, instance in early)), plan.traits[record.provider.name, record.type]
        if found or not traits.deletable:
            # A create that is resumed first may yet tell them apart, and its delete then asks again.
            binding = [it for it in found if it.is_sure] if instance in plan.replays else found
            verdict = judge(deletion, binding, traits)
            refusals += verdict.refusals
            doubts = [urns.label(it.record.urn) for it in found if it.fate == "check" and not traits.exclusive]
            is_kept = verdict.keeper and instance not in plan.replays  # The result of its create may differ.
            if doubts and not is_kept and all(refusal.unless for refusal in verdict.refusals):
                warnings.append(
                    f"{deletion.subject}, and may be the same object as {listing(doubts)}. That is read afterwards, "
                    "and created again if it is gone, or put back if it has changed."
                )
    return list(dict.fromkeys(refusals)), warnings


def _undone_by_a_delete(plan: PlanResult) -> Iterator[Refusal]:
    """A removed resource is deleted after the creates of its type, and no read could show that this undid one."""
    removed = [it.record for it in plan.removals() if not it.policy.retain_on_delete]
    deletes: dict[str, dict[Hashable, Record]] = {}
    for node, decision in plan.changing() if removed else ():
        deleted_by, type = node.declaration._deleted_by, node.schema.type
        if decision.action in MAKING and (delete := deleted_by(decision.inputs)):
            if type not in deletes:
                deletes[type] = {fingerprint(deleted_by(it.inputs)): it for it in removed if it.type == type}
            if old := deletes[type].get(fingerprint(delete)):
                yield Refusal(
                    old.urn,
                    f"{urns.label(old.urn)} would be deleted after {urns.label(node.urn)} is made, which has the same "
                    f"delete. For a rename, use {spelled('Options(moved_from=...)')}. Otherwise remove and add in two "
                    "deploys.",
                )


def early_deletes(plan: PlanResult) -> dict[str, Deletion]:
    """From each instance that may go before the creates of this plan, to the replacement that it goes for."""
    early = {instance: deletion for instance, deletion in plan.replacements.items() if deletion.is_first}
    for root, deletion in list(early.items()):
        for user in plan.edges.users.get(root, ()):
            early.update(dict.fromkeys(plan.deleted_with(user, early.__contains__), deletion))
    return early


def _create_first_too_early(plan: PlanResult, early: Mapping[str, Deletion]) -> Iterator[Refusal]:
    for instance, root in early.items():
        if (deletion := plan.replacements.get(instance)) and not deletion.is_first:
            yield Refusal(
                deletion.record.urn,
                f"{urns.label(deletion.record.urn)} is to be created before it is deleted, but it depends on "
                f"{urns.label(root.record.urn)}, which is deleted first. Give that "
                f"{spelled('create_before_delete')} too.",
            )


def _still_used(plan: PlanResult) -> Iterator[Refusal]:
    edges, barriers = plan.edges, plan.ledger.barriers
    going = set(filter(plan.really_deletes, plan.deletions))
    removed, seen = going - plan.replacements.keys(), set()

    def users(instance: str) -> list[str]:
        """Those that are new, as seen from an object that goes or from a barrier or data source that rests on one."""
        # Depending on a group is not using each member, so only the loss of the whole group counts.
        members = (edge for edge in barriers.get(instance, ()) if not edges.is_transparent(edge))
        is_group = instance.startswith(BARRIER_PREFIX) and not has_bundle([instance])
        if is_group and not (plan.scope.destroy or removed.issuperset(members)):
            return []
        found = edges.users.get(instance, ()) if instance in going or edges.is_transparent(instance) else ()
        seen.update(new := [user for user in found if user not in seen and user not in going])
        return new

    for root in sorted(going):
        for user in reachable([root], users)[1:]:
            if not edges.is_transparent(user) and not plan.scope.includes(urn := edges.records[user].urn):
                outside = f"is outside {spelled('stacks=')} or {spelled('targets=')}"
                message = f"{plan.deletions[root].subject}, but {urns.label(urn)} depends on it and {outside}."
                yield Refusal(edges.records[root].urn, f"{message} Include that.")


def _used_by_deferred(plan: PlanResult, early: Collection[str]) -> Iterator[Refusal]:
    """Nothing tells yet whether such a user must go first, and the cloud may delete it along with what it uses."""
    edges = plan.edges
    staying = {key: it for key, it in edges.records.items() if key not in plan.deletions and plan.defers(it.urn)}
    staying |= {it.record.instance: it.record for it in plan.postponed if not it.policy.retain_on_delete}
    staying = {key: it for key, it in staying.items() if it.kind == "resource"}
    passed: set[str] = set()

    def users(instance: str) -> Sequence[str]:
        """A barrier may stand for thousands of objects that go, and is passed once."""
        if instance in passed or not (instance in early or edges.is_transparent(instance)):
            return ()
        passed.add(instance)
        return edges.users.get(instance, ())

    for root in filter(plan.really_deletes, early if staying else ()):
        record = edges.records[root]
        for user in itertools.islice(filter(staying.__contains__, reachable([root], users)[1:]), 1):
            urn, named = staying[user].urn, spelled("replace=")
            why, what = "is deferred", "the deferred one or its group"
            if not plan.defers(urn):
                why, what = "is deferred: it is no longer declared, but a deferred member may be moved from it", "it"
            yield Refusal(
                record.urn,
                f"{plan.deletions[root].subject} while {urns.label(urn)} still uses it, as that {why}. Give what is "
                f"replaced {spelled('Options(create_before_delete=True)')}, or name {what} in {named} to have it "
                "deleted first.",
            )


def _may_be_taken_over(plan: PlanResult) -> Iterator[Refusal]:
    """By a member of a group that cannot be built, since what its items read is neither deployed nor in the targets."""
    for index in sorted(plan.graph.open)[:1] if not plan.deferred else ():
        for deletion in plan.removals():
            if plan.ledger.is_current(deletion.record.instance):
                yield Refusal(
                    deletion.record.urn,
                    f"{deletion.subject}, but a member of {plan.graph.label(index)} may be moved from it, and is not "
                    "known before what its items read is deployed. Include that, or name this one in a destroy.",
                )


def _cycle_through_excluded(plan: PlanResult) -> Iterator[Refusal]:
    """A resource that is left out keeps its old edges, which the new edges of the others must not close into a loop."""
    graph, ledger = plan.graph, plan.ledger
    edges = {user: list(used) for user, used in plan.edges.used.items()}
    names = [ledger.current[node.urn].instance if node.urn in ledger.current else node.urn for node in graph.nodes]
    for index, needs in enumerate(graph.needs):
        if plan.selected[index]:
            edges.setdefault(names[index], []).extend(names[need] for need in needs)
    for name in sorted(named_on_cycles(edges)):
        if name in ledger.objects and not plan.includes(urn := ledger.objects[name].urn):
            yield Refusal(
                urn,
                f"{urns.label(urn)} is recorded as depending on a resource that would now depend on it. "
                f"Include it in {spelled('stacks=')} or {spelled('targets=')}, so that both change together.",
            )


def _unencrypted(plan: PlanResult, urn: str) -> Refusal:
    graph, index = plan.graph, plan.graph.by_urn.get(urn)
    if index is None or (decision := plan.decisions[index]) is None:
        number = next(number for number, value in plan.publishing.items() if has_secret(value))
        place = f"its output {quoted(graph.outputs[number].name)}"
    elif has_secret(fields := decision.inputs) or has_secret(fields := decision.outputs):
        place = f"its field {first_secret(fields)}"
    else:
        settings = plan.providers[graph.nodes[index].provider]
        place = f"the setting {first_secret(settings.config)} of its provider {quoted(settings.name)}"
    problem = f"holds a secret in {place}, and the state is not encrypted."
    return Refusal(urn, f"{urns.label(urn)} {problem} {NEEDS_ENCRYPTION}")


def rename_hints(plan: PlanResult) -> Iterator[str]:
    """For a create and a delete that look like one resource under two names."""

    def likenesses(record: Record) -> list[Hashable]:
        by_inputs, by_id = (record.type, fingerprint(record.inputs)), (record.type, urns.parse(record.urn).id)
        return [key for key in (identity_key(record), by_inputs, by_id) if key is not None]

    leaving: dict[Hashable, Record] = {}
    for deletion in plan.removals() if plan.graph.nodes else ():
        if deletion.record.urn not in plan.graph.by_urn:
            for key in likenesses(deletion.record):
                leaving.setdefault(key, deletion.record)
    examples = {record.type: record for record in leaving.values()}
    suggested = set()
    for node, decision in plan.changing() if leaving else ():
        if decision.action == "create" and (example := examples.get(node.schema.type)):
            keys = likenesses(replace(example, urn=node.urn, inputs=decision.inputs, outputs={}))
            old = next((leaving[key].urn for key in keys if key in leaving), None)
            if old and old not in suggested:
                suggested.add(old)
                siblings = urns.containers(old)[-2] == urns.containers(node.urn)[-2]
                how = f"give it Options(moved_from={quoted(urns.parse(old).id if siblings else old)})"
                if node.declaration._lifecycle:
                    how = "add a moved block, or give a Module that was renamed Options(moved_from=...)"
                likeness = f"{urns.label(node.urn)} looks like {urns.label(old)} under a new name"
                yield f"{likeness}. To keep the object, {how}."


def stays_within(again: PlanResult, first: PlanResult, lost: Collection[str]) -> bool:
    """Whether `again` changes only what is `lost` or what `first` changed, and deletes only new objects."""
    shown = {node.urn for node, it in first.changing() if it.action in CALLING}.union(lost)
    changed = {node.urn for node, it in again.changing() if it.action in CALLING}
    defers_more = again.deferred.keys() - first.deferred.keys()
    return changed <= shown and not defers_more and first.ledger.objects.keys().isdisjoint(again.deletions)
