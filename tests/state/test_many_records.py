"""Records are packed, unpacked and shared many at a time, which must never let one take on another's values."""

import itertools
import zlib
from decimal import Decimal

import pytest
from msgspec.structs import replace

from reactiform import Secret, StateError, UnsafeChangeError
from reactiform.secrecy.encryption import Plaintext
from reactiform.secrecy.writing import WriteCheck
from reactiform.state import sharing
from reactiform.state.codec import Codec
from reactiform.state.entries import Begin, Put
from reactiform.state.envelope import wrap, wrap_pieces
from reactiform.state.ledger import Ledger
from reactiform.state.records import Intent, Record, RecordedOptions, Settings, with_result
from reactiform.values.compare import identical

ODD = [b"x", Decimal("1.0"), 2**53 + 1, -(10**5000), Secret("x"), {"$bytes": "eA=="}, [[{"a": [b""]}]], 1.0, True]


def record(number, part="inputs", value=1, **more):
    parts = {"inputs": {"a": 1}, "outputs": {"a": 1}, "provider": Settings("cloud", config={"a": 1})}
    parts[part] = Settings("cloud", config={"a": value}) if part == "provider" else {"a": value}
    return Record(f"urn:app:{{shop}}:stack:{{main}}:resource:box:{{{number}}}", f"i{number}", "box", **parts, **more)


def values(record):
    return [record.inputs, record.outputs, record.provider.config, record.private, record.drift]


def saved_and_loaded(records, earlier=()):
    """By way of a snapshot, of results in a batch, and of intents in a batch, each after `earlier` were saved."""

    def codec():
        found = Codec("shop", WriteCheck(Plaintext()))
        found.encode_batch("lineage", 1, [Put(it) for it in earlier])
        return found

    ledger = Ledger("shop", "lineage")
    for it in records:
        ledger.apply(Put(it))
    snapshot = b"".join(codec().encode_snapshot(ledger, 0))
    yield list(codec().decode_snapshot(snapshot, "")[0].objects.values())
    for entries in [Put(it) for it in records], [Begin(Intent("create", it.instance, it)) for it in records]:
        codec().replay_batch(ledger := Ledger("shop", "lineage"), codec().encode_batch("lineage", 1, entries), "")
        yield list(ledger.records().values())


@pytest.mark.parametrize("part", ["inputs", "outputs", "provider", "private", "drift"])
@pytest.mark.parametrize("value", ODD, ids=lambda value: type(value).__name__)
def test_one_odd_value_among_plain_records_comes_back_exactly(part, value):
    records = [record(0), record(1, part, value), record(2)]
    # The same object while it was plain, with all its other values the very same.
    was = replace(records[1], **{part: getattr(record(1), part)})
    for earlier in (), [records[0], was], records:
        for loaded in saved_and_loaded(records, earlier):
            assert identical([*map(values, loaded)], [*map(values, records)])


def test_records_of_one_type_keep_their_own_options_identity_and_edges():
    records = [
        record(0),
        record(1, options=RecordedOptions(protect=True), edges=("i0", "i3", "gone")),
        record(2, identity=("a",)),
        record(3),
    ]
    for loaded in saved_and_loaded(records):
        assert loaded == records


def test_a_body_in_pieces_is_wrapped_as_a_whole_one_whatever_the_length_of_its_checksum():
    bodies = [[b"[", b"%d" % number, b"", b",0" * 50, b"]"] for number in range(3000)]
    assert {len(str(zlib.crc32(b"".join(pieces)))) for pieces in bodies} >= {7, 8, 9, 10}
    for pieces in bodies:
        assert wrap_pieces(iter(pieces), "snapshot", None) == wrap(b"".join(pieces), "snapshot", None)


def test_loaded_records_share_settings_that_hold_a_secret_and_not_with_their_lookalike():
    settings = [Secret("s")] * 300 + [{"$secret": "s"}] * 300 + [Secret("s")]
    records = [record(number, "provider", value) for number, value in enumerate(settings)]
    loaded = next(saved_and_loaded(records))
    assert identical([*map(values, loaded)], [*map(values, records)])
    assert len({id(it.provider) for it in loaded}) == 3


class Holder:
    def __init__(self, records):
        self.ledger = Ledger("shop", "lineage")
        self.ledger.apply_all([*map(Put, records)])


LOOKALIKES = [0.0, {"a": 1, "b": 2}, 1, 1.0, True, Decimal(1), "1", b"1", "MQ==", [1], None, Secret(1), Secret(True)]
LOOKALIKES += [{"$secret": 1}, Secret("1"), 2**60, {"$int": hex(2**60)}, 2.0**60, -0.0, {"b": 2, "a": 1}]


@pytest.mark.parametrize("part", ["inputs", "outputs", "provider", "private", "drift"])
def test_a_kept_record_stands_for_a_loaded_one_only_if_it_is_the_very_same(part):
    def shown(record):
        return repr(Codec("shop", WriteCheck(Plaintext())).packed(Put(record)).record.__rich_repr__())

    for kept, stored in itertools.product([record(0, part, it) for it in [*LOOKALIKES, 10**5000]], repeat=2):
        sharing.holders["lineage"] = holder = Holder([kept])
        assert [*map(shown, next(saved_and_loaded([stored])))] == [shown(stored)]
        del holder


def created(wanted, outputs, private=None):
    """The batches of an intent and of its result, and the record that they are to give."""
    codec, made = Codec("shop", WriteCheck(Plaintext())), with_result(wanted, outputs, private)
    entries = Begin(Intent("create", "token", wanted)), Put(made, "token", added=outputs)
    return codec, [codec.encode_batch("lineage", serial, [it]) for serial, it in enumerate(entries, 1)], made


@pytest.mark.parametrize("part", ["inputs", "provider", "outputs", "private"])
@pytest.mark.parametrize("value", [*ODD, None], ids=lambda value: type(value).__name__)
def test_the_result_of_a_create_comes_back_exactly_from_the_journal_and_the_snapshot(part, value):
    wanted = replace(record(0, part, value) if part in ("inputs", "provider") else record(0), outputs={})
    codec, batches, made = created(wanted, {"a": value} if part == "outputs" else {}, value if part == "private" else 1)
    replayed, ledger = Ledger("shop", "lineage"), Ledger("shop", "lineage")
    for batch in batches:
        Codec("shop", codec.check).replay_batch(replayed, batch, "")
    ledger.apply(Put(made))
    saved, _ = Codec("shop", codec.check).decode_snapshot(b"".join(codec.encode_snapshot(ledger, 0)), "")
    for found in replayed, saved:
        assert identical([*map(values, found.current.values())], [values(made)])
        assert not found.intents
    assert b"added" not in batches[1]


def test_the_result_of_a_create_does_not_repeat_its_intent_and_is_refused_without_it():
    codec, (intent, result), _ = created(record(0, value="a long input"), {"id": "x"})
    assert (b"a long input" in intent, b"a long input" in result) == (True, False)
    with pytest.raises(StateError, match="is damaged"):
        codec.replay_batch(Ledger("shop", "lineage", 1), result, "The journal")


def test_a_secret_in_the_result_of_a_create_is_refused_at_the_write():
    codec, wanted, outputs = Codec("shop", WriteCheck(None)), record(0), {"key": [Secret("s")]}
    codec.encode_batch("lineage", 1, [Begin(Intent("create", "token", wanted))])
    with pytest.raises(UnsafeChangeError, match="holds a secret in key"):
        codec.encode_batch("lineage", 2, [Put(with_result(wanted, outputs, None), "token", added=outputs)])
