"""`Ledger`: an app's state in memory, changed only by journal entries.

These hold after every commit:

- Every object is either the current one of its URN or an old one that awaits deletion. Nothing but `Drop` removes one.
- An object has at most one open intent, and an intent to update or delete names an object that exists.
- Edges form no cycle. A step commits its new edges only after all that they name has committed its own.
- An edge to a data source never stops leading to what that used. So a data source that loses an edge gets a new
  instance, and the edges of one that is dropped stay as a barrier under its instance, while anything has an edge to it.
"""

from __future__ import annotations

import copy
import hashlib
import itertools
from collections.abc import Iterable

from msgspec.structs import replace

from reactiform.state.description import Description
from reactiform.state.entries import Barrier, Begin, Close, Describe, Drop, Entry, Mark, Publish, Put
from reactiform.state.records import Intent, Operation, Record, StackValue, with_guards, with_secrecy_of
from reactiform.state.unfinished import Unfinished
from reactiform.values.graphs import reachable, reversed_named

BARRIER_PREFIX = "barrier:"
BUNDLE_PREFIX = f"{BARRIER_PREFIX}bundle:"
"""Of a barrier that only shortens a list: an edge to it means all that an edge to each of its own would."""
_TABLES = ("objects", "current", "intents", "failed", "barriers", "former_edges", "outputs")


def barrier_id(edges: Iterable[str], is_bundle: bool = False) -> str:
    digest = hashlib.sha256(",".join(sorted(edges)).encode()).hexdigest()[:32]
    return (BUNDLE_PREFIX if is_bundle else BARRIER_PREFIX) + digest


def has_bundle(edges: Iterable[str]) -> bool:
    return any(edge.startswith(BUNDLE_PREFIX) for edge in edges)


def call_of(operation: Operation, record: Record) -> tuple[Operation, str]:
    """An update or a delete is of one object, wherever that moves. A create is tried again under a new instance."""
    return operation, record.urn if operation == "create" else record.instance


