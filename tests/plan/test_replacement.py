import pytest

from reactiform import AppError, CustomProvider, Group, Options, UnsafeChangeError, Workspace
from tests.support.cloud import Bucket, Network, Server, actions, assert_settled, recorded, shop

CREATE_FIRST = Options(create_before_delete=True)


def pair(image, options=None):
    base = Server("base", options, image=image)
    return base, Server("user", uses=[base.id])


def pinned(image, base_options=None, user_options=None):
    """The user is replaced whenever the base is."""
    base = Server("base", base_options, image=image)
    return base, Server("user", user_options, image=base.id)


async def test_a_replacement_deletes_first_and_then_updates_its_users(ws, cloud, given):
    await given(pair("1"))
    app = shop(pair("2"))
    await ws.deploy(app, allow_delete=True)
    assert cloud.changes() == ["delete base", "create base", "update user"]
    await assert_settled(ws, cloud, app)


async def test_a_create_first_replacement_deletes_after_its_users_have_let_go(ws, cloud, given):
    await given(pair("1"))
    app = shop(pair("2", CREATE_FIRST))
    plan = await ws.plan(app)
    assert [change.create_before_delete for change in plan.changes] == [True, False]
    await ws.apply(plan)
    assert cloud.changes() == ["create base", "update user", "delete base"]
    await assert_settled(ws, cloud, app)


async def test_a_user_that_is_replaced_too_is_deleted_early(ws, cloud, given):
    await given(pinned("1"))
    app = shop(pinned("2"))
    await ws.deploy(app, allow_delete=True)
    assert cloud.changes() == ["delete user", "delete base", "create base", "create user"]
    await assert_settled(ws, cloud, app)


async def test_a_user_that_is_dropped_is_deleted_before_what_it_used_is_replaced(ws, cloud, given):
    await given(pair("1"))
    await ws.deploy(shop(Server("base", image="2")), allow_delete=True)
    assert cloud.changes() == ["delete user", "delete base", "create base"]


async def test_a_chain_of_create_first_replacements_deletes_last_and_in_reverse(ws, cloud, given):
    await given(pinned("1"))
    await ws.deploy(shop(pinned("2", CREATE_FIRST, CREATE_FIRST)), allow_delete=True)
    assert cloud.changes() == ["create base", "create user", "delete user", "delete base"]


async def test_a_delete_first_user_of_a_create_first_resource_goes_in_between(ws, cloud, given):
    await given(pinned("1"))
    await ws.deploy(shop(pinned("2", CREATE_FIRST)), allow_delete=True)
    assert cloud.changes() == ["create base", "delete user", "create user", "delete base"]


async def test_a_create_first_user_of_a_delete_first_resource_is_refused(ws, cloud, given):
    await given(pinned("1"))
    with pytest.raises(UnsafeChangeError, match=r'"user".*"base".*create_before_delete'):
        await ws.deploy(shop(pinned("2", None, CREATE_FIRST)), allow_delete=True)
    assert cloud.changes() == []


async def test_an_early_delete_waits_until_the_new_inputs_are_known(ws, cloud, given):
    await given(Server("web", image="1"))
    source = Server("source")
    cloud.fail("create source")
    with pytest.raises(AppError):
        await ws.deploy(shop(source, Server("web", image="2", uses=[source.id])), allow_delete=True)
    assert cloud.changes() == ["create source"]


async def test_a_failed_early_delete_keeps_what_it_depends_on(ws, cloud, given):
    await given(pinned("1"))
    cloud.fail("delete user")
    app = shop(pinned("2"))
    with pytest.raises(AppError):
        await ws.deploy(app, allow_delete=True)
    assert cloud.changes() == ["delete user"]
    await ws.deploy(app, allow_delete=True)
    await assert_settled(ws, cloud, app)


async def test_a_create_that_fails_after_its_early_delete_is_made_by_the_next_deploy(ws, cloud, given):
    await given(pair("1"))
    cloud.fail("create base")
    app = shop(pair("2"))
    with pytest.raises(AppError):
        await ws.deploy(app, allow_delete=True)
    assert actions(await ws.plan(app)) == ["create base", "update user"]
    await ws.deploy(app)
    await assert_settled(ws, cloud, app)


async def test_what_was_deleted_early_is_created_again_even_if_its_inputs_come_out_the_same(ws, cloud, given):
    def program(image):
        base = Server("base", image=image)
        return base, Server("user", image=base.zone)

    await given(program("1"))
    app = shop(program("2"))
    await ws.deploy(app, allow_delete=True)
    assert cloud.changes() == ["delete user", "delete base", "create base", "create user"]
    await assert_settled(ws, cloud, app)


