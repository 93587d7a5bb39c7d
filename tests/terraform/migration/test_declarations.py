"""The program that is written from a state."""

import ast
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reactiform import StateError
from reactiform.terraform import declarations, import_terraform
from reactiform.terraform.migration.program.syntax import Text, dict_of, statement
from tests.terraform.migration.support import applied, assert_tidy, edited, instances, loaded, required


def arguments(source):
    """By variable, the keywords of its declaration and of its options, as text."""
    found = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call):
            calls = [node.value, *(it for it in node.value.args if isinstance(it, ast.Call))]
            found[node.targets[0].id] = {it.arg: ast.unparse(it.value) for call in calls for it in call.keywords}
    return found


async def test_the_program_takes_every_object_and_plans_nothing(estate, tmp_path, monkeypatch):
    written = await declarations(estate, name="shop")
    ws, app = await loaded(written, tmp_path, monkeypatch)

    result = await import_terraform(ws, app, estate)

    assert list(written.undeclared) == list(result.unmatched) == ["terraform_data.marker"]
    assert (len(result.imported), result.missing, result.warnings) == (17, (), ())
    assert not await ws.plan(app, refresh=True)
    outputs = (await ws.load(app)).outputs["main"]
    assert outputs["password"].reveal() == json.loads(estate.read_bytes())["outputs"]["password"]["value"]
    assert_tidy(written.source, tmp_path)


async def test_it_reads_like_a_persons(estate):
    source = (await declarations(estate, name="shop")).source
    found = arguments(source)

    assert found["db"] == {"length": "20", "special": "False"}
    assert found["note_a"]["content"] == "interpolate('{{a}} of {}\\n', name.id)"
    assert found["ca_public_key"] == {"private_key_pem": "ca_private_key.private_key_pem"}
    assert found["site_us_pet"] == {"prefix": "name.id"}
    assert found["site_us_edge_0_resource"] == {"triggers": "{'host': site_us_pet.id}"}
    assert "'policy': to_json({'Name': name.id, 'Ports': [80, 443]})" in found["last"]["triggers"]
    assert "'key': ca_public_key.public_key_openssh, 'suffix': suffix.hex" in found["worker_0"]["triggers"]
    waits = {name: it["depends_on"] for name, it in found.items() if "depends_on" in it}
    assert waits == {"last": "all_worker", "dsn": "db"}
    assert "all_worker = [worker_0, worker_1]" in source
    assert "suffix = random_spare.Id(" in source
    assert 'outputs={"name": name.id, "password": db.result}' in source


async def test_no_secret_is_written_into_it(estate, tmp_path):
    password = instances(estate)["random_password.db"][0]["attributes"]["result"]
    suffix = instances(estate)["random_id.suffix"][0]["attributes"]["hex"]

    def leak(state):
        """As nonsensitive() would."""
        for resource in state["resources"]:
            if resource["name"] == "this" and resource["type"] == "null_resource":
                resource["instances"][0]["attributes"]["triggers"] = {"url": f"//x:{password}@y"}
            if resource["name"] == "worker":
                for instance in resource["instances"]:
                    triggers = instance["attributes"]["triggers"]
                    triggers["token"] = token = f"hunter2-{triggers['suffix']}"
                    triggers["copy"] = f"<{token}>"
            if resource["name"] == "last":
                resource["instances"][0]["attributes"]["triggers"] = {password: "as a key"}

    written = await declarations(edited(estate, tmp_path, leak))

    for hidden in (password, "hunter2", "PRIVATE KEY", "postgres://"):
        assert hidden not in written.source + repr(written)
    assert {name: value.reveal() for name, value in written.secrets.items()} == {
        "DSN_CONTENT": f"postgres://admin:{password}@db",
        "WORKER_0_TRIGGERS_TOKEN": f"hunter2-{suffix}",
        "WORKER_0_TRIGGERS_COPY": f"<hunter2-{suffix}>",
        "SITE_EU_EDGE_0_RESOURCE_TRIGGERS_URL": f"//x:{password}@y",
        "LAST_TRIGGERS": f'{{"{password}":"as a key"}}',
    }
    assert "- DSN_CONTENT: local_sensitive_file.dsn, content" in written.source


async def test_a_value_that_is_named_like_a_secret_is_kept_out_though_terraform_had_no_mark(estate, tmp_path):
    def unmarked(state):
        state["resources"] = [it for it in state["resources"] if it["name"] == "name"]
        state["resources"][0]["instances"][0]["attributes"]["keepers"] = {"DB_PASSWORD": "from-tfvars", "user": "me"}
        state["outputs"] = {}

    written = await declarations(edited(estate, tmp_path, unmarked))

    assert "from-tfvars" not in written.source
    assert [it.reveal() for it in written.secrets.values()] == ["from-tfvars"]


