"""`Blobs`: an app's named bytes in a backend, and who may change them.

A backend fences the leases of its own lock. For any other lock the fence is the version: a new holder *claims* the
state with an empty save before it uses what it has read, and no holder ever takes on a version that it did not write.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from reactiform.contracts.backend import AppendRequest, Backend, Loaded, LoadRequest, Saved, SaveRequest, conflict_error
from reactiform.contracts.lock import Lease, Lock
from reactiform.state import documents
from reactiform.values.errors import ReactiformError, StateError
from reactiform.values.text import printable, quoted
from reactiform.values.wording import spelled

T = TypeVar("T")

GUARD = "lock.json"
MOVE = "move.json"
_FORMAT = 1


class _Guard(Struct, frozen=True, forbid_unknown_fields=True):
    format: int
    lock: str


class Move(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """While a state has this mark, nothing but a move uses it."""

    format: int = _FORMAT
    side: Literal["source", "target"]
    other: str
    """The address of the other side."""
    lineage: str
    id: str
    """The same on both sides once the copy is verified."""


class Blobs:
    """To write, `hold` a lease and then `fetch`."""

    def __init__(self, backend: Backend, app: str) -> None:
        self.backend = backend
        self.app = app
        self.version: str | None = None
        self.names: frozenset[str] = frozenset()
        """As of the last fetch or save."""
        self.move: Move | None = None
        self.guard: str | None = None
        """The lock that writers must use, unless it is the backend's own."""
        self.lease: Lease | None = None
        self.lost: ReactiformError | None = None
        """Set once the lease is known to have ended, or a commit has failed. Nothing is written after that."""
        self.on_lost: Callable[[], None] | None = None
        self._lock = backend.lock
        self._has_version = False
        self._is_claimed = False
        self._writing = asyncio.Lock()
        self._unsent: dict[str, bytes] = {}
        self._unsent_error: StateError | None = None

    def hold(self, lock: Lock, lease: Lease | None) -> None:
        self._lock, self.lease, self.lost = lock, lease, None
        self.forget_version()

    def forget_version(self) -> None:
        """Have the next fetch accept the backend's version, as after a write whose reply was lost."""
        self._has_version = self._is_claimed = False

    def lose(self, error: ReactiformError) -> None:
        self.lost = error
        if self.on_lost:
            self.on_lost()

    @property
    def own_guard(self) -> str | None:
        """What `guard` is for a state that the held lease may change."""
        lease = self.lease
        return None if lease is None or lease.lock == self.backend.lock.address else lease.identity or lease.lock

    def guard_blob(self) -> dict[str, bytes]:
        return {} if self.own_guard is None else {GUARD: documents.encode(_Guard(_FORMAT, self.own_guard))}

    def where(self, what: str) -> str:
        return f"The {what} of app {quoted(self.app)} in {printable(self.backend.address)}"

    async def ask(self, call: Awaitable[T]) -> T:
        try:
            return await call
        except ReactiformError:
            raise
        except Exception as error:
            problem = f"{type(error).__name__}: {printable(str(error))}"
            raise StateError(f"{self.where('state')} cannot be reached: {problem}", retryable=True) from error

    async def peek(self, *names: str, offsets: Mapping[str, int] = {}) -> Loaded:
        """Read, whatever guards the state and wherever it has moved. A holder keeps the first version that it read."""
        marks = (MOVE, GUARD) if self.lease else (MOVE,)
        request = LoadRequest(app=self.app, names=names + marks, lease=self.lease, offsets=offsets)
        loaded = await self.ask(self.backend.load(request))
        self.move = self._mark(loaded, MOVE, Move)
        self.guard = guard.lock if (guard := self._mark(loaded, GUARD, _Guard)) else None
        if not self._has_version:
            self.version, self.names = loaded.version, frozenset(loaded.names)
            self._has_version = self.lease is not None
        return replace(loaded, blobs={name: loaded.blobs[name] for name in names if name in loaded.blobs})

    def _mark(self, loaded: Loaded, name: str, shape: type[T]) -> T | None:
        if name not in loaded.blobs:
            return None
        return documents.decode(loaded.blobs[name], shape, _FORMAT, self.where(name), "Put back a good copy.")

    async def fetch(self, *names: str) -> Loaded:
        if self.lease and not self._is_claimed:
            return await self.claim(*names)
        loaded = await self.peek(*names)
        self._refuse_moved()
        return loaded

    async def claim(self, *names: str, from_any_lock: bool = False) -> Loaded:
        """Fetch, and fence whoever held the lock before."""
        assert self.lease is not None
        while True:
            self._has_version = False
            loaded = await self.peek(*names)
            self._refuse_moved()
            if loaded.version is None or self.guard is self.own_guard is None:
                break
            is_guarded = self.guard == self.own_guard
            if not (is_guarded or from_any_lock):
                raise self._mixed_error()
            # Between the read and the save: a holder that is suspended from here on holds a version that is past.
            await self.ask(self._lock.renew(self.lease))
            try:
                await (self.save() if is_guarded else self.save(self.guard_blob(), delete=(GUARD,)))
                break
            except StateError:
                if (await self.peek()).version == loaded.version:
                    raise
        self._is_claimed = True
        return loaded

    def _refuse_moved(self) -> None:
        if self.move is None:
            return
        other = printable(self.move.other)
        if self.move.side == "target":
            problem = f"is a copy that a move from {other} has not finished. Repeat that move."
        elif self.names <= {MOVE}:
            problem = f"has moved to {other}. Use that backend."
        else:
            problem = f"has moved to {other}. Repeat that move to finish it, and then use that backend."
        raise StateError(f"{self.where('state')} {problem}")

    def _mixed_error(self) -> StateError:
        theirs, ours = (
            "the backend's own lock" if guard is None else f"the lock {printable(guard)}"
            for guard in (self.guard, self.own_guard)
        )
        return StateError(
            f"{self.where('state')} is guarded by {theirs}, and this workspace uses {ours}. Two locks would let two "
            "runs change it at once. Set the workspace's lock= to match, "
            f"or switch for everyone with {spelled('change_lock()')}."
        )

    async def save(
        self, put: Mapping[str, bytes] = {}, rename: Mapping[str, str] = {}, delete: Sequence[str] = ()
    ) -> None:
        """One atomic change, as `SaveRequest` describes it."""
        assert self.lease is not None
        if is_first := self.version is None:
            put = {**put, **self.guard_blob()}
        async with self._writing:
            request = SaveRequest(
                app=self.app, version=self.version, lease=self.lease, rename=rename, delete=tuple(delete), put=put
            )
            # Where there was no state there was nothing to claim, so only now can a later holder fence this one.
            await self._write(lambda: self.backend.save(request), confirm=is_first and self.own_guard is not None)
            self._unsent = {name: data for name, data in self._unsent.items() if name not in put}
        self.names = self.names.difference(rename).union(rename.values()).difference(delete).union(put)

    async def extend(self, name: str, data: bytes, *, can_wait: bool = False) -> None:
        """Add whole lines. Those that `can_wait` raise no `StateError`, and after one go with the next that are added.

        If any of them did get through, the version has moved on, and every later write fails.
        """
        assert self.lease is not None
        async with self._writing:
            data, is_again = self._unsent.get(name, b"") + data, name in self._unsent
            request = AppendRequest(app=self.app, version=self.version, lease=self.lease, name=name, data=data)
            try:
                if is_again and (await self.peek(name)).blobs.get(name, b"")[-1:] not in (b"", b"\n"):
                    raise self._unsent_error or conflict_error(self.app)
                await self._write(lambda: self.backend.append(request))
            except StateError as error:
                if not can_wait:
                    raise
                self._unsent[name], self._unsent_error = data, error
            else:
                self._unsent.pop(name, None)

    async def _write(self, write: Callable[[], Awaitable[Saved]], *, confirm: bool = False) -> None:
        assert self.lease is not None
        if self.lost:
            raise self.lost
        began = time.time()  # Not the monotonic clock, which stands still while a machine sleeps.
        try:
            self.version = (await self.ask(write())).version
        except StateError as error:
            if self.own_guard is not None:
                # A later holder's claim shows as a conflict, and the lock knows the cause.
                with contextlib.suppress(StateError):
                    await self.ask(self._lock.renew(self.lease))
            if self._unsent and self._unsent_error and not error.retryable:
                raise self._unsent_error from error  # It is the cause of this conflict.
            raise
        # A provider's call follows a commit, and after a slow write the lease may have run out.
        if confirm or (self.lease.duration and time.time() - began > self.lease.duration / 2):
            await self.ask(self._lock.renew(self.lease))
