"""`Store`: one app's snapshot, journal and history in a backend."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from reactiform.contracts.backend import Backend, Loaded, PurgeRequest
from reactiform.contracts.summary import SUMMARY, Summary
from reactiform.plan.exposure import foreseen
from reactiform.plan.objects import Refusal
from reactiform.plan.result import PlanResult
from reactiform.secrecy.encryption import Encryption
from reactiform.secrecy.writing import WriteCheck
from reactiform.state.batches import is_torn, split_journal
from reactiform.state.codec import Codec
from reactiform.state.description import Description
from reactiform.state.entries import Entry
from reactiform.state.envelope import Damaged, Envelope, damaged, wrap, wrap_pieces
from reactiform.state.ledger import Ledger
from reactiform.state.runs import Step
from reactiform.state.soundness import check_state
from reactiform.state.view import HistoryEntry
from reactiform.storage.blobs import GUARD, MOVE
from reactiform.storage.copies import Copies
from reactiform.storage.history import Addition, History, entries_in, expired, name_of
from reactiform.storage.recorder import Recorder, Saving
from reactiform.storage.recovery import RecoveryFiles
from reactiform.storage.sealing import (
    DAMAGED,
    ENCRYPTED,
    FOLDERS,
    JOURNAL,
    RUNS,
    SNAPSHOT,
    Sealed,
    kind_of,
    mark_for,
)
from reactiform.storage.staging import STAGED, Staging
from reactiform.storage.summaries import summary_of
from reactiform.system.ids import new_id
from reactiform.system.pacing import aside
from reactiform.values import urns
from reactiform.values.errors import ReactiformError, StateError
from reactiform.values.text import listing, printable, quoted
from reactiform.values.wording import spelled

FOLDER_STATES = f"{FOLDERS}states/"
FOLDER_RUN = f"{FOLDERS}running.json"


def _has_folders(names: Iterable[str]) -> bool:
    return any(name.startswith((FOLDER_STATES, FOLDER_RUN)) for name in names)


class Store(Sealed):
    """Call `load` first. To write, give it a lease, and call `open` before the first `append`."""

    def __init__(
        self, backend: Backend, app: str, encryption: Encryption | None, recovery_dir: Path | None, keep_history: int
    ) -> None:
        super().__init__(backend, app, encryption)
        self.check = WriteCheck(encryption)
        self.codec = Codec(app, self.check)
        self.recovery_files = RecoveryFiles(recovery_dir, self._place, self.codec, encryption)
        self.keep_history = keep_history
        self.keeps_earlier = True
        """False for a run that only records what it has read, or a schedule of those would fill the history."""
        self.warnings: list[str] = []
        self.needs_encrypting = False
        self.has_journal = False
        """As loaded, and in the current format."""
        self._snapshot: HistoryEntry | None = None
        self._can_append = self._is_current_format = False
        self._copies: Copies | None = None
        self._summary: Summary | None = None
        """That of the last snapshot that this store saved."""
        self._journal: bytes | None = None
        """All that the journal holds, until a batch of entries is added."""
        self.recorder: Recorder | None = None
        self._ledger: Ledger | None = None
        """The last that was loaded or saved."""
        self._stored_serial = self._snapshot_size = 0
        self._prepared: Addition | None = None
        """What keeps the stored snapshot in the history. Any save that could change either drops it."""
        self._has_only_events = False
        """Whether the journal can be emptied with no new snapshot."""

    async def load(self) -> Ledger:
        loaded = await self._fetch_state()
        ledger = Ledger(self.app)
        if loaded.version is not None:
            try:
                ledger = await self.decode(loaded.blobs)
            except Damaged as error:
                if not self.lease and (await self.peek()).version != loaded.version:
                    return await self.load()  # It may have been encrypted just now.
                advice = (
                    "Nothing was changed. Put back a good copy, "
                    f"or {spelled('restore()')} a state from its {spelled('history()')}."
                )
                if self._snapshot:
                    advice += f" The state before this journal can be restored too, as serial {self._snapshot.serial}."
                raise Damaged(f"{error} {advice}") from None
        if self.key:
            await self.note(True)
        self.warnings += await self.recovery_files.take_in(ledger)
        self.needs_encrypting = self.key is None and await self.choose_key() is not None and bool(self._snapshot)
        self._ledger, self._stored_serial = ledger, ledger.serial
        if self.recorder:
            self.recorder.look_for_secrets_of(ledger)
        return ledger

    async def _fetch_state(self) -> Loaded:
        if self.recorder is None or self.recorder.is_ready:
            return await self.fetch(SNAPSHOT, JOURNAL)
        try:
            loaded = await self.fetch(SNAPSHOT, JOURNAL, RUNS)
        except StateError as error:
            if error.retryable:
                raise
            loaded = await self.fetch(SNAPSHOT, JOURNAL)  # It may be only the record of runs that is lost.
        await self.recorder.read(loaded.blobs)
        return loaded

    @property
    def needs_saving(self) -> bool:
        return bool(self.recovery_files.taken_in) or self.needs_encrypting

    def plan_warnings(self) -> list[str]:
        unencrypted = "The state is not encrypted yet. Applying encrypts it, with its history."
        return [*self.warnings, *[unencrypted] * self.needs_encrypting]

    def plan_refusals(self) -> list[Refusal]:
        """An app is managed by the engine or by Terraform, never by both."""
        held = (name for name in self.names if name.startswith(FOLDER_STATES))
        if folders := sorted(name.removeprefix(FOLDER_STATES).removesuffix(".json") for name in held):
            message = (
                f"Terraform manages app {quoted(self.app)}, in the folders {printable(listing(folders))}. Use "
                "`reactiform terraform`, or take each folder's state back with `reactiform state import-terraform`."
            )
        elif FOLDER_RUN in self.names:
            message = (
                f"An interrupted Terraform run may have made objects for app {quoted(self.app)}. "
                "Finish it with `reactiform terraform apply` or `reactiform terraform destroy`."
            )
        else:
            return []
        return [Refusal(urns.of_stack(self.app, folders[0] if folders else "terraform"), message)]

    async def decode(self, blobs: Mapping[str, bytes]) -> Ledger:
        for name in (SNAPSHOT, JOURNAL):
            if name not in blobs:
                raise damaged(self.where("state"), f"its {name} is missing")
        envelope = await anyio.to_thread.run_sync(Envelope, blobs[SNAPSHOT], "snapshot", self.where("state"))
        self.key = await self.key_for(envelope)
        self._journal = blobs[JOURNAL] if self.lease else None
        self.has_journal = envelope.is_current_format and bool(blobs[JOURNAL])
        self._is_current_format, self._snapshot_size = envelope.is_current_format, len(blobs[SNAPSHOT])
        self._can_append = envelope.is_current_format and not blobs[JOURNAL]
        return await anyio.to_thread.run_sync(self._replay, envelope, blobs[JOURNAL])

    def _replay(self, snapshot: Envelope, journal: bytes) -> Ledger:
        ledger, saved = self.codec.decode_snapshot(snapshot.view(self.key), snapshot.where)
        self._snapshot = HistoryEntry(serial=ledger.serial, time=saved)
        if snapshot.is_current_format and any(it.serial >= ledger.serial for it in self.history().values()):
            raise damaged(snapshot.where, f"it has the serial {ledger.serial}, and its history has gone further")
        batches = split_journal(journal)
        for number, data in enumerate(batches, 1):
            try:
                batch = Envelope(data, "batch", self.where(f"journal, batch {number},"))
            except Damaged:
                if number < len(batches) or not is_torn(data):
                    raise
                # Nobody was told that it was saved.
                self.warnings.append(f"{self.where('journal')} ends in a write that was cut short. It does not count.")
                break
            if batch.header != snapshot.header:
                raise damaged(batch.where, "it is not encrypted as the snapshot is")
            self.codec.replay_batch(ledger, batch.body(self.key), batch.where)
        if batches:
            check_state(ledger, saved, self.where("journal"))
        if not snapshot.is_current_format and ledger.serial and ledger.is_empty() and not _has_folders(self.names):
            ledger.description = Description(retired=True)  # Format 1 had no other sign of a destroy.
        if self.lease and self.encryption:
            # A release that wrote an earlier format left the copies unmarked.
            self._copies = Copies(self, self.recorder, ledger if snapshot.is_current_format else None)
        return ledger

    async def open(self, ledger: Ledger) -> None:
        """Make the stored snapshot equal `ledger`, and the journal empty: nothing is appended after a torn line."""
        if self._can_append and not self.needs_saving:
            return
        ledger.lineage = ledger.lineage or new_id()
        ledger.serial += bool(self.recovery_files.taken_in)
        # Format 1 allowed an older snapshot to be put back.
        ledger.serial = max([ledger.serial, *(it.serial + 1 for it in self.history().values())])
        await (self.rekey(ledger, self.encryption) if self.needs_encrypting else self.compact(ledger))
        await self.recovery_files.remove_taken_in()

    async def mark_copies(self, ledger: Ledger, plan: PlanResult) -> None:
        """After `open`, mark what `plan` makes secret and remove what it makes write-only, wherever that is stored."""
        records = ((plan.ledger.current.get(urn), patterns) for urn, patterns in plan.write_only.items())
        newly = [(it, patterns) for it, patterns in records if it and len(it.write_only) < len(patterns)]
        # By instance too, as a resource may have been moved.
        if paths := {name: patterns for it, patterns in newly for name in (it.urn, it.instance)}:
            await Copies(self, self.recorder, None).remove(paths)
        if self._copies and plan.stores_secret:
            await self._copies.mark_for(ledger, await aside(plan.size, foreseen, plan))

    async def prepare_history(self) -> None:
        """Before a run's steps, since this reads two snapshots, and memory is fullest when the run ends."""
        with contextlib.suppress(ReactiformError):  # The end of the run tries again.
            self._prepared = await self._addition(self._stored_serial + 1)

    async def commit(self, ledger: Ledger, entries: list[Entry]) -> None:
        """Changes that no call goes with: all or nothing, as one new snapshot."""
        for entry in entries:
            self.codec.require_storable(entry)
        with anyio.CancelScope(shield=True):
            if entries or self.recovery_files.taken_in:
                await self.open(ledger)
            if self.recorder:
                self.recorder.edited(ledger, entries)
            if entries and ledger.is_empty():  # To adopt or import into a destroyed app brings it back.
                ledger.description = replace(ledger.description, retired=False)
            if ledger.apply_all(entries):
                ledger.serial += 1
                await self.finish(ledger)

    async def finish(self, ledger: Ledger) -> None:
        """Compact, as the last thing that an edit does. So the edit and its record are one atomic change."""
        self.note_end()
        await self.compact(ledger)

    def note_end(self) -> None:
        """The next save is the one that makes this operation a success."""
        if self.recorder:
            self.recorder.end()

    async def append(
        self, ledger: Ledger, entries: Sequence[Entry], succeeded: Sequence[Step] = (), started: Sequence[Step] = ()
    ) -> None:
        """`succeeded` and `started` are the steps that this commit ends and allows."""
        assert ledger.lineage is not None
        self._can_append = self._has_only_events = False
        if self.recorder:
            self.recorder.has_changed |= self.keeps_earlier
        if self._copies:
            await self._copies.mark_for_batch(ledger, entries)
        events = self.recorder.chunk(succeeded, started) if self.recorder else b""
        body = await aside(len(entries), self.codec.encode_batch, ledger.lineage, ledger.serial + 1, entries, events)
        await self._add_batch(ledger, wrap(body, "batch", self.key))
        self._stored_serial = ledger.serial = ledger.serial + 1
        self._can_append = True

    async def append_events(self) -> None:
        """Commit the events that are waiting, unless another write is under way or the journal is not this run's."""
        ledger, recorder = self._ledger, self.recorder
        if not (self._can_append and ledger and ledger.lineage and recorder) or recorder.run.ended or self.needs_saving:
            return
        self._has_only_events = not self.is_ahead
        body = self.codec.encode_batch(ledger.lineage, ledger.serial, (), recorder.chunk())
        data = wrap(body, "batch", self.key)
        if self._journal is not None:
            self._journal += data
        try:
            await self.extend(JOURNAL, data, can_wait=True)
        except ReactiformError as error:
            self.lose(error)

    @property
    def is_ahead(self) -> bool:
        """Whether the state has moved on from its snapshot."""
        return bool(self._ledger and self._snapshot and self._ledger.serial != self._snapshot.serial)

    async def save_run(self) -> None:
        """Record only the operation, unless the state is absent, moved, or yet to be encrypted or upgraded."""
        is_here = SNAPSHOT in self.names and MOVE not in self.names and self._is_current_format
        if self.recorder and self._ledger and is_here and not (self.needs_encrypting or self.lost):
            self._can_append, could_append = False, self._can_append
            runs = await anyio.to_thread.run_sync(self.recorder.saving(self._stored_serial, is_wanted=True))
            await super().save({**runs.put, **({JOURNAL: b""} if self._has_only_events else {})}, *runs[1:])
            self.recorder.saved()
            self._can_append, self._has_only_events = could_append, False

    async def save(
        self, put: Mapping[str, bytes] = {}, rename: Mapping[str, str] = {}, delete: Sequence[str] = ()
    ) -> None:
        if rename or delete or put.keys() - {JOURNAL, SUMMARY}:
            self._prepared = None
        await super().save(put, rename, delete)
        if self.recorder and self.keeps_earlier and put.keys() - {GUARD}:
            self.recorder.has_changed = True

    async def _add_batch(self, ledger: Ledger, data: bytes) -> None:
        """A run's first batch brings the summary with it, so that a listing tells of a run whose process dies."""
        before, self._journal = self._journal, None
        if before is None or (summary := self.summary_of(ledger)) == self._summary:
            await self.extend(JOURNAL, data)
        else:
            await self.save({JOURNAL: before + data, SUMMARY: summary.encode()})

    def summary_of(self, ledger: Ledger, names: Iterable[str] | None = None) -> Summary:
        """`names` are those that the app is about to have."""
        names = self.names if names is None else names
        return summary_of(ledger, ledger.is_empty() and _has_folders(names))

    async def compact(
        self, ledger: Ledger, also: Mapping[str, bytes] = {}, rename: Mapping[str, str] = {}, delete: Sequence[str] = ()
    ) -> None:
        """In one atomic change, save `ledger` as the snapshot, empty the journal, and add to the history."""
        if self._copies:
            await self._copies.mark_for(ledger, ledger)
        await self._save_snapshot(ledger, also, rename, delete)

    async def _save_snapshot(
        self, ledger: Ledger, also: Mapping[str, bytes], rename: Mapping[str, str] = {}, delete: Sequence[str] = ()
    ) -> None:
        now, self._can_append = time.time(), False
        pieces = self.codec.encode_snapshot(ledger, now)
        data = await anyio.to_thread.run_sync(wrap_pieces, pieces, "snapshot", self.key)
        added = await self._addition(ledger.serial)
        also, rename = {**also, **added.put}, {**rename, **added.rename}
        old = expired([*self.names, *rename.values(), *also], self.keep_history)
        old += (name for name in self.names if name.startswith(STAGED))
        put = {name: blob for name, blob in also.items() if name not in old} | {SNAPSHOT: data, JOURNAL: b""}
        runs = await self._runs_with(ledger)
        put = {runs.rename.get(name, name): blob for name, blob in put.items() if name not in runs.delete}
        self._summary = self.summary_of(ledger, self.names.difference(rename, delete).union(put))
        put |= {**runs.put, SUMMARY: self._summary.encode()}
        put |= {} if ENCRYPTED in self.names else mark_for(self.key)
        rename = {source: runs.rename.get(name, name) for source, name in rename.items()}
        rename |= {name: new for name, new in runs.rename.items() if new not in rename.values()}
        await self.save(put, rename, [*old, *delete, *runs.delete])
        if self.recorder and runs.put:
            self.recorder.saved()
        if self.key:
            await self.note(True)
        self._snapshot, self._journal = HistoryEntry(serial=ledger.serial, time=now), b""
        self._ledger, self._stored_serial, self._has_only_events = ledger, ledger.serial, False
        self._can_append, self._is_current_format, self._snapshot_size = True, True, len(data)

    async def _runs_with(self, ledger: Ledger) -> Saving:
        if not (self.recorder and self.recorder.is_due):
            return Saving()
        self.recorder.has_changed |= self.keeps_earlier
        return await anyio.to_thread.run_sync(self.recorder.saving(ledger.serial))

    def _worth_keeping(self, serial: int) -> HistoryEntry | None:
        """The stored snapshot, if it goes to the history when one with `serial` takes its place."""
        return old if (old := self._snapshot) and 0 < old.serial != serial else None

    async def _addition(self, serial: int) -> Addition:
        if not (self.keeps_earlier and self.keep_history and (entry := self._worth_keeping(serial))):
            return Addition()
        # A snapshot in an earlier format is kept as it was written.
        return self._prepared or await History(self).addition(entry, self._snapshot_size * self._is_current_format)

    async def rekey(self, ledger: Ledger, encryption: Encryption | None) -> None:
        """Write the state and all its history again under `encryption`, as one atomic change."""
        key = await self.new_key(encryption) if encryption else None
        kept = {SNAPSHOT: name_of(entry)} if (entry := self._worth_keeping(ledger.serial)) else {}
        staged = await self.staged([*filter(kind_of, self.names - {SNAPSHOT}), *kept], key, kept)
        before, self.key, self._snapshot = (self.key, self._snapshot), key, None
        try:
            await self._save_snapshot(ledger, staged.put, staged.rename, () if key else (ENCRYPTED,))
        except BaseException:
            self.key, self._snapshot = before  # For the record of the failure, which is saved only if this was not.
            raise
        self.needs_encrypting = False
        await self.note(key is not None)

    async def purge(self, ledger: Ledger) -> None:
        """A backend may be unable to remove an app, so its state first becomes one that holds nothing."""
        assert self.lease is not None
        self.recorder = None
        nothing = Ledger(self.app, ledger.lineage, ledger.serial + 1)
        nothing.description, self._snapshot = Description(retired=True), None
        await self._save_snapshot(nothing, {}, delete=sorted(self.names - {GUARD, ENCRYPTED}))
        await self.recovery_files.remove_all()
        request = PurgeRequest(app=self.app, version=self.version, lease=self.lease)
        await self.ask(self.backend.purge(request))
        self.version, self.names = None, frozenset()
        await self.note(False)

    def history(self) -> dict[str, HistoryEntry]:
        """By name, oldest first, as of the last `load` or `fetch`."""
        return entries_in(self.names)

    async def load_earlier(self, serial: int) -> Ledger:
        return await History(self).load(serial, self.codec)

    async def replace_unreadable(self, ledger: Ledger) -> None:
        """Save `ledger` over a state that cannot be read, whose files are kept under other names."""
        self._snapshot = None
        self.note_end()
        new_names = {name: f"{DAMAGED}{ledger.lineage}/{name}" for name in (SNAPSHOT, JOURNAL) if name in self.names}
        staged = Staging(self)
        if key := await self.choose_key():
            # The rest may be from before encryption was turned on, and no later run would look.
            rest = () if ENCRYPTED in self.names else filter(kind_of, self.names - {SNAPSHOT})
            staged, new_names = await self.staged([*new_names, *rest], key, new_names), {}
        await self._save_snapshot(ledger, staged.put, staged.rename | new_names)
