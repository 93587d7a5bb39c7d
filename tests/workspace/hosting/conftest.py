import pytest


@pytest.fixture(autouse=True, scope="module")
def _offline(offline):
    pass
