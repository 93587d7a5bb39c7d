"""What is refused before any app is touched."""

import asyncio
import dataclasses
import itertools
import random
import re
import socket
import threading
from typing import Literal

import pytest
from msgspec import to_builtins
from temporalio.client import WorkflowExecutionStatus
from temporalio.converter import DataConverter

from reactiform import App, DeclarationError, Workspace, secret
from reactiform.backends import MemoryBackend
from reactiform.fleet import FleetError, Target, client, connect, limits, rollout
from reactiform.fleet.factories import Factories
from reactiform.values.marks import Secret
from tests.fleet.support import reached, until


async def test_targets_that_do_not_suit_the_worker_are_named_and_the_good_ones_wait(working):
    targets = [
        *working.targets("p"),
        *working.targets("q", "tennant"),
        *working.targets("r", idz="a"),
        *working.targets("s", fragile="perhaps"),
        Target("t", "tenant"),
    ]
    with pytest.raises(DeclarationError) as raised:
        await working.fleet.start("deploy", targets, id=working.queue)
    assert str(raised.value).split("\n- ")[1:] == [
        'App "q" names the unknown factory "tennant". Did you mean "tenant"?',
        'App "r" has a parameter "idz", which factory "tenant" does not take. Did you mean "ids"?',
        'App "s" has a value of "fragile" that is no bool, as factory "tenant" needs.',
        'App "t" lacks the parameter "folder", which factory "tenant" needs.',
    ]
    with pytest.raises(FleetError, match="There is no rollout"):
        await working.fleet.rollout(working.queue).status()
    assert working.calls() == {}


async def test_without_a_worker_nothing_is_left_to_begin_later(world):
    with pytest.raises(FleetError, match=f'No worker on queue "{world.queue}" .* nothing was started'):
        await world.fleet.start("deploy", world.targets("p"), worker_timeout=1)

    async def listed():
        found = [it.status async for it in world.client.list_workflows(f"TaskQueue = '{world.queue}'")]
        return WorkflowExecutionStatus.RUNNING not in found and found

    assert await until(listed) == [WorkflowExecutionStatus.TIMED_OUT]


async def test_an_id_is_used_once_and_steers_nothing_but_a_rollout(working):
    await working.run("plan", working.targets("p"), id=working.queue)
    with pytest.raises(FleetError, match="is taken"):
        await working.fleet.start("deploy", working.targets("p"), id=working.queue)
    other = await working.client.start_workflow("payroll", id=f"{working.queue}-payroll", task_queue="payroll")
    with pytest.raises(FleetError, match="There is no rollout"):
        await working.fleet.rollout(other.id).cancel()
    assert (len((await other.fetch_history()).events), working.calls()) == (2, {})


async def test_a_rollout_that_has_lost_its_workers_or_was_terminated_says_so(world, monkeypatch):
    async with world.worker():
        started = await world.fleet.start("plan", world.targets("pq"), canary=1, approve_waves=True)
        await reached(started, lambda it: it.phase == "awaiting_approval")
    monkeypatch.setattr(rollout, "QUERY_TIMEOUT", 0.2)
    with pytest.raises(FleetError, match="No worker on queue"):
        await started.status()
    await world.client.get_workflow_handle(started.id).terminate(reason="Enough.")
    with pytest.raises(FleetError, match=r"ended by force: Enough"):
        await started.status()


async def test_a_worker_refuses_an_order_with_a_field_that_it_does_not_know(working, monkeypatch):
    monkeypatch.setattr(client, "to_builtins", lambda order: {**to_builtins(order), "only_on_sundays": True})
    with pytest.raises(DeclarationError, match="has an older reactiform"):
        await working.fleet.start("deploy", working.targets("p"))


