"""The file that `plan --out` writes and `apply` reads."""

from __future__ import annotations

import os
from pathlib import Path

from reactiform.cli.failures import CommandError
from reactiform.cli.program import Program
from reactiform.state.ledger import Ledger
from reactiform.values.errors import StateError
from reactiform.values.promises import made
from reactiform.workspace.approval import confirmed
from reactiform.workspace.plan import Origin, Plan
from reactiform.workspace.session import Session


def read(path: Path) -> Plan:
    try:
        return Plan.from_bytes(path.read_bytes())
    except OSError as error:
        raise CommandError(f"Cannot read {path}: {error.strerror}.") from None
    except StateError as error:
        raise CommandError(f"Cannot use {path}. {error}") from None


def check_place(path: Path) -> None:
    """Refuse a bad `--out` before the slow planning. A slip such as `--out infra.py` must not overwrite that file."""
    if path.is_dir() or not path.parent.is_dir():
        raise CommandError(f"Cannot write {path}: {'it is a folder' if path.is_dir() else 'its folder is missing'}.")
    if path.is_file() and path.stat().st_size:
        try:
            Plan.from_bytes(path.read_bytes())
        except StateError:
            raise CommandError(f"{path} exists and is not a saved plan. Remove it, or choose another name.") from None


def write(path: Path, plan: Plan) -> None:
    data = plan.to_bytes()
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if path.is_file():
                os.fchmod(file.fileno(), 0o600)  # One that was there already has kept its mode.
            file.write(data)
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}.") from None


async def replanned(program: Program, saved: Plan) -> Plan:
    """Plan again, and raise if the result differs from `saved`, so that a stale plan is refused before the prompt."""
    setup = program.workspace._setup
    saved = await saved.decrypt(setup.encryption)

    async def work(session: Session, ledger: Ledger) -> Plan:
        return made(Plan, Origin.of(session, await confirmed(saved, session, ledger, setup.concurrency, True)))

    return await program.workspace._reading(program.app, work)
