import copy
from decimal import Decimal

import pytest
from hypothesis import example, given

from reactiform import UNKNOWN, Secret
from reactiform.values.compare import changed_fields, differences, differs, fingerprint, identical, surely_differs
from reactiform.values.marks import reveal
from tests.support.strategies import marked_values, plain_values


@pytest.mark.parametrize(
    ("left", "right"),
    [(True, 1), (1, 1.0), (1, Decimal(1)), (Decimal("1.0"), Decimal("1.00")), ("a", b"a"), ([], {}), ([1, 2], [2, 1])],
)
def test_values_that_look_alike_differ(left, right):
    for wrap in (lambda value: value, lambda value: {"a": [value]}, Secret):
        assert not identical(wrap(left), wrap(right))
        assert surely_differs(wrap(left), wrap(right))
        assert fingerprint(wrap(left)) != fingerprint(wrap(right))


def test_key_order_is_no_difference():
    left, right = {"a": 1, "b": 2}, {"b": 2, "a": 1}
    assert identical(left, right)
    assert not differs(left, right)
    assert fingerprint(left) == fingerprint(right)


def test_an_omitted_field_equals_none():
    assert changed_fields({"a": 1, "b": None, "d": 1}, {"a": 1, "c": None, "e": 1}) == ["d", "e"]


def test_a_change_of_marks_is_a_change_but_not_of_content():
    assert not identical({"a": "x"}, {"a": Secret("x")})
    assert not differs({"a": "x"}, {"a": Secret("x")})


def test_differences_are_reported_at_their_deepest_paths():
    before = {"tags": {"a": 1, "b": 2}, "rules": [{"port": 80}], "same": 1}
    after = {"tags": {"a": 1, "c": 2}, "rules": [{"port": 81}, {}], "same": 1}
    assert list(differences(before, after)) == [("tags", "b"), ("tags", "c"), ("rules", 0, "port"), ("rules", 1)]


def test_a_difference_inside_a_secret_does_not_show_its_key():
    assert list(differences({"a": Secret({"key": 1})}, {"a": {"key": 2}})) == [("a",)]


def test_an_unknown_may_differ_but_not_surely():
    for unknown in (UNKNOWN, Secret(UNKNOWN)):
        assert not identical(unknown, unknown)
        assert differs({"a": 1}, {"a": unknown})
        assert not surely_differs({"a": 1}, {"a": unknown})
        assert surely_differs([1, 2], [unknown, 3])
        assert surely_differs([1], [1, unknown])


def test_an_object_whose_equality_raises_is_compared_by_identity():
    class Array:
        def __eq__(self, other):
            raise ValueError

    array = Array()
    assert identical({"a": array}, {"a": array})
    assert not identical({"a": "x"}, {"a": array})


@given(plain_values)
def test_a_copy_is_identical(value):
    assert identical(value, copy.deepcopy(value))
    assert {fingerprint(value)} == {fingerprint(Secret(value))}


@given(marked_values, marked_values)
@example(0.0, -0.0)
def test_every_way_to_compare_known_values_agrees(left, right):
    same = identical(reveal(left), reveal(right))
    assert differs(left, right) == differs(right, left) == surely_differs(left, right) == (not same)
    assert (fingerprint(left) == fingerprint(right)) == same
