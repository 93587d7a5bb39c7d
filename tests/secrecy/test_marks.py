import json
from urllib.parse import quote, urlencode

import pytest
from hypothesis import given

from reactiform import UNKNOWN, Secret
from reactiform.secrecy.masking import Secrets, secrets_in
from reactiform.values.marks import detached, has_secret, has_unknown, mark_like, reveal
from tests.support.strategies import marked_values

PASSWORD = "hunter 'é/\\\n2"


def test_a_secret_prints_as_a_mask():
    hidden = Secret("hunter2")
    assert f"{hidden} {hidden!r} {[hidden]}" == "(secret) (secret) [(secret)]"
    assert hidden.reveal() == "hunter2"


def test_a_secret_of_secrets_is_revealed_at_once():
    assert Secret(Secret({"a": [Secret(1)], "b": (Secret(2),)})).reveal() == {"a": [1], "b": (2,)}


def test_changing_what_was_revealed_changes_nothing_else():
    part = [1]
    hidden = Secret([part, part])
    revealed = hidden.reveal()
    revealed[0].append(2)
    assert revealed == [[1, 2], [1]]
    assert hidden.reveal() == [[1], [1]]


def test_a_detached_copy_keeps_its_marks():
    value = {"a": [Secret(1)]}
    detached(value)["a"].clear()
    assert detached(value) == {"a": [Secret(1)]}


def test_marks_are_found_at_any_depth():
    assert has_unknown({"a": [Secret({"b": UNKNOWN})]})
    assert not has_unknown({"a": [Secret({"b": None})]})
    assert secrets_in({"a": [Secret("x"), "y"]}, Secret([1])) == ["x", [1]]


@given(marked_values)
def test_revealing_removes_every_mark_and_a_model_puts_them_back(value):
    assert has_secret(value) == ("(secret)" in repr(value))
    assert not has_secret(reveal(value))
    assert mark_like(reveal(value), value) == value


def test_a_model_marks_only_what_it_has():
    assert mark_like({"a": [1, 2], "b": 3, "c": None}, {"a": [Secret(0)], "c": Secret(0), "d": Secret(0)}) == {
        "a": [Secret(1), 2],
        "b": 3,
        "c": None,
    }


@pytest.mark.parametrize(
    "show",
    [
        str,
        repr,
        json.dumps,
        quote,
        lambda text: repr(f'"{text}"'),
        lambda text: repr(text.encode()),
        lambda text: repr(f'"{text}"'.encode()),
        lambda text: json.dumps(text, ensure_ascii=False),
        lambda text: quote(text, safe=""),
        lambda text: urlencode({"password": text}),
    ],
)
def test_a_secret_is_scrubbed_however_a_message_spells_it(show):
    message = scrub(f"login failed: {show(PASSWORD)}", [{"password": PASSWORD}])
    assert "hunter" not in message
    assert message.startswith("login failed: ")


def scrub(message, secrets):
    """Among few secrets and among many, which are searched for in different ways."""
    crowd = Secrets(f"#{number}#" for number in range(200))
    crowd.mask("long enough")
    crowd.values += secrets
    assert crowd.mask(message) == Secrets(secrets).mask(message)
    return crowd.mask(message)


def test_secrets_that_overlap_leave_no_part_of_either():
    assert scrub("<abcdef>", ["abcd", "cdef"]) == "<(secret)>"


def test_a_secret_that_contains_another_is_scrubbed_whole():
    assert scrub("abc abcdef", ["abc", "abcdef", "secret", ""]) == "(secret) (secret)"


def test_a_key_file_is_scrubbed_without_its_last_line_break():
    assert scrub("bad key: hunter2.", ["hunter2\n"]) == "bad key: (secret)."


def test_an_output_that_contains_a_secret_becomes_one():
    outputs = {"url": "db://u:hunter2@host", "all": ["a", b"hunter2"], "users": {"hunter2": 1}, "pin": 4711, "n": 1}
    assert Secrets(["hunter2", 4711]).mark_fields(outputs) == {
        "url": Secret("db://u:hunter2@host"),
        "all": ["a", Secret(b"hunter2")],
        "users": Secret({"hunter2": 1}),
        "pin": Secret(4711),
        "n": 1,
    }
