import asyncio
import os

import pytest

from reactiform import App, AppError, LockError, Stack
from tests.support.world import APP, KEY, Box, boxes, chain, names_in

CHANGES = ["deploy", "apply", "start", "destroy", "refresh", "recover", "adopt", "forget", "restore", "rekey", "unlock"]


@pytest.mark.parametrize("operation", CHANGES)
async def test_every_change_is_refused_with_the_holders_name_before_any_call(world, operation):
    workspace, app = world.workspace(), boxes("abc")
    await workspace.deploy(boxes("a", 1))
    await workspace.deploy(boxes("a"))
    plan, (earlier,) = await workspace.plan(app), await workspace.history(APP)

    async def start():
        async with workspace.start(app):
            pass

    attempt = {
        "deploy": lambda: workspace.deploy(app, refresh=True),
        "apply": lambda: workspace.apply(plan),
        "start": start,
        "destroy": lambda: workspace.destroy(APP),
        "refresh": lambda: workspace.refresh(APP),
        "recover": lambda: workspace.recover(APP),
        "adopt": lambda: workspace.adopt(app, app.resources[2], "box-1"),
        "forget": lambda: workspace.forget(app, [app.resources[0]]),
        "restore": lambda: workspace.restore(APP, earlier.serial),
        "rekey": lambda: workspace.rekey(APP, KEY),
        "unlock": lambda: workspace.unlock(APP, "another id"),
    }[operation]
    async with world.paused(boxes("ab"), ("create", "b"), lock_id="job-7") as finish:
        calls, stored = list(world.calls), world.on_disk()
        with pytest.raises(LockError) as refusal:
            await attempt()
        holder = refusal.value.holder
        assert (refusal.value.reason, holder.id, holder.operation, holder.pid) == (
            "held",
            "job-7",
            "deploy",
            os.getpid(),
        )
        assert all(str(part) in str(refusal.value) for part in (holder.id, holder.user, holder.host, holder.pid))
        assert (world.calls, world.on_disk(), await workspace.locked(APP)) == (calls, stored, holder)
        await finish()
    assert await workspace.locked(APP) is None


async def test_reading_and_other_apps_need_no_lock(world):
    workspace = world.workspace()
    async with world.paused(chain("ab"), ("create", "b")):
        state = await workspace.state(APP)
        assert (names_in(state), [call.inputs["name"] for call in state.interrupted]) == ("a", ["b"])
        assert await workspace.plan(chain("abc"))
        assert not await workspace.drift(APP)
        assert (await workspace.load(APP)).app == APP
        await workspace.deploy(App("other", Stack("main", Box("z", name="z"))))
        assert await workspace.apps() == ["other", APP]


async def test_lock_timeout_waits_for_the_holder_and_then_plans_from_what_it_left(world, monkeypatch):
    lock, was_refused = type(world.backend.lock), asyncio.Event()
    acquire = lock.acquire

    async def watched(self, request):
        try:
            return await acquire(self, request)
        except LockError:
            was_refused.set()
            raise

    monkeypatch.setattr(lock, "acquire", watched)
    async with world.paused(boxes("a"), ("create", "a")) as finish:
        waiting = asyncio.create_task(world.workspace().deploy(boxes("ab"), lock_timeout=200))
        await was_refused.wait()
        await finish()
        await waiting
    assert world.calls == [("create", "a"), ("create", "b")]


async def test_lock_timeout_ends_in_an_error_that_names_the_holder(world):
    async with world.paused(boxes("a"), ("create", "a"), lock_id="job-7"):
        with pytest.raises(LockError, match="job-7"):
            await world.workspace().deploy(boxes("a"), lock_timeout=0.05)


async def test_unlocking_an_app_that_is_not_locked_does_nothing(world):
    await world.workspace().unlock(APP, "job-7")
    assert not world.root.exists()


@pytest.mark.parametrize("how", ["taken over", "unlocked"])
async def test_a_run_that_lost_its_lock_commits_nothing_starts_nothing_and_releases_nothing(world, how):
    second = world.workspace()
    async with world.paused(chain("abc"), ("create", "b"), lock_id="job-7") as wake:
        if how == "unlocked":
            await second.unlock(APP, "job-7")
        await second.deploy(chain("ab"), on_interrupted="retry", lock_id="job-7" if how == "taken over" else None)
        async with world.paused(chain("abd"), ("create", "d"), lock_id="job-7"):
            stored, holder = world.on_disk(), await second.locked(APP)
            with pytest.raises(AppError) as failure:
                await wake()
            (path,) = world.recovery.iterdir()
            assert world.on_disk() == stored | {path: path.read_bytes()}
            assert await second.locked(APP) == holder
    assert (type(failure.value.errors[0]), failure.value.errors[0].reason) == (LockError, "lost")
    assert str(path) in str(failure.value)
    assert world.names() == "abbd"
    await second.deploy(chain("abd"), allow_delete=True)
    assert world.objects.keys() == {record.outputs["id"] for record in (await second.state(APP)).resources.values()}


@pytest.mark.parametrize(("late", "call"), [(boxes("a", "late"), "update"), (boxes(""), "delete")])
async def test_a_change_that_lands_after_its_run_lost_the_lock_is_put_right(world, late, call):
    second, wanted = world.workspace(), boxes("a", "wanted")
    await second.deploy(wanted)
    async with world.paused(late, (call, "a"), lock_id="job-7", allow_delete=True) as wake:
        await second.deploy(wanted, lock_id="job-7")
        with pytest.raises(AppError):
            await wake()
    await second.deploy(wanted)
    assert [it["content"] for it in world.objects.values()] == ["wanted"]
