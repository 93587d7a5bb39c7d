"""A function's folder: what is zipped, and when that is a change."""

import io
import os
import shutil
import zipfile

import pytest

from reactiform import DeclarationError, ReactiformError
from reactiform.providers import aws
from reactiform.providers.aws.code import archive
from tests.providers.aws.cloud import ACCOUNT, actions, app, failure, is_settled


def function(folder, role_arn=f"arn:aws:iam::{ACCOUNT}:role/r", **more):
    code = aws.zip_folder(folder)
    return app(aws.Function("it", code=code, handler="main.handle", runtime="python3.13", role_arn=role_arn, **more))


async def test_the_archive_depends_only_on_names_bytes_and_what_is_executable(ws, tmp_path):
    files = {"main.py": "a", "lib/é.py": "b", "bootstrap": "c"}
    for place, order, mask in ("one", list(files), 0o777), ("two", reversed(files), 0o700):
        for name in order:
            (path := tmp_path / place / name).parent.mkdir(exist_ok=True, parents=True)
            path.write_text(files[name])
            path.chmod((0o777 if name == "bootstrap" else 0o666) & mask)
            os.utime(path, (mask, mask))
    for litter in ("__pycache__/main.pyc", "lib/.DS_Store", ".reactiform/state", "tests/test.py", "lib/notes.md"):
        (path := tmp_path / "two" / litter).parent.mkdir(exist_ok=True)
        path.touch()
    codes = [await ws.read(aws.zip_folder(tmp_path / it, exclude=["tests/", "*.md"])) for it in ("one", "two")]
    one, two = map(archive, codes)
    assert one == two
    assert one.sha256 == codes[0]["sha256"]
    with zipfile.ZipFile(io.BytesIO(one.data)) as made:
        found = [(it.filename, it.external_attr >> 16 & 0o777, made.read(it)) for it in made.infolist()]
    assert found == [("bootstrap", 0o755, b"c"), ("lib/é.py", 0o644, b"b"), ("main.py", 0o644, b"a")]


async def test_any_edit_of_the_folder_is_an_update_and_another_checkout_is_none(ws, cloud, folder, role_arn):
    await ws.deploy(declared := function(folder, role_arn))
    main = folder / "main.py"
    for edit in (lambda: main.write_text("x"), lambda: main.chmod(0o755), lambda: main.rename(folder / "b.py")):
        edit()
        assert actions(await ws.plan(declared)) == ["update"]
        await ws.deploy(declared)
    await ws.deploy(moved := function(shutil.move(folder, folder.with_name("moved")), role_arn))
    assert cloud.writes == ["CreateFunction", *["UpdateFunctionCode"] * 3]
    assert await is_settled(ws, moved)
    await ws.deploy(function(folder.with_name("moved"), role_arn, architecture="arm64"))
    assert cloud.sent("UpdateFunctionCode")[-1]["Architectures"] == ["arm64"]


async def test_code_that_the_plan_did_not_show_is_not_uploaded(ws, cloud, folder, role_arn):
    plan = await ws.plan(function(folder, role_arn))
    (folder / "late.py").touch()
    assert "has changed since the plan" in str(await failure(ws.apply(plan)))
    assert cloud.writes == []


@pytest.mark.parametrize("was_made", [True, False])
async def test_a_folder_that_changed_after_an_interrupted_create_is_deployed(ws, cloud, folder, role_arn, was_made):
    if was_made:
        cloud.cut_off_after("CreateFunction")
    else:
        cloud.refuse("CreateFunction", "ServiceException", status=500, times=8)
    await failure(ws.deploy(declared := function(folder, role_arn)))
    cloud.mend()
    (folder / "new.py").touch()
    await ws.apply(await ws.plan(declared))
    assert cloud.writes[-1] == ("UpdateFunctionCode" if was_made else "CreateFunction")
    last = cloud.sent(cloud.writes[-1])[-1]
    with zipfile.ZipFile(io.BytesIO(last.get("Code", last)["ZipFile"])) as sent:
        assert sent.namelist() == ["main.py", "new.py"]
    assert await is_settled(ws, declared)


def _huge(folder):
    with open(folder / "huge", "wb") as file:
        file.truncate(251 * 2**20)


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (shutil.rmtree, "there is no folder"),
        (lambda folder: (folder / "main.py").unlink(), "holds no file"),
        (lambda folder: os.mkfifo(folder / "pipe"), "is not a regular file"),
        (lambda folder: (folder / "loop").symlink_to(folder), "a link to a folder that contains it"),
        (lambda folder: (folder / "broken").symlink_to("nothing"), "No such file.*broken"),
        (_huge, "over 250 MiB"),
    ],
)
async def test_a_folder_that_cannot_be_sent_is_refused_by_the_plan(ws, folder, spoil, problem):
    spoil(folder)
    with pytest.raises(ReactiformError, match=f"field code.*{problem}"):
        await ws.plan(function(folder))


async def test_an_archive_over_lambdas_limit_is_refused_by_the_plan(ws, folder, monkeypatch):
    monkeypatch.setattr("reactiform.providers.aws.code.ZIPPED_LIMIT", 100)
    with pytest.raises(ReactiformError, match=r"field code.*when zipped"):
        await ws.plan(function(folder))


def test_one_pattern_is_not_taken_for_a_list_of_letters():
    with pytest.raises(DeclarationError, match="a list of patterns"):
        aws.zip_folder("code", exclude="tests")
