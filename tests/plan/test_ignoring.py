"""`ignore_changes` inside the items of a list."""

import pytest
from hypothesis import given as for_all
from hypothesis import strategies as st

from reactiform import Options, Secret, UnsafeChangeError
from reactiform.plan.ignoring import pairing_refusal, without_ignored
from reactiform.providers import Traits
from reactiform.values.marks import UNKNOWN
from tests.support.cloud import Server, shop

LIST, SET = Traits(), Traits(unordered=lambda path: path == ("disks",))
REFUSED = "refused"


def disks(text):
    """`a1 b2` is a disk named a of size 1, and one named b of size 2."""
    return [{"name": UNKNOWN if name == "?" else name, "size": int(size)} for name, size in text.split()]


def outcome(before, declared, traits, path="disks[*].size"):
    (node,) = shop(Server("web", Options(ignore_changes=path)))._graph.nodes
    sides = node, {"disks": before}, {"disks": declared}, traits
    return REFUSED if pairing_refusal(*sides) else without_ignored(*sides)["disks"]


@pytest.mark.parametrize(
    ("before", "declared", "in_list", "in_set"),
    [
        ("a9", "b2 a1", "b2 a9", "b2 a9"),
        ("a9 b8", "b2", "b8", "b8"),
        ("a9 b8", "b2 a1", "b8 a9", "b8 a9"),
        ("a9 b8", "a1 c3", "a9 c8", REFUSED),
        ("a9 b8", "c3 a1", REFUSED, REFUSED),
        ("a9 b8", "c8 a1", "c8 a9", "c8 a9"),
        ("a9", "b2 c3", REFUSED, REFUSED),
        ("a9 a8", "a1 a2", "a9 a8", "a9 a8"),
        ("a9 a8", "a8", "a8", "a8"),
        ("a9 a8", "a1", REFUSED, REFUSED),
        ("a1", "a2 a1", "a2 a1", "a2 a1"),
        ("a9", "a2 a1", REFUSED, REFUSED),
        ("a9 b8", "?2 a1", "?8 a9", "?8 a9"),
    ],
)
def test_an_item_keeps_its_own_value_or_the_plan_is_refused(before, declared, in_list, in_set):
    for traits, expected in (LIST, in_list), (SET, in_set):
        assert outcome(disks(before), disks(declared), traits) == (REFUSED if expected == REFUSED else disks(expected))


def test_an_index_names_a_declared_item_of_a_list_and_none_of_a_set():
    assert outcome(disks("a9"), disks("b2 a1"), LIST, "disks[0].size") == disks("b2 a1")
    assert outcome(disks("a9"), disks("b2 a1"), LIST, "disks[1].size") == disks("b2 a9")
    assert outcome(disks("a9 b8"), disks("a1 b2"), SET, "disks[0].size") == REFUSED
    assert outcome(disks("a9 b8"), disks("a1 b2"), SET, "disks[0]") == REFUSED


def test_an_item_is_known_again_with_the_defaults_and_the_order_that_its_provider_gave_it():
    found = [{"name": "a", "size": 9, "kind": "ssd", "zones": ["x", "y"]}]
    mine = {"name": "a", "size": 1, "zones": ["y", "x"], "note": ""}
    assert outcome(found, [*disks("b2"), mine], SET) == [*disks("b2"), mine | {"size": 9}]


def test_lists_inside_items_are_paired_too_and_secrets_stay_so():
    before = Secret([{"name": "x", "parts": disks("a9 b8")}])
    declared = [{"name": "y", "parts": disks("a1")}, {"name": "x", "parts": disks("b2 a1")}]
    _, kept = outcome(before, declared, LIST, "disks[*].parts[*].size")
    assert [Secret(it["size"]).reveal() for it in kept["parts"]] == [8, 9]
    assert kept["parts"][1]["size"] == Secret(9)


sides = st.lists(st.fixed_dictionaries({"name": st.sampled_from("abc"), "size": st.integers(1, 3)}), max_size=4)


@for_all(sides, sides)
def test_no_item_of_a_set_ever_gets_the_value_of_another(before, declared):
    if (result := outcome(before, declared, SET)) != REFUSED:
        assert [it["name"] for it in result] == [it["name"] for it in declared]
        assert all(it == wanted or it in before for it, wanted in zip(result, declared, strict=True))


async def test_a_refusal_stops_the_deploy_and_its_way_forward_works(ws, cloud):
    def program(text):
        return shop(Server("web", Options(ignore_changes="disks[*].size"), disks=disks(text)))

    await ws.deploy(program("a1 b2"))
    (web,) = cloud.objects.values()
    web["disks"] = disks("a9 b8")
    with pytest.raises(UnsafeChangeError, match="ignore_changes: disks has an item that may be a new one or an edited"):
        await ws.deploy(program("c3 a1"))
    for text in "a1", "c3 a1":
        await ws.deploy(program(text))
    assert [it["disks"] for it in cloud.objects.values()] == [disks("c3 a9")]
    assert not await ws.plan(program("c3 a1"))
