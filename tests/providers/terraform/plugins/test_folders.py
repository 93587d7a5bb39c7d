import os
import subprocess
import sys

import pytest

from reactiform.providers.terraform.plugins import Plugin, PluginError, find_plugin
from reactiform.values.errors import DeclarationError
from tests.support.registry import ELSEWHERE, HERE, place

VERSIONS = ["0.9.0", "1.2.0", "1.2.9", "1.9.0", "1.10.0", "2.0.0-rc.1", "2.0.0", "2.1.0", "3.0.0-beta.2"]


@pytest.mark.parametrize(
    ("constraint", "chosen"),
    [
        (None, "2.1.0"),
        ("1.2.0", "1.2.0"),
        ("= 1.2", "1.2.0"),
        ("~> 1", "1.10.0"),
        ("~> 1.2", "1.10.0"),
        ("~>1.2.0", "1.2.9"),
        ("~> 0.1", "0.9.0"),
        ("< 2", "1.10.0"),
        ("<= 2", "2.0.0"),
        ("> 2.0.0", "2.1.0"),
        (" >= 1.0 , < 2.0, != 1.10.0 ", "1.9.0"),
        ("3.0.0-beta.2", "3.0.0-beta.2"),
        (">= 2.0.0-rc.1", "2.1.0"),
    ],
)
async def test_the_newest_allowed_version_is_chosen(tmp_path, constraint, chosen):
    paths = {version: place(tmp_path / "a", version) for version in VERSIONS}
    plugin = await find_plugin("acme/thing", constraint, plugin_dirs=["a"])
    assert plugin == Plugin("registry.opentofu.org/acme/thing", chosen, paths[chosen])


async def test_folders_are_searched_in_order_whatever_their_versions(tmp_path, cache, monkeypatch):
    names = ["given", "first", "second", "tf", ".terraform/providers"]
    names += ["home/.terraform.d/plugins", "home/.terraform.d/plugin-cache", "cache/plugins"]
    monkeypatch.setenv("REACTIFORM_PLUGIN_DIRS", os.pathsep.join(["first", "", str(tmp_path / "second")]))
    monkeypatch.setenv("TF_PLUGIN_CACHE_DIR", "tf")
    for path in [place(tmp_path / name, f"1.{number}.0") for number, name in enumerate(names)]:
        assert (await find_plugin("acme/thing", plugin_dirs=["absent", "given"])).path == path
        path.unlink()


async def test_an_address_without_a_host_is_found_under_either_default(tmp_path):
    place(tmp_path, "1.0.0")
    place(tmp_path, "2.0.0", source="registry.terraform.io/acme/thing")
    assert (await find_plugin("Acme/Thing", plugin_dirs=[tmp_path])).source == "registry.terraform.io/acme/thing"
    assert (await find_plugin("registry.opentofu.org/acme/thing", plugin_dirs=[tmp_path])).version == "1.0.0"


async def test_the_port_of_https_is_no_part_of_a_host(tmp_path):
    path = place(tmp_path, "1.0.0", source="example.test/acme/thing")
    assert (await find_plugin("example.test:443/acme/thing", plugin_dirs=[tmp_path])).path == path


async def test_what_is_no_plugin_for_this_machine_is_passed_over(tmp_path):
    right = place(tmp_path, "1.0.0")
    (right.parent / "LICENSE").touch()
    (right.parents[2] / ".DS_Store").touch()
    (right.parents[2] / "9.0.0").touch()
    place(tmp_path, "2.0.0", platform=ELSEWHERE)
    other = place(tmp_path, "3.0.0")
    other.rename(other.with_name("terraform-provider-thingamy"))
    assert (await find_plugin("acme/thing", plugin_dirs=[tmp_path])).path == right


async def test_a_missing_plugin_says_where_it_was_looked_for_and_what_is_there(tmp_path):
    place(tmp_path / "a", "1.0.0")
    with pytest.raises(PluginError) as caught:
        await find_plugin("acme/thing", "~> 2.0", plugin_dirs=["a"])
    for part in ('"acme/thing" ~> 2.0', "REACTIFORM_OFFLINE", f"VERSION/{HERE}", f'"{tmp_path}/a"', "there: 1.0.0."):
        assert part in str(caught.value)


@pytest.mark.parametrize(
    "source",
    [
        *("", "thing", "a/b/c/d", "../acme/thing", "acme/..", "acme/thing\n", "acme/th ing", "acme/\u212aey", None),
        *("https://example.test/acme/thing", "localhost:99999/acme/thing", "acme/terraform-provider-thing"),
        pytest.param("a" * 1_000_000, id="long"),
    ],
)
async def test_a_bad_source_is_refused(source):
    with pytest.raises(DeclarationError, match="source"):
        await find_plugin(source)


@pytest.mark.parametrize(
    "version", ["", "latest", "^1.2", "1.x", "1.2.3.4", ">= 1 < 2", "1,", "==1", "1.0.0-rc.", "\u0661", 3.6]
)
async def test_a_bad_constraint_is_refused(version):
    with pytest.raises(DeclarationError, match=r'version.*"~> 3\.6"'):
        await find_plugin("acme/thing", version)


@pytest.mark.parametrize(
    ("name", "value"),
    [("plugin_dirs", "a"), ("plugin_dirs", None), ("plugin_dirs", [1]), ("plugin_dirs", ["\0"]), ("lock_file", "")],
)
async def test_a_bad_path_is_refused(name, value):
    with pytest.raises(DeclarationError, match=name):
        await find_plugin("acme/thing", **{name: value})


def test_a_look_up_on_disk_loads_no_download_code(tmp_path, lock):
    place(tmp_path, "1.0.0")
    program = (
        "import asyncio, sys; from reactiform.providers.terraform.plugins import find_plugin\n"
        "asyncio.run(find_plugin('acme/thing', plugin_dirs=['.'], lock_file=sys.argv[1])); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", program, lock], capture_output=True, text=True, check=True).stdout
    assert {"aiohttp", "pysequoia", "anyio"} & set(modules.split()) == {"anyio"}
