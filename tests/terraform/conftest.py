import pytest


@pytest.fixture(scope="module", autouse=True)
def _offline(offline):
    pass
