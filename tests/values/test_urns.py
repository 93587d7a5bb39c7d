import enum

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reactiform import DeclarationError
from reactiform.values import urns

PIECES = ["{", "}", ":", "%", "%7B", "/", "..", " ", "\n", "\0", "\x85", "}:group:{", "東京", "a"]
names = st.text(min_size=1, max_size=6) | st.lists(st.sampled_from(PIECES), min_size=1, max_size=4).map("".join)
paths = st.lists(names, max_size=3).map(tuple)


def container(app, stack, groups):
    urn = urns.of_stack(app, stack)
    for group in groups:
        urn = urns.of_group(urn, group)
    return urn


SITE = container("shop", "main", ["site"])
DB = urns.of_member(SITE, "resource", "server", "db")


def test_a_urn_reads_as_its_path():
    assert DB == "urn:app:{shop}:stack:{main}:group:{site}:resource:server:{db}"


@given(names, names, paths, st.sampled_from(["resource", "data"]), names, names)
@example("a", "b", (), "resource", "AWS::S3::Bucket", "%41")
def test_any_names_round_trip(app, stack, groups, kind, type, id):
    parent = container(app, stack, groups)
    urn = urns.of_member(parent, kind, type, id)
    assert urns.is_valid(urn)
    assert urns.parse(urn) == (app, stack, groups, kind, type, id)
    assert urns.parse(parent) == (app, stack, groups, "", "", "")
    assert urns.containers(urn) == [*(container(app, stack, groups[:n]) for n in range(len(groups) + 1)), urn]
    assert urns.label(urn).isprintable()


@given(names, names)
@example("a", "}:group:{b")
def test_a_group_is_no_prefix_of_one_with_a_longer_name(name, more):
    assert not urns.of_group(SITE, name + more).startswith(urns.of_group(SITE, name))


@pytest.mark.parametrize("text", ["", "db", "urn:app:{shop}", "urn:app:{}:stack:{a}", DB + "\n", DB[:-1], DB + ":x"])
def test_text_that_is_no_urn_is_refused_with_an_example(text):
    assert not urns.is_valid(text)
    with pytest.raises(DeclarationError, match=r"is not a URN\. One looks like urn:app"):
        urns.parse(text)


def test_labels_say_what_and_where():
    assert urns.label(DB) == 'server "db" (stack main, group site)'
    assert urns.label(DB, "Server") == 'Server "db" (stack main, group site)'
    assert urns.label(urns.of_group(SITE, "cdn")) == 'Group "cdn" (stack main, group site)'
    assert urns.label(urns.of_stack("shop", "main")) == 'Stack "main"'


@pytest.mark.parametrize(
    ("name", "problem"),
    [("", "an empty one"), (7, "an int"), (None, "None"), ("x" * 1001, "limit is 1000"), ("\ud800", "surrogate")],
    ids=["empty", "number", "none", "long", "surrogate"],
)
def test_a_bad_name_is_refused(name, problem):
    with pytest.raises(DeclarationError, match=f"^The name.*{problem}"):
        urns.check_name(name, "The name")


def test_a_name_may_be_as_long_as_the_limit():
    assert urns.check_name("é" * 1000, "The name") == "é" * 1000


def test_a_string_enum_names_by_its_value():
    env = enum.Enum("Env", {"LIVE": "live"}, type=str)
    assert f"{urns.check_name(env.LIVE, 'The name')}" == "live"
