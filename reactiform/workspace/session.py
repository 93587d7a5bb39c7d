"""`Session`: the store, the providers and the lock, for the length of one operation on one app."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import random
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Self

import anyio
import anyio.to_thread
from msgspec import Struct
from msgspec.structs import force_setattr

from reactiform.contracts.lock import AcquireRequest, Lease
from reactiform.dispatch.calls import Calls
from reactiform.dispatch.connections import Connections
from reactiform.dispatch.lifetimes import Holder
from reactiform.dispatch.planner import Planner
from reactiform.dispatch.progress import Progress
from reactiform.dsl.app import App
from reactiform.dsl.evaluator import Memory
from reactiform.dsl.futures import StackOutput
from reactiform.plan.attributes import Answer
from reactiform.plan.blueprint import Blueprint, Refusal
from reactiform.plan.selection import Names, Scope, Targets
from reactiform.plan.unencrypted import secret_refusal
from reactiform.state.ledger import Ledger, new_ids
from reactiform.state.view import outputs_by_stack
from reactiform.storage.store import FOLDER_RUN, FOLDER_STATES, Store
from reactiform.system.pacing import aside
from reactiform.values import urns
from reactiform.values.errors import DeclarationError, LockError, LockHolder, NotDeployedError
from reactiform.values.text import listing, printable, quoted, suggestion
from reactiform.values.wording import spelled
from reactiform.workspace.setup import Setup, check_kind, check_seconds

_LONGEST_POLL = 1.0

_jitter = random.SystemRandom()


class Wishes(Struct, frozen=True, kw_only=True):
    """The planning keywords, as they were given."""

    stacks: Targets | None = None
    targets: Targets | None = None
    replace: Targets = ()
    refresh: bool = False
    destroy: bool = False

    def __post_init__(self) -> None:
        check_kind("refresh=", self.refresh, bool, "True or False")
        check_kind("destroy=", self.destroy, bool, "True or False")

    def scope(self, names: Names) -> Scope:
        return Scope(
            None if self.stacks is None else names.stacks(self.stacks),
            None if self.targets is None else names.urns(self.targets, spelled("targets=")),
            names.urns(self.replace, spelled("replace=")),
            self.refresh,
            self.destroy,
        )


class Locking(Struct, frozen=True):
    """The keywords `lock_timeout` and `lock_id`."""

    timeout: float
    id: str | None

    def __post_init__(self) -> None:
        check_seconds("lock_timeout", self.timeout)
        if self.id is not None:
            force_setattr(self, "id", urns.check_name(self.id, "lock_id"))


def as_app(app: App | str) -> App:
    """For the operations that need no declaration."""
    if not isinstance(app, App | str):
        raise DeclarationError(f"Expected an App or its name, but got {app!r}.")
    return App(app) if isinstance(app, str) else app


class Session:
    """Leaving it closes the providers and connections that nothing else uses."""

    def __init__(self, setup: Setup, app: App, progress: Progress | None = None) -> None:
        self.setup = setup
        self.app = app
        self.store = setup.store(app.name)
        self.calls = Calls(progress or Progress(app.name))
        self.memory = Memory(stack_output_reader(setup, app.name))
        self._holder = Holder()
        self.connections = Connections(setup.providers, app._graph, self.calls, self._holders)

    def _holders(self) -> list[Holder]:
        return [self._holder, self.setup.holder] if self.setup.holder else [self._holder]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._holder.release()
        if self.setup.holder is None:
            await self.setup.disconnect()

    async def load(self) -> Ledger:
        ledger = await self.store.load()
        self.calls.ledger = ledger.copy()
        self.connections.renames = ledger.unsettled_renames()
        return ledger

    @contextlib.asynccontextmanager
    async def locked(self, operation: str, locking: Locking) -> AsyncIterator[None]:
        lease = await self._acquire(operation, locking)
        self.store.hold(self.setup.lock, lease)
        keeper = asyncio.create_task(self._keep(lease)) if lease.duration else None
        try:
            yield
        finally:
            self.store.hold(self.setup.lock, None)
            with anyio.CancelScope(shield=True):
                if keeper:
                    keeper.cancel()
                    await asyncio.wait([keeper])
                try:
                    await self.setup.lock.release(lease)
                except Exception as error:
                    self.calls.progress.warn(
                        f"The lock of app {quoted(self.app.name)} could not be released ({printable(str(error))}). "
                        f"Pass its id, {quoted(lease.holder.id)}, to {spelled('unlock()')}."
                    )

    async def _keep(self, lease: Lease) -> None:
        try:
            await self.setup.lock.keep(lease)
        except LockError as error:
            self.store.lose(error)

    async def _acquire(self, operation: str, locking: Locking) -> Lease:
        user, host = await anyio.to_thread.run_sync(_whoami)
        id = locking.id or next(new_ids())
        deadline, pause = time.monotonic() + locking.timeout, 0.02
        while True:
            holder = LockHolder(id=id, operation=operation, user=user, host=host, pid=os.getpid(), since=time.time())
            try:
                # A lock that was granted to a cancelled call would have nobody to release it.
                with anyio.CancelScope(shield=True):
                    return await self.setup.lock.acquire(AcquireRequest(app=self.app.name, holder=holder))
            except LockError:
                if time.monotonic() >= deadline:
                    raise
            await anyio.sleep(min(pause * _jitter.uniform(0.5, 1), deadline - time.monotonic()))
            pause = min(pause * 2, _LONGEST_POLL)

    async def plan(
        self,
        ledger: Ledger,
        wanted: Wishes | Scope,
        concurrency: int,
        *,
        observed: dict[str, Answer | None] | None = None,
        imports: dict[str, str] | None = None,
    ) -> tuple[Blueprint, Planner]:
        graph = self.app._graph

        def draft() -> Blueprint:
            scope = wanted if isinstance(wanted, Scope) else wanted.scope(Names(graph, ledger))
            return Blueprint(ledger, graph if scope.destroy else self.connections.link(graph), scope)

        blueprint = await aside(max(len(graph.nodes), len(ledger.objects)), draft)
        blueprint.observed.update(observed or {})
        blueprint.needs_saving = bool(self.store.recovered) or self.store.needs_encrypting
        blueprint.warnings += self.store.warnings
        if self.store.needs_encrypting:
            blueprint.warnings.append("The state is not encrypted yet. Applying encrypts it, with its history.")
        planner = Planner(blueprint, self.connections, self.memory, imports)
        await planner.run(concurrency)
        if (urn := blueprint.stores_secret) and self.setup.encryption is None:
            blueprint.refusals.append(secret_refusal(blueprint, urn))
        blueprint.refusals += _terraform_refusals(self.store)
        return blueprint, planner


def _terraform_refusals(store: Store) -> list[Refusal]:
    """An app is managed by the engine or by Terraform, never by both."""
    held = (name for name in store.names if name.startswith(FOLDER_STATES))
    if folders := sorted(name.removeprefix(FOLDER_STATES).removesuffix(".json") for name in held):
        message = (
            f"Terraform manages app {quoted(store.app)}, in the folders {printable(listing(folders))}. Use "
            "`reactiform terraform`, or take each folder's state back with `reactiform state import-terraform`."
        )
    elif FOLDER_RUN in store.names:
        message = (
            f"An interrupted Terraform run may have made objects for app {quoted(store.app)}. "
            "Finish it with `reactiform terraform apply` or `reactiform terraform destroy`."
        )
    else:
        return []
    return [Refusal(urns.of_stack(store.app, folders[0] if folders else "terraform"), message)]


@functools.cache
def _whoami() -> tuple[str, str]:
    import getpass

    try:
        user = getpass.getuser()
    except (OSError, KeyError):  # A container may run under an id that has no name.
        user = "unknown"
    return user, socket.gethostname()


def stack_output_reader(setup: Setup, own_app: str | None) -> Callable[[StackOutput], Awaitable[Any]]:
    """It reads each app once, so that one run never mixes two of its states."""
    seen: dict[tuple[str, str], dict[str, dict[str, Any]]] = {}

    async def read(node: StackOutput) -> Any:
        backend = node.backend or setup.backend
        if (backend.address, node.app) == (setup.backend.address, own_app):
            raise DeclarationError("stack_output() names this app itself. Use the Future that the output is made from.")
        if (key := (backend.address, node.app)) not in seen:
            store = Store(backend, node.app, node.encryption or setup.encryption, setup.recovery_dir, 0)
            seen.setdefault(key, outputs_by_stack(await store.load()))
        stacks, where = seen[key], f"app {quoted(node.app)} in {printable(backend.address)}"
        if node.stack not in stacks:
            hint = suggestion(node.stack, stacks) or " Deploy that app first."
            raise NotDeployedError(f"{where} has no outputs of a stack {quoted(node.stack)}.{hint}")
        if node.name not in stacks[node.stack]:
            hint = suggestion(node.name, stacks[node.stack])
            raise NotDeployedError(f"stack {quoted(node.stack)} of {where} has no output {quoted(node.name)}.{hint}")
        return stacks[node.stack][node.name]

    return read
