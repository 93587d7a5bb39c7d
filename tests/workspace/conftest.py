import pytest

from tests.workspace.cloud import Cloud, Watched


@pytest.fixture
def cloud():
    return Cloud()


@pytest.fixture
def backend():
    return Watched()


@pytest.fixture
def ws(cloud, backend):
    return cloud.workspace(backend)
