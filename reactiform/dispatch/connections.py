"""Finding providers by name, and starting each only when a run first needs it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import attrgetter

from msgspec.structs import replace

from reactiform.contracts.fakes import LOCAL, answering, fakes_among
from reactiform.contracts.provider import (
    Provider,
    Traits,
)
from reactiform.dispatch.calls import Calls
from reactiform.dispatch.connection import Connection
from reactiform.dispatch.lifetimes import OpenProviders
from reactiform.dispatch.settings import DeclaredSettings, RecordedValues
from reactiform.dsl.declaration import Declaration
from reactiform.dsl.evaluator import Evaluator
from reactiform.dsl.futures import Constant
from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import provider_name
from reactiform.dsl.provided import ephemeral_parts, ephemeral_values, misuse, provider_of
from reactiform.secrecy.marking import Answer
from reactiform.state.records import Record, Settings
from reactiform.system.limits import Limit
from reactiform.values import urns
from reactiform.values.compare import differs, fingerprint, identical
from reactiform.values.errors import (
    DeclarationError,
    NotDeployedError,
    ResourceError,
)
from reactiform.values.marks import UNKNOWN, Secret, Values, has_secret, has_unknown
from reactiform.values.paths import format_path
from reactiform.values.text import quoted, suggestion
from reactiform.values.wording import spelled


@functools.cache
def _local() -> Provider:
    from reactiform.providers.local.provider import LocalProvider

    return LocalProvider()


class Connections:
    """The providers of one run. `users` keep them open: the run itself, and the workspace while it is entered."""

    def __init__(
        self,
        providers: Iterable[Provider],
        graph: Graph,
        calls: Calls,
        users: Callable[[], list[OpenProviders]],
        evaluator: Callable[[Mapping[Declaration, Values]], Evaluator],
        limits: Mapping[str, Limit] = {},
    ) -> None:
        self.calls = calls
        self.limits = limits
        self.evaluator = evaluator
        """Makes one that can open the run's ephemeral resources."""
        self.latest_pass: Evaluator | None = None
        self.traits: dict[tuple[str, str], Traits] = {}
        """By provider name and resource type, all that have been described."""
        self.users = users
        self.providers: dict[str, Provider] = {}
        for provider in providers:
            register(self.providers, provider)
        self._fakes = fakes_among(self.providers.values())
        self._graph: Graph | None = None
        self.take_in(graph)
        self._templates: dict[str, tuple[DeclaredSettings, DeclaredSettings]] = {}
        self._credential_providers: dict[str, list[Provider]] = {}
        """By name, the providers whose ephemeral resources a provider's credentials read."""
        self._connections: dict[Hashable, list[Connection]] = {}
        self._latest: dict[str, tuple[Settings, Connection]] = {}
        """By name, the last answer of `configured`. Records mostly share one `Settings`."""

    def take_in(self, graph: Graph) -> None:
        """Note the providers and the secrets of a graph. One in which a `ForEach` has more members may follow."""
        if self._graph is None or graph.nodes is not self._graph.nodes:
            self._graph = graph
            self.calls.take_in(graph)
            for options in dict.fromkeys(map(attrgetter("options"), graph.nodes)):
                if isinstance(options.provider, Provider):
                    register(self.providers, options.provider)
            for fake in fakes_among(self.providers.values()):
                fake._meet((*graph.declarations(), *graph.containers.values()))

    @property
    def graph(self) -> Graph:
        """The latest that was taken in."""
        assert self._graph is not None
        return self._graph

    async def keep_open(self, provider: Provider) -> None:
        for user in self.users():
            await user.add(provider)

    def _find(self, name: str, urn: str, advice: str) -> Provider:
        if (provider := self.find(name)) is None:
            hint = suggestion(name, self.providers)
            raise DeclarationError(f"{urns.label(urn)}: there is no provider {quoted(name)}.{hint} {advice}")
        return provider

    def overrides(self, name: str, method: str) -> bool:
        return getattr(type(self.find(name)), method, None) is not getattr(Provider, method)

    def find(self, name: str) -> Provider | None:
        """The one that gets the calls, which in a test is a fake."""
        found = self.providers.get(name)
        found = answering(self._fakes, name, found) if self._fakes else found
        return _local() if found is None and name == LOCAL else found

    def takes_over(self, connection: Connection, earlier: Settings) -> bool:
        """Whether `connection` is the provider of a record under another name."""
        is_same = connection.provider._takes_over_from(self.providers.get(earlier.name))
        return is_same and not differs(earlier.config, connection.config)

    def link(self, graph: Graph) -> Graph:
        """Check that every node has a provider, and add the edges that Futures in providers' settings make."""
        self.take_in(graph)
        needs: dict[str, tuple[int, ...]] = {}
        lent: dict[str, tuple[int, ...]] = {}
        for node in graph.declarations():
            if node.provider not in needs:
                needs[node.provider] = self._needs(self._find(provider_name(node), node.urn, _pass_it()), graph)
            if ephemerals := node.declaration._ephemerals:
                lent[node.urn] = tuple(need for it in ephemerals for need in self._needs(self.provider_of(it), graph))
        if not (any(needs.values()) or any(lent.values())):
            return graph
        return graph.with_needs(lambda node: needs[node.provider] + lent.get(node.urn, ()))

    def _needs(self, provider: Provider, graph: Graph) -> tuple[int, ...]:
        found = [
            need for it in self.settings(provider) for need in graph.needed_for(Constant(None, it.holes), it.subject)
        ]
        return (
            *found,
            *(need for other in self._credential_providers[provider.name] for need in self._needs(other, graph)),
        )

    def provider_of(self, ephemeral: Declaration) -> Provider:
        for fake in self._fakes:
            fake._meet_unplaced(ephemeral)
        if isinstance(chosen := provider_of(ephemeral), Provider):
            register(self.providers, chosen)
            return chosen
        return self._find(chosen, urns.of_ephemeral("-", ephemeral._schema.type, ephemeral._id), _pass_it())

    def settings(self, provider: Provider, users: tuple[str, ...] = ()) -> tuple[DeclaredSettings, DeclaredSettings]:
        """Its config and its credentials. `users` are the providers whose credentials need it, the nearest last."""
        if (name := provider.name) in users:
            loop = " need an ephemeral resource of provider ".join(map(quoted, (*users[users.index(name) :], name)))
            raise DeclarationError(f"The credentials of provider {loop}, which cannot open one without them.")
        if name not in self._templates:
            config = DeclaredSettings.of(provider.config, f"The config of provider {quoted(name)}")
            for path, future in ephemeral_parts(config.values):
                raise DeclarationError(f"{config.subject}, field {format_path(path)}: {misuse(future)}")
            credentials = DeclaredSettings.of(
                provider._declared_credentials, f"The credentials of provider {quoted(name)}"
            )
            self._credential_providers[name] = [*map(self.provider_of, Constant(None, credentials.holes)._ephemerals)]
            for other in self._credential_providers[name]:
                self.settings(other, (*users, name))
            self._templates[name] = config, credentials
        return self._templates[name]

    async def declared(self, name: str, evaluator: Evaluator, observed: Mapping[str, Answer | None] = {}) -> Connection:
        """The provider as the program configures it. In a plan, a setting that holds only afterwards is unknown."""
        provider = self.find(name)
        assert provider is not None
        config, credentials = self.settings(provider)
        resolved = await config.resolved(evaluator)
        if config.holes and evaluator.open_ended and not has_unknown(resolved):
            for key in self.recorded_values().not_yet_true(name, config, resolved, evaluator, observed):
                resolved[key] = Secret(UNKNOWN) if has_secret(resolved.get(key)) else UNKNOWN
        if credentials.holes and self.recorded_values().will_change(credentials, evaluator, observed):
            return self._connection(provider, resolved, dict.fromkeys(credentials.values, UNKNOWN))
        return self._connection(provider, resolved, await self._credentials(name, credentials, evaluator))

    async def _credentials(self, name: str, template: DeclaredSettings, evaluator: Evaluator) -> Values:
        if not template.values:
            return {}
        values = await template.resolved(evaluator)
        if parts := ephemeral_values(template.values, values):
            self.calls.screen.ephemeral.note_sent(name, parts)
        return values

    def recorded_values(self, edges: Sequence[str] = ()) -> RecordedValues:
        return RecordedValues(self.graph, self.calls.screen.ledger, self.latest_pass, edges)

    async def recorded(self, record: Record) -> tuple[Connection, Traits]:
        """The provider as it was configured for `record`, ready for a call about it.

        An update of its cluster may since have changed a port, say. The new one is used only if the old one fails, as
        it could also lead to another place, with another object of the same name.
        """
        if not (record.provider.config and record.edges and record.outputs and (newer := await self._updated(record))):
            return await self._under(record.provider, record)
        with contextlib.suppress(ResourceError):
            connection, traits = await self._under(record.provider, record)
            if traits.readable:
                await connection.read(record)
            return connection, traits
        return await self._under(newer, record)

    async def _updated(self, record: Record) -> Settings | None:
        """Its settings with today's values of the objects that they came from, if that makes a difference."""
        was, provider = record.provider, self.find(record.provider.name)
        if provider is None or not (template := self.settings(provider)[0]).holes:
            return None
        config, evaluator = dict(was.config), self.evaluator(values := self.recorded_values(record.edges))
        evaluator.arguments_of = values.graph.arguments_of
        for setting in filter(values.is_from_the_same_objects, template.futures().values()):
            config |= await setting.resolved(evaluator)
        return replace(was, config=config) if differs(was.config, config) and not has_unknown(config) else None

    async def _under(self, settings: Settings, record: Record) -> tuple[Connection, Traits]:
        connection = self.configured(settings, record.urn)
        if connection.provider._declared_credentials:
            connection = await self.with_credentials(connection, record.edges)
        return connection, connection.facts.traits.get(record.type) or await connection.prepare(record.urn, record.type)

    async def with_credentials(self, connection: Connection, edges: Sequence[str] = ()) -> Connection:
        """Under the same config, with the credentials as they are now for an object that has these edges."""
        provider, values = connection.provider, self.recorded_values(edges)
        config, template = self.settings(provider)
        if not template.holes:
            return connection
        values.go_with(config, template)
        evaluator = self.evaluator(values)
        evaluator.arguments_of = values.graph.arguments_of
        credentials = await self._credentials(provider.name, template, evaluator)
        if has_unknown(credentials):
            advice = "Pass the app in place of its name, or deploy it first."
            raise NotDeployedError(f"{template.subject} read a ForEach whose members are not known. {advice}")
        return self._connection(provider, connection.config, credentials)

    def configured(self, settings: Settings, urn: str) -> Connection:
        """With the credentials that it last had under this config. If they hold Futures, see `with_credentials`."""
        latest = self._latest.get(settings.name)
        if latest is None or latest[0] is not settings:
            where = spelled("Workspace(providers=[...])")
            advice = f"The state has this object under it, so keep it in {where} until that is gone."
            connection = self._connection(self._find(settings.name, urn, advice), settings.config, None)
            latest = self._latest[settings.name] = settings, connection
        return latest[1]

    def _connection(self, provider: Provider, config: Values, credentials: Values | None) -> Connection:
        """A provider keeps only its latest credentials for a config, so going back to earlier ones configures it."""
        is_open = bool(credentials) and has_unknown(credentials)
        key = (provider.name, fingerprint(config), is_open) if config or is_open else provider.name
        alike = self._connections.setdefault(key, [])
        for connection in alike:
            if not config or not connection.facts.is_known or identical(connection.config, config):
                if credentials is None or is_open or not differs(connection.credentials, credentials):
                    return connection
                alike.remove(connection)
                self._latest.pop(provider.name, None)
                break
        if credentials is None and provider._declared_credentials and not self.settings(provider)[1].holes:
            credentials = self.settings(provider)[1].values
        if credentials:
            self.calls.screen.note_credentials(provider.name, credentials)
        alike.append(Connection(provider, config, credentials or {}, self))
        return alike[-1]


def _pass_it() -> str:
    return f"Pass it in {spelled('Workspace(providers=[...])')}."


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