@pytest.mark.parametrize(
    ("field", "options", "expected"),
    [
        ("zone", None, []),
        ("zone", CREATE_FIRST, []),
        ("version", None, ["delete user", "create user"]),
        ("version", CREATE_FIRST, ["create user", "delete user"]),
    ],
)
async def test_a_replacement_that_rests_on_an_unknown_happens_only_if_the_value_differs(
    ws, cloud, given, field, options, expected
):
    def program(size):
        base = Server("base", size=size)
        return base, Server("user", options, image=getattr(base, field))

    await given(program(1))
    app = shop(program(2))
    plan = await ws.plan(app)
    assert actions(plan) == ["may_replace user", "update base"]
    await ws.apply(plan)
    assert cloud.changes() == ["update base", *expected]
    await assert_settled(ws, cloud, app)


async def test_a_possible_replacement_can_end_as_an_update(ws, cloud, given):
    def program(size):
        base = Server("base", size=size)
        return base, Server("user", image=base.zone, size=size)

    await given(program(1))
    await ws.deploy(shop(program(2)), allow_delete=True)
    assert cloud.changes() == ["update base", "update user"]


async def test_a_stable_output_stays_known_through_an_update(ws, given):
    def program(size):
        base = Server("base", size=size)
        return base, Server("user", image=base.id)

    await given(program(1))
    assert actions(await ws.plan(shop(program(2)))) == ["update base"]


async def test_a_replacement_reaches_the_users_of_its_users_in_one_deploy(ws, cloud, given):
    def program(image):
        a = Server("a", image=image)
        b = Server("b", uses=[a.id])
        return a, b, Server("c", uses=[b.version])

    await given(program("1"))
    app = shop(program("2"))
    assert actions(await ws.plan(app)) == ["replace a", "update b", "update c"]
    await ws.deploy(app, allow_delete=True)
    assert cloud.objects["c-3"]["uses"] == ["b-2.2"]
    await assert_settled(ws, cloud, app)


async def test_a_user_that_vanished_with_what_it_used_is_put_back(ws, cloud, given):
    def program(image):
        bucket = Bucket("bucket", name="logs", image=image)
        return bucket, Server("policy", uses=[bucket.name])

    async def cascade():
        del cloud.objects["policy-1"]

    await given(program("1"))
    cloud.on("delete bucket", cascade, "after")
    app = shop(program("2"))
    await ws.deploy(app, allow_delete=True)
    assert cloud.changes() == ["delete bucket", "create bucket", "create policy"]
    await assert_settled(ws, cloud, app)


async def test_an_old_object_whose_delete_failed_is_deleted_later_with_its_own_attributes(ws, cloud, given):
    await given(Server("web", image="1"))
    app = shop(Server("web", CREATE_FIRST, image="2"))
    cloud.fail("delete web")
    with pytest.raises(AppError):
        await ws.deploy(app, allow_delete=True)
    assert [record.outputs["id"] for record in (await ws.state(app)).old] == ["web-1"]
    assert (await recorded(ws))["web"].outputs["id"] == "web-2"
    plan = await ws.plan(app)
    assert [(change.action, change.before) for change in plan.changes] == [("delete", {"image": "1"})]
    await ws.apply(plan)
    last = cloud.requests("delete web")[-1]
    assert (last.prior["id"], last.inputs) == ("web-1", {"image": "1"})
    await assert_settled(ws, cloud, app)


async def test_destroy_removes_every_old_object(ws, cloud, given):
    await given(Server("web", image="1"))
    cloud.fail("delete web", times=3)
    for image in "23":
        with pytest.raises(AppError):
            await ws.deploy(shop(Server("web", CREATE_FIRST, image=image)), allow_delete=True)
    assert len((await ws.state("shop")).old) == 2
    await ws.destroy("shop")
    assert cloud.objects == {}


async def test_an_old_object_stays_while_a_user_has_failed_to_let_go(ws, cloud, given):
    await given(pair("1"))
    app = shop(pair("2", CREATE_FIRST))
    cloud.fail("update user", times=2)
    for _ in range(2):
        with pytest.raises(AppError):
            await ws.deploy(app, allow_delete=True)
        assert "base-1" in cloud.objects
    await ws.deploy(app, allow_delete=True)
    await assert_settled(ws, cloud, app)


async def test_a_failed_create_first_leaves_the_object_current(ws, cloud, given):
    await given(Server("web", image="1"))
    cloud.fail("create web")
    with pytest.raises(AppError):
        await ws.deploy(shop(Server("web", CREATE_FIRST, image="2")), allow_delete=True)
    await assert_settled(ws, cloud, shop(Server("web", CREATE_FIRST, image="1")))


