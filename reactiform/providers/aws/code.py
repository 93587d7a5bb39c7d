"""A function's code: a folder, known by a hash of what it holds, and zipped to the same bytes every time."""

from __future__ import annotations

import fnmatch
import hashlib
import io
import os
import stat
import zipfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

from anyio.to_thread import run_sync

from reactiform.dsl.combinators import lifted
from reactiform.dsl.files import PathValue
from reactiform.dsl.futures import Call, Future
from reactiform.values.errors import DeclarationError
from reactiform.values.text import quoted

_LITTER = ("__pycache__", ".git", ".DS_Store", ".reactiform")
UNZIPPED_LIMIT = 250 * 2**20
ZIPPED_LIMIT = 50 * 2**20


class Code(TypedDict):
    """What `zip_folder` gives. `sha256` covers the files' names and bytes, and which are executable."""

    folder: str
    exclude: list[str]
    sha256: str


class ZippedCode(NamedTuple):
    data: bytes
    sha256: str
    """As in `Code`."""


class _CodeFile(NamedTuple):
    name: str
    path: str
    mode: int
    size: int


def zip_folder(path: PathValue, /, *, exclude: Sequence[str] = ()) -> Future[Code]:
    """The `code` of a function. Each run reads the folder, so a change in it is a change in the plan.

    A pattern in `exclude` is matched against each name, and each path from the folder. `__pycache__`, `.git`,
    `.DS_Store` and `.reactiform` are always left out.
    """
    if not isinstance(exclude, list | tuple) or not all(isinstance(pattern, str) for pattern in exclude):
        raise DeclarationError('zip_folder() needs a list of patterns as exclude=, such as ["tests", "*.md"].')
    patterns = [pattern.rstrip("/") for pattern in exclude]

    async def zip_folder(folder: str) -> Code:
        folder = os.fspath(folder)
        sha256 = await run_sync(_read, folder, patterns, None, abandon_on_cancel=True)
        return {"folder": folder, "exclude": patterns, "sha256": sha256}

    return Call(zip_folder, (lifted(path, "zip_folder"),))


def archive(code: Code) -> ZippedCode:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as target:
        sha256 = _read(code["folder"], code["exclude"], target)
    if buffer.tell() > ZIPPED_LIMIT:
        raise ValueError(f"{quoted(code['folder'])} is over {ZIPPED_LIMIT // 2**20} MiB when zipped. Use layers.")
    return ZippedCode(buffer.getvalue(), sha256)


def _read(folder: str, exclude: Sequence[str], target: zipfile.ZipFile | None) -> str:
    """Hash the files, and zip the very bytes that are hashed."""
    if not os.path.isdir(folder):
        raise ValueError(f"there is no folder {quoted(folder)}.")
    files, size = [], 0
    for file in _walk(folder, "", (*_LITTER, *exclude), ()):
        files.append(file)
        if (size := size + file.size) > UNZIPPED_LIMIT:
            raise ValueError(f"{quoted(folder)} holds over {UNZIPPED_LIMIT // 2**20} MiB, which is Lambda's limit.")
    if not files:
        raise ValueError(f"the folder {quoted(folder)} holds no file that is not excluded.")
    digest = hashlib.sha256()
    for file in sorted(files):
        with open(file.path, "rb") as source:
            data = source.read()
        digest.update(b"%s\0%o\0%s" % (file.name.encode(), file.mode, hashlib.sha256(data).digest()))
        if target:
            entry = zipfile.ZipInfo(file.name)  # Dated 1980, zip's earliest.
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | file.mode) << 16
            target.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return digest.hexdigest()


def _walk(folder: str, prefix: str, exclude: Sequence[str], parents: tuple[str, ...]) -> Iterator[_CodeFile]:
    if (real := os.path.realpath(folder)) in parents:
        raise ValueError(f"{quoted(folder)} is a link to a folder that contains it.")
    for entry in os.listdir(folder):
        name, path = prefix + entry, os.path.join(folder, entry)
        if any(fnmatch.fnmatchcase(it, pattern) for pattern in exclude for it in (entry, name)):
            continue
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            yield from _walk(path, f"{name}/", exclude, (*parents, real))
        elif stat.S_ISREG(status.st_mode):
            # Lambda runs as another user, who must be able to read it whatever the umask here was.
            yield _CodeFile(name, path, 0o755 if status.st_mode & stat.S_IXUSR else 0o644, status.st_size)
        else:
            raise ValueError(f"{quoted(path)} is not a regular file. Exclude it.")
