import asyncio
import itertools

import pytest
from msgspec.structs import replace

from reactiform import DeclarationError, LockError, NotDeployedError, Plaintext, StateError, secret
from reactiform.backends import MemoryBackend
from reactiform.state.envelope import Envelope, key_of, wrap
from tests.support.backends import apps, content, save
from tests.support.world import APP, KEY, OTHER_KEY, Flaky, boxes, chain, names_in


async def deployed(world, backend=None, **keywords):
    """A workspace whose app has a history."""
    workspace = world.workspace(backend, **keywords)
    for names in "a", "ab":
        await workspace.deploy(boxes(names, secret("sesame") if keywords.get("encryption") else "plain"))
    return workspace


def but_runs(blobs):
    """The record of runs gains the move itself."""
    return blobs | {"runs.json": None}


async def test_a_state_goes_round_every_backend_and_back_with_all_its_blobs(world, minio, moto):
    workspace = await deployed(world)
    await save(world.backend, put={"terraform/index.json": wrap(b"{}", "terraform", None), "other": b"\xff"})
    blobs, history, state = await content(world.backend), await workspace.history(APP), await workspace.state(APP)
    stops = [
        (minio.backend(), None),
        (moto.backend(), moto.lock()),
        (MemoryBackend(), moto.lock()),
        (world.backend, None),
    ]
    for backend, lock in stops:
        source, workspace = workspace, world.workspace(backend, lock=lock)
        assert (await source.move_state(APP, workspace)).resources == state.resources
        arrived = await content(backend)
        assert bool(arrived.pop("lock.json", None)) == bool(lock)
        assert (but_runs(arrived), await workspace.history(APP)) == (but_runs(blobs), history)
        assert await workspace.locked(APP) is None
        assert list(await content(source._setup.backend)) == ["move.json"]
    assert [it.operation for it in await workspace.runs(APP)] == ["move"] * 4 + ["deploy"] * 2
    await workspace.deploy(boxes("abc", "plain"))
    assert (world.calls, await minio.unused()) == ([("create", name) for name in "abc"], [])


async def test_the_source_says_where_the_state_went_and_never_that_there_is_none(world):
    source, target, app = await deployed(world), MemoryBackend(), boxes("ab", "plain")
    await source.deploy(app)
    await source.move_state(app, target)
    attempts = [source.state, source.plan, source.deploy, source.destroy, source.load, source.history, source.recover]
    attempts += [lambda app: source.restore(app, 2), lambda app: source.move_state(app, MemoryBackend())]
    for attempt in [*attempts, lambda app: source.change_lock(app, target.lock), lambda app: app.resources[0].id]:
        with pytest.raises(StateError, match=f"has moved to {target.address}. Use that backend"):
            await attempt(app)
    await world.workspace(target).load(app)
    assert await app.resources[0].id == "box-1"
    assert names_in(await source.move_state(app, target)) == world.names() == "ab"


async def usable(workspace):
    try:
        return names_in(await workspace.state(APP))
    except StateError:
        return None


@pytest.mark.parametrize("kept", ["nothing", "all"])
@pytest.mark.parametrize("step", range(4))
async def test_a_move_that_dies_at_any_save_leaves_one_state_and_can_be_repeated(world, step, kept):
    source, backend, saves = await deployed(world), MemoryBackend(), itertools.count()
    target, blobs = world.workspace(backend), await content(world.backend)
    dying = [Flaky(it, lambda number: next(saves) == step, kept) for it in (world.backend, backend)]
    with pytest.raises(StateError, match="No space left"):
        await world.workspace(dying[0]).move_state(APP, dying[1])
    after = [("ab", ""), ("ab", None), (None, None), (None, "ab"), (None, "ab")]
    assert (await usable(source), await usable(target)) == after[step + (kept == "all")]
    await source.move_state(APP, target)
    assert (but_runs(await content(backend)), list(await content(world.backend))) == (but_runs(blobs), ["move.json"])
    assert [it.operation for it in await target.runs(APP)][-2:] == ["deploy"] * 2


async def test_a_copy_that_the_source_has_overtaken_is_made_again(world):
    source, target = await deployed(world), MemoryBackend()
    with pytest.raises(StateError):
        await world.workspace(Flaky(world.backend, lambda number: True)).move_state(APP, target)
    await source.deploy(boxes("abc", "plain"))
    assert names_in(await source.move_state(APP, target)) == "abc"


async def test_a_copy_that_vanished_after_the_source_was_given_up_is_made_again(world, minio):
    source, target = await deployed(world), minio.backend()
    with pytest.raises(StateError):
        await source.move_state(APP, Flaky(target, lambda number: number == 2))
    for key in await minio.keys():
        await minio.s3("delete_object", Key=key)
    assert names_in(await source.move_state(APP, target)) == "ab"


