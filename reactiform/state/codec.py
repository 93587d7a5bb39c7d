"""The bodies of snapshots and journal batches."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from reactiform.state.entries import Begin, Entry, Publish, Put
from reactiform.state.envelope import damaged, decoded
from reactiform.state.ledger import Ledger
from reactiform.state.packing import Convert, are_json, pack, unpack_known
from reactiform.state.records import Intent, Record, Stored
from reactiform.state.sharing import Sharing
from reactiform.values.errors import StateError
from reactiform.values.marks import Secret
from reactiform.values.text import quoted

R = TypeVar("R", Record, Raw)

# No other thread runs during a call into msgspec, the event loop's included, so each call takes only some records.
_RECORDS_AT_ONCE = 250
# No JSON text has this byte.
_GAP = b"\0"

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


class _Batch(Stored, frozen=True):
    lineage: str
    serial: int
    entries: list[Entry]


def converted_record(record: Record, convert: Convert) -> Record:
    """`record` with `pack` or `unpack` applied to its values: itself, if they need nothing."""
    inputs, outputs = convert(record.inputs), convert(record.outputs)
    settings, private, drift = record.provider, record.private, record.drift
    if settings.config and (config := convert(settings.config)) is not settings.config:
        settings = replace(settings, config=_mapping(config))
    if private is not None and private is not True:
        private = convert(private)
    if drift:
        drift = _mapping(convert(drift))
    unchanged = inputs is record.inputs and outputs is record.outputs and settings is record.provider
    if unchanged and private is record.private and drift is record.drift:
        return record
    return replace(
        record, inputs=_mapping(inputs), outputs=_mapping(outputs), provider=settings, private=private, drift=drift
    )


def converted_intent(intent: Intent, convert: Convert) -> Intent:
    record = converted_record(intent.record, convert)
    return intent if record is intent.record else replace(intent, record=record)


def converted_entry(entry: Entry, convert: Convert) -> Entry:
    if type(entry) is Put:
        record = converted_record(entry.record, convert)
        return entry if record is entry.record else replace(entry, record=record)
    if type(entry) is Begin:
        intent = converted_intent(entry.intent, convert)
        return entry if intent is entry.intent else Begin(intent)
    if type(entry) is Publish and entry.output is not None:
        return replace(entry, output=replace(entry.output, value=convert(entry.output.value)))
    return entry


def _mapping(value: Any) -> Any:
    if type(value) is not dict:
        raise ValueError(f"a record has {'a secret' if type(value) is Secret else 'one value'} in place of its fields")
    return value


@contextlib.contextmanager
def unpacking(where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise damaged(where, f"it holds a value that cannot be read ({type(error).__name__})") from None


class Plain:
    """Tells whether records hold nothing but JSON, and remembers those that do.

    Values are never changed in place, and the same ones come by in an intent, a result and a snapshot.
    """

    def __init__(self) -> None:
        self._known: dict[str, Record] = {}

    def are(self, records: list[Record]) -> bool:
        values: list[Any] = []
        for record in records:
            known = self._known.get(record.instance)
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
        self.remember(records)
        return True

    def remember(self, records: list[Record]) -> None:
        self._known.update(zip(map(_instance, records), records, strict=True))

    def converted(self, records: list[Record], convert: Convert) -> list[Record]:
        return records if self.are(records) else [converted_record(record, convert) for record in records]


def _parts(items: list[R]) -> Iterator[list[R]]:
    return (items[start : start + _RECORDS_AT_ONCE] for start in range(0, len(items), _RECORDS_AT_ONCE))


def _encoded(records: list[Record], plain: Plain) -> Iterator[bytes]:
    """A JSON array, without its brackets."""
    for number, part in enumerate(_parts(records)):
        yield b"," * (number > 0) + encode(plain.converted(part, pack))[1:-1]


def _decoded(texts: list[Raw], body: bytes, where: str, plain: Plain) -> list[Record]:
    records: list[Record] = []
    sharing = Sharing()
    for part in _parts(texts):
        try:
            found = _decode_records(b"[%s]" % b",".join(part))
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            decoded(body, _Snapshot[Record], where)  # This error says which record it is.
            raise
        # Unpacking makes new settings for each record, so sharing comes after it.
        unpacked = plain.converted(found, unpack_known)
        shared = sharing.shared(unpacked)
        records += shared
        if unpacked is found:
            plain.remember(shared)
    return records


def encode_snapshot(ledger: Ledger, time: float, plain: Plain) -> Iterator[bytes]:
    """In pieces, so that a large one need not be in memory twice."""
    assert ledger.lineage is not None
    frame = encode(
        _Snapshot(
            ledger.app,
            ledger.lineage,
            ledger.serial,
            time,
            [Raw(_GAP)],
            [Raw(_GAP)],
            [converted_intent(intent, pack) for intent in ledger.intents.values()],
            [converted_intent(intent, pack) for intent in ledger.failed.values()],
            ledger.used_barriers(),
            [Publish(*key, replace(output, value=pack(output.value))) for key, output in ledger.outputs.items()],
        )
    )
    for piece, records in zip(frame.split(_GAP), (list(ledger.current.values()), ledger.old(), []), strict=True):
        yield piece
        yield from _encoded(records, plain)


def decode_snapshot(body: bytes, app: str, where: str, plain: Plain) -> tuple[Ledger, float]:
    """The state, and when it was saved."""
    snapshot = decoded(body, _Snapshot[Raw], where)
    if snapshot.app != app:
        raise StateError(f"{where} belongs to app {quoted(snapshot.app)}. Put it back where it came from.")
    ledger = Ledger(app, snapshot.lineage, snapshot.serial)
    ledger.barriers = snapshot.barriers
    with unpacking(where):
        current, old = _decoded(snapshot.current, body, where, plain), _decoded(snapshot.old, body, where, plain)
        ledger.current = {record.urn: record for record in current}
        ledger.objects = {record.instance: record for record in (*current, *old)}
        for intent in snapshot.intents:
            ledger.apply(Begin(converted_intent(intent, unpack_known)))
        for intent in snapshot.failed:
            ledger.failed[intent.operation, intent.record.urn] = converted_intent(intent, unpack_known)
        for entry in snapshot.outputs:
            ledger.apply(converted_entry(entry, unpack_known))
    if len(ledger.current) != len(current) or len(ledger.objects) != len(current) + len(old):
        raise damaged(where, "two records have the same URN or instance")
    if len(ledger.intents) != len(snapshot.intents) or len(ledger.outputs) != len(snapshot.outputs):
        raise damaged(where, "an intent or an output is there twice, or an output has no value")
    return ledger, snapshot.time


def encode_batch(lineage: str, serial: int, entries: Sequence[Entry], plain: Plain) -> bytes:
    records = [entry.record for entry in entries if type(entry) is Put]
    records += [entry.intent.record for entry in entries if type(entry) is Begin]
    if Publish in map(type, entries) or not plain.are(records):
        entries = [converted_entry(entry, pack) for entry in entries]
    return encode(_Batch(lineage, serial, list(entries)))


def replay_batch(ledger: Ledger, body: bytes, where: str) -> None:
    batch = decoded(body, _Batch, where)
    if (batch.lineage, batch.serial) != (ledger.lineage, ledger.serial + 1):
        raise damaged(where, f"it does not follow commit {ledger.serial} of this state")
    with unpacking(where):
        for entry in batch.entries:
            ledger.apply(converted_entry(entry, unpack_known))
    ledger.serial = batch.serial
