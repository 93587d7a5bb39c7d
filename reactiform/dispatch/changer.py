"""Changing one object so that no crash can lose it: the intent is durable, then the call, then the result."""

from __future__ import annotations

import asyncio
import collections
import functools
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from reactiform.contracts.fakes import LOCAL, RunCommand, fakes_among
from reactiform.contracts.provider import CreateRequest, Request, Result, UpdateRequest
from reactiform.dispatch.calls import BadResult
from reactiform.dispatch.connection import Connection
from reactiform.dispatch.connections import Connections
from reactiform.dispatch.dispatcher import NotAttempted
from reactiform.dispatch.turns import give_up_turn
from reactiform.dispatch.twins import Twins
from reactiform.dsl.declaration import Lifecycle, Provisioning
from reactiform.plan.attributes import after_create, after_read, after_update, newly_hidden
from reactiform.secrecy.marking import Answer
from reactiform.state.entries import Begin, Close, Put
from reactiform.state.ledger import call_of
from reactiform.state.records import Intent, Operation, Record, as_unread, with_result
from reactiform.storage.journal import Journal
from reactiform.system.backoff import delay
from reactiform.values import urns
from reactiform.values.compare import differs
from reactiform.values.errors import Call, OutcomeUnknownError, ResourceError, RetryableError
from reactiform.values.marks import Values, has_secret, reveal
from reactiform.values.wording import spelled

_TOKENS = uuid.UUID("0c8a1f0e-6a57-4f0b-9d5e-7c1b3e2a4d68")
_READS_BACK = 4
"""A new object may not show at once."""


