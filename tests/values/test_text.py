import pytest
from hypothesis import given
from hypothesis import strategies as st

from reactiform import future
from reactiform.values.text import counted, duration, kind_of, listing, printable, printable_lines, quoted, suggestion


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("größe 東京 🚀", "größe 東京 🚀"),
        ("\x1b[2Jgone", r"\x1b[2Jgone"),
        ("a\r\nb", r"a\r\nb"),
        ("\x9b31m", r"\x9b31m"),
        ("\u202etxt.exe", r"\u202etxt.exe"),
        ("\ud800", r"\ud800"),
    ],
)
def test_what_a_terminal_would_act_on_is_spelt_out(text, shown):
    assert printable(text) == shown


@given(st.text(st.characters()))
def test_any_text_becomes_printable(text):
    assert printable(text).isprintable()
    assert quoted(text).isprintable()


def test_a_message_keeps_its_line_breaks_and_nothing_else():
    assert printable_lines("a\nb\rc") == "a\nb\\rc"


def test_a_quoted_name_cannot_end_its_quotes_or_pose_as_an_escape():
    assert quoted('a" b') == r'"a\" b"'
    assert quoted("\\n") != quoted("\n")


def test_a_suggestion_is_the_nearest_name_or_else_all_of_them():
    assert suggestion("sise", ["image", "size"]) == ' Did you mean "size"?'
    assert suggestion("zzz", ["size", "image", "size"]) == ' The choices are "image", "size".'
    assert suggestion("size", []) == ""


def test_a_long_listing_counts_what_it_leaves_out():
    assert listing(["a", "b"], most=2) == "a, b"
    assert listing(["a", "b", "c", "d"], most=2) == "a, b, and 2 more"


def test_only_one_is_singular():
    assert [counted(number, "stack") for number in (0, 1, 2)] == ["0 stacks", "1 stack", "2 stacks"]


def test_a_value_is_described_by_the_kind_that_users_know():
    assert [kind_of(value) for value in (1, "x", None, future(1))] == ["an int", "a str", "None", "a Future"]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        *[(-1, "0 ms"), (0.9994, "999 ms"), (0.9996, "1.0 s"), (59.94, "59.9 s")],
        *[(59.96, "1 min 0 s"), (3599.6, "1 h 0 min"), (90_125, "25 h 2 min")],
    ],
)
def test_durations(seconds, text):
    assert duration(seconds) == text
