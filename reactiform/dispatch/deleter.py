"""The one place where a provider's `delete` is called, and only with the verdict of `plan.objects`."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from reactiform.contracts.provider import DeleteRequest, Result, Traits
from reactiform.dispatch.changer import Changer
from reactiform.dispatch.connection import Connection
from reactiform.plan.attributes import after_read
from reactiform.plan.claims import Claims
from reactiform.plan.guards import Consent
from reactiform.plan.identity import evidence_of, key_on, renamed
from reactiform.plan.objects import Deletion, Verdict, judge
from reactiform.state.entries import Drop
from reactiform.state.records import Record
from reactiform.values import urns
from reactiform.values.compare import identical
from reactiform.values.errors import Call, ResourceError, ResourceNotFound, UnsafeChangeError


class Judged(Struct, frozen=True, gc=False):
    """A deletion that is not refused. It must be carried out before anything is awaited, or the verdict goes stale."""

    deletion: Deletion
    verdict: Verdict
    connection: Connection
    traits: Traits
    is_early: bool


def call_delete(
    connection: Connection, operation: Call, deletion: Deletion, token: str | None = None
) -> Awaitable[Any]:
    """The delete, or with "plan" the provider's word on it."""
    record = deletion.record
    if deletion.found:
        # Its fate was decided for the object that the record names, so a read may not point the delete at another.
        now, fields = after_read(record, deletion.found), evidence_of(record, None).fields
        record = now if key_on(now, fields) == key_on(record, fields) else record
    method = connection.provider.delete if operation == "delete" else connection.provider.plan_delete
    sent = record if record.options is deletion.policy else replace(record, options=deletion.policy)
    return connection.call(
        operation, method, DeleteRequest, sent, {"prior": sent.outputs, "private": sent.private}, token
    )


