"""`Connection`: the calls to one provider, which is set up only as far as they need."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from reactiform.contracts.provider import (
    Configured,
    ConfigureRequest,
    DescribeRequest,
    Identified,
    IdentifyRequest,
    Provider,
    ReadRequest,
    Request,
    Traits,
)
from reactiform.dispatch.calls import Calls
from reactiform.dispatch.turns import Turns, limits_of
from reactiform.dsl.options import ImportId
from reactiform.plan.decide import ProviderFacts, scope_problem
from reactiform.plan.identity import renamed
from reactiform.secrecy.marking import Answer
from reactiform.secrecy.withholding import without_withheld
from reactiform.state.records import Record, Settings
from reactiform.system.limits import Limit
from reactiform.values.compare import differs
from reactiform.values.errors import (
    Call,
    ResourceError,
    ResourceNotFound,
    UnsafeChangeError,
)
from reactiform.values.intake import without_none
from reactiform.values.marks import Secret, Values, has_secret, has_unknown, reveal
from reactiform.values.text import kind_of, quoted

T = TypeVar("T")
RequestT = TypeVar("RequestT", bound=Request)


class Shared(Protocol):
    """What the connections of one run have in common."""

    calls: Calls
    limits: Mapping[str, Limit]
    traits: dict[tuple[str, str], Traits]

    def overrides(self, name: str, method: str) -> bool: ...

    async def keep_open(self, provider: Provider) -> None: ...


class Connection:
    """One provider under one configuration, with one set of credentials."""

    def __init__(self, provider: Provider, config: Values, credentials: Values, connections: Shared) -> None:
        self.provider = provider
        self.config = config
        self.credentials = {name: Secret(value) for name, value in credentials.items()}
        settings = Settings(provider.name, provider.version, config)
        plans = type(provider).plan is not Provider.plan
        is_known = not has_unknown([config, credentials])
        self.facts = ProviderFacts(settings, is_known, plans, {}, provider._gives_whole_results)
        """Its settings gain the version when it is identified, and the scope when it is configured."""
        self.described: dict[str, Traits] = {}
        """By resource type. `facts` has only those for which the provider is ready to be called."""
        self.ordinary: dict[type, bool] = {}
        """The classes whose inputs need no special care, each with whether its unchanged resources are asked about."""
        self.has_secret = has_secret(config)
        self.is_ready = False
        self._connections = connections
        self.calls = connections.calls
        limits = limits_of(provider, connections.limits)
        self.turns = Turns(limits, self.calls.progress._app, self.calls.stopping) if limits else None
        self._turn = asyncio.Lock()
        self._is_identified = False
        self._failure: Exception | None = None

    def _learn(self, **settings: str | None) -> None:
        self.facts = replace(self.facts, settings=replace(self.facts.settings, **settings))

    async def identify(self, urn: str, type: str) -> None:
        async with self._turn:
            if not self._is_identified:
                found = await self._set_up("identify", lambda _: IdentifyRequest(), Identified, urn, type)
                self._learn(version=found.version)
                self._is_identified = True

    async def describe(self, urn: str, type: str, *, is_data: bool = False) -> Traits:
        async with self._turn:
            if type in self.described and not is_data:
                return self.described[type]
            if self._connections.overrides(self.provider.name, "describe"):
                await self._connections.keep_open(self.provider)
            request = DescribeRequest(type=type, is_data=is_data)
            traits = await self._set_up("describe", lambda _: request, Traits, urn, type)
            kind = self.provider.__class__
            if kind.delete is Provider.delete and kind.create is not Provider.create:
                traits = replace(traits, deletable=False)
            if not is_data:
                self.described[type] = self._connections.traits[self.provider.name, type] = traits
            return traits

    async def prepare(self, urn: str, type: str, *, is_data: bool = False) -> Traits:
        """Ask the provider about a type, and configure it unless its configuration is still unknown."""
        await self._connections.keep_open(self.provider)
        traits = await self.describe(urn, type, is_data=is_data)
        await self.make_ready(urn, type)
        if not (is_data or type in self.facts.traits):
            self.facts = replace(self.facts, traits={**self.facts.traits, type: traits})
        return traits

    async def make_ready(self, urn: str, type: str) -> None:
        await self._connections.keep_open(self.provider)
        async with self._turn:
            if self._failure:
                raise self._failure
            if self.facts.is_known and not self.is_ready:
                await self._configure(urn, type)

    async def _configure(self, urn: str, type: str) -> None:
        def build(request: Request) -> ConfigureRequest:
            return ConfigureRequest(config=request.config, credentials=request.credentials)

        try:
            configured = await self._set_up("configure", build, Configured, urn, type)
        except Exception as error:
            self._failure = error
            raise
        if configured.warnings:
            self.calls.warn(f"Provider {quoted(self.provider.name)}", None, configured.warnings)
        self._learn(scope=configured.scope)
        self.is_ready = True

    async def _set_up(
        self, operation: Call, build: Callable[[Request], object], kind: type[T], urn: str, type: str
    ) -> T:
        """A call that is about no object. `urn` is the resource that needs it, for the sake of an error."""

        async def checked(request: Request) -> T:
            if not isinstance(answer := await getattr(self.provider, operation)(build(request)), kind):
                raise ResourceError(f"its provider gave {kind_of(answer)} in place of {kind.__name__}(...).")
            return answer

        return await self.call(operation, checked, Request, Record(urn, "", type, self.facts.settings, {}, {}), {}, "")

    def call(
        self,
        operation: Call,
        method: Callable[[RequestT], Awaitable[T]],
        request: Callable[..., RequestT],
        record: Record,
        values: Values,
        token: str | None = None,
    ) -> Awaitable[T]:
        """A call about `record`. Its request has the record's inputs, unless `values` has others."""
        if self.config:
            values["config"] = self.config
        if self.credentials:
            values["credentials"] = self.credentials
        if self.credentials or record.write_only:
            for name in values.keys() & ("prior", "private"):
                values[name] = without_withheld(values[name])
        values.setdefault("inputs", record.inputs)
        values["urn"], values["type"] = record.urn, record.type
        values["token"] = next(self.calls.ids) if token is None else token
        turns = self.turns if self.turns and self._is_limited(operation, method, request) else None
        return self.calls.make(operation, method, lambda met: request(**reveal(values, met)), record, None, turns)

    def _is_limited(self, operation: Call, method: object, request: object) -> bool:
        """`identify`, `describe` and provisioners stay on this machine. A lease must not run out behind a create."""
        if request is Request:
            return operation == "configure"
        return method not in (self.provider.renew_ephemeral, self.provider.close_ephemeral)

    def in_turn(self, change: Coroutine[Any, Any, T]) -> Awaitable[T]:
        """Wrap a create, an update or a delete in this, so that it waits for its limits before it writes its intent."""
        return self.turns.ahead_of(change) if self.turns else change

    def check_scope(self, record: Record) -> None:
        if problem := scope_problem(record, self.facts.settings):
            raise UnsafeChangeError(problem, urns=[record.urn])

    async def read(self, record: Record, import_id: ImportId | None = None) -> Answer | None:
        """If the object is not found, an update that gave no result may have renamed it, so that is tried too."""
        answer = await self._read(record, import_id)
        if answer is None and (names := renamed(record, self.calls.screen.unsettled.get(record.instance, record))):
            return await self._read_as(record, names)
        return answer

    async def is_name_taken(self, prior: Record, wanted: Record) -> bool:
        """Whether an update asks for a name that another object has."""
        if (names := renamed(prior, wanted)) and self.facts.traits[prior.type].readable:
            with contextlib.suppress(ResourceError):
                found = await self._read_as(prior, names)
                return found is not None and not differs(names, {name: found.outputs[name] for name in names})
        return False

    async def _read_as(self, record: Record, names: Values) -> Answer | None:
        answer = await self._read(replace(record, outputs=without_none(record.outputs | names)), None)
        return answer and Answer(names | answer.outputs, answer.private)

    async def _read(self, record: Record, import_id: ImportId | None) -> Answer | None:
        known: Values = {"prior": record.outputs, "private": record.private, "import_id": import_id}
        try:
            result = await self.call("read", self.provider.read, ReadRequest, record, known)
        except ResourceNotFound:
            return None
        answer = None if result is None else self.calls.answer(result, "read", record, record)
        if answer:
            self.calls.results.check(self.provider, "read", record, answer.outputs)
            answer = self.calls.screen.screened_read(answer, record, self.facts)
        return answer
