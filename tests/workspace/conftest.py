import pytest

from tests.support.server_cloud import Cloud, Watched


@pytest.fixture
def cloud():
    return Cloud()


@pytest.fixture
def backend():
    return Watched()


@pytest.fixture
def ws(cloud, backend):
    return cloud.workspace(backend)
