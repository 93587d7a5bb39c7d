import asyncio
import contextlib
import multiprocessing.connection
import os

from reactiform import LockError, Plan
from tests.storage.processes.children import child
from tests.storage.processes.cloud import APP, Cloud, program

SIZE = 30


async def race(line, folder, edition, lock_timeout, wait_inside):
    calls = 0

    async def during(moment, request):
        nonlocal calls
        calls += moment == "sent"
        if wait_inside and (calls, moment) == (1, "sent"):
            line.recv()

    with Cloud(folder) as cloud:
        workspace, app = cloud.workspace(during), program(SIZE, edition)
        line.send("ready")
        line.recv()
        try:
            await workspace.deploy(app, allow_delete=True, lock_timeout=lock_timeout)
        except LockError as error:
            line.send((error.holder.pid, calls))
        else:
            line.send((os.getpid(), calls))


@contextlib.contextmanager
def racing(folder, editions, *, lock_timeout, wait_inside=False):
    """Gives the process id of each racer's line, once all have been told to go."""
    with contextlib.ExitStack() as stack:
        racers = [stack.enter_context(child(race, folder, n, lock_timeout, wait_inside)) for n in editions]
        for _, line in racers:
            line.recv()
        for _, line in racers:
            line.send("go")
        yield {line: process.pid for process, line in racers}


def test_of_eight_racing_processes_one_deploys_and_seven_are_told_which(tmp_path):
    with Cloud(tmp_path) as cloud, racing(tmp_path, [1] * 8, lock_timeout=0, wait_inside=True) as pids:
        told = []
        while len(told) < 7:
            for line in multiprocessing.connection.wait(list(pids)):
                told.append(line.recv())
                del pids[line]
        ((line, winner),) = pids.items()
        assert told == [(winner, 0)] * 7
        line.send("go on")
        assert line.recv() == (winner, SIZE)
        assert len(cloud.ever_made()) == SIZE


def test_eight_processes_that_wait_for_the_lock_make_each_object_once(tmp_path):
    with Cloud(tmp_path) as cloud, racing(tmp_path, [1] * 8, lock_timeout=200) as pids:
        assert sorted(line.recv()[1] for line in pids) == [0] * 7 + [SIZE]
        assert len(cloud.ever_made()) == SIZE


def test_eight_processes_with_different_programs_take_turns_and_leak_nothing(tmp_path):
    with Cloud(tmp_path) as cloud, racing(tmp_path, range(8), lock_timeout=200) as pids:
        assert sorted(line.recv()[1] for line in pids) == [SIZE] + [2 * SIZE] * 7
        editions = [it.edition for it in cloud.ever_made()]
        assert editions == [edition for edition in dict.fromkeys(editions) for _ in range(SIZE)]
        state = asyncio.run(cloud.workspace().state(APP))
        assert {it.outputs["id"] for it in state.resources.values()} == {it.id for it in cloud.ever_made()[-SIZE:]}
        assert cloud.existing() == cloud.ever_made()[-SIZE:]


async def plan_an_edition(line, folder, edition):
    with Cloud(folder) as cloud:
        line.send((await cloud.workspace().plan(program(SIZE, edition))).to_bytes())


async def test_a_plan_made_in_one_process_is_applied_in_another(tmp_path):
    with Cloud(tmp_path) as cloud:
        for edition, action in ((1, "create"), (2, "replace")):
            with child(plan_an_edition, tmp_path, edition) as (_, line):
                plan = Plan.from_bytes(line.recv())
            assert [change.action for change in plan.changes] == [action] * SIZE
            await cloud.workspace().apply(plan, app=program(SIZE, edition))
            assert [it.edition for it in cloud.existing()] == [edition] * SIZE
