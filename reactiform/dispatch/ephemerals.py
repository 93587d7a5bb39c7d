"""The ephemeral resources of one operation: each is opened when first needed, renewed, and closed at the end."""

from __future__ import annotations

import asyncio
import functools
import math
import time
from collections.abc import Awaitable, Callable, Hashable, Mapping, MutableMapping
from typing import Any

import anyio
from msgspec.structs import replace

from reactiform.contracts.provider import DataRequest, EphemeralRequest, Opened
from reactiform.dispatch.connection import Connection
from reactiform.dispatch.connections import Connections
from reactiform.dispatch.functions import function_of
from reactiform.dsl.declaration import Declaration, named
from reactiform.dsl.evaluator import Evaluator
from reactiform.dsl.futures import Field
from reactiform.dsl.provided import EphemeralField, FunctionCall
from reactiform.plan.attributes import after_create
from reactiform.secrecy.masking import Secrets, is_short, leaves, secrets_in
from reactiform.state.records import Record, RecordedOptions
from reactiform.values import urns
from reactiform.values.compare import fingerprint
from reactiform.values.errors import DeclarationError, ReactiformError, ResourceError, reason_of
from reactiform.values.intake import BadValue, Intake, without_none
from reactiform.values.marks import Values, reveal
from reactiform.values.text import kind_of

_RENEW_AFTER = 0.9
"""The part of the time until `renew_at` that passes before a renewal."""
_SHORTEST_WAIT = 0.1


class Ephemerals:
    """An evaluator's `Operation`. An open or a renewal that is under way at the end gets `grace_period` to finish."""

    def __init__(self, app: str, connections: Connections, grace_period: float) -> None:
        self._app, self._connections, self._grace_period = app, connections, grace_period
        self._leases: dict[Hashable, _Lease] = {}
        self.calls: MutableMapping[Hashable, Any] = {}

    def function(self, node: FunctionCall) -> Callable[[list[Any]], Awaitable[Any]]:
        connections = self._connections
        return function_of(connections.providers, connections.users, node, connections.calls.secrets)

    async def open(self, field: EphemeralField, inputs: Values, evaluator: Evaluator) -> Values | None:
        connections, ephemeral, inputs = self._connections, field.owner, without_none(inputs)
        for name in set(ephemeral._schema.required) - inputs.keys():
            raise DeclarationError(f"{named(ephemeral)}, field {name}: is required, but its Future gave None.")
        connection = await connections.declared(connections.provider_of(ephemeral).name, evaluator)
        if not connection.facts.is_known:
            return None
        # A secret that the run has changed since it was read is read again.
        used = (connections.recorded_values().record(it.owner) for it in field._args if type(it) is Field)
        versions = [[it.instance, it.inputs] for it in used if it and it.kind == "resource"]
        if (key := (ephemeral, connection, fingerprint([inputs, versions]))) not in self._leases:
            self._leases[key] = _Lease(self._app, ephemeral, inputs, connection)
        lease = self._leases[key]
        await lease.is_settled.wait()
        if lease.outputs is None:
            raise lease.failure
        return lease.outputs

    async def read(self, source: Declaration, inputs: Values, evaluator: Evaluator) -> Values | None:
        connections, type = self._connections, source._schema.type
        connection = await connections.declared(connections.provider_of(source).name, evaluator)
        if not connection.facts.is_known:
            return None
        urn = urns.of_member(urns.of_stack(self._app, "-"), "data", type, source._id)
        await connection.prepare(urn, type, is_data=True)
        record = Record(urn, "", type, connection.facts.settings, inputs, {}, kind="data")
        result = await connection.call("read", connection.provider.data, DataRequest, record, {})
        return after_create(record, connections.calls.answer(result, "read", record)).outputs

    async def close(self) -> None:
        """The last first, as it may have been opened with the values of one before it."""
        with anyio.CancelScope(shield=True):
            while self._leases:
                await self._leases.popitem()[1].close(self._grace_period)
        self.calls.clear()


