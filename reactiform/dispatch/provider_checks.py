"""What a plan asks of providers once its resources are decided: their scopes, and about the objects that go."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from reactiform.dispatch.connection import Connection
from reactiform.dispatch.connections import Connections
from reactiform.dispatch.deleter import call_delete
from reactiform.dispatch.dispatcher import for_each
from reactiform.dispatch.reader import Reader
from reactiform.plan.baseline import Baseline
from reactiform.plan.decide import Decision, import_not_found, scope_problem
from reactiform.plan.diff import MAKING
from reactiform.plan.objects import Deletion, Refusal
from reactiform.providers.custom import CustomProvider
from reactiform.state.records import Record
from reactiform.system.pacing import Pace
from reactiform.values import urns
from reactiform.values.errors import ResourceError, reason_of
from reactiform.values.text import listing, quoted


class ProviderChecks:
    """`by_provider` has the connections that the `decisions` were made with."""

    def __init__(
        self,
        baseline: Baseline,
        decisions: Sequence[Decision | None],
        connections: Connections,
        by_provider: Mapping[str, Connection],
        reader: Reader,
    ) -> None:
        self._baseline, self._decisions, self._reader = baseline, decisions, reader
        self._connections, self._by_provider = connections, by_provider
        self.refusals: list[Refusal] = []
        self.warnings: list[str] = []

    async def check_scopes(self, deletions: Mapping[str, Deletion]) -> None:
        """Check what no decision has: the scopes of unchanged objects, and all about those that go or are resumed."""
        pace, connections = Pace(), self._by_provider
        # A provider that was started for one resource has told its scope for all.
        has_scopes = any(it.facts.settings.scope for it in connections.values())
        for node, decision in zip(self._baseline.graph.nodes, self._decisions, strict=True) if has_scopes else ():
            if decision and decision.prior and not decision.refusal and decision.action != "replace":
                self._check_scope(connections[node.provider], decision.prior)
                await pace.keep()
        going = [it.record for it in deletions.values() if not it.policy.retain_on_delete]
        passed = None
        for record in (*going, *(intent.record for intent in self._baseline.replays.values())):
            # Where one passes, so do the like records that follow it.
            if not (passed and record.provider is passed.provider and record.type == passed.type):
                connection, _ = await self._connections.recorded(record)
                passed = record if self._check_scope(connection, record) else None
                await pace.keep()
        self.warnings += self._missing_creates()

    async def look_at(self, deletions: dict[str, Deletion], concurrency: int) -> None:
        """Read the objects that go, and have their providers plan that."""
        baseline, connections, traits = self._baseline, self._connections, self._connections.traits

        async def look(deletion: Deletion) -> None:
            record = deletion.record
            connection, _ = await connections.recorded(record)
            is_unseen = record.dirty == "imported" and baseline.ledger.is_current(record.instance)
            if record.instance in baseline.replays or scope_problem(record, connection.facts.settings):
                return
            if (baseline.scope.refresh or is_unseen) and traits[record.provider.name, record.type].readable:
                found = None if record.tainted else await self._reader.read(connection, record)
                is_safe = not connections.calls.screen.cannot_screen(record)
                deletion = replace(deletion, found=found if is_safe else None, is_gone=not (found or record.tainted))
                deletions[record.instance] = deletion
            if deletion.is_gone and is_unseen:
                self.refusals.append(Refusal(record.urn, import_not_found(record)))
            elif deletion.is_sure and not deletion.is_gone and record.provider.name in asked:
                try:
                    planned = await call_delete(connection, "plan", deletion)
                except ResourceError as error:
                    why = reason_of(error)
                    self.refusals.append(Refusal(record.urn, f"{deletion.subject}, but its provider objects: {why}"))
                else:
                    connections.calls.warn(urns.label(record.urn), record.urn, getattr(planned, "warnings", ()))

        asked = {name for name, _ in traits if connections.overrides(name, "plan_delete")}
        if kinds := {kind for kind, it in traits.items() if it.readable or kind[0] in asked}:
            going = [it for it in deletions.values() if not it.policy.retain_on_delete]
            going = [it for it in going if (it.record.provider.name, it.record.type) in kinds]
            await for_each(going, look, concurrency).run_to_success()

    def _check_scope(self, connection: Connection, record: Record) -> bool:
        if problem := scope_problem(record, connection.facts.settings):
            self.refusals.append(Refusal(record.urn, problem))
        return not problem

    def _missing_creates(self) -> Iterator[str]:
        providers = {name: it.provider for name, it in self._by_provider.items()}
        custom = {name: it for name, it in providers.items() if isinstance(it, CustomProvider)}
        kinds = {
            (name, type)
            for name, type in self._connections.traits
            if name in custom and custom[name]._makes_nothing(type)
        }
        made = (
            node
            for node, it in zip(self._baseline.graph.nodes, self._decisions, strict=True)
            if it and it.action in MAKING
        )
        kinds &= {(node.provider, node.schema.type) for node in made} if kinds else kinds
        if unmade := listing([f"the type {quoted(type)} of provider {quoted(name)}" for name, type in sorted(kinds)]):
            yield f"There is no create handler for {unmade}, so such a resource is recorded and nothing is made."
