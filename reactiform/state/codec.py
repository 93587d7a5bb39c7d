"""The bodies of snapshots and journal batches."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, Generic, TypeVar, cast

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from reactiform.secrecy.writing import WriteCheck
from reactiform.state.description import Description
from reactiform.state.entries import Begin, Describe, Entry, Made, Publish, Put
from reactiform.state.envelope import damaged, decoded
from reactiform.state.ledger import Ledger, call_of
from reactiform.state.packing import Convert, are_json, pack, unpack
from reactiform.state.records import Intent, Record, Stored, with_result
from reactiform.state.sharing import Sharing
from reactiform.state.soundness import check_state
from reactiform.state.unfinished import Unfinished
from reactiform.values import urns
from reactiform.values.errors import StateError
from reactiform.values.marks import Values, has_unknown
from reactiform.values.text import quoted

R = TypeVar("R", Record, Raw)
E = TypeVar("E", bound=Entry)

# No other thread runs during a call into msgspec, the event loop's included, so each call takes only some records.
_RECORDS_AT_ONCE = 250
# No JSON text has this byte.
_GAP = b"\0"
_NO_EVENTS = Raw()

encode = msgspec.json.Encoder().encode
_instance = attrgetter("instance")
_decode_records = msgspec.json.Decoder(list[Record]).decode


class _Snapshot(Stored, Generic[R], frozen=True):
    app: str
    lineage: str
    serial: int
    time: float
    current: list[R]
    old: list[R]
    intents: list[Intent]
    failed: list[Intent]
    barriers: dict[str, tuple[str, ...]]
    outputs: list[Publish]
    unfinished: Unfinished | None = None
    description: Description | None = None
    former_edges: dict[str, tuple[str, ...]] = msgspec.field(default_factory=dict)


class _Batch(Stored, frozen=True):
    lineage: str
    serial: int
    entries: list[Entry | Made]
    run: Raw = _NO_EVENTS
    """The events that it carries. Without entries it carries only those, and leaves the serial as it is."""


class Codec:
    """Turns one app's state into JSON and back. Whatever holds more than plain JSON passes `check` on its way out."""

    def __init__(self, app: str, check: WriteCheck) -> None:
        self.app = app
        self.check = check
        self._plain: dict[str, Record] = {}
        """By instance, records that hold only JSON. The same values come by in an intent, a result and a snapshot."""

    def require_storable(self, entry: Entry) -> None:
        """Raise now what encoding `entry` would raise later, when other entries would be lost with it."""
        if type(entry) is Publish and entry.output:
            self.check.require(urns.of_stack(self.app, entry.stack), {entry.name: entry.output.value})
        elif type(entry) is Describe:
            self.check.require(urns.of_stack(self.app, "parameters"), entry.description.parameters)
        elif type(entry) is Put or type(entry) is Begin:
            record = entry.record if type(entry) is Put else entry.intent.record
            self.check.require(record.urn, *_fields_of(record))

    def packed(self, entry: E) -> E:
        self.require_storable(entry)
        return cast("E", _converted_entry(entry, pack))

    def unpacked(self, entry: E) -> E:
        if isinstance(entry, Put) and entry.added is not None:
            raise ValueError("a result has a field that is never stored")
        return cast("E", _converted_entry(entry, self._unpack))

    def _unpack(self, value: Any) -> Any:
        if (unpacked := unpack(value)) is not value:
            if has_unknown(unpacked):
                raise ValueError("a value is unknown")
            self.check.note_stored(unpacked)
        return unpacked

    def _are_plain(self, records: list[Record], values: list[Any]) -> bool:
        """Whether they hold only JSON, and the other `values` too."""
        plain = self._plain
        for record in records:
            known = plain.get(record.instance)
            if known is record:
                continue
            if known is None or known.inputs is not record.inputs:
                values.append(record.inputs)
            if record.outputs:
                values.append(record.outputs)
            if record.provider.config or record.drift or not (record.private is None or record.private is True):
                values += record.provider.config, record.drift, record.private
        if values and not are_json(values):
            return False
        for record in records if values else ():
            plain[record.instance] = record
        return True

    def _as_they_are(self, entries: Sequence[Entry]) -> list[Entry | Made] | None:
        """Ready to be encoded, unless any must be packed."""
        stored: list[Entry | Made] = []
        records: list[Record] = []
        values: list[Any] = []
        made: dict[str, Record] = {}
        for entry in entries:
            if type(entry) is Begin:
                records.append(entry.intent.record)
            elif type(entry) is Put:
                record = entry.record
                if entry.added is not None:
                    # If the intent has been found plain, only what the result adds is left to look at and to store.
                    if (known := self._plain.get(record.instance)) and known.inputs is record.inputs:
                        made[record.instance] = record
                        values.append(entry.added if record.private is True else [entry.added, record.private])
                        stored.append(Made(record.instance, entry.added, record.private))
                        continue
                    entry = replace(entry, added=None)
                records.append(record)
            elif type(entry) is Publish or type(entry) is Describe:
                entry = self.packed(entry)
            stored.append(entry)
        if not self._are_plain(records, values):
            return None
        self._plain |= made
        return stored

    def encode_batch(self, lineage: str, serial: int, entries: Sequence[Entry], run: bytes = b"") -> bytes:
        stored = self._as_they_are(entries) or [*map(self.packed, entries)]
        return encode(_Batch(lineage, serial, stored, Raw(run) if run else _NO_EVENTS))

    def replay_batch(self, ledger: Ledger, body: bytes, where: str) -> None:
        batch = decoded(body, _Batch, where)
        if (batch.lineage, batch.serial) != (ledger.lineage, ledger.serial + bool(batch.entries or not batch.run)):
            raise damaged(where, f"it does not follow commit {ledger.serial} of this state")
        with unpacking(where):
            for entry in batch.entries:
                ledger.apply(self._put_of(entry, ledger) if isinstance(entry, Made) else self.unpacked(entry))
        ledger.serial = batch.serial

    def _put_of(self, made: Made, ledger: Ledger) -> Put:
        if (intent := ledger.intents.get(made.instance)) is None or intent.operation != "create":
            raise ValueError("a result has no intent")
        outputs = _converted_fields(self._unpack, made.outputs)
        return Put(with_result(intent.record, outputs, self._unpack(made.private)), intent.token)

    def encode_snapshot(self, ledger: Ledger, time: float) -> Iterator[bytes]:
        """In pieces, so that a large one need not be in memory twice."""
        assert ledger.lineage is not None
        description = self.packed(Describe(ledger.description)).description
        frame = _Snapshot(
            ledger.app,
            ledger.lineage,
            ledger.serial,
            time,
            current=[Raw(_GAP)],
            old=[Raw(_GAP)],
            intents=[self.packed(Begin(intent)).intent for intent in ledger.intents.values()],
            failed=[self.packed(Begin(intent)).intent for intent in ledger.failed.values()],
            barriers=ledger.used_barriers(),
            former_edges=ledger.used_former_edges(),
            outputs=[self.packed(Publish(*key, output)) for key, output in ledger.outputs.items()],
            unfinished=ledger.unfinished,
            description=None if description == Description() else description,
        )
        lists = [list(ledger.current.values()), ledger.old(), []]
        for piece, records in zip(encode(frame).split(_GAP), lists, strict=True):
            yield piece
            for number, part in enumerate(_parts(records)):
                packed = part if self._are_plain(part, []) else [self.packed(Put(record)).record for record in part]
                yield b"," * (number > 0) + encode(packed)[1:-1]

    def decode_snapshot(self, body: bytes | memoryview, where: str) -> tuple[Ledger, float]:
        """The state, and when it was saved."""
        snapshot = decoded(body, _Snapshot[Raw], where)
        if snapshot.app != self.app:
            raise StateError(f"{where} belongs to app {quoted(snapshot.app)}. Put it back where it came from.")
        ledger = Ledger(self.app, snapshot.lineage, snapshot.serial)
        ledger.barriers, ledger.former_edges = snapshot.barriers, snapshot.former_edges
        ledger.unfinished = snapshot.unfinished
        with unpacking(where):
            sharing = Sharing(snapshot.lineage)
            current, old = (self._records(it, sharing, body, where) for it in (snapshot.current, snapshot.old))
            ledger.current = {record.urn: record for record in current}
            ledger.objects = {record.instance: record for record in (*current, *old)}
            for intent in snapshot.failed:
                ledger.failed[call_of(intent.operation, intent.record)] = self.unpacked(Begin(intent)).intent
            for intent in snapshot.intents:
                ledger.apply(self.unpacked(Begin(intent)))
            for output in snapshot.outputs:
                ledger.apply(self.unpacked(output))
            if snapshot.description:
                ledger.apply(self.unpacked(Describe(snapshot.description)))
        if len(ledger.current) != len(current) or len(ledger.objects) != len(current) + len(old):
            raise damaged(where, "two records have the same URN or instance")
        if len(ledger.intents) != len(snapshot.intents) or len(ledger.outputs) != len(snapshot.outputs):
            raise damaged(where, "an intent or an output is there twice, or an output has no value")
        check_state(ledger, snapshot.time, where)
        return ledger, snapshot.time

    def _records(self, texts: list[Raw], sharing: Sharing, body: bytes | memoryview, where: str) -> list[Record]:
        records: list[Record] = []
        for part in _parts(texts):
            try:
                found = _decode_records(b"[%s]" % b",".join(part))
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                decoded(body, _Snapshot[Record], where)  # This error says which record it is.
                raise
            if self._are_plain(found, []):
                records += (shared := sharing.shared(found, part))
                self._plain.update(zip(map(_instance, shared), shared, strict=True))
            else:  # Unpacking makes new settings for each record, so sharing comes after it.
                records += sharing.shared([_converted(it, self._unpack) for it in found])
        return records


