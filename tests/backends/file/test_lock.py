import asyncio
import gc
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest

from reactiform.backends import FileBackend, LoadRequest, UnlockRequest
from reactiform.backends.file import lock as file_lock
from reactiform.values.errors import LockError, StateError
from tests.support.backends import OLD, Intercepted, acquire, append, content, holder, save, tree

UNLOCK = UnlockRequest(app="shop", lock_id="first")


@pytest.mark.parametrize("child", [(), ("fork",), ("exec",)], ids=["alone", "forked child", "executed child"])
async def test_the_lock_dies_with_its_process(root, backend, start, child):
    process = start("hold", root, *child)
    assert process.stdout.readline() == "holding\n"
    with pytest.raises(LockError, match=f"process {process.pid}") as refusal:
        await acquire(backend, "second")
    assert refusal.value.holder == await holder(backend)
    process.kill()
    process.wait()
    before = tree(root)
    assert await holder(backend) is None
    assert tree(root) == before
    await backend.lock.release(await acquire(backend, "second"))
    assert os.listdir(root / ".locks/shop") == ["guard"]


async def test_those_who_ask_at_once_do_not_revive_a_dead_holder(root, backend, start):
    process = start("hold", root)
    assert process.stdout.readline() == "holding\n"
    process.kill()
    process.wait()
    assert set(await asyncio.gather(*(holder(backend) for _ in range(500)))) == {None}


@pytest.mark.parametrize("how", ["takeover", "unlock"])
async def test_a_suspended_holder_wakes_up_fenced(root, backend, start, how):
    process = start("hold", root)
    assert process.stdout.readline() == "holding\n"
    process.send_signal(signal.SIGSTOP)
    if how == "unlock":
        await backend.lock.unlock(UNLOCK)
    lease = await acquire(backend, "first" if how == "takeover" else "second")
    process.send_signal(signal.SIGCONT)
    assert process.communicate("write\n")[0] == "lost\n"
    assert process.returncode == 0
    assert await holder(backend) == lease.holder
    assert await content(backend) == OLD
    await backend.lock.release(lease)


async def test_a_process_suspended_in_mid_write_gives_an_error_and_no_hang(root, backend, start, monkeypatch):
    monkeypatch.setattr(file_lock, "GUARD_TIMEOUT", 0.1)
    process = start("suspend_in_mid_write", root)
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    for call in acquire(backend), backend.lock.unlock(UNLOCK), save(backend):
        with pytest.raises(StateError, match=f"may be suspended.*process {process.pid}"):
            await call
    with pytest.raises(LockError, match=f"process {process.pid}"):
        await acquire(backend, "second")
    assert await content(backend) == OLD
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 0
    assert (await content(backend))["journal.jsonl"] == b"old\nresumed\n"


@pytest.mark.slow
async def test_eight_racing_processes_lose_no_update_and_show_no_half(root, backend, start):
    await save(backend, put={"state.json": b"0", "journal.jsonl": b"0"})
    processes = [start("count", root, f"id-{number}", 10) for number in range(8)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 8
    for process in processes:
        process.stdin.close()
    while any(process.poll() is None for process in processes):
        blobs = (await backend.load(LoadRequest(app="shop", names=("state.json", "journal.jsonl")))).blobs
        assert blobs["journal.jsonl"].removesuffix(b"!") == blobs["state.json"]
    assert [process.returncode for process in processes] == [0] * 8
    assert await content(backend) == {"state.json": b"80", "journal.jsonl": b"80!"}


def test_threads_exclude_each_other_and_any_of_them_can_release(root, backend):
    barrier = threading.Barrier(8)

    def race(number):
        barrier.wait()
        try:
            return asyncio.run(acquire(FileBackend(root), f"id-{number}"))
        except LockError:
            return None

    with ThreadPoolExecutor(8) as pool:
        [lease] = filter(None, pool.map(race, range(8)))
    gc.collect()
    assert asyncio.run(holder(backend)) == lease.holder
    asyncio.run(backend.lock.release(lease))
    assert asyncio.run(holder(backend)) is None


async def test_no_descriptors_or_files_pile_up(root, backend):
    await save(backend, put=OLD)
    gc.collect()
    descriptors = len(os.listdir("/dev/fd"))
    for _ in range(30):
        await acquire(backend)
        await acquire(backend)
        with pytest.raises(LockError):
            await acquire(backend, "second")
        await backend.lock.unlock(UNLOCK)
        lease = await acquire(backend)
        await append(backend, b"x", lease)
        await backend.lock.release(lease)
    assert len(os.listdir("/dev/fd")) <= descriptors
    assert os.listdir(root / ".locks/shop") == ["guard"]


async def test_a_cancelled_acquire_leaves_the_lock_free(backend, monkeypatch):
    reached, proceed = threading.Event(), threading.Event()

    def pause(name, args):
        if name == "replace":
            reached.set()
            proceed.wait()

    Intercepted(pause, monkeypatch.setattr)
    task = asyncio.create_task(acquire(backend))
    await asyncio.to_thread(reached.wait)
    task.cancel()
    await asyncio.sleep(0)
    proceed.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    await backend.lock.release(await acquire(backend, "second"))


async def test_a_cancelled_scope_still_releases(backend):
    lease = await acquire(backend)
    with anyio.CancelScope() as scope:
        scope.cancel()
        await backend.lock.release(lease)
    assert await holder(backend) is None


async def test_a_damaged_holder_file_frees_the_lock_only_when_its_holder_is_gone(root, backend):
    lease = await acquire(backend)
    (root / ".locks/shop/holder.json").write_bytes(b"")
    with pytest.raises(StateError, match=r"holder\.json is empty.*running process"):
        await acquire(backend, "second")
    await backend.lock.release(lease)
    await backend.lock.release(await acquire(backend, "second"))


async def test_deleting_the_lock_folder_ends_the_lease(root, backend):
    lease = await acquire(backend)
    shutil.rmtree(root / ".locks")
    with pytest.raises(LockError, match="no longer holds"):
        await save(backend, lease, put=OLD)
    await backend.lock.release(lease)
