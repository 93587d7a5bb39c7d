"""`Store`: one app's snapshot, journal and history in a backend."""

from __future__ import annotations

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
from reactiform.state.envelope import Damaged, Parcel, damaged, key_of, wrap
from reactiform.state.ledger import Ledger, new_ids
from reactiform.state.view import HistoryEntry
from reactiform.text import listing, printable, quoted

T = TypeVar("T")

SNAPSHOT = "state.json"
JOURNAL = "journal.jsonl"
_HISTORY = re.compile(r"history/([0-9]+)-([0-9]+)\.json")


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
        lines = journal.splitlines(keepends=True)
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            try:
                batch = Parcel(line, "batch", self._where(f"journal, line {number},"))
            except StateError:
                # A crash can cut the last write short, or leave holes in it. Nobody was told that it was saved.
                if number == len(lines) and (not line.endswith(b"\n") or b"\0" in line):
                    break
                raise
            if batch.header != snapshot.header:
                raise damaged(batch.where, "it is not encrypted as the snapshot is")
            codec.replay_batch(ledger, batch.body(self.key), batch.where)
        return ledger

    async def _take_in_recovery_files(self, ledger: Ledger) -> None:
        for path, data in (await self.recovery_files.read()).items():
            parcel = Parcel(data, "recovery", f"The recovery file {printable(str(path))}")
            found = recovery.decode_recovery(parcel.body(await key_of(parcel, self.encryption)), parcel.where)
            if found.lineage == ledger.lineage:
                recovery.take_in(ledger, found)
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
        blobs = dict((await self.fetch(SNAPSHOT, *filter(_HISTORY.fullmatch, self._names))).blobs)
        self.version = version
        snapshot = blobs.pop(SNAPSHOT)
        if name := self._name_in_history(ledger):
            blobs[name] = snapshot
        key = await encryption._new_key() if encryption else None
        for name, data in blobs.items():
            parcel = Parcel(data, "snapshot", self._where(name))
            body = await anyio.to_thread.run_sync(parcel.body, await key_of(parcel, self.encryption))
            blobs[name] = await anyio.to_thread.run_sync(wrap, body, "snapshot", key)
        self.key, self.needs_encrypting = key, False
        await self.compact(ledger, blobs)

    def history(self) -> dict[str, HistoryEntry]:
        """By name, oldest first, as of the last `load` or `fetch`."""
        matches = filter(None, map(_HISTORY.fullmatch, sorted(self._names)))
        return {match[0]: HistoryEntry(serial=int(match[1]), time=float(match[2])) for match in matches}

    async def load_earlier(self, serial: int) -> Ledger:
        await self.fetch()
        names = {entry.serial: name for name, entry in self.history().items()}
        blobs = (await self.fetch(names[serial])).blobs if serial in names else {}
        if not blobs:
            known = listing([str(serial) for serial in reversed(names)]) or "none"
            raise StateError(f"{self._where('history')} has no serial {serial!r}. It has: {known}.")
        parcel = Parcel(blobs[names[serial]], "snapshot", self._where(f"state {serial}"))
        body = parcel.body(await key_of(parcel, self.encryption))
        return (await anyio.to_thread.run_sync(codec.decode_snapshot, body, self.app, parcel.where))[0]

    async def replace_unreadable(self, ledger: Ledger) -> None:
        """Save `ledger` over a state that cannot be read, whose files are kept under other names."""
        self._snapshot = None
        await self.choose_key()
        aside = {name: f"damaged/{ledger.lineage}/{name}" for name in (SNAPSHOT, JOURNAL) if name in self._names}
        await self.compact(ledger, rename=aside)
