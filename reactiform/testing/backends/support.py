"""What the parts of the suite share."""

from __future__ import annotations

import contextlib
import reprlib
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Mapping
from typing import Literal

import anyio
import anyio.lowlevel

from reactiform.contracts.backend import AppendRequest, Backend, Loaded, LoadRequest, SaveRequest
from reactiform.contracts.lock import AcquireRequest, HolderRequest, Lease
from reactiform.values.errors import LockError, LockHolder, StateError
from reactiform.values.urns import MAX_NAME_LENGTH

APP = "shop"
ODD_NAMES = (
    *("shop", "Shop", "SHOP", "shop ", " shop", "shop.", "shop/", "shop/a", "shop%2Fa", "shop\\a", "shop-a"),
    *(".", "..", "../up", "../../up", "/", "//", "/rooted", "a/../b", "b", "~", "-", "*", "?#&=+", "{a}", "%", "'\"<>"),
    *("\x00", "a\x00b", "a\nb", "a\r\nb", "\x1b[0m", "\ufeff", "caf\u00e9", "cafe\u0301", "商店", "متجر", "\U0001f6d2"),
    *("con", "NUL", "com1.json", "c:", "head.json", "lock", ".locks", "000001-state.json"),
    *("x" * MAX_NAME_LENGTH, "x" * (MAX_NAME_LENGTH - 1) + "y", "\U0001f6d2" * MAX_NAME_LENGTH),
)


def same(actual: object, expected: object, what: str) -> None:
    assert actual == expected, f"{what}: expected {reprlib.repr(expected)}, got {reprlib.repr(actual)}"


def holder_called(lock_id: str) -> LockHolder:
    return LockHolder(id=lock_id, operation="deploy", user="zoë", host="build-1", pid=4242, since=1_700_000_000.25)


def foreign_lease(app: str) -> Lease:
    return Lease(app=app, holder=holder_called("foreign"), lock="conformance:another-lock", token=uuid.uuid4().hex)


@contextlib.contextmanager
def state_error(what: str) -> Iterator[None]:
    try:
        yield
    except StateError:
        return
    raise AssertionError(f"{what} must raise StateError")


@contextlib.contextmanager
def lock_error(what: str, reason: Literal["held", "lost"], holder: LockHolder | None = None) -> Iterator[None]:
    try:
        yield
    except LockError as error:
        same(error.reason, reason, f"the reason for refusing {what}")
        if holder is not None:
            same(error.holder, holder, f"the holder named in refusing {what}")
        return
    raise AssertionError(f"{what} must raise LockError")


async def together(jobs: Iterable[Callable[[], Coroutine[object, object, None]]]) -> None:
    try:
        async with anyio.create_task_group() as group:
            for job in jobs:
                group.start_soon(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors


async def view_of(backend: Backend, app: str = APP) -> Loaded:
    names = (await backend.load(LoadRequest(app=app))).names
    return await backend.load(LoadRequest(app=app, names=names))


async def expect(backend: Backend, content: Mapping[str, bytes], what: str, app: str = APP) -> None:
    loaded = await view_of(backend, app)
    same(loaded.names, tuple(sorted(content)), f"the names {what}")
    same(dict(loaded.blobs), content, f"the content {what}")


async def expect_holder(backend: Backend, lock_id: str | None, what: str, app: str = APP) -> None:
    holder = await backend.lock.holder(HolderRequest(app=app))
    same(holder, None if lock_id is None else holder_called(lock_id), f"the holder {what}")


class Writer:
    """Writes as the engine does: it loads under its lease, then passes each version on to the next change."""

    def __init__(self, backend: Backend, lease: Lease, version: str | None) -> None:
        self.backend = backend
        self.lease = lease
        self.version = version

    @classmethod
    async def under(cls, backend: Backend, lease: Lease) -> Writer:
        return cls(backend, lease, (await backend.load(LoadRequest(app=lease.app, lease=lease))).version)

    def at(self, version: str | None) -> Writer:
        return Writer(self.backend, self.lease, version)

    async def save(
        self, put: Mapping[str, bytes] = {}, *, rename: Mapping[str, str] = {}, delete: tuple[str, ...] = ()
    ) -> str:
        request = SaveRequest(
            app=self.lease.app, version=self.version, lease=self.lease, rename=rename, delete=delete, put=put
        )
        self.version = (await self.backend.save(request)).version
        return self.version

    async def append(self, name: str, data: bytes) -> str:
        request = AppendRequest(app=self.lease.app, version=self.version, lease=self.lease, name=name, data=data)
        self.version = (await self.backend.append(request)).version
        return self.version


@contextlib.asynccontextmanager
async def locked(backend: Backend, lock_id: str = "first", app: str = APP) -> AsyncIterator[Writer]:
    lease = await backend.lock.acquire(AcquireRequest(app=app, holder=holder_called(lock_id)))
    try:
        yield await Writer.under(backend, lease)
    finally:
        await backend.lock.release(lease)


async def expect_fenced(writer: Writer, what: str) -> None:
    before = await view_of(writer.backend)
    # The current version must not let an ended lease through, and an old one must not hide that it has ended.
    for version in (before.version, writer.version):
        with lock_error(f"a save {what}", "lost"):
            await writer.at(version).save({"log": b"fenced"})
        with lock_error(f"an append {what}", "lost"):
            await writer.at(version).append("log", b"fenced")
    same(await view_of(writer.backend), before, f"the state after writes {what}")


class Suite:
    many = 1010
    """How many names and apps to list. It is more than one page of S3's listings."""
    rounds = 25
    """How long the races go on."""

    def reopen(self, backend: Backend) -> Backend:
        """Override this to give a second object on the same store, such as another process would have."""
        return backend
