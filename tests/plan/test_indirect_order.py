"""An object stays while another uses it by way of a data source or a resource, whatever has become of that."""

import pytest

from reactiform import (
    AppError,
    DataSource,
    Group,
    Input,
    Options,
    Output,
    UnsafeChangeError,
    Workspace,
    output,
    required,
)
from reactiform.workspace import engine_of
from tests.support.cloud import Job, Server, actions, assert_settled, shop

FIRST = Options(create_before_delete=True)
WAYS = ["a lookup", "a lookup of a lookup", "a group with a lookup", "a resource", "a lookup and a resource"]


class Lookup(DataSource, type="lookup", provider="cloud"):
    of: Input[str] = required()
    id: Output[str] = output()


@pytest.fixture
def ws(backend, cloud):
    provider = cloud.provider()

    @provider.data(Lookup)
    async def look_up(request):
        return {"id": request.inputs["of"]}

    return Workspace(backend, providers=[provider])


def program(image, way="a lookup", field="image"):
    """The parent, what stands between, and the child. Its `image` replaces the child, and its `size` updates it."""
    parent = Server("parent", FIRST, image=image)
    between = [Lookup("found", of=parent.id)]
    if way == "a lookup of a lookup":
        between.append(Lookup("again", of=between[0].id))
    if way.endswith("a resource"):
        between = between * (way != "a resource")
        middle = Server("middle", size=(between or [parent])[0].id)
        return parent, between, middle, Server("child", FIRST, **{field: middle.size})
    if way == "a group with a lookup":
        group = Group("lookups", between)
        return parent, group, Server("child", Options(create_before_delete=True, depends_on=group), **{field: image})
    return parent, between, Server("child", FIRST, **{field: between[-1].id})


async def fail_at(ws, cloud, call, app, **keywords):
    cloud.fail(call)
    with pytest.raises(AppError):
        await ws.deploy(app, allow_delete=True, **keywords)
    cloud.calls()


async def assert_child_goes_first(cloud, run):
    """`run` must spare the first parent for as long as the first child cannot be deleted."""
    cloud.fail("delete child", times=2)  # It may have two objects.
    with pytest.raises(AppError):
        await run
    assert "parent-1" in cloud.objects
    assert cloud.requests("delete child")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("then", ["deploy", "replace again", "destroy"])
async def test_after_its_replacement_failed_to_delete_it(ws, cloud, given, way, then):
    await given(*program("a", way))
    await fail_at(ws, cloud, "delete child", app := shop(*program("b", way)))
    app = shop(*program("c", way)) if then == "replace again" else app
    await assert_child_goes_first(cloud, ws.destroy("shop") if then == "destroy" else ws.deploy(app, allow_delete=True))


@pytest.mark.parametrize("way", WAYS)
async def test_after_its_update_failed(ws, cloud, given, way):
    await given(*program("a", way, "size"))
    await fail_at(ws, cloud, "update child", shop(*program("b", way, "size")))
    await assert_child_goes_first(cloud, ws.destroy("shop"))


@pytest.mark.parametrize("way", WAYS)
async def test_for_as_long_as_its_update_fails(ws, cloud, given, way):
    await given(*program("a", way, "size"))
    for _ in range(2):
        await fail_at(ws, cloud, "update child", app := shop(*program("b", way, "size")))
        assert "parent-1" in cloud.objects
    await ws.deploy(app, allow_delete=True)
    assert cloud.changes() == ["update child", "delete parent"]
    assert not (await engine_of(ws).load("shop")).former_edges


async def test_the_journal_alone_tells_of_an_edge_that_a_run_has_taken_away(ws, cloud, given):
    await given(*program("a", "a resource"))
    gate = cloud.hold("create child")
    async with ws.start(shop(*program("b", "a resource")), allow_delete=True) as run:
        await gate.reached.wait()
        assert len((await engine_of(ws).load("shop")).former_edges) == 1
        gate.opened.set()
        await run.result()


async def test_after_a_run_that_was_about_something_else(ws, cloud, given):
    await given(*program("a", "a resource"))
    await fail_at(ws, cloud, "delete child", shop(*program("b", "a resource")))
    await ws.deploy(shop(*program("b", "a resource"), Server("other")), targets="other")
    await assert_child_goes_first(cloud, ws.destroy("shop"))


async def test_after_a_targeted_run_has_pointed_the_resource_between_elsewhere(ws, cloud, given):
    await given(*program("a", "a resource", "size"))
    middle = Server("middle", size="other")
    await ws.deploy(shop(program("a")[0], middle, child := Server("child", size=middle.size)), targets="middle")
    await fail_at(ws, cloud, "update child", shop(middle, child))
    assert "parent-1" in cloud.objects


async def test_runs_that_keep_failing_do_not_pile_up_the_earlier_members_of_a_group(ws, cloud):
    for number in range(5):
        group = Group("all", Server("changing", FIRST, image=str(number)), [Server(f"s{n}") for n in range(5)])
        app = shop(group, Server("user", Options(depends_on=group)), Job("broken"))
        await fail_at(ws, cloud, "create broken", app)
    ledger = await engine_of(ws).load("shop")
    assert (len(ledger.barriers), ledger.former_edges) == (1, {})


