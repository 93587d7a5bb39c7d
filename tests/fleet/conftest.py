import os
import uuid

import pytest
from temporalio.client import Client

from benchmarks.fleet import temporal
from reactiform.aws.access import Aws
from tests.fleet.support import World


@pytest.fixture(autouse=True)
def _no_other_server(offline, monkeypatch):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def address(offline_settings):
    with temporal(offline_settings) as address:
        yield address


@pytest.fixture
async def world(address, tmp_path):
    return World(await Client.connect(address), uuid.uuid4().hex, tmp_path)


@pytest.fixture
async def bucket(minio_url, monkeypatch):
    monkeypatch.setenv("TENANTS_S3", minio_url)
    aws, name = Aws(None, minio_url), uuid.uuid4().hex
    await aws.call("s3", "create_bucket", Bucket=name)
    await aws.close()
    return name


@pytest.fixture
async def working(world, monkeypatch):
    """A world with a worker in this process, which no held create keeps from stopping."""
    monkeypatch.setattr("reactiform.fleet.worker._LONGEST_HEARTBEAT_INTERVAL", 0.25)  # Many tests wait for a heartbeat.
    async with world.worker():
        try:
            yield world
        finally:
            world.clear(*(path.name for path in world.folder.glob("hold-*")))
