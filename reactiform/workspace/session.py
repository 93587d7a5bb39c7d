"""`Session`: the store, the providers and the lock, for the length of one operation on one app."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any, Self

import anyio
import attrs

from reactiform.contracts.backend import Backend
from reactiform.contracts.events import Event
from reactiform.contracts.fakes import sandbox_among
from reactiform.contracts.lock import Lock
from reactiform.contracts.provider import Provider
from reactiform.dispatch.calls import Calls
from reactiform.dispatch.connections import Connections
from reactiform.dispatch.decider import Decider
from reactiform.dispatch.ephemerals import Ephemerals
from reactiform.dispatch.functions import function_of
from reactiform.dispatch.lifetimes import OpenProviders
from reactiform.dispatch.planner import Planner
from reactiform.dispatch.policies import ChangePolicy, Policies
from reactiform.dispatch.progress import Progress, logger
from reactiform.dsl.app import App
from reactiform.dsl.evaluator import Evaluator, Memory
from reactiform.dsl.expanding import as_recorded
from reactiform.dsl.futures import StackOutput
from reactiform.dsl.graph import Graph
from reactiform.dsl.literals import literal_secrets
from reactiform.plan.objects import Refusal
from reactiform.plan.result import PlanResult
from reactiform.plan.selection import Scope, TargetResolver
from reactiform.secrecy.encryption import Encryption
from reactiform.secrecy.marking import Answer
from reactiform.secrecy.masking import secrets_in
from reactiform.state.ledger import Ledger
from reactiform.state.unfinished import notice
from reactiform.state.view import outputs_by_stack
from reactiform.storage.leases import leased
from reactiform.storage.store import Store
from reactiform.system.ids import prepare_ids
from reactiform.system.limits import Limit
from reactiform.system.pacing import aside
from reactiform.values import urns
from reactiform.values.errors import DeclarationError, NotDeployedError
from reactiform.values.text import listing, printable, quoted, suggestion
from reactiform.values.wording import spelled
from reactiform.workspace.describing import described
from reactiform.workspace.options import LockOptions, PlanOptions
from reactiform.workspace.recording import new_run_id, recorded


class Lifetime:
    """Shared by an app's deployments, so that a destroy by name can tell them all."""

    is_over = False


@attrs.define(eq=False)
class Setup:
    """What a workspace was given, for all its operations to share."""

    backend: Backend
    lock: Lock
    providers: tuple[Provider, ...]
    encryption: Encryption | None
    concurrency: int
    on_event: Callable[[Event], object] | None
    recovery_dir: Path | None
    keep_history: int
    grace_period: float
    policies: tuple[ChangePolicy, ...] = ()
    limits: Mapping[str, Limit] = attrs.Factory(dict)
    open_providers: OpenProviders | None = None
    """Keeps providers open between runs, inside `async with`."""
    lifetimes: weakref.WeakValueDictionary[str, Lifetime] = attrs.Factory(weakref.WeakValueDictionary)

    def store(self, app: str) -> Store:
        return Store(self.backend, app, self.encryption, self.recovery_dir, self.keep_history)

    async def disconnect(self) -> None:
        with anyio.CancelScope(shield=True):
            for part in self.lock, self.backend:
                try:
                    await part.close()
                except Exception as error:
                    # The operation's outcome matters more.
                    logger.warning("Closing %r raised %r.", part.address, error)

    def memory(
        self, own_app: str | None, earlier: Memory | None = None, providers: dict[str, Provider] | None = None
    ) -> Memory:
        """For evaluating an app's Futures. It reads each other app once, so that it never mixes two of its states."""
        seen: dict[tuple[str, str], _Published] = {}

        async def stack_output(node: StackOutput) -> Any:
            is_sandbox = sandbox_among(self.providers) is not None
            backend = self.backend if is_sandbox else node.backend or self.backend
            if (key := (backend.address, node.app)) == (self.backend.address, own_app):
                raise DeclarationError("stack_output() names this app itself. Use the Future behind that output.")
            if key not in seen:
                encryption = self.encryption if is_sandbox else node.encryption or self.encryption
                store = Store(backend, node.app, encryption, self.recovery_dir, 0)
                seen.setdefault(key, _Published(await store.load(), backend.address))
            return seen[key].value(node.stack, node.name)

        named = {it.name: it for it in self.providers} if providers is None else providers
        function = functools.partial(function_of, named, lambda: [*filter(None, [self.open_providers])])
        memory = Memory(stack_output, earlier, function, named)
        memory.workspace_providers = self.providers
        return memory


