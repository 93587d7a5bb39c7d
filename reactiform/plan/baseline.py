"""`Baseline`: what a plan starts from, before any resource is decided."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence, Set
from operator import attrgetter
from typing import Any

import attrs

from reactiform.dsl.declaration import Declaration
from reactiform.dsl.futures import Future
from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import Placed
from reactiform.dsl.schema import Schema
from reactiform.plan.moves import find_moves, move_entries, places_of, without_type
from reactiform.plan.selection import Scope, selected_nodes, within
from reactiform.state.entries import Close, Entry, Put
from reactiform.state.ledger import Ledger
from reactiform.state.records import Intent, Record
from reactiform.values import urns
from reactiform.values.marks import Values


@attrs.frozen(slots=False, eq=False, repr=False)
class Baseline:
    scope: Scope
    program: Graph
    """What the program declares. A destroy still checks the guards there."""
    graph: Graph
    """What should exist afterwards."""
    selected: Sequence[bool]
    """For each node of `graph`, whether it is planned."""
    ledger: Ledger
    """The state as it will be when the steps begin. It is a copy, which nothing changes."""
    preparation: Sequence[Entry]
    """What is committed before any step: the end of what a crash left open, and the moves."""
    moves: Mapping[str, str]
    """From each URN that is moved to where it goes."""
    unmoved: Mapping[str, Record]
    """By instance, the records that move to another type, as they were."""
    interrupted: Sequence[Intent]
    replays: Mapping[str, Intent]
    """By instance, the interrupted creates that are sent again. `ledger` has their records, without outputs."""
    deferred: Mapping[str, str] = attrs.Factory(dict)
    """By URN, the resources and groups that are left to a later round, each with the reason. Planning finds these."""
    waiting: Set[int] = frozenset()
    """The nodes that have no value until then."""
    built: Graph | None = None
    """`program` with its deferred members, as the recorded items give them."""

    @property
    def size(self) -> int:
        """About how many resources a pass over the plan meets."""
        return max(len(self.program.nodes), len(self.ledger.objects))

    @functools.cached_property
    def schemas(self) -> dict[str, Schema]:
        """By resource type, today's class. Of several, one that has identity fields."""
        found = set(map(attrgetter("schema"), self.program.declarations()))
        return {it.type: it for it in sorted(found, key=lambda it: (it.identity, it.stable)) if it.kind == "resource"}

    @functools.cached_property
    def _former(self) -> dict[str | urns.Parts, Placed]:
        graph = self.built or self.program
        moved = [node for node in graph.declarations() if node.former]
        by_place = {place: node for node in moved for place in places_of(node)}
        return by_place | {urn: node for node in moved for urn in node.former}

    @functools.cached_property
    def guarded(self) -> list[str]:
        """The URNs of the declarations that have a guard."""
        graph = self.built or self.program
        return [node.urn for node in graph.declarations() if node.policy.is_guarded]

    def declaration_of(self, urn: str) -> Placed | None:
        """The resource that is declared under this URN, or as moved from it."""
        graph = self.built or self.program
        if (index := graph.by_urn.get(urn)) is not None:
            return graph.nodes[index]
        return self._former.get(urn) or self._former.get(without_type(urn)) if self._former else None

    def unbuilt_around(self, urn: str) -> list[Placed]:
        """The groups that lack members, of which a record may be one."""
        return [self._unbuilt[it] for it in urns.containers(urn) if it in self._unbuilt] if self._unbuilt else []

    @functools.cached_property
    def _unbuilt(self) -> dict[str, Placed]:
        graph = self.built or self.program
        return {urn: it for it in map(graph.nodes.__getitem__, graph.open) for urn in (it.urn, *it.former)}

    def includes(self, urn: str) -> bool:
        """Whether the plan covers a URN. An undeclared one waits while anything is deferred, which may declare it."""
        index = self.graph.by_urn.get(urn)
        return not self.deferred and self.scope.includes(urn) if index is None else self.selected[index]

    def leaves_out(self, future: Future[Any]) -> bool:
        """Whether no round of the run plans all that `future` reads."""
        return not all(self.selected[it] or it in self.waiting for it in self.graph.read_by(future, repr(future)))

    def defers(self, urn: str) -> bool:
        """Whether a record is that of a deferred resource, or may be that of a member that is not built yet."""
        return within(urn, self._deferred_places)

    @functools.cached_property
    def _deferred_places(self) -> frozenset[str]:
        """Also as they were named before a move."""
        groups = {it.urn: it for it in map(self.graph.nodes.__getitem__, self.graph.open)}
        places = [*self.deferred]
        for urn in self.deferred:
            if group := groups.get(urn) or groups.get(urns.containers(urn)[-2]):
                places += (former + urn.removeprefix(group.urn) for former in group.former)
        return frozenset(places)

    def publishes(self, number: int) -> bool:
        """Whether a stack's output is this plan's to keep up to date."""
        output, graph, scope = self.graph.outputs[number], self.graph, self.scope
        if not self.waiting.isdisjoint(output.needs):
            return False
        if not scope.is_partial:
            return True
        left_out = (need for need in output.needs if not self.selected[need] and need not in graph.items)
        if any(not it or it.tainted for it in (self.ledger.current.get(graph.nodes[need].urn) for need in left_out)):
            return False
        # An output of another stack would go stale if it were left behind by the resource that it shows.
        own = scope.includes(urns.of_stack(self.ledger.app, output.stack))
        return own or any(self.selected[need] for need in output.needs)


def recorded_attributes(graph: Graph, ledger: Ledger) -> dict[Declaration, Values]:
    """For an evaluator that goes by the state alone. A declaration without a record has none."""
    return {node.owner: it.outputs if (it := ledger.current.get(node.urn)) else {} for node in graph.declarations()}


def baseline_of(recorded: Ledger, program: Graph, scope: Scope, retyped: Mapping[str, Record] = {}) -> Baseline:
    """`retyped` has, by instance, the new records for `type_moves`."""
    graph = Graph(recorded.app, ()) if scope.destroy else program
    ledger = recorded.copy()
    closing = ledger.apply_all(close_interrupted(ledger))
    moves = find_moves(graph, ledger, scope)
    moving = ledger.apply_all(move_entries(ledger, moves, retyped))
    interrupted = ledger.interrupted_creates()
    replays = {intent.record.instance: intent for intent in interrupted if scope.includes(intent.record.urn)}
    ledger.apply_all([Put(intent.record) for intent in replays.values()])
    selected = selected_nodes(graph, scope)
    unmoved = {instance: recorded.objects[instance] for instance in retyped}
    return Baseline(scope, program, graph, selected, ledger, closing + moving, moves, unmoved, interrupted, replays)


def close_interrupted(ledger: Ledger) -> list[Entry]:
    """An interrupted update or delete leaves its object dirty. A create that had checkpointed leaves it tainted.

    What stays open are the creates to replay: those that can safely be, and those whose object is unknown.
    """
    return [
        Close(instance, intent.token, "interrupted")
        for instance, intent in ledger.intents.items()
        if intent.operation != "create" or (instance in ledger.objects and not intent.idempotent)
    ]
