import os
import stat

import pytest

from reactiform.system.files import publish, write_atomically


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


@pytest.mark.usefixtures("usual_umask")
def test_a_file_is_private_unless_told_to_follow_the_umask_and_keep_its_mode(tmp_path):
    path = tmp_path / "it"
    write_atomically(path, b"1", private=False)
    assert mode(path) == 0o644
    path.chmod(0o750)
    write_atomically(path, b"2", private=False)
    assert mode(path) == 0o750
    write_atomically(path, b"3")
    assert (mode(path), path.read_bytes(), os.listdir(tmp_path)) == (0o600, b"3", ["it"])


def test_missing_folders_are_made_only_on_request(tmp_path):
    path = tmp_path / "a" / "b" / "it"
    with pytest.raises(FileNotFoundError):
        write_atomically(path, b"1")
    write_atomically(path, b"1", parents=True)
    assert path.read_bytes() == b"1"


def test_a_failed_rename_leaves_no_draft(tmp_path):
    (tmp_path / "it").mkdir()
    with pytest.raises(IsADirectoryError):
        write_atomically(tmp_path / "it", b"1")
    assert os.listdir(tmp_path) == ["it"]


def test_publishing_without_overwrite_leaves_a_file_that_is_there(tmp_path):
    (tmp_path / "draft").write_text("ours")
    (tmp_path / "it").write_text("theirs")
    with pytest.raises(FileExistsError):
        publish(tmp_path / "draft", tmp_path / "it", overwrite=False)
    assert (tmp_path / "it").read_text() == "theirs"
