"""`Checkout`: the folders' terraform.tfstate files, on their way from the backend and back to it."""

from __future__ import annotations

import contextlib
import hashlib
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import anyio
import anyio.to_thread

from reactiform.state.ledger import Ledger
from reactiform.system.files import write_atomically
from reactiform.terraform.folders.directory import Directory, read
from reactiform.terraform.folders.shelf import Shelf
from reactiform.terraform.folders.snapshots import Snapshot
from reactiform.values.errors import StateError
from reactiform.values.text import printable


class OnDisk(NamedTuple):
    """`data` is `None` for a missing file. `problem` is set for one that does not parse."""

    data: bytes | None = None
    state: Snapshot | None = None
    problem: StateError | None = None


def on_disk(directory: Directory, folder: str) -> OnDisk:
    path = directory.state_path(folder)
    with directory.explaining():
        data = read(path)
    try:
        return OnDisk(data, None if data is None else Snapshot.parse(data, f"The file {path}"))
    except StateError as error:
        return OnDisk(data, None, error)


def is_ahead(state: Snapshot, other: Snapshot) -> bool:
    return state.lineage == other.lineage and state.serial > other.serial


def prevailing(found: OnDisk, stored: Snapshot | None, ended: Mapping[str, int]) -> Snapshot | None:
    """Of a folder's own state and the backend's, the one that counts."""
    own = found.state
    if stored:
        return own if own and is_ahead(own, stored) else stored
    if found.problem and found.data:
        raise StateError(f"{found.problem} The backend has no copy of it, so nothing was changed.")
    if own is None:
        return None
    # Even an empty one: a lineage that went on from an early serial would be overtaken by its own stale copies.
    last = ended.get(own.lineage, -1)
    return None if own.serial < last or (own.serial == last and not own.is_empty) else own


