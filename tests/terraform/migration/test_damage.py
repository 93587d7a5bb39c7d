"""Damaged states of other tools. One that is read loses no object, and gives a program that runs."""

import json

import pytest

from reactiform import ReactiformError, StateError
from reactiform.terraform import declarations, import_terraforge
from reactiform.terraform.folders import statefile
from reactiform.terraform.folders.attributes import sensitive_names
from reactiform.terraform.folders.folder_state import FolderState
from reactiform.terraform.migration.from_terraforge import read_terraforge
from reactiform.terraform.migration.from_terraform import read_terraform
from tests.support.damage import damaged, spliced
from tests.terraform.migration.support import applied, loaded, workspace

RANDOM = 'provider["registry.opentofu.org/hashicorp/random"]'
TERRAFORM = {
    "version": 4,
    "serial": 3,
    "lineage": "one",
    "outputs": {"name": {"value": "a-pet", "type": "string", "sensitive": True}},
    "resources": [
        {
            "mode": "managed",
            "type": "random_pet",
            "name": "name",
            "provider": RANDOM,
            "instances": [
                {"schema_version": 0, "attributes": {"id": "a-pet", "length": 2, "separator": "-"}, "private": "e30="},
                {"schema_version": 0, "attributes": {"id": "old"}, "deposed": "00aa"},
            ],
        },
        {
            "module": 'module.site["e\\"u"].module.edge[0]',
            "mode": "managed",
            "type": "random_pet",
            "name": "host",
            "provider": f"{RANDOM}.spare",
            "instances": [
                {
                    "index_key": key,
                    "status": "tainted",
                    "schema_version": 0,
                    "attributes": {"id": f"{key}-pet", "length": 1, "keepers": {"of": "a-pet"}},
                    "sensitive_attributes": [
                        [{"type": "get_attr", "value": "keepers"}, {"type": "index", "value": {"value": "of"}}]
                    ],
                    "dependencies": ["random_pet.name"],
                }
                for key in "ab"
            ],
        },
    ],
}
STACK = "urn:app:{shop}:stack:{web}"
DISK = f"{STACK}:resource:disk:{{data}}"
TERRAFORGE = {
    "name": "shop",
    "version": 2,
    "stacks": {
        STACK: {
            "name": "web",
            "nodes": {
                DISK: {
                    "tag": "resource",
                    "type": "disk",
                    "provider": "custom:cloud",
                    "input": {"sizeGb": 1.5},
                    "output": {"id": "disk-123456"},
                    "lifecycle": {"retainOnDelete": True},
                },
                f"{STACK}:site:{{eu}}:resource:server:{{web}}": {
                    "tag": "resource",
                    "type": "server",
                    "provider": "custom:cloud",
                    "input": {"diskId": "disk-123456", "env": {"password": "hunter2", "ports": [80]}},
                    "output": {"id": "server-1"},
                    "dependencies": [DISK],
                },
            },
        }
    },
}


def test_a_terraform_state_accounts_for_every_object_or_is_refused(random, rounds, outcomes):
    for _ in rounds(1500):
        data = damaged(random, TERRAFORM)
        try:
            estate = read_terraform(statefile.load(data, "it"), "it")
        except StateError as error:
            assert str(error).startswith("it")  # noqa: PT017
            assert str(error).isprintable()  # noqa: PT017
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        instances = [it for resource in json.loads(data)["resources"] for it in resource["instances"]]
        assert len({*(found.address for found in estate.objects), *estate.unusable}) == len(instances), data
        assert len({(found.kind, found.type, found.groups, found.id) for found in estate.objects}) == len(
            estate.objects
        )


def test_a_folders_state_is_stored_as_it_is_or_refused(random, rounds, outcomes):
    for _ in rounds(1500):
        data = damaged(random, TERRAFORM)
        try:
            state = FolderState.parse(data)
        except StateError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        assert json.loads(state.data) == json.loads(FolderState.parse(state.as_file()).data) == json.loads(data)
        instances = [it for entry in state.resources.values() for it in entry["instances"]]
        assert len(instances) == sum(len(entry["instances"]) for entry in json.loads(data)["resources"])
        assert all(type(name) is str for it in instances for name in sensitive_names(it))


