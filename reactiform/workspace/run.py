"""`Run`: a deploy, an apply or a destroy while it is under way."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar, cast, final

import anyio

from reactiform.contracts.events import Event, EventAction, EventKind
from reactiform.dispatch.execution import Execution, Round
from reactiform.dispatch.progress import Progress, logger
from reactiform.dispatch.tracing import RunSpan
from reactiform.dsl.binding import Place, bind_result, bind_run, plain_value
from reactiform.dsl.combinators import lifted
from reactiform.dsl.declaration import Declared
from reactiform.dsl.futures import Future
from reactiform.plan.result import PlanResult
from reactiform.plan.steps import Steps, with_values_kept
from reactiform.render.timings import Timings
from reactiform.secrecy.masking import secrets_in
from reactiform.state.ledger import Ledger
from reactiform.system.pacing import aside
from reactiform.system.tasks import outlast, wind_down
from reactiform.values import urns
from reactiform.values.displayed import Displayed
from reactiform.values.errors import DeclarationError, NotDeployedError
from reactiform.values.promises import HandedOut, made
from reactiform.values.text import counted, listing, printable, quoted
from reactiform.workspace.approving import approve
from reactiform.workspace.deployment import AppError, DeployedValues, Deployment, StateValues, require_in
from reactiform.workspace.describing import described
from reactiform.workspace.options import ApplyOptions
from reactiform.workspace.outcomes import changes_of
from reactiform.workspace.plan import Origin, Plan
from reactiform.workspace.recording import ending, finish, under_way
from reactiform.workspace.session import Session

T = TypeVar("T")
Planning = Callable[[Session, Ledger], Awaitable[PlanResult]]

_current: contextvars.ContextVar[Run | None] = contextvars.ContextVar("current_run", default=None)

watchers: list[Callable[[Run], None]] = []
"""Told of each run as it starts. Only `%load_ext reactiform.notebook` adds one."""


@final
class Run(Displayed, metaclass=HandedOut):
    """Get one from `async with workspace.start(app) as run`. It goes on in tasks of its own."""

    def __init__(
        self, session: Session, operation: EventAction, planning: Planning, options: ApplyOptions, is_fresh: bool
    ) -> None:
        self._session, self._operation, self._options, self._is_fresh = session, operation, options, is_fresh
        self._setup, self._app, self._progress = session.setup, session.app, session.progress
        self._timings = Timings(self._progress.events)
        self._loop = asyncio.get_running_loop()
        self._planning = anyio.CancelScope()
        self._has_plan = asyncio.Event()
        self._plan: PlanResult | None = None
        self._execution: Execution | None = None
        self._grace: asyncio.TimerHandle | None = None
        self._values: DeployedValues | None = None
        self._error: Exception | None = None
        self._is_cancelled = self._is_over = self._was_asked = False
        self._warned: set[str] = set()
        self._source = _RunningValues(self)
        self._graph = self._app._graph
        if operation != "destroy":
            bind_run(self._graph.owners(), self._source)
        self._span = RunSpan(operation, self._app.name)
        self._work = asyncio.create_task(self._main(planning), context=self._span.context)
        self._work.add_done_callback(self._conclude)
        under_way.add(self.id)
        self._reporter = (on_event := self._setup.on_event) and asyncio.create_task(self._progress.report(on_event))
        for watcher in watchers:
            try:
                watcher(self)
            except Exception:
                logger.exception("Progress could not be shown, and the run goes on.")

    @property
    def id(self) -> str:
        """That of its `RunRecord`, and of its events in `Workspace.watch`."""
        return self._session.id

    async def get(self, future: Future[T], /) -> T:
        """The plain value of a Future, as soon as the resources that it reads are ready and recorded."""
        self._check_caller()
        future = lifted(future, "get")
        if not self._graph.open:
            require_in(self._graph, future, self._app.name)
        await self._has_plan.wait()
        if self._execution and not self._values:
            if evaluator := await self._execution.evaluator_for(future):
                value: T = await plain_value(evaluator, future)
                return value
            await asyncio.wait([self._work])
        return await (self._values.deployment if self._values else await self.result()).get(future)

    async def result(self) -> Deployment:
        """Wait for the end. Cancelling this wait does not cancel the run."""
        self._check_caller()
        await asyncio.wait([self._work])
        self._was_asked = True
        if self._error:
            raise self._error
        assert self._values is not None
        return self._values.deployment

    def cancel(self) -> None:
        """Start nothing new, give calls in flight the grace period, save and unlock. A second call ends the grace."""
        if self._work.done():
            return
        if self._execution is None:
            self._planning.cancel()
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

    def _check_caller(self) -> None:
        if _current.get() is self:
            raise DeclarationError("A provider or a pipe function waited for its own run, which would never end.")
        if asyncio.get_running_loop() is not self._loop and not self._work.done():
            raise NotDeployedError(f"App {quoted(self._app.name)} is being deployed on another event loop.")

    async def _leave(self, error: BaseException | None) -> None:
        """Wait until all is over, also when the caller is cancelled, and raise what the caller has not yet seen."""
        try:
            await self._wait_out(error)
        except asyncio.CancelledError as cancellation:
            error = cancellation
            raise
        finally:
            # Interrupting a kernel cancels the cell, which then shows how the run ended in place of our frames.
            if isinstance(error, asyncio.CancelledError) and isinstance(self._error, AppError):
                vars(error)["_render_traceback_"] = functools.partial(self._error._render_traceback_, "CancelledError")

    async def _wait_out(self, error: BaseException | None) -> None:
        last = self._reporter or self._work

        def hurry() -> None:
            self.cancel()
            if self._work.done():
                last.cancel()

        if error is None:
            await outlast(last, self.cancel, hurry)
            await outlast(self._work, self.cancel, hurry)
        else:
            if not self._is_cancelled:
                self.cancel()
            try:
                await wind_down(last, hurry)
            finally:
                await wind_down(self._work, hurry)
        if self._error and self._error is not error and not (self._was_asked or self._is_only_cancelled()):
            if error is None:
                raise self._error
            error.add_note(f"The run that this ended had failed: {self._error}")

    def _is_only_cancelled(self) -> bool:
        return isinstance(self._error, AppError) and self._error.cancelled and not self._error.errors

    async def _main(self, planning: Planning) -> None:
        _current.set(self)
        session = self._session
        self._progress.emit("run_started", action=self._operation)
        try:
            with self._planning:
                async with session, session.locked(self._operation, self._options.lock):
                    ledger = await session.load()
                    await self._carry_out(await planning(session, ledger), ledger)
        except Exception as error:
            self._error = error

    def _show(self, plan: PlanResult) -> PlanResult:
        self._plan = plan = with_values_kept(plan) if self._options.on_failure == "rollback" else plan
        if plan.stores_secret and (self._options.lock.note or self._options.lock.actor):
            self._session.calls.secrets.lazy_sources.append(
                lambda: secrets_in([it.inputs for _, it in plan.changing()])
            )
        if plan.program.expansions:
            known, self._graph = self._graph, plan.program
            if self._operation != "destroy":
                bind_run(itertools.filterfalse(known.has, self._graph.owners()), self._source)
        for warning in plan.warnings:
            if warning not in self._session.calls.warnings and warning not in self._warned:
                self._progress.warn(warning)
        self._warned.update(plan.warnings)
        return plan

    async def _approved(self, plan: PlanResult) -> Round | None:
        """`None` if there is nothing to do."""
        consent = await aside(plan.size, approve, plan, self._options, self._execution is None)
        if not (plan or plan.has_bookkeeping or self._execution):
            return None
        may_undo = self._options.on_failure == "rollback"
        holds_outputs = may_undo and bool(plan.deferred) and self._has_rounds
        return Round(plan, await aside(plan.size, Steps, plan, may_undo, holds_outputs), consent)

    @property
    def _has_rounds(self) -> bool:
        return self._is_fresh or self._options.confirm is not None

    async def _next_round(self, ledger: Ledger, plan: PlanResult) -> Round | None:
        session = self._session
        plan = self._show(described(plan, self._app, session.calls.secrets, session.store.check.allows_secrets))
        if (confirm := self._options.confirm) and not await confirm(made(Plan, Origin.of(session, plan))):
            return None
        round = await self._approved(plan)
        assert round is not None
        await session.store.mark_copies(ledger, plan)
        self._timings.follow(plan, round.steps)
        return round

    async def _carry_out(self, plan: PlanResult, ledger: Ledger) -> None:
        session, options = self._session, self._options
        first = await self._approved(plan := self._show(plan))
        await anyio.lowlevel.checkpoint()
        # From the first write on, only the execution's own `cancel` may cut the run short.
        with anyio.CancelScope(shield=True):
            if first:
                if ledger.lineage is None:  # So that no crash leaves an app that cannot be built again.
                    ledger.description = plan.description
                await session.store.open(ledger)
                session.store.keeps_earlier = bool(plan)
                await session.store.mark_copies(ledger, plan)
                await session.store.prepare_history()
                how = (options.concurrency or self._setup.concurrency, options.on_failure, options.token)
                self._execution = Execution(session.store, ledger, session.connections, session.decider, first, *how)
                self._timings.follow(plan, first.steps)
            self._progress.emit("planned")
            if execution := self._execution:
                if self._is_cancelled:
                    execution.cancel()
                self._has_plan.set()
                next_round = functools.partial(self._next_round, ledger) if self._has_rounds else None
                await execution.run(self._is_fresh, next_round)
                plan = execution.applier.plan
            failed = execution if execution and not execution.is_complete else None
            unfinished = await aside(plan.size, failed.unfinished) if failed else set()
            values = StateValues(self._app, plan.program, ledger, session.memory, unfinished, plan.waiting)
            checked = () if plan.scope.destroy else plan.selected
            changes, deferred = changes_of(execution, self._progress.events), plan.left_to_do()
            self._values = DeployedValues(self._setup, values, object(), checked, self._timings, deferred, changes)
            if failed:
                self._error = await aside(plan.size, self._failure, failed, self._values.deployment)
            elif plan.scope.destroy and not plan.scope.is_partial:
                self._setup.lifetimes.pop(self._app.name).is_over = True
            # A journal that an earlier run has left is compacted too, which brings the summary up to date.
            to_compact = ledger if execution or session.store.has_journal else None
            await finish(session.store, to_compact, self._progress, self._error)
            if not failed:
                self._values.is_at(session.store.version)

    def _failure(self, execution: Execution, deployment: Deployment) -> AppError:
        errors, left, (interrupted, skipped) = execution.errors, execution.left, execution.undone()
        how = "was cancelled" if self._is_cancelled else "failed"
        if execution.was_rolled_back:
            how += f", and its rollback left {counted(len(left), 'resource')}" if left else " and was rolled back"
        lines = [f"App {quoted(self._app.name)} {how}."]
        if errors:
            lines.append("- " + listing([str(error).replace("\n", "\n  ") for error in errors], separator="\n- "))
        verbs = ("interrupted, with the outcome unknown", "skipped", "left as the run made it")
        for verb, concerned in zip(verbs, (interrupted, skipped, left), strict=True):
            if concerned:
                names = listing([urns.label(urn) for urn in concerned], most=5)
                lines.append(f"{counted(len(concerned), 'resource')} {verb}: {names}.")
        if doubtful := [printable(f"{stack}.{name}") for stack, name in deployment.doubtful_outputs]:
            lines.append(f"{counted(len(doubtful), 'output')} may not work: {listing(doubtful, most=5)}.")
        message, cancelled = "\n".join(lines), self._is_cancelled
        error = AppError(message, errors=errors, deployment=deployment, skipped=skipped, left=left, cancelled=cancelled)
        error.__cause__ = errors[0] if errors else None
        return error

    def _conclude(self, task: asyncio.Task[None]) -> None:
        """A done callback, so that it runs however the task ended, even if that was before it began."""
        under_way.discard(self.id)
        if self._grace:
            self._grace.cancel()
        if self._values is None and self._error is None:
            self._error = AppError(f"App {quoted(self._app.name)} was cancelled.", cancelled=True)
        bind_result(self._graph.owners(), self._source, self._values)
        self._has_plan.set()
        _report_end(self._progress, self._error)
        self._span.end(self._error, self._is_only_cancelled())
        self._is_over = True


def _report_end(progress: Progress, error: BaseException | None) -> None:
    outcome, message = ending(error)
    progress.emit(cast("EventKind", f"run_{outcome}"), message=message)
    progress.close()


@contextlib.asynccontextmanager
async def reported(session: Session, operation: EventAction) -> AsyncIterator[None]:
    """For a run that is not the engine's: the workspace's `on_event` hears of its start, its events and its end."""
    progress, on_event, error = session.progress, session.setup.on_event, None
    reporter = on_event and asyncio.create_task(progress.report(on_event))
    progress.emit("run_started", action=operation)
    try:
        yield
    except BaseException as raised:
        error = raised
        raise
    finally:
        _report_end(progress, error)
        if reporter:
            await wind_down(reporter, reporter.cancel)


class RunStatus:
    """What a front end may know of a run at one moment."""

    def __init__(self, run: Run) -> None:
        self.app, self.setup, self.operation = run._app.name, run._setup, run._operation
        self.progress, self.timings, self.task = run._progress, run._timings, run._work
        self.plan, self.has_applied = run._plan, run._execution is not None
        self.is_cancelled, self.is_over, self.error = run._is_cancelled, run._is_over, run._error


class _RunningValues:
    """What answers `await future` while a run lasts."""

    is_destroyed = False

    def __init__(self, run: Run) -> None:
        self._run = run
        self.place = Place(run._setup.backend.address, run._app.name)

    async def holds(self, declaration: Declared) -> bool:
        return self._run._graph.has(declaration)

    async def current(self, future: Future[Any]) -> Any:
        run = self._run
        run._check_caller()
        await run._has_plan.wait()
        if run._execution is None and run._values is None:
            raise NotDeployedError(f"{future!r} has no value, as its deploy ended early: {run._error}")
        require_in(run._graph, future, run._app.name)
        if run._plan and run._plan.leaves_out(future):
            # This run does not compare such a declaration with its record, and its result does.
            await asyncio.wait([run._work])
        if run._values:
            return await run._values.current(future)
        return await run.get(future)
