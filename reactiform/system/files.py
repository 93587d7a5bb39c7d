"""Writing files so that a crash leaves the old content or the new, and never a mix. Every call blocks.

*Durable* means that the change survives a power cut once the call has returned. *Private* means that only the owner
has access, from the moment the file exists and whatever the umask.
"""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import uuid
from collections.abc import Mapping
from pathlib import Path

FILE_MODE = 0o600
FOLDER_MODE = 0o700

_WRITE = os.O_WRONLY | getattr(os, "O_BINARY", 0)


def write_atomically(
    path: Path,
    data: bytes,
    *,
    private: bool = True,
    durable: bool = True,
    parents: bool = False,
    draft_name: str | None = None,
    refers_to: Mapping[str, bytes] | None = None,
) -> None:
    """Write `data` to a draft beside `path`, and rename that to `path`. A write that fails removes its draft.

    A file that is not `private` keeps its mode, or follows the umask if it is new. `parents` makes missing folders,
    which follow the umask too: for private ones, call `make_folder` first.

    A caller that excludes other writers can give a fixed `draft_name`, so that the next write clears away what a crash
    left. `refers_to` holds, by name, new files for the same folder that must be complete before `path` changes.
    """
    folder = path.parent
    if parents:
        folder.mkdir(parents=True, exist_ok=True)
    # It includes the file's name, so that a .gitignore pattern such as *.tfstate.* covers the draft too.
    draft = folder / (draft_name or f".{path.name}.{uuid.uuid4().hex}")
    new_files = {folder / name: content for name, content in (refers_to or {}).items()} | {draft: data}
    try:
        for file, content in new_files.items():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(file)
            _write(file, _WRITE | os.O_CREAT | os.O_EXCL, content, private=private, durable=durable)
        if not private:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
        if refers_to and durable:
            # Otherwise a power cut could keep the new `path` and lose the names of the files that it refers to.
            sync_folder(folder)
    except BaseException:
        for file in new_files:
            discard(file)
        raise
    try:
        publish(draft, path, durable=durable)
    except BaseException:
        discard(draft)  # The files in `refers_to` stay, because the rename may have happened.
        raise


def publish(draft: Path, path: Path, *, overwrite: bool = True, durable: bool = True) -> None:
    """Give a finished draft its name. For content that is streamed, where the caller writes and syncs the draft.

    Without `overwrite`, a name that is taken raises `FileExistsError`, and the caller removes the draft in any case.
    """
    if overwrite:
        os.replace(draft, path)
    else:
        os.link(draft, path)
    if durable:
        sync_folder(path.parent)


def append(path: Path | str, data: bytes) -> None:
    """Add to an existing file, durably. A crash may leave only the first part of `data`."""
    _write(path, _WRITE | os.O_APPEND, data)


def make_folder(path: Path) -> None:
    """Create what is missing of `path`, private and durable. A folder that exists keeps its mode."""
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
    """Make it durable which names the folder has."""
    if sys.platform != "win32":
        _write(path, os.O_RDONLY, b"")


def discard(path: Path) -> None:
    """Remove a file that nothing refers to. A failure is ignored, so that it cannot fail a change that was made."""
    with contextlib.suppress(OSError):
        os.unlink(path)


def _write(path: Path | str, flags: int, data: bytes, *, private: bool = False, durable: bool = True) -> None:
    descriptor = os.open(path, flags, FILE_MODE if private else 0o666)
    try:
        try:
            if private:
                os.chmod(path, FILE_MODE)  # The umask may have taken the owner's own rights away.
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
