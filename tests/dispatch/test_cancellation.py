import asyncio

import anyio
import pytest

from reactiform import AppError, RetryableError, Workspace
from reactiform.contracts.lock import Lock
from tests.support.cloud import Gate, Server, actions, assert_settled, name_of, recorded, shop


def family():
    parent = Server("parent")
    return shop(parent, Server("child", uses=[parent.id]))


async def let_others_run():
    await anyio.wait_all_tasks_blocked()


@pytest.fixture(params=["Task.cancel", "CancelScope"])
def cancellable(request):
    """Starts a coroutine, and gives the function that cancels it and the task that ends with it."""

    def start(coroutine):
        scope = anyio.CancelScope()

        async def main():
            with scope:
                return await coroutine

        task = asyncio.create_task(main())
        return task.cancel if request.param == "Task.cancel" else scope.cancel, task

    return start


async def was_cancelled(task):
    await asyncio.wait([task])
    return task.cancelled() or task.result() is None


async def test_a_cancelled_deploy_finishes_its_calls_starts_no_more_saves_and_unlocks(ws, cloud, cancellable):
    gate = cloud.hold("create parent")
    cancel, task = cancellable(ws.deploy(family()))
    await gate.reached.wait()
    cancel()
    await let_others_run()
    gate.opened.set()
    assert await was_cancelled(task)
    assert cloud.changes() == ["create parent"]
    assert list(await recorded(ws)) == ["parent"]
    assert await ws.locked("shop") is None


@pytest.mark.parametrize("when", ["before", "after"])
async def test_plan_deploy_and_destroy_work_after_a_parent_was_cut_short(hasty, cloud, cancellable, when):
    app, gate = family(), cloud.hold("create parent", when)
    cancel, task = cancellable(hasty.deploy(app))
    await gate.reached.wait()
    cancel()
    assert await was_cancelled(task)
    assert actions(await hasty.plan(app)) == ["create child", "resume parent"]
    await hasty.deploy(app)
    await assert_settled(hasty, cloud, app)
    await hasty.destroy(app)
    assert cloud.objects == {}


async def test_a_second_cancellation_of_the_task_ends_the_grace(ws, cloud):
    gate = cloud.hold("create parent")
    task = asyncio.create_task(ws.deploy(family()))
    await gate.reached.wait()
    task.cancel()
    await let_others_run()
    assert not task.done()
    task.cancel()
    assert await was_cancelled(task)
    assert [name_of(call.urn) for call in (await ws.state("shop")).interrupted] == ["parent"]
    assert await ws.locked("shop") is None


async def test_a_second_cancel_of_the_run_ends_the_grace(ws, cloud):
    gate = cloud.hold("create parent")
    async with ws.start(family()) as run:
        await gate.reached.wait()
        run.cancel()
        run.cancel()
    assert [name_of(call.urn) for call in (await ws.state("shop")).interrupted] == ["parent"]


async def test_the_result_of_a_cancelled_run_says_what_was_skipped_and_nothing_is_rolled_back(ws, cloud):
    gate = cloud.hold("create parent")
    async with ws.start(family(), on_failure="rollback") as run:
        await gate.reached.wait()
        run.cancel()
        gate.opened.set()
    with pytest.raises(AppError, match="cancelled") as caught:
        await run.result()
    assert (caught.value.cancelled, caught.value.errors) == (True, ())
    assert [name_of(urn) for urn in caught.value.skipped] == ["child"]
    assert [event.kind async for event in run.events()][-1] == "run_cancelled"
    assert list(cloud.objects) == ["parent-1"]


async def test_the_error_of_a_run_that_was_cut_short_names_the_interrupted_call(hasty, cloud):
    gate = cloud.hold("create parent", "after")
    async with hasty.start(family()) as run:
        await gate.reached.wait()
        run.cancel()
    with pytest.raises(AppError, match=r'(?i)interrupted[^\n]*"parent"|"parent"[^\n]*interrupted') as caught:
        await run.result()
    assert [name_of(urn) for urn in caught.value.skipped] == ["child"]


async def test_an_exception_in_the_block_cancels_the_run_and_passes_through(ws, cloud):
    gate = cloud.hold("create parent")

    async def program():
        async with ws.start(family()):
            await gate.reached.wait()
            gate.opened.set()
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        await program()
    assert list(await recorded(ws)) == ["parent"]
    assert await ws.locked("shop") is None


async def test_cancelling_while_planning_changes_nothing(ws, cloud, given, cancellable):
    await given(Server("web", size=1))
    serial = (await ws.state("shop")).serial
    gate = cloud.hold("read web")
    cancel, task = cancellable(ws.deploy(shop(Server("web", size=2)), refresh=True))
    await gate.reached.wait()
    cancel()
    assert await was_cancelled(task)
    assert (cloud.changes(), (await ws.state("shop")).serial, await ws.locked("shop")) == ([], serial, None)


async def test_cancelling_ends_the_wait_for_a_retry(ws, cloud):
    cloud.fail("create web", RetryableError("busy", after=3600))
    async with ws.start(shop(Server("web"))) as run:
        async for event in run.events():
            if event.kind == "step_retrying":
                run.cancel()
        with pytest.raises(AppError) as caught:
            await run.result()
    assert caught.value.cancelled
    assert cloud.changes() == ["create web"]


async def test_a_cancelled_destroy_can_be_finished(ws, cloud, cancellable):
    await ws.deploy(family())
    gate = cloud.hold("delete child")
    cancel, task = cancellable(ws.destroy("shop"))
    await gate.reached.wait()
    cancel()
    await let_others_run()
    gate.opened.set()
    assert await was_cancelled(task)
    assert list(await recorded(ws)) == ["parent"]
    await ws.destroy("shop")
    assert cloud.objects == {}


async def test_a_run_whose_last_step_finishes_in_the_grace_period_is_a_success(ws, cloud):
    app, gate = family(), cloud.hold("create child")
    async with ws.start(app) as run:
        await gate.reached.wait()
        run.cancel()
        gate.opened.set()
        await run.result()
    assert [event.kind async for event in run.events()][-1] == "run_succeeded"
    await assert_settled(ws, cloud, app)


class SlowToRelease(Lock):
    def __init__(self, inner):
        self.inner = inner
        self.gate = Gate()

    @property
    def address(self):
        return self.inner.address

    async def acquire(self, request):
        return await self.inner.acquire(request)

    async def release(self, request):
        await self.gate()
        await self.inner.release(request)

    async def holder(self, request):
        return await self.inner.holder(request)

    async def unlock(self, request):
        await self.inner.unlock(request)


@pytest.mark.parametrize("times", [1, 3])
async def test_cancelling_during_the_unlock_still_unlocks_and_the_run_is_a_success(backend, cloud, cancellable, times):
    lock, runs = SlowToRelease(backend.lock), []
    ws = Workspace(backend, providers=[cloud.provider()], lock=lock, grace_period=0)
    app = family()

    async def deploy():
        async with ws.start(app) as run:
            runs.append(run)

    cancel, task = cancellable(deploy())
    await lock.gate.reached.wait()
    for _ in range(times):
        cancel()
        await let_others_run()
    lock.gate.opened.set()
    await asyncio.wait([task])
    assert await ws.locked(app) is None
    events = [event.kind async for event in runs[0].events()]
    assert events[-1] == "run_succeeded"
    assert (await runs[0].result()).app == "shop"
    await assert_settled(ws, cloud, app)
