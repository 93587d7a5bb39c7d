"""`Recorder`: what the holder of the lock adds to the record of runs. It gives bytes, and `Store` writes them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from reactiform.contracts.events import Event
from reactiform.plan.exposure import values_of
from reactiform.secrecy.masking import secrets_in
from reactiform.secrecy.writing import WriteCheck
from reactiform.state.entries import Drop, Entry, Put
from reactiform.state.envelope import wrap, wrap_pieces
from reactiform.state.ledger import Ledger
from reactiform.state.runs import Chunk, EventsBody, Mask, RunOutcome, RunsBody, Step, StoredEvent, StoredRun
from reactiform.storage.history import unless_unreadable
from reactiform.storage.runs import StoredRuns, events_name
from reactiform.storage.sealing import DAMAGED, EVENTS, RUNS, Sealed
from reactiform.values.errors import StateError

KEPT_WHOLE = 20
"""This many of the latest runs are kept, with their events."""
KEPT_IF_CHANGED = 100
"""So are this many of those that changed something, which a schedule of idle runs must not push out."""

_LONGEST_ERROR, _LONGEST_MESSAGE = 2_000, 10_000
_MOST_RECENT = 500
_SMALL_CHUNK, _CHUNKS_AT_ONCE = 1000, 100
_NOT_STORED = frozenset({"step_succeeded", "run_started", "run_succeeded", "run_failed", "run_cancelled"})
_JOURNALED = frozenset({"create", "update", "delete"})

_encode = msgspec.json.Encoder().encode


class EventLog(Protocol):
    events: list[Event]
    done: int
    total: int
    latest_news: int

    def warn(self, message: str) -> None: ...


class Saving(NamedTuple):
    """What a save must do as well."""

    put: Mapping[str, bytes] = {}
    rename: Mapping[str, str] = {}
    delete: tuple[str, ...] = ()


class Recorder:
    """`is_run` is false for an edit of the state, which is recorded only if it changes something."""

    def __init__(self, store: Sealed, check: WriteCheck, run: StoredRun, log: EventLog, is_run: bool) -> None:
        self._store, self._check, self._log = store, check, log
        self._run, self.is_run = run, is_run
        self._recent: list[Chunk] = []
        """The chunks that are not yet added to `_run`. Adding them together is cheaper."""
        self.is_ready = False
        """Whether the record has been read, so that it can be added to."""
        self.is_closed = False
        """Whether nothing more is to be written."""
        self.has_changed = False
        self.trusts_actor = False
        """The default actor is not searched for secrets, which would cost every run a pass over the app."""
        self._earlier = StoredRuns(store)
        self._is_unreadable = self._is_stored = self._is_in_journal = False
        self._position = 0
        self.untold: list[Step] = []
        """Steps that succeeded with nothing to commit."""
        self._chunks: list[Chunk | Raw] = []
        """Those without a message stay as they were encoded for the journal."""

    @property
    def run(self) -> StoredRun:
        if self._recent:
            self._run, self._recent = self._run.followed_by(*self._recent), []
        return self._run

    @run.setter
    def run(self, run: StoredRun) -> None:
        self._run = run

    async def read(self, blobs: Mapping[str, bytes]) -> None:
        """A record that cannot be read must not stop a deploy: the next save puts it aside."""
        earlier = self._earlier
        try:
            await earlier.read(blobs)
            if earlier.chunks and events_name(earlier.runs[-1]) in self._store.names:
                earlier.chunks[:0] = await earlier.saved_chunks(earlier.runs[-1]) or ()
        except StateError as error:
            if error.retryable:
                raise
            self._is_unreadable = not earlier.runs
        earlier.mark_interrupted()
        self.run = replace(self.run, number=earlier.runs[-1].number + 1 if earlier.runs else 1)
        self.is_ready = True

    def look_for_secrets_of(self, ledger: Ledger) -> None:
        """The calls of a run know those of the records already."""
        parameters = ledger.description.parameters

        def found() -> list[Any]:
            records = () if self.is_run else ledger.objects.values()
            return secrets_in([*map(values_of, records)], [it.value for it in ledger.outputs.values()], parameters)

        self._check.secrets.lazy_sources.append(found)

    def edited(self, ledger: Ledger, entries: Sequence[Entry]) -> None:
        """Before `ledger` takes entries that no call goes with."""
        steps, known = [], ledger.records()
        for entry in entries:
            if type(entry) is Put:
                steps.append((entry.record.urn, "record" if entry.record.instance in known else "import"))
            elif type(entry) is Drop and entry.instance in known:
                steps.append((known[entry.instance].urn, "forget"))
        self.changed([*dict.fromkeys(steps)])

    def changed(self, steps: Sequence[Step]) -> None:
        """For the changes that no journal tells of."""
        self.run = self.run.with_changes(steps)

    def end(self, outcome: RunOutcome = "succeeded", error: str | None = None) -> None:
        """The next save records this, and is the last."""
        self.run = replace(self.run, outcome=outcome, error=error, ended=time.time())

    def has_news(self, older_than: float) -> bool:
        """Whether anything has waited that long for a commit to carry it."""
        times = [it.time for it in self._news()[:1]] if self._is_stored else [self.run.started]
        return any(time.time() - it >= older_than for it in times)

    def _news(self) -> list[Event]:
        # Most events are the two of each step, which the journal has told already.
        if self._log.latest_news <= self._position:
            return []
        return [
            it
            for it in self._log.events[self._position :]
            if (it.action not in _JOURNALED if it.kind == "step_started" else it.kind not in _NOT_STORED)
        ]

    def chunk(self, succeeded: Sequence[Step] = (), started: Sequence[Step] = ()) -> bytes:
        """For the journal: the events so far, and those that the commit which carries them will bring about."""
        before = None if self._is_in_journal else self._checked()
        self._is_stored = self._is_in_journal = True
        chunk = self._next_chunk(succeeded, started)
        data = _encode(chunk)
        if len(data) > _SMALL_CHUNK:
            data = bytes(memoryview(data))  # The copy lacks the spare room that the encoder leaves.
        self._chunks.append(chunk if chunk.events and chunk.texts() else Raw(data))
        return _encode(replace(chunk, run=before)) if before else data

    def _next_chunk(self, succeeded: Sequence[Step] = (), started: Sequence[Step] = ()) -> Chunk:
        log, news = self._log, self._news()
        last = self._recent[-1].last if self._recent else self._run.events
        run = self.run if last > self._run.events + _MOST_RECENT else self._run
        self._position, untold, self.untold = len(log.events), self.untold, []
        chunk = Chunk(
            first=last + 1,
            time=time.time(),
            done=log.done - len(untold),
            total=log.total,
            events=self._stored(news) if news else (),
            succeeded=[*untold, *succeeded] if untold else succeeded,
            started=started,
            id=run.id,
        )
        self._recent.append(chunk)
        return chunk

    def _stored(self, events: list[Event]) -> tuple[StoredEvent, ...]:
        """Of reads that follow each other, only the last is kept."""
        stored: list[StoredEvent] = []
        for event, following in zip(events, [*events[1:], None], strict=True):
            is_read = event.kind == "object_read"
            if not (is_read and following and following.kind == "object_read"):
                # The last commit may have told of successes that came after this event in the run's own order.
                done = event.done if is_read else max(event.done, self.run.steps[0])
                message = event.message and self._text(event.message, _LONGEST_MESSAGE)
                stored.append(StoredEvent(event.time, event.kind, done, event.total, event.urn, event.action, message))
        return tuple(stored)

    def _text(self, text: str, limit: int) -> str:
        """A text is not cut just anywhere: half of a value would not be found if that became a secret."""
        first_line = (text := self._check.text(text)).partition("\n")[0]
        return text if len(text) <= limit else f"{first_line if len(first_line) <= limit else ''} (Too long to keep.)"

    def _checked(self) -> StoredRun:
        run = self.run
        return replace(
            run,
            actor=run.actor if self.trusts_actor else self._check.text(run.actor),
            note=run.note and self._check.text(run.note),
            error=run.error and self._text(run.error, _LONGEST_ERROR),
            has_changed=self.has_changed,
        )

    @property
    def is_due(self) -> bool:
        """Whether a save that empties the journal must bring the record up to date."""
        is_open = self.is_ready and not self.is_closed
        return is_open and bool(self.run.ended or self._is_stored or self._earlier.chunks or self._is_unreadable)

    def saving(self, serial: int, *, is_wanted: bool = False) -> Callable[[], Saving]:
        """Gives the work that takes time, which any thread may do. After the save, call `saved`.

        An operation that has stored nothing yet is left out, unless it has ended or `is_wanted`.
        """
        self._is_stored |= bool(self.run.ended) or is_wanted
        if self._is_stored and (chunk := self._next_chunk()).last >= chunk.first:
            self._chunks.append(chunk)
        own, earlier, mask = replace(self._checked(), serial=serial), self._earlier, self._check.text
        runs = _trimmed([*earlier.runs, *[own] * self._is_stored])
        chunks = {own.number: [it if isinstance(it, Raw) else it.masked(mask) for it in self._chunks]}
        if earlier.chunks:
            chunks[own.number - 1] = [it.masked(mask) for it in earlier.chunks]
        store, key, names = (
            self._store,
            self._store.key,
            {events_name(it) for it in runs[-KEPT_WHOLE:] if it.events > 1},
        )
        expired = tuple(name for name in store.names - names if name.startswith(EVENTS))
        aside = {RUNS: f"{DAMAGED}{own.id}/{RUNS}"} if self._is_unreadable and RUNS in store.names else {}
        if aside:
            self._log.warn(f"{store.where('record of runs')} cannot be read. It is put aside, and begins again.")

        def encoded() -> Saving:
            put = {RUNS: wrap(_encode(RunsBody(store.app, runs)), "runs", key)}
            for run in runs[-2:]:
                if found := chunks.get(run.number):
                    put[events_name(run)] = wrap_pieces(_events_body(run.id, found), "events", key)
            return Saving(put, aside, expired)

        return encoded

    def saved(self) -> None:
        self._earlier.chunks, self._is_unreadable = [], False
        self._is_in_journal, self.is_closed = False, bool(self.run.ended)

    async def texts(self) -> list[str]:
        """All free text in the record: actors, notes, errors and the messages of events."""
        parts: list[StoredRun | Chunk] = [*self._earlier.runs, self.run, *self._earlier.chunks]
        for _, chunks in await self._with_messages():
            parts += chunks
        return [text for part in parts for text in part.texts()]

    async def masked(self, mask: Mask) -> dict[str, bytes]:
        """Mask all that is yet to be written, and give the stored blobs that must change with it."""
        store, earlier, put = self._store, self._earlier, {}
        earlier.runs = [it.masked(mask) for it in earlier.runs]
        earlier.chunks = [it.masked(mask) for it in earlier.chunks]
        self.run = self.run.masked(mask)
        for run, chunks in await self._with_messages():
            if (masked := [it.masked(mask) for it in chunks]) != chunks:
                put[events_name(run)] = wrap(_encode(EventsBody(run.id, masked)), "events", store.key)
        if RUNS in store.names and not self._is_unreadable:
            await (stored := StoredRuns(store)).read((await store.peek(RUNS)).blobs)
            if (runs := [it.masked(mask) for it in stored.runs]) != stored.runs:
                put[RUNS] = wrap(_encode(RunsBody(store.app, runs)), "runs", store.key)
        return put

    async def _with_messages(self) -> list[tuple[StoredRun, list[Chunk]]]:
        found = []
        for run in (it for it in self._earlier.runs if it.has_messages and events_name(it) in self._store.names):
            with unless_unreadable():
                found.append((run, await self._earlier.saved_chunks(run) or []))
        return found


def _events_body(id: str, chunks: Sequence[Chunk | Raw]) -> Iterator[bytes]:
    """An `EventsBody`, in pieces."""
    yield b'{"id":%s,"chunks":[' % _encode(id)
    for start in range(0, len(chunks), _CHUNKS_AT_ONCE):
        yield b"," * (start > 0) + _encode(chunks[start : start + _CHUNKS_AT_ONCE])[1:-1]
    yield b"]}"


def _trimmed(runs: list[StoredRun]) -> list[StoredRun]:
    kept = [*[it for it in runs if it.has_changed][-KEPT_IF_CHANGED:], *runs[-KEPT_WHOLE:]]
    numbers = {it.number for it in kept}
    return [it for it in runs if it.number in numbers]