class Deleter:
    def __init__(self, changer: Changer, consent: Consent) -> None:
        self.changer = changer
        self.consent = consent
        self._journal, self._ledger, self._connections = changer.journal, changer.ledger, changer.connections
        self._claims: Claims
        self._in_flight: dict[str, tuple[Record, Deletion | None]] = {}
        self._call_finished = asyncio.Event()
        self._seen: dict[str, Record] = {}
        """By instance, records as they were read before a delete."""
        self._reading = 0
        self.at_risk: dict[str, list[Record]] = {}
        """By type, records that may share an object with one that goes, though nothing shows it. They have no identity,
        and this run made them, or in a rollback was going to delete them. Each is read before and after the deletes."""
        self._watched: dict[str, list[Record]] = {}
        self.to_verify = changer.to_verify

    def use(self, claims: Claims) -> None:
        self._claims, self.changer.on_record = claims, claims.note if claims.types else None
        for table in self.at_risk, self._watched, self._seen:
            table.clear()

    async def judge(self, deletion: Deletion, is_early: bool = False) -> Judged:
        """Raises `UnsafeChangeError`."""
        record = deletion.record
        connection, traits = await self._connections.recorded(record)
        connection.check_scope(record)
        if must_look := record.type in self.at_risk and traits.readable and not traits.exclusive:
            await self._watch(record.type)
        verdict = judge(deletion, self._claims.on(record, is_early), traits)
        # Records may be out of date. Once read, one may show a new name, or the very attributes of another.
        attempt = self._connections.calls.screen.unsettled.get(record.instance)
        unsure = [it.record for it in verdict.claims if not it.is_sure and it.role != "going"]
        if traits.readable and (must_look or unsure or (attempt and renamed(record, attempt))):
            deletion = replace(deletion, record=await self._read(record), found=None)
            for other in unsure:
                if other.instance in self._ledger.objects and other.instance not in self._seen:
                    self._seen[other.instance] = await self._read(self._ledger.objects[other.instance])
            verdict = judge(deletion, self._claims.on(deletion.record, is_early, self._seen), traits)
        self._raise_if_refused(verdict, record)
        return Judged(deletion, verdict, connection, traits, is_early)

    def _raise_if_refused(self, verdict: Verdict, record: Record) -> None:
        for refusal in verdict.refusals if record.instance in self._ledger.objects else ():
            if not self.consent.lifts(refusal):
                raise UnsafeChangeError(refusal.message, urns=[record.urn])

    async def _read(self, record: Record) -> Record:
        """`record` itself if its object is not found."""
        found = await (await self._connections.recorded(record))[0].read(record)
        return after_read(record, found) if found else record

    async def _is_gone(self, record: Record) -> bool:
        with contextlib.suppress(ResourceError):
            return await self._read(record) is record
        return False

    async def _watch(self, type: str) -> None:
        """The deletes of a type share this work, and none goes on until all of it is done."""
        waiting = self.at_risk[type]
        while waiting or self._reading:
            if not waiting:
                await self._call_finished.wait()
                continue
            record, self._reading = waiting.pop(), self._reading + 1
            try:
                seen = await self._read(record)
            except BaseException:
                waiting.append(record)
                raise
            finally:
                self._reading -= 1
                self._wake()
            # A new object may not show yet, and its absence afterwards would then prove nothing.
            if seen is not record:
                self._seen[record.instance] = seen
                self._claims.note(seen)
                self._watched.setdefault(type, []).append(record)

    async def delete(self, deletion: Deletion, is_early: bool) -> None:
        if deletion.policy.retain_on_delete:
            self.let_go(deletion.record)
        elif is_early:
            async with self.turn(deletion.record, deletion):
                await self.carry_out(await self.judge(deletion, is_early))
        else:
            await self.carry_out(await self.judge(deletion))

    def carry_out(self, judged: Judged) -> Awaitable[None]:
        if judged.verdict.keeper or not judged.connection.turns:
            return self._carry_out(judged)
        return judged.connection.in_turn(self._judge_again_and_carry_out(judged))

    async def _judge_again_and_carry_out(self, judged: Judged) -> None:
        """Other records may have come or gone while it waited under its provider's limit."""
        deletion = judged.deletion
        verdict = judge(deletion, self._claims.on(deletion.record, judged.is_early, self._seen), judged.traits)
        self._raise_if_refused(verdict, deletion.record)
        await self._carry_out(replace(judged, verdict=verdict))

    async def _carry_out(self, judged: Judged) -> None:
        deletion, verdict, connection, traits = judged.deletion, judged.verdict, judged.connection, judged.traits
        record = deletion.record
        if verdict.keeper:
            keeper = urns.label(verdict.keeper.record.urn)
            self.changer.progress.warn(f"{urns.label(record.urn)} is not deleted: {keeper} is the same object.")
        # A record that has left the ledger went with another record of its object.
        if verdict.keeper or record.instance not in self._ledger.objects:
            self.let_go(record)
            return
        for claim in verdict.claims:
            if not claim.is_sure:
                self._verify_later(claim.record.instance, record, traits)
                if claim.role == "going":
                    self._claims.dismiss(claim.record)  # It is marked now, and thousands of deletes may follow.
        if record.type in self.at_risk and traits.readable and not traits.exclusive:
            for other in *self._watched.pop(record.type, ()), *self.at_risk[record.type]:
                self._verify_later(other.instance, record, traits)
        stored = self._ledger.objects[record.instance]
        intent = self.changer.intent("delete", replace(stored, outputs={}, private=None, drift=None))
        await self.changer.begin(intent)
        try:
            # As in Terraform, provisioners are only for a whole object whose replacement does not exist yet.
            first = self._connections.graph.before_delete(record.urn)
            if first and self._ledger.is_current(record.instance) and not (record.tainted or deletion.is_gone):
                await self.changer.provision(connection, "delete", record, first)
            result = await call_delete(connection, "delete", deletion, intent.token)
            if isinstance(result, Result):
                self._connections.calls.warn(urns.label(record.urn), record.urn, result.warnings)
        except ResourceNotFound:
            pass
        except ResourceError as error:
            # Not every provider reports an object that is gone as such.
            if connection.provider._reports_what_is_gone or not (deletion.is_gone and await self._is_gone(record)):
                self.changer.close(intent, error)
                raise
        self._journal.append(Drop(record.instance, intent.token))
        for claim in verdict.claims:
            if claim.is_sure and claim.role == "old":
                self._journal.append(Drop(claim.record.instance))
        self._journal.report_success(record.urn, "delete", intent.token)

    def _verify_later(self, instance: str, deleted: Record, traits: Traits) -> None:
        """This shares a commit with the delete's intent, so that after a crash the next plan does not trust it."""
        if (record := self._ledger.objects.get(instance)) and instance != deleted.instance:
            self.to_verify.setdefault(instance, (record, deleted))
            if (dirty := (record.dirty or "unverified") if traits.readable else "interrupted_delete") != record.dirty:
                self._journal.append(self._ledger.rewritten(replace(record, dirty=dirty)))

    async def verify(self, instance: str, lost: dict[str, str]) -> None:
        """Read an object of `to_verify`, once all deletes are done. Unmark it if it is whole, or add it to `lost`."""
        record, (before, deleted) = self._ledger.objects[instance], self.to_verify[instance]
        _, traits = await self._connections.recorded(record)
        now, seen = await self._read(record) if traits.readable else None, self._seen.get(instance)
        # A delete may only reset a setting to its default, so changed inputs count as lost too.
        names = record.inputs if seen and identical(seen.inputs, record.inputs) else ()
        if now is record or (now and seen and key_on(now, names) != key_on(seen, names)):
            lost[record.urn] = f"{urns.label(record.urn)} went with {urns.label(deleted.urn)}, the same object"
        elif record.dirty == "unverified" != before.dirty:
            self._journal.append(self._ledger.rewritten(replace(record, dirty=None)))

    def let_go(self, record: Record) -> None:
        self._journal.append(Drop(record.instance))
        self._journal.report_success(record.urn, "forget")

    @contextlib.asynccontextmanager
    async def turn(self, record: Record, deletion: Deletion | None = None) -> AsyncIterator[None]:
        """Keep an early delete apart from a create that may be making the same object, which no record shows yet."""
        while self._must_wait(record, deletion):
            await self._call_finished.wait()
        self._in_flight[record.instance] = record, deletion
        try:
            yield
        finally:
            del self._in_flight[record.instance]
            self._wake()

    def _wake(self) -> None:
        self._call_finished.set()
        self._call_finished = asyncio.Event()

    def _must_wait(self, record: Record, deletion: Deletion | None) -> bool:
        clash, calls = self._claims.may_take_over, self._in_flight.values()
        if deletion:
            return any(clash(created, deletion) for created, deleting in calls if not deleting)
        return any(clash(record, deleting) for _, deleting in calls if deleting)
