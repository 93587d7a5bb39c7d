"""Damage to what Terraform folders keep. It is refused, or rendering goes on and writes only inside its directory."""

import json
import re
import shutil

import pytest

from reactiform import App, ReactiformError, StateError, Workspace, terraform
from reactiform.backends import MemoryBackend
from reactiform.terraform.folders import manifest
from reactiform.terraform.folders.manifest import Index, RunMarker
from tests.support.damage import damaged
from tests.terraform.folders.test_samples import SAMPLE

MANIFEST = json.loads((SAMPLE / "directory/reactiform.json").read_bytes())


async def test_the_manifest(random, rounds, outcomes, tmp_path):
    ws, directory = Workspace(MemoryBackend()), tmp_path / "a" / "folders"
    for _ in rounds(150):
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        (directory / "reactiform.json").write_bytes(data := damaged(random, MANIFEST))
        try:
            rendering = await terraform.render(ws, App("shop"), directory)
        except ReactiformError:
            assert [path.read_bytes() for path in directory.iterdir()] == [data]
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        assert sorted(path.name for path in rendering.folders.values()) == sorted(json.loads(data).get("folders", ()))
        assert [*tmp_path.glob("*"), *tmp_path.glob("*/*")] == [directory.parent, directory]
        assert (await terraform.render(ws, App("shop"), directory)).folders == rendering.folders


@pytest.mark.parametrize(("name", "shape"), [("index.json", Index), ("running.json", RunMarker)])
def test_the_backends_bookkeeping(random, rounds, outcomes, name, shape):
    sound = json.loads((SAMPLE / "backend/terraform" / name).read_bytes())["body"]
    for _ in rounds(500):
        try:
            found = manifest.read(damaged(random, sound), shape, "It")
        except StateError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        assert found.version == 1
        assert all(re.fullmatch(r"[\w-]+", folder) for folder in getattr(found, "folders", ()))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"base": {', '"../base": {', "not a folder's name"),
        ('"stack": "base"', '"stack": "other"', "not the stack of the folder base"),
        ('"random_pet.team"', '"random_pet.team\\n}"', "not a resource's address"),
        ("{team}", "{team", "not the URN of a resource"),
        ('"protect": true', '"protect": true, "protect": false', 'names "protect" twice'),
        ('"protect"', '"protected"', "unknown field `protected`"),
        ('"source": "registry.terraform.io/', '"source": "', "not a provider's full address"),
    ],
)
def test_a_manifest_that_was_badly_merged_says_what_is_wrong(old, new, cause):
    with pytest.raises(StateError, match=f"^It is damaged: .*{cause}"):
        manifest.read(json.dumps(MANIFEST).replace(old, new).encode(), manifest.Manifest, "It")
