"""Handing an app to Terraform, and taking it back."""

import os
import stat
from decimal import Decimal

import pytest

from reactiform import (
    App,
    DeclarationError,
    Group,
    NotDeployedError,
    Options,
    Plaintext,
    Stack,
    UnsafeChangeError,
    Workspace,
    interpolate,
    secret,
    terraform,
    to_json,
)
from reactiform.backends import MemoryBackend
from reactiform.providers import local
from reactiform.terraform import export_terraform, import_terraform
from tests.terraform.migration.support import instances, run, shop, workspace


async def tofu_plan(tofu, ws, app, directory, *flags, status=0):
    """What tofu alone says in the folder `main`."""
    hidden = (await terraform.render(ws, app, directory)).environment
    if not (directory / "main/.terraform").exists():
        run(tofu, "init", cwd=directory / "main")
    environment = os.environ | {name: value.reveal() for name, value in hidden.items()}
    return run(
        tofu, "plan", "-no-color", "-detailed-exitcode", *flags, cwd=directory / "main", status=status, env=environment
    )


async def test_tofu_finds_no_changes_and_the_objects_can_come_back(tofu, plugin, tmp_path):
    providers = [*map(plugin, ("random", "local", "null", "tls")), plugin("random", name="spare one")]
    random, files, null, tls, spare = [await provider.bindings() for provider in providers]
    name = random.Pet("name", Options(create_before_delete=True, protect=True), length=3)
    password = spare.Password("db 1", length=12)
    order = random.Shuffle("order", input=["a<b", "c"])
    big = random.Integer("big", min=2**53 + 1, max=2**53 + 9)
    key = tls.PrivateKey("ca", algorithm="ED25519")
    public = tls.data.PublicKey("ca", private_key_pem=key.private_key_pem)
    request = tls.CertRequest("ca", private_key_pem=key.private_key_pem, subject=[{"common_name": secret("ca.test")}])
    note = files.File("note", filename=str(tmp_path / "note"), content=interpolate("${{x}} {}", password.result))
    triggers = {"token": secret("hunter2"), "key": public.public_key_openssh, "doc": to_json({"a": name.id}), "<": "&"}
    watching = Options(replace_on_changes=["triggers.token", 'triggers["<"]'], depends_on=note)
    worker = null.Resource("worker", watching, triggers=triggers)
    copy = null.Resource("copy", triggers=worker.triggers)
    outputs = {
        "name": name.id,
        "password": password.result,
        "order": order.result,
        "mixed": {"big": big.result, "list": [name.id, 1.5, None], "subject": secret(True), "map": name.keepers},
        "nothing": name.prefix,
    }
    site = Group("site", note, Group("edge", worker, copy))
    app = App("shop", Stack("main", name, password, order, big, key, public, request, site, outputs=outputs))
    ws, directory = workspace(*providers), tmp_path / "folders"
    await ws.deploy(app)
    before = await ws.state(app)

    preview = await export_terraform(ws, app, directory, preview=True)
    assert ((await ws.state(app)).serial, directory.exists()) == (before.serial, False)
    result = await export_terraform(ws, app, directory)

    assert result.exported == preview.exported
    assert result.exported[app.urn(worker)] == "main/null_resource.site__edge__worker"
    assert "hunter2" not in str(result) + repr(result)
    state = directory / "main" / "terraform.tfstate"
    assert stat.S_IMODE(state.stat().st_mode) == 0o600
    [exported] = instances(state)["null_resource.site__edge__worker"]
    assert exported["dependencies"] == ["local_file.site__note", "random_pet.name", "tls_private_key.ca"]
    assert "No changes." in await tofu_plan(tofu, ws, app, directory)
    assert "No changes." in await tofu_plan(tofu, ws, app, directory, "-refresh=false")

    # The engine has let go, and does not make everything a second time.
    after = await ws.state(app)
    assert (after.serial, after.resources) == (before.serial + 1, {})
    assert after.outputs == before.outputs
    with pytest.raises(UnsafeChangeError, match="Terraform"):
        await ws.deploy(app)
    with pytest.raises(NotDeployedError, match="is Terraform's already"):
        await export_terraform(ws, app)

    back = await import_terraform(ws, app, state)
    assert (back.released, back.missing, back.warnings) == ("main", (), ())
    assert not await ws.plan(app, refresh=True)
    await ws.deploy(app)
    now = (await ws.state(app)).resources
    assert {urn: it.outputs for urn, it in now.items()} == {urn: it.outputs for urn, it in before.resources.items()}


