import json
import re
import shutil

import pytest
from msgspec.structs import replace

from reactiform.backends import AppendRequest, FileBackend, LoadRequest, SaveRequest
from reactiform.backends.file import head as head_format
from reactiform.values.errors import StateError
from tests.support.backends import (
    CHANGE,
    FOREIGN,
    NEW,
    OLD,
    acquire,
    append,
    apps,
    content,
    holder,
    save,
    tree,
    version,
)


@pytest.fixture
async def head(root, backend):
    await save(backend, put=OLD)
    await save(backend, **CHANGE)
    return root / "shop/head.json"


async def assert_refused(backend, path, cause):
    """Neither reading nor a save that takes the app for new gets past the damage, or adds to it."""
    before = tree(path.parent)
    pattern = f"{re.escape(str(path))}.*{cause}"
    with pytest.raises(StateError, match=pattern):
        await version(backend)
    with pytest.raises(StateError, match=pattern):
        await backend.save(SaveRequest(app="shop", version=None, lease=FOREIGN, put=OLD))
    assert tree(path.parent) == before


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n", "is empty"),
        (b"{}", "is damaged"),
        (b"null", "is damaged"),
        (b'{"format": 1}', "is damaged"),
        (b"\x00" * 300, "is damaged"),
        (b"\xff\xfe{\x00", "is damaged"),
        (b"<<<<<<< HEAD\n", "is damaged"),
        pytest.param(b'{"a":' * 100_000, "is damaged", id="deep"),
    ],
)
async def test_an_unreadable_head_is_an_error_with_a_way_forward(backend, head, data, cause):
    head.write_bytes(data)
    await assert_refused(backend, head, f"{cause}.*Restore the folder")
    with pytest.raises(StateError, match=cause):
        await apps(backend)


async def test_a_missing_head_is_not_an_empty_state(backend, head):
    head.unlink()
    await assert_refused(backend, head, "is missing")
    with pytest.raises(StateError, match="is missing"):
        await apps(backend)


async def test_a_newer_format_asks_for_an_upgrade(backend, head):
    head.write_text('{"format": 2, "something": "else"}')
    await assert_refused(backend, head, "has format 2.*Upgrade")


async def test_no_changed_or_lost_byte_of_the_head_goes_unnoticed(backend, head):
    clean = head.read_bytes().rstrip()
    for at in range(len(clean)):
        for damaged in clean[:at], clean[:at] + bytes([clean[at] ^ 1]) + clean[at + 1 :]:
            head.write_bytes(damaged)
            with pytest.raises(StateError, match=r"head\.json"):
                await version(backend)


async def test_a_digit_that_points_to_an_older_snapshot_is_noticed(backend, head):
    head.write_text(head.read_text().replace("000002-state.json", "000001-state.json"))
    await assert_refused(backend, head, "checksum")


async def test_an_old_head_among_newer_files_is_noticed(root, backend):
    head = root / "shop/head.json"
    await save(backend, put={"state.json": b"1"})
    old = head.read_bytes()
    for number in 2, 3:
        await save(backend, rename={"state.json": f"history/{number}.json"}, put={"state.json": b"%d" % number})
    head.write_bytes(old)
    await assert_refused(backend, head, "is older than 000003-state.json")


@pytest.mark.parametrize("file", ["000002-state.json", "000002-journal.jsonl", "000001-state.json"])
async def test_a_missing_file_is_named(backend, head, file):
    names, before = (await backend.load(LoadRequest(app="shop"))).names, await version(backend)
    (head.parent / file).unlink()
    with pytest.raises(StateError, match=f"{re.escape(str(head.parent / file))}.*is missing"):
        await backend.load(LoadRequest(app="shop", names=names))
    with pytest.raises(StateError):
        await backend.save(SaveRequest(app="shop", version=None, lease=FOREIGN, put=OLD))
    rest = await backend.load(LoadRequest(app="shop"))
    assert (rest.version, len(rest.names)) == (before, len(names) - 1)


async def test_an_append_does_not_bring_a_missing_file_back(backend, head):
    saved = await append(backend, b"1")
    journal = head.parent / "000002-journal.jsonl"
    journal.unlink()
    with pytest.raises(StateError, match=journal.name):
        await backend.append(
            AppendRequest(app="shop", version=saved.version, lease=FOREIGN, name="journal.jsonl", data=b"2")
        )
    assert not journal.exists()


@pytest.mark.parametrize("file", ["../outside.json", "000001-a/../../outside.json", "{root}/outside.json", "head.json"])
async def test_a_head_cannot_name_a_file_outside_its_folder(root, backend, head, file):
    (root / "outside.json").write_text("private")
    clean = head_format.decode(head.read_bytes(), head)
    head.write_bytes(head_format.encode(replace(clean, files={"state.json": file.format(root=root)})))
    await assert_refused(backend, head, "is not the name of a state file")


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: json.dumps(json.loads(data), indent="\t", sort_keys=True).encode(),
    ],
    ids=["crlf", "byte-order mark", "reformatted"],
)
async def test_a_head_that_an_editor_saved_reads_like_a_clean_one(backend, head, resave):
    before = await version(backend)
    head.write_bytes(resave(head.read_bytes()))
    assert await version(backend) == before
    assert await content(backend) == NEW
    await append(backend, b"more")


async def test_a_folder_under_another_name_is_not_that_app(root, backend, head):
    shutil.move(root / "shop", root / "store")
    for call in version(backend, "store"), apps(backend):
        with pytest.raises(StateError, match='belongs in the folder "shop"'):
            await call


async def test_damage_to_one_app_leaves_the_others_usable(backend, head):
    await save(backend, app="blog", put=OLD)
    head.write_bytes(b"")
    assert await content(backend, "blog") == OLD
    assert await apps(backend, "b") == ("blog",)


async def test_a_link_to_a_folder_that_is_gone_is_not_an_empty_state(tmp_path, root, backend):
    root.mkdir()
    (root / "shop").symlink_to(tmp_path / "unmounted")
    with pytest.raises(StateError, match="shop: No such file"):
        await version(backend)


@pytest.mark.parametrize("call", [version, apps, holder, acquire])
async def test_a_file_in_place_of_the_store_is_an_error(root, call):
    root.write_text("a file")
    with pytest.raises(StateError, match=f"{re.escape(str(root))}.*Not a directory"):
        await call(FileBackend(root))
