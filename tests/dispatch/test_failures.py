from datetime import timedelta

import anyio
import pytest

from reactiform import (
    AppError,
    NotDeployedError,
    Options,
    OutcomeUnknownError,
    ResourceAlreadyExists,
    ResourceError,
    RetryableError,
    UnsafeChangeError,
)
from tests.support.cloud import Job, Server, actions, assert_settled, name_of, recorded, shop

BUSY = RetryableError("busy", after=0)


async def failure(awaitable):
    with pytest.raises(AppError) as caught:
        await awaitable
    return caught.value


async def test_a_failure_skips_its_dependents_only_and_the_error_lists_root_causes(ws, cloud):
    bad, good = Server("bad"), Server("good")
    child = Server("child", uses=[bad.id])
    app = shop(bad, good, child, Server("grandchild", uses=[child.id]), Server("later", uses=[good.id]))
    cloud.fail("create bad")
    error = await failure(ws.deploy(app, concurrency=1))
    [cause] = error.errors
    assert (cause.urn, cause.type, cause.operation) == (app.urn(bad), "server", "create")
    assert "the cloud said no" in str(error)
    assert sorted(map(name_of, error.skipped)) == ["child", "grandchild"]
    assert sorted(await recorded(ws)) == ["good", "later"]
    assert await error.deployment.get(good.id) == "good-1"
    with pytest.raises(NotDeployedError):
        await error.deployment.get(child.id)
    await ws.deploy(app)
    await assert_settled(ws, cloud, app)


async def test_stop_lets_running_calls_finish_and_starts_no_more(ws, cloud):
    slow = Server("slow")
    gate = cloud.hold("create slow")
    cloud.fail("create bad")
    async with ws.start(shop(slow, Server("bad"), Server("later", uses=[slow.id])), on_failure="stop") as run:
        async for event in run.events():
            if event.kind == "step_failed":
                gate.opened.set()
        error = await failure(run.result())
    assert list(await recorded(ws)) == ["slow"]
    assert list(map(name_of, error.skipped)) == ["later"]


async def test_a_failed_delete_keeps_the_record_and_what_it_depends_on(ws, cloud, given):
    base = Server("base")
    await given(base, Server("user", uses=[base.id]), Server("other"))
    cloud.fail("delete user")
    await failure(ws.destroy("shop"))
    assert sorted(await recorded(ws)) == ["base", "user"]
    await ws.destroy("shop")
    assert cloud.objects == {}


async def test_a_half_applied_update_is_read_and_put_right(ws, cloud, given):
    await given(Server("web", size=1))
    cloud.fail("update web", when="after")
    await failure(ws.deploy(shop(Server("web", size=2))))
    app = shop(Server("web", size=1))
    await ws.deploy(app)
    assert cloud.objects["web-1"]["size"] == 1
    await assert_settled(ws, cloud, app)


async def test_a_program_that_raises_while_declaring_deletes_nothing(ws, cloud, given):
    await given(Server("a"), Server("b"))

    def servers():
        yield Server("a")
        raise LookupError("half way")

    with pytest.raises(LookupError):
        await ws.deploy(shop(servers()), allow_delete=True)
    assert cloud.calls() == []
    assert sorted(await recorded(ws)) == ["a", "b"]


async def test_a_pipe_that_raises_while_planning_deletes_nothing(ws, cloud, given):
    a = Server("a")
    await given(a, Server("b"))
    with pytest.raises(ResourceError, match=r'"c".*size'):
        await ws.deploy(shop(a, Server("c", size=a.id.pipe(int))), allow_delete=True)
    assert cloud.changes() == []


async def test_a_name_that_is_taken_points_to_import(ws, cloud):
    cloud.fail("create web", ResourceAlreadyExists("taken"))
    error = await failure(ws.deploy(shop(Server("web"))))
    assert isinstance(error.errors[0], ResourceAlreadyExists)
    assert "import_id" in str(error)


@pytest.mark.parametrize("operation", ["create", "update", "delete"])
async def test_retries_share_one_token_and_are_reported(ws, cloud, given, operation):
    await given([] if operation == "create" else Server("web", size=1))
    app = shop([] if operation == "delete" else Server("web", size=2))
    cloud.fail(f"{operation} web", BUSY, times=2)
    async with ws.start(app, allow_delete=True) as run:
        kinds = [event.kind async for event in run.events()]
    tokens = cloud.tokens(f"{operation} web")
    assert (len(tokens), len(set(tokens)), kinds.count("step_retrying")) == (3, 1, 2)
    await assert_settled(ws, cloud, app)


async def test_a_create_that_took_effect_before_a_retryable_error_makes_one_object(ws, cloud):
    cloud.fail("create web", BUSY, "after")
    await ws.deploy(shop(Server("web")))
    assert list(cloud.objects) == ["web-1"]