def _parts(items: list[R]) -> Iterator[list[R]]:
    return (items[start : start + _RECORDS_AT_ONCE] for start in range(0, len(items), _RECORDS_AT_ONCE))


def _fields_of(record: Record) -> list[Values]:
    rest = {"private": record.private, "provider": record.provider.config}
    return [record.inputs, record.outputs, record.drift or {}, rest]


def _converted_fields(convert: Convert, values: Values) -> Values:
    if type(converted := convert(values)) is not dict:
        raise ValueError("a record has one value in place of its fields")
    return converted


def _converted(record: Record, convert: Convert) -> Record:
    fields = functools.partial(_converted_fields, convert)
    return replace(
        record,
        inputs=fields(record.inputs),
        outputs=fields(record.outputs),
        provider=replace(record.provider, config=fields(record.provider.config)),
        private=convert(record.private),
        drift=record.drift and fields(record.drift),
    )


def _converted_entry(entry: Entry, convert: Convert) -> Entry:
    if type(entry) is Put:
        return replace(entry, record=_converted(entry.record, convert), added=None)
    if type(entry) is Begin:
        return replace(entry, intent=replace(entry.intent, record=_converted(entry.intent.record, convert)))
    if type(entry) is Publish and entry.output is not None:
        return replace(entry, output=replace(entry.output, value=convert(entry.output.value)))
    if type(entry) is Describe:
        parameters = _converted_fields(convert, entry.description.parameters)
        return Describe(replace(entry.description, parameters=parameters))
    return entry


@contextlib.contextmanager
def unpacking(where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise damaged(where, f"it holds a value that cannot be read ({type(error).__name__})") from None
