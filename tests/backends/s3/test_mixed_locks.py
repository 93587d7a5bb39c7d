"""A state knows which lock guards it, and a lock that its backend does not know is fenced all the same."""

import asyncio
import json
from unittest.mock import ANY

import aioboto3
import pytest

from reactiform import AppError, LockError, NotDeployedError, StateError
from reactiform.aws.access import Aws
from reactiform.backends import Lock, MemoryBackend
from tests.support.backends import content
from tests.support.s3 import anything
from tests.support.world import APP, KEY, boxes, chain, names_in


@pytest.fixture(params=["bucket", "folder"])
def backend(request, moto, world):
    return moto.backend(direct=True) if request.param == "bucket" else world.backend


async def test_writers_with_another_lock_are_refused_until_the_lock_is_changed(moto, world, backend):
    lock = moto.lock(direct=True)
    own, shared = world.workspace(backend), world.workspace(backend, lock=lock)
    await own.deploy(boxes("a"))
    with pytest.raises(StateError, match=r"guarded by the backend's own lock, .* uses the lock arn:.*change_lock"):
        await shared.deploy(boxes("ab"))
    for _ in range(2):
        await own.change_lock(APP, lock)
    await shared.deploy(boxes("ab"))
    for attempt in own.destroy, own.recover, lambda app: own.change_lock(app, None):
        with pytest.raises(StateError, match=f"guarded by the lock arn:aws:dynamodb:.*:table/{moto.name}, and"):
            await attempt(APP)
    assert names_in(await own.state(APP)) == world.names() == "ab"
    await shared.change_lock(APP, None)
    await own.destroy(APP)
    assert (world.names(), await own.locked(APP), await shared.locked(APP)) == ("", None, None)


async def test_a_table_of_the_same_name_in_another_region_is_another_lock(moto, world):
    elsewhere = aioboto3.Session(region_name="eu-west-1")
    await moto.make_table(moto.name, aws=Aws(elsewhere, moto.url))
    await world.workspace(lock=moto.lock()).deploy(boxes("a"))
    for other in moto.lock(session=elsewhere), moto.lock(prefix="staging"):
        with pytest.raises(StateError, match=r"guarded by the lock arn:aws:dynamodb:us-east-1:"):
            await world.workspace(lock=other).destroy(APP)
    arn = f"arn:aws:dynamodb:us-east-1:123456789012:table/{moto.name}"
    assert json.loads((await content(world.backend))["lock.json"]) == {"format": 1, "lock": arn, "crc32": ANY}
    await world.workspace(lock=moto.lock(arn, direct=True, session=elsewhere)).destroy(APP)
    assert world.names() == ""


async def test_a_lock_whose_settings_were_read_again_knows_that_it_has_another_table(moto, world, monkeypatch):
    await moto.make_table(moto.name, aws=Aws(moto.session, moto.url, region="eu-west-1"))
    workspace = world.workspace(lock=moto.lock(session=None))
    await workspace.deploy(boxes("a"))
    moto.always(anything, 400, "ExpiredTokenException")
    with pytest.raises(StateError, match="expired"):
        await workspace.destroy(APP)
    moto.heal()
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    with pytest.raises(StateError, match=r"guarded by the lock \S+us-east-1.* uses the lock \S+eu-west-1"):
        await workspace.destroy(APP)


@pytest.mark.parametrize("how", ["change_lock", "move_state"])
async def test_a_state_can_be_handed_to_a_table_of_the_same_name_elsewhere(moto, world, how):
    arn = f"arn:aws:dynamodb:eu-west-1:123456789012:table/{moto.name}"
    elsewhere = aioboto3.Session(region_name="eu-west-1")
    await moto.make_table(moto.name, aws=Aws(elsewhere, moto.url))
    backend, lock = world.backend if how == "change_lock" else MemoryBackend(), moto.lock(session=elsewhere)
    source, target = world.workspace(lock=moto.lock()), world.workspace(backend, lock=lock)
    await source.deploy(boxes("a"))
    await (source.change_lock(APP, lock) if how == "change_lock" else source.move_state(APP, target))
    assert json.loads((await content(backend))["lock.json"])["lock"] == arn
    await target.destroy(APP)
    assert world.names() == ""


async def test_a_state_can_move_under_one_table_that_is_spelled_in_two_ways(moto, world):
    source = world.workspace(lock=moto.lock())
    await source.deploy(boxes("a"))
    lock = moto.lock(f"arn:aws:dynamodb:us-east-1:123456789012:table/{moto.name}")
    await source.move_state(APP, target := world.workspace(MemoryBackend(), lock=lock))
    await target.destroy(APP)
    assert world.names() == ""


