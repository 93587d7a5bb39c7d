"""Seeds, sizes and counts for the tests that damage their input. A folder's conftest imports them."""

import collections
import random as randomness

import pytest


@pytest.fixture
def random(request):
    return randomness.Random(request.node.name)


@pytest.fixture
def rounds(is_full):
    return lambda quick: range(quick * 30 if is_full else quick)


@pytest.fixture
def outcomes():
    """Count "read" and "refused" here. A test that met only one of them has shown little."""
    counts = collections.Counter()
    yield counts
    print(dict(counts))
    assert min(counts["read"], counts["refused"]) * 50 > counts.total()
