"""The course of one apply: rounds of preparation, replays and steps, perhaps a rollback, and the final save."""

from __future__ import annotations

import asyncio
import functools
import itertools
from collections.abc import Awaitable, Callable
from typing import Any, Literal, NamedTuple, NoReturn

import anyio
from msgspec.structs import replace

from reactiform.dispatch import tracing
from reactiform.dispatch.applier import Applier
from reactiform.dispatch.changer import Changer
from reactiform.dispatch.connections import Connections
from reactiform.dispatch.decider import Decider
from reactiform.dispatch.deleter import Deleter
from reactiform.dispatch.dispatcher import DONE, SKIPPED, Dispatcher, for_each
from reactiform.dispatch.planner import Planner
from reactiform.dispatch.rollback import Rollback
from reactiform.dispatch.side_effects import SideEffects
from reactiform.dispatch.triggers import triggered_later
from reactiform.dsl.evaluator import Evaluator
from reactiform.dsl.futures import Future, owners
from reactiform.plan.diff import CALLING
from reactiform.plan.doubts import Ending, at_end, at_start
from reactiform.plan.guards import Consent, stays_within
from reactiform.plan.moves import move_entries
from reactiform.plan.result import PlanResult
from reactiform.plan.selection import Scope
from reactiform.plan.steps import Steps
from reactiform.state.entries import Begin, Describe, Mark
from reactiform.state.ledger import Ledger
from reactiform.state.records import Intent, Record
from reactiform.storage.journal import Journal
from reactiform.storage.store import Store
from reactiform.system.pacing import aside
from reactiform.values import urns
from reactiform.values.errors import NotDeployedError, ReactiformError
from reactiform.values.graphs import reachable
from reactiform.values.text import listing

OnFailure = Literal["continue", "stop", "rollback"]
MAX_ROUNDS = 100


class Round(NamedTuple):
    """A plan that has been approved."""

    plan: PlanResult
    steps: Steps
    consent: Consent


Approving = Callable[[PlanResult], Awaitable[Round | None]]
"""Is given the plan of a later round, and raises its refusals. It gives `None` if the run is to end before it."""


