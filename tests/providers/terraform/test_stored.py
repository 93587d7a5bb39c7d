"""What a record keeps for its plugin is a stored format.

`sample/` was deployed from `sample_app` by reactiform 0.1.0. It is never made again: every release must open it.
"""

import shutil
from pathlib import Path

import msgspec
import pytest

from reactiform import Options, ResourceError
from reactiform.backends import FileBackend
from reactiform.providers import DeleteRequest
from reactiform.providers.terraform import TerraformProvider
from reactiform.providers.terraform.outputs import Kept
from reactiform.values.intake import Intake
from tests.support.scripted import shop, workspace

SAMPLE = Path(__file__).with_name("sample")


async def sample_app(real, other_plugin_dir, scripted):
    """The early plugin is of the legacy SDK. The scripted one has settings, an identity and dynamic values."""
    providers = [
        real("random"),
        real("local"),
        TerraformProvider("hashicorp/random", "3.1.0", name="early", plugin_dirs=[other_plugin_dir]),
        scripted.provider(2, config={"zone": "north"}),
    ]
    random, local, early, own = [await provider.bindings() for provider in providers]
    id = random.Id("id", byte_length=4)
    return providers, shop(
        id,
        local.File("file", filename="made.txt", content=id.hex),
        early.Pet("pet", Options(provider="early"), keepers={"id": id.hex}),
        own.Thing("thing", name="a", capacity=0.1, anything={"n": [1]}),
    )


async def test_the_sample_opens_plans_no_change_and_is_destroyed(
    real, other_plugin_dir, scripted, tmp_path, monkeypatch
):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    shutil.copytree(SAMPLE / "things", scripted.home, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    providers, app = await sample_app(real, other_plugin_dir, scripted)
    async with workspace(*providers, backend=FileBackend("state")) as ws:
        stored = [record._stored.private for record in (await ws.state("shop")).resources.values()]
        assert Intake().value([Kept.of(private).storable() for private in stored]) == stored
        assert {name for private in stored for name in private} == set(Kept.__struct_fields__)
        assert not await ws.plan(app)
        assert not await ws.plan(app, refresh=True)
        assert (Path("made.txt").exists(), len(scripted.objects())) == (True, 1)
        await ws.destroy("shop")
        assert (await ws.state("shop")).resources == {}
    assert (Path("made.txt").exists(), scripted.objects()) == (False, [])


def test_a_field_can_be_added_without_closing_any_record_that_does_not_use_it():
    class Later(Kept, frozen=True, kw_only=True):
        more: str = ""

    today = Kept(plugin_version="1.0.0", schema_version=0, private=b"a").storable()
    assert msgspec.convert(today, Later).storable() == today
    with pytest.raises(ResourceError, match=r"unknown field `more`.*upgrade"):
        Kept.of(Later(more="a").storable())


@pytest.mark.parametrize(
    "private", [{"more": 1}, "text", [], {"private": "YQ=="}, {"schema_version": -1}, {"types": [[[], "x"]]}]
)
async def test_a_record_that_cannot_be_read_whole_never_reaches_the_plugin(scripted, thing, private):
    provider = scripted.provider()
    request = DeleteRequest(urn="", type="scripted_thing", inputs={}, token="", prior={"id": "a"}, private=private)
    with pytest.raises(ResourceError, match="what its record keeps for the plugin cannot be read"):
        await provider.delete(request)
    assert scripted.calls() == []