async def test_retries_end_and_the_next_deploy_finds_the_object(ws, cloud):
    app = shop(Server("web"))
    cloud.fail("create web", BUSY, "after", times=8)
    assert "busy" in str(await failure(ws.deploy(app)))
    assert cloud.changes() == ["create web"] * 8
    await ws.deploy(app)
    await assert_settled(ws, cloud, app)


@pytest.mark.parametrize("error", [RuntimeError("500"), ConnectionResetError()])
async def test_an_error_after_the_object_was_made_is_not_retried_and_the_next_deploy_makes_no_second(ws, cloud, error):
    app = shop(Server("web"))
    cloud.fail("create web", error, "after")
    await failure(ws.deploy(app))
    assert len(cloud.tokens("create web")) == 1
    await ws.deploy(app)
    assert len(set(cloud.tokens("create web"))) == 1
    assert list(cloud.objects) == ["web-1"]


@pytest.mark.parametrize("token", [None, "release-7"])
async def test_a_replacement_gets_a_new_token(ws, cloud, token):
    web = Server("web")
    cloud.fail("create web", when="after")
    await failure(ws.deploy(shop(web), token=token))
    await ws.deploy(shop(web), token=token)
    await ws.deploy(shop(web), replace=[web], allow_delete=True, token=token)
    first, second, third = cloud.tokens("create web")
    assert first == second != third


async def test_a_failed_create_with_other_inputs_gets_a_new_token(ws, cloud):
    cloud.fail("create web")
    await failure(ws.deploy(shop(Server("web", size=1))))
    await ws.deploy(shop(Server("web", size=2)))
    assert len(set(cloud.tokens("create web"))) == 2


@pytest.mark.parametrize("error", [RuntimeError("400"), ConnectionRefusedError()])
async def test_a_create_that_was_turned_down_needs_no_recovery(ws, cloud, error):
    app = shop(Job("job"))
    cloud.fail("create job", error)
    await failure(ws.deploy(app))
    assert actions(await ws.plan(app)) == ["create job"]
    await ws.deploy(app)
    await assert_settled(ws, cloud, app)


@pytest.mark.parametrize("limit", [0.01, timedelta(milliseconds=10)])
async def test_a_create_that_times_out_is_interrupted(ws, cloud, limit):
    app = shop(Job("job", Options(timeout=limit)), Server("other"))
    cloud.on("create job", anyio.sleep_forever)
    error = await failure(ws.deploy(app))
    assert [type(cause) for cause in error.errors] == [OutcomeUnknownError]
    assert "timeout of 0.01 s" in str(error)
    assert list(await recorded(ws)) == ["other"]
    with pytest.raises(UnsafeChangeError, match="may or may not exist"):
        await ws.deploy(app)


async def test_a_longer_timeout_holds_for_the_replay_of_a_create_that_timed_out(ws, cloud):
    deadlines = []

    async def look():
        deadlines.append(anyio.current_effective_deadline())

    cloud.on("create web", anyio.sleep_forever)
    await failure(ws.deploy(shop(Server("web", Options(timeout=0.01)))))
    cloud.on("create web", look)
    await ws.deploy(shop(Server("web")))
    assert deadlines == [float("inf")]


async def test_the_timeout_covers_the_waits_between_retries(ws, cloud):
    cloud.fail("create web", RetryableError("busy", after=3600))
    assert "timeout" in str(await failure(ws.deploy(shop(Server("web", Options(timeout=0.01))))))


async def test_the_timeout_holds_for_the_delete_after_the_declaration_is_gone(ws, cloud, given):
    await given(Server("web"))
    await given(Server("web", Options(timeout=0.01)))
    cloud.on("delete web", anyio.sleep_forever)
    assert "timeout" in str(await failure(ws.destroy("shop")))
    assert list(await recorded(ws)) == ["web"]


@pytest.mark.parametrize("how", ["destroy", "replace"])
async def test_a_delete_takes_the_declared_timeout_over_the_recorded_one(ws, cloud, given, how):
    deadlines = []

    async def look():
        deadlines.append(anyio.current_effective_deadline())

    await given(Server("web", Options(timeout=3600), image="1"))
    cloud.on("delete web", look)
    app = shop(Server("web", image="2"))
    await (ws.destroy(app) if how == "destroy" else ws.deploy(app, allow_delete=True))
    assert deadlines == [float("inf")]


async def test_a_failure_leaves_unrelated_deletes_of_other_types_to_go_on(ws, cloud, given):
    await given(Job("job"))
    cloud.fail("create web")
    await failure(ws.deploy(shop(Server("web")), allow_delete=True))
    assert cloud.objects == {}


async def test_the_token_of_a_failed_create_is_not_reused_after_a_destroy(ws, cloud):
    app = shop(Server("web"))
    cloud.fail("create web", when="after")
    await failure(ws.deploy(app))
    await ws.deploy(app)
    await ws.destroy(app)
    await ws.deploy(app)
    assert list(cloud.objects) == ["web-2"]