class Execution:
    """The store must be open. `run` raises nothing of its own: afterwards the attributes say how it went."""

    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        connections: Connections,
        new_decider: Callable[[], Decider],
        first: Round,
        concurrency: int,
        on_failure: OnFailure,
        token: str | None,
    ) -> None:
        self._connections, self._new_decider = connections, new_decider
        self._concurrency, self._on_failure = concurrency, on_failure
        self._progress, self._stopping = connections.calls.progress, connections.calls.stopping
        self._journal = Journal(store, ledger, self._progress.steps_succeeded, self._stop)
        self._deleter = Deleter(Changer(self._journal, connections, token), first.consent)
        self.applier: Applier
        """That of the latest round."""
        self._dispatchers: list[Dispatcher] = []
        self._extra: Dispatcher | None = None
        """The dispatcher of reads around the steps, or of planning again. A stop aborts it at once."""
        self._begun: Applier | None = None
        self._news = asyncio.Event()
        """Set when the steps of a round begin, and when the run is over."""
        self._is_cancelled = self.was_rolled_back = False
        self.errors: list[ReactiformError] = []
        self.left: list[str] = []
        self._gone: set[str] = set()
        self._earlier = ledger.unfinished
        """What the state had unfinished before this run."""
        self._so_far = ledger.unfinished
        """That, as if the run had been interrupted before its latest round."""
        self._described = ledger.description if ledger.serial else None
        """What a rollback goes back to, unless this is the app's first run."""
        self._settled: set[int] = set()
        self._at_risk: dict[str, list[Record]] = {}
        self.moves: dict[str, str] = {}
        self._unmoved: dict[str, Record] = {}
        self._imported: dict[int, Record] = {}
        self._is_over = False
        self._take_on(first)

    def _take_on(self, round: Round) -> None:
        plan, steps, self._deleter.consent = round
        self.moves |= plan.moves
        self._unmoved |= plan.unmoved
        self.applier = Applier(plan, steps, self._new_decider(), self._deleter, self._concurrency)
        self.applier.imported = self._imported
        if self._on_failure != "continue":
            self.applier.on_failure = self._stop
        self._progress.total += len(plan.replays) + steps.counted

    @property
    def is_complete(self) -> bool:
        return not self.errors and all(dispatcher.is_done for dispatcher in self._dispatchers)

    def _stop(self) -> None:
        self._stopping.set()
        if self._extra:
            self._extra.abort()
        for dispatcher in self._dispatchers:
            dispatcher.stop()

    def cancel(self) -> None:
        """Start nothing new."""
        self._is_cancelled = True
        self._stop()

    def abort(self) -> None:
        """Also cancel the calls in flight, whose intents stay open."""
        self.cancel()
        for dispatcher in self._dispatchers:
            dispatcher.abort()

    async def run(self, is_fresh: bool, approving: Approving | None) -> None:
        """`is_fresh` says that the plan was made just now, under this lock. Without `approving`, there is one round."""
        journal = self._journal
        journal.opening = Mark(at_start(self.applier.plan, self._earlier))
        try:
            side_effects = await self._rounds(is_fresh, approving)
            await self._mark_end()
            await self._read_aside(lambda: side_effects.after_run(self._undone_urns()), side_effects.record)
        finally:
            self._is_over = True
            self._news.set()
            self._forget_what_is_settled(self.applier.plan)
            with anyio.CancelScope(shield=True):
                await journal.close()
        for urn, action in journal.successes:
            self._progress.step_ended("step_failed", urn, action, "It was done, but the backend did not record it.")
        if journal.error:
            self.errors.insert(0, journal.error)
            journal.ledger.unfinished = at_start(self.applier.plan, self._so_far)  # The backend has not heard the end.

    async def _rounds(self, is_fresh: bool, approving: Approving | None) -> SideEffects:
        journal, before = self._journal, None
        for number in itertools.count(1):
            plan, last = self.applier.plan, self.applier.steps.point_of_no_return
            side_effects, found = SideEffects(plan, self._deleter.changer, is_fresh), before and journal.ledger.copy()
            self._prepare(plan)
            await journal.durable()
            await self._read_aside(side_effects.before_run, side_effects.check)
            await self._replay(plan)
            if before and found:
                await aside(plan.size, _catch_up, before, found, journal.ledger, plan)
            elif last is not None:
                before = journal.ledger.copy()
            dispatcher = await self._steps()
            # Once all creates and updates are done the deletes begin, and a delete cannot be undone.
            must_undo = last is not None and bool(dispatcher.errors) and dispatcher.status[last] != DONE
            if not must_undo:
                await self._create_lost_again(plan)
            if approving and plan.deferred and self.is_complete:
                await self._read_aside(functools.partial(side_effects.after_run, ()), side_effects.record)
                if await self._go_on(plan, approving, number):
                    is_fresh = False
                    continue
                must_undo = bool(self.errors)
            if must_undo and before and await journal.durable() and not self._is_cancelled:
                await self._roll_back(before)
            break
        return side_effects

    async def _plan_again(self, done: PlanResult, scope: Scope, settled: set[int]) -> PlanResult:
        planner = Planner(self._connections, self._new_decider(), self._concurrency, settled=settled)
        return await planner.run(self._journal.ledger, done.program, scope, self._journal.store)

    async def _as_step(self, work: Callable[[], Awaitable[None]]) -> None:
        """So that its error is the run's, and that a cancellation reaches it at once."""
        if await self._journal.durable():
            self._extra = for_each([work], lambda it: it(), 1)
            await self._dispatch(self._extra)

    async def _go_on(self, done: PlanResult, approving: Approving, number: int) -> bool:
        """Plan what `done` has deferred, and take that on."""
        journal, earlier = self._journal, self.applier
        self._settled.update(index for index in range(done.graph.declared) if done.decisions[index])

        async def work() -> None:
            plan = await self._plan_again(done, done.scope, self._settled)
            is_stuck = plan.deferred.keys() == done.deferred.keys() and not any(plan.decisions[: plan.graph.declared])
            if is_stuck or number >= MAX_ROUNDS:
                left = [f"{urns.label(urn)}: {why}" for urn, why in (plan if is_stuck else done).deferred.items()]
                problem = "A round brought no progress" if is_stuck else f"A deploy has at most {MAX_ROUNDS} rounds"
                raise ReactiformError(f"{problem}. Still deferred:\n" + listing(left, separator="\n"))
            if round := await approving(plan):
                self._so_far, self._at_risk = at_start(done, self._so_far), self._deleter.at_risk.copy()
                journal.append(Mark(at_start(plan, self._so_far)))
                self._take_on(round)
                self._progress.emit("planned", message=f"Round {number + 1}")

        await self._as_step(work)
        return self.applier is not earlier

    async def _mark_end(self) -> None:
        """After a success this does not wait, so that it shares a commit with the last results."""
        journal, plan, ledger = self._journal, self.applier.plan, self._journal.ledger
        has_written, journal.opening = journal.opening is None, None
        left, ending = None, self._ending()
        is_undone = self.was_rolled_back and not self.left
        if plan.deferred and not is_undone:
            # What the deferred resources will use is not known, so no output that has changed is known to work.
            left = replace(at_start(plan, self._so_far), outcome=ending.outcome or "deferred")
            memory = self.applier.decider.evaluator.memory
            for record in () if self.was_rolled_back else await triggered_later(plan, ledger, memory, ending.undone):
                journal.append(ledger.rewritten(replace(record, dirty="triggered")))
        elif self._earlier or (has_written and not self.is_complete):
            earlier = self._earlier if self.is_complete or is_undone else self._so_far
            left = await aside(plan.size, at_end, plan, earlier, ledger, ending)
        if left and is_undone and not left.doubts:
            left = self._earlier
        if left != ledger.unfinished:
            journal.append(Mark(left))

    def _ending(self) -> Ending:
        if self.is_complete:
            return Ending()
        plan, steps, status = self.applier.plan, self.applier.steps, self.applier.dispatcher.status
        undone = self._undone_urns()
        undone.update(intent.record.urn for intent in self._journal.ledger.intents.values())
        # An unfinished delete counts only if its URN is no longer declared. Otherwise its replacement tells.
        going = (plan.deletions[instance].record.urn for instance, it in steps.deleting.items() if status[it] != DONE)
        undone.update(urn for urn in going if urn not in plan.graph.by_urn)
        unpublished = {key for key, step in steps.publishing.items() if status[step] != DONE}
        return Ending("cancelled" if self._is_cancelled else "failed", undone, unpublished, self._gone)

    def _prepare(self, plan: PlanResult) -> None:
        journal, ledger = self._journal, self._journal.ledger
        for entry in plan.preparation:
            journal.append(entry)
        # A record that is kept for another's retention must keep it after a crash, when that other may be gone.
        for instance in (instance for instance, it in plan.deletions.items() if it.kept_for == "retained"):
            intent = ledger.intents.get(instance)
            record = intent.record if intent else ledger.objects[instance]
            record = replace(record, options=replace(record.options, retain_on_delete=True))
            journal.append(Begin(replace(intent, record=record)) if intent else ledger.rewritten(record))

    async def _steps(self) -> Dispatcher:
        await aside(self.applier.plan.size, self.applier.get_ready, self._at_risk)
        news, self._news, self._begun = self._news, asyncio.Event(), self.applier
        news.set()
        await self._dispatch(self.applier.dispatcher, self.applier.subject)
        return self.applier.dispatcher

    async def _dispatch(self, dispatcher: Dispatcher, subject: tracing.Subject = lambda step: None) -> None:
        dispatcher.perform = tracing.in_spans(dispatcher.perform, subject)
        self._dispatchers.append(dispatcher)
        if self._stopping.is_set():
            dispatcher.stop()
        try:
            await dispatcher.run()
        except ReactiformError as deadlock:
            self.errors.append(deadlock)
        self.errors += map(_as_ours, dispatcher.distinct_errors())

    async def _replay(self, plan: PlanResult) -> None:
        """The plan counts on these objects, so no step starts unless all of them have been found."""
        intents = [self._journal.ledger.intents[instance] for instance in plan.replays]

        def replay(intent: Intent) -> Awaitable[None]:
            # Today's timeout, if the resource is declared: a call that timed out must be able to get more time.
            node = plan.declaration_of(intent.record.urn)
            lifecycle = node.declaration._lifecycle if node else None
            return self._deleter.changer.replay(intent, (node or intent.record).options.timeout, lifecycle)

        if intents:
            dispatcher, names = for_each(intents, replay, self._concurrency), [it.record.urn for it in intents]
            dispatcher.on_undone = lambda step, error: self._progress.step_undone(names[step], "resume", error)
            await self._dispatch(dispatcher, lambda step: (names[step], "resume"))
            if self.errors:
                self._stop()

    async def _lost(self) -> dict[str, str]:
        """By URN, the objects that went with another record's, each with a sentence that says so."""
        lost: dict[str, str] = {}
        if to_verify := [*filter(self._journal.ledger.is_current, self._deleter.to_verify)]:
            await self._dispatch(for_each(to_verify, lambda it: self._deleter.verify(it, lost), self._concurrency))
        self._deleter.to_verify.clear()
        return lost

    async def _create_lost_again(self, first: PlanResult) -> None:
        """By a second plan, which goes no further than the first did."""
        journal, consent, plans = self._journal, self._deleter.consent, []

        async def plan_again() -> None:
            plans.append(await self._plan_again(first, replace(first.scope, replace=frozenset(), refresh=False), set()))

        lost = await self._lost()
        # A new and empty store of data in its place would hide the loss.
        is_guarded = any(journal.ledger.current[urn].options.is_guarded for urn in lost)
        if lost and not is_guarded and self.is_complete:
            await self._as_step(plan_again)
        if plans and stays_within(plans[0], first, lost) and all(map(consent.lifts, plans[0].refusals)):
            self._progress.warn(f"{listing([*lost.values()])}, and is created again.")
            if first.deferred:
                self._so_far = at_start(first, self._so_far)
            else:
                self._earlier = self._so_far = await aside(
                    first.size, at_end, first, self._earlier, journal.ledger, Ending()
                )
            journal.append(Mark(at_start(plans[0], self._so_far)))
            self._at_risk = self._deleter.at_risk.copy() if first.deferred else {}
            self._take_on(Round(plans[0], await aside(first.size, Steps, plans[0], False), consent))
            await self._steps()
            lost = await self._lost()
        self._report(lost)

    async def _read_aside(self, find: Callable[[], list[Record]], read: Callable[[Record], Awaitable[None]]) -> None:
        if not (self._stopping.is_set() or self.was_rolled_back) and (
            records := await aside(self.applier.plan.size, find)
        ):
            self._extra = for_each(records, read, self._concurrency)
            await self._extra.run()

    def _undone_urns(self) -> set[str]:
        nodes = self.applier.plan.graph.nodes
        return set() if self.is_complete else {nodes[index].urn for index in self.unfinished()}

    def _report(self, lost: dict[str, str]) -> None:
        self._gone.update(lost)
        if lost:
            self.errors.append(ReactiformError(f"{listing([*lost.values()])}. Deploy again to have it made anew."))

    async def _roll_back(self, before: Ledger) -> None:
        self._stopping.clear()
        self.was_rolled_back = True
        self._progress.emit("rollback_started")
        rollback = await aside(self.applier.plan.size, Rollback, self.applier, before, self._deleter, self._concurrency)
        self._deleter.use(rollback.claims)
        for deletion in (*self.applier.plan.deletions.values(), *self.applier.plan.postponed):
            if (record := before.objects.get(deletion.record.instance)) and not record.identity:
                self._deleter.at_risk.setdefault(record.type, []).append(record)
        await self._dispatch(rollback.dispatcher, rollback.subject)
        self._report(lost := await self._lost())
        back = {target: source for source, target in self.moves.items()}
        ledger = self._journal.ledger
        # One that was replaced after its move has no record of the earlier type to go back to.
        for record in self._unmoved.values():
            if [it.instance for it in ledger.records().values() if it.urn == self.moves[record.urn]] != [
                record.instance
            ]:
                del back[self.moves[record.urn]]
        unmoved = {instance: replace(it, dirty=it.dirty or "unverified") for instance, it in self._unmoved.items()}
        for entry in move_entries(ledger, back, unmoved):
            self._journal.append(entry)
        self.left = [back.get(urn, urn) for urn in dict.fromkeys((*rollback.left(), *lost))]
        described = self._described or replace(ledger.description, retired=not self.left)
        if not described.is_same(ledger.description):
            self._journal.append(Describe(described))

    def _forget_what_is_settled(self, plan: PlanResult) -> None:
        """No entry says this. It takes effect with the snapshot, and does no harm if it is lost."""
        ledger = self._journal.ledger
        known = ledger.urns() if ledger.failed else set()
        for call, intent in list(ledger.failed.items()):
            urn = intent.record.urn
            is_wanted = urn in plan.graph.by_urn or urn in known or not plan.includes(urn)
            if not (is_wanted if intent.operation == "create" else intent.record.instance in ledger.objects):
                del ledger.failed[call]
        if self.is_complete and not (plan.deferred or plan.scope.is_partial):
            ledger.former_edges.clear()

    async def evaluator_for(self, future: Future[Any]) -> Evaluator | None:
        """Wait until what `future` reads is done and durable. `None` if no round of this run deploys all of it."""
        seen = None
        while True:
            if self._begun is seen and not self._is_over:
                await self._news.wait()
            if (applier := self._begun) is None or applier is seen:
                return None
            graph, seen = applier.plan.graph, applier
            needs = graph.read_by(future, repr(future)) if all(map(graph.has, owners(future))) else None
            if needs is not None and applier.plan.waiting.isdisjoint(needs):
                break
            if not applier.plan.deferred:
                return None
        for index in needs:
            is_done = await applier.dispatcher.ended(index) == DONE and not self.was_rolled_back
            has_value = index >= graph.declared or graph.nodes[index].owner in applier.decider.attributes
            if not (is_done and has_value and await self._journal.durable()):
                self._raise_not_deployed(applier.plan, applier.dispatcher, index)
        return applier.decider.evaluator

    def _raise_not_deployed(self, plan: PlanResult, dispatcher: Dispatcher, index: int) -> NoReturn:
        # The failure of the node or of something before it, or else whatever has stopped the run.
        own = map(dispatcher.errors.get, reachable([index], plan.graph.needs.__getitem__))
        cause = next(filter(None, (*own, self._journal.error, *self.errors, *dispatcher.errors.values())), None)
        why = f"failed or was skipped{f': {cause}' if cause else ', as the run is stopping.'}"
        why = why if plan.selected[index] else "is left out of this run, and is not deployed."
        raise NotDeployedError(f"{plan.graph.label(index)} {why}") from cause

    def unfinished(self) -> set[int]:
        """The nodes that did not become what the program says."""
        dispatcher = self.applier.dispatcher
        return {
            index
            for index, decision in enumerate(self.applier.plan.decisions)
            if (self.was_rolled_back or dispatcher.status[index] != DONE)
            and ((decision and decision.action in CALLING) or index in dispatcher.errors)
        }

    def undone(self) -> tuple[list[str], list[str]]:
        """The URNs whose calls were interrupted, and those that were skipped."""
        steps = (step for step, ended in enumerate(self.applier.dispatcher.status) if ended == SKIPPED)
        cut_short = {intent.record.urn for intent in self._journal.ledger.intents.values()}
        skipped = dict.fromkeys(subject[0] for subject in map(self.applier.subject, steps) if subject)
        skipped |= dict.fromkeys(self.applier.plan.deferred)
        return sorted(cut_short), [urn for urn in skipped if urn not in cut_short]


def _catch_up(before: Ledger, found: Ledger, prepared: Ledger, plan: PlanResult) -> None:
    """Add a later round's preparation to `before`, so that a rollback keeps it, as it keeps the first round's."""
    records = prepared.objects.items()
    same = [it for key, it in records if it is not found.objects.get(key) is before.objects.get(key)]
    before.apply_all(move_entries(before, plan.moves, {key: prepared.objects[key] for key in plan.unmoved}))
    before.apply_all([*map(prepared.rewritten, same)])


def _as_ours(error: Exception) -> ReactiformError:
    if isinstance(error, ReactiformError):
        return error
    failure = ReactiformError(f"A step raised an unexpected {type(error).__name__}. This is a fault in reactiform.")
    failure.__cause__ = error
    return failure
