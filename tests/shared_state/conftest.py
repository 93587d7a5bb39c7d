import uuid

import aioboto3
import pytest

from benchmarks.proxy import proxy
from reactiform.aws import Aws, access
from tests.shared_state.support import Service
from tests.state.support import World


@pytest.fixture(scope="module", autouse=True)
def _offline(offline):
    """Nothing here may reach more than loopback."""


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(access, "FIRST_PAUSE", 0.0005)


@pytest.fixture(scope="session")
def session(offline_settings):
    return aioboto3.Session(
        offline_settings["AWS_ACCESS_KEY_ID"], offline_settings["AWS_SECRET_ACCESS_KEY"], region_name="us-east-1"
    )


async def _service(url, session):
    aws, name = Aws(session, url), uuid.uuid4().hex
    await aws.call("s3", "create_bucket", Bucket=name)
    async with proxy(url) as between:
        yield Service(url, between, aws, session, name)
    await aws.close()


@pytest.fixture
async def minio(minio_url, session):
    async for service in _service(minio_url, session):
        yield service


@pytest.fixture
async def moto(moto_url, session):
    async for service in _service(moto_url, session):
        await service.make_table(service.name)
        yield service


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)
