"""Workspaces on the cloud of cloud.py. A folder's conftest imports them."""

import pytest

from reactiform import Workspace
from reactiform.backends import MemoryBackend
from tests.support.cloud import Cloud, shop


@pytest.fixture
def cloud():
    return Cloud()


@pytest.fixture
def backend():
    return MemoryBackend()


@pytest.fixture
def ws(backend, cloud):
    # The grace period outlasts any test, so that only a test can end it.
    return Workspace(backend, providers=[cloud.provider()], grace_period=3600)


@pytest.fixture
def hasty(backend, cloud):
    """A workspace on the same state, whose cancellation cuts calls short at once."""
    return Workspace(backend, providers=[cloud.provider()], grace_period=0)


@pytest.fixture
def given(ws, cloud):
    """Deploys the starting point of a test, and clears the log of calls."""

    async def deploy(*members):
        await ws.deploy(shop(*members))
        cloud.calls()

    return deploy
