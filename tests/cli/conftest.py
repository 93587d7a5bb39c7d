import contextlib

import pytest

from tests.cli.support import CHAIN, Project


@pytest.fixture
def project(tmp_path):
    with contextlib.ExitStack() as cleanup:
        project = Project(tmp_path.resolve() / "my project", cleanup)
        project.write(CHAIN)
        yield project
