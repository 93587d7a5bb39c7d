import asyncio

import pytest

from reactiform import AppError, ReactiformError
from reactiform.dispatch.dispatcher import Dispatcher
from tests.support.server_cloud import Cloud, Gate, Note, Server, Watched, name_of, records, shop


def servers(count):
    return [Server(f"s{number}", image="a") for number in range(count)]


@pytest.mark.parametrize(("for_run", "limit"), [(None, 3), (1, 1), (7, 7)])
async def test_the_concurrency_limit_is_reached_and_never_passed(for_run, limit):
    cloud = Cloud()
    gates = [cloud.hold(f"create s{number}") for number in range(20)]
    async with cloud.workspace(concurrency=3).start(shop(servers(20)), concurrency=for_run):
        for gate in gates[:limit]:
            await gate.reached.wait()
        for gate in gates:
            gate.open()
    assert (cloud.most_running, len(cloud.servers)) == (limit, 20)


async def test_the_longest_remaining_path_goes_first():
    cloud, a = Cloud(), Server("a", image="a")
    b = Server("b", image=a.id)
    await cloud.workspace(concurrency=1).deploy(shop(servers(3), Server("c", image=b.id), b, a))
    assert cloud.calls[:2] == ["create a", "create b"]


async def test_a_failure_skips_its_dependents_only_and_the_error_lists_root_causes():
    cloud, bad, good = Cloud(), Server("bad", image="a"), Server("good", image="a")
    child = Server("child", image=bad.id)
    cloud.failures["create bad"] = cause = RuntimeError("full")
    ws = cloud.workspace(concurrency=1)
    with pytest.raises(AppError) as caught:
        await ws.deploy(shop(bad, child, Server("grandchild", image=child.id), good, Server("next", image=good.id)))
    [error] = caught.value.errors
    assert (name_of(error.urn), error.type, error.operation, error.__cause__) == ("bad", "server", "create", cause)
    assert set(map(name_of, caught.value.skipped)) == {"child", "grandchild"}
    assert set(await records(ws)) == {"good", "next"}
    assert await caught.value.deployment.get(good.id) == "i-1"


async def test_a_deadlock_names_the_stuck_steps():
    done, names = [], ["free", "hen", "egg"]

    async def perform(step):
        done.append(names[step])

    with pytest.raises(ReactiformError, match=r"Deadlock.*:\s+hen\s+egg$"):
        await Dispatcher([[1], [2], [1]], perform, names.__getitem__, concurrency=2).run()
    assert done == ["free"]


async def test_no_call_is_made_until_its_intent_is_written():
    cloud, backend, seen = Cloud(), Watched(), []
    ws = cloud.workspace(backend)

    @cloud.provider.create(Server)
    async def create(request):
        seen.append(request.token in [call.token for call in (await ws.state("shop")).interrupted])

    backend.gate = gate = Gate()
    async with ws.start(shop(servers(25))):
        await gate.reached.wait()
        assert seen == []
        gate.open()
    assert seen == [True] * 25


async def test_steps_that_are_ready_together_share_their_commits():
    backend = Watched()
    await Cloud().workspace(backend, concurrency=200).deploy(shop(servers(200)))
    assert len(backend.writes) < 50


async def test_a_result_is_written_before_a_user_sees_it():
    cloud, backend, db = Cloud(), Watched(), Server("db", image="a")
    call = cloud.hold("create db")
    async with cloud.workspace(backend).start(shop(db)) as run:
        await call.reached.wait()
        getting = asyncio.create_task(run.get(db.ip))
        backend.gate = write = Gate()
        call.open()
        await write.reached.wait()
        getting.add_done_callback(lambda _: backend.writes.append(b"seen"))
        write.open()
    assert await getting == "10.0.0.1"
    assert b"10.0.0.1" in b"".join(backend.writes[: backend.writes.index(b"seen")])


@pytest.mark.slow
async def test_a_very_deep_chain_deploys_and_is_destroyed_without_recursion():
    notes = [Note("0", value="seed")]
    for number in range(1, 100_000):
        notes.append(Note(str(number), value=notes[-1].value))
    ws = Cloud().workspace()
    assert await (await ws.deploy(shop(notes))).get(notes[-1].value) == "seed"
    await ws.destroy("shop")
    assert await records(ws) == {}
