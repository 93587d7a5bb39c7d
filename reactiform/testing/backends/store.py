"""What a backend keeps, and how it changes."""

from __future__ import annotations

import contextlib
from functools import partial

import anyio
import anyio.lowlevel

from reactiform.contracts.backend import AppsRequest, Backend, Loaded, LoadRequest
from reactiform.testing.backends.support import (
    APP,
    ODD_NAMES,
    Suite,
    Writer,
    expect,
    expect_holder,
    foreign_lease,
    locked,
    same,
    state_error,
    together,
    view_of,
)
from reactiform.values.errors import StateError


class StoreTests(Suite):
    async def test_one_store_has_one_address(self, backend: Backend) -> None:
        other = self.reopen(backend)
        assert backend.address, "the backend's address is empty"
        assert backend.lock.address, "the lock's address is empty"
        same(other.address, backend.address, "the address of a second object")
        same(other.lock.address, backend.lock.address, "the lock's address of a second object")

    async def test_nothing_is_there_until_the_first_save(self, backend: Backend) -> None:
        async def expect_nothing(when: str) -> None:
            loaded = await backend.load(LoadRequest(app=APP, names=("state",)))
            same((loaded.version, loaded.names, dict(loaded.blobs)), (None, (), {}), f"a load {when}")
            same((await backend.apps(AppsRequest())).names, (), f"the apps {when}")

        await expect_nothing("in an empty store")
        async with locked(backend) as writer:
            same(writer.version, None, "the version loaded under the first lease")
            await expect_nothing("under the first lease")
        await expect_nothing("after a lease that saved nothing")

    async def test_bytes_come_back_exactly(self, backend: Backend) -> None:
        content = {"empty": b"", "every": bytes(range(256)), "text": b"\xef\xbb\xbfa\r\nb\n", "big": b"abc" * 2**20}
        async with locked(backend) as writer:
            await writer.save(content)
        await expect(self.reopen(backend), content, "after a save")

    async def test_load_lists_every_name_and_reads_those_asked_for(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            version = await writer.save({"c": b"3", "a": b"1", "b": b"2"})
            for names, blobs in ((), {}), (("b", "absent"), {"b": b"2"}):
                loaded = await self.reopen(backend).load(LoadRequest(app=APP, names=names))
                same(loaded.version, version, "the version of a load")
                same(loaded.names, ("a", "b", "c"), "the names of a load")
                same(dict(loaded.blobs), blobs, "the blobs of a load")

    async def test_readers_leave_the_writer_and_the_lock_alone(self, backend: Backend) -> None:
        other = self.reopen(backend)
        async with locked(backend) as writer:
            await writer.save({"log": b"1"})
            await expect(other, {"log": b"1"}, "while the app is locked")
            await other.apps(AppsRequest())
            await expect_holder(other, "first", "after reads")
            await writer.append("log", b"2")
        before = await view_of(other)
        await expect_holder(other, None, "after reading a free app")
        same(await view_of(other), before, "a second load")

    async def test_save_renames_then_deletes_then_puts(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            await writer.save({name: name.encode() for name in "abcdef"})
            await writer.save(
                {"a": b"new a", "d": b"new d", "z": b"new z"},
                rename={"a": "old a", "b": "y", "c": "z"},
                delete=("y", "d", "e", "absent"),
            )
        expected = {"old a": b"a", "a": b"new a", "d": b"new d", "f": b"f", "z": b"new z"}
        await expect(self.reopen(backend), expected, "after a rename, a delete and a put in one save")

    async def test_rename_and_put_replace_what_exists(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            await writer.save({"a": b"1", "b": b"longer", "c": b"longer"})
            await writer.save({"c": b"3"}, rename={"a": "b"})
        await expect(backend, {"b": b"1", "c": b"3"}, "after replacing")

    async def test_a_name_that_is_absent_cannot_be_renamed_or_appended_to(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            with state_error("an append before the first save"):
                await writer.append("absent", b"x")
            await writer.save({"a": b"1"})
            with state_error("renaming an absent name"):
                await writer.save({"b": b"2"}, rename={"absent": "c"}, delete=("a",))
            with state_error("appending to an absent name"):
                await writer.append("absent", b"x")
            await writer.append("a", b"2")
        await expect(backend, {"a": b"12"}, "after refused changes")

    async def test_an_app_without_names_still_exists(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            await writer.save({"a": b"1"})
            version = await writer.save(delete=("a",))
            loaded = await view_of(backend)
            same((loaded.version, loaded.names), (version, ()), "an emptied app")
        async with locked(backend, app="blank") as writer:
            await writer.save()
        same((await backend.apps(AppsRequest())).names, ("blank", APP), "the apps")

    async def test_appends_add_up_across_names_saves_and_leases(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            await writer.save({"a": b"", "b": b"0"})
            for name, data in ("a", b"1"), ("a", b"2"), ("b", b"3"), ("a", b""), ("a", b"\r\n\x00"):
                version = await writer.append(name, data)
                for names in (), ("a",), ("b",):
                    loaded = await self.reopen(backend).load(LoadRequest(app=APP, names=names))
                    same(loaded.version, version, "the version loaded after an append")
            await writer.save({"a": b"new"}, rename={"a": "c"})
            await writer.append("a", b"4")
        async with locked(self.reopen(backend), "second") as writer:
            await writer.append("a", b"5")
            await writer.append("c", b"6")
        await expect(backend, {"a": b"new45", "b": b"03", "c": b"12\r\n\x006"}, "after appends")

    async def test_a_loaded_view_does_not_change_afterwards(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            await writer.save({"log": b"1"})
            loaded = await view_of(backend)
            await writer.append("log", b"2")
            await writer.save({"other": b""})
        same(dict(loaded.blobs), {"log": b"1"}, "an earlier view")

    async def test_a_version_never_comes_back(self, backend: Backend) -> None:
        versions: list[str] = []
        for _ in range(3):
            async with locked(self.reopen(backend)) as writer:
                versions.append(await writer.save({"log": b""}))
                versions.append(await writer.save({"log": b""}))
                versions.append(await writer.save())
                versions.append(await writer.append("log", b"x"))
                versions.append(await writer.append("log", b""))
                versions.append(await writer.save(delete=("log",)))
        same(len(set(versions)), len(versions), "the number of different versions")

    async def test_a_wrong_version_changes_nothing(self, backend: Backend) -> None:
        async with locked(backend) as writer:
            with state_error("a first save that expects a version"):
                await writer.at("unheard-of").save({"log": b"wrong"})
            same((await view_of(backend)).version, None, "the version after a refused first save")
            wrong = [None, "unheard-of", await writer.save({"log": b"1"}), await writer.append("log", b"2")]
            await writer.append("log", b"3")
            for version in wrong:
                with state_error(f"a save at the wrong version {version!r}"):
                    await writer.at(version).save({"other": b"wrong"}, delete=("log",))
                with state_error(f"an append at the wrong version {version!r}"):
                    await writer.at(version).append("log", b"wrong")
            await writer.append("log", b"4")
        await expect(backend, {"log": b"1234"}, "after conflicts")

    async def test_a_lease_of_another_lock_is_checked_by_version_alone(self, backend: Backend) -> None:
        writer = await Writer.under(backend, foreign_lease(APP))
        first = await writer.save({"log": b"1"})
        await writer.append("log", b"2")
        with state_error("a save at an old version"):
            await writer.at(first).save({"log": b"wrong"})
        with state_error("an append at an old version"):
            await writer.at(first).append("log", b"wrong")
        await expect(backend, {"log": b"12"}, "under a lease of another lock")

    async def test_one_of_many_writes_at_one_version_wins(self, backend: Backend) -> None:
        winners: list[bytes] = []

        async def race(writer: Writer, data: bytes, appending: bool) -> None:
            with contextlib.suppress(StateError):
                await (writer.append("log", data) if appending else writer.save({"log": data}))
                winners.append(data)

        for number, appending in enumerate((False, True, False, True)):
            async with locked(backend, app=f"race-{number}") as writer:
                if number > 0:
                    await writer.save({"log": b""})
                winners.clear()
                await together(partial(race, writer.at(writer.version), b"%d" % n, appending) for n in range(8))
                same(len(winners), 1, "the number of racing writes that succeeded")
                await expect(backend, {"log": winners[0]}, "after a race", writer.lease.app)

    async def test_readers_never_see_half_of_a_save(self, backend: Backend) -> None:
        rounds = self.rounds
        entries = b"first\nsecond\n"
        states: dict[str | None, dict[str, bytes]] = {}
        views: list[Loaded] = []
        finished = False

        def snapshot(number: int) -> bytes:
            return b"%03d" % number * 10_000

        async def write(writer: Writer) -> None:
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
                view = await reader.load(LoadRequest(app=APP, names=names))
                number = int(view.blobs.get("state", b"999")[:3] or b"999")
                same(view.names, ("log", f"old/{number}", "state"), "the names seen during saves")
                same(view.blobs.get("state"), snapshot(number), "what was put, seen during saves")
                same(view.blobs.get(f"old/{number}"), snapshot(number - 1), "what was renamed, seen during saves")
                log = view.blobs.get("log", b"")
                same(log, (b"%03d" % number + entries)[: max(len(log), 3)], "what was appended, seen during saves")
                if not views or views[-1] != view:
                    views.append(view)
                await anyio.lowlevel.checkpoint()

        async with locked(backend) as writer:
            await writer.save({"state": snapshot(0), "log": b"000", "old/0": snapshot(-1)})
            await together([*(partial(read, self.reopen(backend)) for _ in range(3)), partial(write, writer)])
        for view in views:
            # A version that the writer never got belongs to a part of an append.
            if view.version in states:
                same(dict(view.blobs), states[view.version], f"the content seen at version {view.version!r}")

    async def test_any_text_names_an_app(self, backend: Backend) -> None:
        async with contextlib.AsyncExitStack() as stack:
            for number, app in enumerate(ODD_NAMES):
                writer = await stack.enter_async_context(locked(backend, f"id-{number}", app))
                same(writer.version, None, f"the version of the new app {app!r}")
                await writer.save({"log": b"%d" % number})
                await writer.append("log", b"!")
            other = self.reopen(backend)
            for number, app in enumerate(ODD_NAMES):
                await expect(other, {"log": b"%d!" % number}, f"of app {app!r}", app)
                await expect_holder(other, f"id-{number}", f"of app {app!r}", app)
        for prefix in "", "shop", "shop/", "S", "..", "%", "*", "caf\u00e9", "商", "x" * 999, "absent":
            expected = tuple(sorted(app for app in ODD_NAMES if app.startswith(prefix)))
            same((await other.apps(AppsRequest(prefix=prefix))).names, expected, f"the apps under {prefix!r}")

    async def test_any_text_names_a_blob(self, backend: Backend) -> None:
        content = {name: b"%d" % number for number, name in enumerate(ODD_NAMES)}
        async with locked(backend) as writer:
            await writer.save(content)
            await expect(backend, content, "after saving odd names")
            for name in content:
                await writer.append(name, b"!")
            await expect(self.reopen(backend), {name: data + b"!" for name, data in content.items()}, "of odd names")
            await writer.save(delete=ODD_NAMES[1:])
        await expect(backend, {ODD_NAMES[0]: b"0!"}, "after deleting odd names")

    async def test_many_names(self, backend: Backend) -> None:
        content = {f"history/{number}.json": b"%d" % number for number in range(self.many)}
        async with locked(backend) as writer:
            await writer.save(content)
        await expect(self.reopen(backend), content, "of many names")

    async def test_many_apps(self, backend: Backend) -> None:
        apps = [f"app-{number}" for number in range(self.many)]

        async def save(share: list[str]) -> None:
            for app in share:
                await (await Writer.under(backend, foreign_lease(app))).save()

        await together(partial(save, apps[start::8]) for start in range(8))
        same((await self.reopen(backend).apps(AppsRequest())).names, tuple(sorted(apps)), "many apps")
