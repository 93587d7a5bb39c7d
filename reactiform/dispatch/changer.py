"""Changing one object so that no crash can lose it: the intent is durable, then the call, then the result."""

from __future__ import annotations

import asyncio
import collections
import uuid
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from msgspec.structs import replace

from reactiform import urns
from reactiform.contracts.provider import CreateRequest, DeleteRequest, Result, UpdateRequest
from reactiform.dispatch.calls import BadResult, bad_result
from reactiform.dispatch.connections import Connection, Connections
from reactiform.dispatch.dispatcher import NotAttempted
from reactiform.dispatch.identities import Identities
from reactiform.dispatch.journal import Journal
from reactiform.errors import OutcomeUnknownError, ResourceError, ResourceNotFound, RetryableError
from reactiform.plan.attributes import Answer, after_create, after_read, after_update
from reactiform.plan.withheld import Withheld
from reactiform.state.entries import Begin, Close, Drop, Put
from reactiform.state.records import Intent, Operation, Policy, Record
from reactiform.values.compare import fingerprint, identical
from reactiform.values.marks import Values, has_secret
from reactiform.wording import spelled

_TOKENS = uuid.UUID("0c8a1f0e-6a57-4f0b-9d5e-7c1b3e2a4d68")


class Changer:
    """`seed` stands for the caller's `token=` and the backend. `may_store_secrets` is false without `encryption=`."""

    def __init__(self, journal: Journal, connections: Connections, seed: str | None, may_store_secrets: bool) -> None:
        self._journal = journal
        self._ledger = journal.ledger
        self._connections = connections
        self._calls = connections.calls
        self._progress = connections.calls.progress
        self._seed = None if seed is None else f"{seed}\0{journal.ledger.serial}"
        self._issued: collections.Counter[str] = collections.Counter()
        self._unnamed: dict[str, list[Record]] = {}
        """By type, what this run has created of the types that have no identity."""
        self._lookalikes: dict[Hashable, list[str]] = {}
        self.may_store_secrets = may_store_secrets
        self.identities = Identities(journal.ledger)

    def put(self, record: Record, token: str | None = None, *, partial: bool = False) -> None:
        self._journal.append(Put(record, token, partial))
        self.identities.note(record)

    def _token(self, operation: Operation, wanted: Record) -> str:
        if self._ledger.failed and (earlier := self._ledger.failed.get((operation, wanted.urn))):
            # The error may have come after the change was made, and under the same token it is not made twice.
            was = earlier.record
            is_same_object = operation == "create" or was.instance == wanted.instance
            if is_same_object and was.provider == wanted.provider and identical(was.inputs, wanted.inputs):
                return earlier.token
        if self._seed is None:
            return wanted.instance if operation == "create" else next(self._connections.ids)
        subject = f"{operation}\0{wanted.urn}"
        self._issued[subject] += 1
        return str(uuid.uuid5(_TOKENS, f"{self._seed}\0{subject}\0{self._issued[subject]}"))

    async def _begin(self, intent: Intent) -> None:
        journal = self._journal
        journal.append(Begin(intent))
        try:
            if not await journal.durable() or self._calls.stopping.is_set():
                raise NotAttempted
        except (NotAttempted, asyncio.CancelledError):
            journal.append(Close(intent.record.instance, intent.token, "untried"))
            raise
        self._progress.emit("step_started", intent.record.urn, intent.operation)

    def _close(self, intent: Intent, error: ResourceError) -> None:
        if not isinstance(error, OutcomeUnknownError):
            self._journal.append(Close(intent.record.instance, intent.token, "failed"))

    def _answer(self, result: object, intent: Intent, withheld: Withheld | None) -> Answer:
        record = intent.record
        try:
            answer = self._calls.answer(result, intent.operation, record.urn, record.type)
        except BadResult as error:
            error.answer = withheld.kept_from(error.answer) if withheld else error.answer
            error.answer = error.answer if self.may_store_secrets else _without_secrets(error.answer)
            raise
        if withheld:
            answer = withheld.kept_from(answer)
        if self._calls.secrets and not self.may_store_secrets and has_secret([answer.outputs, answer.private]):
            problem = "its provider returned a secret, which needs Workspace(encryption=...)."
            message = f"{urns.label(record.urn)}: {problem}"
            raise bad_result(message, _without_secrets(answer), intent.operation, record.urn, record.type)
        return answer

    async def _checkpoint(
        self, intent: Intent, result: Result, withheld: Withheld | None, so_far: Callable[[Answer], Record]
    ) -> None:
        if self._ledger.intents.get(intent.record.instance) is not intent:
            return  # The call is over, and something that it left running is late.
        problem = None
        try:
            answer = self._answer(result, intent, withheld)
        except BadResult as error:
            answer, problem = error.answer, error  # The id may well be in the part that can be stored.
        self.put(so_far(answer), intent.token, partial=True)
        await self._journal.durable()
        if problem:
            raise problem

    async def create(
        self, connection: Connection, wanted: Record, secret: tuple[str, ...], planned: Any, withheld: Withheld | None
    ) -> Record:
        # A replay sends what the intent holds, and that is not all if anything is withheld.
        idempotent = connection.traits[wanted.type].idempotent and not withheld
        intent = Intent("create", self._token("create", wanted), wanted, idempotent, secret)
        await self._begin(intent)
        return await self._send_create(connection, intent, planned, withheld, wanted.options.timeout, is_replay=False)

    async def replay(self, intent: Intent, limit: float | None) -> None:
        connection, _ = await self._connections.recorded(intent.record)
        connection.check_scope(intent.record)
        self._progress.emit("step_started", intent.record.urn, "resume")
        await self._send_create(connection, intent, None, None, limit, is_replay=True)

    async def _send_create(
        self,
        connection: Connection,
        intent: Intent,
        planned: Any,
        withheld: Withheld | None,
        limit: float | None,
        *,
        is_replay: bool,
    ) -> Record:
        wanted, calls = intent.record, self._calls

        def so_far(answer: Answer) -> Record:
            known = self._ledger.objects.get(wanted.instance)
            if known is not None:
                answer = Answer(known.outputs, known.private).followed_by(answer)
            return after_create(wanted, answer, intent.secret, has_secrets=bool(calls.secrets or known))

        async def checkpoint(attributes: Mapping[str, object], private: object) -> None:
            result = Result(outputs=attributes, private=private)
            await self._checkpoint(intent, result, withheld, lambda answer: replace(so_far(answer), tainted=True))

        def may_retry() -> bool:
            # Once there is an object, only an idempotent create can be sent again without making another.
            return intent.idempotent or wanted.instance not in self._ledger.objects

        def build() -> CreateRequest:
            return CreateRequest(
                urn=intent.first_urn or wanted.urn,
                type=wanted.type,
                inputs=calls.plain(withheld.added_to(wanted.inputs) if withheld else wanted.inputs),
                token=intent.token,
                config=connection.plain_config(),
                planned=planned,
                _checkpoint=checkpoint,
            )

        try:
            result = await calls.make("create", connection.provider.create, build, limit, may_retry)
            record = so_far(self._answer(result, intent, withheld))
        except BadResult as error:
            self.put(replace(so_far(error.answer), tainted=True), intent.token)
            raise _advised(error, "The object is recorded without that, as tainted.") from None
        except ResourceError as error:
            if wanted.instance in self._ledger.objects:
                self._journal.append(Close(wanted.instance, intent.token, "failed"))
                _advised(error, "It exists, and is recorded as tainted: the next deploy replaces it.")
            elif is_replay:
                # That this attempt failed says nothing about the one that was interrupted.
                _advised(
                    error, f"The create stays interrupted. Deploy again, or settle it with {spelled('recover()')}."
                )
            elif not (intent.idempotent and isinstance(error, RetryableError)):
                self._close(intent, error)
            raise
        self.put(record, intent.token)
        if not record.identity:
            self._unnamed.setdefault(record.type, []).append(record)
        self._journal.report_success(wanted.urn, "resume" if is_replay else "create")
        return record

    async def update(
        self,
        connection: Connection,
        prior: Record,
        prior_inputs: Values,
        wanted: Record,
        secret: tuple[str, ...],
        planned: Any = None,
        withheld: Withheld | None = None,
    ) -> Record:
        calls = self._calls
        intent = Intent("update", self._token("update", wanted), wanted)
        await self._begin(intent)
        checkpointed = Answer({})

        def so_far(answer: Answer) -> Record:
            nonlocal checkpointed
            checkpointed = checkpointed.followed_by(answer)
            return after_read(self._ledger.objects[wanted.instance], answer)

        async def checkpoint(attributes: Mapping[str, object], private: object) -> None:
            result = Result(outputs=attributes, private=private)
            await self._checkpoint(intent, result, withheld, so_far)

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
            answer = self._answer(result, intent, withheld)
        except BadResult as error:
            self.put(
                replace(after_update(prior, prior_inputs, wanted, error.answer, secret), dirty="update"), intent.token
            )
            raise _advised(error, "The update is recorded without that.") from None
        except ResourceError as error:
            self._close(intent, error)
            raise
        record = after_update(prior, prior_inputs, wanted, checkpointed.followed_by(answer), secret)
        self.put(record, intent.token)
        self._journal.report_success(wanted.urn, "update")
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
            self._progress.warn(f"{urns.label(record.urn)} is not deleted: {urns.label(twin.urn)} is the same object.")
            self.let_go(record)
            return
        calls = self._calls
        intent = Intent("delete", self._token("delete", record), replace(record, outputs={}, private=None, drift=None))
        await self._begin(intent)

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
            self._close(intent, error)
            raise
        self._journal.append(Drop(record.instance, intent.token))
        for other in self.identities.others(record):
            if not self._ledger.is_current(other.instance):
                self._journal.append(Drop(other.instance))  # An old record of the object that is now gone.
        self._journal.report_success(record.urn, "delete")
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

    def let_go(self, record: Record) -> None:
        self._journal.append(Drop(record.instance))
        self._journal.report_success(record.urn, "forget")


def _likeness(record: Record) -> Hashable:
    return record.type, record.provider.name, fingerprint([record.inputs, record.provider.config])


def _without_secrets(answer: Answer) -> Answer:
    outputs = {name: value for name, value in answer.outputs.items() if not has_secret(value)}
    return Answer(outputs, None if has_secret(answer.private) else answer.private)


def _advised(error: ResourceError, advice: str) -> ResourceError:
    error.args = (f"{error}\n{advice}",)
    return error
