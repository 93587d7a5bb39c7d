"""Finding providers by name, and starting each only when a run first needs it."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Callable, Hashable, Iterable
from operator import attrgetter
from typing import Any, TypeVar

from msgspec.structs import replace

from reactiform.contracts.provider import (
    Configured,
    ConfigureRequest,
    DataRequest,
    DescribeRequest,
    Identified,
    IdentifyRequest,
    Provider,
    ReadRequest,
    Request,
    Traits,
)
from reactiform.dispatch.calls import Calls
from reactiform.dispatch.lifetimes import Holder
from reactiform.dsl.evaluator import Evaluator, FieldError
from reactiform.dsl.futures import Constant, Future
from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import Placed
from reactiform.plan.attributes import Answer, marked_by
from reactiform.state.ledger import new_ids
from reactiform.state.records import Record, Settings
from reactiform.values import urns
from reactiform.values.compare import fingerprint, identical
from reactiform.values.errors import Call, DeclarationError, ResourceError, ResourceNotFound, UnsafeChangeError
from reactiform.values.intake import BadValue, Intake, without_none
from reactiform.values.marks import Values, has_secret, has_unknown
from reactiform.values.text import kind_of, quoted, suggestion
from reactiform.values.wording import spelled

T = TypeVar("T")


@functools.cache
def _local() -> Provider:
    from reactiform.providers.local.provider import LocalProvider

    return LocalProvider()


class Connection:
    """One provider under one configuration."""

    def __init__(self, provider: Provider, config: Values, connections: Connections) -> None:
        self.provider = provider
        self.config = config
        self.settings = Settings(provider.name, provider.version, config)
        """With the scope, once the provider has been configured."""
        self.is_known = not has_unknown(config)
        self.has_secret = has_secret(config)
        self.is_ready = False
        self.has_say = type(provider).plan is not Provider.plan
        self.traits: dict[str, Traits] = {}
        """Of the resource types that have been prepared."""
        self._connections = connections
        self._calls = connections.calls
        self._turn = asyncio.Lock()
        self._is_identified = False
        self._failure: Exception | None = None

    async def identify(self, urn: str, type: str) -> None:
        async with self._turn:
            if not self._is_identified:
                found = await self._call(
                    "identify", lambda _: self.provider.identify(IdentifyRequest()), Identified, urn, type
                )
                self.settings = replace(self.settings, version=found.version)
                self._is_identified = True

    def plain_config(self) -> Values:
        return self._calls.plain(self.config) if self.config else {}

    async def prepare(self, urn: str, type: str, *, is_data: bool = False) -> Traits:
        """Ask the provider about a type, and configure it unless its configuration is still unknown."""
        async with self._turn:
            if type in self.traits and not is_data:
                return self.traits[type]
            await self._connections.hold(self.provider)
            describe = DescribeRequest(type=type, is_data=is_data)
            traits = await self._call("describe", lambda _: self.provider.describe(describe), Traits, urn, type)
            if self._failure:
                raise self._failure
            if self.is_known and not self.is_ready:
                await self._configure(urn, type)
            if not is_data:
                self.traits[type] = traits
            return traits

    async def _configure(self, urn: str, type: str) -> None:
        try:
            configured = await self._call(
                "configure",
                lambda request: self.provider.configure(ConfigureRequest(config=request.config)),
                Configured,
                urn,
                type,
            )
        except Exception as error:
            self._failure = error
            raise
        if configured.warnings:
            self._calls.warn(f"Provider {quoted(self.provider.name)}", None, configured.warnings)
        self.settings = replace(self.settings, scope=configured.scope)
        self.is_ready = True

    async def _call(
        self, operation: Call, method: Callable[[Request], Awaitable[T]], kind: type[T], urn: str, type: str
    ) -> T:
        def build() -> Request:
            return Request(urn=urn, type=type, inputs={}, token="", config=self.plain_config())

        async def checked(request: Request) -> T:
            if not isinstance(answer := await method(request), kind):
                raise ResourceError(f"its provider gave {kind_of(answer)} in place of {kind.__name__}(...).")
            return answer

        return await self._calls.make(operation, checked, build, None)

    def scope_problem(self, record: Record) -> str | None:
        was, now = record.provider.scope, self.settings.scope
        if was is None or now is None or was == now:
            return None
        return (
            f"{urns.label(record.urn)} lives in {quoted(was)}, but provider {quoted(self.provider.name)} now points at "
            f"{quoted(now)}. Point it back. To move the resource, give it a second provider under another name, which "
            f"replaces it; to leave the old object where it is, {spelled('forget()')} it."
        )

    def check_scope(self, record: Record) -> None:
        if record.provider.scope != self.settings.scope and (problem := self.scope_problem(record)):
            raise UnsafeChangeError(problem, urns=[record.urn])

    async def read(self, record: Record, import_id: str | None = None) -> Answer | None:
        """If the object is not found, an update that gave no result may have renamed it, so that is tried too."""
        answer = await self._read(record, import_id)
        if answer is None and (renamed := self._connections.renames.get(record.instance)):
            answer = await self._read(replace(record, outputs=without_none(record.outputs | renamed)), None)
            return answer and Answer(renamed | answer.outputs, answer.private)
        return answer

    async def _read(self, record: Record, import_id: str | None) -> Answer | None:
        calls = self._calls
        token = next(self._connections.ids)

        def build() -> ReadRequest:
            return ReadRequest(
                urn=record.urn,
                type=record.type,
                inputs=calls.plain(record.inputs),
                token=token,
                config=self.plain_config(),
                prior=calls.plain(record.outputs),
                private=calls.plain(record.private),
                import_id=import_id,
            )

        try:
            result = await calls.make("read", self.provider.read, build, record.options.timeout)
        except ResourceNotFound:
            return None
        if result is None:
            return None
        answer = calls.answer(result, "read", record, record)
        if calls.withheld and record.urn in calls.withheld:
            answer = calls.withheld[record.urn].kept_from(answer)
        if record.dirty and (attempt := calls.unsettled.get(record.instance)):
            # The object may have the secrets of that update, which its record has not.
            answer = marked_by(answer, attempt.inputs, attempt.provider.config)
        return answer

    async def data(self, wanted: Record) -> Answer:
        calls = self._calls
        token = next(self._connections.ids)

        def build() -> DataRequest:
            inputs = calls.plain(wanted.inputs)
            return DataRequest(urn=wanted.urn, type=wanted.type, inputs=inputs, token=token, config=self.plain_config())

        result = await calls.make("read", self.provider.data, build, wanted.options.timeout)
        return calls.answer(result, "read", wanted, None)


class Connections:
    """The providers of one run. `holders` keep them up: the run's own, and the workspace's while it is open."""

    def __init__(
        self, providers: Iterable[Provider], graph: Graph, calls: Calls, holders: Callable[[], list[Holder]]
    ) -> None:
        self.calls = calls
        self.ids = new_ids()
        self.renames: dict[str, Values] = {}
        """See `Ledger.unsettled_renames`."""
        self._holders = holders
        self._providers: dict[str, Provider] = {}
        chosen = [options.provider for options in dict.fromkeys(map(attrgetter("options"), graph.nodes))]
        for provider in (*providers, *chosen):
            if isinstance(provider, Provider):
                register(self._providers, provider)
        self._templates: dict[str, tuple[Values, list[Future[Any]]]] = {}
        self._connections: dict[Hashable, list[Connection]] = {}
        self._latest: dict[str, tuple[Settings, Connection]] = {}
        """By name, the last answer of `configured`. Records mostly share one `Settings`."""

    async def hold(self, provider: Provider) -> None:
        for holder in self._holders():
            await holder.hold(provider)

    def _find(self, name: str, urn: str, advice: str) -> Provider:
        if name == "reactiform.local":
            self._providers.setdefault(name, _local())
        if name not in self._providers:
            hint = suggestion(name, self._providers)
            raise DeclarationError(f"{urns.label(urn)}: there is no provider {quoted(name)}.{hint} {advice}")
        return self._providers[name]

    def link(self, graph: Graph) -> Graph:
        """Check that every node has a provider, and add the edges that Futures in providers' configs make."""
        needs: dict[str, tuple[int, ...]] = {}
        for node in graph.nodes[: graph.declared]:
            if node.provider not in needs:
                name = provider_name(node)
                provider = self._find(name, node.urn, f"Pass it in {spelled('Workspace(providers=[...])')}.")
                holes = self._template(provider)[1]
                needs[name] = graph.read_by(Constant(None, holes), f"The config of provider {quoted(name)}")
        return graph.with_needs(lambda node: needs[provider_name(node)]) if any(needs.values()) else graph

    def _template(self, provider: Provider) -> tuple[Values, list[Future[Any]]]:
        if provider.name not in self._templates:
            template: Values = {}
            holes: list[Future[Any]] = []
            try:
                for name, value in provider.config.items():
                    template |= Intake(holes).fields({name: value})
            except BadValue as error:
                raise DeclarationError(error.explain(f"The config of provider {quoted(provider.name)}")) from None
            self._templates[provider.name] = without_none(template), holes
        return self._templates[provider.name]

    async def declared(self, name: str, evaluator: Evaluator) -> Connection:
        """The provider as the program configures it."""
        template, holes = self._templates[name]
        try:
            config = await evaluator.fields(template, holes, template)
        except FieldError as error:
            failure = error.about(f"The config of provider {quoted(name)}")
        else:
            return self._connection(self._providers[name], config)
        raise failure

    async def recorded(self, record: Record) -> tuple[Connection, Traits]:
        """The provider as it was configured for `record`, ready for a call about it."""
        connection = self.configured(record.provider, record.urn)
        return connection, connection.traits.get(record.type) or await connection.prepare(record.urn, record.type)

    def configured(self, settings: Settings, urn: str) -> Connection:
        latest = self._latest.get(settings.name)
        if latest is None or latest[0] is not settings:
            where = spelled("Workspace(providers=[...])")
            advice = f"The state has this object under it, so keep it in {where} until that is gone."
            connection = self._connection(self._find(settings.name, urn, advice), settings.config)
            latest = self._latest[settings.name] = settings, connection
        return latest[1]

    def _connection(self, provider: Provider, config: Values) -> Connection:
        alike = self._connections.setdefault((provider.name, fingerprint(config)) if config else provider.name, [])
        for connection in alike:
            if not config or not connection.is_known or identical(connection.config, config):
                return connection
        alike.append(Connection(provider, config, self))
        return alike[-1]


def register(providers: dict[str, Provider], provider: object) -> None:
    if not isinstance(provider, Provider):
        raise DeclarationError(f"providers= takes Provider objects, but got {provider!r}.")
    if not hasattr(provider, "config"):
        raise DeclarationError(f"{type(provider).__name__}.__init__ must call super().__init__(name).")
    if providers.setdefault(provider.name, provider) is not provider:
        raise DeclarationError(
            f"Two different providers are named {quoted(provider.name)}. State knows a provider by its name alone: "
            "use one object, or give each its own name."
        )


def provider_name(node: Placed) -> str:
    if not node.provider:
        raise DeclarationError(
            f"{urns.label(node.urn)} has no provider. Give its class provider=..., or use Options(provider=...)."
        )
    return node.provider
