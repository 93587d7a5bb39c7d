"""The one thread, with an event loop of its own, on which the SDK runs.

The SDK blocks at moments that cannot be foreseen: it imports modules, reads models and credential files, and builds
TLS contexts. Its connections and credentials also belong to one event loop. On this thread it holds up no caller, any
loop can share it, and leases are renewed while the caller's loop is busy.
"""

from __future__ import annotations

import asyncio
import functools
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_loop: asyncio.AbstractEventLoop | None = None
_starting = threading.Lock()


def _sdk_loop() -> asyncio.AbstractEventLoop:
    global _loop
    if _loop is None:
        with _starting:
            if _loop is None:
                loop = asyncio.new_event_loop()
                threading.Thread(target=loop.run_forever, name="reactiform-aws", daemon=True).start()
                _loop = loop
    return _loop


def _after_fork() -> None:
    global _loop, _starting
    _loop, _starting = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def on_sdk_thread(function: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Make a coroutine function run there, whichever loop awaits it. What only such functions touch needs no mutex.

    A caller that is cancelled cancels the work, and does not wait for it.
    """

    @functools.wraps(function)
    async def moved(*args: P.args, **kwargs: P.kwargs) -> T:
        async def work() -> T:
            return await function(*args, **kwargs)

        if (loop := _sdk_loop()) is asyncio.get_running_loop():
            return await work()
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), loop))

    return moved
