"""Record a rollout that takes every path through the workflow: python -m tests.fleet.recording NAME

Add a recording whenever the workflow gains a path. Never replace one: it stands for the rollouts that are running.
"""

import asyncio
import contextlib
import json
import sys
import tempfile
from pathlib import Path

from temporalio.client import Client

from benchmarks import parts
from benchmarks.fleet import histories, temporal
from reactiform.fleet import orders
from tests.fleet.support import World, reached, until

RECORDINGS = Path(__file__).absolute().with_name("recordings")


async def record(address):
    orders.HISTORY_EVENTS = 50
    world = World(await Client.connect(address, identity="worker"), "reactiform", Path())
    targets = [*world.targets("pq", ids="a"), *world.targets("r", "broken", how="once"), *world.targets("stuvw")]
    world.set("fail-q.a", "hold-s.a", "hold-t.a", "hold-u.a", "hold-v.a")
    options = {"wave_sizes": [2, 1, 1, 3], "approve_waves": True, "max_failures": 1, "max_running": 2}

    async def approve(wave):
        await reached(rollout, lambda it: (it.phase, it.wave) == ("awaiting_approval", wave))
        await rollout.approve(wave)

    async def release(name):
        await asyncio.sleep(2)
        world.clear(name)

    async with world.worker():
        rollout = await world.fleet.start("deploy", targets, id="recorded", heartbeat_timeout=3, **options)
        await approve(1)
        await rollout.pause()
        await reached(rollout, lambda it: it.phase == "paused")
        await rollout.resume()
        await approve(2)
        await until(lambda: "s.a" in world.calls())
        await world.give_up_on(rollout, 3)
        world.clear("hold-s.a")
        await approve(3)
        await until(lambda: "t.a" in world.calls())
        releasing = asyncio.create_task(release("hold-t.a"))
    await releasing
    async with world.worker():
        await approve(4)
        await until(lambda: {"u.a", "v.a"} <= world.calls().keys())
        await rollout.cancel()
        await release("hold-u.a")
        world.clear("hold-v.a")
        await rollout.result()
    ids = sorted({it.id async for it in world.client.list_workflows()})
    return [history.to_json_dict() for id in ids for history in await histories(world.client, id)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, parts.offline(Path(home)) as settings, temporal(settings) as address:
        with contextlib.chdir(home):
            recorded = asyncio.run(record(address))
        with (RECORDINGS / f"{sys.argv[1]}.jsonl").open("x") as file:
            file.writelines(json.dumps(history, separators=(",", ":")) + "\n" for history in recorded)