def policy_of(*names):
    rules = [Server(name) for name in names]
    return *rules, Server("policy", uses=[rule.id for rule in rules])


async def test_a_dropped_rule_is_deleted_after_the_policy_lets_go(ws, cloud, given):
    await given(policy_of("x", "y"))
    await ws.deploy(shop(policy_of("x")), allow_delete=True)
    assert cloud.changes() == ["update policy", "delete y"]


async def test_a_dropped_rule_stays_if_the_policy_fails_to_let_go(ws, cloud, given):
    await given(policy_of("x", "y"))
    cloud.fail("update policy")
    with pytest.raises(AppError):
        await ws.deploy(shop(policy_of("x")), allow_delete=True)
    assert cloud.changes() == ["update policy"]
    assert "y" in await recorded(ws)


async def test_a_late_delete_follows_the_creates_of_its_type(ws, cloud, given):
    await given(Server("old"))
    network = Network("network")
    await ws.deploy(shop(network, Server("new", uses=[network.id])), allow_delete=True)
    assert cloud.changes() == ["create network", "create new", "delete old"]


async def test_a_type_rule_orders_deletes_that_have_no_dependency(ws, cloud, given):
    await given(Network("network"), pair("1"))
    await ws.destroy("shop")
    assert cloud.changes() == ["delete user", "delete base", "delete network"]


async def test_a_dependency_wins_over_a_type_rule(ws, cloud, given):
    web = Server("web")
    await given(web, Network("network", Options(depends_on=web)))
    await ws.destroy("shop")
    assert cloud.changes() == ["delete network", "delete web"]


async def test_deleting_what_is_already_gone_succeeds(ws, cloud, given):
    await given(Server("web"))
    cloud.objects.clear()
    await ws.destroy("shop")
    assert await recorded(ws) == {}


async def test_destroy_works_after_a_dependency_was_reversed_and_an_update_failed(ws, cloud, given):
    a = Server("a")
    await given(a, Server("b", uses=[a.id]))
    b = Server("b")
    cloud.fail("update b")
    with pytest.raises(AppError):
        await ws.deploy(shop(b, Server("a", uses=[b.id])))
    await ws.destroy("shop")
    assert cloud.changes() == ["update b", "delete b", "delete a"]


async def test_replace_makes_a_new_object_from_unchanged_inputs(ws, cloud, given):
    base, user = pair("1")
    await given(base, user)
    app = shop(base, user)
    with pytest.raises(UnsafeChangeError, match="allow_delete"):
        await ws.deploy(app, replace=[base])
    await ws.deploy(app, replace=[app.urn(base)], allow_delete=[base])
    assert cloud.changes() == ["delete base", "create base", "update user"]
    await assert_settled(ws, cloud, app)


async def test_without_an_update_handler_any_change_replaces(backend):
    ws = Workspace(backend, providers=[CustomProvider("cloud")])
    await ws.deploy(shop(Server("web", size=1)))
    assert actions(await ws.plan(shop(Server("web", size=2)))) == ["replace web"]


@pytest.mark.parametrize(
    ("path", "edit", "action"),
    [
        ("size", {"size": 2}, "replace"),
        ("tags.role", {"tags": {"role": "b", "team": "a"}}, "replace"),
        ("tags.role", {"tags": {"role": "a", "team": "b"}}, "update"),
        ("tags.role", {"tags": None}, "replace"),
        ("tags.*", {"tags": {"role": "a", "team": "a", "new": "a"}}, "replace"),
        ("tags.*", {"size": 2}, "update"),
        ("disks[*].kind", {"disks": [{"kind": "hdd", "gb": 1}]}, "replace"),
        ("disks[*].kind", {"disks": [{"kind": "ssd", "gb": 2}]}, "update"),
        ("*", {"size": 2}, "replace"),
    ],
)
async def test_replace_on_changes_replaces_for_the_paths_it_matches(ws, given, path, edit, action):
    inputs = {"size": 1, "tags": {"role": "a", "team": "a"}, "disks": [{"kind": "ssd", "gb": 1}]}
    options = Options(replace_on_changes=path)
    await given(Server("web", options, **inputs))
    assert actions(await ws.plan(shop(Server("web", options, **inputs | edit)))) == [f"{action} web"]


async def test_a_dependency_on_a_group_orders_deletes(ws, cloud, given):
    lower = Group("lower", Network("a"), Network("b"))
    await given(lower, Network("top", Options(depends_on=lower)))
    await ws.destroy("shop")
    assert cloud.changes()[0] == "delete top"
