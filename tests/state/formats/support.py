"""Putting samples, whole or damaged, where a workspace finds them."""

import contextlib
import json

from msgspec.structs import replace

from reactiform import LockError, Plaintext, Secret
from reactiform.backends import AcquireRequest, MemoryBackend, SaveRequest
from tests.state.formats.make import HOLDER
from tests.state.formats.program import APP, Cloud, Placed, workspace

PLAINTEXT = Plaintext()


class Lenient(Cloud):
    """For records that damage has left without the fields that `Cloud` counts on."""

    async def configure(self, request):
        return await super().configure(replace(request, config={"region": "north"}))

    async def create(self, request):
        return await super().create(replace(request, inputs={"name": str(request.inputs.get("name"))[:99]}))

    async def _called(self, operation, request):
        self.requests[operation, request.urn] = request


def blobs_of(sample):
    (head,) = sample.glob("state/*/head.json")
    return {name: (head.parent / file).read_bytes() for name, file in json.loads(head.read_bytes())["files"].items()}


async def holding(blobs, folder, encryption=PLAINTEXT, cloud=None):
    """A workspace on a new backend with these blobs."""
    backend = MemoryBackend()
    lease = await backend.lock.acquire(AcquireRequest(app=APP, holder=HOLDER))
    await backend.save(SaveRequest(app=APP, version=None, lease=lease, put=blobs))
    await backend.lock.release(lease)
    return workspace(Placed(backend), cloud or Lenient(), folder, encryption)


async def load_bucket(moto, folder):
    for path in folder.rglob("*"):
        if path.is_file():
            await moto.s3("put_object", Key=path.relative_to(folder).as_posix(), Body=path.read_bytes())


async def try_to_lock(lock):
    with contextlib.suppress(LockError):
        await lock.release(await lock.acquire(AcquireRequest(app=APP, holder=replace(HOLDER, id="another"))))


def exact(value):
    """Equal only if types and secret marks are too: `==` takes 1 for True and for 1.0, and 1.5 for 1.50."""
    if isinstance(value, Secret):
        return "secret", exact(value.reveal())
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    return [exact(item) for item in value] if isinstance(value, list | tuple) else repr(value)
