import anyio
import pytest

from reactiform import (
    App,
    CustomProvider,
    DeclarationError,
    Group,
    Input,
    Options,
    Resource,
    Stack,
    Workspace,
    optional,
)
from reactiform.backends import MemoryBackend
from tests.terraform.folders.support import shop


class Step(Resource, type="step", provider="steps"):
    after: Input[str | None] = optional()


def waits(app):
    """For each resource, all that must be there before it."""
    graph, found = app._graph, {}
    for index in graph.order:
        found[index] = {it for need in graph.needs[index] for it in (need, *found[need])}
    ids = {index: graph.nodes[index].member._id for index in range(graph.declared)}
    return {id: "".join(sorted(ids[it] for it in found[index] if it in ids)) for index, id in ids.items()}


async def test_the_engine_makes_a_chain_in_order_and_deletes_it_in_reverse():
    steps, log, free = CustomProvider("steps"), [], anyio.Event()

    @steps.create(Step)
    @steps.delete(Step)
    async def call(request):
        name = request.urn[-2]
        if name == "x":
            await free.wait()  # Which it could not, if the chain waited for it.
        log.append(f"{name}(")
        await anyio.lowlevel.checkpoint()
        log.append(")")
        if name == "c":
            free.set()

    ws = Workspace(MemoryBackend(), providers=[steps])
    await ws.deploy(shop(Group("g", Step("a"), Step("x", Options(chain=False)), Step("b"), Step("c"), chain=True)))
    assert "".join(log) == "a()b()c()x()"
    log.clear()
    await ws.destroy("shop", targets=["a", "b", "c"])
    assert "".join(log) == "c()b()a()"


@pytest.mark.parametrize(("kept", "deletes"), [("b", "e()d()c()a()"), ("bd", "e()c()a()"), ("bcd", "e()a()")])
async def test_members_that_go_together_keep_their_order_across_those_that_stay(kept, deletes):
    steps, log = CustomProvider("steps"), []

    @steps.delete(Step)
    async def delete(request):
        log.append(f"{request.urn[-2]}(")
        for _ in range(200):
            await anyio.lowlevel.checkpoint()
        log.append(")")

    ws = Workspace(MemoryBackend(), providers=[steps])
    await ws.deploy(shop(Group("g", map(Step, "abcde"), chain=True)))
    await ws.deploy(shop(Group("g", map(Step, kept), chain=True)), allow_delete=True)
    assert "".join(log) == deletes


def test_one_that_is_kept_out_waits_for_no_neighbour_and_none_waits_for_it():
    out = Options(chain=False)
    chain = Group("g", Step("a"), Step("x", out), Step("b"), Group("h", Step("y"), options=out), Step("c"), chain=True)
    assert waits(shop(chain)) == {"a": "", "x": "", "b": "a", "y": "", "c": "ab"}


def test_a_group_in_a_chain_is_one_member_even_if_it_is_empty():
    chain = Group("g", Step("a"), Group("pair", Step("b"), Step("c")), Group("none"), Step("d"), chain=True)
    assert waits(shop(chain)) == {"a": "", "b": "a", "c": "a", "d": "abc"}


def test_keeping_a_group_out_does_not_undo_its_own_chain():
    inner = Group("h", Step("b"), Step("c"), options=Options(chain=False), chain=True)
    assert waits(shop(Group("g", Step("a"), inner, chain=True))) == {"a": "", "b": "", "c": "b"}


def test_a_reference_against_the_chain_is_explained():
    late = Step("late")
    with pytest.raises(DeclarationError, match=r'"late".* follows, in a group with chain=True, Step "early"'):
        App("shop", Stack("main", Group("g", Step("early", after=late.after), late, chain=True)))


def test_wrong_uses_name_the_right_one():
    with pytest.raises(DeclarationError, match=r"write Group\(\.\.\., chain=True\)"):
        Options(chain=True)
    with pytest.raises(DeclarationError, match="chain must be True or False, but got a str"):
        Group("g", chain="no")


async def test_a_chain_is_rendered_as_depends_on(place):
    pet = place.kit.random.Pet
    await place.render(shop(Group("g", pet("a"), pet("x", Options(chain=False)), pet("b"), chain=True)))
    assert place.text("main/main.tf").endswith(
        'resource "random_pet" "g__a" {}\n\nresource "random_pet" "g__x" {}\n\n'
        'resource "random_pet" "g__b" {\n  depends_on = [random_pet.g__a]\n}\n'
    )
