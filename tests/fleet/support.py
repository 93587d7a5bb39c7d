import asyncio
import base64
import collections
import contextlib
import json
import subprocess
import sys
import zlib
from pathlib import Path

import anyio

from benchmarks.fleet import histories
from reactiform.fleet import Fleet, Target
from tests.fleet import tenants

PATIENCE = 120
PROGRAM = Path(tenants.__file__)


async def until(condition):
    """The first true value of a function, which may be async."""
    with anyio.fail_after(PATIENCE):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.03)


async def reached(rollout, condition):
    async def look():
        status = await rollout.status()
        assert condition(status) or not status.is_over, status
        return condition(status) and status

    return await until(look)


def counts(status):
    return {name: number for name, number in status.counts.items() if number}


@contextlib.asynccontextmanager
async def spawned(*arguments, **keywords):
    command = [sys.executable, "-m", "reactiform", "fleet", *map(str, arguments)]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(*command, **streams | keywords)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


class World:
    """A queue of its own on the shared server, and the folder that is the cloud of `tenants.py`."""

    def __init__(self, client, queue, folder):
        self.client, self.queue, self.folder = client, queue, folder
        self.fleet = Fleet(client, queue=queue)
        self.flags = ("--address", self.fleet.address, "--queue", queue)
        (folder / "things").mkdir()
        (folder / "calls").touch()

    def targets(self, names, factory="tenant", **parameters):
        return [Target(name, factory, {"folder": str(self.folder), **parameters}) for name in names]

    def worker(self, **keywords):
        return self.fleet.worker(tenants.factories, **keywords)

    @contextlib.asynccontextmanager
    async def worker_process(self, *flags):
        with (self.folder / "log").open("a") as log:
            async with spawned("worker", PROGRAM, *self.flags, *flags, stderr=log) as process:
                assert (await process.stdout.readline()).startswith(b"Working on"), (self.folder / "log").read_text()
                yield process

    async def run(self, operation, targets, **keywords):
        return await (await self.fleet.start(operation, targets, **keywords)).result()

    async def give_up_on(self, rollout, position):
        """End an attempt on Temporal's side alone, as when a worker that still runs has been cut off from it."""
        attempt = self.client.get_async_activity_handle(workflow_id=rollout.id, run_id=None, activity_id=str(position))
        await attempt.fail(RuntimeError("Given up."))

    def workspace(self, bucket=None):
        return tenants.workspace(str(self.folder), bucket)

    def set(self, *names):
        for name in names:
            (self.folder / name).touch()

    def clear(self, *names):
        for name in names:
            (self.folder / name).unlink()

    def things(self):
        return sorted(path.name.rpartition(".")[0] for path in (self.folder / "things").iterdir())

    def calls(self):
        """For each name, the processes that were asked to make it."""
        found = collections.defaultdict(list)
        for name, pid in map(str.split, (self.folder / "calls").read_text().splitlines()):
            found[name].append(int(pid))
        return dict(found)

    async def recorded(self):
        """All that Temporal has of this queue's workflows, with every payload readable."""
        ids = {it.id async for it in self.client.list_workflows(f"TaskQueue = '{self.queue}'")}
        return "\n".join([readable(history) for id in ids for history in await histories(self.client, id)])


def readable(history):
    def opened(node):
        if {"metadata", "data"} <= node.keys():
            data = base64.b64decode(node["data"])
            return (
                zlib.decompress(data) if base64.b64decode(node["metadata"]["encoding"]) == b"binary/plain" else data
            ).decode()
        return node

    return repr(json.loads(history.to_json(), object_hook=opened))
