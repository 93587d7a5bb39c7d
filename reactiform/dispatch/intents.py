"""The steps that every change of an object takes in the journal: an intent under a token, checkpoints, an outcome."""

from __future__ import annotations

import asyncio
import collections
import uuid
from collections.abc import Callable

from reactiform.contracts.provider import Result
from reactiform.dispatch.calls import BadResult, bad_result
from reactiform.dispatch.connections import Connections
from reactiform.dispatch.dispatcher import NotAttempted
from reactiform.dispatch.identities import Identities
from reactiform.plan.attributes import Answer, marked_by, without_secrets
from reactiform.plan.withheld import Withheld
from reactiform.state.entries import Begin, Close, Put
from reactiform.state.records import Intent, Operation, Record
from reactiform.storage.journal import Journal
from reactiform.values import urns
from reactiform.values.compare import identical
from reactiform.values.errors import OutcomeUnknownError, ResourceError

_TOKENS = uuid.UUID("0c8a1f0e-6a57-4f0b-9d5e-7c1b3e2a4d68")


class Intents:
    """`seed` stands for the caller's `token=` and the backend. `may_store_secrets` is false without `encryption=`."""

    def __init__(self, journal: Journal, connections: Connections, seed: str | None, may_store_secrets: bool) -> None:
        self._journal = journal
        self.ledger = journal.ledger
        self._connections = connections
        self.calls = connections.calls
        self._progress = connections.calls.progress
        self._seed = None if seed is None else f"{seed}\0{journal.ledger.serial}"
        self._issued: collections.Counter[str] = collections.Counter()
        self._may_store_secrets = may_store_secrets
        self.identities = Identities(journal.ledger)

    def put(self, record: Record, token: str | None = None, *, partial: bool = False) -> None:
        self._journal.append(Put(record, token, partial))
        self.identities.note(record)

    def token(self, operation: Operation, wanted: Record) -> str:
        if self.ledger.failed and (earlier := self.ledger.failed.get((operation, wanted.urn))):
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

    async def begin(self, intent: Intent) -> None:
        journal = self._journal
        journal.append(Begin(intent))
        try:
            if not await journal.durable() or self.calls.stopping.is_set():
                raise NotAttempted
        except (NotAttempted, asyncio.CancelledError):
            journal.append(Close(intent.record.instance, intent.token, "untried"))
            raise
        self._progress.emit("step_started", intent.record.urn, intent.operation)

    def close(self, intent: Intent, error: ResourceError) -> None:
        if not isinstance(error, OutcomeUnknownError):
            self._journal.append(Close(intent.record.instance, intent.token, "failed"))

    def answer(self, result: object, intent: Intent, withheld: Withheld | None) -> Answer:
        record = intent.record
        prior = self.ledger.objects.get(record.instance)
        if withheld is None and self.calls.withheld:
            withheld = self.calls.withheld.get(record.urn)  # A rollback or a replay is sent without them.
        try:
            answer = self.calls.answer(result, intent.operation, record, prior)
        except BadResult as error:
            error.answer = withheld.kept_from(error.answer) if withheld else error.answer
            if not self._may_store_secrets:
                error.answer = without_secrets(error.answer, record) or error.answer
            raise
        if withheld:
            answer = withheld.kept_from(answer)
        if self.calls.secrets and not self._may_store_secrets and (kept := without_secrets(answer, record)):
            problem = "its provider returned a secret, which needs Workspace(encryption=...)."
            message = f"{urns.label(record.urn)}: {problem}"
            raise bad_result(message, kept, intent.operation, record.urn, record.type)
        return answer

    async def checkpoint(
        self, intent: Intent, result: Result, withheld: Withheld | None, so_far: Callable[[Answer], Record]
    ) -> None:
        if self.ledger.intents.get(intent.record.instance) is not intent:
            return  # The call is over, and something that it left running is late.
        problem = None
        try:
            answer = self.answer(result, intent, withheld)
        except BadResult as error:
            answer, problem = error.answer, error  # The id may well be in the part that can be stored.
        if self.calls.secrets and intent.operation == "update":
            # The record keeps its old inputs until the update is done.
            answer = marked_by(answer, intent.record.inputs, intent.record.provider.config)
        self.put(so_far(answer), intent.token, partial=True)
        await self._journal.durable()
        if problem:
            raise problem