class Changer:
    """`token` is the caller's `token=`, from which those of the requests are then derived."""

    def __init__(self, journal: Journal, connections: Connections, token: str | None) -> None:
        self.journal = journal
        self.ledger = journal.ledger
        self.connections = connections
        self.calls = connections.calls
        self._secrets = connections.calls.secrets.values
        self.progress = connections.calls.progress
        self._seed = token and f"{token}\0{journal.store.backend.address}\0{journal.ledger.serial}"
        self._issued: collections.Counter[str] = collections.Counter()
        self.updated: dict[str, tuple[Record, Values]] = {}
        """For each instance that was sent an update: how it was found, and the inputs that described that."""
        self.to_verify: dict[str, tuple[Record, Record]] = {}
        """By instance, each record whose object may have gone with another's, as it was before, and that other."""
        self.on_record: Callable[[Record], None] | None = None
        """Told of each record that is put, and of each that a create intends."""
        self._twins = Twins(journal.ledger)

    def put(
        self, record: Record, token: str | None = None, added: Values | None = None, *, partial: bool = False
    ) -> None:
        """See `Put` for the arguments."""
        if record.instance in self.to_verify and not record.dirty:
            # The result of an update may be older than the delete.
            record, added = replace(record, dirty="unverified"), None
        if self._secrets:
            self.journal.store.codec.require_storable(Put(record))
        if was := self.ledger.objects.get(record.instance):
            record = record if token else self._twins.up_to_date(record)
            for twin in self._twins.following(was, record):
                self._append(self.ledger.rewritten(twin))
        self._append(Put(record, token, partial, False, added))

    def _append(self, entry: Put) -> None:
        self.journal.append(entry)
        if self.on_record:
            self.on_record(entry.record)

    def intent(self, operation: Operation, wanted: Record, idempotent: bool = False) -> Intent:
        earlier = self.ledger.failed.get(call_of(operation, wanted)) if self.ledger.failed else None
        if earlier and _is_same_call(earlier.record, wanted):
            # The error may have come after the change was made, and under the same token it is not made twice.
            return Intent(operation, earlier.token, wanted, idempotent)
        if self._seed is None:
            fresh = wanted.instance if operation == "create" else next(self.calls.ids)
            return Intent(operation, fresh, wanted, idempotent)
        self._issued[subject := f"{operation}\0{wanted.urn}"] += 1
        token = uuid.uuid5(_TOKENS, f"{self._seed}\0{subject}\0{self._issued[subject]}")
        return Intent(operation, str(token), wanted, idempotent)

    async def begin(self, intent: Intent) -> None:
        if self._secrets:
            self.journal.store.codec.require_storable(Begin(intent))
        committed = self.journal.allow(intent)
        if self.on_record and intent.operation == "create":
            self.on_record(intent.record)
        try:
            if not await committed or self.calls.stopping.is_set():
                raise NotAttempted
        except (NotAttempted, asyncio.CancelledError):
            self.journal.append(Close(intent.record.instance, intent.token, "untried"))
            raise
        self.progress.call_started(intent.record.urn, intent.operation)

    def close(self, intent: Intent, error: ResourceError) -> None:
        if not isinstance(error, OutcomeUnknownError):
            self.journal.append(Close(intent.record.instance, intent.token, "failed"))

    def _answer(self, result: object, intent: Intent) -> Answer:
        """Raises `BadResult`, with the part that can be stored, so that the object is not lost with the rest."""
        record, failure = intent.record, None
        try:
            answer = self.calls.answer(result, intent.operation, record, self.ledger.objects.get(record.instance))
        except BadResult as error:
            answer, failure = error.answer, str(error)
        if self._secrets and (part := self.journal.store.check.storable_part(answer, record.inputs, record.identity)):
            problem = "its provider returned a secret, which needs Workspace(encryption=...)."
            answer, failure = part, failure or f"{urns.label(record.urn)}: {problem}"
        if failure:
            raise BadResult(failure, answer, intent.operation, record)
        return answer

    async def _checkpoint(
        self, intent: Intent, so_far: Callable[[Intent, Answer], Record], outputs: Mapping[str, object], private: object
    ) -> None:
        if self.ledger.intents.get(intent.record.instance) is not intent:
            return  # The call is over, and something that it left running is late.
        problem = None
        try:
            answer = self._answer(Result(outputs=outputs, private=private), intent)
        except BadResult as error:
            answer, problem = error.answer, error
        self.put(so_far(intent, answer), intent.token, partial=True)
        await self.journal.durable()
        if problem:
            raise problem

    def _created(self, intent: Intent, answer: Answer) -> Record:
        if checkpointed := self.ledger.objects.get(intent.record.instance):
            answer = Answer(checkpointed.outputs, checkpointed.private).followed_by(answer)
        return after_create(intent.record, answer, has_secrets=bool(checkpointed or self._secrets))

    def _tainted(self, intent: Intent, answer: Answer) -> Record:
        return replace(self._created(intent, answer), tainted=True)

    async def create(
        self,
        connection: Connection,
        intent: Intent,
        sent: Values,
        planned: Any,
        finish: Provisioning | None = None,
        replayed: Record | None = None,
    ) -> Record:
        """`sent` are the inputs with the write-only ones. `replayed` is what to send for an open intent.

        The object is tainted until `finish` is done.
        """
        wanted, instance = intent.record, intent.record.instance
        if replayed:
            self.progress.emit("step_started", wanted.urn, "resume")
        else:
            await self.begin(intent)
        call, calls = _Create(self, connection, intent, replayed or wanted, sent, planned), self.calls
        may_retry = None if intent.idempotent else call.has_no_object
        try:
            method = connection.provider.create
            result = await calls.make("create", method, call.request, call.about, may_retry, connection.turns)
            answer = self._answer(result, intent)
            is_bare = not (self._secrets or wanted.secret or replayed or finish or instance in self.ledger.objects)
            record = with_result(wanted, answer.outputs, answer.private) if is_bare else self._created(intent, answer)
            calls.results.check(connection.provider, "create", record, record.outputs)
            if finish:
                self.put(replace(record, tainted=True), intent.token, partial=True)
                if not await self.journal.durable():
                    raise NotAttempted
                await self.provision(connection, "create", record, finish)
        except BadResult as error:
            self.put(self._tainted(intent, error.answer), intent.token)
            raise _advised(error, "The object is recorded without that, as tainted.") from None
        except ResourceError as error:
            if instance in self.ledger.objects:
                self.journal.append(Close(instance, intent.token, "failed"))
                _advised(error, "It exists, and is recorded as tainted: the next deploy replaces it.")
            elif replayed:
                # That this attempt failed says nothing about the one that was interrupted.
                _advised(error, f"It stays interrupted. Deploy again, or settle it with {spelled('recover()')}.")
            elif not (intent.idempotent and isinstance(error, RetryableError)):
                self.close(intent, error)
            raise
        must_read = self._secrets and self._may_echo_later(connection, record)
        self.put(as_unread(record) if must_read else record, intent.token, answer.outputs if is_bare else None)
        self.journal.report_success(record.urn, "resume" if replayed else "create", intent.token)
        if must_read:
            await self._read_back(connection, record)
        return record

    def _may_echo_later(self, connection: Connection, record: Record) -> bool:
        """Whether a read may repeat a write-only or ephemeral value that the result of a call does not."""
        facts = connection.facts
        is_partial = facts.traits[record.type].readable and not facts.gives_whole_results
        return is_partial and self.calls.screen.alone_knows(record)

    async def _read_back(self, connection: Connection, record: Record) -> None:
        """Record where a read repeats such values. If it fails, the object stays unread."""
        give_up_turn()
        try:
            found = await self._read_once_it_shows(connection, record)
        except ResourceError:
            return
        except asyncio.CancelledError:
            if self.calls.stopping.is_set():
                return  # The step has done its change, and must not count as skipped.
            raise
        if found:
            hidden = newly_hidden(record, found)
            if self.journal.store.check.allows_secrets or not has_secret([hidden.outputs, hidden.private]):
                private = record.private if hidden.private is None else hidden.private
                self.put(replace(record, outputs=record.outputs | hidden.outputs, private=private))
            else:
                # The next plan reads it again, and asks for encryption.
                self.put(as_unread(replace(record, secret=(*record.secret, *hidden.outputs))))

    async def _read_once_it_shows(self, connection: Connection, record: Record) -> Answer | None:
        for attempt in range(1, _READS_BACK):
            if (found := await connection.read(record)) or self.calls.stopping.is_set():
                return found
            await asyncio.sleep(delay(attempt, first=0.2, longest=1.0))
        return await connection.read(record)

    async def provision(self, connection: Connection, operation: Call, record: Record, work: Provisioning) -> None:
        fakes = fakes_among(filter(None, (connection.provider, self.connections.find(LOCAL))))

        def run(request: Request) -> Awaitable[Result]:
            return work(record.outputs, functools.partial(fakes[0]._run_command, request) if fakes else None)

        give_up_turn()
        result = await connection.call(operation, run, Request, record, {})
        self.calls.warn(urns.label(record.urn), record.urn, result.warnings)

    async def replay(self, intent: Intent, limit: float | None, lifecycle: Lifecycle | None = None) -> None:
        record = intent.record
        finish = _not_provisioned if lifecycle and lifecycle.provisioning(None) else None
        connection, _ = await self.connections.recorded(record)
        connection.check_scope(record)
        as_sent = replace(record, urn=intent.first_urn or record.urn, options=replace(record.options, timeout=limit))
        await connection.in_turn(self.create(connection, intent, record.inputs, None, finish, as_sent))

    async def update(
        self, connection: Connection, prior: Record, before: Values, wanted: Record, sent: Values, planned: Any = None
    ) -> Record:
        """`before` are the inputs that describe the object as it is."""
        # Without an identity, the attempt cannot lead a later read to someone else's object.
        attempt = replace(wanted, identity=()) if await connection.is_name_taken(prior, wanted) else wanted
        # If it gives no result, nothing will have shown where the object repeats the write-only values that it sends.
        if wanted.write_only and (not prior.write_only or self.calls.screen.alone_knows(wanted)):
            attempt = replace(attempt, unread=True)
        return await connection.in_turn(self._update(connection, prior, before, wanted, attempt, sent, planned))

    async def _update(
        self,
        connection: Connection,
        prior: Record,
        before: Values,
        wanted: Record,
        attempt: Record,
        sent: Values,
        planned: Any,
    ) -> Record:
        """`attempt` is what the state keeps of `wanted` if there is no result."""
        intent = self.intent("update", attempt)
        await self.begin(intent)
        self.updated.setdefault(wanted.instance, (prior, before))
        checkpointed = Answer({})

        def so_far(intent: Intent, answer: Answer) -> Record:
            """The record keeps its old inputs until the update is done."""
            nonlocal checkpointed
            checkpointed = checkpointed.followed_by(answer)
            return after_read(replace(self.ledger.objects[wanted.instance], secret=wanted.secret), answer)

        checkpoint = functools.partial(self._checkpoint, intent, so_far)
        request = functools.partial(UpdateRequest, planned=planned, _checkpoint=checkpoint)
        known: Values = {"inputs": sent, "prior": prior.outputs, "prior_inputs": before, "private": prior.private}
        try:
            result = await connection.call("update", connection.provider.update, request, wanted, known, intent.token)
            answer = self._answer(result, intent)
        except BadResult as error:
            record = after_update(prior, before, wanted, error.answer)
            self.put(replace(record, dirty="update", unread=self._may_echo_later(connection, record)), intent.token)
            raise _advised(error, "The update is recorded without that.") from None
        except ResourceError as error:
            self.calls.screen.unsettled[wanted.instance] = attempt
            self.close(intent, error)
            raise
        record = after_update(prior, before, wanted, checkpointed.followed_by(answer))
        self.calls.results.check(connection.provider, "update", record, answer.outputs)
        must_read = self._may_echo_later(connection, record)
        self.put(as_unread(record) if must_read else record, intent.token)
        self.journal.report_success(wanted.urn, "update", intent.token)
        if must_read:
            await self._read_back(connection, record)
        return record


