import asyncio
import gc
import itertools
import json
import uuid

import pytest

from reactiform import Plaintext, Workspace
from reactiform.backends import MemoryBackend
from reactiform.providers.aws import AwsProvider
from tests.providers.aws.cloud import TRUST, Cloud
from tests.providers.aws.samples import SAMPLES


@pytest.fixture(scope="module", autouse=True)
def _offline(offline):
    pass


@pytest.fixture(scope="module", autouse=True)
def _fewer_collections():
    """Walking the SDK's models again and again would take a tenth of these tests' time."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    yield
    gc.set_threshold(*usual)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that the provider would have waited. It counts its patience in those, so none need pass."""
    seconds = []

    async def sleep(duration):
        seconds.append(duration)
        await asyncio.sleep(0)

    monkeypatch.setattr("reactiform.providers.aws.job.sleep", sleep)
    return seconds


@pytest.fixture
def aged(monkeypatch):
    """Objects grow old at once, so that one read tells that they are gone."""
    monkeypatch.setattr("reactiform.providers.aws.ownership.time", itertools.count(1000, 121).__next__)


@pytest.fixture(scope="session")
def _cloud(moto_url):
    cloud = Cloud(moto_url)
    cloud.provider = AwsProvider(session=cloud.session, endpoint_url=moto_url)
    yield cloud
    cloud.close()


@pytest.fixture
def cloud(_cloud):
    _cloud.reset()
    yield _cloud
    assert _cloud.violations == []
    assert _cloud.unused_faults == []


@pytest.fixture
def provider(cloud):
    return cloud.provider


@pytest.fixture
def ws(provider):
    return Workspace(MemoryBackend(), providers=[provider], encryption=Plaintext())


@pytest.fixture
def name():
    return f"n{uuid.uuid4().hex}"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "main.py").write_text("def handle(event, context):\n    return 1\n")
    return tmp_path / "code"


@pytest.fixture
def role_arn(cloud, name):
    return cloud["iam"].create_role(RoleName=f"{name}-r", AssumeRolePolicyDocument=json.dumps(TRUST))["Role"]["Arn"]


@pytest.fixture
def bucket(cloud, name):
    cloud["s3"].create_bucket(Bucket=f"{name}-b")
    return f"{name}-b"


@pytest.fixture
def group_id(cloud, name):
    return cloud["ec2"].create_security_group(GroupName=f"{name}-g", Description="outside")["GroupId"]


@pytest.fixture(params=SAMPLES, ids=lambda make: make.__name__)
def sample(request):
    return request.param(request.getfixturevalue)
