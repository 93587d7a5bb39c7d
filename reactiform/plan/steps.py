"""The order of a plan's steps.

Creates and updates follow the declared graph. Deletes follow the recorded edges in reverse, and each is also *held*
until something releases it:

- An *early* delete is released when a resource decides on a replacement that deletes first. That releases its own old
  object, and every object that is going anyway and depends on that one.
- A *late* delete is released by its gate, which follows the updates that let go of the object, and the creates of its
  type, one of which may turn out to be the same object. It also follows the updates and deletes of what used the object
  by way of other resources.

Whichever comes first counts. The graph has no cycle, because a delete waits only for deletes, nothing but a gate waits
for a gate, and a create waits only for a delete that its own decision has released.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal

import attrs
from msgspec.structs import replace

from reactiform.plan.diff import CALLING
from reactiform.plan.result import PlanResult
from reactiform.state.records import Record
from reactiform.values.compare import differs
from reactiform.values.graphs import on_cycles, reachable

StepKind = Literal["apply", "decide", "evaluate", "publish", "unpublish", "delete", "gate", "drop_data", "join"]


def with_values_kept(plan: PlanResult) -> PlanResult:
    """`plan`, where an object whose delete destroys nothing, such as a random value, stays until it is replaced."""
    kept = {
        instance: replace(it, policy=replace(it.policy, create_before_delete=True))
        for instance, it in plan.replacements.items()
        if it.is_first
        and not plan.traits[it.record.provider.name, it.record.type].destructive
        # The command of its delete would undo that of its replacement's create.
        and not plan.program.before_delete(it.record.urn)
    }
    return attrs.evolve(plan, deletions={**plan.deletions, **kept}) if kept else plan


class Steps:
    """Step `n` is of `kinds[n]`, and is about `subjects[n]`: a node's or an output's number, or an instance.

    The first numbers are the nodes' own, so that these steps can use the graph's edges as they are. A node without a
    step leaves a gap. With `holds_outputs`, those are left to a later round, which may yet roll this one back.
    """

    def __init__(self, plan: PlanResult, deletes_last: bool, holds_outputs: bool = False) -> None:
        self._plan = plan
        size = len(plan.graph.nodes)
        self.kinds: list[StepKind] = ["apply"] * size
        self.subjects: list[Any] = list(range(size))
        self.successors: list[Sequence[int]] = [()] * size
        self.applying: list[int | None] = [None] * size
        """For each node, its step. A node has none if neither it nor anything before it changes."""
        self.gaps: list[int] = []
        self.deleting: dict[str, int] = {}
        self.counted = len(plan.deletions) - sum(map(plan.deletes_later, plan.replacements))
        """How many steps users see: those that would call a provider, or let an object go."""
        self.gates: dict[str, int] = {}
        self._type_rules = {kind: it.deleted_before for kind, it in plan.traits.items() if it.deleted_before}
        self._add_changes()
        outputs = {} if holds_outputs else self._outputs()
        self.point_of_no_return: int | None = None
        """With `deletes_last`, the step that follows all that could be undone, and precedes all that could not."""
        if deletes_last:
            undoable = [step for step in self.applying if step is not None]
            undoable += [self._add("evaluate", number, before) for number, before in outputs.items()]
            self.point_of_no_return = self._add("join", after=undoable)
        last = self.point_of_no_return
        self.publishing: dict[tuple[str, str], int] = {}
        """By stack and name, the step that gives an output another value or removes it."""
        for number, before in outputs.items():
            step = self._add("publish", number, [*before, last])
            if number in plan.publishing:
                self.publishing[plan.graph.outputs[number][:2]] = step
        for number, key in enumerate(() if holds_outputs else plan.unpublishing):
            self.publishing[key] = self._add("unpublish", number, [last])
        self.rank: list[int] | None = plan.graph.rank + [0] * (len(self.kinds) - size)
        """The length of the path that follows each step, where the graph tells that well enough."""
        self.held: list[int] = []
        if plan.deletions or plan.stale_data:
            self.rank = None
            self._add_deletes(last)
            self._add_indirect_uses()
            self._add_type_rules()

    def _add(self, kind: StepKind, subject: int | str = 0, after: Iterable[int | None] = ()) -> int:
        step = len(self.kinds)
        self.kinds.append(kind)
        self.subjects.append(subject)
        self.successors.append(())
        for earlier in after:
            self._follow(earlier, step)
        return step

    def _follow(self, first: int | None, then: int | None) -> None:
        if first is not None and then is not None:
            if not isinstance(later := self.successors[first], list):
                later = self.successors[first] = list(later)
            later.append(then)

    def _add_changes(self) -> None:
        plan, graph, applying = self._plan, self._plan.graph, self.applying
        must_run = bytearray(len(applying))
        for intent in plan.replays.values():
            if intent.record.urn in graph.by_urn:
                must_run[graph.by_urn[intent.record.urn]] = True
        for index, gate in graph.gates.items():
            must_run[index] = gate.is_volatile
        decisions, needed_by = plan.decisions, graph.needed_by
        for index in graph.order:
            decision = decisions[index]
            if decision is None or (decision.action is None and not must_run[index]):
                self.gaps.append(index)
                continue
            self.counted += decision.action in CALLING or decision.importing
            applying[index] = index
            self.successors[index] = users = needed_by[index]
            for later in users:
                must_run[later] = True
        for deletion in plan.replacements.values():
            if deletion.is_first:
                assert deletion.node is not None
                before = (applying[need] for need in graph.needs[deletion.node])
                self._follow(self._add("decide", deletion.node, before), deletion.node)

    def _outputs(self) -> dict[int, list[int]]:
        """The stack outputs that may change, each with the steps that it follows."""
        plan, found = self._plan, {}
        for number, output in enumerate(plan.graph.outputs):
            before = [step for need in output.needs if (step := self.applying[need]) is not None]
            if number in plan.publishing or (before and plan.publishes(number)):
                found[number] = before
        return found

    def _add_deletes(self, last: int | None) -> None:
        plan = self._plan
        edges = plan.edges
        self.deleting = {instance: self._add("delete", instance) for instance in plan.deletions}
        transparent = sorted(filter(edges.is_transparent, edges.used))
        # For each instance: the step that its users' deletes precede, and the one that their updates precede.
        after_deletes = self.deleting | {instance: self._add("join") for instance in transparent}
        after_updates = {instance: self._add("join") for instance in transparent}
        # The credentials of any delete may read a data source.
        deleted = self._add("join", after=self.deleting.values()) if plan.stale_data else None
        for record in plan.stale_data:
            self._add("drop_data", record.instance, [deleted, after_updates[record.instance], last])
        for user, step in after_deletes.items():
            if user not in plan.deletions or not plan.deletions[user].policy.retain_on_delete:
                used = [after_deletes[edge] for edge in edges.used[user] if edge in after_deletes]
                self.successors[step] = (*self.successors[step], *used)
        # Where every object goes and nothing else happens, there is nothing for a gate to wait for.
        is_all = len(edges.records) == len(plan.deletions) and all(map(plan.really_deletes, edges.records))
        if not is_all or plan.graph.nodes or self._type_rules or plan.ledger.former_edges or last is not None:
            self._add_gates(last)
            self._follow_updates(after_updates | self.gates, set(transparent))

    def _add_gates(self, last: int | None) -> None:
        plan = self._plan
        self.held = list(self.deleting.values())
        if plan.graph.items:
            # A member is removed only once the items have come out as they were planned.
            last = self._add("join", after=[last, *map(self.applying.__getitem__, plan.graph.items)])
        for instance, deletion in plan.deletions.items():
            if deletion.is_first:
                assert deletion.node is not None
                self._follow(self.deleting[instance], self.applying[deletion.node])
            else:
                own = plan.graph.by_urn.get(deletion.record.urn)
                before = [None if own is None else self.applying[own], last, *self._updates_under(deletion.record)]
                self.gates[instance] = self._add("gate", instance, before)
        self._follow_creates_of_same_type()

    def _updates_under(self, record: Record) -> Iterator[int]:
        """An update of another provider's object, such as a cluster, may change the settings that the delete needs."""
        plan = self._plan
        for used in filter(None, map(plan.ledger.objects.get, record.edges)):
            index = plan.graph.by_urn.get(used.urn) if used.provider.name != record.provider.name else None
            if index is not None and (decision := plan.decisions[index]) and decision.action == "update":
                yield index

    def _applying_to(self, instance: str) -> int | None:
        """The step of the resource that has this record, or had."""
        record = self._plan.ledger.objects.get(instance)
        node = self._plan.graph.by_urn.get(record.urn) if record else None
        return None if node is None else self.applying[node]

    def _follow_updates(self, after_updates: dict[str, int], transparent: set[str]) -> None:
        for user, used in self._plan.edges.used.items():
            step = self._applying_to(user)
            for edge in used:
                self._follow(step, after_updates.get(edge))
                if user in transparent:
                    self._follow(after_updates[user], after_updates.get(edge))

    def _follow_creates_of_same_type(self) -> None:
        plan = self._plan
        joins = {plan.deletions[instance].record.type: 0 for instance in self.gates}
        joins = {type: self._add("join") for type in joins}
        for index, decision in enumerate(plan.decisions[: plan.graph.declared]):
            schema = plan.graph.nodes[index].schema
            if decision is None or schema.type not in joins or schema.kind == "data":
                continue
            before = decision.prior_inputs or {}
            renames = any(differs(before.get(name), decision.inputs.get(name)) for name in schema.identity)
            if decision.importing or renames or decision.action in ("create", "replace", "may_replace"):
                self._follow(self.applying[index], joins[schema.type])
        for instance, gate in self.gates.items():
            self._follow(joins[plan.deletions[instance].record.type], gate)

    def _add_indirect_uses(self) -> None:
        """A resource may pass a value on, so whatever uses it may use what it does, or did."""
        plan = self._plan
        users = plan.edges.users_with_former if self.gates else {}
        above = reachable(filter(plan.really_deletes, self.gates), lambda it: users.get(it, ()))
        joins = {instance: self._add("join") for instance in above if instance in users}
        for instance, join in joins.items():
            for user in users[instance]:
                deleting = self.deleting[user] if plan.really_deletes(user) else None
                for step in self._applying_to(user), deleting, joins.get(user):
                    self._follow(step, join)
            self._follow(join, self.gates.get(instance) if plan.really_deletes(instance) else None)
        self._break_cycles(joins.values())

    def _add_type_rules(self) -> None:
        if not self._type_rules:
            return
        records = {instance: deletion.record for instance, deletion in self._plan.deletions.items()}
        joins: dict[tuple[str, str], int] = {}
        for instance, record in records.items():
            for later in self._type_rules.get((record.provider.name, record.type), ()):
                if (key := (record.provider.name, later)) not in joins:
                    joins[key] = self._add("join")
                self._follow(self.deleting[instance], joins[key])
        for instance, gate in self.gates.items():
            self._follow(joins.get((records[instance].provider.name, records[instance].type)), gate)
        self._break_cycles(joins.values())

    def _break_cycles(self, joins: Collection[int]) -> None:
        """Where the order that `joins` add contradicts the one that there was, they give way."""
        if not joins:
            return
        waits = [list(later) for later in self.successors]
        for instance, gate in self.gates.items():
            waits[gate].append(self.deleting[instance])
        for instance in self.deleting.keys() - self.gates.keys():
            # Its replacement waits for it only once it is released, with all that it waits for.
            step = self.deleting[instance]
            waits[step] = [it for it in waits[step] if it != self._plan.deletions[instance].node]
        looped = on_cycles(waits)
        for join in joins:
            self.successors[join] = [step for step in self.successors[join] if step not in looped]
