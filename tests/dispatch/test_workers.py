"""The dispatcher alone, on random graphs."""

import asyncio
import random

import pytest

from reactiform.dispatch.dispatcher import DONE, Dispatcher


async def until(condition, turns=200):
    for _ in range(turns):
        if condition():
            return True
        await asyncio.sleep(0)
    return False


@pytest.mark.parametrize("time_slice", [0, 600])
@pytest.mark.parametrize("seed", range(15))
async def test_no_ready_step_waits_while_the_limit_allows_it_to_run(seed, time_slice, monkeypatch):
    monkeypatch.setattr("reactiform.system.pacing.TIME_SLICE", time_slice)
    rng, size = random.Random(seed), 30
    limit, wave, density = rng.choice([1, 3, 8, 100]), rng.choice([1, 2, 100]), rng.choice([0.02, 0.1, 0.3])
    gaps, instant, held = (set(rng.sample(range(size), count)) for count in (4, 10, 4))
    held -= gaps
    successors = [
        [later for later in range(step + 1, size) if step not in gaps and rng.random() < density]
        for step in range(size)
    ]
    running, done = {}, set(gaps)

    async def perform(step):
        assert step in ready()
        if step not in instant:
            running[step] = asyncio.Event()
            assert len(running) <= limit
            await running[step].wait()
            del running[step]
        done.add(step)

    def ready():
        blocked = {later for step in range(size) if step not in done for later in successors[step]}
        return set(range(size)) - done - blocked - held - running.keys()

    def is_busy():
        return not any(it.is_set() for it in running.values()) and (len(running) == limit or not ready())

    # One more step stays in flight to the end, as a run is over when nothing is running.
    keeper = asyncio.Event()
    dispatcher = Dispatcher(
        [*successors, []],
        lambda step: keeper.wait() if step == size else perform(step),
        str,
        concurrency=limit + 1,
        wave=wave,
        rank=[0] * size + [1],
        held=held,
        gaps=gaps,
    )
    run = asyncio.create_task(dispatcher.run())
    while len(done) < size:
        assert await until(is_busy), (ready(), running.keys(), dispatcher.errors)
        if held and (not running or rng.random() < 0.2):
            dispatcher.release(held.pop())
        for step in rng.sample(sorted(running), min(len(running), rng.randint(1, 3))):
            running[step].set()
    keeper.set()
    await run
    assert set(dispatcher.status) == {DONE}
