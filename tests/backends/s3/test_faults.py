"""A network and a service that fail."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from reactiform import AppError, StateError
from reactiform.backends import HolderRequest, UnlockRequest
from tests.support.backends import CHANGE, NEW, OLD, acquire, append, content, holder_called, save
from tests.support.s3 import FAULTS, anything, is_swap, storm, strike
from tests.support.world import APP, app_of, boxes, chain, names_in


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_write_that_meets_a_fault_takes_effect_exactly_once(minio, fault):
    backend = minio.backend()

    async def struck(work, matches=is_swap):
        caught = minio.once(matches, lambda call: strike(minio.proxy, fault, call))
        result = await work
        assert caught
        return result

    await backend.lock.release(await struck(acquire(backend), lambda call: call.path.endswith("/conditions")))
    lease = await struck(acquire(backend))
    await struck(save(backend, lease, put=OLD))
    await struck(save(backend, lease, **CHANGE))
    await struck(append(backend, b"small", lease))
    await struck(append(backend, b"x" * 9000, lease), lambda call: call.method == "PUT")
    await struck(backend.lock.renew(lease))
    await struck(backend.lock.release(lease))
    assert await struck(content(backend), anything) == NEW | {"journal.jsonl": b"new\nsmall" + b"x" * 9000}
    head = await minio.head()
    assert (head["generation"], head["lease"], await minio.unused()) == (4, None, [])


@pytest.mark.parametrize("fault", FAULTS)
async def test_dynamodb_faults_are_neither_a_held_nor_a_lost_lock(moto, fault):
    lock = moto.lock()

    async def struck(work):
        caught = moto.once(is_swap, lambda call: strike(moto.proxy, fault, call))
        result = await work
        return result, len(caught), await lock.holder(HolderRequest(app=APP))

    lease, *outcome = await struck(acquire(SimpleNamespace(lock=lock)))
    assert outcome == [1, holder_called("first")]
    assert await struck(lock.renew(lease)) == (None, 1, holder_called("first"))
    assert await struck(lock.release(lease)) == (None, 1, None)
    await acquire(SimpleNamespace(lock=lock))
    assert await struck(lock.unlock(UnlockRequest(app=APP, lock_id="first"))) == (None, 1, None)


@pytest.mark.parametrize("with_table", [False, True])
async def test_a_failed_condition_is_recognised_as_our_own_write(moto, world, with_table):
    """Every conditional write is applied, and then sent again, as by a client that never heard the reply."""
    statuses = []

    async def twice(call):
        if is_swap(call):
            statuses.append((await moto.proxy.forward(call)).status)
        reply = await moto.proxy.forward(call)
        statuses.extend([reply.status] * is_swap(call))
        return reply

    moto.proxy.handler = twice
    workspace = world.workspace(moto.backend(), lock=moto.lock() if with_table else None)
    await workspace.deploy(chain("abc"))
    assert set(statuses[::2]) == {200}
    assert set(statuses[1::2]) == ({412, 400} if with_table else {412})
    assert (names_in(await workspace.state(APP)), world.names(), await workspace.locked(APP)) == ("abc", "abc", None)


async def test_a_write_that_arrives_after_its_retry_changes_nothing(minio):
    backend = minio.backend()
    caught = minio.once(is_swap, lambda call: strike(minio.proxy, "500", call))
    lease = await acquire(backend)
    await backend.lock.release(lease)
    caught += (again := minio.once(is_swap, lambda call: strike(minio.proxy, "500", call)))
    await backend.lock.release(await acquire(backend))
    assert [(await minio.proxy.forward(call)).status for call in caught + again] == [412, 412]


async def test_an_unlock_whose_reply_is_lost_spares_the_next_holder_of_that_id(minio):
    other = minio.backend(direct=True)
    await acquire(other)

    async def and_then_locked_again(call):
        reply = await strike(minio.proxy, "500 after", call)
        await acquire(other)
        return reply

    minio.once(is_swap, and_then_locked_again)
    await minio.backend().lock.unlock(UnlockRequest(app=APP, lock_id="first"))
    assert await other.lock.holder(HolderRequest(app=APP)) == holder_called("first")


async def test_a_reply_that_is_cut_short_is_asked_for_again(minio):
    await save(minio.backend(direct=True), put=OLD)

    async def half(call):
        reply = await minio.proxy.forward(call)
        headers = reply.headers | {"content-length": str(len(reply.body)), "connection": "close"}
        return reply._replace(headers=headers, body=reply.body[:4])

    caught = minio.once(lambda call: "/data/" in call.path, half)
    assert (await content(minio.backend()), len(caught)) == (OLD, 1)


@pytest.mark.parametrize("where", ["/heads/", "/data/"])
@pytest.mark.parametrize("harm", ["cut", "altered", "lost reply"])
async def test_over_tls_where_bodies_are_streamed_a_write_that_comes_to_harm_is_sent_again(minio, tls_url, where, harm):
    async def harmed(call):
        if harm == "lost reply":
            return await strike(minio.proxy, harm, call)
        body = call.body[:8] if harm == "cut" else call.body.replace(b"state", b"stale")
        return await minio.proxy.forward(call._replace(body=body))

    caught = minio.once(lambda call: call.method == "PUT" and where in call.path and b"state" in call.body, harmed)
    await save(minio.backend(endpoint_url=tls_url), put=OLD)
    assert [call.headers["content-encoding"] for call in caught] == ["aws-chunked"]
    assert await content(minio.backend(direct=True)) == OLD


async def test_a_conflict_that_never_ends_is_an_error(minio):
    minio.always(is_swap, 409, "ConditionalRequestConflict")
    with pytest.raises(StateError, match=r"keeps refusing.*ConditionalRequestConflict"):
        await acquire(minio.backend())


@pytest.mark.parametrize("with_table", [False, True])
async def test_an_app_lives_its_life_through_a_storm(moto, world, with_table):
    struck = storm(moto.proxy, 0.3)
    workspace = world.workspace(moto.backend(), lock=moto.lock() if with_table else None)
    await workspace.deploy(chain("abcd", "x" * 3000))
    await workspace.deploy(chain("abef", "y" * 3000), allow_delete=True)
    assert names_in(await workspace.state(APP)) == world.names() == "abef"
    await workspace.destroy(APP)
    assert (names_in(await workspace.state(APP)), world.names(), await workspace.locked(APP)) == ("", "", None)
    assert len(world.calls) == len(set(world.calls)) == 6 + 2 + 6
    assert set(struck) == set(FAULTS)
    assert await moto.unused() == []


@pytest.mark.parametrize(("status", "code"), [(403, "AccessDenied"), (503, "SlowDown"), (400, "ExpiredToken")])
async def test_when_the_bucket_refuses_every_write_results_go_to_a_recovery_file(minio, world, status, code):
    refused, workspace = asyncio.Event(), world.workspace(minio.backend(), concurrency=2)

    async def refuse_from_now(request):
        minio.always(lambda call: call.method == "PUT", status, code)
        refused.set()

    async def outlast(request):
        await refused.wait()

    world.before = {("create", "c"): refuse_from_now, ("create", "z"): outlast}
    app = app_of(boxes("z").resources, chain("abcd").resources)
    with pytest.raises(AppError) as failure:
        await workspace.deploy(app, lock_id="job")
    (path,) = world.recovery.iterdir()
    first = failure.value.errors[0]
    assert (type(first), code in str(first), str(path) in str(first)) == (StateError, True, True)
    assert world.names() == "abcz"
    assert len([it for it in json.loads(path.read_bytes())["body"]["results"] if "record" in it["result"]]) == 2
    minio.heal()
    await workspace.deploy(app, lock_id="job")
    assert (world.names(), list(world.recovery.iterdir())) == ("abcdz", [])
    assert names_in(await workspace.state(APP)) == "abcdz"
