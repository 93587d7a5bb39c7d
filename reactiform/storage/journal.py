"""The journal of a run: one writer, which commits whatever has gathered while it wrote the last batch."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from reactiform.contracts.events import EventAction
from reactiform.state.entries import Begin, Close, Drop, Entry, Put
from reactiform.state.ledger import Ledger
from reactiform.state.records import Intent
from reactiform.state.runs import Step
from reactiform.storage.recovery import Unsaved
from reactiform.storage.store import Store
from reactiform.values import urns
from reactiform.values.errors import ReactiformError, StateError, UnsafeChangeError
from reactiform.values.reprs import repr_of
from reactiform.values.text import counted, listing, printable
from reactiform.values.wording import spelled

_GATHERING = 0.01
"""The longest that an entry which nobody waits for is kept back, so that a result shares a commit with the intents that
it releases, and does not hold them up with one of its own."""

_SLOW = 0.004
"""A commit that takes longer is worth some turns of the loop to fill."""


class Journal:
    """`ledger` takes each entry at once, and so runs ahead of what is durable.

    Entries that are appended with no `await` between them are committed together. After one failed write, or news
    that the lease is lost, nothing more is tried: `on_failure` is called, and `close` puts the results that are left in
    a recovery file.
    """

    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        on_success: Callable[[list[tuple[str, EventAction]]], None],
        on_failure: Callable[[], None],
    ) -> None:
        self.ledger = ledger
        self.error: ReactiformError | None = None
        self.store = store
        self._on_success = on_success
        self._on_failure = on_failure
        self._intents: dict[str, Intent] = {intent.token: intent for intent in ledger.intents.values()}
        """By token, those whose result may yet need a recovery file."""
        self._entries: list[Entry] = []
        self.opening: Entry | None = None
        """Appended with the next entry that starts a batch, if one does. So it never takes a commit of its own."""
        self._waiters: list[asyncio.Future[bool]] = []
        self._shared: asyncio.Future[bool] | None = None
        """The waiter that all intents share, until their commit begins."""
        self.successes: list[tuple[str, EventAction]] = []
        """The steps that have succeeded, and whose entries are not durable yet."""
        self._tokens: list[str] = []
        """The tokens of `successes`, in their order."""
        self._started: list[Step] = []
        """The calls that the next commit allows."""
        self._loop = asyncio.get_running_loop()
        self._sleep: asyncio.Future[None] | None = None
        """What the writer waits for, while it has nothing to do."""
        self._timer: asyncio.TimerHandle | None = None
        self._is_due = False
        self._is_closing = False
        self._writer = asyncio.create_task(self._write())
        store.on_lost = self._wake

    def append(self, entry: Entry) -> None:
        if type(entry) is Begin:
            intent = self._intents[entry.intent.token] = entry.intent
            if intent.record.instance not in self.ledger.intents:
                self._started.append((intent.record.urn, intent.operation))
        self.ledger.apply(entry)
        self._entries.append(entry)
        if self._timer is None:
            self._timer = self._loop.call_later(_GATHERING, self._fall_due)
            if opening := self.opening:
                self.opening = None
                self.append(opening)

    def _fall_due(self) -> None:
        self._timer, self._is_due = None, True
        self._wake()

    def _wake(self) -> None:
        if self._sleep and not self._sleep.done():
            self._sleep.set_result(None)

    def report_success(self, urn: str, action: EventAction, token: str = "") -> None:
        """Have `on_success` told of a step, once the entry that was just appended for it is durable."""
        self.successes.append((urn, action))
        self._tokens.append(token)

    def durable(self) -> asyncio.Future[bool]:
        """Gives true when all that was appended is committed, or false if it never will be."""
        waiter: asyncio.Future[bool] = self._loop.create_future()
        if self.error or not self._entries or self._writer.done():
            waiter.set_result(self.error is None)
        else:
            if not self._waiters:
                self._wake()
            self._waiters.append(waiter)
        return waiter

    def allow(self, intent: Intent) -> asyncio.Future[bool]:
        """Append `intent`, and give `durable`. The intents of one commit share that future, and its cancellation."""
        self.append(Begin(intent))
        if self._shared is None or self._shared.done():
            self._shared = self.durable()
        return self._shared

    async def _write(self) -> None:
        took = 0.0
        try:
            while self._entries or self._waiters or not self._is_closing:
                if self.store.lost:
                    raise self.store.lost
                if not (self._waiters or self._is_due or self._is_closing):
                    self._sleep = self._loop.create_future()
                    await self._sleep
                    continue
                if took > _SLOW:
                    await self._fill(longest=took / 4)
                self._is_due, self._shared = False, None
                entries, waiters, successes = len(self._entries), len(self._waiters), len(self.successes)
                succeeded, started, self._started = self.successes.copy(), self._started, []
                if entries:
                    began = self._loop.time()
                    await self.store.append(self.ledger, self._entries[:entries], succeeded, started)
                    took = self._loop.time() - began
                elif self.store.recorder:
                    self.store.recorder.untold += succeeded
                for token in self._tokens[:successes]:
                    self._intents.pop(token, None)
                self._on_success(succeeded)
                for waiter in self._waiters[:waiters]:
                    if not waiter.done():
                        waiter.set_result(True)
                del (
                    self._entries[:entries],
                    self._waiters[:waiters],
                    self.successes[:successes],
                    self._tokens[:successes],
                )
        except BaseException as error:
            self.error = error if isinstance(error, ReactiformError) else StateError(f"Saving state ended: {error!r}")
            self._on_failure()
            for waiter in self._waiters:
                if not waiter.done():
                    waiter.set_result(False)
            if not isinstance(error, Exception):
                raise

    async def _fill(self, longest: float) -> None:
        """Wait for as long as entries keep coming.

        Steps with quick calls would otherwise fall into two groups that take turns, and each commit would be half full.
        """
        end, count = self._loop.time() + longest, -1
        while count < len(self._entries) and self._loop.time() < end:
            count = len(self._entries)
            await asyncio.sleep(0)  # A step starts its call in one turn,
            await asyncio.sleep(0)  # and has the result in the next.

    async def close(self) -> None:
        """Commit what is left. The caller makes the snapshot, in the save that records the run's end."""
        self._is_closing = True
        self._wake()
        await asyncio.wait([self._writer])
        if self._timer:
            self._timer.cancel()
        self.store.on_lost = None
        if self._writer.cancelled() and not self.error:
            self.error = StateError("Saving state was cancelled.")
        if self.error:
            self.error.args = (f"{self.error} {await self._rescue()}",)
            self.store.lost = self.store.lost or self.error

    async def _rescue(self) -> str:
        results = [
            Unsaved(self._intents[entry.token], entry)
            for entry in self._entries
            if isinstance(entry, Put | Drop | Close) and entry.token is not None and entry.token in self._intents
        ]
        if not results:
            return "No result was lost."
        assert self.ledger.lineage is not None
        # A checkpoint is overtaken by the result that follows it.
        last = {(unsaved.intent.token, type(unsaved.result)): unsaved for unsaved in results}
        try:
            path = await self.store.recovery_files.write(self.ledger.lineage, last.values(), self.store.key)
        except (OSError, UnsafeChangeError) as error:
            made = [entry.record for entry in self._entries if isinstance(entry, Put) and entry.token]
            lines = listing([f"\n  {urns.label(it.urn)}: {printable(repr_of(it.outputs))}" for it in made], most=1000)
            return (
                f"A recovery file could not be written either ({printable(str(error))}). The state knows these calls "
                f"as interrupted. Keep their results for {spelled('recover()')}:{lines}"
            )
        return (
            f"The outcome of {counted(len(last), 'call')} is kept in {printable(str(path))}. "
            "The next run that has this recovery folder takes it in."
        )
