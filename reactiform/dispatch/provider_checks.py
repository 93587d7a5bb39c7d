"""What a plan checks with providers once every resource has its decision: scopes, imports and missing handlers."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from reactiform.dispatch.connections import Connection, Connections
from reactiform.dispatch.dispatcher import Dispatcher, require_success
from reactiform.plan.blueprint import Blueprint, Refusal
from reactiform.providers.custom import CustomProvider
from reactiform.state.records import Record
from reactiform.system.pacing import Pace
from reactiform.values import urns
from reactiform.values.text import listing, quoted
from reactiform.values.wording import spelled

_Types = dict[tuple[Connection, str], None]


class ProviderChecks:
    def __init__(self, blueprint: Blueprint, connections: Connections) -> None:
        self._blueprint = blueprint
        self._connections = connections
        self.unasked: list[tuple[Connection, Record]] = []
        """The records with a scope about which no provider was asked."""
        self.created: _Types = {}
        self._deleted: _Types = {}

    async def run(self, concurrency: int) -> None:
        blueprint, pace = self._blueprint, Pace()
        # A provider that was started for one resource has told its scope for all.
        for connection, record in self.unasked:
            if connection.is_ready:
                self._check_scope(connection, record)
                await pace.keep()
        going = [it.record for it in blueprint.deletions.values() if not it.policy.retain_on_delete]
        await self._check_recorded([intent.record for intent in blueprint.replays.values()])
        self._deleted = await self._check_recorded(going)
        if unseen := [it for it in going if it.dirty == "imported" and blueprint.ledger.is_current(it.instance)]:
            await self._check_imported(unseen, concurrency)

    async def _check_recorded(self, records: list[Record]) -> _Types:
        """For records that are sent to a provider under their own settings. Gives their types."""
        types: _Types = {}
        passed, pace = None, Pace()
        for record in records:
            # Where one passes, so do the like records that follow it.
            if passed and record.provider is passed.provider and record.type == passed.type:
                continue
            connection, traits = await self._connections.recorded(record)
            types[connection, record.type] = None
            if traits.deleted_before:
                self._blueprint.type_rules[record.provider.name, record.type] = traits.deleted_before
            passed = record if self._check_scope(connection, record) else None
            await pace.keep()
        return types

    def _check_scope(self, connection: Connection, record: Record) -> bool:
        if problem := connection.scope_problem(record):
            self._blueprint.refusals.append(Refusal(record.urn, problem))
        return not problem

    async def _check_imported(self, unseen: list[Record], concurrency: int) -> None:
        """An imported record has no scope yet, so a delete in another account or region would seem to succeed."""
        lost = set()

        async def look(step: int) -> None:
            connection, traits = await self._connections.recorded(unseen[step])
            if traits.readable and await connection.read(unseen[step]) is None:
                lost.add(unseen[step].urn)

        dispatcher = Dispatcher([()] * len(unseen), look, str, concurrency=concurrency)
        await dispatcher.run()
        require_success(dispatcher)
        for urn in sorted(lost):
            message = (
                f"{urns.label(urn)} was imported, but its provider does not find it, and so cannot delete it. "
                f"Correct the provider's settings and deploy, or {spelled('forget()')} it if it is really gone."
            )
            self._blueprint.refusals.append(Refusal(urn, message))

    def warnings(self) -> Iterator[str]:
        if unmade := _unhandled(self.created, CustomProvider._makes_nothing):
            yield f"There is no create handler for {unmade}, so such a resource is recorded and nothing is made."
        if undeleted := _unhandled(self._deleted, CustomProvider._deletes_nothing):
            yield (
                f"There is no delete handler for {undeleted}, so such a resource is dropped from the state and its "
                "object stays. If there is nothing to delete, register a handler that does nothing."
            )


def _unhandled(types: _Types, lacks_handler: Callable[[CustomProvider, str], bool]) -> str:
    names = {
        f"the type {quoted(type)} of provider {quoted(connection.provider.name)}"
        for connection, type in types
        if isinstance(connection.provider, CustomProvider) and lacks_handler(connection.provider, type)
    }
    return listing(sorted(names))