class Checkout:
    def __init__(self, directory: Directory, shelf: Shelf, warn: Callable[[str], None]) -> None:
        self._directory = directory
        self._shelf = shelf
        self._warn = warn
        self._turn = anyio.Lock()
        self._checked_out: set[str] = set()
        self.states: dict[str, Snapshot] = {}
        """The last whole state that was seen in each folder."""
        self.unreadable: dict[str, StateError] = {}
        """The folders that the last check-in skipped."""
        self.rescued: dict[str, Snapshot] = {}
        """States that Terraform could not write. A check-in takes them in place of the files."""

    async def check_out(self, folders: Iterable[str]) -> None:
        await anyio.to_thread.run_sync(self._check_out, list(folders))

    def _check_out(self, folders: list[str]) -> None:
        shelf = self._shelf
        found = {folder: on_disk(self._directory, folder) for folder in folders}
        chosen = {name: prevailing(it, shelf.states.get(name), shelf.index.ended) for name, it in found.items()}
        with self._directory.explaining():
            for folder, state in chosen.items():
                own = found[folder]
                if state and own.state and state.data == own.state.data:
                    self._directory.state_path(folder).chmod(0o600)
                    self.states[folder] = state
                else:
                    self._back_up(folder, own, state)
                    self._put(folder, state)
                stored = shelf.states.get(folder)
                if state and state is stored:
                    self._note_as_stored(folder, state)
                elif state and stored and self._has_forked(folder, state, stored):
                    backup = self._keep(folder, stored.as_file())
                    self._warn(
                        f"{printable(str(self._directory.state_path(folder)))} is ahead of the backend's state, but "
                        f"another run has changed that meanwhile. It is kept as {backup}, and is not used: give the "
                        "objects that only it records an import_id."
                    )
                elif state and not state.is_empty and read(self._note_path(folder)) == _digest(state):
                    self._warn(
                        f"{printable(str(self._directory.state_path(folder)))} is a copy of a state in another "
                        "backend, and counts here too. If that is another environment's, give each its own directory."
                    )
                self._checked_out.add(folder)

    def _has_forked(self, folder: str, own: Snapshot, stored: Snapshot) -> bool:
        """Whether the backend has more from elsewhere. A higher serial does not show that `own` came of `stored`."""
        is_from_elsewhere = read(self._note_path(folder)) not in (None, _digest(stored))
        return is_from_elsewhere and any(own.resources.get(key) != entry for key, entry in stored.resources.items())

    def _back_up(self, folder: str, own: OnDisk, successor: Snapshot | None, rival: str = "the backend's") -> None:
        """Unless it is a state that came from the backend, or went there, as it is."""
        if not own.data:
            return
        if own.state and successor and own.state.lineage != successor.lineage:
            why = f"is of another lineage than {rival} state"
        elif own.state is None:
            why = "is not a whole state"
        elif own.state.is_empty or read(self._note_path(folder)) == _digest(own.state):
            return
        else:
            why = f"is not ahead of {rival} state, and may hold what that does not"
        path = printable(str(self._directory.state_path(folder)))
        self._warn(f"{path} {why}. The file is kept as {self._keep(folder, own.data)}, and is not used.")

    def _keep(self, folder: str, data: bytes) -> str:
        path = self._directory.state_path(folder)
        stamp = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{hashlib.sha256(data).hexdigest()[:8]}"
        backup = path.with_name(f"{path.name}.{stamp}.backup")
        write_atomically(backup, data, parents=True)
        return backup.name

    def _put(self, folder: str, state: Snapshot | None) -> None:
        path = self._directory.state_path(folder)
        if state:
            write_atomically(path, state.as_file(), parents=True)
            self.states[folder] = state
        else:
            path.unlink(missing_ok=True)
            self.states.pop(folder, None)

    def _note_path(self, folder: str) -> Path:
        return self._directory.work / f"{folder}.stored"

    def _note_as_stored(self, folder: str, state: Snapshot) -> None:
        if read(self._note_path(folder)) != _digest(state):
            write_atomically(self._note_path(folder), _digest(state), private=False, durable=False, parents=True)

    async def take_from(self, other: Directory) -> list[str]:
        """Bring over the states that are further there than here. Returns the folders with an unrelated one in each."""

        def take() -> list[str]:
            unrelated = []
            for folder in sorted(self._checked_out):
                theirs, ours = on_disk(other, folder).state, self.states.get(folder)
                if theirs is None:
                    continue
                is_live = theirs.serial > self._shelf.index.ended.get(theirs.lineage, -1)
                if is_ahead(theirs, ours) if ours and not ours.is_empty else is_live:
                    with self._directory.explaining():
                        self._back_up(folder, on_disk(self._directory, folder), theirs, "the interrupted run's")
                        self._put(folder, theirs)
                elif ours and is_live and not theirs.is_empty and theirs.lineage != ours.lineage:
                    unrelated.append(folder)
            return unrelated

        return await anyio.to_thread.run_sync(take)

    async def commit(self, states: Mapping[str, Snapshot], ledger: Ledger | None = None) -> None:
        """Check in, and then put `states` in the place of their folders' own.

        The backend comes first, and takes all or nothing. After a crash, a check-out does the rest.
        """
        async with self._turn:
            with anyio.CancelScope(shield=True):
                # Only a state that the backend has had can be known as stale afterwards.
                await self._shelf.save(self.states, ledger=ledger)
                await self._shelf.save(states)
                with self._directory.explaining():
                    for folder, state in states.items():
                        await anyio.to_thread.run_sync(self._put, folder, state)
                        await anyio.to_thread.run_sync(self._note_as_stored, folder, state)

    @property
    def is_busy(self) -> bool:
        return self._turn.locked()

    async def check_in(self, before_saving: Callable[[], Awaitable[Ledger | None]] | None = None) -> bool:
        """Save all folders as one change, and say whether there was any.

        `before_saving` finds `states` fresh. A ledger that it returns is part of the change.
        """
        async with self._turn:
            with anyio.CancelScope(shield=True):
                changes = await anyio.to_thread.run_sync(self._collect)
                for folder, state in changes.items():
                    if state:
                        self.states[folder] = state
                    else:
                        self.states.pop(folder, None)
                is_saved = await self._shelf.save(changes, ledger=await before_saving() if before_saving else None)
                with contextlib.suppress(OSError):  # Without its note, a state is backed up once too often.
                    for folder, state in changes.items():
                        if state and is_saved:
                            await anyio.to_thread.run_sync(self._note_as_stored, folder, state)
        return is_saved

    def _collect(self) -> dict[str, Snapshot | None]:
        found = {folder: self._successor(folder) for folder in sorted(self._checked_out)}
        self.unreadable = {folder: it.problem for folder, it in found.items() if it.problem}
        return {folder: it.state for folder, it in found.items() if not it.problem}

    def _successor(self, folder: str) -> OnDisk:
        """The folder's state now. One that Terraform cannot have made of the last is as good as unreadable."""
        found = OnDisk(state=self.rescued[folder]) if folder in self.rescued else on_disk(self._directory, folder)
        new, last = found.state, self.states.get(folder)
        if new and last and not last.is_empty and (new.lineage != last.lineage or is_ahead(last, new)):
            what = "an earlier state" if new.lineage == last.lineage else "a state of another lineage"
            path = printable(str(self._directory.state_path(folder)))
            return OnDisk(problem=StateError(f"The file {path} was replaced by {what} during the run."))
        return found


def _digest(state: Snapshot) -> bytes:
    return hashlib.sha256(state.data).hexdigest().encode()
