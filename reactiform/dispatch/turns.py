"""Which limits apply to a provider, and how the calls of one run wait under them."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections.abc import Collection, Coroutine, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from reactiform.contracts.fakes import LOCAL
from reactiform.contracts.provider import Provider
from reactiform.dispatch.dispatcher import NotAttempted
from reactiform.system.limits import Limit, Slot
from reactiform.values.arguments import check_kind
from reactiform.values.errors import DeclarationError
from reactiform.values.text import quoted, suggestion

T = TypeVar("T")

_slots: contextvars.ContextVar[Sequence[Slot]] = contextvars.ContextVar("reactiform.slots", default=())
"""Those that were granted ahead to this task's next call, and those of the calls that it is inside of."""


def checked_limits(given: Mapping[Any, Limit], providers: Collection[str]) -> dict[str, Limit]:
    """By a provider's name or a plugin's source. A mistyped name would limit nothing, so it must be a known one."""
    check_kind("limits=", given, Mapping, 'a dict such as {"cloud": Limit(rate=10)}')
    for key, limit in given.items():
        check_kind("Each key of limits=", key, str | Provider, "a provider, its name, or the source of a plugin")
        check_kind(f"The limit of {key!r}", limit, Limit, "a Limit(concurrency=..., rate=...)")
        if isinstance(key, str) and key not in (*providers, LOCAL):
            if "/" not in key:
                raise DeclarationError(
                    f"limits= names {quoted(key)}, which is not in providers=.{suggestion(key, providers)} "
                    'For any other, give the provider itself, or a plugin\'s source such as "hashicorp/aws".'
                )
            _addresses(key)
    return {key if isinstance(key, str) else key.name: limit for key, limit in given.items()}


def limits_of(provider: Provider, limits: Mapping[str, Limit]) -> tuple[Limit, ...]:
    """Its own comes before the one that others may share, so that no two calls wait for each other."""
    shared, source = limits.get(provider.name), getattr(provider, "_plugin_source", None)
    if shared is None and source:
        for key in (it for it in limits if "/" in it):
            with contextlib.suppress(DeclarationError):  # It is the name of a provider.
                shared = shared or (limits[key] if _addresses(key) & _addresses(source) else None)
    return (*filter(None, (getattr(provider, "_own_limit", None), shared)),)


def _addresses(source: str) -> set[object]:
    from reactiform.providers.terraform.plugins.sources import parse_source

    return {*parse_source(source)}


class Turns:
    def __init__(self, limits: Sequence[Limit], app: str, stopping: asyncio.Event) -> None:
        self._queues = [it._queue for it in limits]
        self._app, self._stopping = app, stopping

    async def ahead_of(self, change: Coroutine[Any, Any, T]) -> T:
        """Wait before the change writes its intent. A crash or a stop then leaves no doubt about what only waited."""
        with contextlib.closing(change), _holding(await self.wait(unless_stopping=True)):
            return await change

    async def wait(self, *, unless_stopping: bool = False) -> list[Slot]:
        """The slots for one call, to be given to `calling` at once. A stop is told by `NotAttempted`."""
        held = {it.queue: it for it in _slots.get() if it.state != "released"}
        slots: list[Slot] = []
        with contextlib.ExitStack() as failure:
            for queue in self._queues:
                # A run that a provider starts within a call is part of that call. It would wait for itself.
                if queue in held and held[queue].state == "started":
                    continue
                slots.append(slot := held.get(queue) or queue.join(self._app))
                failure.callback(queue.release, slot)
                if not unless_stopping:
                    await slot.granted
                elif not await self._granted_before_a_stop(slot):
                    raise NotAttempted
            failure.pop_all()
        return slots

    async def _granted_before_a_stop(self, slot: Slot) -> bool:
        if not slot.granted.done():
            stop: asyncio.Future[Any] = asyncio.create_task(self._stopping.wait())
            try:
                await asyncio.wait([slot.granted, stop], return_when=asyncio.FIRST_COMPLETED)
            finally:
                stop.cancel()
        return not self._stopping.is_set()


@contextlib.contextmanager
def _holding(slots: Sequence[Slot]) -> Iterator[None]:
    token = _slots.set((*_slots.get(), *slots))
    try:
        yield
    finally:
        for slot in slots:
            slot.queue.release(slot)
        _slots.reset(token)


def give_up_turn() -> None:
    """Before slow work that is no call. The task's next call then waits again."""
    for slot in _slots.get():
        if slot.state == "granted":
            slot.queue.release(slot)


def calling(slots: Sequence[Slot]) -> contextlib.AbstractContextManager[None]:
    for slot in slots:
        slot.queue.start(slot)
    return _holding(slots)
