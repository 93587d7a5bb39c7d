import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reactiform import UNKNOWN, DeclarationError, Secret
from reactiform.values.compare import identical
from reactiform.values.paths import ABSENT, expand, format_path, parse_pattern, take_over, value_at
from tests.support.strategies import keys, small_values

patterns = st.lists(keys | st.integers(0, 2) | st.just(...), min_size=1, max_size=3).map(tuple)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("tags.env", ("tags", "env")),
        ("rules[0].port", ("rules", 0, "port")),
        ('tags["a.b"]', ("tags", "a.b")),
        ("tags.aws:team/name", ("tags", "aws:team/name")),
        ("rules[*].port", ("rules", ..., "port")),
        ("tags.*", ("tags", ...)),
        ("*", (...,)),
        ('tags["*"]', ("tags", "*")),
    ],
)
def test_a_path_is_read_as_it_is_written(text, pattern):
    assert parse_pattern(text) == pattern


@pytest.mark.parametrize("text", ["", ".a", "a.", "a..b", "a[", "a[-1]", "a[b]", "a b", "a*", "a.*b", r'a["\x"]'])
def test_a_malformed_path_is_refused_with_examples(text):
    with pytest.raises(DeclarationError, match=r"is not an attribute path\. Write it like"):
        parse_pattern(text)


@given(st.lists(st.text(max_size=4) | st.integers(0, 10**6) | st.just(...), min_size=1, max_size=4).map(tuple))
def test_a_path_that_is_shown_can_be_pasted_back(pattern):
    assert format_path(pattern).isprintable()
    assert parse_pattern(format_path(pattern)) == pattern


def test_a_part_has_the_marks_of_what_holds_it():
    value = {"a": Secret({"b": [1]}), "c": UNKNOWN, "d": [1]}
    assert value_at(value, ("a", "b", 0)) == Secret(1)
    assert value_at(value, ("c", "x")) is UNKNOWN
    assert value_at(value, ("d", 1)) is value_at(value, ("e", "f")) is value_at(value, ("d", "x")) is ABSENT


def test_a_wildcard_selects_what_either_side_has():
    before, after = {"rules": [{"port": 1}]}, {"rules": [{"ip": 1}, {"port": 2}, {}]}
    assert list(expand(parse_pattern("rules[*].port"), before, after)) == [("rules", 0, "port"), ("rules", 1, "port")]
    assert list(expand(parse_pattern("rules.1"), before, after)) == [("rules", 1)]


def test_a_selection_ends_at_an_unknown():
    assert list(expand(parse_pattern("rules[*].port"), {"rules": []}, {"rules": UNKNOWN})) == [("rules",)]


@pytest.mark.parametrize(
    ("ignored", "recorded", "declared", "result"),
    [
        ("size", {"size": 1, "a": 1}, {"size": 2, "a": 2}, {"size": 1, "a": 2}),
        ("size", {"size": 1}, {}, {"size": 1}),
        ("size", {}, {"size": 2}, {}),
        ("size", {"size": 1}, {"size": UNKNOWN}, {"size": 1}),
        ("*", {"a": 1}, {"b": 2}, {"a": 1}),
        ("t.a", {"t": {"a": 1, "b": 1}}, {"t": {"a": 2, "b": 2}}, {"t": {"a": 1, "b": 2}}),
        ("t.a", {"t": {"a": 1, "b": 1}}, {}, {"t": {"a": 1}}),
        ("t.a", {"t": {"b": 1}}, {}, {}),
        ("t.a", {"t": {"a": 1}}, {"t": UNKNOWN}, {"t": UNKNOWN}),
        ("t.*", {"t": {"a": 1}}, {"t": {"b": 2}}, {"t": {"a": 1}}),
        ("t.*.p", {"t": {"a": {"p": 1}, "b": {"p": 1}}}, {"t": {"a": {"p": 2}}}, {"t": {"a": {"p": 1}}}),
        ("r[*].p", {"r": [{"p": 1}]}, {"r": [{"p": 2, "q": 2}, {"p": 3}]}, {"r": [{"p": 1, "q": 2}, {"p": 3}]}),
        ("r[*].p", {"r": [{"p": 1}, {"p": 2}]}, {"r": [{"p": 3}]}, {"r": [{"p": 1}]}),
        ("r[*]", {"r": [1, 2]}, {"r": [3]}, {"r": [1, 2]}),
        ("r[*]", {"r": [1]}, {"r": [3, 4]}, {"r": [1]}),
        ("r[1]", {"r": [1, 2]}, {"r": [3, 4, 5]}, {"r": [3, 2, 5]}),
        ("r[1]", {"r": [1]}, {"r": [3, 4, 5]}, {"r": [3, 4, 5]}),
        ("r[2]", {"r": [1, 2, 3]}, {"r": [4]}, {"r": [4]}),
        ("t", {"t": "old"}, {"t": Secret("new")}, {"t": Secret("old")}),
        ("t", {"t": Secret("old")}, {"t": "new"}, {"t": Secret("old")}),
        ("t", {"t": {"a": "old"}}, {"t": {"a": Secret("new")}}, {"t": {"a": Secret("old")}}),
        ("t.a", {"t": Secret({"a": 1})}, {"t": {"a": 2, "b": 2}}, {"t": {"a": Secret(1), "b": 2}}),
        ("t.a", {"t": {"a": 1}}, {"t": Secret({"a": 2, "b": 2})}, {"t": Secret({"a": 1, "b": 2})}),
    ],
)
def test_an_ignored_part_stays_as_recorded(ignored, recorded, declared, result):
    assert take_over(parse_pattern(ignored), recorded, declared) == result


@given(patterns, small_values, small_values)
def test_ignoring_settles_after_one_deploy_and_changes_no_argument(pattern, recorded, declared):
    before = copy.deepcopy([recorded, declared])
    result = take_over(pattern, recorded, declared)
    assert identical(take_over(pattern, result, declared), result)
    assert identical(take_over(pattern, declared, declared), declared)
    assert identical([recorded, declared], before)