class _Create(Struct):
    """One create call. To call this is to checkpoint it."""

    changer: Changer
    connection: Connection
    intent: Intent
    about: Record
    sent: Values
    planned: Any

    def request(self, met: list[Any]) -> CreateRequest:
        about, connection = self.about, self.connection
        return CreateRequest(
            urn=about.urn,
            type=about.type,
            inputs=reveal(self.sent, met),
            token=self.intent.token,
            config=reveal(connection.config, met) if connection.config else {},
            credentials=reveal(connection.credentials, met) if connection.credentials else {},
            planned=self.planned,
            _checkpoint=self,
        )

    def __call__(self, outputs: Mapping[str, object], private: object) -> Awaitable[None]:
        return self.changer._checkpoint(self.intent, self.changer._tainted, outputs, private)

    def has_no_object(self) -> bool:
        """Once there is one, only an idempotent create can be sent again without making another."""
        return self.about.instance not in self.changer.ledger.objects


async def _not_provisioned(attributes: Values, run: RunCommand | None) -> Result:
    raise ResourceError("its provisioners cannot run after an interruption.")


def _is_same_call(was: Record, wanted: Record) -> bool:
    """Whether a provider, which sees no secret marks, could not tell them apart."""
    is_same_provider = replace(was.provider, config={}) == replace(wanted.provider, config={})
    return (
        is_same_provider
        and was.urn == wanted.urn
        and not differs([was.inputs, was.provider.config], [wanted.inputs, wanted.provider.config])
    )


def _advised(error: ResourceError, advice: str) -> ResourceError:
    error.args = (f"{error}\n{advice}",)
    return error