async def test_a_terraforge_state_comes_in_whole_or_is_refused(random, rounds, outcomes, tmp_path, monkeypatch):
    for _ in rounds(150):
        (path := tmp_path / "state").write_bytes(data := damaged(random, TERRAFORGE))
        try:
            written = await declarations(path)
        except ReactiformError:
            outcomes["refused"] += 1
            continue
        outcomes["read"] += 1
        theirs, app = await loaded(written, tmp_path, monkeypatch)
        ws = workspace(*theirs._setup.providers)
        result = await import_terraforge(ws, app, path)
        nodes = [urn for stack in json.loads(data)["stacks"].values() for urn in stack["nodes"]]
        assert sorted([*result.imported, *written.undeclared]) == sorted(nodes), data
        assert len((await ws.state(app)).resources) == len(result.imported)


async def written_for(tmp_path, urn, **fields):
    node = TERRAFORGE["stacks"][STACK]["nodes"][DISK] | fields
    (tmp_path / "state").write_text(json.dumps(TERRAFORGE | {"stacks": {STACK: {"name": "web", "nodes": {urn: node}}}}))
    return await declarations(tmp_path / "state")


async def test_a_mapping_with_a_secret_both_as_a_key_and_as_a_value_comes_from_the_environment(tmp_path):
    written = await written_for(tmp_path, DISK, input={"env": {"password": "hunter2", "hunter2": "x"}})
    assert "hunter2" not in written.source
    assert [json.loads(it.reveal()) for it in written.secrets.values()] == [{"password": "hunter2", "hunter2": "x"}]


async def test_an_object_whose_name_is_too_long_for_a_declaration_is_named_as_left_out(tmp_path):
    written = await written_for(tmp_path, urn := DISK.replace("{data}", "{" + "x" * 1001 + "}"))
    assert "over 1000 characters" in written.undeclared[urn]


def test_any_keys_that_tofu_spells_in_an_address_are_read_back(offline, tofu, tmp_path, random):
    pieces = [*'"\\[].$%{} \n\t\r\x01\x7f\x85é東\u202e😀\U000e0001', "${", "$${", "%{", "\\u0041", "module.a"]
    keys = sorted({spliced(random, pieces, 4) for _ in range(40)})
    (tmp_path / "keys").write_text(json.dumps(keys))
    main = 'module "m" {\n source = "./m"\n for_each = toset(jsondecode(file("keys")))\n key = each.key\n}'
    inner = 'variable "key" {}\nresource "terraform_data" "it" { input = var.key }'
    state = applied(tofu, tmp_path, {"main.tf": main, "m/main.tf": inner})
    found = read_terraform(statefile.load(state.read_bytes(), "it"), "it").objects
    assert {it.attributes["input"]: it.groups for it in found} == {key: (f"m-{key}",) for key in keys}


@pytest.mark.parametrize("piece", [":{", ":resource:disk:{", ":disk:{", ":a:{b}", "}:"])
def test_a_very_long_urn_of_terraforges_is_refused(piece):
    """A pattern that backtracks would outlast the test's time limit."""
    node = TERRAFORGE["stacks"][STACK]["nodes"][DISK]
    urn = STACK + piece * 100_000 + (":resource:disk:{a}" if "disk" not in piece else "")
    with pytest.raises(StateError, match=r"no URN in its stack|more than 100 deep"):
        read_terraforge(TERRAFORGE | {"stacks": {STACK: {"name": "web", "nodes": {urn: node}}}}, "it")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"resources": [1], "resources": []}', 'names "resources" twice'),
        ('{"a": 1e999999999}', "thousands of digits"),
        ('{"a": ' + "9" * 5000 + "}", "thousands of digits"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=["twice", "exponent", "digits", "depth"],
)
def test_json_that_would_be_misread_or_take_for_ever_is_refused(text, cause):
    with pytest.raises(StateError, match=cause):
        statefile.load(text.encode(), "it")
