"""Sharing the event loop with the host, however large the app.

Work that grows with the app takes one of two ways. A loop that awaits keeps a `Pace`, because an `await` that finds
its answer ready lets nothing else run. A plain function goes `aside`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import TypeVar, TypeVarTuple

import anyio
import anyio.to_thread
from anyio.lowlevel import RunVar

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

TIME_SLICE = 0.004
"""A host's timer may wait for two turns of the loop, and so for two slices."""
FEW = 300
"""A pass over this many resources takes about one slice."""

_one_at_a_time: RunVar[anyio.CapacityLimiter] = RunVar("reactiform.aside")


class Pace:
    def __init__(self) -> None:
        self._slice_end = monotonic() + TIME_SLICE

    async def keep(self) -> None:
        """Let the loop turn, if a slice has passed since this last did."""
        if monotonic() > self._slice_end:
            await asyncio.sleep(0)
            self._slice_end = monotonic() + TIME_SLICE


async def aside(size: int, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Do `work` over `size` resources: here if they are few, or else in a thread, which the interpreter slices.

    It must touch nothing of the loop's, and nothing that another task changes meanwhile. It must also make no long
    call into C, during which no other thread runs.
    """
    if size <= FEW:
        return work(*arguments)
    # More threads would be no faster, and the loop would have to win the interpreter from each of them.
    if (limiter := _one_at_a_time.get(None)) is None:
        _one_at_a_time.set(limiter := anyio.CapacityLimiter(1))
    return await anyio.to_thread.run_sync(work, *arguments, limiter=limiter)
