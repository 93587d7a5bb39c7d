"""Private, durable files and folders."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import anyio.to_thread

from reactiform.values.errors import StateError
from reactiform.values.text import printable, quoted

T = TypeVar("T")

FILE_MODE = 0o600
FOLDER_MODE = 0o700

_PASSING = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ESTALE}
_WRITE = os.O_WRONLY | getattr(os, "O_BINARY", 0)


async def in_thread(doing: str, root: Path, work: Callable[[], T]) -> T:
    """Run `work` off the event loop. `doing` completes the sentence "Cannot ..."."""
    try:
        return await anyio.to_thread.run_sync(work)
    except OSError as error:
        message = f"Cannot {doing}: {shown(error.filename or root)}: {error.strerror or error}."
        raise StateError(message, retryable=error.errno in _PASSING) from error
    except UnicodeEncodeError as error:
        raise StateError(f"Cannot {doing}: {quoted(error.object)} is not valid Unicode.") from error


def shown(path: Path | str) -> str:
    return printable(str(path))


def make_folder(path: Path) -> None:
    """Create what is missing of `path`. A folder that exists keeps the mode its owner gave it."""
    if path.is_dir():
        return
    make_folder(path.parent)
    try:
        os.mkdir(path, FOLDER_MODE)
    except FileExistsError:
        return
    os.chmod(path, FOLDER_MODE)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    if sys.platform != "win32":
        _write(path, os.O_RDONLY, b"", durable=True)


def create(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Write a new file, in place of any that a crash left under its name."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    _write(path, _WRITE | os.O_CREAT | os.O_EXCL, data, durable=durable)


def read(path: Path) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def extend(path: Path | str, data: bytes) -> None:
    _write(path, _WRITE | os.O_APPEND, data, durable=True)


def discard(path: Path) -> None:
    """Remove a file that nothing refers to. Failing to must not fail a change that has been made."""
    with contextlib.suppress(OSError):
        os.unlink(path)


def _write(path: Path | str, flags: int, data: bytes, *, durable: bool) -> None:
    descriptor = os.open(path, flags, FILE_MODE)
    try:
        try:
            if flags & os.O_CREAT:
                os.chmod(path, FILE_MODE)
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            if durable:
                os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # A call on a descriptor does not say which file it failed on.
        error.filename = os.fspath(path)
        raise
