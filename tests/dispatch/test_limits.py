import asyncio
import threading
import time

import pytest

from reactiform import (
    App,
    AppError,
    DeclarationError,
    Input,
    Limit,
    Options,
    OutcomeUnknownError,
    Provider,
    Resource,
    RetryableError,
    Stack,
    Workspace,
    required,
)
from reactiform.backends import MemoryBackend
from reactiform.contracts.provider import Result, Traits
from reactiform.dispatch.turns import limits_of
from reactiform.providers.terraform import TerraformProvider


class Thing(Resource, type="thing", provider="cloud"):
    name: Input[str] = required()


class Cloud(Provider):
    """Each change waits for `on_call`."""

    def __init__(self, on_call=lambda name: asyncio.sleep(0.001)):
        super().__init__("cloud")
        self.on_call, self.calls, self.running, self.most, self.mutex = on_call, [], 0, 0, threading.Lock()

    async def create(self, request):
        with self.mutex:
            self.calls.append(request.inputs["name"])
            self.running += 1
            self.most = max(self.most, self.running)
        try:
            await self.on_call(request.inputs["name"])
        finally:
            with self.mutex:
                self.running -= 1
        return Result()

    update = delete = create


def app(name, size=1, suffix=""):
    return App(name, Stack("main", [Thing(f"t{n}", name=f"{name}{suffix}/{n}") for n in range(size)]))


def limited(cloud, **limit):
    return Workspace(MemoryBackend(), providers=[cloud], limits={"cloud": Limit(**limit)})


def waiting(ws):
    return sum(map(len, ws._setup.limits["cloud"]._queue._waiting.values()))


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.001)


async def test_calls_in_flight_reach_the_limit_and_never_pass_it_whatever_the_change():
    ws = limited(cloud := Cloud(), concurrency=3)
    for suffix in "", "-changed":
        await asyncio.gather(*(ws.deploy(app(name, 6, suffix)) for name in "abcd"))
    await asyncio.gather(*(ws.destroy(name) for name in "abcd"))
    assert (cloud.most, len(cloud.calls)) == (3, 72)


async def test_workspaces_on_several_loops_share_one_limit():
    cloud, limit = Cloud(), Limit(concurrency=2)
    runs = [Workspace(MemoryBackend(), providers=[cloud], limits={cloud: limit}).deploy(app(it, 20)) for it in "abc"]
    await asyncio.gather(*(asyncio.to_thread(asyncio.run, run) for run in runs))
    assert (cloud.most, len(cloud.calls)) == (2, 60)


async def test_a_large_app_does_not_starve_199_small_ones():
    ws = limited(cloud := Cloud(lambda name: asyncio.sleep(0)), concurrency=4)
    large = asyncio.create_task(ws.deploy(app("large", 1000), concurrency=1000))
    gate = asyncio.Event()
    cloud.on_call = lambda name: gate.wait()
    await until(lambda: waiting(ws) == 996)
    small = [asyncio.create_task(ws.deploy(app(f"small{n}"))) for n in range(199)]
    await until(lambda: waiting(ws) == 996 + 199)
    gate.set()
    await asyncio.gather(large, *small)
    last = max(position for position, name in enumerate(cloud.calls) if name.startswith("small"))
    assert last < 500  # First come, first served would put it at 1,198.


async def test_retries_count_towards_the_rate():
    async def on_call(name):
        times.append(time.monotonic())
        if len(times) < 3:
            raise RetryableError("busy", after=0)

    times, began = [], time.monotonic()
    await limited(Cloud(on_call), rate=3).deploy(app("a"))
    assert times[2] - began >= 1  # It is the fourth call, after `configure`.


async def test_waiting_is_no_part_of_a_timeout(monkeypatch):
    fail, gate = asyncio.Event(), asyncio.Event()

    async def on_call(name):
        if len(cloud.calls) == 1:
            await fail.wait()
            raise RetryableError("busy", after=0)
        await gate.wait()
        await asyncio.sleep(0.001)

    ws, loop = limited(cloud := Cloud(on_call), concurrency=1), asyncio.get_running_loop()
    things = Thing("a", Options(timeout=600), name="timed"), Thing("b", name="other")
    async with ws.start(App("a", Stack("main", things))) as run:
        await until(lambda: cloud.calls == ["timed"] and waiting(ws) == 1)
        fail.set()
        await until(lambda: len(cloud.calls) == 2 and waiting(ws) == 1)
        monkeypatch.setattr(loop, "time", lambda: time.monotonic() + 3600)
        gate.set()
        await run.result()
    assert cloud.calls == ["timed", "other", "timed"]


