"""Processes that share one app: `python -m tests.backends.s3.actors ROLE URL BUCKET LOCK FOLDER`."""

import asyncio
import gc
import multiprocessing
import os
import sys
from pathlib import Path

import aioboto3

from reactiform import AppError, CustomProvider, LockError, Workspace
from reactiform.aws import access
from reactiform.backends import DynamoLock, S3Backend
from tests.support.world import APP, Box, chain

RACERS = 16


def say(*words):
    os.write(1, " ".join(map(str, words)).encode() + b"\n")


def workspace(during, lease_duration):
    _, _, url, name, lock, folder = sys.argv
    cloud = CustomProvider("cloud")

    @cloud.create(Box)
    @cloud.update(Box)
    async def change(request):
        await during(request.inputs["name"])
        return {"id": request.inputs["name"], "echo": str(os.getpid())}

    keywords = {"endpoint_url": url, "session": aioboto3.Session(), "lease_duration": lease_duration}
    lock = DynamoLock(name, **keywords) if lock == "table" else None
    return Workspace(S3Backend(name, **keywords), providers=[cloud], lock=lock, recovery_dir=Path(folder))


def race():
    """First all try at once, and the winner waits for the rest to be refused. Then all take their turns."""
    context = multiprocessing.get_context("fork")
    barrier, is_first_round = context.Barrier(RACERS), True

    async def during(name):
        say("begin", os.getpid(), name)
        if is_first_round and name == "a":
            await asyncio.to_thread(barrier.wait)
        say("end", os.getpid(), name)

    async def racer():
        nonlocal is_first_round
        await asyncio.to_thread(barrier.wait)
        try:
            await shared.deploy(chain("ab", "first"))
        except LockError as error:
            say("refused", error.holder.pid, "-")
            await asyncio.to_thread(barrier.wait)
        is_first_round = False
        await shared.deploy(chain("ab", os.getpid()), lock_timeout=500)

    # Used before the fork, which the children must survive.
    shared = workspace(during, 3600)
    asyncio.run(shared.state(APP))
    asyncio.run(shared.locked(APP))
    gc.freeze()  # Or each child copies the SDK's models, page by page.
    racers = [context.Process(target=lambda: asyncio.run(racer())) for _ in range(RACERS)]
    for process in racers:
        process.start()
    for process in racers:
        process.join()
        if process.exitcode:
            barrier.abort()
    sys.exit(any(process.exitcode for process in racers))


def hold():
    async def during(name):
        say("begin", name)
        if name == "b":
            await asyncio.to_thread(sys.stdin.readline)

    try:
        asyncio.run(workspace(during, 1).deploy(chain("abc", "sleeper")))
    except AppError as error:
        say("failed", error.errors[0].reason)


if __name__ == "__main__":
    access.FIRST_PAUSE = 0.002
    {"race": race, "hold": hold}[sys.argv[1]]()
