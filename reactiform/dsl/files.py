"""Futures of local files. Declaring one reads nothing: each run does, once."""

from __future__ import annotations

import codecs
import hashlib
import os
import stat
from typing import Any, overload

import anyio.to_thread

from reactiform.dsl.combinators import lifted
from reactiform.dsl.futures import Call, Future
from reactiform.values.errors import DeclarationError
from reactiform.values.intake import MAX_SIZE
from reactiform.values.text import quoted, suggestion

PathValue = str | os.PathLike[str] | Future[str]

_ALGORITHMS = frozenset(name for name in hashlib.algorithms_guaranteed if not name.startswith("shake"))


@overload
def read_file(path: PathValue, /, *, encoding: str = "utf-8-sig") -> Future[str]: ...
@overload
def read_file(path: PathValue, /, *, encoding: None) -> Future[bytes]: ...
def read_file(path: PathValue, /, *, encoding: str | None = "utf-8-sig") -> Future[Any]:
    """A file's text, less a byte-order mark and with `\\n` line ends; or with `encoding=None` its exact bytes."""
    import aiofiles  # Here, so that `import reactiform` does not load it and `tempfile`.

    if encoding is not None:
        try:
            codecs.lookup(encoding)
        except LookupError:
            raise DeclarationError(f"read_file() does not know the encoding {quoted(encoding)}.") from None

    async def read_file(name: str) -> str | bytes:
        if await anyio.to_thread.run_sync(_regular_size, name) > MAX_SIZE:
            raise ValueError(f"{name} is larger than {MAX_SIZE // 2**20} MiB. Pass its path and file_hash() instead.")
        if encoding is None:
            async with aiofiles.open(name, "rb") as binary:
                return await binary.read()
        try:
            async with aiofiles.open(name, encoding=encoding) as text:
                return (await text.read()).removeprefix("\ufeff")
        except UnicodeError as error:
            raise ValueError(f"{name} is not {encoding} text. Pass its encoding=, or None for bytes.") from error

    return Call(read_file, (lifted(path, "read_file"),))


def file_hash(path: PathValue, /, algorithm: str = "sha256") -> Future[str]:
    """The hexadecimal hash of a file's bytes, or of the names and bytes of all files under a folder."""
    if algorithm not in _ALGORITHMS:
        hint = suggestion(str(algorithm), _ALGORITHMS)
        raise DeclarationError(f"file_hash() does not know the algorithm {quoted(str(algorithm))}.{hint}")

    async def file_hash(name: str) -> str:
        return await anyio.to_thread.run_sync(_hash, name, algorithm, (), abandon_on_cancel=True)

    return Call(file_hash, (lifted(path, "file_hash"),))


def _regular_size(name: str) -> int:
    status = os.stat(os.fspath(name))  # A number would be taken for an open file.
    if not stat.S_ISREG(status.st_mode):
        # Opening a pipe or a device could wait, or read, for ever.
        raise ValueError(f"{name} is not a regular file.")
    return status.st_size


def _hash(name: str, algorithm: str, parents: tuple[str, ...]) -> str:
    if not os.path.isdir(name):
        _regular_size(name)
        with open(name, "rb") as file:
            return hashlib.file_digest(file, algorithm).hexdigest()
    real = os.path.realpath(name)
    if real in parents:
        raise ValueError(f"{name} is a link to a folder that contains it.")
    digest = hashlib.new(algorithm, b"folder\0")
    empty = digest.hexdigest()
    for entry in sorted(os.listdir(name), key=os.fsencode):
        path = os.path.join(name, entry)
        inner = _hash(path, algorithm, (*parents, real))
        mark = b"/" if os.path.isdir(path) else b""
        # Version control keeps no empty folders, so they must not tell two checkouts apart.
        if not (mark and inner == empty):
            digest.update(b"%s%s\0%s\0" % (os.fsencode(entry), mark, inner.encode()))
    return digest.hexdigest()
