import pytest
from blockbuster import blockbuster_ctx

import reactiform.providers.local
from reactiform import Plaintext, Workspace
from reactiform.backends import MemoryBackend


@pytest.fixture
def ws():
    return Workspace(MemoryBackend(), encryption=Plaintext())


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory, and a watch for calls of the local provider that block the event loop."""
    folder = tmp_path.resolve() / "here"
    folder.mkdir()
    monkeypatch.chdir(folder)
    with blockbuster_ctx(reactiform.providers.local):
        yield folder
