"""`FolderStore`: the folders' states in the app's backend, with their index and their history."""

from __future__ import annotations

import re
from collections.abc import Mapping

import anyio.to_thread
import msgspec

from reactiform.contracts.backend import conflict_error
from reactiform.state.envelope import damaged, wrap
from reactiform.state.ledger import Ledger
from reactiform.storage.sealing import FOLDERS
from reactiform.storage.store import FOLDER_RUN, FOLDER_STATES, Store
from reactiform.terraform.folders import manifest
from reactiform.terraform.folders.folder_state import FolderState
from reactiform.terraform.folders.manifest import Index, RunMarker
from reactiform.values.text import quoted

_INDEX = f"{FOLDERS}index.json"
_HISTORY = f"{FOLDERS}history/"
_STATE = re.compile(rf"{FOLDER_STATES}(.+)\.json")


class FolderStore:
    """Change `index.folders` and `running`, and the next `save` stores them."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.index = Index(manifest.VERSION, store.app)
        self.states: dict[str, FolderState] = {}
        self.running: RunMarker | None = None
        self._saved_metadata = self._metadata()
        self._archived: set[str] = set()
        self._may_have_saved = False

    @classmethod
    async def load(cls, store: Store) -> FolderStore:
        """Call `store.load` first."""
        folder_store = cls(store)
        names = [name for name in store.names if name in (_INDEX, FOLDER_RUN) or _STATE.fullmatch(name)]
        for name, data in (await store.fetch(*names)).blobs.items() if names else ():
            body, where = await store.body_of(data, "terraform", name), store.where(name)
            if match := _STATE.fullmatch(name):
                folder_store.states[match[1]] = await anyio.to_thread.run_sync(FolderState.parse, body, where)
            elif name == _INDEX:
                folder_store.index = manifest.read(body, Index, where)
            else:
                folder_store.running = manifest.read(body, RunMarker, where)
        if folder_store.index.app != store.app:
            raise damaged(store.where(_INDEX), f"it is that of app {quoted(folder_store.index.app)}")
        if unlisted := sorted(folder_store.states.keys() - folder_store.index.folders.keys()):
            raise damaged(store.where(_INDEX), f"it lacks the folder {quoted(unlisted[0])}, which has a state")
        folder_store._saved_metadata = folder_store._metadata()
        return folder_store

    def _metadata(self) -> bytes:
        return msgspec.json.encode([self.index.folders, self.running], order="sorted")

    async def save(self, states: Mapping[str, FolderState | None], *, ledger: Ledger | None = None) -> bool:
        """One atomic change, if anything differs, and whether it did. `None` or an empty state deletes the stored one.

        With `ledger`, the engine's snapshot is part of the same change.
        """
        if self._may_have_saved:
            await self._catch_up()
        changes = {
            folder: state
            for folder, state in states.items()
            if (state.data if state and not state.is_empty else None) != self._data_of(folder)
        }
        metadata = self._metadata()
        if not changes and ledger is None and metadata == self._saved_metadata:
            return False
        index = msgspec.structs.replace(self.index, revision=self.index.revision + 1, ended=dict(self.index.ended))
        bodies: dict[str, bytes] = {}
        rename: dict[str, str] = {}
        delete = [] if self.running else [FOLDER_RUN]
        for folder, state in changes.items():
            name, old = f"{FOLDER_STATES}{folder}.json", self.states.get(folder)
            is_kept = state is not None and not state.is_empty
            if state and is_kept:
                bodies[name] = state.data
            else:
                index.ended.update({last.lineage: last.serial for last in (old, state) if last})
            # Archive once for each run, or a long run's check-ins would push all other runs out of the history.
            if old and not (is_kept and folder in self._archived):
                rename[name] = f"{_HISTORY}{folder}/{index.revision:012d}.json"
                earlier = [*self._history(folder), rename[name]]
                delete += earlier[: max(0, len(earlier) - self.store.keep_history)]
        bodies[_INDEX] = msgspec.json.encode(index, order="sorted")
        if self.running:
            bodies[FOLDER_RUN] = msgspec.json.encode(self.running)
        key = self.store.key
        put = await anyio.to_thread.run_sync(lambda: {name: wrap(it, "terraform", key) for name, it in bodies.items()})
        self._may_have_saved = True
        await (self.store.compact(ledger, put, rename, delete) if ledger else self.store.save(put, rename, delete))
        self._may_have_saved = False
        self.index, self._saved_metadata = index, metadata
        self._archived.update(changes)
        for folder, state in changes.items():
            if state and not state.is_empty:
                self.states[folder] = state
            else:
                del self.states[folder]
        return True

    def _data_of(self, folder: str) -> bytes | None:
        return self.states[folder].data if folder in self.states else None

    async def _catch_up(self) -> None:
        """Read the backend again after a save that raised, since the write may have got through."""
        store = self.store
        if store.lost:
            raise store.lost
        store.forget_version()
        await store.fetch()
        stored = await FolderStore.load(self.store)
        if stored.index.revision - self.index.revision not in (0, 1):
            raise conflict_error(self.store.app)
        self.index = msgspec.structs.replace(stored.index, folders=self.index.folders)
        self.states, self._saved_metadata, self._may_have_saved = stored.states, stored._saved_metadata, False

    def _history(self, folder: str) -> list[str]:
        return sorted(name for name in self.store.names if name.startswith(f"{_HISTORY}{folder}/"))

    async def earlier(self, folder: str) -> list[FolderState]:
        """Oldest first."""
        blobs = (await self.store.fetch(*self._history(folder))).blobs
        store = self.store
        bodies = {store.where(name): await store.body_of(blobs[name], "terraform", name) for name in sorted(blobs)}
        return await anyio.to_thread.run_sync(
            lambda: [FolderState.parse(body, where) for where, body in bodies.items()]
        )