@pytest.mark.parametrize("change", ["create", "update", "delete"])
async def test_a_change_that_only_waits_has_no_intent_and_a_cancel_frees_its_place(change):
    ws, gate = limited(cloud := Cloud(), concurrency=2), asyncio.Event()
    if change != "create":
        await ws.deploy(app("a", 5))
    cloud.calls.clear()
    cloud.on_call = lambda name: gate.wait()
    wanted = App("a") if change == "delete" else app("a", 5, "-new")
    async with ws.start(wanted, allow_delete=True) as run:
        await until(lambda: cloud.running == 2 and waiting(ws) == 3)
        assert len((await ws.state("a")).interrupted) == 2
        run.cancel()
        await until(lambda: not waiting(ws))
        gate.set()
        with pytest.raises(AppError):
            await run.result()
    assert (len(cloud.calls), (await ws.state("a")).interrupted) == (2, ())
    await ws.deploy(wanted, allow_delete=True)
    assert len(cloud.calls) == 5


async def test_a_retry_that_waits_gives_up_when_its_run_stops():
    fail, gate = asyncio.Event(), asyncio.Event()

    async def on_call(name):
        if name == "a/0":
            await fail.wait()
            raise RetryableError("busy", after=0)
        await gate.wait()

    ws = limited(cloud := Cloud(on_call), concurrency=1)
    async with ws.start(app("a", 2), concurrency=2) as run:
        await until(lambda: cloud.calls == ["a/0"] and waiting(ws) == 1)
        fail.set()
        await until(lambda: len(cloud.calls) == 2 and waiting(ws) == 1)
        run.cancel()
        await until(lambda: not waiting(ws))
        gate.set()
        with pytest.raises(AppError, match="busy"):
            await run.result()
    assert (cloud.calls, (await ws.state("a")).interrupted) == (["a/0", "a/1"], ())


async def test_a_replay_that_waits_is_not_sent_once_its_run_has_stopped():
    class Idempotent(Cloud):
        async def describe(self, request):
            return Traits(idempotent=True)

    async def lost(name):
        raise OutcomeUnknownError("no reply came")

    ws, gate = limited(cloud := Idempotent(lost), concurrency=1), asyncio.Event()
    with pytest.raises(AppError):
        await ws.deploy(app("a", 2))
    cloud.calls.clear()
    cloud.on_call = lambda name: gate.wait()
    async with ws.start(app("a", 2)) as run:
        await until(lambda: cloud.running == 1 and waiting(ws) == 1)
        run.cancel()
        gate.set()
        with pytest.raises(AppError):
            await run.result()
    assert (len(cloud.calls), len((await ws.state("a")).interrupted)) == (1, 1)
    await ws.deploy(app("a", 2))
    assert sorted(cloud.calls) == ["a/0", "a/1"]


async def test_a_run_inside_a_call_does_not_wait_for_that_call():
    async def on_call(name):
        if name == "outer/0":
            await ws.deploy(app("inner"))

    ws = limited(cloud := Cloud(on_call), concurrency=1)
    async with asyncio.timeout(60):
        await ws.deploy(app("outer"))
    assert cloud.calls == ["outer/0", "inner/0"]


def test_a_plugin_has_its_own_limit_and_that_of_its_name_or_else_of_its_source():
    by_name, by_source = Limit(rate=1), Limit(rate=2)
    limits = {"stack/a/b/west": by_name, "registry.terraform.io/HashiCorp/aws": by_source}
    assert limits_of(TerraformProvider("hashicorp/aws", name="stack/a/b/west"), limits) == (by_name,)
    own, shared = limits_of(TerraformProvider("hashicorp/aws", concurrency=4), limits)
    assert (repr(own), shared) == ("Limit(concurrency=4)", by_source)
    assert limits_of(TerraformProvider("hashicorp/random"), limits) == limits_of(Cloud(), limits) == ()


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (lambda: {"clod": Limit(rate=1)}, 'not in providers=. Did you mean "cloud"'),
        (lambda: {"a/b/c/d": Limit(rate=1)}, "is not a provider's source"),
        (lambda: {"cloud": 5}, "must be a Limit"),
        (lambda: Limit(rate=1), "limits= must be a dict"),
        (lambda: Limit(), "needs concurrency=, rate= or both"),
        (lambda: Limit(concurrency=0), "at least 1"),
        *((lambda it=it: Limit(rate=it), "above zero") for it in (0, -1, True, "5", float("nan"), float("inf"))),
    ],
)
def test_a_wrong_limit_is_refused(limits, message):
    with pytest.raises(DeclarationError, match=message):
        Workspace(MemoryBackend(), providers=[Cloud()], limits=limits())


class Box(Resource, type="box", provider="cloud"):
    name: Input[str] = required(identity=True)


@pytest.mark.parametrize("concurrency", [1, 4])
async def test_an_object_with_two_records_is_deleted_though_both_had_to_wait(concurrency):
    ws = limited(cloud := Cloud(), concurrency=concurrency)
    others = [Box(f"other {n}", name=f"other {n}") for n in range(concurrency)]
    await ws.deploy(App("a", Stack("main", others, Box("x", name="same"), Box("y", name="same"))))
    cloud.calls.clear()
    await ws.destroy("a")
    assert cloud.calls.count("same") == 1
