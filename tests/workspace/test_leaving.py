import asyncio

import pytest

from reactiform import App, CustomProvider, Resource, Stack, Workspace
from reactiform.backends import MemoryBackend


class Slow(Resource, type="slow", provider="cloud"):
    pass


async def test_a_cancellation_is_not_lost_while_start_is_leaving_with_an_exception():
    cloud, called, raised = CustomProvider("cloud"), asyncio.Event(), asyncio.Event()

    @cloud.create(Slow)
    async def create(request):
        called.set()
        await asyncio.Event().wait()

    workspace = Workspace(MemoryBackend(), providers=[cloud], grace_period=1000)

    async def host():
        async with workspace.start(App("shop", Stack("main", Slow("a")))):
            await called.wait()
            raised.set()
            raise KeyError

    task = asyncio.create_task(host())
    await raised.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert await workspace.locked("shop") is None
