"""Undoing a failed apply, newest first, by steps that are journalled like any other."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable

from msgspec.structs import replace

from reactiform.contracts.events import EventAction
from reactiform.dispatch.changer import Changer
from reactiform.dispatch.connections import Connections
from reactiform.dispatch.dispatcher import DONE, Dispatcher
from reactiform.dsl.placement import Placed
from reactiform.plan.blueprint import Blueprint
from reactiform.plan.diff import without_ignored
from reactiform.state.entries import Close, Drop
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record, identity_key, is_same_object
from reactiform.storage.journal import Journal
from reactiform.values import urns
from reactiform.values.compare import differs
from reactiform.values.errors import ResourceError
from reactiform.values.wording import spelled


class Rollback:
    """Brings each node back to its record in `before`. Nothing has been deleted since, so all of those exist.

    What cannot be undone is left, and so is all that it depends on.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        before: Ledger,
        imported: dict[int, Record],
        journal: Journal,
        changer: Changer,
        connections: Connections,
        may_lose_data: Callable[[str], bool],
        concurrency: int,
    ) -> None:
        self._graph = graph = blueprint.graph
        self._before = before
        self._imported = imported
        self._found: dict[Hashable, list[Record]] = {}
        """What was imported, by identity."""
        for record in imported.values():
            if (key := identity_key(record)) is not None:
                self._found.setdefault(key, []).append(record)
        self._distrusted: set[str] = set()
        self._journal = journal
        self._ledger = ledger = journal.ledger
        self._changer = changer
        self._connections = connections
        self._progress = connections.calls.progress
        self._may_lose_data = may_lose_data
        self._open = {i.record.urn: i for instance, i in ledger.intents.items() if instance not in before.intents}
        self._touched = {
            index
            for index, node in enumerate(graph.nodes[: graph.declared])
            if ledger.current.get(node.urn) is not before.current.get(node.urn) or node.urn in self._open
        }
        self.dispatcher = Dispatcher(graph.needs, self._undo, graph.label, concurrency=concurrency)

    def left(self) -> list[str]:
        return [
            self._graph.nodes[index].urn for index in sorted(self._touched) if self.dispatcher.status[index] != DONE
        ]

    def subject(self, index: int) -> tuple[str, str] | None:
        return (self._graph.nodes[index].urn, "undo") if index in self._touched else None

    async def _undo(self, index: int) -> None:
        if index not in self._touched:
            return
        node = self._graph.nodes[index]
        if intent := self._open.get(node.urn):
            if intent.record.instance not in self._ledger.objects:
                raise _left(intent.record, "its create was interrupted, so the object is not known")
            self._journal.append(Close(intent.record.instance, intent.token, "interrupted"))
        old, new = self._before.current.get(node.urn), self._ledger.current.get(node.urn)
        if new is None:
            return  # It was found gone, and creating it again failed.
        if new.kind == "data":
            self._journal.append(Drop(new.instance)) if old is None else self._changer.put(old)
        elif found := self._imported.get(index):
            await self._update_back(node, found, new)
            self._distrust(self._earlier_twins(new), new)
            self._progress.total += 1
            self._changer.let_go(new)
        elif old is not None and old.instance == new.instance:
            await self._update_back(node, old, new)
        elif old is None or old.instance in self._ledger.objects:
            await self._remove(old, new)
        else:
            raise _left(new, "it stands in for an object that no longer exists")

    async def _update_back(self, node: Placed, old: Record, new: Record) -> None:
        if new.dirty != "update" and not differs(old.inputs, new.inputs):
            self._changer.put(replace(new, edges=old.edges, options=old.options))
            return
        connection, traits = await self._connections.recorded(new)
        if not traits.updatable:
            self._changer.put(old)  # Only its record can have changed.
            return
        self._progress.total += 1
        attempt = self._ledger.failed.get(("update", new.urn)) if new.dirty == "update" else None
        # After a failed update any field may be on either side, so each that it touched counts as changed.
        sent = attempt.record.inputs if attempt else new.inputs
        inputs = without_ignored(node, sent, old.inputs)
        wanted = replace(old, inputs=inputs, outputs={}, private=None, dirty=None, drift=None, provider=new.provider)
        wanted = replace(wanted, secret=node.declaration._secret_fields(inputs))
        await self._counted(new, "update", self._changer.update(connection, new, sent, wanted))

    def _earlier_twins(self, new: Record) -> list[Record]:
        """The records of the same object from before this run, whether they are current or set aside."""
        return [it for it in self._changer.identities.others(new) if it.instance in self._before.objects]

    def _distrust(self, twins: list[Record], new: Record) -> bool:
        """Whether this run has changed an object behind the back of other records of it, which are then dirty."""
        changed = [twin for twin in twins if _is_changed(twin, new)]
        for twin in changed:
            self._distrusted.add(twin.instance)
            self._journal.append(self._ledger.rewritten(replace(twin, dirty="update")))
        return bool(changed)

    async def _remove(self, old: Record | None, new: Record) -> None:
        policy = new.options
        # Only these show that the object was there before. Another record from this run may be undone next.
        twins = self._earlier_twins(new)
        found = [it for it in self._found.get(identity_key(new), ()) if is_same_object(it, new)]
        if not (twins or found):
            if policy.protect or policy.retain_on_delete:
                raise _left(new, "it is protected" if policy.protect else "it is retained")
            if policy.holds_data and not self._may_lose_data(new.urn):
                raise _left(new, f"it holds data, and {spelled('allow_data_loss')} does not name it")
        has_changed = self._distrust(twins, new) or any(_is_changed(it, new) for it in found)
        if old is not None:
            self._changer.put(replace(old, dirty="update") if old.instance in self._distrusted else old)
        self._progress.total += 1
        if has_changed:
            self._changer.let_go(new)
            raise _left(new, "its create changed an object that existed before, which the next deploy puts right")
        if twins or found:
            self._changer.spare(new, [*twins, *found][0])
        else:
            await self._counted(new, "delete", self._changer.delete(new, policy))

    async def _counted(self, record: Record, action: EventAction, change: Awaitable[object]) -> None:
        try:
            await change
        except ResourceError as error:
            self._progress.step_undone(record.urn, action, error)
            raise
        except BaseException:
            self._progress.step_undone(record.urn, action, None)
            raise


def _is_changed(earlier: Record, new: Record) -> bool:
    return new.tainted or differs(earlier.outputs, new.outputs)


def _left(record: Record, why: str) -> ResourceError:
    message = f"{urns.label(record.urn)} was not rolled back: {why}."
    return ResourceError(message, urn=record.urn, type=record.type, operation="rollback")
