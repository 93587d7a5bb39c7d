"""`Limit`: a queue for calls, which any number of threads and event loops may share.

A call's `Slot` goes from waiting to *granted*, then to *started*, and is then released. Only a start is noted against
the rate, and until then a granted slot counts as if it were about to start. So the rate holds however long a call
takes to get from its grant to its start, as when it must first write its intent.
"""

from __future__ import annotations

import asyncio
import collections
import math
import threading
from collections.abc import Callable
from time import monotonic
from typing import Literal, final

from reactiform.values.arguments import check_count
from reactiform.values.errors import DeclarationError


@final
class Limit:
    """At most `concurrency` calls in flight, and `rate` that begin in any one second, over all that use this object.

    Give it to `Workspace(limits={...})`. Apps that wait take turns.
    """

    def __init__(self, *, concurrency: int | None = None, rate: float | None = None) -> None:
        if concurrency is None and rate is None:
            raise DeclarationError("A Limit needs concurrency=, rate= or both.")
        if concurrency is not None:
            check_count("A limit's concurrency", concurrency, 1)
        if rate is not None and (type(rate) not in (int, float) or not 1e-6 <= rate <= 1e9):
            raise DeclarationError(f"A limit's rate must be a number of calls a second above zero, but got {rate!r}.")
        self._text = ", ".join(f"{name}={it}" for name, it in {"concurrency": concurrency, "rate": rate}.items() if it)
        self._queue = Queue(concurrency or math.inf, rate)

    def __repr__(self) -> str:
        return f"Limit({self._text})"


class Slot:
    def __init__(self, queue: Queue, app: str) -> None:
        self.queue, self.app = queue, app
        self.loop = asyncio.get_running_loop()
        self.granted: asyncio.Future[None] = self.loop.create_future()
        self.state: Literal["waiting", "granted", "started", "released"] = "waiting"

    def soon(self, callback: Callable[[], object]) -> bool:
        """Have its loop call this, from any thread. False if the loop was closed with the call still waiting."""
        try:
            self.loop.call_soon_threadsafe(callback)
        except RuntimeError:
            return False
        return True

    def wake(self) -> None:
        if not self.granted.done():
            self.granted.set_result(None)


class Queue:
    def __init__(self, concurrency: float, rate: float | None) -> None:
        self._concurrency = concurrency
        # A rate of 2.5 is 3 calls in any 1.2 seconds.
        self._per_window = math.ceil(rate) if rate else math.inf
        self._window = self._per_window / rate if rate else 0.0
        self._mutex = threading.RLock()
        """Reentrant, as the garbage collector may end the task of a closed loop at any point."""
        self._waiting: dict[str, dict[Slot, None]] = {}
        """By app, in the order of their turns."""
        self._held: collections.Counter[str] = collections.Counter()
        self._in_flight = self._unstarted = 0
        self._starts: collections.deque[float] = collections.deque()
        self._timekeeper: Slot | None = None
        """The waiter on whose loop a timer is set. It is a waiter, because any other loop may end."""

    def join(self, app: str) -> Slot:
        """Await `granted`, and then `start`. Whatever happens, `release`."""
        slot = Slot(self, app)
        with self._mutex:
            self._waiting.setdefault(app, {})[slot] = None
            self._admit()
            if slot.state == "granted":
                slot.wake()
        return slot

    def start(self, slot: Slot) -> None:
        with self._mutex:
            slot.state = "started"
            self._unstarted -= 1
            if self._window:
                self._starts.append(monotonic())
                self._admit()

    def release(self, slot: Slot) -> None:
        with self._mutex:
            self._remove(slot)
            self._admit()

    def _remove(self, slot: Slot) -> None:
        if slot.state == "waiting":
            del self._waiting[slot.app][slot]
            if not self._waiting[slot.app]:
                del self._waiting[slot.app]
        elif slot.state != "released":
            self._in_flight -= 1
            self._unstarted -= slot.state == "granted"
            self._held[slot.app] -= 1
            if not self._held[slot.app]:
                del self._held[slot.app]
        slot.state = "released"
        if slot is self._timekeeper:
            self._timekeeper = None

    def _admit(self) -> None:
        now, starts = monotonic(), self._starts
        while starts and starts[0] <= now - self._window:
            starts.popleft()
        while self._waiting and self._in_flight < self._concurrency:
            slot = self._next()
            if len(starts) + self._unstarted < self._per_window:
                self._grant(slot)
                is_alive = slot.soon(slot.wake)
            elif starts and self._timekeeper is None:
                is_alive = self._set_timer(slot, starts[0] + self._window)
            else:
                return
            if not is_alive:
                self._remove(slot)

    def _next(self) -> Slot:
        """The last free slot goes to the app that holds the fewest, or one with slow calls would gather them all."""
        chosen = next(iter(self._waiting))
        if self._in_flight + 1 == self._concurrency:
            for app in self._waiting:
                if self._held[app] < self._held[chosen]:
                    chosen = app
                if not self._held[chosen]:
                    break
        return next(iter(self._waiting[chosen]))

    def _grant(self, slot: Slot) -> None:
        self._remove(slot)
        if slot.app in self._waiting:
            self._waiting[slot.app] = self._waiting.pop(slot.app)
        slot.state = "granted"
        self._held[slot.app] += 1
        self._in_flight += 1
        self._unstarted += 1

    def _set_timer(self, slot: Slot, when: float) -> bool:
        def ring() -> None:
            with self._mutex:
                if self._timekeeper is slot:
                    self._timekeeper = None
                    self._admit()

        self._timekeeper = slot
        return slot.soon(lambda: slot.loop.call_later(when - monotonic(), ring))