class _Lease:
    """One opening. It has a task of its own, so that it is closed even if whoever asked for it is cancelled."""

    def __init__(self, app: str, ephemeral: Declaration, inputs: Values, connection: Connection) -> None:
        self._connection, self._calls, self._subject = connection, connection.calls, named(ephemeral)
        self._class = ephemeral.__class__
        type, policy = ephemeral._schema.type, RecordedOptions(timeout=ephemeral._options.timeout)
        urn = urns.of_ephemeral(app, type, ephemeral._id)
        self._record = Record(urn, "", type, connection.facts.settings, inputs, {}, (), policy)
        self._token = next(self._calls.ids)
        self._latest: Opened | None = None
        self.outputs: Values | None = None
        self.failure: ReactiformError = ResourceError(f"{self._subject} was not opened, as the operation ended.")
        self.is_settled, self._is_over = asyncio.Event(), asyncio.Event()
        self._holding = anyio.CancelScope()
        self._task = asyncio.create_task(self._main())

    async def close(self, grace_period: float) -> None:
        self._is_over.set()
        self._holding.deadline = anyio.current_time() + grace_period
        await asyncio.wait([self._task])

    async def _main(self) -> None:
        with self._holding:
            try:
                await self._open()
            except ReactiformError as error:
                self.failure = error
            finally:
                self.is_settled.set()
            await self._renew()
            await self._is_over.wait()
        try:
            if self._latest:
                await self._call("closed", self._connection.provider.close_ephemeral)
            elif self._holding.cancelled_caught:
                self._calls.progress.warn(f"{self._subject} was still being opened at the end, and may stay open.")
        except ResourceError as error:
            self._calls.progress.warn(str(error))

    async def _open(self) -> None:
        record, calls = self._record, self._calls
        await self._connection.make_ready(record.urn, record.type)
        opened = self._take(await self._call("opened", self._connection.provider.open_ephemeral), "open")
        try:
            given = Intake().fields(opened.outputs)
        except BadValue as error:
            error.path = error.path[:1]  # The keys inside it are secret too.
            raise ResourceError(error.explain(f"{self._subject}: the result of its open", "attribute")) from None
        # A short one, such as a length, is in many a message by chance. It is masked once it is sent anywhere.
        new = Secrets(it for it in leaves(reveal(given)) if not is_short(it)).except_in(record.inputs).values
        calls.secrets.values += [*new, *secrets_in(given)]
        calls.screen.ephemeral.opened.values += new
        calls.warn(self._subject, None, opened.warnings)
        self.outputs = without_none(record.inputs | given)
        calls.results.check(self._connection.provider, "open", record, self.outputs, self._class)

    async def _renew(self) -> None:
        while self._latest and (renew_at := self._latest.renew_at) is not None:
            with anyio.move_on_after(max((renew_at - time.time()) * _RENEW_AFTER, _SHORTEST_WAIT)):
                await self._is_over.wait()
                return
            try:
                renewed = self._take(await self._call("renewed", self._connection.provider.renew_ephemeral), "renewal")
            except ResourceError as error:
                self._calls.progress.warn(f"{error}\nIts values may stop working.")
                return
            self._calls.warn(self._subject, None, renewed.warnings)

    def _take(self, answer: object, call: str) -> Opened:
        if not isinstance(answer, Opened):
            raise ResourceError(f"{self._subject}: its {call} gave {kind_of(answer)} in place of Opened(...).")
        private = self._latest.private if self._latest and answer.private is None else answer.private
        self._latest = Opened(private=private)  # It is closed even if the rest is wrong.
        if not isinstance(answer.outputs, Mapping):
            raise ResourceError(f"{self._subject}: its {call} gave {kind_of(answer.outputs)} as its attributes.")
        if not (
            answer.renew_at is None or (isinstance(answer.renew_at, int | float) and math.isfinite(answer.renew_at))
        ):
            raise ResourceError(f"{self._subject}: its {call} must give renew_at in seconds since the epoch.")
        self._latest = replace(answer, private=private)
        return answer

    async def _call(self, done: str, method: Callable[[EphemeralRequest], Awaitable[object]]) -> object:
        request = functools.partial(EphemeralRequest, private=self._latest.private if self._latest else None)
        try:
            return await self._connection.call("read", method, request, self._record, {}, self._token)
        except ResourceError as error:
            error.args = (f"{self._subject} could not be {done}: {reason_of(error)}",)
            raise
