import contextlib
import logging

import psutil
import pytest

from benchmarks.holdings import Churn, holdings
from reactiform import Workspace
from reactiform.backends import FileBackend, MemoryBackend
from reactiform.providers.terraform import TerraformProvider
from tests.support.server_cloud import shop


@pytest.fixture(autouse=True)
def _unlogged(monkeypatch):
    """pytest keeps every log record."""
    monkeypatch.setattr(logging.getLogger("reactiform"), "disabled", True)


@pytest.mark.parametrize("is_open", [False, True], ids=["closed", "open"])
async def test_tasks_descriptors_and_objects_are_flat_after_many_deploys(tmp_path, is_open):
    churn = Churn(FileBackend(tmp_path))
    async with churn.workspace if is_open else contextlib.nullcontext():
        await churn.go_on(4)
        found = [holdings()]
        # Bounded caches must fill first. A leak keeps at least one object for every fourth deploy, and never settles.
        while len(found) < 3 or found[-1].objects - found[-2].objects >= 8:
            assert churn.deploys < 300, found
            await churn.go_on(32)
            found.append(holdings())
    assert found[-1].tasks <= found[0].tasks
    assert found[-1].descriptors <= found[0].descriptors


async def test_a_plugin_that_starts_for_each_deploy_leaves_no_task_descriptor_or_process(plugin_dir):
    provider = TerraformProvider("hashicorp/random", plugin_dirs=[plugin_dir])
    pet = (await provider.bindings()).Pet("pet")
    await Workspace(MemoryBackend(), providers=[provider]).deploy(shop(pet))
    before, children = holdings(), set(psutil.Process().children())
    for _ in range(3):
        assert await (await Workspace(MemoryBackend(), providers=[provider]).deploy(shop(pet))).get(pet.id)
    after = holdings()
    assert after.tasks <= before.tasks
    assert after.descriptors <= before.descriptors
    assert set(psutil.Process().children()) <= children