@pytest.mark.parametrize("is_listening", [False, True])
async def test_a_server_that_cannot_be_reached_is_named(is_listening, monkeypatch):
    monkeypatch.setattr(client, "CONNECT_TIMEOUT", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if is_listening:
            ours.listen()
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(FleetError, match=f'Cannot reach Temporal at "{address}"'):
            async with connect(address):
                pass


async def test_temporals_own_settings_choose_the_server_and_the_namespace(address, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", address)
    async with connect() as fleet:
        assert fleet.address == address
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "nowhere")
    with pytest.raises(FleetError, match='namespace "nowhere"'):
        async with connect():
            pass


def one(**parameters):
    return [Target("p", "tenant", parameters)]


def noise(count):
    draw = random.Random(1)
    return (Target(f"t{number}", "tenant", {"x": draw.randbytes(1000).hex()}) for number in range(count))


@pytest.mark.parametrize(
    ("targets", "keywords", "message"),
    [
        ([*one(), Target("q", "tenant"), Target("p", "other")], {}, 'App "p" is a target twice, as numbers 1 and 3'),
        ([], {}, "at least one target"),
        (["p"], {}, "Each target must be a Target"),
        ([Target("", "tenant")], {}, "non-empty string"),
        (one(key=[Secret("x")]), {}, 'parameters["key"][0] of app "p" is a secret'),
        (one(key=secret("x")), {}, 'parameters["key"] of app "p" is a'),
        (one(call=print), {}, "that JSON cannot hold"),
        (one(size=float("nan")), {}, "that JSON cannot hold"),
        (one(sizes={1: 2}), {}, "must be a string"),
        (one(text="\ud800"), {}, "lone surrogate"),
        (one(text="x" * 5000), {}, "the limit is 4,096"),
        (one(text="é" * 1000), {}, "has 6,055 bytes as ASCII JSON, and the limit is 4,096"),
        (noise(1500), {}, "when compressed, and the limit is 1,500,000"),
        ((Target(str(number), "tenant") for number in range(10**9)), {}, "at most 100,000 targets"),
        (one(), {"operation": "destroy"}, "pass allow_delete=True"),
        (one(), {"operation": "deplyo"}, 'Did you mean "deploy"?'),
        (one(), {"allow_data_loss": ["x" * 100] * 11}, "exceed 1,024 bytes"),
        (one(), {"allow_delete": ["é" * 100] * 2}, "exceed 1,024 bytes"),
        (one(), {"wave_sizes": itertools.repeat(1)}, "at most 1,000 wave sizes"),
        (one(), {"max_running": 501}, "max_running can be at most 500"),
        (one(), {"max_failures": 0.05}, "max_failures must be a whole number"),
        (one(), {"wave_sizes": [1, 0]}, "A wave's size must be a whole number of at least 1"),
        (one(), {"lock_timeout": float("inf")}, "lock_timeout must be from 0 to 86,400"),
    ],
)
async def test_a_wrong_argument_is_refused_without_a_worker(world, targets, keywords, message):
    with pytest.raises(DeclarationError, match=re.escape(message)):
        await world.fleet.start(**{"operation": "deploy", **keywords}, targets=targets)


def test_the_largest_order_that_is_accepted_fits_one_workflow_task():
    each = limits.LARGEST_TARGET + 2 * limits.LARGEST_CONSENT + 1024
    assert limits.MOST_RUNNING * each < 4 * 2**20
    assert limits.LARGEST_PACKED + limits.MOST_TARGETS + 400_000 < 2 * 2**20


@pytest.mark.parametrize(("text", "kept"), [("a" * 40, 30), ("é" * 40, 5), ("🌳" * 40, 2), ('"' * 40, 15), ("ab", 2)])
def test_sizes_are_those_of_temporals_payloads(text, kept):
    (payload,) = DataConverter.default.payload_converter.to_payloads([to_builtins(one(text=text))])
    assert limits.size_of(one(text=text)) == len(payload.data)
    assert limits.clipped(text, 30) == text[:kept]


@dataclasses.dataclass
class Size:
    cpus: int


def test_parameters_arrive_as_the_annotated_types():
    def make(
        name, seats: int, vip: "bool", plan: Literal["a", "b"], code: str, size: Size, free=None, **rest: float
    ): ...

    given = {"seats": "12", "vip": "FALSE", "plan": "b", "code": "007", "size": {"cpus": 2}, "free": "1", "more": "0.5"}
    wanted = {"seats": 12, "vip": False, "plan": "b", "code": "007", "size": Size(2), "free": "1", "more": 0.5}
    assert Factories({"make": make}).arguments(Target("p", "make", given)) == wanted


async def test_factories_that_block_do_not_wait_for_each_others_threads():
    """More than the pools of asyncio and anyio have, which the engine and the preflight need."""
    names = [f"t{number}" for number in range(50)]
    together = threading.Barrier(len(names), timeout=20)

    def make(name):
        together.wait()
        return App(name), Workspace(MemoryBackend())

    factories = Factories({"make": make})
    made = await asyncio.gather(*(factories.make(Target(name, "make")) for name in names))
    assert [app.name for app, _ in made] == names


@pytest.mark.parametrize(
    ("factories", "message"),
    [
        ([print], "must be a dict of functions"),
        ({}, "at least one factory"),
        ({"tenant": 3}, "must be a function"),
        ({"tenant": lambda: None}, "must take the app's name"),
    ],
)
async def test_wrong_factories_are_refused_when_the_worker_is_made(world, factories, message):
    with pytest.raises(DeclarationError, match=message):
        world.fleet.worker(factories)
