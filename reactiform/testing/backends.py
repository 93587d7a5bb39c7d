"""Tests that every backend, with its lock, must pass."""

from __future__ import annotations

import contextlib
import reprlib
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Mapping
from functools import partial
from typing import Literal

import anyio
import anyio.lowlevel

from reactiform.contracts.backend import AppendRequest, AppsRequest, Backend, Loaded, LoadRequest, SaveRequest
from reactiform.contracts.lock import AcquireRequest, HolderRequest, Lease, UnlockRequest
from reactiform.errors import LockError, LockHolder, StateError
from reactiform.urns import MAX_NAME_LENGTH

_APP = "shop"
_ODD_NAMES = (
    *("shop", "Shop", "SHOP", "shop ", " shop", "shop.", "shop/", "shop/a", "shop%2Fa", "shop\\a", "shop-a"),
    *(".", "..", "../up", "../../up", "/", "//", "/rooted", "a/../b", "b", "~", "-", "*", "?#&=+", "{a}", "%", "'\"<>"),
    *("\x00", "a\x00b", "a\nb", "a\r\nb", "\x1b[0m", "\ufeff", "caf\u00e9", "cafe\u0301", "商店", "متجر", "\U0001f6d2"),
    *("con", "NUL", "com1.json", "c:", "head.json", "lock", ".locks", "000001-state.json"),
    *("x" * MAX_NAME_LENGTH, "x" * (MAX_NAME_LENGTH - 1) + "y", "\U0001f6d2" * MAX_NAME_LENGTH),
)


def _same(actual: object, expected: object, what: str) -> None:
    assert actual == expected, f"{what}: expected {reprlib.repr(expected)}, got {reprlib.repr(actual)}"


def _holder(lock_id: str) -> LockHolder:
    return LockHolder(id=lock_id, operation="deploy", user="zoë", host="build-1", pid=4242, since=1_700_000_000.25)


def _foreign_lease(app: str) -> Lease:
    return Lease(app=app, holder=_holder("foreign"), lock="conformance:another-lock", token=uuid.uuid4().hex)


@contextlib.contextmanager
def _state_error(what: str) -> Iterator[None]:
    try:
        yield
    except StateError:
        return
    raise AssertionError(f"{what} must raise StateError")


@contextlib.contextmanager
def _lock_error(what: str, reason: Literal["held", "lost"], holder: LockHolder | None = None) -> Iterator[None]:
    try:
        yield
    except LockError as error:
        _same(error.reason, reason, f"the reason for refusing {what}")
        if holder is not None:
            _same(error.holder, holder, f"the holder named in refusing {what}")
        return
    raise AssertionError(f"{what} must raise LockError")


