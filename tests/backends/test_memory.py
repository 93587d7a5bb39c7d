import asyncio
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from reactiform.backends import AppendRequest, MemoryBackend
from reactiform.values.errors import StateError
from tests.support.backends import FOREIGN, content, save


def test_each_object_is_its_own_store():
    first, second = MemoryBackend(), MemoryBackend()
    assert first.address.startswith("memory:")
    assert first.address != second.address
    assert first.lock.address != second.lock.address


async def test_append_neither_suspends_nor_copies_what_is_there():
    backend = MemoryBackend()
    saved = await save(backend, put={"log": bytes(10_000_000)})
    call = backend.append(AppendRequest(app="shop", version=saved.version, lease=FOREIGN, name="log", data=b"x"))
    tracemalloc.start()
    try:
        with pytest.raises(StopIteration):
            call.send(None)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1_000_000


def test_threads_with_their_own_loops_lose_no_save():
    backend = MemoryBackend()

    async def write(thread):
        for number in range(100):
            while True:
                try:
                    await save(backend, put={f"{thread}-{number}": b""})
                    break
                except StateError:
                    pass

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda thread: asyncio.run(write(thread)), range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert len(asyncio.run(content(backend))) == 400
