import pytest

from reactiform import (
    AppError,
    DeclarationError,
    NotDeployedError,
    Options,
    OutcomeUnknownError,
    ResourceNotFound,
    UnsafeChangeError,
)
from tests.support.cloud import Database, Job, Server, actions, assert_settled, name_of, recorded, shop


@pytest.fixture(params=["timeout", "lost connection", "cancellation"])
def interrupt(request, hasty, cloud):
    """Leaves the create of "web" with an object made, and no answer."""

    async def interrupt(kind, **inputs):
        if request.param == "cancellation":
            gate = cloud.hold("create web", "after")
            async with hasty.start(shop(kind("web", **inputs))) as run:
                await gate.reached.wait()
                run.cancel()
        else:
            error = TimeoutError() if request.param == "timeout" else ConnectionResetError()
            cloud.fail("create web", error, "after")
            with pytest.raises(AppError):
                await hasty.deploy(shop(kind("web", **inputs)))
        assert list(cloud.objects) == ["web-1"]

    return interrupt


async def lose_answer(ws, cloud, call, app, when="after", **keywords):
    cloud.fail(call, ConnectionResetError(), when)
    with pytest.raises(AppError) as caught:
        await ws.deploy(app, **keywords)
    assert [type(error) for error in caught.value.errors] == [OutcomeUnknownError]


async def test_an_interrupted_create_is_known_by_name(ws, cloud, interrupt):
    await interrupt(Server, size=1)
    [found] = (await ws.state("shop")).interrupted
    assert (name_of(found.urn), found.operation, found.inputs) == ("web", "create", {"size": 1})
    assert [found.token] == cloud.tokens("create web")


async def test_an_idempotent_create_is_replayed_under_its_token(ws, cloud, interrupt):
    await interrupt(Server, size=1)
    app = shop(Server("web", size=1))
    assert actions(await ws.plan(app)) == ["resume web"]
    await ws.deploy(app)
    first, second = cloud.tokens("create web")
    assert first == second
    await assert_settled(ws, cloud, app)


async def test_an_interrupted_create_is_replayed_verbatim_and_then_updated(ws, cloud, interrupt):
    await interrupt(Server, size=1)
    app = shop(Server("web", size=2))
    await ws.deploy(app)
    assert [request.inputs for request in cloud.requests("create web")] == [{"size": 1}] * 2
    assert cloud.objects["web-1"]["size"] == 2
    await assert_settled(ws, cloud, app)


@pytest.mark.parametrize("create_first", [False, True])
async def test_an_interrupted_create_is_found_and_then_replaced(ws, cloud, interrupt, create_first):
    await interrupt(Server, image="1")
    app = shop(Server("web", Options(create_before_delete=create_first), image="2"))
    await ws.deploy(app, allow_delete=True)
    assert list(cloud.objects) == ["web-2"]
    await assert_settled(ws, cloud, app)


async def test_an_interrupted_create_that_left_the_program_is_found_and_then_deleted(ws, cloud, interrupt):
    await interrupt(Server)
    with pytest.raises(UnsafeChangeError, match="allow_delete"):
        await ws.deploy(shop())
    await ws.deploy(shop(), allow_delete=True)
    assert cloud.objects == {}
    await assert_settled(ws, cloud, shop())


async def test_destroy_finds_and_deletes_an_interrupted_create(ws, cloud, interrupt):
    await interrupt(Server)
    await ws.destroy("shop")
    assert cloud.objects == {}


async def test_an_interrupted_create_follows_a_move(ws, cloud, interrupt):
    await interrupt(Server)
    app = shop(Server("site", Options(moved_from="web")))
    await ws.deploy(app)
    assert (await recorded(ws))["site"].outputs["id"] == "web-1"
    await assert_settled(ws, cloud, app)


async def test_a_user_of_a_replayed_create_gets_its_outputs(ws, cloud, interrupt):
    await interrupt(Server)
    web = Server("web")
    app = shop(web, Server("user", uses=[web.id]), outputs={"id": web.id})
    assert (await ws.deploy(app)).outputs["main"] == {"id": "web-1"}
    assert cloud.objects["user-2"]["uses"] == ["web-1"]
    await assert_settled(ws, cloud, app)


async def test_a_create_whose_replay_fails_stays_interrupted(ws, cloud, interrupt):
    await interrupt(Server)
    app = shop(Server("web"))
    cloud.fail("create web")
    with pytest.raises(AppError, match="stays interrupted"):
        await ws.deploy(app)
    await ws.deploy(app)
    assert list(cloud.objects) == ["web-1"]
    await assert_settled(ws, cloud, app)