class Ledger:
    __slots__ = ("app", "description", "lineage", "serial", "unfinished", *_TABLES)

    def __init__(self, app: str, lineage: str | None = None, serial: int = 0) -> None:
        self.app = app
        self.lineage = lineage
        """`None` until the state is first saved."""
        self.serial = serial
        self.objects: dict[str, Record] = {}
        """By instance."""
        self.current: dict[str, Record] = {}
        """By URN."""
        self.intents: dict[str, Intent] = {}
        """By instance."""
        self.failed: dict[tuple[Operation, str], Intent] = {}
        """By `call_of`, the last closed intent that gave no result, so that a retry can use its token."""
        self.barriers: dict[str, tuple[str, ...]] = {}
        self.former_edges: dict[str, tuple[str, ...]] = {}
        """By instance, the edges that a resource has lost, until a run of the whole app has finished. Those that use it
        may still hold a value that it passed on from there."""
        self.outputs: dict[tuple[str, str], StackValue] = {}
        self.unfinished: Unfinished | None = None
        self.description = Description()

    def copy(self) -> Ledger:
        other = copy.copy(self)
        for name in _TABLES:
            setattr(other, name, getattr(self, name).copy())
        return other

    def is_empty(self) -> bool:
        return not (self.objects or self.intents or self.outputs)

    def is_current(self, instance: str) -> bool:
        record = self.objects.get(instance)
        return record is not None and self.current.get(record.urn) is record

    def has_old(self) -> bool:
        return len(self.objects) != len(self.current)

    def old(self) -> list[Record]:
        if not self.has_old():
            return []
        return [record for record in self.objects.values() if self.current.get(record.urn) is not record]

    def interrupted_creates(self) -> list[Intent]:
        return [intent for intent in self.intents.values() if intent.operation == "create"]

    def unsettled_updates(self) -> dict[str, Record]:
        """By instance, what an update without a result was to make of an object. It may be on either side of that."""
        updates = (it.record for it in (*self.failed.values(), *self.intents.values()) if it.operation == "update")
        return {record.instance: record for record in updates if record.instance in self.objects}

    def has_lost_dependency(self, record: Record, bundles: dict[str, bool] | None = None) -> bool:
        """Whether something that it used was replaced, which in the cloud may have changed or removed it too.

        A caller that asks about many records passes the same `bundles`, which keeps the answer for each.
        """
        return self._has_lost(record.edges, {} if bundles is None else bundles)

    def _has_lost(self, edges: Iterable[str], bundles: dict[str, bool]) -> bool:
        for edge in edges:
            if edge.startswith(BUNDLE_PREFIX) and edge not in bundles:
                bundles[edge] = False  # A state that was edited may have a cycle.
                bundles[edge] = self._has_lost(self.barriers.get(edge, ()), bundles)
            is_there = edge.startswith(BARRIER_PREFIX) or self.is_current(edge) or edge in self.barriers
            if bundles.get(edge) or not is_there:
                return True
        return False

    def unbundled(self, edges: Iterable[str]) -> list[str]:
        """`edges`, and all that the bundles among them stand for."""
        return reachable(edges, lambda it: self.barriers.get(it, ()) if it.startswith(BUNDLE_PREFIX) else ())

    def records(self) -> dict[str, Record]:
        """By instance, every object that exists or may: those of interrupted creates as they were meant to be."""
        return {instance: intent.record for instance, intent in self.intents.items()} | self.objects

    def urns(self) -> set[str]:
        return {record.urn for record in self.objects.values()} | {i.record.urn for i in self.intents.values()}

    def doubtful_outputs(self) -> tuple[tuple[str, str], ...]:
        """The stacks and names of the outputs that may not work."""
        doubts = self.unfinished.doubts if self.unfinished else ()
        return tuple(sorted(self.outputs.keys() & {(it.stack, it.name) for it in doubts}))

    def rewritten(self, record: Record) -> Put:
        """The entry that changes an object's record and leaves it current or old, and its intent open, as it was."""
        return Put(record, partial=record.instance in self.intents, old=not self.is_current(record.instance))

    def apply(self, entry: Entry) -> None:
        if type(entry) is Begin:
            self.intents[entry.intent.record.instance] = entry.intent
        elif type(entry) is Put:
            record = entry.record
            if self.failed and not (entry.old or entry.partial):
                self._retire_tokens(record)
            if was := self.objects.get(record.instance):
                if was.edges != record.edges:
                    self.note_former_edges(record.instance, was.edges, but=record.edges)
                self._remove(record.instance)
            elif record.kind == "data":
                self.barriers.pop(record.instance, None)
            self.objects[record.instance] = record
            if not entry.old:
                self.current[record.urn] = record
            if not entry.partial:
                self._settle(record.instance)
        elif type(entry) is Drop:
            if (gone := self.objects.get(entry.instance)) and gone.edges:
                if gone.kind == "data":
                    self.barriers[gone.instance] = gone.edges
                else:
                    self.note_former_edges(gone.instance, gone.edges)
            self._remove(entry.instance)
            self._settle(entry.instance)
        elif type(entry) is Close:
            self._close(entry)
        elif type(entry) is Barrier:
            self.barriers[entry.id] = entry.edges
        elif type(entry) is Publish:
            if entry.output is None:
                self.outputs.pop((entry.stack, entry.name), None)
            else:
                self.outputs[entry.stack, entry.name] = entry.output
        elif type(entry) is Mark:
            self.unfinished = entry.unfinished
        elif type(entry) is Describe:
            self.description = entry.description

    def note_former_edges(self, instance: str, edges: tuple[str, ...], but: tuple[str, ...] = ()) -> None:
        if but:
            edges = tuple(itertools.filterfalse({*but}.__contains__, edges))
        if noted := self.former_edges.get(instance):
            edges = tuple(dict.fromkeys(noted + edges))
        if edges:
            self.former_edges[instance] = edges

    def apply_all(self, entries: list[Entry]) -> list[Entry]:
        for entry in entries:
            self.apply(entry)
        return entries

    def _retire_tokens(self, record: Record) -> None:
        """A token is for one change. Once that is settled, the same change made later must not be taken for it."""
        if record.instance not in self.objects:
            self.failed.pop(("create", record.urn), None)
        if record.dirty is None:
            self.failed.pop(("update", record.instance), None)
            self.failed.pop(("delete", record.instance), None)

    def _remove(self, instance: str) -> None:
        record = self.objects.pop(instance, None)
        if record is not None and self.current.get(record.urn) is record:
            del self.current[record.urn]

    def _settle(self, instance: str) -> None:
        intent = self.intents.pop(instance, None)
        if intent is not None and self.failed:
            self.failed.pop(call_of(intent.operation, intent.record), None)

    def _close(self, entry: Close) -> None:
        intent = self.intents.pop(entry.instance, None)
        if intent is None or entry.outcome == "untried":
            return
        record = self.objects.get(entry.instance)
        if record is not None and intent.operation == "create":
            # The token made an object, which is now tainted. Its replacement must have a new one.
            self.failed.pop(("create", record.urn), None)
            return
        self.failed[call_of(intent.operation, intent.record)] = intent
        if record is None:
            return
        if intent.operation == "update":
            # The object may be on either side of the update, so it keeps the edges and the guards of both.
            edges = tuple(dict.fromkeys(record.edges + intent.record.edges))
            options = with_guards(record.options, intent.record.options)
            record = replace(with_secrecy_of(intent.record, record), dirty="update", edges=edges, options=options)
        elif entry.outcome == "interrupted":
            record = replace(record, dirty="interrupted_delete")
        else:
            record = replace(record, dirty=record.dirty or "delete")
        self.apply(self.rewritten(record))

    def used_barriers(self) -> dict[str, tuple[str, ...]]:
        records = [*self.objects.values(), *(it.record for it in self.intents.values())] if self.barriers else []
        direct = (edge for record in records for edge in record.edges if edge in self.barriers)
        edges = reachable(direct, lambda it: self.barriers.get(it, ()))
        return {edge: self.barriers[edge] for edge in edges if edge in self.barriers}

    def used_former_edges(self) -> dict[str, tuple[str, ...]]:
        """Those on a way from one record to another. A barrier that only they lead to becomes a part of them."""
        if not self.former_edges:
            return {}
        records, barriers = self.records(), self.used_barriers()
        # A group has a new barrier whenever one member changes. The others would be stored again with each.
        members = {edge for edges in barriers.values() for edge in edges}
        unused = {name: edges for name, edges in self.barriers.items() if name not in barriers}
        ways = {
            name: tuple(it for it in edges if it not in members) if name.startswith(BARRIER_PREFIX) else edges
            for name, edges in (unused | self.former_edges).items()
        }
        starts = itertools.chain(records, members, *(it.edges for it in records.values()))
        reached = reachable(filter(ways.__contains__, starts), lambda it: ways.get(it, ()))
        ways = {name: ways[name] for name in reached if name in ways}
        users = reversed_named(ways)
        ends = {*reachable((it for it in users if it in records or it in barriers), lambda it: users.get(it, ()))}
        return {name: kept for name, edges in ways.items() if (kept := tuple(filter(ends.__contains__, edges)))}
