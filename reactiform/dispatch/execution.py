"""The course of one apply: preparation, replays, steps, perhaps a rollback, and the final save."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Literal

import anyio

from reactiform.dispatch import tracing
from reactiform.dispatch.applier import Applier
from reactiform.dispatch.changer import Changer
from reactiform.dispatch.connections import Connections
from reactiform.dispatch.dispatcher import DONE, SKIPPED, Dispatcher
from reactiform.dispatch.rollback import Rollback
from reactiform.dsl.evaluator import Memory
from reactiform.plan.blueprint import Blueprint
from reactiform.plan.preparation import move_entries
from reactiform.plan.steps import Steps
from reactiform.state.ledger import Ledger
from reactiform.storage.journal import Journal
from reactiform.storage.store import Store
from reactiform.system.pacing import aside
from reactiform.values import urns
from reactiform.values.errors import ReactiformError

OnFailure = Literal["continue", "stop", "rollback"]


async def steps_of(blueprint: Blueprint, on_failure: OnFailure) -> Steps:
    return await aside(blueprint.size, lambda: Steps(blueprint, deletes_last=on_failure == "rollback"))


class Execution:
    """The store must be open. `run` raises nothing of its own: afterwards the attributes say how it went."""

    def __init__(
        self,
        blueprint: Blueprint,
        store: Store,
        ledger: Ledger,
        connections: Connections,
        memory: Memory,
        *,
        concurrency: int,
        on_failure: OnFailure,
        token: str | None,
        may_lose_data: Callable[[str], bool],
        steps: Steps,
    ) -> None:
        self._blueprint = blueprint
        self._connections = connections
        self._calls = connections.calls
        self._progress = connections.calls.progress
        self._concurrency = concurrency
        self._on_failure = on_failure
        self._may_lose_data = may_lose_data
        self._journal = Journal(store, ledger, self._progress, self._stop)
        seed = token and f"{token}\0{store.backend.address}"
        self._changer = Changer(self._journal, connections, seed, store.encryption is not None)
        self._steps = steps
        self._applier = Applier(blueprint, self._steps, self._journal, self._changer, connections, memory, concurrency)
        if on_failure != "continue":
            self._applier.on_failure = self._stop
        self.selected = blueprint.selected
        self.evaluator = self._applier.evaluator
        self._dispatchers = [self._applier.dispatcher]
        self._has_begun = asyncio.Event()
        self._is_cancelled = False
        self.errors: list[ReactiformError] = []
        self.skipped: list[str] = []
        self.interrupted: list[str] = []
        self.left: list[str] = []
        self.was_rolled_back = False
        self.is_complete = False
        self._progress.total = len(blueprint.replays) + self._steps.counted

    def _stop(self) -> None:
        self._calls.stopping.set()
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

    async def run(self) -> None:
        try:
            for entry in self._blueprint.preparation:
                self._journal.append(entry)
            await self._journal.durable()
            await self._replay()
            before = self._journal.ledger.copy() if self._on_failure == "rollback" else None
            await aside(self._blueprint.size, self._get_ready)
            self._has_begun.set()
            await self._dispatch(self._applier.dispatcher, self._applier.subject)
            if before is not None and await self._can_roll_back():
                await self._roll_back(before)
        finally:
            self._has_begun.set()
            self._forget_unwanted_tokens()
            with anyio.CancelScope(shield=True):
                await self._journal.close()
        await aside(self._blueprint.size, self._sum_up)

    def _get_ready(self) -> None:
        self._applier.take_settled_from_state()
        if self._blueprint.deletions:
            self._changer.identities.index()

    def _sum_up(self) -> None:
        status = self._applier.dispatcher.status
        if self._journal.error:
            self.errors.insert(0, self._journal.error)
        self.is_complete = not self.errors and status.count(DONE) == len(status) and self._has_replayed()
        if not self.is_complete:
            subjects = (self._applier.subject(step) for step, ended in enumerate(status) if ended == SKIPPED)
            cut_short = {intent.record.urn for intent in self._journal.ledger.intents.values()}
            undone = dict.fromkeys(subject[0] for subject in subjects if subject)
            self.skipped = [urn for urn in undone if urn not in cut_short]
            self.interrupted = sorted(cut_short)

    async def _dispatch(self, dispatcher: Dispatcher, subject: tracing.Subject) -> None:
        dispatcher.perform = tracing.in_spans(dispatcher.perform, subject)
        if dispatcher not in self._dispatchers:
            self._dispatchers.append(dispatcher)
        if self._calls.stopping.is_set():
            dispatcher.stop()
        try:
            await dispatcher.run()
        except ReactiformError as deadlock:
            self.errors.append(deadlock)
        # A provider that cannot be configured fails many steps with one error.
        self.errors += map(_as_ours, {id(error): error for error in dispatcher.errors.values()}.values())

    def _has_replayed(self) -> bool:
        return self._journal.ledger.intents.keys().isdisjoint(self._blueprint.replays)

    async def _replay(self) -> None:
        """The plan counts on these objects, so no step starts unless all of them have been found."""
        intents = list(self._blueprint.replays.values())
        if not intents:
            return

        await self._dispatch(
            Dispatcher(
                [()] * len(intents),
                lambda step: self._changer.replay(intents[step], self._blueprint.timeout_for(intents[step].record)),
                lambda step: urns.label(intents[step].record.urn),
                concurrency=self._concurrency,
                on_undone=lambda step, error: self._progress.step_undone(intents[step].record.urn, "resume", error),
            ),
            lambda step: (intents[step].record.urn, "resume"),
        )
        if self.errors:
            self._stop()

    async def _can_roll_back(self) -> bool:
        """Once all creates and updates are done the deletes begin, and a delete cannot be undone."""
        dispatcher, last = self._applier.dispatcher, self._steps.point_of_no_return
        if not dispatcher.errors or last is None or dispatcher.status[last] == DONE:
            return False
        # What is to be undone is first saved, and so told to users as done.
        return await self._journal.durable() and not self._is_cancelled

    async def _roll_back(self, before: Ledger) -> None:
        self._calls.stopping.clear()
        self.was_rolled_back = True
        self._progress.emit("rollback_started")
        rollback = Rollback(
            self._blueprint,
            before,
            self._applier.imported,
            self._journal,
            self._changer,
            self._connections,
            self._may_lose_data,
            self._concurrency,
        )
        await aside(self._blueprint.size, self._changer.identities.index)
        await self._dispatch(rollback.dispatcher, rollback.subject)
        back = {target: source for source, target in self._blueprint.moves.items()}
        for entry in move_entries(self._journal.ledger, back):
            self._journal.append(entry)
        self.left = [back.get(urn, urn) for urn in rollback.left()]

    def _forget_unwanted_tokens(self) -> None:
        ledger, blueprint = self._journal.ledger, self._blueprint
        known = ledger.urns() if ledger.failed else set()
        for operation, urn in list(ledger.failed):
            if urn not in blueprint.graph.by_urn and urn not in known and blueprint.includes(urn):
                del ledger.failed[operation, urn]

    async def is_ready(self, index: int) -> bool:
        """Wait for a node's step, and for its result to be durable. False if it has none to give."""
        await self._has_begun.wait()
        step = self._steps.applying[index]
        if step is not None and await self._applier.dispatcher.ended(step) != DONE:
            return False
        return not self.was_rolled_back and await self._journal.durable()

    def root_cause(self, index: int) -> Exception | None:
        """The failure of a node or of something before it, or else whatever has stopped the run."""
        errors, needs = self._applier.dispatcher.errors, self._blueprint.graph.needs
        chain, seen = [index], {index}
        for node in chain:  # This also reaches what it adds.
            if (step := self._steps.applying[node]) in errors:
                return errors[step]
            chain += [need for need in needs[node] if need not in seen]
            seen.update(needs[node])
        return self._journal.error or next(iter((*self.errors, *errors.values())), None)

    def unfinished(self) -> set[int]:
        """The nodes that did not become what the program says."""
        status, decisions = self._applier.dispatcher.status, self._blueprint.decisions
        return {
            index
            for index, step in enumerate(self._steps.applying)
            if step is not None
            and (self.was_rolled_back or status[step] != DONE)
            and (decision := decisions[index]) is not None
            and (decision.verdict not in ("none", "record") or step in self._applier.dispatcher.errors)
        }


def _as_ours(error: Exception) -> ReactiformError:
    if isinstance(error, ReactiformError):
        return error
    failure = ReactiformError(f"A step raised an unexpected {type(error).__name__}. This is a fault in reactiform.")
    failure.__cause__ = error
    return failure