async def test_a_lock_item_has_format_1_and_a_prefix_makes_another(moto, world):
    async with world.paused(boxes("a"), ("create", "a"), world.workspace(lock=moto.lock()), lock_id="job-7"):
        item = await moto.item()
        await world.workspace(MemoryBackend(), lock=moto.lock(prefix="staging")).deploy(boxes("z"))
    assert item.keys() == {"LockID", "Revision", "Document"}
    document = json.loads(item["Document"]["S"])
    assert (document["format"], document["app"], document["lease"]["holder"]["id"]) == (1, APP, "job-7")
    assert json.loads((await moto.item())["Document"]["S"]) == {"format": 1, "app": APP, "lease": None, "crc32": ANY}


async def test_changing_the_lock_waits_for_its_holder_and_force_fences_it(world):
    lock = MemoryBackend().lock
    with pytest.raises(NotDeployedError, match="has no state"):
        await world.workspace().change_lock(APP, lock)
    async with world.paused(chain("ab"), ("create", "a"), lock_id="job-7") as wake:
        with pytest.raises(LockError, match="job-7"):
            await world.workspace().change_lock(APP, lock)
        await world.workspace().change_lock(APP, lock, force=True)
        with pytest.raises(AppError, match="changed by someone else"):
            await wake()
    await world.workspace(lock=lock).deploy(chain("ab"))
    assert world.names() == "ab"


async def test_a_state_whose_table_is_gone_can_be_given_another_lock(moto, world):
    workspace = world.workspace(lock=moto.lock())
    await workspace.deploy(boxes("a"))
    await moto.aws.call("dynamodb", "delete_table", TableName=moto.name)
    with pytest.raises(StateError, match="has no table"):
        await workspace.change_lock(APP, None)
    await workspace.change_lock(APP, None, force=True)
    await world.workspace().destroy(APP)
    assert world.names() == ""


async def test_the_guard_outlasts_a_change_of_key_and_a_restore(world):
    lock = MemoryBackend().lock
    for number in range(2):
        await world.workspace(lock=lock).deploy(boxes("a", number))
    await world.workspace(lock=lock).rekey(APP, KEY)
    workspace = world.workspace(lock=lock, encryption=KEY)
    await workspace.restore(APP, (await workspace.history(APP))[0].serial)
    with pytest.raises(StateError, match="guarded by the lock memory:"):
        await world.workspace(encryption=KEY).destroy(APP)


class Sleepy(Lock):
    """Its holder is suspended just after the first call of `method`."""

    def __init__(self, inner, method):
        self.inner, self.method = inner, method
        self.asleep, self.woken = asyncio.Event(), asyncio.Event()

    address = property(lambda self: self.inner.address)

    async def _pass_on(self, method, request):
        result = await getattr(self.inner, method)(request)
        if method == self.method:
            self.asleep.set()
            await self.woken.wait()
        return result

    async def acquire(self, request):
        return await self._pass_on("acquire", request)

    async def renew(self, request):
        return await self._pass_on("renew", request)

    async def release(self, request):
        return await self._pass_on("release", request)

    async def holder(self, request):
        return await self._pass_on("holder", request)

    async def unlock(self, request):
        return await self._pass_on("unlock", request)


@pytest.mark.parametrize("method", ["acquire", "renew"])
@pytest.mark.parametrize("has_state", [False, True])
async def test_a_holder_that_slept_before_its_claim_does_not_fence_the_next(world, method, has_state):
    lock = MemoryBackend().lock
    if has_state:
        await world.workspace(lock=lock).deploy(boxes("a"))
    sleepy = Sleepy(lock, method)
    late = asyncio.create_task(world.workspace(lock=sleepy).deploy(boxes("az"), lock_id="job-7"))
    await sleepy.asleep.wait()
    async with world.paused(chain("abc"), ("create", "b"), world.workspace(lock=lock), lock_id="job-7") as finish:
        sleepy.woken.set()
        with pytest.raises((LockError, AppError), match="no longer holds the lock"):
            await late
        await finish()
    assert world.names() == "abc"


async def test_a_first_deploy_that_slept_through_an_unlock_calls_nothing(world):
    lock = MemoryBackend().lock
    sleepy = Sleepy(lock, "acquire")
    late = asyncio.create_task(world.workspace(lock=sleepy).deploy(boxes("a"), lock_id="job-7"))
    await sleepy.asleep.wait()
    await world.workspace(lock=lock).unlock(APP, "job-7")
    sleepy.woken.set()
    with pytest.raises(LockError, match="no longer holds the lock"):
        await late
    assert world.calls == []
