import hashlib
import os

import pytest

from reactiform import DeclarationError, ResourceError, file_hash, future, read_file


def folder(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


@pytest.mark.parametrize(
    ("saved", "keywords"),
    [
        ("größe\nb\n".encode(), {}),
        ("\ufeffgröße\r\nb\r\n".encode(), {}),
        ("größe\rb\r".encode(), {}),
        ("\ufeffgröße\nb\n".encode(), {"encoding": "utf-8"}),
        ("größe\r\nb\r\n".encode("utf-16"), {"encoding": "utf-16"}),
        ("\ufeffgröße\r\nb\r\n".encode("utf-16-le"), {"encoding": "utf-16-le"}),
        ("größe\r\nb\r\n".encode("cp1252"), {"encoding": "cp1252"}),
    ],
)
async def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, saved, keywords):
    path = tmp_path / "my nötes {1}.txt"
    path.write_bytes(saved)
    assert await read_file(path, **keywords) == "größe\nb\n"
    assert await read_file(path, encoding=None) == saved


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
async def test_text_in_another_encoding_is_refused_with_the_fix(tmp_path, encoding):
    (tmp_path / "a.txt").write_text("größe", encoding=encoding)
    with pytest.raises(ResourceError, match=r"a\.txt is not utf-8-sig text\. Pass its encoding="):
        await read_file(tmp_path / "a.txt")


async def test_a_file_is_read_by_each_run_and_not_when_it_is_declared(tmp_path):
    path = tmp_path / "a"
    text = read_file(future(str(path)))
    for content in ("", "later"):
        path.write_text(content)
        assert await text == content


@pytest.mark.parametrize("use", [read_file, file_hash])
async def test_what_is_no_file_is_refused_without_waiting(tmp_path, use):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ResourceError, match="pipe is not a regular file"):
        await use(tmp_path / "pipe")
    with pytest.raises(ResourceError, match=r"FileNotFoundError.*absent"):
        await use(tmp_path / "absent")


@pytest.mark.parametrize("use", [read_file, file_hash])
async def test_a_number_is_not_taken_for_an_open_file(tmp_path, use):
    with open(tmp_path / "a", "w+") as file, pytest.raises(ResourceError, match="TypeError"):
        await use(file.fileno())


async def test_a_file_past_the_limit_is_not_read(tmp_path):
    with open(tmp_path / "large", "wb") as file:
        file.truncate(64 * 2**20 + 1)
    with pytest.raises(ResourceError, match=r"larger than 64 MiB.*file_hash"):
        await read_file(tmp_path / "large")


def test_an_unknown_encoding_or_algorithm_is_refused_at_once():
    with pytest.raises(DeclarationError, match='does not know the encoding "utf-9"'):
        read_file("a", encoding="utf-9")
    with pytest.raises(DeclarationError, match='Did you mean "sha256"'):
        file_hash("a", "sha-256")


async def test_the_hash_of_a_file_is_that_of_its_exact_bytes(tmp_path):
    content = b"\xef\xbb\xbfa\r\n"
    path = folder(tmp_path, {"a": content}) / "a"
    assert await file_hash(path) == hashlib.sha256(content).hexdigest()
    assert await file_hash(path, "md5") == hashlib.md5(content).hexdigest()


async def test_the_hash_of_a_folder_ignores_its_place_its_times_and_empty_folders(tmp_path):
    first = folder(tmp_path / "first", {"a": b"1", "sub/b": b"2"})
    second = folder(tmp_path / "second", {"sub/b": b"2", "a": b"1"})
    (second / "empty" / "inside").mkdir(parents=True)
    os.utime(second / "a", (0, 0))
    assert await file_hash(first) == await file_hash(second)


async def test_the_hash_of_a_folder_follows_every_name_and_byte(tmp_path):
    variants = [
        {"a": b"1"},
        {"a": b"2"},
        {"b": b"1"},
        {"a/a": b"1"},
        {"a": b"1", "b": b""},
        {"a": b"1", ".hidden": b""},
        {"a": b"1", "b": b"folder\0"},
        {"a": b"folder\0a\0" + hashlib.sha256(b"1").hexdigest().encode() + b"\0"},
        {"東京": b"1"},
    ]
    hashes = {await file_hash(folder(tmp_path / str(number), files)) for number, files in enumerate(variants)}
    assert len(hashes) == len(variants)


async def test_links_are_followed_but_not_in_a_circle(tmp_path):
    real = folder(tmp_path / "real", {"sub/a": b"1"})
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / "sub").symlink_to(real / "sub")
    assert await file_hash(tmp_path / "linked") == await file_hash(real)
    (real / "sub" / "up").symlink_to(real)
    with pytest.raises(ResourceError, match="up is a link to a folder that contains it"):
        await file_hash(real)
