"""Changing one object so that no crash can lose it: the intent is durable, then the call, then the result."""

from __future__ import annotations

from collections.abc import Awaitable, Hashable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from reactiform.contracts.provider import CreateRequest, DeleteRequest, Result, UpdateRequest
from reactiform.dispatch.calls import BadResult
from reactiform.dispatch.connections import Connection, Connections
from reactiform.dispatch.intents import Intents
from reactiform.plan.attributes import Answer, after_create, after_read, after_update
from reactiform.plan.withheld import Withheld
from reactiform.state.entries import Close, Drop
from reactiform.state.records import Intent, Policy, Record
from reactiform.storage.journal import Journal
from reactiform.values import urns
from reactiform.values.compare import fingerprint
from reactiform.values.errors import ResourceError, ResourceNotFound, RetryableError
from reactiform.values.marks import Values
from reactiform.values.wording import spelled


class _Creation(Struct):
    """One create, as its provider's call needs it."""

    intents: Intents
    connection: Connection
    intent: Intent
    planned: Any = None
    withheld: Withheld | None = None

    def request(self) -> CreateRequest:
        wanted = self.intent.record
        return CreateRequest(
            urn=self.intent.first_urn or wanted.urn,
            type=wanted.type,
            inputs=self.intents.calls.plain(self.withheld.added_to(wanted.inputs) if self.withheld else wanted.inputs),
            token=self.intent.token,
            config=self.connection.plain_config(),
            planned=self.planned,
            _checkpoint=self._checkpoint,
        )

    def may_retry(self) -> bool:
        # Once there is an object, only an idempotent create can be sent again without making another.
        return self.intent.idempotent or self.intent.record.instance not in self.intents.ledger.objects

    def so_far(self, answer: Answer) -> Record:
        wanted = self.intent.record
        if known := self.intents.ledger.objects.get(wanted.instance):
            answer = Answer(known.outputs, known.private).followed_by(answer)
        return after_create(wanted, answer, has_secrets=bool(known or self.intents.calls.secrets))

    def tainted(self, answer: Answer) -> Record:
        return replace(self.so_far(answer), tainted=True)

    async def _checkpoint(self, attributes: Mapping[str, object], private: object) -> None:
        result = Result(outputs=attributes, private=private)
        await self.intents.checkpoint(self.intent, result, self.withheld, self.tainted)