async def test_a_mover_that_slept_while_the_state_moved_on_does_not_revive_its_copy(world):
    class Dozing(Flaky):
        async def load(self, request):
            if self.writes:
                asleep.set()
                await woken.wait()
            return await super().load(request)

    class Vanishing(Flaky):
        address = property(lambda self: second.address)

    asleep, woken, lock = asyncio.Event(), asyncio.Event(), MemoryBackend().lock
    source, second, third = await deployed(world, lock=lock), MemoryBackend(), MemoryBackend()

    def at(backend):
        return world.workspace(backend, lock=lock)

    # The source is given up, and its copy is gone: a store of the same address has nothing.
    with pytest.raises(StateError):
        await source.move_state(APP, at(Vanishing(MemoryBackend(), lambda number: number == 2)))
    late = asyncio.create_task(source.move_state(APP, at(Dozing(second, lambda number: False)), lock_id="job-7"))
    await asleep.wait()
    await source.move_state(APP, at(second), lock_id="job-7")
    with pytest.raises(StateError, match="No space left"):
        # Only its last step fails: the third has the state, and the second still has the blobs.
        await at(Flaky(second, lambda number: number == 3)).move_state(APP, at(third))
    woken.set()
    with pytest.raises(LockError, match="no longer holds"):
        await late
    assert [await usable(it) for it in (source, at(second), at(third))] == [None, None, "ab"]


async def test_a_copy_that_reads_back_wrong_leaves_the_source_in_charge(world):
    class Garbling(Flaky):
        async def save(self, request):
            put = {name: data + b" " * name.startswith("history") for name, data in request.put.items()}
            return await super().save(replace(request, put=put))

    source, target = await deployed(world), MemoryBackend()
    with pytest.raises(StateError, match=r'does not read back as it was written: "history/'):
        await source.move_state(APP, Garbling(target, lambda number: False))
    assert (await usable(source), await usable(world.workspace(target))) == ("ab", None)


async def test_a_move_replaces_no_state_and_needs_one_and_both_locks(world):
    source, target = await deployed(world), MemoryBackend()
    with pytest.raises(NotDeployedError, match="has no state in"):
        await source.move_state("misspelt", target)
    with pytest.raises(DeclarationError, match="already"):
        await source.move_state(APP, world.workspace())
    with pytest.raises(DeclarationError, match="a Workspace or a Backend"):
        await source.move_state(APP, "s3://bucket")
    assert await apps(target) == ()
    async with world.paused(boxes("z"), ("create", "z"), world.workspace(target), lock_id="job-7"):
        for one, other in (source, target), (world.workspace(target), world.backend):
            with pytest.raises(LockError, match="job-7"):
                await one.move_state(APP, other)
    with pytest.raises(StateError, match="has another state"):
        await source.move_state(APP, target)
    assert (await usable(source), await usable(world.workspace(target))) == ("ab", "z")


async def test_a_journal_and_recovery_files_go_along(world):
    await world.deploy_losing_the_backend(chain("abc"), ("create", "b"))
    target = world.workspace(MemoryBackend())
    await world.workspace().move_state(APP, target)
    assert list(world.recovery.iterdir()) == []
    await target.deploy(chain("abc"))
    assert world.names() == "abc"


@pytest.mark.parametrize(("old", "new"), [(Plaintext(), KEY), (KEY, OTHER_KEY), (KEY, Plaintext())], ids=repr)
async def test_a_state_arrives_under_the_targets_encryption(world, old, new):
    class Recording(Flaky):
        async def save(self, request):
            sent.extend(request.put.values())
            return await super().save(request)

    source, backend, sent = await deployed(world, encryption=old), MemoryBackend(), []
    key = await old._new_key()
    await save(world.backend, put={"terraform/index.json": wrap(b'{"password":"sesame"}', "terraform", key)})
    target = world.workspace(Recording(backend, lambda number: False), encryption=new)
    await source.move_state(APP, target)
    assert sum(b"sesame" in data for data in sent) == (3 if isinstance(new, Plaintext) else 0)
    (earlier,) = await target.history(APP)
    assert names_in(await target.state(APP, serial=earlier.serial)) == "a"
    envelope = Envelope((await content(backend))["terraform/index.json"], "terraform", "")
    assert envelope.body(await key_of(envelope, new)) == b'{"password":"sesame"}'


async def test_an_encrypted_state_is_not_decrypted_by_oversight(world):
    source, target = await deployed(world, encryption=KEY), MemoryBackend()
    with pytest.raises(DeclarationError, match=r"has no encryption=.*Plaintext"):
        await source.move_state(APP, world.workspace(target))
    assert await apps(target) == ()
    await source.move_state(APP, target)
    assert await usable(world.workspace(target, encryption=KEY)) == "ab"
    assert await usable(world.workspace(target)) is None
