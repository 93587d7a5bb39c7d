"""`Store`: one app's snapshot, journal and history in a backend."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Awaitable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import anyio.to_thread

from reactiform.contracts.backend import AppendRequest, Backend, Loaded, LoadRequest, SaveRequest
from reactiform.contracts.lock import Lease
from reactiform.dispatch.recovery_files import RecoveryFiles
from reactiform.errors import ReactiformError, StateError
from reactiform.state import codec, recovery
from reactiform.state.encryption import DataKey, Encryption
from reactiform.state.entries import Entry
from reactiform.state.envelope import Damaged, Kind, Parcel, damaged, is_torn, key_of, split_journal, wrap
from reactiform.state.ledger import Ledger, new_ids
from reactiform.state.view import HistoryEntry
from reactiform.text import listing, printable, quoted

T = TypeVar("T")

SNAPSHOT = "state.json"
JOURNAL = "journal.jsonl"
_HISTORY = re.compile(r"history/([0-9]+)-([0-9]+)\.json")
_DAMAGED = "damaged/"


class Store:
    """Call `load` first. To write, give it a lease, and call `open` before the first `append`."""

    def __init__(
        self, backend: Backend, app: str, encryption: Encryption | None, recovery_dir: Path | None, keep_history: int
    ) -> None:
        self.backend = backend
        self.app = app
        self.encryption = encryption
        self.recovery_files = RecoveryFiles(recovery_dir, backend.address, app)
        self._keep_history = keep_history
        self.lease: Lease | None = None
        self.version: str | None = None
        self.recovered: list[Path] = []
        """The recovery files whose results the loaded state includes."""
        self.warnings: list[str] = []
        self.key: DataKey | None = None
        """What is written from now on is encrypted with this."""
        self.needs_encrypting = False
        self._names: set[str] = set()
        self._snapshot: HistoryEntry | None = None
        self._can_append = False

    def _where(self, what: str) -> str:
        return f"The {what} of app {quoted(self.app)} in {printable(self.backend.address)}"

    async def _ask(self, call: Awaitable[T]) -> T:
        try:
            return await call
        except ReactiformError:
            raise
        except Exception as error:
            problem = f"{type(error).__name__}: {printable(str(error))}"
            raise StateError(f"{self._where('state')} cannot be reached: {problem}") from error

    async def fetch(self, *names: str) -> Loaded:
        loaded = await self._ask(self.backend.load(LoadRequest(app=self.app, names=names, lease=self.lease)))
        self.version, self._names = loaded.version, set(loaded.names)
        return loaded

    async def load(self) -> Ledger:
        loaded = await self.fetch(SNAPSHOT, JOURNAL)
        ledger = Ledger(self.app)
        if loaded.version is not None:
            try:
                ledger = await self._decode(loaded.blobs)
            except Damaged as error:
                advice = "Nothing was changed. Put back a good copy, or restore() a state from its history()."
                if self._snapshot:
                    advice += f" The state before this journal can be restored too, as serial {self._snapshot.serial}."
                raise Damaged(f"{error} {advice}") from None
        await self._take_in_recovery_files(ledger)
        self.needs_encrypting = self.key is None and await self.choose_key() is not None and bool(self._snapshot)
        return ledger

    async def choose_key(self) -> DataKey | None:
        if self.key is None and self.encryption:
            self.key = await self.encryption._new_key()
        return self.key

    async def _decode(self, blobs: Mapping[str, bytes]) -> Ledger:
        for name in (SNAPSHOT, JOURNAL):
            if name not in blobs:
                raise damaged(self._where("state"), f"its {name} is missing")
        parcel = await anyio.to_thread.run_sync(Parcel, blobs[SNAPSHOT], "snapshot", self._where("state"))
        self.key = await key_of(parcel, self.encryption)
        self._can_append = parcel.is_current_format and not blobs[JOURNAL]
        return await anyio.to_thread.run_sync(self._replay, parcel, blobs[JOURNAL])

    def _replay(self, snapshot: Parcel, journal: bytes) -> Ledger:
        ledger, saved = codec.decode_snapshot(snapshot.body(self.key), self.app, snapshot.where)
        self._snapshot = HistoryEntry(serial=ledger.serial, time=saved)
        batches = split_journal(journal)
        for number, data in enumerate(batches, 1):
            try:
                batch = Parcel(data, "batch", self._where(f"journal, batch {number},"))
            except Damaged:
                if number < len(batches) or not is_torn(data):
                    raise
                # Nobody was told that it was saved.
                self.warnings.append(f"{self._where('journal')} ends in a write that was cut short. It does not count.")
                break
            if batch.header != snapshot.header:
                raise damaged(batch.where, "it is not encrypted as the snapshot is")
            codec.replay_batch(ledger, batch.body(self.key), batch.where)
        return ledger

    async def _take_in_recovery_files(self, ledger: Ledger) -> None:
        for path, data in (await self.recovery_files.read()).items():
            try:
                parcel = Parcel(data, "recovery", f"The recovery file {printable(str(path))}")
                found = recovery.decode_recovery(parcel.body(await key_of(parcel, self.encryption)), parcel.where)
            except StateError as error:
                # Never `Damaged`, which would let restore() put a sound state aside.
                advice = "To go on without it, move it elsewhere: the state knows its calls as interrupted."
                raise StateError(f"{error} {advice}") from error.__cause__
            if found.lineage == ledger.lineage:
                self.warnings += recovery.take_in(ledger, found)
                self.recovered.append(path)
                self.warnings.append(f"{parcel.where} holds results that an earlier run could not save. They count.")
            else:
                self.warnings.append(
                    f"{parcel.where} is from an earlier state of this app, which has been replaced. It is not used: "
                    "import the objects that it names, if they still exist, and remove it."
                )

    async def open(self, ledger: Ledger) -> None:
        """Make the stored snapshot equal `ledger`, and the journal empty: nothing is appended after a torn line."""
        if self._can_append and not self.recovered and not self.needs_encrypting:
            return
        ledger.lineage = ledger.lineage or next(new_ids())
        ledger.serial += bool(self.recovered)
        await (self.rekey(ledger, self.encryption) if self.needs_encrypting else self.compact(ledger))
        while self.recovered:
            await self.recovery_files.remove(self.recovered.pop())

    async def append(self, ledger: Ledger, entries: Sequence[Entry]) -> None:
        assert self.lease is not None
        assert ledger.lineage is not None
        data = wrap(codec.encode_batch(ledger.lineage, ledger.serial + 1, entries), "batch", self.key)
        request = AppendRequest(app=self.app, version=self.version, lease=self.lease, name=JOURNAL, data=data)
        self.version = (await self._ask(self.backend.append(request))).version
        ledger.serial += 1

    async def compact(self, ledger: Ledger, also: Mapping[str, bytes] = {}, rename: Mapping[str, str] = {}) -> None:
        """In one atomic change, save `ledger` as the snapshot, empty the journal, and add to the history."""
        assert self.lease is not None
        now = time.time()
        data = await anyio.to_thread.run_sync(lambda: wrap(codec.encode_snapshot(ledger, now), "snapshot", self.key))
        if (name := self._name_in_history(ledger)) and name not in also:
            rename = {SNAPSHOT: name}
        names = self._names | {*rename.values(), *also}
        earlier = sorted(filter(_HISTORY.fullmatch, names))
        expired = tuple(earlier[: max(0, len(earlier) - self._keep_history)])
        put = {name: blob for name, blob in also.items() if name not in expired} | {SNAPSHOT: data, JOURNAL: b""}
        request = SaveRequest(
            app=self.app, version=self.version, lease=self.lease, rename=rename, delete=expired, put=put
        )
        self.version = (await self._ask(self.backend.save(request))).version
        self._names = names.difference(expired) | put.keys()
        self._snapshot = HistoryEntry(serial=ledger.serial, time=now)
        self._can_append = True

    def _name_in_history(self, ledger: Ledger) -> str | None:
        """Where the stored snapshot goes when `ledger` takes its place, if it is worth keeping."""
        old = self._snapshot
        return f"history/{old.serial:012d}-{int(old.time)}.json" if old and 0 < old.serial != ledger.serial else None

    async def rekey(self, ledger: Ledger, encryption: Encryption | None) -> None:
        """Write the state and all its history again under `encryption`, as one atomic change."""
        version = self.version
        kept = [name for name in self._names if _HISTORY.fullmatch(name) or name.startswith(_DAMAGED)]
        blobs = dict((await self.fetch(SNAPSHOT, *kept)).blobs)
        self.version = version
        snapshot = blobs.pop(SNAPSHOT)
        if name := self._name_in_history(ledger):
            blobs[name] = snapshot
        key = await encryption._new_key() if encryption else None
        for name, data in blobs.items():
            blobs[name] = await self._rewrapped(name, data, key)
        self.key, self.needs_encrypting = key, False
        await self.compact(ledger, blobs)

    async def _rewrapped(self, name: str, data: bytes, key: DataKey | None) -> bytes:
        """What cannot be read may hold secrets too, and must not stop a change of key: it is sealed as it is."""
        if (body := await self._opened(name, data, "snapshot")) is not None:
            return await anyio.to_thread.run_sync(wrap, body, "snapshot", key)
        remains = await self._opened(name, data, "remains") or data
        return await anyio.to_thread.run_sync(wrap, remains, "remains", key) if key and remains else remains

    async def _opened(self, name: str, data: bytes, kind: Kind) -> bytes | None:
        try:
            parcel = await anyio.to_thread.run_sync(Parcel, data, kind, self._where(name))
            return await anyio.to_thread.run_sync(parcel.body, await key_of(parcel, self.encryption))
        except Damaged:
            return None

    def history(self) -> dict[str, HistoryEntry]:
        """By name, oldest first, as of the last `load` or `fetch`."""
        matches = filter(None, map(_HISTORY.fullmatch, sorted(self._names)))
        return {match[0]: HistoryEntry(serial=int(match[1]), time=float(match[2])) for match in matches}

    async def load_earlier(self, serial: int) -> Ledger:
        await self.fetch()
        names = {entry.serial: name for name, entry in self.history().items()}
        if serial in names and (blobs := (await self.fetch(names[serial])).blobs):
            return await self._earlier(blobs[names[serial]], f"state {serial}")
        # The snapshot is not in the history yet, and is the best that is left if its journal is damaged.
        with contextlib.suppress(Damaged):
            ledger = await self._earlier((await self.fetch(SNAPSHOT)).blobs.get(SNAPSHOT, b""), "state")
            if ledger.serial == serial:
                return ledger
        known = listing([str(serial) for serial in reversed(names)]) or "none"
        raise StateError(f"{self._where('history')} has no serial {serial!r}. It has: {known}.")

    async def _earlier(self, data: bytes, what: str) -> Ledger:
        parcel = await anyio.to_thread.run_sync(Parcel, data, "snapshot", self._where(what))
        body = await anyio.to_thread.run_sync(parcel.body, await key_of(parcel, self.encryption))
        return (await anyio.to_thread.run_sync(codec.decode_snapshot, body, self.app, parcel.where))[0]

    async def replace_unreadable(self, ledger: Ledger) -> None:
        """Save `ledger` over a state that cannot be read, whose files are kept under other names."""
        self._snapshot = None
        await self.choose_key()
        aside = {name: f"{_DAMAGED}{ledger.lineage}/{name}" for name in (SNAPSHOT, JOURNAL) if name in self._names}
        await self.compact(ledger, rename=aside)
        if self.key:
            # The history may be from before encryption was turned on, and no later run would look.
            await self.rekey(ledger, self.encryption)