class Changer:
    """See `Intents` for `seed` and `may_store_secrets`."""

    def __init__(self, journal: Journal, connections: Connections, seed: str | None, may_store_secrets: bool) -> None:
        self._journal = journal
        self._ledger = journal.ledger
        self._connections = connections
        self._calls = connections.calls
        self._progress = connections.calls.progress
        self._intents = Intents(journal, connections, seed, may_store_secrets)
        self._unnamed: dict[str, list[Record]] = {}
        """By type, what this run has created of the types that have no identity."""
        self._lookalikes: dict[Hashable, list[str]] = {}
        self.may_store_secrets = may_store_secrets
        self.identities = self._intents.identities
        self.put = self._intents.put

    def create(
        self, connection: Connection, wanted: Record, planned: Any, withheld: Withheld | None
    ) -> Awaitable[Record]:
        # A replay sends what the intent holds, and that is not all if anything is withheld.
        idempotent = connection.traits[wanted.type].idempotent and not withheld
        intent = Intent("create", self._intents.token("create", wanted), wanted, idempotent)
        return self._send(_Creation(self._intents, connection, intent, planned, withheld), wanted.options.timeout)

    async def replay(self, intent: Intent, limit: float | None) -> None:
        connection, _ = await self._connections.recorded(intent.record)
        connection.check_scope(intent.record)
        self._progress.emit("step_started", intent.record.urn, "resume")
        await self._send(_Creation(self._intents, connection, intent), limit, is_replay=True)

    async def _send(self, creation: _Creation, limit: float | None, *, is_replay: bool = False) -> Record:
        intent, method = creation.intent, creation.connection.provider.create
        if not is_replay:
            await self._intents.begin(intent)
        try:
            result = await self._calls.make("create", method, creation.request, limit, creation.may_retry)
            record = creation.so_far(self._intents.answer(result, intent, creation.withheld))
        except BadResult as error:
            self.put(creation.tainted(error.answer), intent.token)
            raise _advised(error, "The object is recorded without that, as tainted.") from None
        except ResourceError as error:
            self._failed_create(intent, error, is_replay)
            raise
        self.put(record, intent.token)
        if not record.identity:
            self._unnamed.setdefault(record.type, []).append(record)
        self._journal.report_success(record.urn, "resume" if is_replay else "create", intent.token)
        return record

    def _failed_create(self, intent: Intent, error: ResourceError, is_replay: bool) -> None:
        if intent.record.instance in self._ledger.objects:
            self._journal.append(Close(intent.record.instance, intent.token, "failed"))
            _advised(error, "It exists, and is recorded as tainted: the next deploy replaces it.")
        elif is_replay:
            # That this attempt failed says nothing about the one that was interrupted.
            _advised(error, f"The create stays interrupted. Deploy again, or settle it with {spelled('recover()')}.")
        elif not (intent.idempotent and isinstance(error, RetryableError)):
            self._intents.close(intent, error)

    async def update(
        self,
        connection: Connection,
        prior: Record,
        prior_inputs: Values,
        wanted: Record,
        planned: Any = None,
        withheld: Withheld | None = None,
    ) -> Record:
        calls = self._calls
        intent = Intent("update", self._intents.token("update", wanted), wanted)
        await self._intents.begin(intent)
        checkpointed = Answer({})

        def so_far(answer: Answer) -> Record:
            nonlocal checkpointed
            checkpointed = checkpointed.followed_by(answer)
            return after_read(replace(self._ledger.objects[wanted.instance], secret=wanted.secret), answer)

        async def checkpoint(attributes: Mapping[str, object], private: object) -> None:
            result = Result(outputs=attributes, private=private)
            await self._intents.checkpoint(intent, result, withheld, so_far)

        def build() -> UpdateRequest:
            return UpdateRequest(
                urn=wanted.urn,
                type=wanted.type,
                inputs=calls.plain(withheld.added_to(wanted.inputs) if withheld else wanted.inputs),
                token=intent.token,
                config=connection.plain_config(),
                prior=calls.plain(prior.outputs),
                prior_inputs=calls.plain(prior_inputs),
                private=calls.plain(prior.private),
                planned=planned,
                _checkpoint=checkpoint,
            )

        try:
            result = await calls.make("update", connection.provider.update, build, wanted.options.timeout)
            answer = self._intents.answer(result, intent, withheld)
        except BadResult as error:
            self.put(replace(after_update(prior, prior_inputs, wanted, error.answer), dirty="update"), intent.token)
            raise _advised(error, "The update is recorded without that.") from None
        except ResourceError as error:
            self._intents.close(intent, error)
            raise
        record = after_update(prior, prior_inputs, wanted, checkpointed.followed_by(answer))
        self.put(record, intent.token)
        self._journal.report_success(wanted.urn, "update", intent.token)
        return record

    async def delete(self, record: Record, policy: Policy) -> None:
        if policy.retain_on_delete:
            self.let_go(record)
            return
        connection, traits = await self._connections.recorded(record)
        connection.check_scope(record)
        if (
            record.instance in self._connections.renames
            and traits.readable
            and (found := await connection.read(record))
        ):
            record = after_read(record, found)
        # No await may come between this check and the drop, or two records of one object could spare each other.
        if record.instance not in self._ledger.objects:
            self.let_go(record)  # It went with another record of the same object.
            return
        if twin := self.identities.twin(record):
            self.spare(record, twin)
            return
        calls = self._calls
        intent = Intent(
            "delete", self._intents.token("delete", record), replace(record, outputs={}, private=None, drift=None)
        )
        await self._intents.begin(intent)

        def build() -> DeleteRequest:
            return DeleteRequest(
                urn=record.urn,
                type=record.type,
                inputs=calls.plain(record.inputs),
                token=intent.token,
                config=connection.plain_config(),
                prior=calls.plain(record.outputs),
                private=calls.plain(record.private),
            )

        try:
            await calls.make("delete", connection.provider.delete, build, policy.timeout)
        except ResourceNotFound:
            pass
        except ResourceError as error:
            self._intents.close(intent, error)
            raise
        self._journal.append(Drop(record.instance, intent.token))
        for other in self.identities.others(record) if self._ledger.has_old() else ():
            if not self._ledger.is_current(other.instance):
                self._journal.append(Drop(other.instance))  # An old record of the object that is now gone.
        self._journal.report_success(record.urn, "delete", intent.token)
        if traits.readable and record.type in self._unnamed:
            await self._check_lookalikes(connection, record)

    async def _check_lookalikes(self, connection: Connection, deleted: Record) -> None:
        """Where a create is an upsert and no identity tells, a delete may have taken a new record's object with it."""
        while self._unnamed[deleted.type]:
            made = self._unnamed[deleted.type].pop()
            self._lookalikes.setdefault(_likeness(made), []).append(made.instance)
        for instance in self._lookalikes.pop(_likeness(deleted), ()):
            if not self._ledger.is_current(instance):
                continue
            try:
                if await connection.read(self._ledger.objects[instance]):
                    continue
            except ResourceError:
                pass
            if other := self._ledger.objects.get(instance):
                self.put(replace(other, dirty="unverified"))
                self._progress.warn(
                    f"{urns.label(other.urn)} may have gone with {urns.label(deleted.urn)}, which had the same inputs. "
                    "Deploy again to have it made anew."
                )

    def spare(self, record: Record, twin: Record) -> None:
        self._progress.warn(f"{urns.label(record.urn)} is not deleted: {urns.label(twin.urn)} is the same object.")
        self.let_go(record)

    def let_go(self, record: Record) -> None:
        self._journal.append(Drop(record.instance))
        self._journal.report_success(record.urn, "forget")


def _likeness(record: Record) -> Hashable:
    return record.type, record.provider.name, fingerprint([record.inputs, record.provider.config])


def _advised(error: ResourceError, advice: str) -> ResourceError:
    error.args = (f"{error}\n{advice}",)
    return error
