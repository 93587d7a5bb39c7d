"""The file that `plan --out` writes and `apply` reads."""

from __future__ import annotations

import os
from pathlib import Path

import aiofiles
import aiofiles.os

from reactiform.cli.failures import CommandError
from reactiform.values.errors import StateError
from reactiform.workspace import Plan


async def _load(path: Path) -> Plan:
    async with aiofiles.open(path, "rb") as file:
        return Plan.from_bytes(await file.read())


async def read(path: Path) -> Plan:
    try:
        return await _load(path)
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
    except StateError as error:
        raise CommandError(f"Cannot use {path}. {error}") from None


async def check_place(path: Path) -> None:
    """Refuse a bad `--out` before the slow planning. A slip such as `--out infra.py` must not overwrite that file."""
    is_folder = await aiofiles.os.path.isdir(path)
    if is_folder or not await aiofiles.os.path.isdir(path.parent):
        raise CommandError(f"Cannot write {path}: {'it is a folder' if is_folder else 'its folder is missing'}.")
    if await aiofiles.os.path.isfile(path) and await aiofiles.os.path.getsize(path):
        try:
            await _load(path)
        except StateError:
            raise CommandError(f"{path} exists and is not a saved plan. Remove it, or choose another name.") from None


def write(path: Path, plan: Plan) -> None:
    """In place, so that `path` may be a link or a pipe. It never awaits, so that Ctrl-C cannot leave half a plan."""
    data = plan.to_bytes()
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if path.is_file():
                os.fchmod(file.fileno(), 0o600)  # One that was there already has kept its mode.
            file.write(data)
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}.") from None
