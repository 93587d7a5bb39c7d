import asyncio
import json
import logging

import anyio
import pytest
from blockbuster import blockbuster_ctx

from reactiform import AppError, NotDeployedError, Options
from reactiform.backends import FileBackend
from tests.support.server_cloud import Image, Note, Server, name_of, records, shop


def chain(image="a", size=None):
    db = Server("db", image=image, size=size)
    found = Image("found", family=db.id)
    web = Server("web", image=db.ip.pipe(lambda ip: "same"), tags={"image": found.id})
    return shop(db, found, web, Note("note", Options(depends_on=[web])), outputs={"ip": web.ip})


async def test_get_answers_once_its_resource_is_recorded_and_leaving_waits_for_the_rest(ws, cloud):
    db, gate = Server("db", image="a"), cloud.hold("create web")
    async with ws.start(shop(db, Server("web", image=db.id))) as run:
        assert await run.get(db.ip) == "10.0.0.1"
        assert list(await records(ws)) == ["db"]
        with pytest.raises(NotDeployedError, match="not in this deployment"):
            await run.get(Server("stranger", image="a").ip)
        gate.open()
    assert set(await records(ws)) == {"db", "web"}


async def test_leaving_raises_a_failure_that_nobody_asked_for(ws, cloud):
    cloud.failures["create db"] = RuntimeError("full")
    with pytest.raises(AppError, match="full"):
        async with ws.start(chain()):
            pass


async def test_cancel_lets_the_call_in_flight_finish_and_starts_no_other(ws, cloud):
    gate = cloud.hold("create db")
    async with ws.start(chain()) as run:
        await gate.reached.wait()
        run.cancel()
        gate.open()
        with pytest.raises(AppError) as caught:
            await run.result()
    assert caught.value.cancelled
    assert list(await records(ws)) == ["db"]
    last = [event async for event in run.events()][-1]
    assert (last.kind, last.done) == ("run_cancelled", last.total)


async def test_an_exception_in_the_block_cancels_the_run_and_comes_out_as_it_is(ws, cloud):
    with pytest.raises(KeyError):
        async with ws.start(chain()):
            raise KeyError
    assert cloud.calls == []
    assert await ws.locked("shop") is None


async def test_events_replay_to_every_reader_and_an_idle_reader_holds_up_nothing(ws):
    async with ws.start(shop(Server("db", image="a"))) as run:
        idle = run.events()
        first = await anext(idle)
        live = [event async for event in run.events()]
    assert [event.kind for event in live] == [
        "run_started",
        "planned",
        "step_started",
        "step_succeeded",
        "run_succeeded",
    ]
    assert [event.seq for event in live] == [1, 2, 3, 4, 5]
    assert [first, *[event async for event in idle]] == live
    assert [event async for event in run.events(after=3)] == live[3:]
    shown = json.loads(json.dumps(live[3].to_dict()))
    assert (shown["app"], name_of(shown["urn"]), shown["action"]) == ("shop", "db", "create")


@pytest.mark.parametrize("failing", [None, "create db", "delete db", "update db", "look up found", "update web"])
@pytest.mark.parametrize("after", [lambda: chain("b"), lambda: chain(size=2), shop], ids=["replace", "update", "empty"])
async def test_progress_ends_with_every_step_counted(ws, cloud, after, failing):
    await ws.deploy(chain())
    cloud.take_calls()
    cloud.failures[failing] = RuntimeError("full")
    async with ws.start(after(), allow_delete=True) as run:
        events = [event async for event in run.events()]
        await asyncio.gather(run.result(), return_exceptions=True)
    assert events[-1].kind == ("run_failed" if failing in cloud.calls else "run_succeeded")
    assert events[-1].done == events[-1].total > 0
    assert all(event.done <= event.total for event in events)


async def test_on_event_sees_every_event_even_if_it_raises_and_nothing_is_printed(cloud, capfd, caplog):
    seen = []

    async def on_event(event):
        seen.append(event)
        raise RuntimeError

    with caplog.at_level(logging.DEBUG, "reactiform"):
        async with cloud.workspace(on_event=on_event).start(chain()) as run:
            pass
    assert seen == [event async for event in run.events()]
    assert seen[-1].kind == "run_succeeded"
    assert any("step_succeeded" in line and "{db}" in line for line in caplog.messages)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("anyio_backend", [("asyncio", {"debug": True}), ("asyncio", {"use_uvloop": True})])
async def test_apps_live_and_die_in_a_task_group_on_any_loop(anyio_backend, cloud, tmp_path):
    async def life(folder):
        ws = cloud.workspace(FileBackend(tmp_path / folder))
        await ws.deploy(chain())
        await ws.apply(await ws.plan(chain("b")))
        await ws.destroy("shop")

    async with anyio.create_task_group() as group:
        group.start_soon(life, "one")
        group.start_soon(life, "two")
    assert cloud.calls.count("delete db") == 4
    assert cloud.servers == {}


async def test_nothing_blocks_the_event_loop(cloud, tmp_path):
    ws = cloud.workspace(FileBackend(tmp_path))
    with blockbuster_ctx():
        await ws.deploy(chain())
        await ws.apply(await ws.plan(chain("b")))
        assert (await ws.load("shop")).outputs["main"]["ip"]
        await ws.destroy("shop")
    assert cloud.servers == {}


@pytest.mark.parametrize("library", ["asyncio", "anyio"])
async def test_a_timeout_around_a_deploy_ends_it_saved_and_unlocked(cloud, library):
    ws, gate = cloud.workspace(grace_period=0), cloud.hold("create web")

    async def expire(action):
        await gate.reached.wait()
        action()

    async def deploy():
        async with asyncio.TaskGroup() as group, asyncio.timeout(None) as limit:
            with anyio.fail_after(None) as scope:
                ways = {"asyncio": lambda: limit.reschedule(0), "anyio": lambda: setattr(scope, "deadline", 0)}
                group.create_task(expire(ways[library]))
                await ws.deploy(chain())

    with pytest.RaisesGroup(TimeoutError):
        await deploy()
    assert list(await records(ws)) == ["db"]
    assert await ws.locked("shop") is None
