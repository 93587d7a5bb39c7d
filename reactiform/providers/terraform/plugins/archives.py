"""Unpacking a package's zip file. Everything blocks."""

from __future__ import annotations

import lzma
import os
import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from reactiform.providers.terraform.plugins.errors import PluginError
from reactiform.values.text import printable, quoted

MOST_BYTES = 4 * 2**30
MOST_FILES = 10_000


def unpack(archive: Path, folder: Path) -> None:
    """Write nothing unless every member is a plain file or folder inside `folder`, within the limits."""
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = zipped.infolist()
            _check(members)
            for member in members:
                if not member.is_dir():
                    _extract(zipped, member, folder / member.filename)
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeError) as error:
        raise PluginError(f"its archive is not a readable zip file ({printable(str(error))}).") from None


def _check(members: list[zipfile.ZipInfo]) -> None:
    if len(members) > MOST_FILES:
        raise PluginError(f"its archive holds more than the limit of {MOST_FILES:,} files.")
    # zipfile gives out no more of a member than the size that it declares.
    if sum(member.file_size for member in members) > MOST_BYTES:
        raise PluginError(f"its archive unpacks to more than the limit of {MOST_BYTES:,} bytes.")
    for member in members:
        if member.header_offset < 0:  # zipfile would seek there, and fail as if the disk were at fault.
            raise zipfile.BadZipFile("a member lies before its start")
        # Windows' reading is the wider one: it knows drives and both kinds of slash.
        path = PureWindowsPath(member.filename)
        if path.anchor or ".." in path.parts:
            raise PluginError(f"its archive holds {quoted(member.filename)}, a path outside its folder.")
        plain = stat.S_IFMT(member.external_attr >> 16) in (0, stat.S_IFREG, stat.S_IFDIR)
        if not plain or not member.filename or not member.filename.isprintable():
            raise PluginError(f"its archive holds {quoted(member.filename)}, which is no plain file or folder.")


def _extract(zipped: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipped.open(member) as source, path.open("xb") as target:
            shutil.copyfileobj(source, target, 2**20)
            target.flush()
            os.fsync(target.fileno())
    except (FileExistsError, NotADirectoryError):
        raise PluginError(f"its archive holds two things at {quoted(member.filename)}.") from None
    path.chmod(0o755 if member.external_attr >> 16 & 0o111 else 0o644)
