import asyncio
import os

import pytest

from tests.support.damage_fixtures import outcomes, random, rounds  # noqa: F401
from tests.terraform.folders.support import Kit, Place


@pytest.fixture(scope="module", autouse=True)
def _offline(offline, tofu, terragrunt):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{tofu.parent}{os.pathsep}{os.environ['PATH']}")
        # Making keys for the sockets between Terraform and its plugins is half of what a plan costs here.
        patch.setenv("TF_DISABLE_PLUGIN_TLS", "1")
        yield


@pytest.fixture(scope="module")
def kit(_offline, plugin_dir):
    return asyncio.run(Kit.load(plugin_dir))


@pytest.fixture
def place(kit, tmp_path):
    # Every path that reaches Terraform must survive a space and a quote.
    return Place(kit, tmp_path / "it's here")
