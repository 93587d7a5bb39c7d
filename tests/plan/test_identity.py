import pytest
from msgspec.structs import replace

from reactiform.plan.identity import are_alike, compare
from reactiform.state.records import Record, Settings

HERE, THERE = Settings("cloud", scope="here"), Settings("cloud", scope="there")


def record(inputs, outputs=None, identity=(), provider=HERE, id="a"):
    """Without `outputs`, its create has no result yet."""
    urn, attributes = (
        f"urn:app:{{shop}}:stack:{{main}}:resource:thing:{{{id}}}",
        {} if outputs is None else inputs | outputs,
    )
    return Record(urn, id, "thing", provider, inputs, attributes, identity=identity)


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (record({"n": "x", "size": 1}, {}, ("n",)), record({"n": "x", "size": 2}, {}, ("n",)), "yes"),
        (record({"n": "x"}, {}, ("n",)), record({"n": "y"}, {}, ("n",)), "no"),
        (record({"n": "x"}, {}, ("n",)), record({"n": "x"}, None, ("n",)), "yes"),
        (record({"n": "x"}, {}, ("n",)), record({"n": "x"}, {}, ("n",), THERE), "no"),
        (record({"n": "x"}, {"arn": "1"}, ("n",)), record({"n": "x"}, {"arn": "1"}, ("n",), THERE), "maybe"),
        (record({"n": "x"}, {}, ("n",), Settings("one")), record({"n": "x"}, {}, ("n",), Settings("two")), "maybe"),
        (record({"n": "x"}, {}, ("n",), Settings("one")), record({"n": "x"}, {}, ("n",), Settings("two"), "b"), "no"),
        (record({"name": "x"}, {"id": "1"}, ("id",)), record({"name": "x"}, None, ("id",)), "maybe"),
        (record({"name": "x"}, {"id": "1"}, ("id",)), record({"name": "y"}, None, ("id",)), "no"),
        (record({"name": "x", "size": 1}, {}), record({"name": "x", "size": 2}, {}), "maybe"),
        (record({"name": "x"}, {"id": "1"}), record({"name": "x"}, {"id": "2"}), "no"),
        (record({"name": "x", "region": "eu"}, {}), record({"name": "x", "region": "us"}, {}), "no"),
        (record({"host": "x"}, {"revision": 1}), record({"host": "x"}, {"revision": 2}), "maybe"),
        (record({"host": "x", "port": 1}, {}), record({"host": "x", "port": 2}, {}), "no"),
        (record({"length": 8}, {"value": "abc"}), record({"length": 8}, {"value": "xyz"}), "no"),
        (record({"host": "x"}, {"etag": "a"}), record({"host": "x"}, {"etag": "b"}), "maybe"),
        (record({"host": "x"}, {"pid": 1}), record({"host": "x"}, {"pid": 2}), "no"),
        (record({"name": "x"}, {"vm_id": "1"}), record({"name": "x"}, {"vm_id": "2"}), "no"),
        (record({"name": "x"}, {"version_id": "1"}), record({"name": "x"}, {"version_id": "2"}), "maybe"),
        (record({"n": "X"}, {"n": "x"}, ("n",)), record({"n": "X"}, None, ("n",)), "yes"),
        (replace(record({"name": "x"}, {}), private=1), replace(record({"name": "x"}, {}), private=2), "maybe"),
        (*(record({"name": "x"}, {}, (), Settings("c", config={"region": it})) for it in ("eu", "us")), "no"),
        (record({"size": 1}, {}), record({"size": 1}, {}), "no"),
    ],
)
def test_whether_two_records_name_one_object(one, other, expected):
    assert compare(one, other) == compare(other, one) == expected


def test_records_are_alike_only_if_their_provider_would_get_the_same_request():
    one = record({"name": "x"}, {})
    assert are_alike(one, record({"name": "x"}, {"note": ""}, id="b"))
    assert not are_alike(one, replace(one, private={"handle": 1}))
    assert not are_alike(one, replace(one, provider=Settings("cloud", config={"host": "a"})))
