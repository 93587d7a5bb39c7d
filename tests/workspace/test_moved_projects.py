"""A saved plan, where the project's folder moves with its state before the apply."""

import shutil

import pytest

from reactiform import App, Plan, Stack, StalePlanError, Workspace
from reactiform.backends import FileBackend
from reactiform.providers.local import RandomId


def shop(*ids):
    return App("shop", Stack("main", [*map(RandomId, ids)]))


def workspace(project, env="prod"):
    project.mkdir(exist_ok=True)
    return Workspace(FileBackend(project / "state" / env))


async def saved(project, is_deployed):
    if is_deployed:
        await workspace(project).deploy(shop("a"))
    return Plan.from_bytes((await workspace(project).plan(shop("a", "b"))).to_bytes())


@pytest.mark.parametrize("is_deployed", [False, True])
async def test_it_applies_in_the_new_place(is_deployed, tmp_path):
    plan = await saved(tmp_path / "first", is_deployed)
    shutil.move(tmp_path / "first", tmp_path / "second")
    await workspace(tmp_path / "second").apply(plan, app=shop("a", "b"))
    assert len((await workspace(tmp_path / "second").state("shop")).resources) == 2


@pytest.mark.parametrize("is_deployed", [False, True])
@pytest.mark.parametrize("other", ["project", "environment"])
async def test_it_is_refused_for_another_state_that_looks_the_same(other, is_deployed, tmp_path):
    plan = await saved(tmp_path / "first", is_deployed)
    if other == "environment":
        shutil.move(tmp_path / "first", tmp_path / "second")
    ws = workspace(tmp_path / "second", "staging" if other == "environment" else "prod")
    if is_deployed:
        await ws.deploy(shop("a"))
    with pytest.raises(StalePlanError, match="is for the state in"):
        await ws.apply(plan, app=shop("a", "b"))
