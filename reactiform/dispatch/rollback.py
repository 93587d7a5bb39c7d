"""Undoing a failed apply, newest first, by steps that are journalled like any other."""

from __future__ import annotations

from collections.abc import Awaitable

from msgspec.structs import replace

from reactiform.contracts.events import EventAction
from reactiform.dispatch.applier import Applier
from reactiform.dispatch.deleter import Deleter
from reactiform.dispatch.dispatcher import DONE, Dispatcher
from reactiform.dsl.futures import holes_in
from reactiform.dsl.placement import Placed
from reactiform.plan.attributes import after_read, overtaken
from reactiform.plan.claims import Claims
from reactiform.plan.identity import renamed
from reactiform.plan.ignoring import without_ignored
from reactiform.plan.objects import Claim, Deletion
from reactiform.state.entries import Close, Drop, Put
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.values import urns
from reactiform.values.compare import differs
from reactiform.values.errors import ResourceError, UnsafeChangeError


class Rollback:
    """Brings each node back to its record in `before`. Nothing has been deleted since, so all of those exist.

    What cannot be undone is left, and so is all that it depends on.
    """

    def __init__(self, applier: Applier, before: Ledger, deleter: Deleter, concurrency: int) -> None:
        self._graph = graph = applier.plan.graph
        self._before, self._imported, self._deleter = before, applier.imported, deleter
        self._changer = changer = deleter.changer
        self._journal, self._progress = changer.journal, changer.progress
        self._ledger = ledger = changer.ledger
        self._open = {i.record.urn: i for instance, i in ledger.intents.items() if instance not in before.intents}
        self._touched = {
            index
            for index, node in enumerate(graph.declarations())
            if ledger.current.get(node.urn) is not before.current.get(node.urn) or node.urn in self._open
        }
        types = {graph.nodes[index].schema.type for index in self._touched}
        self.claims = Claims(applier.plan, ledger, {}, types, self._imported.values(), earlier=before.objects)
        self.dispatcher = Dispatcher(graph.needs, self._undo, graph.label, concurrency)

    def left(self) -> list[str]:
        status = self.dispatcher.status
        return [self._graph.nodes[index].urn for index in sorted(self._touched) if status[index] != DONE]

    def subject(self, index: int) -> tuple[str, str] | None:
        return (self._graph.nodes[index].urn, "undo") if index in self._touched else None

    async def _undo(self, index: int) -> None:
        if index not in self._touched:
            return
        node = self._graph.nodes[index]
        if intent := self._open.get(node.urn):
            if intent.record.instance not in self._ledger.objects:
                raise _left(intent.record, "its create was interrupted, so the object is not known.")
            self._journal.append(Close(intent.record.instance, intent.token, "interrupted"))
        old, new = self._before.current.get(node.urn), self._ledger.current.get(node.urn)
        if new is None:
            return  # It was found gone, and creating it again failed.
        if new.kind == "data":
            self._journal.append(Drop(new.instance))
            if old:
                self._journal.append(Put(old))
        elif found := self._imported.get(index):
            await self._update_back(node, found, new)
            self._mark_overwritten(new)
            self._progress.total += 1
            self._deleter.let_go(new)
        elif old is not None and old.instance == new.instance:
            await self._update_back(node, old, new)
        elif old is None or old.instance in self._ledger.objects:
            await self._remove(old, new)
        else:
            raise _left(new, "it stands in for an object that no longer exists.")

    async def _update_back(self, node: Placed, old: Record, new: Record) -> None:
        # The object goes back to how the run found it, and the record to what was declared then.
        found, as_found = self._changer.updated.get(new.instance, (old, old.inputs))
        if new.dirty != "update" and not differs(as_found, new.inputs) and not differs(old.inputs, new.inputs):
            self._changer.put(replace(new, edges=old.edges, options=old.options))
            return
        if new.instance not in self._changer.updated:
            self._changer.put(overtaken(old, new))  # Only its record has changed.
            return
        if source := self._write_only_source(node):
            raise _left(new, f"it was sent a write-only value from {source}, and the earlier one is not recorded.")
        connection, traits = await self._changer.connections.recorded(new)
        attempt = self._ledger.failed.get(("update", new.instance)) if new.dirty == "update" else None
        if attempt and traits.readable and renamed(new, attempt.record) and (answer := await connection.read(new)):
            self._changer.put(new := after_read(new, answer))  # Under whichever name it has.
        # After a failed update any field may be on either side, so each that it touched counts as changed.
        sent = attempt.record.inputs if attempt else new.inputs
        inputs = without_ignored(node, sent, as_found, traits)
        wanted = replace(old, inputs=inputs, outputs={}, private=None, dirty=None, drift=None, provider=new.provider)
        wanted = replace(wanted, secret=node.declaration._secret_fields(inputs), write_only=new.write_only)
        await self._counted(new, "update", self._changer.update(connection, new, sent, wanted, inputs))
        undone, names = self._ledger.objects[new.instance], node.schema.inputs
        drift = {name: it for name, it in (found.drift or {}).items() if name in names} or None
        if differs(inputs, declared := without_ignored(node, sent, old.inputs, traits)) or drift:
            # A plan that does not read must still put right what the program declares.
            is_due = drift and (old.dirty == "drift" or not declared.keys().isdisjoint(drift))
            dirty = undone.dirty or ("drift" if is_due else None)
            self._changer.put(replace(undone, inputs=declared, drift=drift, dirty=dirty))

    def _write_only_source(self, node: Placed) -> str | None:
        """A resource that gave the node's write-only inputs a new value, which undoing that resource would lose."""
        given = self._changer.calls.screen.write_only.get(node.urn)
        names = {pattern[0] for pattern in given.patterns} if given else ()
        for _, hole in holes_in({name: it for name, it in node.declaration._inputs.items() if name in names}):
            for index in self._graph.read_by(hole, ""):
                old, new = (it.current.get(self._graph.nodes[index].urn) for it in (self._before, self._ledger))
                if new and (old is None or differs(old.outputs, new.outputs)):
                    return self._graph.label(index)
        return None

    def _mark_overwritten(self, new: Record, keeper: Claim | None = None) -> bool:
        """Whether `new` has changed an object from before this run, whose other records must then not be trusted."""
        # Once a read has tied it to one earlier record, those that it may be are likely that object too.
        claims = [*filter(None, [keeper]), *(claim for claim in self.claims.on(new) if claim.is_sure or keeper)]
        earlier = [claim.record for claim in claims if claim.role == "earlier"]
        changed = [
            record
            for record in earlier
            if new.tainted or record.dirty == "interrupted_delete" or differs(record.outputs, new.outputs)
        ]
        for record in changed:
            if record.instance in self._ledger.objects:
                self._journal.append(self._ledger.rewritten(replace(overtaken(record, new), dirty="update")))
        return bool(changed)

    async def _remove(self, old: Record | None, new: Record) -> None:
        try:
            judged = await self._deleter.judge(Deletion(new, new.options))
        except UnsafeChangeError as refusal:
            raise _left(new, str(refusal)) from None
        has_changed = self._mark_overwritten(new, judged.verdict.keeper)
        if old is not None:
            # Not `old` itself, which does not show that this run has written over it or cast doubt on it.
            self._changer.put(replace(self._ledger.objects[old.instance], options=old.options))
        await self._counted(new, "delete", self._deleter.carry_out(judged))
        if has_changed:
            raise _left(new, "its create changed an object that existed before, which the next deploy puts right.")

    async def _counted(self, record: Record, action: EventAction, change: Awaitable[object]) -> None:
        self._progress.total += 1
        try:
            await change
        except BaseException as error:
            self._progress.step_undone(record.urn, action, error if isinstance(error, ResourceError) else None)
            raise


def _left(record: Record, why: str) -> ResourceError:
    message = f"{urns.label(record.urn)} was not rolled back: {why.replace(urns.label(record.urn), 'it', 1)}"
    return ResourceError(message, urn=record.urn, type=record.type, operation="rollback")
