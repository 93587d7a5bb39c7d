import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reactiform import Change, Secret
from reactiform.render import text
from reactiform.render.differences import edits, line_edits
from reactiform.render.values import whole
from reactiform.values.compare import differs
from reactiform.values.paths import ABSENT

URN = "urn:app:{shop}:stack:{main}:resource:group:{web}"


def printed(before, after):
    change = Change(urn=URN, action="update" if before else "create", before=before, after=after)
    return [line.text[6:] for line in text.plan_lines("shop", [change], [], [], [], True)][1:-2]


def rule(port, cidr="10.0.0.0/8"):
    return {"from_port": port, "to_port": port, "protocol": "tcp", "cidr_blocks": [cidr]}


def statement(number):
    return {"Effect": "Allow", "Action": f"s3:Get{number}", "Resource": "*"}


def policy(*statements, **layout):
    return json.dumps({"Version": "2012-10-17", "Statement": statements}, **layout)


RULES = [rule(443), rule(80), rule(8080), rule(22, "0.0.0.0/0")]
EIGHT = [*map(statement, range(8))]


def test_a_create_shows_every_rule():
    assert printed(None, {"ingress": RULES}) == [
        "ingress = [",
        *(f"  {json.dumps(it)}," for it in RULES[:-1]),
        f"  {json.dumps(RULES[-1])}",
        "]",
    ]


def test_a_rule_that_is_put_in_front_is_one_added_rule():
    new = rule(3389)
    assert printed({"ingress": RULES}, {"ingress": [new, *RULES]}) == [f"ingress[0]: (not set) -> {json.dumps(new)}"]


def test_a_rule_that_is_edited_while_another_goes_is_told_from_it():
    assert printed({"ingress": RULES}, {"ingress": [*RULES[1:3], rule(22)]}) == [
        f"ingress[0]: {json.dumps(RULES[0])} -> (not set)",
        'ingress[2].cidr_blocks[0]: "0.0.0.0/0" -> "10.0.0.0/8"',
    ]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("abc", "cab", ["x: the order of its items changes"]),
        ("abc", "adc", ['x[1]: "b" -> "d"']),
        ("aba", "ba", ['x[0]: "a" -> (not set)']),
        ("ab", "bca", ['x[1]: (not set) -> "c"', "x: the order of its items changes"]),
    ],
)
def test_a_change_of_order_is_told_once_and_only_if_there_is_one(before, after, expected):
    assert printed({"x": [*before]}, {"x": [*after]}) == expected


def test_a_statement_that_is_added_to_a_policy_is_shown_alone_and_as_json():
    new = statement(8) | {"Condition": {"Bool": {"aws:SecureTransport": True}}, "Sid": None}
    added = printed({"policy": policy(*EIGHT)}, {"policy": policy(*EIGHT, new, indent=2)})
    assert added[0] == "+ policy(JSON).Statement[8] = {"
    assert json.loads("{" + "".join(line[1:] for line in added[1:])) == new


def test_json_that_is_only_laid_out_anew_says_so():
    assert printed({"p": policy(*EIGHT)}, {"p": policy(*EIGHT, indent=1)}) == ["p: only the layout of its JSON changes"]


def test_json_with_a_key_twice_is_compared_as_text_so_that_nothing_is_hidden():
    (line,) = printed({"p": '{"a": 1}'}, {"p": '{"a": 2, "a": 1}'})
    assert line == r'p: "{\"a\": 1}" -> "{\"a\": 2, \"a\": 1}"'


def test_text_is_compared_by_line_and_stays_text():
    old = [f"line {number}" for number in range(20)]
    new = [*old[:9], "\x1b[2Jnew\r", *old[10:]]
    assert printed({"script": "\n".join(old)}, {"script": "\n".join(new)}) == [
        "script:",
        "  # 7 unchanged lines",
        "    line 7",
        "    line 8",
        "  - line 9",
        r"  + \x1b[2Jnew\r",
        "    line 10",
        "    line 11",
        "  # 8 unchanged lines",
    ]


def test_a_long_text_is_shown_whole_between_its_first_and_last_difference():
    (line,) = printed({"x": f"a{'-' * 5000}b{'=' * 5000}"}, {"x": f"c{'-' * 5000}d{'=' * 5000}"})
    assert line == f'x: "a{"-" * 5000}b{"=" * 20}"... -> "c{"-" * 5000}d{"=" * 20}"...'


def test_a_secret_is_not_entered_whatever_it_holds():
    before, after = ({"p": Secret(policy(*it)), "r": Secret(RULES[: len(it) - 5])} for it in (EIGHT[:7], EIGHT))
    assert printed(before, after) == ["p: (secret) -> (secret)", "r: (secret) -> (secret)"]


def test_json_that_is_nested_too_deeply_is_shown_as_text():
    assert printed(None, {"x": "[" * 900 + "]" * 900}) == [f'x = "{"[" * 900}{"]" * 900}"']


values = st.recursive(
    st.integers(0, 3) | st.sampled_from(["a", "b" * 60]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=12,
)


@given(values, values)
def test_there_is_an_edit_exactly_if_the_values_differ_and_none_is_false(before, after):
    found = list(edits(before, after))
    assert bool(found) == differs(before, after)
    assert all(it.note or differs(it.before, it.after) for it in found)
    assert all(bool(it.note) == (it.before is it.after is ABSENT) for it in found)


@given(values)
def test_a_value_can_be_read_back_from_its_lines(value):
    assert json.loads("".join(whole(value))) == value


texts = st.lists(st.sampled_from("abc"), min_size=1, max_size=12)


@given(texts, texts)
def test_the_lines_that_are_shown_account_for_both_texts(old, new):
    lines = list(line_edits("\n".join(old), "\n".join(new)))
    for side, other in (old, "+"), (new, "-"):
        shown = [
            it
            for line in lines
            if line[0] != other
            for it in ([None] * int(line.split()[1]) if line[0] == "#" else [line[2:]])
        ]
        assert all(it in (None, line) for it, line in zip(shown, side, strict=True))
