import contextlib

import pytest

from reactiform.backends import FileBackend
from tests.support import backends


@pytest.fixture
def root(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def backend(root):
    return FileBackend(root)


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:

        def start(*args):
            process = stack.enter_context(backends.start(*args))
            stack.callback(process.kill)
            return process

        yield start