async def test_an_interrupted_create_first_replacement_is_finished(ws, cloud, given):
    await given(Server("web", image="1"))
    app = shop(Server("web", Options(create_before_delete=True), image="2"))
    await lose_answer(ws, cloud, "create web", app, allow_delete=True)
    await ws.deploy(app, allow_delete=True)
    assert list(cloud.objects) == ["web-2"]
    await assert_settled(ws, cloud, app)


async def test_a_create_that_is_not_idempotent_is_never_repeated_blindly(ws, cloud, interrupt):
    await interrupt(Job)
    cloud.calls()
    app = shop(Job("web"), Server("other"))
    assert "may or may not exist" in str(await ws.plan(app))
    for attempt in (ws.deploy, ws.destroy):
        with pytest.raises(UnsafeChangeError, match=r'"web".*recover\(\).*on_interrupted'):
            await attempt(app)
    assert cloud.changes() == []


async def test_on_interrupted_retry_sends_the_create_again_under_its_token(ws, cloud):
    app = shop(Job("web"))
    await lose_answer(ws, cloud, "create web", app, "before")
    await ws.deploy(app, on_interrupted="retry")
    first, second = cloud.tokens("create web")
    assert first == second
    await assert_settled(ws, cloud, app)


@pytest.mark.parametrize("source", ["web-1", {"id": "web-1"}])
async def test_recover_adopts_the_object_of_an_interrupted_create(ws, cloud, interrupt, source):
    await interrupt(Job, size=1)
    job = Job("web", size=2)
    app = shop(job)
    assert (await ws.recover(app, adopt={job: source})).interrupted == ()
    await ws.deploy(app)
    assert cloud.changes() == ["create web", "update web"]
    await assert_settled(ws, cloud, app)


async def test_recover_with_a_wrong_id_settles_nothing(ws, interrupt):
    await interrupt(Job)
    [found] = (await ws.state("shop")).interrupted
    with pytest.raises(ResourceNotFound, match="web-9"):
        await ws.recover("shop", adopt={found.urn: "web-9"})
    assert (await ws.state("shop")).interrupted == (found,)


async def test_recover_forgets_a_create_that_made_nothing(ws, cloud):
    job = Job("web")
    app = shop(job)
    await lose_answer(ws, cloud, "create web", app, "before")
    await ws.recover(app, forget=[job])
    await ws.deploy(app)
    await assert_settled(ws, cloud, app)


@pytest.mark.parametrize(("keyword", "problem"), [("forget", "no interrupted create"), ("untaint", "not tainted")])
async def test_recover_refuses_a_resource_that_is_well(ws, given, keyword, problem):
    web = Server("web")
    await given(web)
    with pytest.raises(DeclarationError, match=problem):
        await ws.recover(shop(web), **{keyword: [web]})


async def test_an_interrupted_update_is_read_even_if_the_program_goes_back(ws, cloud, given):
    await given(Server("web", size=1))
    await lose_answer(ws, cloud, "update web", shop(Server("web", size=2)))
    app = shop(Server("web", size=1))
    await ws.deploy(app)
    assert cloud.objects["web-1"]["size"] == 1
    await assert_settled(ws, cloud, app)


@pytest.mark.parametrize(("when", "id"), [("before", "web-1"), ("after", "web-2")])
async def test_an_interrupted_delete_is_read_if_the_resource_comes_back(ws, cloud, given, when, id):
    await given(Server("web"))
    await lose_answer(ws, cloud, "delete web", shop(), when, allow_delete=True)
    app = shop(Server("web"))
    await ws.deploy(app)
    assert list(cloud.objects) == [id]
    await assert_settled(ws, cloud, app)


@pytest.fixture
async def tainted(ws, cloud):
    web = Server("web")
    app = shop(web, Server("user", uses=[web.id]))
    cloud.fail("create web", when="ready")
    with pytest.raises(AppError, match="tainted") as caught:
        await ws.deploy(app)
    assert [name_of(urn) for urn in caught.value.skipped] == ["user"]
    assert cloud.changes() == ["create web"]
    return app, web


async def test_a_create_that_fails_after_its_checkpoint_is_tainted_and_then_replaced(ws, cloud, tainted):
    app, web = tainted
    record = (await recorded(ws))["web"]
    assert (record.tainted, record.outputs["id"]) == (True, "web-1")
    with pytest.raises(NotDeployedError):
        await web.id
    await ws.deploy(app, allow_delete=True)
    assert cloud.changes() == ["delete web", "create web", "create user"]
    assert sorted(cloud.objects) == ["user-3", "web-2"]
    await assert_settled(ws, cloud, app)


