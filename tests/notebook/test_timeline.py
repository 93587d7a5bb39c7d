"""The run's clock is replaced by one that only the handlers move, so that durations are exact under any load."""

import asyncio
import types

import pytest

from reactiform import AppError, Options, RetryableError
from reactiform.dispatch import progress
from tests.notebook.support import Cloud, Server, Shown, raising, shop


@pytest.fixture
def cloud(monkeypatch):
    cloud, clock = Cloud(concurrency=1), [0.0]
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(time=lambda: clock[0]))

    def takes(operation, **seconds):
        for name, length in seconds.items():

            async def hook(request, length=length):
                clock[0] += length

            cloud.before[operation, name] = hook

    cloud.takes = takes
    return cloud


async def test_the_critical_path_is_the_slowest_chain_and_not_the_longest_or_the_last(cloud):
    net = Server("net", image="x")
    db, a = Server("db", image=net.ip), Server("a", image=net.ip)
    b = Server("b", image=a.ip)
    web = Server("web", image="x", env={"db": db.ip, "b": b.ip})
    cloud.takes("create", net=1, db=5, a=1, b=2, web=1, alone=6)
    shown = Shown(await cloud.ws.deploy(shop(net, db, a, b, web, Server("alone", image="x"))))
    assert shown.critical == [("net", "create"), ("db", "create"), ("web", "create")]
    assert "Critical path: 3 steps, 7.0 s of 16.0 s" in shown.words
    assert "Critical path (3 steps, 7.0 s of 16.0 s): net -> db -> web" in shown.text
    assert "margin-left:0.0%;width:6.2%" in shown.html


async def test_the_path_of_a_destroy_runs_backwards(cloud):
    db = Server("db", image="x")
    await cloud.ws.deploy(shop(db, Server("web", image=db.ip), Server("job", image=db.ip)))
    cloud.takes("delete", db=1, web=2, job=3)
    assert Shown(await cloud.ws.destroy("shop")).critical == [("job", "delete"), ("db", "delete")]


async def test_the_path_runs_through_the_deletes_that_a_replacement_releases(cloud):
    db = Server("db", image="old")
    await cloud.ws.deploy(shop(db, Server("web", image=db.ip)))
    net = Server("net", image="x")
    db = Server("db", image="new", env={"net": net.ip})
    cloud.takes("create", net=1, db=1, web=1)
    cloud.takes("delete", db=1, web=1)
    shown = Shown(
        await cloud.ws.deploy(shop(net, db, Server("web", image=db.ip.pipe("{}!".format))), allow_delete=True)
    )
    assert shown.critical == [
        ("net", "create"),
        ("web", "delete"),
        ("db", "delete"),
        ("db", "create"),
        ("web", "create"),
    ]


async def test_a_late_delete_follows_the_update_that_lets_go_of_it(cloud):
    db = Server("db", image="x")
    await cloud.ws.deploy(shop(db, Server("web", image="x", env={"db": db.ip})))
    cloud.takes("update", web=1)
    cloud.takes("delete", db=1)
    shown = Shown(await cloud.ws.deploy(shop(Server("web", image="x")), allow_delete=True))
    assert shown.critical == [("web", "update"), ("db", "delete")]


async def test_a_replacement_that_creates_first_has_both_steps(cloud):
    options = Options(create_before_delete=True)
    await cloud.ws.deploy(shop(Server("db", options, image="old")))
    cloud.takes("create", db=2)
    cloud.takes("delete", db=1)
    shown = Shown(await cloud.ws.deploy(shop(Server("db", options, image="new")), allow_delete=True))
    assert "◆db server create 2.0 s ◆db server delete 1.0 s" in shown.words


async def test_a_rollback_shows_what_failed_what_was_skipped_and_what_was_undone(cloud):
    db = Server("db", image="x")
    api = Server("api", image=db.ip)
    cloud.takes("create", db=61)
    cloud.takes("delete", db=2)
    cloud.before["create", "api"] = raising(ValueError("no"))
    with pytest.raises(AppError):
        async with cloud.ws.start(shop(db, api, Server("web", image=api.ip)), on_failure="rollback") as run:
            pass
    assert Shown(run).words.startswith(
        "shop failed and was rolled back 1 created 1 failed 1 skipped 1 undone in 1 min 3 s Timeline "
        "◆db server create 1 min 1 s ◆api server create failed 0 ms "
        "web server create skipped db server delete (undo) 2.0 s"
    )


async def test_a_run_under_way_shows_its_calls_their_retries_and_that_it_is_stopping():
    cloud, called = Cloud(), asyncio.Event()

    async def hang(request):
        called.set()
        await asyncio.Event().wait()

    cloud.before = {("create", "db"): hang, ("create", "web"): raising(RetryableError("busy", after=600))}
    async with cloud.ws.start(shop(Server("db", image="x"), Server("web", image="x"))) as run:
        assert Shown(run).words.startswith("Planning shop")
        async for event in run.events():
            if event.kind == "step_retrying":
                break
        await called.wait()
        words = Shown(run).words
        assert words.startswith("Deploying shop 0 of 2 steps")
        assert "web server create Attempt 1 failed" in words
        run.cancel()
        assert "Calls in flight get up to 10 s" in Shown(run).words
        run.cancel()
        async for _ in run.events():
            pass
        assert Shown(run).words.startswith("shop was cancelled")
        assert "db server create interrupted" in Shown(run).words
        with pytest.raises(AppError):
            await run.result()