async def test_after_the_resource_between_was_forgotten(ws, cloud, given):
    await given(*program("a", "a resource"))
    await ws.forget("shop", "middle")
    await ws.deploy(shop(Server("other")), targets="other")
    await assert_child_goes_first(cloud, ws.destroy("shop"))


async def test_a_dependency_that_has_been_turned_round_orders_nothing(ws, cloud, given):
    await given(parent := Server("parent"), Server("child", size=parent.id))
    child = Server("child")
    await fail_at(ws, cloud, "create other", shop(child, Server("parent", size=child.id), Server("other")))
    await ws.destroy("shop")
    assert cloud.changes() == ["delete parent", "delete child"]


@pytest.mark.parametrize("way", ["directly", "through a lookup"])
async def test_after_a_restore_to_before_it_used_that(ws, cloud, given, way):
    await given(parent := Server("parent"), Server("child"))
    serial, found = (await ws.state("shop")).serial, Lookup("found", of=parent.id)
    await given(parent, found, Server("child", size=(parent if way == "directly" else found).id))
    await ws.restore("shop", serial)
    await assert_child_goes_first(cloud, ws.destroy("shop"))


@pytest.mark.parametrize("way", [*WAYS, "directly"])
async def test_after_what_it_uses_was_forgotten_and_adopted_again(ws, cloud, way):
    parent, *others = program("a", way)
    await ws.deploy(app := shop(parent, *([Server("child", size=parent.id)] if way == "directly" else others)))
    await ws.forget(app, parent)
    await ws.adopt(app, parent, "parent-1")
    await assert_child_goes_first(cloud, ws.destroy("shop"))


async def test_after_it_was_adopted_before_the_data_source_was_recorded(ws, cloud, given):
    parent, between, child = program("a")
    await given(parent)
    cloud.add("child-9", image="parent-1")
    await ws.adopt(shop(parent, between, child), child, "child-9")
    await assert_child_goes_first(cloud, ws.destroy("shop"))


async def test_after_the_data_source_was_pointed_elsewhere_and_it_was_removed(ws, cloud, given):
    parent, between, child = program("a")
    await given(parent, between, child)
    await fail_at(ws, cloud, "delete child", shop(parent, Lookup("found", of="other")))
    await assert_child_goes_first(cloud, ws.destroy("shop"))


@pytest.mark.parametrize("how", ["removed", "forgotten"])
async def test_after_the_data_source_has_left_the_state(ws, cloud, given, how):
    parent, between, child = program("a")
    await given(parent, between, child)
    if how == "removed":
        await ws.deploy(shop(parent, Server("child", image="parent-1")), targets=["found"], allow_delete=True)
    else:
        await ws.forget("shop", "found")
    assert not (await ws.state("shop")).data
    await assert_child_goes_first(cloud, ws.destroy("shop"))


async def test_a_run_that_leaves_it_out_may_not_delete_what_it_still_uses(ws, cloud, given):
    parent, between, child = program("a")
    await given(parent, other := Server("other"), between, child)
    found = Lookup("found", of=other.id)
    app = shop(parent, other, found, Server("child", FIRST, image=found.id))
    await ws.deploy(app, targets=[found])
    with pytest.raises(UnsafeChangeError, match=r'"child".* depends on it and is outside'):
        await ws.deploy(app, targets=[parent], replace=[parent], allow_delete=True)


async def test_once_it_has_followed_nothing_is_kept_of_the_earlier_way(ws, cloud, given):
    await given(*program("a"))
    await fail_at(ws, cloud, "delete child", app := shop(*program("b")))
    assert actions(await ws.plan(app)) == ["delete child", "delete parent"]
    await ws.deploy(app, allow_delete=True)
    await assert_settled(ws, cloud, app)
    assert not (await engine_of(ws).load("shop")).barriers


async def test_a_user_whose_inputs_stay_is_neither_read_nor_left_with_a_change(ws, cloud, given):
    def app(image):
        parent = Server("parent", FIRST, image=image)
        found = Lookup("found", Options(depends_on=parent), of="same")
        return shop(parent, found, Server("child", size=found.id))

    await ws.deploy(app("a"))
    cloud.calls()
    await ws.deploy(app("b"), allow_delete=True, refresh=False)
    assert cloud.calls() == ["create parent", "delete parent"]
    await assert_settled(ws, cloud, app("b"))


async def test_a_rollback_brings_back_the_one_record_of_the_data_source(ws, cloud, given):
    await given(*program("a"))
    before = (await engine_of(ws).load("shop")).objects
    await fail_at(ws, cloud, "create child", shop(*program("b")), on_failure="rollback")
    assert (await engine_of(ws).load("shop")).objects == before
    await assert_settled(ws, cloud, shop(*program("a")))
