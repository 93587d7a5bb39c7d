"""Reading an app's record of runs, for whoever lists, watches or adds to it.

`runs.json` has the runs that a save has recorded, and `runs/<number>.json` the events of each of the latest. What a
run has done since the last save is in the journal: each batch carries a `Chunk` of events, so they cost no commit.
"""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from reactiform.contracts.lock import HolderRequest, Lock
from reactiform.secrecy.encryption import DataKey
from reactiform.state.batches import split_journal
from reactiform.state.envelope import Damaged, Envelope, damaged, decoded
from reactiform.state.runs import Chunk, EventsBody, RunsBody, StoredRun
from reactiform.storage.sealing import EVENTS, JOURNAL, RUNS, Sealed
from reactiform.system.pacing import aside

BYTES_FOR_A_RESOURCE = 1000


class _Carrier(Struct):
    """A batch, without its entries."""

    run: Chunk | None = None


def events_name(run: StoredRun) -> str:
    return f"{EVENTS}{run.number:012d}.json"


class StoredRuns:
    """One consistent view of the record."""

    def __init__(self, store: Sealed) -> None:
        self._store = store
        self.runs: list[StoredRun] = []
        """Oldest first."""
        self.chunks: list[Chunk] = []
        """The events of the last run that only the journal has."""

    async def read(self, blobs: Mapping[str, bytes]) -> None:
        self.runs, self.chunks = [], []
        if RUNS in blobs:
            store, what = self._store, "record of runs"
            body = decoded(await store.body_of(blobs[RUNS], "runs", what), RunsBody, store.where(what))
            if body.app != store.app:
                raise damaged(store.where(what), "it is that of another app")
            self.runs = body.runs
        await self.read_more(blobs.get(JOURNAL, b""))

    async def read_more(self, journal: bytes) -> None:
        """Take in whole batches, up to the first that cannot be read. Loading the state tells of such damage."""
        if not (batches := split_journal(journal[: journal.rfind(b"\n") + 1])):
            return
        where, size = self._store.where("journal"), len(journal) // BYTES_FOR_A_RESOURCE
        try:
            key = await self._store.key_for(await aside(size, Envelope, batches[0], "batch", where))
        except Damaged:
            return
        for chunk in await aside(size, _chunks_in, batches, key, where):
            self._take(chunk)

    def _take(self, chunk: Chunk) -> None:
        if chunk.run and not (self.runs and self.runs[-1].number >= chunk.run.number):
            self.mark_interrupted()  # The one before it, if that was saved as under way.
            self.runs.append(chunk.run)
        # A later run may have recorded this one, and left the journal as it was.
        if self.runs and (run := self.runs[-1]).id == chunk.id and run.outcome == "running":
            self.runs[-1] = run.followed_by(chunk)
            self.chunks.append(replace(chunk, run=None))

    async def saved_chunks(self, run: StoredRun) -> list[Chunk] | None:
        """`None` if there are none, or none any more."""
        store, name, what = self._store, events_name(run), f"record of the events of run {run.id}"
        if (data := (await store.peek(name)).blobs.get(name)) is None:
            return None
        body, size = await store.body_of(data, "events", what), len(data) // BYTES_FOR_A_RESOURCE
        found = await aside(size, decoded, body, EventsBody, store.where(what))
        return found.chunks if found.id == run.id else None

    async def has_died(self, lock: Lock) -> bool:
        """Whether the last run has not ended, and no longer holds its lock. It may have ended since this was read."""
        if not self.runs or (run := self.runs[-1]).outcome != "running":
            return False
        if run.lock is None:
            lock = self._store.backend.lock
        elif run.lock != lock.address:
            return False  # That lock cannot be asked from here.
        holder = await self._store.ask(lock.holder(HolderRequest(app=self._store.app)))
        return holder is None or (holder.id, holder.since) != (run.lock_id, run.started)

    def mark_interrupted(self) -> None:
        if self.runs and self.runs[-1].outcome == "running":
            self.runs[-1] = replace(self.runs[-1], outcome="interrupted", has_changed=True)


def _chunks_in(batches: list[bytes], key: DataKey | None, where: str) -> list[Chunk]:
    chunks: list[Chunk] = []
    for data in batches:
        try:
            envelope = Envelope(data, "batch", where)
            if envelope.header != (key.header if key else None):
                break
            chunks += filter(None, [decoded(envelope.body(key), _Carrier, where).run])
        except Damaged:
            break
    return chunks


async def read_runs(store: Sealed, lock: Lock) -> list[StoredRun]:
    """Newest first. This takes no lock, and works even if the state is damaged."""
    found, checked = StoredRuns(store), None
    while True:
        await found.read((await store.fetch(RUNS, JOURNAL)).blobs)
        if found.runs and found.runs[-1].id == checked:
            found.mark_interrupted()
        if not await found.has_died(lock):
            return found.runs[::-1]
        checked = found.runs[-1].id
