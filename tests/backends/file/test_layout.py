import os
import re
import shutil
import stat

import pytest
from blockbuster import blockbuster_ctx

from reactiform.backends import FileBackend, UnlockRequest
from reactiform.values.errors import StateError
from tests.support.backends import CHANGE, NEW, OLD, acquire, append, apps, content, holder, save, tree, version


def test_the_address_is_the_real_path(tmp_path, monkeypatch):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    spellings = ["real/state", "link/state", "./real/../real/state/", "~/real/state", tmp_path / "real/state"]
    assert {FileBackend(path).address for path in spellings} == {f"file:{tmp_path.resolve()}/real/state"}
    assert FileBackend("other").address != FileBackend("real").address
    assert FileBackend("other").lock.address != FileBackend("real").lock.address


async def test_a_later_chdir_does_not_move_the_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    backend = FileBackend("state")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    await save(backend, put=OLD)
    assert await content(FileBackend(tmp_path / "state")) == OLD


async def test_reading_changes_nothing_on_disk(tmp_path, root, backend):
    async def read():
        before = tree(tmp_path)
        reader = FileBackend(root)
        await content(reader), await content(reader, "other"), await holder(reader), await apps(reader)
        assert tree(tmp_path) == before

    await read()
    lease = await acquire(backend)
    await save(backend, lease, put=OLD)
    await read()
    await backend.lock.release(lease)
    await read()


async def test_files_have_names_that_a_person_can_read(root, backend):
    await save(backend, put={"state.json": b"1", "journal.jsonl": b""})
    await save(backend, **CHANGE)
    assert sorted(os.listdir(root / "shop")) == [
        "000001-state.json",
        "000002-journal.jsonl",
        "000002-state.json",
        "head.json",
    ]


async def test_a_save_leaves_other_peoples_files_alone(root, backend):
    await save(backend, put=OLD)
    others = ["notes.txt", "000001-state.json.bak", "000001-state copy.json", "20250131-backup.json", ".DS_Store"]
    for name in others:
        (root / "shop" / name).write_text("mine")
    (root / "readme").write_text("mine")
    (root / "empty").mkdir()
    await save(backend, **CHANGE)
    assert set(others) <= set(os.listdir(root / "shop"))
    assert await content(backend) == NEW
    assert await apps(backend) == ("shop",)


async def test_steady_appends_leave_the_head_alone(root, backend):
    await save(backend, put=OLD)
    await append(backend, b"1")
    await save(backend, **CHANGE)
    head = (root / "shop/head.json").read_bytes()
    await append(backend, b"2")
    await append(backend, b"3")
    assert (root / "shop/head.json").read_bytes() == head


async def test_a_copied_store_has_the_same_version(tmp_path, root, backend):
    await save(backend, put=OLD)
    await append(backend, b"more")
    shutil.copytree(root, tmp_path / "copy", copy_function=shutil.copyfile)
    assert await version(FileBackend(tmp_path / "copy")) == await version(backend)


async def test_a_store_started_again_repeats_no_version(root, backend):
    first = await save(backend, put=OLD)
    shutil.rmtree(root)
    assert await save(backend, put=OLD) != first


@pytest.mark.parametrize("umask", [0o000, 0o022, 0o277])
async def test_only_the_owner_has_access_whatever_the_umask(tmp_path, umask):
    backend = FileBackend(tmp_path / "new/state")
    earlier = os.umask(umask)
    try:
        lease = await acquire(backend)
        await save(backend, lease, put=OLD)
        await append(backend, b"more", lease)
    finally:
        os.umask(earlier)
    assert {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in tmp_path.rglob("*")} == {
        (True, 0o700),
        (False, 0o600),
    }
    await backend.lock.release(lease)


async def test_odd_names_stay_inside_and_suit_any_file_system(tmp_path):
    root = tmp_path / "a/b/state"
    backend = FileBackend(root)
    names = ["..", ".", "../../x", str(tmp_path / "x"), "A", "a", "con", "nul.json", "a.", "a\x00", "é" * 1000]
    for name in names:
        await save(backend, app=name, put=dict.fromkeys(names, b""))
    assert await apps(backend) == tuple(sorted(names))
    assert set(tmp_path.rglob("*")) - set(root.rglob("*")) == {root, root.parent, root.parent.parent}
    for path in root.rglob("*"):
        assert re.fullmatch(r"[a-z0-9_.~-]{0,99}[a-z0-9]", path.name)
        assert path.name.partition(".")[0] not in ("con", "nul")


@pytest.mark.parametrize("change", [{"app": "a\ud800"}, {"put": {"a\ud800": b""}}])
async def test_a_name_that_is_not_unicode_is_refused(backend, change):
    await save(backend, put=OLD)
    with pytest.raises(StateError, match=r'"a\\ud800" is not valid Unicode'):
        await save(backend, **change)
    assert await content(backend) == OLD


async def test_no_call_blocks_the_event_loop(backend):
    await apps(backend)
    with blockbuster_ctx():
        lease = await acquire(backend)
        await save(backend, lease, put=OLD)
        await append(backend, b"more", lease)
        assert await apps(backend) == ("shop",)
        assert await holder(backend) == lease.holder
        await backend.lock.unlock(UnlockRequest(app="shop", lock_id="first"))
        await backend.lock.release(lease)