async def test_destroy_removes_a_tainted_object(ws, cloud, tainted):
    await ws.destroy("shop")
    assert cloud.objects == {}


async def test_an_untainted_object_is_kept_and_its_outputs_are_read(ws, cloud, tainted):
    app, web = tainted
    await ws.recover(app, untaint=[web])
    await ws.deploy(app)
    assert cloud.changes() == ["create user"]
    assert await web.zone == "north"
    await assert_settled(ws, cloud, app)


async def test_a_checkpoint_is_in_the_state_when_it_returns(ws, cloud):
    gate = cloud.hold("create web", "ready")
    async with ws.start(shop(Server("web"))):
        await gate.reached.wait()
        during = await recorded(ws)
        gate.opened.set()
    assert during["web"].outputs["id"] == "web-1"
    assert not (await recorded(ws))["web"].tainted


@pytest.mark.parametrize("kind", [Server, Job])
async def test_a_create_that_is_cut_short_after_its_checkpoint_needs_no_recovery(ws, hasty, cloud, kind):
    app = shop(kind("web"))
    gate = cloud.hold("create web", "ready")
    async with hasty.start(app) as run:
        await gate.reached.wait()
        run.cancel()
    await ws.deploy(app, allow_delete=True)
    assert not (await recorded(ws))["web"].tainted
    await assert_settled(ws, cloud, app)


async def test_a_tainted_replacement_and_the_object_it_was_to_replace_are_both_cleared(ws, cloud, given):
    await given(Server("web", image="1"))
    app = shop(Server("web", Options(create_before_delete=True), image="2"))
    cloud.fail("create web", when="ready")
    with pytest.raises(AppError):
        await ws.deploy(app, allow_delete=True)
    assert sorted(cloud.objects) == ["web-1", "web-2"]
    await ws.deploy(app, allow_delete=True)
    assert list(cloud.objects) == ["web-3"]
    await assert_settled(ws, cloud, app)


async def test_going_back_after_a_tainted_replacement_leaves_one_object(ws, cloud, given):
    create_first = Options(create_before_delete=True)
    web = Server("web", create_first, image="1")
    await given(web)
    cloud.fail("create web", ConnectionResetError(), "ready")
    with pytest.raises(AppError):
        await ws.deploy(shop(Server("web", create_first, image="2")), allow_delete=True)
    await ws.deploy(shop(web), allow_delete=True)
    assert [found["image"] for found in cloud.objects.values()] == ["1"]
    await assert_settled(ws, cloud, shop(web))


async def test_an_interrupted_create_keeps_its_guards(ws, cloud):
    await lose_answer(ws, cloud, "create db", shop(Database("db")))
    with pytest.raises(UnsafeChangeError, match="holds data"):
        await ws.destroy("shop")


async def test_an_interrupted_create_is_deleted_before_what_it_uses(ws, cloud):
    base = Server("base")
    await lose_answer(ws, cloud, "create web", shop(base, Server("web", uses=[base.id])))
    cloud.calls()
    await ws.destroy("shop")
    assert cloud.changes() == ["create web", "delete web", "delete base"]


async def test_an_interrupted_create_outside_the_targets_stays_known(ws, cloud):
    await lose_answer(ws, cloud, "create web", shop(Server("web")))
    other = Server("other")
    await ws.deploy(shop(Server("web"), other), targets=[other])
    await ws.refresh("shop")
    assert [name_of(call.urn) for call in (await ws.state("shop")).interrupted] == ["web"]


async def test_users_that_are_recorded_follow_a_replayed_replacement(ws, cloud, given):
    def program(image):
        base = Server("base", image=image)
        return base, Server("user", uses=[base.id]), Server("waiter", Options(depends_on=base))

    await given(program("1"))
    app = shop(program("2"))
    await lose_answer(ws, cloud, "create base", app, allow_delete=True)
    await ws.deploy(app)
    assert cloud.objects["user-2"]["uses"] == ["base-4"]
    await assert_settled(ws, cloud, app)


async def test_a_create_that_was_turned_down_and_left_the_program_is_not_resumed(ws, cloud):
    cloud.fail("create web")
    with pytest.raises(AppError):
        await ws.deploy(shop(Server("web")))
    await ws.deploy(shop())
    assert cloud.changes() == ["create web"]
