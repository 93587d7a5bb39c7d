"""What a released version left in a directory and in the backend. The samples never change: add others."""

import json
import shutil
from pathlib import Path

import pytest

from reactiform import App, Group, Options, Stack, StateError, interpolate, secret, terraform
from reactiform.terraform.folders.manifest import Guards
from reactiform.workspace import LockOptions, engine_of

SAMPLE = Path(__file__).with_name("samples") / "1"
URN = "urn:app:{shop}:stack:"


def sample_app(kit):
    """The program of the sample, which once said that "mover" was `moved_from` the stack "Data"."""
    pet = kit.random.Pet
    team = pet("team", Options(protect=True))
    odd = pet('odd["a"]', Options(retain_on_delete=True, replace_on_changes="length"), length=3)
    store = pet("store", Options(holds_data=True, provider="spare"), prefix=interpolate("{}-store", team.id))
    base = Stack("base", team, Group("site", odd), pet("mover"), outputs={"team": team.id, "key": secret("sesame")})
    return App("shop", base, Stack("Data", store))


@pytest.fixture
async def kept(place):
    place.use(providers=[place.kit.provider("random"), place.kit.provider("random", name="spare")])
    shutil.copytree(SAMPLE / "directory", place.dir)
    files = (path for path in (SAMPLE / "backend").rglob("*") if path.is_file())
    blobs = {path.relative_to(SAMPLE / "backend").as_posix(): path.read_bytes() for path in files}

    async def put(session):
        await session.store.open(ledger := await session.load())
        await session.store.compact(ledger, blobs)

    await engine_of(place.ws).session("shop", put, ("test", LockOptions()))
    return place


async def test_terraform_finds_every_object_and_the_pending_move_is_remembered(kept):
    plan = await kept.plan(sample_app(kept.kit))
    assert [(change.address, change.action) for change in plan.changes] == [("random_pet.mover", "move")]
    assert plan.texts == {}
    [refusal] = plan.refusals
    assert "A run in /srv/shop/folders on builder ended without checking in" in refusal


async def test_the_guards_the_providers_and_the_history_outlast_the_program(kept):
    kept.use(providers=[])
    rendering = await kept.render(App("shop"))
    assert rendering.emptied == ("Data", "base")
    assert 'alias = "spare"' in (rendering.folders["Data"] / "main.tf").read_text()
    index = (await kept.folder_store()).index
    assert {guards for folder in index.folders.values() for guards in folder.resources.values()} == {
        Guards(URN + "{base}:resource:random_pet:{team}", protect=True),
        Guards(URN + '{base}:group:{site}:resource:random_pet:{odd["a"]}', retain=True),
        Guards(URN + "{Data}:resource:random_pet:{store}", holds_data=True),
        Guards(URN + "{Data}:resource:random_pet:{mover}"),
    }
    assert len(index.ended) == 1
    [earlier] = await terraform.history(kept.ws, "shop", "old")
    assert [it["name"] for it in json.loads(earlier)["resources"]] == ["gone"]


async def test_a_later_version_of_the_manifest_asks_for_an_upgrade(kept):
    (kept.dir / "reactiform.json").write_text('{"version": 2, "something": "new"}')
    with pytest.raises(StateError, match=r"has version 2, .* Upgrade it"):
        await kept.render(App("shop"))
