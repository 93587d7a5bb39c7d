import shutil

import pytest

from tests.state.formats.make import SAMPLES
from tests.state.formats.program import Cloud
from tests.support.s3_fixtures import admin, moto, session  # noqa: F401


@pytest.fixture(scope="module", autouse=True)
def _offline(offline):
    """Nothing here may reach more than loopback."""


@pytest.fixture
def cloud():
    return Cloud()


@pytest.fixture
def copy_of(tmp_path):
    """From a sample's name, such as "1/moved", to a copy of its folder."""
    return lambda name: shutil.copytree(SAMPLES / name, tmp_path / name)
