"""`FolderOperation`: one plan, apply or destroy of an app's folders, from the lock to the final check-in."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import nullcontext
from typing import TypeVar

import anyio
import anyio.to_thread
import attrs

from reactiform.dsl.app import App
from reactiform.dsl.cells import outdated
from reactiform.plan.guards import Allowed, Consent, refused
from reactiform.plan.objects import Refusal
from reactiform.state.ledger import Ledger
from reactiform.state.unfinished import Outcome
from reactiform.system.tasks import protected
from reactiform.terraform.folders.attributes import ledger_of
from reactiform.terraform.folders.checkout import Checkout
from reactiform.terraform.folders.directory import RenderDirectory
from reactiform.terraform.folders.folder_runs import FolderRun, Outputs
from reactiform.terraform.folders.folder_state import FolderState
from reactiform.terraform.folders.folder_store import FolderStore
from reactiform.terraform.folders.guards import (
    consent_for,
    lost,
    refusals_of,
    replaced_imports,
    unencrypted,
    unforeseen,
)
from reactiform.terraform.folders.layout import Layout, lay_out
from reactiform.terraform.folders.module import DependencyVariable
from reactiform.terraform.folders.recording import STOP_TIMEOUT, RunRecorder, take_over, unencrypted_parameters
from reactiform.terraform.folders.rendering import known_folders, read_prior
from reactiform.terraform.folders.review import FolderChange, FolderPlan, moves_in
from reactiform.terraform.folders.runner import Executable, TerraformRunner
from reactiform.values import urns
from reactiform.values.errors import DeclarationError, ReactiformError, ResourceError, UnsafeChangeError
from reactiform.values.text import counted, listing, quoted
from reactiform.values.wording import spelled
from reactiform.workspace import (
    AppError,
    Deployment,
    Engine,
    LockOptions,
    OnInterrupted,
    deployment_of,
    logger,
    reported,
)

T = TypeVar("T")

_FOLDERS_AT_ONCE = 4


@attrs.frozen(kw_only=True)
class FolderOptions:
    name: str
    destroy: bool
    program: Executable | None
    terragrunt: bool | Executable
    lock: LockOptions
    on_warning: Callable[[str], object] | None
    allow_delete: Allowed = True
    allow_data_loss: Allowed = False
    on_interrupted: OnInterrupted = "error"
    check_in_interval: float = 5
    keep_states: bool = False
    on_output: Callable[[str, str], object] | None = None
    review: Callable[[FolderPlan], object] | None = None


class FolderOperation:
    def __init__(self, engine: Engine, app: App, directory: RenderDirectory, options: FolderOptions) -> None:
        self._engine = engine
        self._app = app
        self._directory = directory
        self._options = options
        self._warnings: list[str] = []
        self._refusals = [Refusal("", message) for message in outdated(app, engine.setup)]
        """Those that concern no folder's plan."""
        self._runner: TerraformRunner | None = None
        self._runs: dict[str, FolderRun] = {}
        self._errors: dict[str, ReactiformError] = {}
        self._skipped: list[str] = []

    async def plan(self) -> FolderPlan:
        async def work() -> FolderPlan:
            return await self._preview(consent_for(self._app, self._layout, True, False))

        return await self._in_own_task(work)

    async def apply(self) -> Deployment:
        return await self._in_own_task(self._apply)

    def _warn(self, message: str) -> None:
        self._session.progress.warn(message)
        self._warnings.append(message)
        _notify(self._options.on_warning, message)

    async def _in_own_task(self, work: Callable[[], Awaitable[T]]) -> T:
        """A cancellation waits for Terraform to stop and the states to be saved. A second one cuts its calls off."""
        hurrying: list[asyncio.Task[None]] = []

        async def main() -> T:
            async with self._opened():
                return await work()

        def hurry() -> None:
            if self._runner:
                hurrying.append(asyncio.create_task(self._runner.hurry()))

        return await protected(main, hurry)

    @contextlib.asynccontextmanager
    async def _opened(self) -> AsyncIterator[None]:
        directory, options = self._directory, self._options
        if self._engine.setup.policies:
            raise DeclarationError(
                "This workspace has policies, which are not asked about what Terraform does. "
                "Deploy the app with reactiform, or give Terraform a workspace without them."
            )
        self._runner = await anyio.to_thread.run_sync(TerraformRunner, directory, options.program, options.terragrunt)
        async with (
            self._engine.opened(self._app, (f"terraform {options.name}", options.lock)) as session,
            nullcontext() if options.name == "plan" else reported(session, "destroy" if options.destroy else "apply"),
            directory.claimed(max(options.lock.timeout, STOP_TIMEOUT)),
        ):
            self._session, self._ledger = session, await session.load()
            self._check_owner(self._ledger)
            self._folder_store = await FolderStore.load(session.store)
            self._checkout = Checkout(directory, self._folder_store, self._warn)
            self._folders = await anyio.to_thread.run_sync(known_folders, directory, session.app, self._folder_store)
            self._declared = self._layout = await self._render()
            for warning in (*session.store.warnings, *self._layout.warnings):
                self._warn(warning)
            await anyio.to_thread.run_sync(directory.prepare_work)
            try:
                await self._check_out()
                if options.destroy:
                    self._layout = await self._render(emptied=True)
                modules = self._layout.modules
                if _differs_in_run(self._layout):
                    await anyio.to_thread.run_sync(directory.write, self._layout, True)
                self._runs = {
                    name: FolderRun(it, self._layout, directory, self._runner) for name, it in modules.items()
                }
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(directory.clear_scratch)
                    if session.store.key and not options.keep_states:
                        await anyio.to_thread.run_sync(self._checkout.withhold)
                    if self._layout is not self._declared or _differs_in_run(self._layout):
                        await anyio.to_thread.run_sync(directory.write, self._declared)

    def _check_owner(self, ledger: Ledger) -> None:
        if held := sorted(record.urn for record in ledger.records().values() if record.kind == "resource"):
            message = (
                f"The engine's state holds {counted(len(held), 'object')} of app {quoted(ledger.app)}, and one object "
                "must not have two managers. Hand them over with `reactiform state export-terraform`."
            )
            if self._options.name != "plan":
                raise UnsafeChangeError(message, urns=held)
            self._refusals.append(Refusal(held[0], message))

    async def _render(self, *, emptied: bool = False) -> Layout:
        session, directory = self._session, self._directory
        prior = await anyio.to_thread.run_sync(read_prior, directory, session.app, self._folder_store, True)
        layout = await lay_out(session, prior, emptied=emptied)
        # A move that is recorded must outlast a destroy that does not finish.
        await anyio.to_thread.run_sync(directory.write, attrs.evolve(layout, moves=prior.moves) if emptied else layout)
        return layout

    async def _check_out(self) -> None:
        await self._checkout.check_out(self._folders)
        if problem := await take_over(self._directory, self._folder_store, self._checkout):
            if self._options.on_interrupted == "retry":
                self._warn(problem)
            else:
                retry = spelled('on_interrupted="retry"')
                self._refusals.append(Refusal("", f"{problem} To go on as things are, pass {retry}."))
        if self._folder_store.running:
            self._declared = self._layout = await self._render()

    async def _in_order(self, work: Callable[[FolderRun], Awaitable[None]]) -> None:
        """Each folder as soon as those before it are done. A failure skips the folders after it."""
        done = {folder: anyio.Event() for folder in self._runs}
        failed: set[str] = set()
        slots = anyio.Semaphore(min(self._session.setup.concurrency, _FOLDERS_AT_ONCE))

        async def one(folder: str, run: FolderRun) -> None:
            for name in run.module.after:
                await done[name].wait()
            try:
                if failed.isdisjoint(run.module.after):
                    async with slots:
                        await work(run)
                else:
                    failed.add(folder)
                    self._skipped.append(folder)
            except ReactiformError as error:
                failed.add(folder)
                self._errors[folder] = error
            done[folder].set()

        async with anyio.create_task_group() as group:
            for folder, run in self._runs.items():
                group.start_soon(one, folder, run)

    def _refusals_in(self, run: FolderRun, consent: Consent) -> list[Refusal]:
        app, state = self._session.app.name, self._state_of(run)
        found = list(refusals_of(run.changes, run.module, app, consent, run.is_provisional))
        found += replaced_imports(run.json_plan, run.module, app)
        found += (it for it in lost(run.json_plan, run.module, app, state) if not consent.lifts(it))
        if not self._session.store.check.allows_secrets:
            found += unencrypted(run.json_plan, run.module, app, state)
        return found

    def _state_of(self, run: FolderRun) -> FolderState | None:
        """With the moves between folders made."""
        return self._layout.moved.get(run.module.folder) or self._checkout.states.get(run.module.folder)

    async def _plan_folder(self, run: FolderRun, outputs: Outputs, state: FolderState | None = None) -> None:
        run.conceal(self._state_of(run))
        await run.plan(outputs, state)
        for warning in run.warnings:
            if (message := f"Stack {quoted(run.module.stack)}: {warning}") not in self._warnings:
                self._warn(message)

    async def _preview(self, consent: Consent) -> FolderPlan:
        """Plan every folder, on what the plans before it know of their outputs."""
        runs, refusals = self._runs, self._refusals
        if not self._session.store.check.allows_secrets and not self._options.destroy:
            refusals += unencrypted_parameters(self._session.app, self._ledger.description)

        async def work(run: FolderRun) -> None:
            before = {name: runs[name] for name in run.module.needs}
            outputs = {
                name: other.json_plan.known_outputs() if other.json_plan else {} for name, other in before.items()
            }
            run.is_provisional = any(other.is_changing for other in before.values()) or run.needs_mocks(outputs)
            for variable in run.module.inputs_of_providers():
                # A provider would take a mock for an address, and send its credentials there.
                if (last := self._output(variable)) is not None:
                    outputs[variable.folder].setdefault(variable.output, last)
            await self._plan_folder(run, outputs, self._layout.moved.get(run.module.folder))
            refusals.extend(found := self._refusals_in(run, consent))
            if run.failure and not found:
                if not run.must_wait:
                    raise run.failure
                self._warn(f"This may only be because the stacks before it are not applied yet. {run.failure}")
                run.foresee_creates(self._state_of(run))

        await self._in_order(work)
        if errors := [self._errors[folder] for folder in runs if folder in self._errors]:
            first = errors[0]
            first.args = ("\n\n".join(map(str, errors)),)
            raise first
        return FolderPlan(
            changes=(*moves_in(self._layout), *(change for run in runs.values() for change in run.changes)),
            texts={run.module.stack: run.text for run in runs.values() if run.text},
            provisional=tuple(run.module.stack for run in runs.values() if run.is_provisional),
            refusals=tuple(refusal.message for refusal in refusals),
            warnings=tuple(self._warnings),
        )

    def _output(self, variable: DependencyVariable) -> object:
        """As the state has it now, which leaves out one that is null."""
        state = self._checkout.states.get(variable.folder)
        return state.outputs.get(variable.output, {}).get("value") if state else None

    async def _apply(self) -> Deployment:
        session, options = self._session, self._options
        unchanged = f"App {quoted(session.app.name)} was not changed"
        consent = consent_for(session.app, self._layout, options.allow_delete, options.allow_data_loss)
        if self._refusals:
            raise refused(unchanged, self._refusals)
        plan = await self._preview(consent)
        if self._refusals:
            raise refused(unchanged, self._refusals)
        if options.review and inspect.isawaitable(outcome := options.review(plan)):
            await outcome
        session.progress.emit("planned")
        recorder = RunRecorder(session, self._directory, self._folder_store, self._checkout, self._layout)
        await recorder.open(self._ledger, options.destroy, [it for it in self._runs.values() if it.is_changing])
        await session.store.save_run()
        try:
            async with recorder.checking_in(options.check_in_interval):
                with anyio.CancelScope() as scope:
                    session.store.on_lost = scope.cancel
                    await self._in_order(lambda run: self._apply_folder(run, recorder, consent))
        except BaseException:
            # The cancellation is raised again below, so a failed check-in can only be reported as a warning.
            if failure := await self._finish(recorder, "cancelled"):
                self._warn(str(failure))
            raise
        moves = moves_in(self._layout)  # Finishing renders the folders again.
        return await self._result(await self._finish(recorder, "failed"), moves)

    async def _apply_folder(self, run: FolderRun, recorder: RunRecorder, consent: Consent) -> None:
        module = run.module
        if run.is_provisional:
            shown = run.changes
            outputs: dict[str, dict[str, object]] = {name: {} for name in module.needs}
            for variable in module.inputs.values():
                outputs[variable.folder][variable.output] = self._output(variable)
            run.is_provisional = False
            await self._plan_folder(run, outputs)
            refusals = self._refusals_in(run, consent)
            if self._options.review:
                refusals += unforeseen(run.changes, shown)
            if refusals:
                raise refused(f"Stack {quoted(module.stack)} was not changed", refusals)
        if run.failure:
            raise run.failure
        try:
            await run.apply(lambda line: _notify(self._options.on_output, module.stack, line))
        finally:
            if run.unsaved:
                self._checkout.rescued[module.folder] = run.unsaved
        recorder.note_applied(module)
        if record := self._session.store.recorder:
            record.changed([(it.urn or it.address, it.action) for it in run.changes])
        await recorder.check_in()
        if problem := self._checkout.unreadable.get(module.folder):
            raise ResourceError(str(problem), urn=urns.of_stack(self._layout.app, module.stack), operation="apply")

    async def _finish(self, recorder: RunRecorder, outcome: Outcome) -> ReactiformError | None:
        with anyio.CancelScope(shield=True):
            if failure := await recorder.close(self._ledger, self._declared, self._warn, outcome):
                return failure
            try:
                self._declared = self._layout = await self._render()
            except Exception as error:  # It must not hide how the run itself ended.
                self._warn(f"The folders could not be brought up to date afterwards. {error}")
                return None
            for folder in set(self._folders).difference(self._layout.modules):
                await anyio.to_thread.run_sync(self._directory.clear_folder, folder)
        return None

    async def _result(self, failure: ReactiformError | None, moves: Sequence[FolderChange] = ()) -> Deployment:
        app, targets = self._session.app, self._declared.targets
        ledger = await anyio.to_thread.run_sync(ledger_of, app, targets, self._checkout.states)
        ledger.unfinished = self._ledger.unfinished
        left = {*self._errors, *self._skipped}
        unfinished = {app._graph.number[it] for it, target in targets.items() if target.address.folder in left}
        made = (change for folder, run in self._runs.items() if folder not in left for change in run.changes)
        changes = {it.urn: it.action for it in (*moves, *made) if it.urn}
        deployment = deployment_of(self._session, ledger, unfinished, changes)
        if errors := [*filter(None, [failure]), *self._errors.values()]:
            skipped = [self._runs[folder].module.stack for folder in self._skipped]
            lines = [f"The {self._options.name} of app {quoted(app.name)} did not finish.", *map(str, errors)]
            lines += [f"Not attempted: {listing([f'stack {quoted(name)}' for name in skipped])}."] * bool(skipped)
            stacks = [urns.of_stack(app.name, name) for name in skipped]
            raise AppError("\n\n".join(lines), errors=errors, deployment=deployment, skipped=stacks)
        return deployment


def _differs_in_run(layout: Layout) -> bool:
    return any(module.blocks_in_run for module in layout.modules.values())


def _notify(listener: Callable[..., object] | None, *news: str) -> None:
    try:
        if listener:
            listener(*news)
    except Exception:
        logger.exception("A listener raised, and the run goes on.")
