"""What a resource takes as a value, and what it refuses."""

import collections
import enum
import types
from datetime import date
from decimal import Decimal
from pathlib import PurePosixPath

import pytest
from hypothesis import given

from reactiform import UNKNOWN, DeclarationError, Secret, future, secret
from tests.support.declarations import Box, inputs_of
from tests.support.strategies import plain_values

MIB = 2**20
Colour = enum.Enum("Colour", {"RED": "red", "PAIR": (1, 2)})
Level = enum.IntEnum("Level", {"HIGH": 3})


class Text(str):
    def __str__(self):
        return "something else"


def wrapped(times, wrap, value="x"):
    for _ in range(times):
        value = wrap(value)
    return value


@given(plain_values)
async def test_a_value_is_kept_exactly(value):
    assert repr(await future(value)) == repr(value)


async def test_an_int_may_be_of_any_size():
    assert await inputs_of(Box("b", value=10**5000)) == {"value": 10**5000}


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (PurePosixPath("a/b"), "a/b"),
        (Colour.RED, "red"),
        (Colour.PAIR, [1, 2]),
        (Level.HIGH, 3),
        (Text("a"), "a"),
        (bytearray(b"a"), b"a"),
        (memoryview(b"a"), b"a"),
        ((1, range(2), collections.deque([3])), [1, [0, 1], [3]]),
        (types.MappingProxyType({Colour.RED: 1, PurePosixPath("a"): 2}), {"red": 1, "a": 2}),
    ],
)
async def test_familiar_kinds_are_converted(given, kept):
    value = (await inputs_of(Box("b", value=given)))["value"]
    assert (type(value), repr(value)) == (type(kept), repr(kept))


async def test_a_value_is_copied_at_construction():
    ports, hidden = [80], ["a"]
    box = Box("b", value={"ports": ports, "hidden": Secret(hidden)})
    ports.append(443)
    hidden.append("b")
    assert await inputs_of(box) == {"value": {"ports": [80], "hidden": Secret(["a"])}}


async def test_a_list_of_futures_may_be_given_to_two_fields():
    source = Box("source")
    shared = [source.out]
    box = Box("b", value=shared, other=shared)
    assert await inputs_of(box, {source: {"out": "x"}}) == {"value": ["x"], "other": ["x"]}


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (float("nan"), "not a finite number"),
        (float("-inf"), "not a finite number"),
        (Decimal("sNaN"), "not a finite number"),
        ({"a"}, r"Pass sorted\("),
        (iter([1]), r"Pass list\("),
        ({"a": 1}.values(), r"Pass list\("),
        (date(2030, 1, 1), "of type date, which cannot be stored"),
        ({1: "a"}, "Keys must be strings"),
        ({Level.HIGH: "a"}, "Keys must be strings"),
        ({"a": 1, PurePosixPath("a"): 2}, "two keys that are the same"),
        ("\ud800", "lone surrogate"),
        ({"\ud800": 1}, "lone surrogate"),
        (len, r"defer\(function\)"),
        (Box("other"), "Pass one of its fields"),
        (UNKNOWN, "only in a plan"),
        (Secret(future(1)), r"secret\(\)"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_of_the_wrong_kind_is_refused_with_its_path_and_the_fix(value, advice):
    with pytest.raises(DeclarationError, match=rf'^Box "b", field value\.rules\[1\]: .*{advice}'):
        Box("b", value={"rules": ["fine", value]})


def test_a_coroutine_is_refused_and_closed():
    async def fetch(): ...

    coroutine = fetch()
    with pytest.raises(DeclarationError, match=r"field value: is a coroutine.*defer\(function\)"):
        Box("b", value=coroutine)
    assert coroutine.cr_frame is None


@pytest.mark.parametrize("hide", [lambda v: Box("b", value=Secret(v)), lambda v: Box("b", hidden=v), secret])
def test_a_refusal_shows_no_key_of_a_secret(hide):
    with pytest.raises(DeclarationError, match="cannot be stored") as caught:
        hide({"hunter2": object()})
    assert "hunter2" not in str(caught.value)


def test_a_list_that_contains_itself_is_refused():
    loop = [1]
    loop.append({"again": loop})
    with pytest.raises(DeclarationError, match=r"field value\[1\]\.again: contains itself"):
        Box("b", value=loop)
    with pytest.raises(DeclarationError, match="contains itself"):
        Secret(loop)


async def test_nesting_is_limited_to_100():
    deepest = wrapped(100, lambda part: [part])
    assert await inputs_of(Box("b", value=deepest, hidden=deepest)) == {"value": deepest, "hidden": Secret(deepest)}
    with pytest.raises(DeclarationError, match=r"field value\[0\].*\.\.\.: is nested more than 100 deep"):
        Box("b", value=[deepest])


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: {"a": v}, lambda v: Secret([v])])
def test_far_deeper_nesting_is_refused_without_recursion(wrap):
    value = wrapped(100_000, wrap)
    with pytest.raises(DeclarationError, match="nested more than 100 deep"):
        Box("b", value=value)
    with pytest.raises(DeclarationError, match="nested more than 100 deep"):
        Box("b", value=Secret(value))


def test_a_shared_part_counts_at_its_deepest_place():
    part = wrapped(60, lambda part: [part])
    with pytest.raises(DeclarationError, match="nested more than 100 deep"):
        Box("b", value=[part, wrapped(60, lambda part: [part], part)])


@pytest.mark.parametrize(
    "make",
    [
        lambda: "x" * (64 * MIB + 1),
        lambda: "é" * (33 * MIB),
        lambda: [b"x" * MIB] * 65,
        lambda: [Decimal("1" * MIB)] * 65,
        lambda: [1 << 8 * MIB] * 65,
        lambda: memoryview(bytes(65 * MIB)).cast("Q"),
        lambda: range(10**30),
        lambda: wrapped(60, lambda part: [part, part]),
        lambda: wrapped(60, lambda part: {"a": part, "b": part}, future(1)),
        lambda: Secret(wrapped(60, lambda part: [part, part])),
        lambda: wrapped(60, lambda part: Secret([part, part])),
        lambda: wrapped(60, lambda part: [Secret(part), Secret(part)]),
    ],
    ids="text utf8 bytes decimals ints view range shared futures in-secret of-secrets secret-parts".split(),  # noqa: SIM905
)
def test_inputs_past_64_mib_are_refused_without_being_expanded(make):
    with pytest.raises(DeclarationError, match=r'Box "b", field value.*limit of 64 MiB'):
        Box("b", value=make())


async def test_the_size_limit_is_for_all_inputs_together():
    text = "x" * (63 * MIB)
    assert len((await inputs_of(Box("b", value=text)))["value"]) == len(text)
    with pytest.raises(DeclarationError, match=r"field other: .*64 MiB"):
        Box("b", value=text, other="x" * 2 * MIB)
