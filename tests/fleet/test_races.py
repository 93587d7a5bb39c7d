"""What reaches a rollout in one workflow task, as when it happens while no worker runs."""

import contextlib

import pytest
from msgspec import to_builtins
from temporalio.worker import Worker

from reactiform.fleet import Fleet, FleetError, client, limits, workflows
from tests.fleet.support import counts, reached, until


@pytest.fixture(autouse=True)
def _no_preflight(monkeypatch):
    async def nothing(*arguments): ...

    monkeypatch.setattr(Fleet, "_preflight", nothing)


def deciding(world):
    """A worker that runs the workflow, and takes no app."""
    return Worker(world.client, task_queue=world.queue, workflows=[workflows.RolloutWorkflow], max_cached_workflows=0)


@contextlib.asynccontextmanager
async def between_tasks(world):
    """A rollout whose canary ends inside the block, unseen by the workflow until the next worker comes."""
    rollout = await world.fleet.start("deploy", world.targets("pq"))
    handle = world.client.get_workflow_handle(rollout.id)

    async def is_scheduled():
        return (await handle.describe()).raw_description.pending_activities

    async with deciding(world):
        await until(is_scheduled)
    canary = world.client.get_async_activity_handle(workflow_id=rollout.id, run_id=None, activity_id="0")
    yield rollout, lambda report=None: canary.complete(report or {"outcome": "changed", "changes": {"create": 3}})


@pytest.mark.parametrize("cancel_is_first", [False, True])
async def test_an_app_that_ends_as_the_cancel_comes_keeps_its_outcome(world, monkeypatch, cancel_is_first):
    """The history is due to be continued too, which must not lose the cancel."""
    monkeypatch.setattr(limits, "HISTORY_EVENTS", 6)
    async with between_tasks(world) as (rollout, end):
        for step in (rollout.cancel, end) if cancel_is_first else (end, rollout.cancel):
            await step()
    async with deciding(world):
        status = await rollout.result()
    assert (status.phase, counts(status), status.changes) == ("cancelled", {"changed": 1, "pending": 1}, {"create": 3})


async def test_a_pause_that_comes_as_the_history_is_continued_holds(world, monkeypatch):
    monkeypatch.setattr(limits, "HISTORY_EVENTS", 6)
    async with between_tasks(world) as (rollout, end):
        handle = world.client.get_workflow_handle(rollout.id)
        first = (await handle.describe()).run_id
        await end()
        await rollout.pause()

    async def is_continued():
        return (await handle.describe()).run_id != first

    async with deciding(world):
        await until(is_continued)
        status = await rollout.status()
    assert (status.phase, counts(status)) == ("paused", {"changed": 1, "pending": 1})


async def test_a_cancel_before_the_first_task_starts_nothing(world):
    rollout = await world.fleet.start("deploy", world.targets("pq"))
    await rollout.cancel()
    async with deciding(world):
        status = await rollout.result()
    assert (status.phase, counts(status)) == ("cancelled", {"pending": 2})


async def test_signals_that_are_sent_by_hand_in_the_wrong_shape_do_not_jam_the_rollout(world):
    rollout = await world.fleet.start("deploy", world.targets("pq"))
    handle = world.client.get_workflow_handle(rollout.id)
    for name, *arguments in [["approve"], ["approve", 1], ["approve", {}, {}], ["resume", None], ["pause", "why"]]:
        await handle.signal(name, args=arguments)
    async with deciding(world):
        assert counts(await reached(rollout, lambda it: it.phase == "paused")) == {"pending": 2}


@pytest.mark.parametrize(("most_events", "left"), [(9, {"pending": 2}), (1000, {"cancelled": 1, "pending": 1})])
async def test_a_cancel_that_comes_with_a_resume_holds_and_no_app_is_sent_out(world, monkeypatch, most_events, left):
    """The workflow acts on the signal before the SDK tells it of the cancel, which a new run does not inherit."""
    monkeypatch.setattr(limits, "HISTORY_EVENTS", most_events)
    rollout = await world.fleet.start("deploy", world.targets("pq"))
    await rollout.pause()
    async with deciding(world):
        await reached(rollout, lambda it: it.phase == "paused")
    await rollout.resume()
    await rollout.cancel()
    async with deciding(world):
        status = await reached(rollout, lambda it: it.counts["running"] or it.is_over)
    assert (status.phase, counts(status)) == ("cancelled", left)
    events = (await world.client.get_workflow_handle(rollout.id).fetch_history()).events
    assert not any(it.HasField("activity_task_scheduled_event_attributes") for it in events)


async def test_an_app_that_is_completed_by_hand_with_nonsense_fails_and_jams_nothing(world):
    async with between_tasks(world) as (rollout, end):
        await end("done")
    async with deciding(world):
        status = await rollout.result()
    assert (status.phase, [(it.app, it.reason) for it in status.failures]) == ("stopped", [("p", "unexpected")])


async def test_a_rollout_that_this_version_cannot_read_starts_nothing_and_says_so(world, monkeypatch):
    monkeypatch.setattr(client, "to_builtins", lambda it: {**to_builtins(it), "only_on_sundays": True})
    monkeypatch.setattr("reactiform.fleet.rollout.QUERY_TIMEOUT", 0.2)
    rollout = await world.fleet.start("deploy", world.targets("p"))
    handle = world.client.get_workflow_handle(rollout.id)

    async def failure():
        events = (await handle.fetch_history()).events
        return "".join(it.workflow_task_failed_event_attributes.failure.message for it in events)

    # Not in this process, where the coroutine that the SDK drops would be blamed on a later test.
    async with world.worker_process():
        assert "unknown field `only_on_sundays`" in await until(failure)
        with pytest.raises(FleetError, match=r"too old|upgrade"):
            await rollout.status()
        assert not (await handle.describe()).raw_description.pending_activities
        await handle.terminate()
