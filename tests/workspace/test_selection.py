"""`stacks=`, `targets=`, and dependencies on whole groups and stacks."""

import pytest

from reactiform import App, DeclarationError, Group, NotDeployedError, Options, Stack, UnsafeChangeError
from tests.support.server_cloud import Server, actions, records, shop


def tiers(size=None):
    db = Server("db", image="a", size=size)
    site = Group("site", Server("web", image="a", size=size, tags={"db": db.ip}))
    return App("shop", Stack("data", db, outputs={"ip": db.ip}), Stack("front", site))


@pytest.mark.parametrize("only", [{"stacks": ["front"]}, {"targets": ["web"]}, {"targets": "site"}])
async def test_what_is_left_out_resolves_from_state(ws, cloud, only):
    with pytest.raises(NotDeployedError, match=r"web.*needs.*db"):
        await ws.deploy(tiers(), **only)
    await ws.deploy(tiers())
    cloud.take_calls()
    deployment = await ws.deploy(tiers(2), **only)
    assert cloud.calls == ["update web"]
    assert cloud.servers["i-2"]["tags"] == {"db": "10.0.0.1"}
    assert deployment.outputs["data"] == {"ip": "10.0.0.1"}


async def test_a_later_full_deploy_catches_up_with_a_targeted_one(ws):
    await ws.deploy(tiers())
    assert (await ws.deploy(tiers(2), targets=["db"])).outputs["data"] == {"ip": "10.0.0.3"}
    assert actions(await ws.plan(tiers(2))) == {"web": "update"}


async def test_deleting_what_an_excluded_resource_uses_is_refused(ws, cloud):
    await ws.deploy(tiers())
    with pytest.raises(UnsafeChangeError, match="web"):
        await ws.destroy("shop", stacks=["data"])
    await ws.destroy("shop", stacks=["front"])
    assert list(cloud.servers) == ["i-1"]


async def test_an_empty_list_selects_nothing(ws):
    await ws.deploy(tiers())
    assert not await ws.plan("shop", destroy=True, targets=[])


@pytest.mark.parametrize(("only", "nearest"), [({"stacks": ["frnt"]}, "front"), ({"targets": ["wbe"]}, "web")])
async def test_a_misspelt_name_suggests_the_nearest(ws, only, nearest):
    with pytest.raises(DeclarationError, match=f'Did you mean "{nearest}"'):
        await ws.deploy(tiers(), **only)


@pytest.mark.parametrize("kind", [Group, Stack])
async def test_a_dependency_on_a_container_is_one_stored_edge_that_orders_creates_and_deletes(ws, cloud, kind):
    first = kind("first", [Server(f"a{n}", image="a") for n in range(20)])
    later = [Server(f"b{n}", image="a") for n in range(20)]
    if kind is Group:
        app = shop(Group("later", later, options=Options(depends_on=[first])), first)
    else:
        app = App("shop", Stack("later", later, depends_on=[first]), first)
    await ws.deploy(app)
    edges = {record._stored.edges for name, record in (await records(ws)).items() if name.startswith("b")}
    assert [len(each) for each in edges] == [1]
    assert not await ws.plan(app)
    await ws.destroy("shop")
    assert "".join(call.split()[1][0] for call in cloud.calls) == "a" * 20 + "b" * 40 + "a" * 20
