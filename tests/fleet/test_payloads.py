"""Whatever crosses Temporal is read as it was written, or is refused in our own words."""

import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import to_builtins
from temporalio.converter import DataConverter

from reactiform import DeclarationError
from reactiform.fleet import FleetError, Target, limits, messages, workflows
from reactiform.fleet.factories import Factories
from tests.fleet.recording import payloads

ODD = [None, True, 0, -1, 1.5, 2**70, float("nan"), float("inf"), "", "7", "pending", "c\n", "\ud800", [], [0], {}]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(st.characters(), max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)
TARGETS = [Target("p", "tenant", {"seats": 5}), Target("é", "tenant")]


def sent(value):
    converter = DataConverter.default.payload_converter
    return converter.from_payloads(converter.to_payloads([value]))[0]


def damaged(value):
    """Each copy of `value` in which one part is replaced or is left out."""
    yield from ODD
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for part in damaged(value[key]):
            (copy := value.copy())[key] = part
            yield copy
        (copy := value.copy()).pop(key)
        yield copy


def is_within(old, new):
    if isinstance(old, dict):
        return all(is_within(value, new[key]) if key in new else not value for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return repr(old) == repr(new) or (type(old), type(new), old) == (int, float, new)


def test_every_recorded_field_is_still_understood():
    """A replay compares commands, and not their payloads."""
    assert len({shape for shape, _ in payloads()}) == 6
    for shape, old in payloads():
        assert is_within(old, sent(to_builtins(messages.read(old, shape))))
    assert "".join(messages.LETTERS.values()) == ".cufx"


def test_a_recorded_payload_with_any_one_part_damaged_is_refused_or_read_as_it_stands():
    # The fullest of each shape, and a report of each outcome.
    ranked = sorted(payloads(), key=lambda it: len(json.dumps(it[1])))
    refused = 0
    for shape, whole in {(it[0], it[1].get("outcome")): it for it in ranked}.values():
        for payload in damaged(whole):
            try:
                found = messages.read(payload, shape)
            except FleetError:
                refused += 1
                continue
            assert is_within(payload, sent(to_builtins(found)))
            if shape is messages.RolloutRequest:
                assert min(*found.wave_sizes, found.max_running) > 0
                assert workflows.wave_ends(found, 7)[-1] == 7
            elif shape is messages.RolloutResult:
                assert not found.status.succeeded
    assert refused > 1000


@pytest.mark.parametrize("shape", [messages.RolloutRequest, messages.AppRequest, messages.RolloutProgress])
def test_an_instruction_with_a_field_from_a_later_version_is_refused(shape):
    with pytest.raises(FleetError, match=r"unknown field `later`.* upgrade"):
        messages.read(dict(payloads())[shape] | {"later": 1}, shape)


@pytest.mark.parametrize("shape", [messages.Report, messages.RolloutResult])
def test_a_report_with_a_field_from_a_later_version_is_read(shape):
    payload = dict(payloads())[shape]
    assert messages.read(payload | {"later": 1}, shape) == messages.read(payload, shape)


def test_packed_targets_that_are_damaged_anywhere_are_refused_or_come_out_whole():
    packed, _ = limits.pack(TARGETS)
    flipped = [
        packed[:at] + bytes([it ^ 1 << bit]) + packed[at + 1 :] for at, it in enumerate(packed) for bit in range(8)
    ]
    lines = [b"", b"\xff", b'{"app":"\xff"}', b"{}", b'{"app":"p","factory":"f","parameters":{"a":' + b"[" * 100_000]
    too_many = [b"\n" * limits.MOST_TARGETS, bytes(limits.LARGEST_LIST + 1)]
    cut = [packed[:end] for end in range(len(packed))]
    for data in (*flipped, *cut, packed + b"\0", *map(zlib.compress, lines + too_many)):
        try:
            found = list(map(limits.decoded, limits.unpack(data)))
        except FleetError:
            continue
        assert (found, data in flipped) == (TARGETS, True)


@given(st.dictionaries(st.text(max_size=3), JSON, max_size=3))
def test_parameters_reach_the_worker_exactly_or_are_refused_at_the_start(parameters):
    try:
        packed, _ = limits.pack([Target("p", "tenant", parameters)])
    except DeclarationError:
        return
    (target,) = map(limits.decoded, limits.unpack(sent(packed)))
    arrived = messages.read(sent(to_builtins(target)), Target).parameters
    assert json.dumps(arrived, sort_keys=True) == json.dumps(parameters, sort_keys=True)


def test_parameters_without_end_are_refused():
    shared = []
    for _ in range(15):
        shared = [shared] * 100
    with pytest.raises(DeclarationError, match="far past the limit"):
        limits.pack([Target("p", "tenant", {"x": shared})])
    with pytest.raises(DeclarationError, match="more than 64 bits"):
        limits.pack([Target("p", "tenant", {"x": 10**5000})])


@pytest.mark.parametrize(
    ("name", "cell"),
    [*(("seats", it) for it in ("1.000", "1.23457E+11", "007", "1,200")), ("price", "NaN"), ("price", "inf")],
)
def test_a_number_that_a_spreadsheet_may_have_altered_is_refused(name, cell):
    def make(app, seats: int | None = None, price: float = 0): ...

    with pytest.raises(DeclarationError, match=f'has a value of "{name}" that is no'):
        Factories({"make": make}).arguments(Target("p", "make", {name: cell}))
