"""`Run`: a deploy, an apply or a destroy while it is under way."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar, final

import anyio

from reactiform.contracts.events import Event, EventAction
from reactiform.dispatch.execution import Execution, steps_of
from reactiform.dispatch.progress import Progress, logger
from reactiform.dispatch.tracing import RunSpan
from reactiform.dsl.app import App
from reactiform.dsl.binding import Place, bind_result, bind_run, plain_value
from reactiform.dsl.combinators import lifted
from reactiform.dsl.futures import Future, sources
from reactiform.dsl.resources import Declaration
from reactiform.plan.blueprint import Blueprint
from reactiform.render.timings import Timings
from reactiform.state.ledger import Ledger
from reactiform.system.pacing import aside
from reactiform.system.tasks import outlast, wind_down
from reactiform.values import urns
from reactiform.values.displayed import Displayed
from reactiform.values.errors import AppError, DeclarationError, NotDeployedError, ReactiformError
from reactiform.values.promises import HandedOut
from reactiform.values.text import counted, listing, quoted
from reactiform.workspace.approval import Terms, approve
from reactiform.workspace.deployment import Bound, Deployment, number_in
from reactiform.workspace.session import Session
from reactiform.workspace.setup import Setup

T = TypeVar("T")
Planning = Callable[[Session, Ledger], Awaitable[Blueprint]]

_current: contextvars.ContextVar[Run | None] = contextvars.ContextVar("current_run", default=None)

watchers: list[Callable[[Run], None]] = []
"""Told of each run as it starts. Only `%load_ext reactiform.notebook` adds one."""


@final
class Run(Displayed, metaclass=HandedOut):
    """Get one from `async with workspace.start(app) as run`. It goes on in tasks of its own."""

    def __init__(self, setup: Setup, app: App, operation: EventAction, planning: Planning, terms: Terms) -> None:
        self._setup = setup
        self._app = app
        self._terms = terms
        self._progress = Progress(app.name)
        self._timings = Timings(self._progress._events)
        self._on_plan: Callable[[Blueprint], None] | None = None
        self._is_destroy = operation == "destroy"
        self._is_over = False
        self._session = Session(setup, app, self._progress)
        self._loop = asyncio.get_running_loop()
        self._before_changes = anyio.CancelScope()
        self._has_plan = asyncio.Event()
        self._execution: Execution | None = None
        self._grace: asyncio.TimerHandle | None = None
        self._bound: Bound | None = None
        self._error: Exception | None = None
        self._is_cancelled = False
        self._was_asked = False
        self._source = _Source(self)
        self._declarations = [node.declaration for node in app._graph.nodes[: app._graph.declared]]
        if not self._is_destroy:
            bind_run(self._declarations, self._source)
        self._span = RunSpan(operation, app.name)
        self._work = asyncio.create_task(self._main(operation, planning), context=self._span.context)
        self._work.add_done_callback(self._conclude)
        self._reporter = asyncio.create_task(self._report(setup.on_event)) if setup.on_event else None
        for watcher in watchers:
            try:
                watcher(self)
            except Exception:
                logger.exception("Progress could not be shown, and the run goes on.")

    async def get(self, future: Future[T], /) -> T:
        """The plain value of a Future, as soon as the resources that it reads are ready and recorded."""
        self._check_caller()
        future = lifted(future, "get")
        needs = {declaration: number_in(self._app, declaration) for declaration in sources(future)}
        await self._has_plan.wait()
        value: T
        if self._execution and not self._bound:
            for declaration, index in needs.items():
                if not await self._execution.is_ready(index) or declaration not in self._execution.evaluator.attributes:
                    raise self._not_ready(self._execution, index)
            value = await plain_value(self._execution.evaluator, future)
        else:
            value = await (self._bound.deployment if self._bound else await self.result()).get(future)
        return value

    async def result(self) -> Deployment:
        """Wait for the end. Cancelling this wait does not cancel the run."""
        self._check_caller()
        await asyncio.wait([self._work])
        self._was_asked = True
        if self._error:
            raise self._error
        assert self._bound is not None
        return self._bound.deployment

    def cancel(self) -> None:
        """Start nothing new, give calls in flight the grace period, save and unlock. A second call ends the grace."""
        if self._work.done():
            return
        if self._execution is None:
            self._before_changes.cancel()
        elif self._is_cancelled:
            self._execution.abort()
        else:
            self._execution.cancel()
            self._grace = self._loop.call_later(self._setup.grace_period, self._execution.abort)
        self._is_cancelled = True

    def events(self, *, after: int = 0) -> AsyncIterator[Event]:
        """Every event whose `seq` is greater than `after`, until the run ends. Readers never hold up the run."""
        return self._progress.follow(after)

    def __repr__(self) -> str:
        return f"<Run of app {self._app.name!r}: {self._progress.done} of {self._progress.total} steps>"

    def _not_ready(self, execution: Execution, index: int) -> NotDeployedError:
        cause = execution.root_cause(index)
        why = (
            "is left out of this run, and is not deployed."
            if not execution.selected[index]
            else "failed or was skipped"
        )
        if execution.selected[index]:
            why += f": {cause}" if cause else ", as the run is stopping."
        error = NotDeployedError(f"{self._app._graph.label(index)} {why}")
        error.__cause__ = cause
        return error

    def _check_caller(self) -> None:
        if _current.get() is self:
            raise DeclarationError("A provider or a pipe function waited for its own run, which would never end.")
        if asyncio.get_running_loop() is not self._loop and not self._work.done():
            raise NotDeployedError(f"App {quoted(self._app.name)} is being deployed on another event loop.")

    @contextlib.asynccontextmanager
    async def _attended(self) -> AsyncIterator[None]:
        """Leaving waits for the run, and an exception cancels it."""
        try:
            yield
        except BaseException as error:
            await self._leave(error)
            raise
        await self._leave(None)

    async def _leave(self, error: BaseException | None) -> None:
        """Wait until all is over, also when the caller is cancelled, and raise what the caller has not yet seen."""
        try:
            await self._wait_out(error)
        except asyncio.CancelledError as cancellation:
            self._explain(cancellation)
            raise
        if isinstance(error, asyncio.CancelledError):
            self._explain(error)

    def _explain(self, cancellation: asyncio.CancelledError) -> None:
        """Interrupting a kernel cancels the cell, which then shows how the run ended in place of our frames."""
        if isinstance(self._error, AppError):
            vars(cancellation)["_render_traceback_"] = functools.partial(
                self._error._render_traceback_, "CancelledError"
            )

    async def _wait_out(self, error: BaseException | None) -> None:
        last = self._reporter or self._work

        def hurry() -> None:
            self.cancel()
            if self._work.done():
                last.cancel()

        if error is not None:
            if not self._is_cancelled:
                self.cancel()
            try:
                await wind_down(last, hurry)
            finally:
                await wind_down(self._work, hurry)
            if self._is_unseen() and self._error is not error:
                error.add_note(f"The run that this ended had failed: {self._error}")
            return
        await outlast(last, self.cancel, hurry)
        await outlast(self._work, self.cancel, hurry)
        if self._error and self._is_unseen():
            raise self._error

    def _is_unseen(self) -> bool:
        """Whether there is a failure that the caller knows nothing of."""
        is_only_cancelled = isinstance(self._error, AppError) and self._error.cancelled and not self._error.errors
        return self._error is not None and not (self._was_asked or is_only_cancelled)

    async def _report(self, on_event: Callable[[Event], object]) -> None:
        async for event in self.events():
            try:
                if inspect.isawaitable(outcome := on_event(event)):
                    await outcome
            except Exception:
                logger.exception("on_event raised, and the run goes on.")

    async def _main(self, operation: EventAction, planning: Planning) -> None:
        _current.set(self)
        session = self._session
        self._progress.emit("run_started", action=operation)
        try:
            with self._before_changes:
                async with session, session.locked(operation, self._terms.locking):
                    ledger = await session.load()
                    await self._carry_out(await planning(session, ledger), ledger)
        except Exception as error:
            self._error = error

    async def _carry_out(self, blueprint: Blueprint, ledger: Ledger) -> None:
        session, terms = self._session, self._terms
        for warning in blueprint.warnings:
            if warning not in session.calls.warnings:
                self._progress.warn(warning)
        if self._on_plan:
            self._on_plan(blueprint)
        may_lose_data = await aside(blueprint.size, approve, blueprint, terms)
        has_work = blueprint or blueprint.confirms_imports
        steps = await steps_of(blueprint, terms.on_failure) if has_work else None
        await anyio.lowlevel.checkpoint()
        execution = None
        with anyio.CancelScope(shield=True):
            if steps:
                await session.store.open(ledger)
                execution = self._execution = Execution(
                    blueprint,
                    session.store,
                    ledger,
                    session.connections,
                    session.memory,
                    concurrency=terms.concurrency,
                    on_failure=terms.on_failure,
                    token=terms.token,
                    may_lose_data=may_lose_data,
                    steps=steps,
                )
                self._timings.follow(blueprint, steps)
            self._progress.emit("planned")
            if execution:
                if self._is_cancelled:
                    execution.cancel()
                self._has_plan.set()
                await execution.run()
        is_complete = execution is None or execution.is_complete
        self._bound = Bound(
            self._setup,
            self._app,
            ledger,
            session.store.version if is_complete else object(),
            session.memory,
            checked=None if blueprint.scope.destroy else blueprint.selected,
            unfinished=execution.unfinished() if execution and not is_complete else None,
            timings=self._timings,
        )
        if execution and not is_complete:
            with anyio.CancelScope(shield=True):
                self._error = await aside(blueprint.size, self._failure, execution)
        elif blueprint.scope.destroy and not blueprint.scope.is_partial:
            self._setup.lives.pop(self._app.name).is_over = True

    def _failure(self, execution: Execution) -> AppError:
        assert self._bound is not None
        errors = execution.errors
        how = "was cancelled" if self._is_cancelled else "failed"
        lines = [f"App {quoted(self._app.name)} {how}{' and was rolled back' * execution.was_rolled_back}."]
        if errors:
            lines.append("- " + listing([str(error).replace("\n", "\n  ") for error in errors], separator="\n- "))
        for verb, concerned in (
            ("interrupted, with the outcome unknown", execution.interrupted),
            ("skipped", execution.skipped),
            ("left as the run made it", execution.left),
        ):
            if concerned:
                names = listing([urns.label(urn) for urn in concerned], most=5)
                lines.append(f"{counted(len(concerned), 'resource')} {verb}: {names}.")
        error = AppError(
            "\n".join(lines),
            errors=errors,
            deployment=self._bound.deployment,
            skipped=execution.skipped,
            left=execution.left,
            cancelled=self._is_cancelled,
        )
        error.__cause__ = errors[0] if errors else None
        return error

    def _conclude(self, task: asyncio.Task[None]) -> None:
        """A done callback, so that it runs however the task ended, even if that was before it began."""
        if self._grace:
            self._grace.cancel()
        if self._bound is None and self._error is None:
            self._error = AppError(f"App {quoted(self._app.name)} was cancelled.", cancelled=True)
        bind_result(self._declarations, self._source, self._bound)
        self._has_plan.set()
        if self._error is None:
            self._progress.emit("run_succeeded")
        else:
            is_cancelled = isinstance(self._error, AppError) and self._error.cancelled
            text = str(self._error) if isinstance(self._error, ReactiformError) else type(self._error).__name__
            self._progress.emit("run_cancelled" if is_cancelled else "run_failed", message=text)
        self._span.end(self._error)
        self._progress.close()
        self._is_over = True


class _Source:
    """What answers `await future` while a run lasts."""

    is_destroyed = False

    def __init__(self, run: Run) -> None:
        self._run = run
        self.place = Place(run._setup.backend.address, run._app.name)

    async def holds(self, declaration: Declaration) -> bool:
        return declaration in self._run._app._graph.number

    async def current(self, future: Future[Any]) -> Any:
        run = self._run
        run._check_caller()
        await run._has_plan.wait()
        if run._execution is None and run._bound is None:
            raise NotDeployedError(f"{future!r} has no value, as its deploy ended early: {run._error}")
        if run._execution and not all(run._execution.selected[number_in(run._app, it)] for it in sources(future)):
            # This run does not compare such a declaration with its record, and its result does.
            await asyncio.wait([run._work])
        if run._bound:
            return await run._bound.current(future)
        return await run.get(future)
