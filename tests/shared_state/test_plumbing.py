"""How the SDK is shared, closed and kept off the caller's loop."""

import asyncio
import concurrent.futures
import subprocess
import sys
from pathlib import Path

from benchmarks import s3, workloads
from reactiform.aws import access
from tests.shared_state.support import anything, until
from tests.state.support import APP, boxes, names_in

# In a process of its own, where the SDK is not loaded yet and every socket is ours.
FIRST_USE = """
import asyncio, os, stat, sys, threading
from reactiform import App, AwsKms, Stack, Workspace
from reactiform.backends import DynamoLock, S3Backend

def sockets():
    paths = [f"/dev/fd/{name}" for name in os.listdir("/dev/fd")]
    return sum(os.path.exists(path) and stat.S_ISSOCK(os.stat(path).st_mode) for path in paths)

def watch(event, arguments):
    if event in ("import", "open") and "boto" in str(arguments[0]):
        threads.add(threading.current_thread().name)

def workspace():
    url, name, key = sys.argv[1:]
    backend, lock = S3Backend(name, endpoint_url=url), DynamoLock(name, endpoint_url=url)
    return Workspace(backend, lock=lock, encryption=AwsKms(key, endpoint_url=url))

async def deploy(ws, number):
    await ws.deploy(App("shop", Stack("main", outputs={"number": number})))

threads, before = set(), sockets()
sys.addaudithook(watch)
for number in range(3):
    asyncio.run(deploy(workspace(), number))
    print(sockets() - before)
print(*threads)
asyncio.run(workspace().state("shop"))
"""


async def test_the_sdk_loads_off_the_callers_thread_leaves_no_connection_and_exits_quietly(moto):
    key = (await moto.aws.call("kms", "create_key"))["KeyMetadata"]["KeyId"]
    command = [sys.executable, "-W", "error", "-c", FIRST_USE, moto.url, moto.name, key]
    done = await asyncio.to_thread(
        subprocess.run, command, capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    # Two are the pair that wakes the SDK's loop.
    assert (done.stderr, done.stdout.split()) == ("", ["2", "2", "2", "reactiform-aws"])


async def test_connections_are_reused_inside_a_block_and_closed_when_left_idle(minio, world, monkeypatch):
    monkeypatch.setattr(access, "_LINGER", 500)
    async with world.workspace(minio.backend()) as workspace:
        for names in "a", "ab":
            await workspace.deploy(boxes(names))
        assert minio.proxy.connections() > 0

    async def are_closed():
        return minio.proxy.connections() == 0

    await until(are_closed)
    monkeypatch.setattr(access, "_LINGER", 0.01)
    assert names_in(await workspace.state(APP)) == "ab"
    await until(are_closed)


async def test_one_backend_serves_several_threads_and_loops_at_once(minio, world):
    workspace = world.workspace(minio.backend(direct=True))

    def deploy(name):
        asyncio.run(workspace.deploy(boxes("a", name), lock_timeout=500))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        await asyncio.gather(*(asyncio.wrap_future(pool.submit(deploy, name)) for name in "wxyz"))
    assert (world.calls, len(await workspace.history(APP))) == ([("create", "a")] + [("update", "a")] * 3, 3)


async def test_a_deploy_that_is_cancelled_while_it_takes_the_lock_gives_it_back(minio, world):
    workspace = world.workspace(minio.backend())

    async def cancel_first(call):
        deploying.cancel()
        return await minio.proxy.forward(call)

    minio.once(anything, cancel_first)
    deploying = asyncio.create_task(workspace.deploy(boxes("a")))
    await asyncio.wait([deploying])
    assert (deploying.cancelled(), (await minio.head())["lease"], world.calls) == (True, None, [])


async def test_the_benchmark_runs_and_a_thousand_resources_cost_under_two_hundred_requests(minio_url, capsys):
    await s3.report(minio_url, 2, 0.001)
    assert capsys.readouterr().out.count("| instant |") == 3
    cost = await s3.measure(minio_url, workloads.parents_of("wide", 1000), workloads.instant, 0.03)
    assert cost.requests <= 200
