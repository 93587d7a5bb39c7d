"""Work that must end properly whatever happens to its caller.

An anyio shield does not hold against `Task.cancel()`, so such work runs in a task of its own. There the caller's
cancellation arrives as that of a cancel scope, which shields do hold against.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio

T = TypeVar("T")


async def outlast(task: asyncio.Task[Any], cancel: Callable[[], None], hurry: Callable[[], object]) -> None:
    """Wait for `task`. If the caller is cancelled, call `cancel` and wait on; if that happens again, call `hurry`."""
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        cancel()
        await wind_down(task, hurry)
        raise


async def wind_down(task: asyncio.Task[Any], hurry: Callable[[], object]) -> None:
    """Wait for `task` on behalf of a caller that is already leaving with an exception.

    A cancellation that arrives meanwhile is raised at the end, and takes that exception's place.
    """
    cancellation = None
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancellation = error
                hurry()
    if not task.cancelled():
        task.exception()  # The caller's own exception takes its place.
    if cancellation:
        raise cancellation


async def protected(work: Callable[[], Awaitable[T]], hurry: Callable[[], object] | None = None) -> T:
    """`hurry` is called if the caller is cancelled again while `work` winds down."""
    scope = anyio.CancelScope()

    async def main() -> T:
        with scope:
            return await work()
        raise asyncio.CancelledError

    task = asyncio.create_task(main())
    await outlast(task, scope.cancel, hurry or scope.cancel)
    return task.result()