async def test_references_between_stacks_plan_no_change(tofu, terragrunt, plugin, tmp_path):
    provider = plugin("random")
    random = await provider.bindings()
    name, password = random.Pet("name"), random.Password("db", length=12)
    order = random.Shuffle("order", input=["<a>", "b"])
    user = random.Shuffle("user", input=order.result, keepers={"name": name.id, "password": password.result})
    outputs = {"own": user.result, "theirs": order.result, "length": name.length}
    app = App("shop", Stack("base", name, password, order), Stack("Top", user, outputs=outputs))
    ws = workspace(provider)
    await ws.deploy(app)

    await export_terraform(ws, app)
    plan = await terraform.plan(ws, app, tmp_path, program=tofu)

    assert not plan, plan.texts
    assert all("No changes." in text for text in plan.texts.values()), plan.texts
    states = sorted(tmp_path.glob("*/terraform.tfstate"), reverse=True)
    assert len([(await import_terraform(ws, app, state)).released for state in states]) == 2
    assert not await ws.plan(app, refresh=True)


async def test_dynamic_values_and_private_data_go_along(tofu, scripted, tmp_path):
    provider = scripted.provider()
    thing = (await provider.bindings()).Thing(
        "one",
        name="one",
        size=Decimal("123456789012345678901234567890.25"),
        anything={"list": ["b", secret("a")], "number": 0.1},
        list_block=[{"key": secret("k")}],
        set_block=[{"key": secret("k")}],
    )
    ws, app = workspace(provider), App("shop", Stack("main", thing, outputs={"rules": thing.map_block}))
    await ws.deploy(app)
    scripted.forget_calls()

    await export_terraform(ws, app, tmp_path / "out")

    assert scripted.calls() == []
    [exported] = instances(tmp_path / "out/main/terraform.tfstate")["scripted_thing.one"]
    assert exported["attributes"]["made"] == {"type": ["set", "string"], "value": ["a", "b"]}
    assert (exported["private"], exported["identity"]) == ("/3BsYW5uZWQ=", {"id": exported["attributes"]["id"]})
    assert "No changes." in await tofu_plan(tofu, ws, app, tmp_path / "out")
    await import_terraform(ws, app, tmp_path / "out/main/terraform.tfstate")
    assert await (await ws.load(app)).get(thing.size) == Decimal("123456789012345678901234567890.25")


async def test_an_edit_that_is_not_deployed_is_still_to_be_made(tofu, plugin, tmp_path):
    provider = plugin("null")
    null, ws = await provider.bindings(), workspace(provider)

    def app(value, *more):
        job = null.Resource("job", Options(replace_on_changes="triggers"), triggers={"value": value})
        return App("shop", Stack("main", job, *more))

    await ws.deploy(app("old"))
    edited_app = app("new", null.Resource("later"))
    [warning] = (await export_terraform(ws, edited_app, tmp_path)).warnings

    assert warning == 'null_resource "later" (stack main) is not deployed, so Terraform creates it.'
    assert "3 to add, 0 to change, 2 to destroy" in await tofu_plan(tofu, ws, edited_app, tmp_path, status=2)


async def test_what_terraform_would_delete_unguarded_is_not_handed_over(pets):
    ws, pet = pets
    await ws.deploy(App("shop", Stack("main", pet("kept", Options(protect=True)), pet("dropped"))))
    with pytest.raises(UnsafeChangeError, match=r"(?s)Deploy the app first.*") as refusal:
        await export_terraform(ws, App("shop", Stack("main", pet("kept"))))
    assert '"dropped" (stack main) is no longer declared' in str(refusal.value)
    assert '"kept" (stack main) has a guard that the program lifts' in str(refusal.value)
    assert len((await ws.state("shop")).resources) == 2


