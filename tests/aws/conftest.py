import pytest

from tests.support.s3_fixtures import admin, minio, moto, session, short_pauses  # noqa: F401


@pytest.fixture(scope="module", autouse=True)
def _offline(offline):
    """Nothing here may reach more than loopback."""


@pytest.fixture(autouse=True)
def _short_pauses(short_pauses):  # noqa: F811
    pass