async def _together(jobs: Iterable[Callable[[], Coroutine[object, object, None]]]) -> None:
    try:
        async with anyio.create_task_group() as group:
            for job in jobs:
                group.start_soon(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors


async def _view(backend: Backend, app: str = _APP) -> Loaded:
    names = (await backend.load(LoadRequest(app=app))).names
    return await backend.load(LoadRequest(app=app, names=names))


async def _expect(backend: Backend, content: Mapping[str, bytes], what: str, app: str = _APP) -> None:
    loaded = await _view(backend, app)
    _same(loaded.names, tuple(sorted(content)), f"the names {what}")
    _same(dict(loaded.blobs), content, f"the content {what}")


async def _expect_holder(backend: Backend, lock_id: str | None, what: str, app: str = _APP) -> None:
    holder = await backend.lock.holder(HolderRequest(app=app))
    _same(holder, None if lock_id is None else _holder(lock_id), f"the holder {what}")


class _Writer:
    """Writes as the engine does: it loads under its lease, then passes each version on to the next change."""

    def __init__(self, backend: Backend, lease: Lease, version: str | None) -> None:
        self.backend = backend
        self.lease = lease
        self.version = version

    @classmethod
    async def under(cls, backend: Backend, lease: Lease) -> _Writer:
        return cls(backend, lease, (await backend.load(LoadRequest(app=lease.app, lease=lease))).version)

    def at(self, version: str | None) -> _Writer:
        return _Writer(self.backend, self.lease, version)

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
async def _locked(backend: Backend, lock_id: str = "first", app: str = _APP) -> AsyncIterator[_Writer]:
    lease = await backend.lock.acquire(AcquireRequest(app=app, holder=_holder(lock_id)))
    try:
        yield await _Writer.under(backend, lease)
    finally:
        await backend.lock.release(lease)


async def _expect_fenced(writer: _Writer, what: str) -> None:
    before = await _view(writer.backend)
    # The current version must not let an ended lease through, and an old one must not hide that it has ended.
    for version in (before.version, writer.version):
        with _lock_error(f"a save {what}", "lost"):
            await writer.at(version).save({"log": b"fenced"})
        with _lock_error(f"an append {what}", "lost"):
            await writer.at(version).append("log", b"fenced")
    _same(await _view(writer.backend), before, f"the state after writes {what}")


class BackendConformance:
    """Subclass this in a pytest module that runs async tests on asyncio, and give it a fixture called `backend`:

        class TestMyBackend(BackendConformance):
            @pytest.fixture
            def backend(self, tmp_path):
                return MyBackend(tmp_path)

    Each test needs an empty store. What takes a crash to show is left to the backend's own tests: that changes are
    durable, that a dead holder's lock ends, and that damage is an error.
    """

    many = 1010
    """How many names and apps to list. It is more than one page of S3's listings."""

    def reopen(self, backend: Backend) -> Backend:
        """Override this to give a second object on the same store, such as another process would have."""
        return backend

    async def test_one_store_has_one_address(self, backend: Backend) -> None:
        other = self.reopen(backend)
        assert backend.address, "the backend's address is empty"
        assert backend.lock.address, "the lock's address is empty"
        _same(other.address, backend.address, "the address of a second object")
        _same(other.lock.address, backend.lock.address, "the lock's address of a second object")

    async def test_nothing_is_there_until_the_first_save(self, backend: Backend) -> None:
        async def expect_nothing(when: str) -> None:
            loaded = await backend.load(LoadRequest(app=_APP, names=("state",)))
            _same((loaded.version, loaded.names, dict(loaded.blobs)), (None, (), {}), f"a load {when}")
            _same((await backend.apps(AppsRequest())).names, (), f"the apps {when}")

        await expect_nothing("in an empty store")
        async with _locked(backend) as writer:
            _same(writer.version, None, "the version loaded under the first lease")
            await expect_nothing("under the first lease")
        await expect_nothing("after a lease that saved nothing")

    async def test_bytes_come_back_exactly(self, backend: Backend) -> None:
        content = {"empty": b"", "every": bytes(range(256)), "text": b"\xef\xbb\xbfa\r\nb\n", "big": b"abc" * 2**20}
        async with _locked(backend) as writer:
            await writer.save(content)
        await _expect(self.reopen(backend), content, "after a save")

    async def test_load_lists_every_name_and_reads_those_asked_for(self, backend: Backend) -> None:
        async with _locked(backend) as writer:
            version = await writer.save({"c": b"3", "a": b"1", "b": b"2"})
            for names, blobs in ((), {}), (("b", "absent"), {"b": b"2"}):
                loaded = await self.reopen(backend).load(LoadRequest(app=_APP, names=names))
                _same(loaded.version, version, "the version of a load")
                _same(loaded.names, ("a", "b", "c"), "the names of a load")
                _same(dict(loaded.blobs), blobs, "the blobs of a load")

    async def test_readers_leave_the_writer_and_the_lock_alone(self, backend: Backend) -> None:
        other = self.reopen(backend)
        async with _locked(backend) as writer:
            await writer.save({"log": b"1"})
            await _expect(other, {"log": b"1"}, "while the app is locked")
            await other.apps(AppsRequest())
            await _expect_holder(other, "first", "after reads")
            await writer.append("log", b"2")
        before = await _view(other)
        await _expect_holder(other, None, "after reading a free app")
        _same(await _view(other), before, "a second load")

    async def test_save_renames_then_deletes_then_puts(self, backend: Backend) -> None:
        async with _locked(backend) as writer:
            await writer.save({name: name.encode() for name in "abcdef"})
            await writer.save(
                {"a": b"new a", "d": b"new d", "z": b"new z"},
                rename={"a": "old a", "b": "y", "c": "z"},
                delete=("y", "d", "e", "absent"),
            )
        expected = {"old a": b"a", "a": b"new a", "d": b"new d", "f": b"f", "z": b"new z"}
        await _expect(self.reopen(backend), expected, "after a rename, a delete and a put in one save")

    async def test_rename_and_put_replace_what_exists(self, backend: Backend) -> None:
        async with _locked(backend) as writer:
            await writer.save({"a": b"1", "b": b"longer", "c": b"longer"})
            await writer.save({"c": b"3"}, rename={"a": "b"})
        await _expect(backend, {"b": b"1", "c": b"3"}, "after replacing")

    async def test_a_name_that_is_absent_cannot_be_renamed_or_appended_to(self, backend: Backend) -> None:
        async with _locked(backend) as writer:
            with _state_error("an append before the first save"):
                await writer.append("absent", b"x")
            await writer.save({"a": b"1"})
            with _state_error("renaming an absent name"):
                await writer.save({"b": b"2"}, rename={"absent": "c"}, delete=("a",))
            with _state_error("appending to an absent name"):
                await writer.append("absent", b"x")
            await writer.append("a", b"2")
        await _expect(backend, {"a": b"12"}, "after refused changes")

    async def test_an_app_without_names_still_exists(self, backend: Backend) -> None:
        async with _locked(backend) as writer:
            await writer.save({"a": b"1"})
            version = await writer.save(delete=("a",))
            loaded = await _view(backend)
            _same((loaded.version, loaded.names), (version, ()), "an emptied app")
        async with _locked(backend, app="blank") as writer:
            await writer.save()
        _same((await backend.apps(AppsRequest())).names, ("blank", _APP), "the apps")

    async def test_appends_add_up_across_names_saves_and_leases(self, backend: Backend) -> None:
        async with _locked(backend) as writer:
            await writer.save({"a": b"", "b": b"0"})
            for name, data in ("a", b"1"), ("a", b"2"), ("b", b"3"), ("a", b""), ("a", b"\r\n\x00"):
                version = await writer.append(name, data)
                for names in (), ("a",), ("b",):
                    loaded = await self.reopen(backend).load(LoadRequest(app=_APP, names=names))
                    _same(loaded.version, version, "the version loaded after an append")
            await writer.save({"a": b"new"}, rename={"a": "c"})
            await writer.append("a", b"4")
        async with _locked(self.reopen(backend), "second") as writer:
            await writer.append("a", b"5")
            await writer.append("c", b"6")
        await _expect(backend, {"a": b"new45", "b": b"03", "c": b"12\r\n\x006"}, "after appends")

    async def test_a_loaded_view_does_not_change_afterwards(self, backend: Backend) -> None:
        async with _locked(backend) as writer:
            await writer.save({"log": b"1"})
            loaded = await _view(backend)
            await writer.append("log", b"2")
            await writer.save({"other": b""})
        _same(dict(loaded.blobs), {"log": b"1"}, "an earlier view")

    async def test_a_version_never_comes_back(self, backend: Backend) -> None:
        versions: list[str] = []
        for _ in range(3):
            async with _locked(self.reopen(backend)) as writer:
                versions.append(await writer.save({"log": b""}))
                versions.append(await writer.save({"log": b""}))
                versions.append(await writer.save())
                versions.append(await writer.append("log", b"x"))
                versions.append(await writer.append("log", b""))
                versions.append(await writer.save(delete=("log",)))
        _same(len(set(versions)), len(versions), "the number of different versions")

    async def test_a_wrong_version_changes_nothing(self, backend: Backend) -> None:
        async with _locked(backend) as writer:
            with _state_error("a first save that expects a version"):
                await writer.at("unheard-of").save({"log": b"wrong"})
            _same((await _view(backend)).version, None, "the version after a refused first save")
            wrong = [None, "unheard-of", await writer.save({"log": b"1"}), await writer.append("log", b"2")]
            await writer.append("log", b"3")
            for version in wrong:
                with _state_error(f"a save at the wrong version {version!r}"):
                    await writer.at(version).save({"other": b"wrong"}, delete=("log",))
                with _state_error(f"an append at the wrong version {version!r}"):
                    await writer.at(version).append("log", b"wrong")
            await writer.append("log", b"4")
        await _expect(backend, {"log": b"1234"}, "after conflicts")

    async def test_a_lease_of_another_lock_is_checked_by_version_alone(self, backend: Backend) -> None:
        writer = await _Writer.under(backend, _foreign_lease(_APP))
        first = await writer.save({"log": b"1"})
        await writer.append("log", b"2")
        with _state_error("a save at an old version"):
            await writer.at(first).save({"log": b"wrong"})
        with _state_error("an append at an old version"):
            await writer.at(first).append("log", b"wrong")
        await _expect(backend, {"log": b"12"}, "under a lease of another lock")

    async def test_one_of_many_writes_at_one_version_wins(self, backend: Backend) -> None:
        winners: list[bytes] = []

        async def race(writer: _Writer, data: bytes, appending: bool) -> None:
            with contextlib.suppress(StateError):
                await (writer.append("log", data) if appending else writer.save({"log": data}))
                winners.append(data)

        for number, appending in enumerate((False, True, False, True)):
            async with _locked(backend, app=f"race-{number}") as writer:
                if number > 0:
                    await writer.save({"log": b""})
                winners.clear()
                await _together(partial(race, writer.at(writer.version), b"%d" % n, appending) for n in range(8))
                _same(len(winners), 1, "the number of racing writes that succeeded")
                await _expect(backend, {"log": winners[0]}, "after a race", writer.lease.app)

    async def test_readers_never_see_half_of_a_save(self, backend: Backend) -> None:
        rounds = 25
        entries = b"first\nsecond\n"
        states: dict[str | None, dict[str, bytes]] = {}
        views: list[Loaded] = []
        finished = False

        def snapshot(number: int) -> bytes:
            return b"%03d" % number * 10_000

        async def write(writer: _Writer) -> None:
            nonlocal finished
            for number in range(1, rounds + 1):
                state = {"state": snapshot(number), "log": b"%03d" % number, f"old/{number}": snapshot(number - 1)}
                put = {name: state[name] for name in ("state", "log")}
                await writer.save(put, rename={"state": f"old/{number}"}, delete=(f"old/{number - 1}",))
                states[writer.version] = state
                for entry in entries.splitlines(keepends=True):
                    await anyio.lowlevel.checkpoint()
                    state = {**state, "log": state["log"] + entry}
                    states[await writer.append("log", entry)] = state
                await anyio.lowlevel.checkpoint()
            finished = True

        async def read(reader: Backend) -> None:
            names = ("state", "log", *(f"old/{number}" for number in range(rounds + 1)))
            while not finished:
                view = await reader.load(LoadRequest(app=_APP, names=names))
                number = int(view.blobs.get("state", b"999")[:3] or b"999")
                _same(view.names, ("log", f"old/{number}", "state"), "the names seen during saves")
                _same(view.blobs.get("state"), snapshot(number), "what was put, seen during saves")
                _same(view.blobs.get(f"old/{number}"), snapshot(number - 1), "what was renamed, seen during saves")
                log = view.blobs.get("log", b"")
                _same(log, (b"%03d" % number + entries)[: max(len(log), 3)], "what was appended, seen during saves")
                if not views or views[-1] != view:
                    views.append(view)
                await anyio.lowlevel.checkpoint()

        async with _locked(backend) as writer:
            await writer.save({"state": snapshot(0), "log": b"000", "old/0": snapshot(-1)})
            await _together([*(partial(read, self.reopen(backend)) for _ in range(3)), partial(write, writer)])
        for view in views:
            # A version that the writer never got belongs to a part of an append.
            if view.version in states:
                _same(dict(view.blobs), states[view.version], f"the content seen at version {view.version!r}")

    async def test_any_text_names_an_app(self, backend: Backend) -> None:
        async with contextlib.AsyncExitStack() as stack:
            for number, app in enumerate(_ODD_NAMES):
                writer = await stack.enter_async_context(_locked(backend, f"id-{number}", app))
                _same(writer.version, None, f"the version of the new app {app!r}")
                await writer.save({"log": b"%d" % number})
                await writer.append("log", b"!")
            other = self.reopen(backend)
            for number, app in enumerate(_ODD_NAMES):
                await _expect(other, {"log": b"%d!" % number}, f"of app {app!r}", app)
                await _expect_holder(other, f"id-{number}", f"of app {app!r}", app)
        for prefix in "", "shop", "shop/", "S", "..", "%", "*", "caf\u00e9", "商", "x" * 999, "absent":
            expected = tuple(sorted(app for app in _ODD_NAMES if app.startswith(prefix)))
            _same((await other.apps(AppsRequest(prefix=prefix))).names, expected, f"the apps under {prefix!r}")

    async def test_any_text_names_a_blob(self, backend: Backend) -> None:
        content = {name: b"%d" % number for number, name in enumerate(_ODD_NAMES)}
        async with _locked(backend) as writer:
            await writer.save(content)
            await _expect(backend, content, "after saving odd names")
            for name in content:
                await writer.append(name, b"!")
            await _expect(self.reopen(backend), {name: data + b"!" for name, data in content.items()}, "of odd names")
            await writer.save(delete=_ODD_NAMES[1:])
        await _expect(backend, {_ODD_NAMES[0]: b"0!"}, "after deleting odd names")

    async def test_many_names(self, backend: Backend) -> None:
        content = {f"history/{number}.json": b"%d" % number for number in range(self.many)}
        async with _locked(backend) as writer:
            await writer.save(content)
        await _expect(self.reopen(backend), content, "of many names")

    async def test_many_apps(self, backend: Backend) -> None:
        apps = [f"app-{number}" for number in range(self.many)]

        async def save(share: list[str]) -> None:
            for app in share:
                await (await _Writer.under(backend, _foreign_lease(app))).save()

        await _together(partial(save, apps[start::8]) for start in range(8))
        _same((await self.reopen(backend).apps(AppsRequest())).names, tuple(sorted(apps)), "many apps")

    async def test_a_lease_says_who_holds_what(self, backend: Backend) -> None:
        tokens = set()
        for _ in range(3):
            await _expect_holder(backend, None, "of a free lock")
            async with _locked(backend) as writer:
                lease = writer.lease
                _same((lease.app, lease.holder, lease.lock), (_APP, _holder("first"), backend.lock.address), "a lease")
                await _expect_holder(self.reopen(backend), "first", "of a held lock")
                tokens.add(lease.token)
        _same(len(tokens), 3, "the number of different tokens")

    async def test_a_held_lock_refuses_and_names_its_holder(self, backend: Backend) -> None:
        async with _locked(backend) as writer:
            for rival in backend, self.reopen(backend):
                with _lock_error("acquiring a held lock", "held", _holder("first")):
                    await rival.lock.acquire(AcquireRequest(app=_APP, holder=_holder("second")))
            await writer.save({"log": b""})
        async with _locked(self.reopen(backend), "second"):
            await _expect_holder(backend, "second", "after a release")

    async def test_apps_do_not_share_a_lock(self, backend: Backend) -> None:
        async with _locked(backend) as writer:
            for lock_id in "first", "second":
                async with _locked(backend, lock_id, "blog") as other:
                    await other.save({"log": b"blog"})
            await _expect_holder(backend, "first", "after another app was locked and released")
            await writer.save({"log": b"shop"})

    async def test_one_of_many_acquisitions_wins(self, backend: Backend) -> None:
        leases: list[Lease] = []

        async def race(rival: Backend, lock_id: str) -> None:
            with contextlib.suppress(LockError):
                leases.append(await rival.lock.acquire(AcquireRequest(app=_APP, holder=_holder(lock_id))))

        for _ in range(5):
            rivals = {f"id-{number}": self.reopen(backend) for number in range(8)}
            leases.clear()
            try:
                await _together(partial(race, rival, lock_id) for lock_id, rival in rivals.items())
                _same(len(leases), 1, "the number of racing acquisitions that succeeded")
                await _expect_holder(backend, leases[0].holder.id, "after a race")
            finally:
                for lease in leases:
                    await rivals[lease.holder.id].lock.release(lease)

    async def test_a_released_lease_is_fenced(self, backend: Backend) -> None:
        async with _locked(backend) as earlier:
            await earlier.save({"log": b"1"})
        await _expect_fenced(earlier, "under a released lease")
        async with _locked(self.reopen(backend), "second") as later:
            await backend.lock.release(earlier.lease)
            await _expect_holder(backend, "second", "after an old lease was released again")
            await later.append("log", b"2")

    async def test_the_same_id_takes_over_and_fences_the_earlier_lease(self, backend: Backend) -> None:
        async with _locked(backend) as earlier:
            await earlier.save({"log": b"1"})
            async with _locked(self.reopen(backend)) as later:
                assert later.lease.token != earlier.lease.token, "a takeover must give a new token"
                await _expect_fenced(earlier, "after a takeover")
                await later.append("log", b"2")
                await _expect_fenced(earlier, "after the new holder wrote")
                await backend.lock.release(earlier.lease)
                await _expect_holder(backend, "first", "after the earlier lease was released")
                await later.append("log", b"3")
        await _expect(backend, {"log": b"123"}, "after a takeover")

    async def test_no_write_lands_after_a_takeover(self, backend: Backend) -> None:
        acknowledged = bytearray()

        async def keep_writing(writer: _Writer) -> None:
            with _lock_error("a write during a takeover", "lost"):
                while not taken.is_set():
                    await writer.append("log", b"a")
                    acknowledged.extend(b"a")
                    await anyio.lowlevel.checkpoint()
                await writer.append("log", b"late")

        async def take_over() -> None:
            async with _locked(self.reopen(backend)) as later:
                taken.set()
                await later.append("log", b"b")

        for _ in range(10):
            taken = anyio.Event()
            acknowledged.clear()
            async with _locked(backend) as earlier:
                await earlier.save({"log": b""})
                await _together([partial(keep_writing, earlier), take_over])
            await _expect(backend, {"log": bytes(acknowledged) + b"b"}, "after a takeover in mid-write")

    async def test_unlock_ends_the_lease_of_that_id(self, backend: Backend) -> None:
        other = self.reopen(backend)
        async with _locked(backend) as earlier:
            await earlier.save({"log": b"1"})
            await other.lock.unlock(UnlockRequest(app=_APP, lock_id="first"))
            await _expect_holder(backend, None, "after unlock")
            await _expect_fenced(earlier, "after unlock")
            async with _locked(other, "second") as later:
                await backend.lock.release(earlier.lease)
                await _expect_holder(backend, "second", "after the unlocked lease was released")
                await later.append("log", b"2")

    async def test_unlock_refuses_another_id_and_passes_over_a_free_lock(self, backend: Backend) -> None:
        request = UnlockRequest(app=_APP, lock_id="second")
        await backend.lock.unlock(request)
        async with _locked(backend) as writer:
            with _lock_error("unlock under another id", "held", _holder("first")):
                await self.reopen(backend).lock.unlock(request)
            await writer.save({"log": b""})
        await backend.lock.unlock(request)
        await _expect_holder(backend, None, "after unlocking a free lock")