async def test_objects_are_not_handed_to_a_provider_that_looks_elsewhere(plugin):
    backend = MemoryBackend()

    async def program(config):
        provider = plugin("tls", config=config)
        ws = Workspace(backend, providers=[provider], encryption=Plaintext())
        return ws, shop((await provider.bindings()).PrivateKey("ca", algorithm="ED25519"))

    ws, app = await program({})
    await ws.deploy(app)
    ws, app = await program({"proxy": [{"from_env": False}]})
    with pytest.raises(UnsafeChangeError, match="was made under other settings of its provider"):
        await export_terraform(ws, app)
    await ws.deploy(app)
    assert list((await export_terraform(ws, app)).exported) == [app.urn(app.resources[0])]


async def test_what_terraform_alone_would_get_wrong_is_pointed_out(kit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ws, random, files, _ = kit
    app = shop(random.Pet("data", Options(holds_data=True)), files.File("near", filename="out/near", content=""))
    await ws.deploy(app)

    [path] = (await export_terraform(ws, app, preview=True)).warnings

    assert path.startswith('local_file "near" (stack main) has a relative path as its filename.')


@pytest.mark.parametrize("guard", ["protect", "holds_data", "retain_on_delete"])
async def test_tofu_alone_neither_destroys_nor_replaces_what_is_guarded(tofu, kit, tmp_path, guard):
    ws, _, files, _ = kit
    app = shop(files.File("data", Options(**{guard: True}), filename=str(tmp_path / "data"), content="orders"))
    await ws.deploy(app)
    assert (await export_terraform(ws, app, tmp_path / "folders")).warnings == ()

    run(tofu, "init", cwd=(folder := tmp_path / "folders/main"))
    run(tofu, "plan", "-detailed-exitcode", cwd=folder)
    for command in (["destroy"], ["apply", "-replace=local_file.data"]):
        assert "prevent_destroy" in run(tofu, *command, "-auto-approve", "-json", cwd=folder, status=1)
    assert (tmp_path / "data").read_text() == "orders"


async def test_consent_lifts_the_guard_of_exported_data_for_one_run_alone(tofu, kit, tmp_path):
    ws, _, files, _ = kit
    directory = tmp_path / "folders"

    def app(content):
        return shop(files.File("data", Options(holds_data=True), filename=str(tmp_path / "data"), content=content))

    def assert_guarded(content):
        assert "prevent_destroy" in run(tofu, "plan", "-destroy", "-json", cwd=directory / "main", status=1)
        assert (tmp_path / "data").read_text() == content

    await ws.deploy(app("one"))
    await export_terraform(ws, app("one"), directory)
    run(tofu, "init", cwd=directory / "main")
    [refusal] = (await terraform.plan(ws, app("two"), directory, program=tofu)).refusals
    assert "it holds data" in refusal
    assert_guarded("one")
    with pytest.raises(UnsafeChangeError, match="it holds data"):
        await terraform.apply(ws, app("two"), directory, program=tofu, allow_delete=True)
    assert_guarded("one")
    await terraform.apply(ws, app("two"), directory, program=tofu, allow_delete=True, allow_data_loss="data")
    assert_guarded("two")
    await terraform.destroy(ws, app("two"), directory, program=tofu, allow_data_loss="data")
    assert not (tmp_path / "data").exists()


async def test_a_resource_of_a_python_provider_is_not_handed_over(tmp_path):
    ws, app = workspace(), App("shop", Stack("main", local.File("a", path=str(tmp_path / "a"), content="")))
    await ws.deploy(app)
    with pytest.raises(DeclarationError, match="runs in Python"):
        await export_terraform(ws, app)
    assert len((await ws.state(app)).resources) == 1


async def test_another_state_in_the_folder_is_not_overwritten(estate, pets, tmp_path):
    ws, pet = pets
    app = App("shop", Stack("main", pet("one")))
    await ws.deploy(app)
    (tmp_path / "main").mkdir()
    (tmp_path / "main/terraform.tfstate").write_bytes(estate.read_bytes())

    with pytest.raises(UnsafeChangeError, match='a Terraform state for the folder "main" already'):
        await export_terraform(ws, app, tmp_path)

    assert (tmp_path / "main/terraform.tfstate").read_bytes() == estate.read_bytes()
    assert len((await ws.state(app)).resources) == 1
