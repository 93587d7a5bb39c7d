"""The engine as a guest: on other loops, in the host's task groups and timeouts, and on several threads."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import gc
import signal
import threading

import anyio
import boto3
import pytest
import uvloop

from reactiform import App, AppError, CustomProvider, LockError, NotDeployedError, Passphrase, Stack, Workspace, secret
from reactiform.backends import FileBackend, MemoryBackend, S3Backend
from reactiform.providers.local import Command
from reactiform.providers.terraform import TerraformProvider
from reactiform.system import pacing
from tests.support.server_cloud import Cloud, Gate, Logging, Note, Server, records, shop

on_every_loop = pytest.mark.parametrize(
    "anyio_backend", [("asyncio", {"debug": True}), ("asyncio", {"use_uvloop": True})], ids=["debug", "uvloop"]
)


@pytest.fixture(autouse=True)
def _as_if_large(monkeypatch):
    """Small apps take the way of large ones, through threads, where debug asyncio sees any touch of the loop."""
    monkeypatch.setattr(pacing, "FEW", -1)


def pair(name="shop", image="a"):
    db = Server("db", image=image)
    web = Server("web", image=db.id)
    return App(name, Stack("main", db, web, outputs={"ip": web.ip}))


@on_every_loop
async def test_an_app_lives_and_dies_and_the_loop_hears_of_no_fault(anyio_backend, tmp_path):
    loop, faults, cloud = asyncio.get_running_loop(), [], Cloud()
    loop.set_exception_handler(lambda loop, context: faults.append(context))
    ws = cloud.workspace(FileBackend(tmp_path))
    await ws.deploy(pair())
    await ws.apply(await ws.plan(pair(image="b")))
    assert not await ws.drift("shop")
    cloud.failures["create bad"] = RuntimeError("full")
    with pytest.raises(AppError, match="rolled back"):
        await ws.deploy(
            shop(Server("good", image="a"), Server("bad", image="a")), on_failure="rollback", allow_delete=True
        )
    assert set(await records(ws)) == {"db", "web"}
    echo = Command("echo", create=["echo", "hello"])
    assert await (await ws.deploy(shop(echo), allow_delete=True)).get(echo.stdout) == "hello\n"
    await ws.destroy("shop")
    gc.collect()
    assert (cloud.servers, faults) == ({}, [])


async def in_asyncio_group(work, when):
    async with asyncio.TaskGroup() as group:
        group.create_task(work())
        await when()
        raise TimeoutError


async def in_anyio_group(work, when):
    async with anyio.create_task_group() as group:
        group.start_soon(work)
        await when()
        raise TimeoutError


async def in_asyncio_timeout(work, when):
    async with asyncio.timeout(None) as limit:
        asyncio.ensure_future(when()).add_done_callback(lambda _: limit.reschedule(0))
        await work()


async def in_anyio_timeout(work, when):
    with anyio.fail_after(None) as scope:
        asyncio.ensure_future(when()).add_done_callback(lambda _: setattr(scope, "deadline", 0))
        await work()


@on_every_loop
@pytest.mark.parametrize("inside", [in_asyncio_group, in_anyio_group, in_asyncio_timeout, in_anyio_timeout])
async def test_a_cancelled_deploy_finishes_its_call_saves_and_unlocks_first(anyio_backend, inside, tmp_path):
    cloud = Cloud()
    ws, gate = cloud.workspace(FileBackend(tmp_path), grace_period=600), cloud.hold("create db")
    tasks = asyncio.all_tasks()

    async def work():
        async with ws.start(pair()) as run:
            try:
                await run.result()
            finally:
                asyncio.get_running_loop().call_soon(gate.open)  # Only now, when the cancellation has arrived.

    with pytest.RaisesGroup(TimeoutError, allow_unwrapped=True):
        await inside(work, gate.reached.wait)
    assert asyncio.all_tasks() <= tasks
    assert (list(await records(ws)), (await ws.state("shop")).interrupted) == (["db"], ())
    await ws.deploy(pair())
    assert cloud.calls == ["create db", "create web"]


@pytest.mark.parametrize("inside", [in_asyncio_group, in_anyio_group])
async def test_a_cancellation_around_any_pass_in_a_thread_loses_nothing(inside, monkeypatch):
    passes, run_sync = asyncio.Queue(), anyio.to_thread.run_sync

    async def noting(*arguments, **keywords):
        passes.put_nowait(None)
        return await run_sync(*arguments, **keywords)

    async def is_cut_short_at(count):
        cloud, is_done = Cloud(), False
        ws = cloud.workspace()
        await ws.deploy(pair())
        while not passes.empty():
            passes.get_nowait()

        async def work():
            nonlocal is_done
            await ws.deploy(pair(image="b"), allow_delete=True)
            is_done = True
            passes.put_nowait(None)

        async def when():
            # How many there are depends on how the commits happen to be grouped.
            for _ in range(count):
                if not is_done:
                    await passes.get()

        with pytest.RaisesGroup(TimeoutError):
            await inside(work, when)
        assert (await ws.locked("shop"), (await ws.state("shop")).interrupted) == (None, ())
        assert {record.outputs["id"] for record in (await records(ws)).values()} == set(cloud.servers)
        return not is_done

    monkeypatch.setattr(anyio.to_thread, "run_sync", noting)
    count = 1
    while await is_cut_short_at(count):
        count += 1
    assert count > 10


@on_every_loop
async def test_the_hosts_tasks_settings_and_context_are_left_alone(anyio_backend):
    loop, cloud, tenant, seen = asyncio.get_running_loop(), Cloud(), contextvars.ContextVar("tenant"), []

    def settings():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, loop.get_exception_handler(), loop.get_task_factory(), gc.get_threshold(), gc.isenabled()

    @cloud.provider.create(Note)
    async def create(request):
        seen.append((request.inputs["value"], tenant.get()))
        tenant.set("the provider's own")

    async def serve(name):
        tenant.set(name)
        await ws.deploy(App(name, Stack("main", Note("note", value=name))))
        assert tenant.get() == name

    ws, before, gate = cloud.workspace(grace_period=0), settings(), cloud.hold("create db")
    bystander = asyncio.create_task((done := asyncio.Event()).wait())
    async with ws.start(pair()) as run:
        await gate.reached.wait()
        await asyncio.gather(serve("north"), serve("south"))
        assert settings() == before
        run.cancel()
    done.set()
    assert await bystander
    assert sorted(seen) == [("north", "north"), ("south", "south")]


def on_threads(work, count=4):
    """Each on a loop of its own, of both kinds."""

    def run(number):
        return (uvloop.run if number % 2 else asyncio.run)(work(number), debug=True)

    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def meeting(count=4):
    """A provider whose creates return only once `count` of them are under way."""
    provider, barrier = CustomProvider("cloud"), threading.Barrier(count, timeout=120)

    @provider.create(Server)
    async def create(request):
        await asyncio.to_thread(barrier.wait)
        return {"id": request.token, "ip": threading.current_thread().name}

    return provider


@pytest.fixture(params=["memory", "file", pytest.param("s3", marks=pytest.mark.slow)])
def backend(request, tmp_path):
    if request.param == "s3":
        url = request.getfixturevalue("moto_url")
        with contextlib.closing(boto3.Session().client("s3", endpoint_url=url)) as client:
            client.create_bucket(Bucket="shared-by-threads")
        return S3Backend("shared-by-threads", prefix=tmp_path.name, endpoint_url=url)
    return MemoryBackend() if request.param == "memory" else FileBackend(tmp_path)


def test_threads_share_one_workspace(backend):
    ws = Workspace(backend, providers=[meeting()])

    async def work(number):
        async with ws:
            deployment = await ws.deploy(pair(f"app{number}"))
            assert deployment.outputs["main"]["ip"] == threading.current_thread().name
        return deployment

    deployments = on_threads(work)
    assert asyncio.run(ws.apps()) == [f"app{number}" for number in range(4)]
    # What one loop made still answers on another, after the first has closed.
    assert [asyncio.run(ws.load(it.app)).outputs for it in deployments] == [it.outputs for it in deployments]


def test_threads_share_one_declaration():
    provider, app = meeting(), pair()
    web = app.resources[1]

    async def work(number):
        async with Workspace(MemoryBackend(), providers=[provider]).start(app) as run:
            assert await run.get(web.ip) == threading.current_thread().name
            return await run.result()

    assert len({asyncio.run(deployment.get(web.image)) for deployment in on_threads(work)}) == 4
    with pytest.raises(NotDeployedError, match="more than one place"):
        uvloop.run(asyncio.wait_for(web.ip, None))


def test_threads_that_share_a_backend_take_turns_at_one_app(backend):
    cloud, is_held, refused = Cloud(), threading.Event(), threading.Barrier(4, timeout=120)

    async def work(number):
        ws = cloud.workspace(backend)
        if number:
            await asyncio.to_thread(is_held.wait)
            with pytest.raises(LockError):
                await ws.deploy(pair())
            await asyncio.to_thread(refused.wait)
            return (await ws.deploy(pair(), lock_timeout=120)).outputs
        gate = cloud.hold("create db")
        async with ws.start(pair()) as run:
            await gate.reached.wait()
            is_held.set()
            await asyncio.to_thread(refused.wait)
            gate.open()
            return (await run.result()).outputs

    assert on_threads(work) == [{"main": {"ip": "10.0.0.2"}}] * 4
    assert cloud.calls == ["create db", "create web"]


def test_a_shared_provider_stays_up_until_the_last_thread_is_done():
    provider, together, first_done = Logging(), threading.Barrier(2, timeout=120), threading.Event()

    async def work(number):
        async with Workspace(MemoryBackend(), providers=[provider]) as ws:
            await ws.deploy(shop(Note("note")))
            await asyncio.to_thread(together.wait)
            if number:
                await asyncio.to_thread(first_done.wait)
                assert "close" not in provider.log
        first_done.set()

    on_threads(work, 2)
    assert (provider.log.count("create note"), provider.log.count("close"), provider.log[-1]) == (2, 1, "close")


async def test_a_provider_closes_though_its_workspace_was_left_while_a_run_waited_for_it():
    closing = Gate()

    class Slow(Logging):
        async def close(self):
            await closing.wait()
            await super().close()

    provider = Slow()
    earlier = asyncio.create_task(Workspace(MemoryBackend(), providers=[provider]).deploy(shop(Note("one"))))
    await closing.reached.wait()
    async with Workspace(MemoryBackend(), providers=[provider]) as ws:
        later = asyncio.create_task(ws.deploy(shop(Note("two"))))
        while not provider._reactiform_usage.holders:  # noqa: ASYNC110 - nothing announces it.
            await asyncio.sleep(0)
    closing.open()
    await asyncio.gather(earlier, later)
    assert provider.log[-2:] == ["create two", "close"]


def test_threads_share_a_real_plugin(plugin_dir):
    provider, together = TerraformProvider("hashicorp/random", plugin_dirs=[plugin_dir]), threading.Barrier(2)
    pet = asyncio.run(provider.bindings()).Pet("pet", length=4)

    async def work(number):
        async with Workspace(MemoryBackend(), providers=[provider]) as ws:
            name = await (await ws.deploy(shop(pet))).get(pet.id)
            await asyncio.to_thread(together.wait, 120)
            await ws.destroy("shop")
        return name

    assert [name.count("-") for name in on_threads(work, 2)] == [3, 3]


def test_runs_that_start_together_derive_their_key_once(monkeypatch):
    derived, scrypt = [], Passphrase._scrypt
    monkeypatch.setattr(Passphrase, "_scrypt", lambda self, salt: derived.append(salt) or scrypt(self, salt))
    ws = Cloud().workspace(encryption=Passphrase("open sesame"))

    async def work(number):
        apps = [App(f"app-{number}-{it}", Stack("main", Note("note", value=secret("hush")))) for it in range(2)]
        await asyncio.gather(*map(ws.deploy, apps))

    on_threads(work, 2)
    assert (len(derived), len(asyncio.run(ws.apps()))) == (1, 4)
