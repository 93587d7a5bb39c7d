"""The contract of the lock that lets one run at a time change an app."""

from __future__ import annotations

import abc
import time
from typing import final

from msgspec import Struct

from reactiform.errors import LockError, LockHolder
from reactiform.text import printable, quoted


@final
class AcquireRequest(Struct, frozen=True, kw_only=True):
    app: str
    holder: LockHolder


@final
class Lease(Struct, frozen=True, kw_only=True):
    """Proof of one acquisition."""

    app: str
    holder: LockHolder
    lock: str
    """The `address` of the lock that granted it."""
    token: str
    """Different for every acquisition, even under one holder id."""


@final
class HolderRequest(Struct, frozen=True, kw_only=True):
    app: str


@final
class UnlockRequest(Struct, frozen=True, kw_only=True):
    app: str
    lock_id: str


class Lock(abc.ABC):
    """The base class of locks. Apps do not share a lock, and a holder that dies does not keep it for ever."""

    @property
    @abc.abstractmethod
    def address(self) -> str:
        """Equal for two objects exactly if they are the same lock."""

    @abc.abstractmethod
    async def acquire(self, request: AcquireRequest) -> Lease:
        """Take the lock without waiting, or raise `LockError` with the reason `"held"` and the holder.

        A lock held under the same holder id is taken over, which ends the earlier lease.
        """

    @abc.abstractmethod
    async def release(self, request: Lease) -> None:
        """Give the lock up. For a lease that has ended, leave whoever holds the lock now alone."""

    @abc.abstractmethod
    async def holder(self, request: HolderRequest) -> LockHolder | None:
        """Who holds the lock now. This changes nothing."""

    @abc.abstractmethod
    async def unlock(self, request: UnlockRequest) -> None:
        """End the lease held under `lock_id`. Do nothing if the lock is free; raise `LockError` for another id."""


def held_error(app: str, holder: LockHolder) -> LockError:
    since = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(holder.since))
    who = printable(f"{holder.user}@{holder.host} (process {holder.pid}) for {holder.operation}")
    return LockError(
        f"App {quoted(app)} is locked by {who} since {since}, under the id {quoted(holder.id)}. "
        "Wait for it with lock_timeout=, or, if that run is surely over, pass the id to unlock().",
        reason="held",
        holder=holder,
    )


def lost_error(app: str, holder: LockHolder | None) -> LockError:
    return LockError(
        f"This run no longer holds the lock of app {quoted(app)}: it was released by id or taken over.",
        reason="lost",
        holder=holder,
    )