class _Published:
    """The outputs of another app."""

    def __init__(self, ledger: Ledger, address: str) -> None:
        self._stacks, self._doubtful = outputs_by_stack(ledger), ledger.doubtful_outputs()
        self._app, self._unfinished = ledger.app, ledger.unfinished
        self._where = f"app {quoted(ledger.app)} in {printable(address)}"

    def value(self, stack: str, name: str) -> Any:
        stacks, where = self._stacks, self._where
        if stack not in stacks:
            hint = suggestion(stack, stacks) or " Deploy that app first."
            raise NotDeployedError(f"{where} has no outputs of a stack {quoted(stack)}.{hint}")
        if name not in stacks[stack]:
            hint = suggestion(name, stacks[stack])
            raise NotDeployedError(f"stack {quoted(stack)} of {where} has no output {quoted(name)}.{hint}")
        if self._unfinished and (stack, name) in self._doubtful:
            pending = listing([urns.label(urn) for urn in self._unfinished.pending or ()], most=5)
            raise NotDeployedError(
                f"output {quoted(name)} of stack {quoted(stack)} of {where} may not work. "
                f"{notice(self._app, self._unfinished.outcome, ())}{f' Still to do: {pending}.' if pending else ''} "
                "Deploy that app first, or take the value as it is from the outputs of its state."
            )
        return stacks[stack][name]


class Session:
    """Leaving it closes its ephemeral resources, and the providers and connections that nothing else uses."""

    def __init__(self, setup: Setup, app: App) -> None:
        self.setup = setup
        self.app = app
        self.store = setup.store(app.name)
        self.progress = Progress(app.name)
        self.calls = Calls(self.progress)
        self.store.check.secrets = self.calls.secrets
        self.id = new_run_id()
        self._open = OpenProviders()
        self.connections = Connections(
            setup.providers,
            app._graph,
            self.calls,
            lambda: [*filter(None, (self._open, setup.open_providers))],
            lambda attributes: Evaluator(self.memory, attributes, self._ephemerals),
            setup.limits,
        )
        self.memory: Memory = setup.memory(app.name, providers=self.connections.providers)
        self._ephemerals: Ephemerals = Ephemerals(app.name, self.connections, setup.grace_period)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._ephemerals.close()
        await self._open.release()
        if self.setup.open_providers is None:
            await self.setup.disconnect()

    async def load(self) -> Ledger:
        await prepare_ids()
        ledger = await self.store.load()
        self.begin_from(ledger)
        self.calls.secrets.values += secrets_in(self.app._parameters)
        return ledger

    def begin_from(self, ledger: Ledger) -> None:
        """Have calls go by `ledger`, for their credentials and for the secrets to look for in their answers."""
        self.calls.screen.begin_from(ledger)

    @contextlib.asynccontextmanager
    async def locked(self, operation: str, options: LockOptions) -> AsyncIterator[None]:
        async with (
            leased(self.store, self.setup.lock, operation, options.timeout, options.id, self.progress.warn),
            self.recorded(options),
        ):
            yield

    def recorded(self, options: LockOptions) -> contextlib.AbstractAsyncContextManager[None]:
        if options.actor or options.note:  # Either may name a secret that is not sent.
            self.calls.secrets.lazy_sources.append(lambda: literal_secrets(self.app._graph))
        return recorded(self.store, self.progress, self.id, options)

    async def recorded_graph(self, ledger: Ledger) -> Graph:
        """For an operation that plans no declaration: the app, with the members that its state tells of."""
        self.connections.take_in(graph := await as_recorded(self.app._graph, ledger, self.memory))
        return graph

    def decider(self, observed: Mapping[str, Answer | None] = {}) -> Decider:
        return Decider(self.connections, Policies(self.setup.policies, self.calls), observed)

    async def plan(
        self,
        ledger: Ledger,
        wanted: PlanOptions | Scope,
        concurrency: int | None = None,
        decider: Decider | None = None,
    ) -> PlanResult:
        graph = await self.recorded_graph(ledger) if wanted.destroy else self.app._graph
        if not isinstance(scope := wanted, Scope):
            scope = await aside(max(len(graph.nodes), len(ledger.objects)), scope.scope, TargetResolver(graph, ledger))
        planner = Planner(self.connections, decider or self.decider(), concurrency or self.setup.concurrency)
        plan = await planner.run(ledger, graph, scope, self.store)
        if graph.open and (named := scope.replace.union(scope.targets or ())):
            # URNs inside groups that were not built could not be checked before.
            keyword = f"{spelled('targets=')} or {spelled('replace=')}"
            await aside(plan.size, TargetResolver(plan.program, ledger).urns, named, keyword)
        if not (ledger.serial or scope.destroy):
            objections = filter(None, (it.group._objection_to_first_deploy for it in graph.items.values()))
            plan = attrs.evolve(plan, refusals=(*(Refusal("", it) for it in objections), *plan.refusals))
        return described(plan, self.app, self.calls.secrets, self.store.check.allows_secrets)