async def test_providers_as_terraform_0_12_and_0_13_name_them(estate, tmp_path, monkeypatch):
    addresses = {
        "name": "provider.random",
        "suffix": "provider.random.west",
        "db": "module.west.provider.random",
        "big": 'provider["registry.terraform.io/-/random"].east',
    }

    def old(state):
        state["resources"] = [
            it | {"provider": addresses[it["name"]]} for it in state["resources"] if it["name"] in addresses
        ]

    state = edited(estate, tmp_path, old)
    ws, app = await loaded(await declarations(state), tmp_path, monkeypatch)
    assert (await import_terraform(ws, app, state)).warnings == ()
    records = (await ws.state(app)).resources.values()
    assert {it.type: it.provider for it in records} == {
        "random_pet": "random",
        "random_id": "random_west_2",
        "random_password": "random_west",
        "random_integer": "random_east",
    }


AWKWARD = r"""
resource "random_pet" "class" {}
resource "random_pet" "app" { prefix = random_pet.class.id }
resource "random_pet" "_1" {}
resource "random_pet" "each-0" {}
resource "random_pet" "each" { count = 1 }
resource "random_shuffle" "order" { input = ["first", "second"] }
resource "random_integer" "port" {
  min = 1024
  max = 65535
}
resource "random_shuffle" "again" {
  input        = random_shuffle.order.result
  result_count = 1
  keepers      = { head = random_shuffle.order.result[0], json = "{\"b\": 1}", port = random_integer.port.result }
}
locals { keys = ["", "a b", "a-b", "日本語", "\"\"\"\n$${x}\\", "x].module.y[0"] }
provider "random" {}
provider "random" { alias = "by_a-b" }
provider "random" {
  alias    = "by"
  for_each = toset(local.keys)
}
resource "random_pet" "aliased" { provider = random.by_a-b }
module "odd" {
  source    = "./odd"
  for_each  = toset([for key in local.keys : key])
  providers = { random = random.by[each.key] }
}
"""


async def test_awkward_names_and_keys_stay_apart_and_stay_text(tofu, tmp_path, monkeypatch):
    inner = 'resource "random_pet" "for" { keepers = { token = sensitive("x-${path.module}") } }'
    files = {"main.tf": required("random") + AWKWARD, "odd/main.tf": required("random") + inner}
    state = applied(tofu, tmp_path, files)

    written = await declarations(state)
    ws, app = await loaded(written, tmp_path, monkeypatch)
    result = await import_terraform(ws, app, state)

    assert (app.name, len(result.imported), result.unmatched, result.warnings) == (tmp_path.name, 15, {}, ())
    # Each configuration of the provider stays one of its own, as it may stand for another account.
    assert len({record.provider for record in (await ws.state(app)).resources.values()}) == 8
    assert 'module.odd["\\"\\"\\"\\n${x}\\\\"].random_pet.for' in result.imported
    assert not await ws.plan(app, refresh=True)
    again = arguments(written.source)["again"]
    assert again["input"] == "order.result"
    assert again["keepers"] == "{'head': order.result[0], 'json': '{\"b\": 1}', 'port': port.id}"
    assert_tidy(written.source, tmp_path)


async def test_a_state_with_nothing_in_it_gives_an_empty_app(estate, tmp_path, monkeypatch):
    written = await declarations(edited(estate, tmp_path, lambda state: state.update(resources=[], outputs={})))
    assert (await loaded(written, tmp_path, monkeypatch))[1].resources == ()
    assert_tidy(written.source, tmp_path)


async def test_dependencies_in_a_cycle_are_named(estate, tmp_path):
    def loop(state):
        [name] = [it for it in state["resources"] if it["name"] == "name"]
        name["instances"][0]["dependencies"] = ["null_resource.last"]

    with pytest.raises(StateError, match=r"form a cycle, among .*null_resource\.last"):
        await declarations(edited(estate, tmp_path, loop))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text(), st.lists(st.text() | st.sampled_from(['"', "'", "\\", "\n", "word " * 30])).map("".join))
def test_any_text_reads_back_as_it_was(key, text):
    source = "\n".join(statement("", dict_of([(key, Text(text))])))
    assert ast.literal_eval(source) == {key: text}
    assert source.replace("\n", "").isprintable()
