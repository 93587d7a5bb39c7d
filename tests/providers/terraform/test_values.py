from decimal import Decimal
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reactiform import UNKNOWN, Secret
from reactiform.providers.terraform.outputs import Outputs
from reactiform.providers.terraform.proposal import propose, settled
from reactiform.providers.terraform.schema import Attribute, Block, Nested, parse_type
from reactiform.providers.terraform.values import conform
from reactiform.providers.terraform.wire import pack, unpack
from reactiform.values.compare import identical
from reactiform.values.intake import BadValue


def attribute(type, **flags):
    return Attribute(type=parse_type(msgspec.json.encode(type)), **{"optional": True, **flags})


def holding(type, **flags):
    return Block(attributes={"value": attribute(type, **flags)})


def sent(type, value):
    return msgspec.msgpack.decode(pack(conform(holding(type), {"value": value}, "config"))["msgpack"])["value"]


@pytest.mark.parametrize(
    ("type", "value", "expected"),
    [
        ("number", 0.1, "0.1"),
        ("number", 0.5, 0.5),
        ("number", 3.0, 3),
        ("number", "12", 12),
        ("number", 2**63, "9223372036854775808"),
        ("number", Decimal("1.10000000000000000000000000000010"), "1.1000000000000000000000000000001"),
        ("string", 80, "80"),
        ("string", 1e-7, "0.0000001"),
        ("string", True, "true"),
        ("bool", "false", False),
        (["object", {"a": "string", "b": "bool"}], {"a": "x"}, {"a": "x", "b": None}),
        (["tuple", ["string", "number"]], [1, "1"], ["1", 1]),
        ("dynamic", {"a": [1, "x"]}, [b'["object",{"a":["tuple",["number","string"]]}]', {"a": [1, "x"]}]),
    ],
)
def test_a_value_is_sent_as_its_type_asks(type, value, expected):
    assert identical(sent(type, value), expected)


@given(st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.decimals(-(10**40), 10**40, places=35))
def test_a_number_survives_the_wire(number):
    block = holding("number")
    packed = pack(conform(block, {"value": number}, "config"))
    assert Decimal(str(unpack(block, SimpleNamespace(**packed))["value"])) == Decimal(str(number))


@given(st.lists(st.lists(st.text(max_size=2), max_size=3), max_size=5), st.randoms())
def test_sets_within_sets_have_one_form(items, random):
    block = holding(["set", ["object", {"inner": ["set", "string"]}]])
    shuffled = [random.sample(item, len(item)) for item in random.sample(items * 2, 2 * len(items))]
    first, second = ({"value": [{"inner": item} for item in each]} for each in (items, shuffled))
    assert identical(conform(block, first, "config"), conform(block, second, "wire"))


def test_any_extension_is_an_unknown_and_json_is_understood():
    refined = msgspec.msgpack.encode({"value": msgspec.msgpack.Ext(12, b"\x81\x01\xc2")})
    assert unpack(holding("string"), SimpleNamespace(msgpack=refined)) == {"value": UNKNOWN}
    text = b'{"value": {"type": "number", "value": 0.10000000000000000001}}'
    state = unpack(holding("dynamic"), SimpleNamespace(msgpack=b"", json=text))
    assert Outputs(holding("dynamic"), state).values == {"value": Decimal("0.10000000000000000001")}


def test_a_set_with_an_unknown_item_has_no_known_order():
    block = holding(["set", "string"], sensitive=True)
    state = conform(block, {"value": [UNKNOWN, "a", UNKNOWN]}, "config")
    assert len(state["value"]) == 3
    assert Outputs(block, state).values == {"value": Secret(UNKNOWN)}


@pytest.mark.parametrize(("count", "message"), [(0, "needs at least 1 block,"), (3, "takes at most 2 blocks")])
def test_the_number_of_blocks_is_checked(count, message):
    block = Block(blocks={"rule": Nested(block=Block(), nesting="list", min_items=1, max_items=2)})
    with pytest.raises(BadValue) as caught:
        conform(block, {"rule": [{}] * count}, "config")
    assert message in caught.value.problem


@pytest.mark.parametrize(("key", "kept"), [(None, True), ("mine", False)])
def test_a_computed_object_that_is_left_out_is_kept_unless_it_was_configured(key, kept):
    inner = Block(attributes={"key": attribute("string"), "id": attribute("string", computed=True)})
    nested = Nested(block=inner, nesting="single")
    block = holding(["object", {"key": "string", "id": "string"}], computed=True, nested=nested)
    prior = {"value": {"key": key, "id": "1"}}
    assert propose(block, prior, {"value": None}) == (prior if kept else {"value": None})


@pytest.mark.parametrize(
    ("type", "prior", "found", "is_drift"),
    [
        (["map", "string"], None, {}, False),
        (["set", ["object", {"a": ["list", "string"]}]], [{"a": None}], [{"a": []}], False),
        (["map", "string"], None, {"a": ""}, True),
        (["list", "string"], ["a"], [], True),
        ("number", None, 0, False),
        ("number", None, 1, True),
        ("number", 5, 0, True),
        ("bool", True, False, True),
    ],
)
def test_only_null_for_empty_is_forgiven_the_legacy_sdk(type, prior, found, is_drift):
    assert settled(holding(type), {"value": prior}, {"value": found}) == {"value": found if is_drift else prior}
