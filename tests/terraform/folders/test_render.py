import functools
import json
import os
import random
import re
import sys

import pytest

from reactiform import (
    App,
    DeclarationError,
    Group,
    Input,
    Options,
    Resource,
    Stack,
    StateError,
    Workspace,
    combine,
    interpolate,
    read_file,
    required,
    secret,
    stack_output,
    terraform,
    to_json,
)
from reactiform.providers import local
from tests.terraform.folders.support import shop, state

MAIN = """\
terraform {
  required_providers {
    random = {
      source  = "registry.terraform.io/hashicorp/random"
      version = "VERSION"
    }
  }
}

provider "random" {
  alias = "other"
}

resource "random_pet" "site__name" {
  provider = random.other

  prefix = "${var.base__random_id__id__hex}-web"
  keepers = {
    token = var.web__random_pet__site__name__keepers__token
    config = jsonencode({
      zone = var.base__random_shuffle__zones__result__0
      port = 80
    })
  }

  lifecycle {
    create_before_destroy = true
    prevent_destroy       = true
    ignore_changes        = [keepers["config"]]
  }
}

import {
  to = random_pet.site__name
  id = "a-$${pet}"
}

moved {
  from = random_pet.site__old
  to   = random_pet.site__name
}
"""

DEPENDENCY = """\
dependency "base" {
  config_path = "../base"

  mock_outputs_allowed_terraform_commands = ["init", "validate", "plan", "show"]
  mock_outputs_merge_strategy_with_state  = "shallow"
  mock_outputs = {
    random_id__id__hex               = "mock-hex"
    random_shuffle__zones__result__0 = "mock-result"
  }
}

inputs = {
  base__random_id__id__hex               = dependency.base.outputs.random_id__id__hex
  base__random_shuffle__zones__result__0 = dependency.base.outputs.random_shuffle__zones__result__0
}
"""


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_the_files_read_as_if_written_by_hand(place):
    random_, other = place.kit.random, place.kit.provider("random", name="other")
    id, zones = random_.Id("id", byte_length=2), random_.Shuffle("zones", input=["a", "b"])
    options = Options(
        provider=other,
        protect=True,
        create_before_delete=True,
        ignore_changes="keepers.config",
        import_id="a-${pet}",
        moved_from="old",
    )
    keepers = {"token": secret("hunter2"), "config": to_json({"zone": zones.result[0], "port": 80})}
    name = random_.Pet("name", options, prefix=interpolate("{}-web", id.hex), keepers=keepers)
    done = await place.render(App("shop", Stack("web", Group("site", name)), Stack("base", id, zones)))
    assert list(done.folders.items()) == [("base", place.dir / "base"), ("web", place.dir / "web")]
    assert sorted(os.listdir(place.dir / "web")) == ["main.tf", "outputs.tf", "terragrunt.hcl", "variables.tf"]
    assert place.body("web/main.tf") == MAIN.replace("VERSION", (await other._find()).version)
    assert place.text("web/terragrunt.hcl").endswith(DEPENDENCY)
    assert {name: it.reveal() for name, it in done.environment.items()} == {
        "TF_VAR_web__random_pet__site__name__keepers__token": "hunter2"
    }


async def test_terragrunt_plans_everything_before_the_first_apply_and_then_applies_it(place):
    kit = place.kit
    pet, zones = kit.random.Pet("pet"), kit.random.Shuffle("zones", input=["${a}", "%{b}"])
    word = kit.random.Password("word", length=8)
    note = place.file("note", content=to_json([pet.id, zones.result, pet.length]))
    last = place.file("last", content=interpolate("{} {} {}", note.id, word.result, secret("hunter2")))
    middle = Stack("The Middle", note)
    app = App("shop", Stack("base", pet, zones, word), middle, Stack("top", last), Stack("idle", depends_on=middle))
    done = await place.render(app)
    place.check_format()
    place.by_hand("terragrunt", "hcl", "fmt", "--check")
    assert place.by_hand("terragrunt", "run", "--all", "validate", secrets=done.environment).count("is valid") == 4
    assert "mock-id" in place.by_hand("terragrunt", "run", "--all", "plan", secrets=done.environment)
    assert "base" in place.by_hand("terragrunt", "apply", "-auto-approve", folder=done.folders["The Middle"], status=1)
    assert place.made == []
    place.by_hand("terragrunt", "run", "--all", "apply", secrets=done.environment)
    name, shuffled, length = json.loads((place.things / "note").read_text())
    assert (sorted(shuffled), length) == (["${a}", "%{b}"], 2)
    assert name == json.loads(place.text("base/terraform.tfstate"))["outputs"]["random_pet__pet__id"]["value"]
    assert re.fullmatch(r"[0-9a-f]{40} .{8} hunter2", (place.things / "last").read_text())


async def test_no_secret_or_credential_is_written(place):
    login = [{"url": "http://127.0.0.1:9", "username": "hush-user", "password": "hush-password"}]
    providers = [
        place.kit.provider("tls", name="a", credentials={"proxy": login}),
        place.kit.provider("tls", name="b", config={"proxy": [{"url": secret("http://127.0.0.1:9/hush")}]}),
    ]
    keys = [place.kit.tls.PrivateKey(it.name, Options(provider=it), algorithm="ED25519") for it in providers]
    pet = place.kit.random.Pet("pet", prefix=secret("hush-prefix"), keepers=secret({"hush-key": keys[0].id}))
    file = place.kit.local.SensitiveFile("file", filename="f", content=secret("hush").pipe(str.upper))
    reader = Stack("reader", outputs={"prefix": pet.prefix, "json": to_json({"a": secret("hush"), "b": pet.id})})
    done = await place.render(App("shop", Stack("main", keys, pet, file), reader))
    assert [name for name, data in files(place.dir).items() if b"hush" in data.lower()] == []
    assert "hush" not in repr(done)
    assert place.text("main/variables.tf").count("ephemeral   = true") == 3
    assert place.text("reader/outputs.tf").count("sensitive = true") == 2


async def test_what_only_the_schema_calls_sensitive_is_not_written_either(place):
    class Careless(Resource, type="local_sensitive_file", provider="local"):
        filename: Input[str] = required()
        content: Input[str] = required()

    async def fetched():
        return {"proxy": [{"url": "http://127.0.0.1:9", "username": "me", "password": "hush"}]}

    def key(**keywords):
        provider = place.kit.provider("tls", name="t", **keywords)
        return place.kit.tls.PrivateKey("key", Options(provider=provider), algorithm="ED25519")

    file = Careless("file", Options(replace_on_changes="content"), filename="f", content="hush")
    done = await place.render(shop(file, key(credentials=fetched)))
    assert [name for name, data in files(place.dir).items() if b"hush" in data] == []
    assert [it.reveal() for it in done.environment.values()].count("hush") == 2
    with pytest.raises(DeclarationError, match=r"field proxy\[0\].password: is sensitive"):
        await place.render(shop(key(config=await fetched())))


async def test_rendering_again_touches_nothing_and_the_order_of_stacks_changes_nothing(place, tmp_path):
    pets = [place.kit.random.Pet("pet")]
    for _ in range(6):
        pets.append(place.kit.random.Pet("pet", keepers={str(n): it.id for n, it in enumerate(pets)}))
    stacks = [Stack(f"s{number}", pet) for number, pet in enumerate(pets)]
    await place.render(App("shop", stacks))
    before = {path: path.stat().st_mtime_ns for path in place.dir.rglob("*") if path.is_file()}
    await place.render(App("shop", stacks))
    assert {path: path.stat().st_mtime_ns for path in before} == before
    random.Random(1).shuffle(stacks)
    await terraform.render(place.ws, App("shop", stacks), tmp_path / "again")
    assert files(tmp_path / "again") == files(place.dir)


async def test_functions_of_constants_and_other_apps_outputs_are_worked_out_while_rendering(place, tmp_path):
    (tmp_path / "name").write_text("from-a-file")
    await place.ws.deploy(App("other", Stack("main", outputs={"zone": "north"})))
    keepers = {"zone": stack_output("other", "main", "zone").pipe(str.upper)}
    await place.render(shop(place.kit.random.Pet("pet", prefix=read_file(tmp_path / "name"), keepers=keepers)))
    assert 'prefix = "from-a-file"\n  keepers = {\n    zone = "NORTH"\n' in place.text("main/main.tf")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda pet: pet.id.pipe(str.upper), r"passes a value of Pet\('pet'\) to the Python function upper"),
        (lambda pet: interpolate("{:>9}", pet.id), 'with the format "{:>9}"'),
        (lambda pet: interpolate("{}", pet.keepers), "interpolates a list or a mapping"),
        (lambda pet: interpolate("{}{}", pet.id, ["a"]), "interpolates bytes, a list or a mapping"),
        (lambda pet: interpolate("{}{}", pet.id, secret(b"a")), "interpolates bytes, a list or a mapping"),
        (lambda pet: pet.id[::2], "a slice with a step"),
        (lambda pet: pet.length[0], "an item of a number"),
        (lambda pet: to_json([pet.id, b"x"]), "holds bytes"),
        (lambda pet: to_json(functools.reduce(lambda it, _: combine(it, it), range(60), pet.id)), "(large|MiB)"),
        (lambda pet: to_json(functools.reduce(lambda it, _: combine(it), range(3000), pet.id)), "deep"),
        (lambda pet: b"x", "must be a string, not a bytes"),
    ],
)
async def test_what_terraform_cannot_express_names_the_field(place, make, message):
    pet = place.kit.random.Pet("pet")
    with pytest.raises(DeclarationError, match=rf'Pet "user" \(stack main\), field keepers.a: .*{message}'):
        await place.render(shop(pet, place.kit.random.Pet("user", keepers={"a": make(pet)})))
    assert files(place.dir) == {}


async def test_a_value_that_does_not_fit_the_schema_gives_no_key_of_a_secret_away(place):
    pet = place.kit.random.Pet("pet")
    for keepers, path in (
        ({"plain": []}, r"keepers\.plain"),
        (secret({"hush": []}), "keepers"),
        (secret({"hush": [pet.id]}), "keepers"),
    ):
        with pytest.raises(DeclarationError, match=f"field {path}: must be a string") as caught:
            await place.render(shop(pet, place.kit.random.Pet("user", keepers=keepers)))
        assert "hush" not in str(caught.value)


async def test_a_pipe_in_an_output_or_in_a_providers_config_is_named_too(place):
    pet = place.kit.random.Pet("pet")
    with pytest.raises(DeclarationError, match=r'Stack "main", output "loud".*Python function upper'):
        await place.render(shop(pet, loud=pet.id.pipe(str.upper)))
    provider = place.kit.provider("tls", name="t", config={"proxy": [{"url": pet.id.pipe(str.upper)}]})
    with pytest.raises(DeclarationError, match=r'provider "t", field proxy\[0\].url: .*Python function upper'):
        await place.render(shop(pet, place.kit.tls.PrivateKey("key", Options(provider=provider), algorithm="RSA")))


async def test_a_resource_of_a_native_provider_is_refused(place):
    with pytest.raises(DeclarationError, match=r'File "page" \(stack main\), option provider: .* runs in Python'):
        await place.render(shop(local.File("page", path="a", content="b")))


async def test_a_cycle_between_folders_names_its_links(place):
    pet = place.kit.random.Pet
    first = pet("first")
    second = pet("second", prefix=first.id)
    app = App("shop", Stack("a", first, pet("third", Options(depends_on=second))), Stack("b", second))
    with pytest.raises(DeclarationError, match="cycle, a -> b -> a") as caught:
        await place.render(app)
    assert '"third" (stack a) waits for random_pet "second" (stack b)' in str(caught.value)
    assert 'Pet "second" (stack b), field prefix reads random_pet.first.id' in str(caught.value)


@pytest.mark.parametrize("name", ["main/outputs.tf", ".gitignore", "reactiform.json"])
async def test_a_file_of_somebody_elses_stops_the_rendering(place, name):
    (place.dir / "main").mkdir(parents=True)
    (place.dir / name).write_text("mine")
    with pytest.raises((DeclarationError, StateError), match=name):
        await place.render(shop(place.kit.random.Pet("pet")))
    assert files(place.dir) == {name: b"mine"}


async def test_its_own_files_are_known_after_an_editor_has_saved_them(place):
    await place.render(shop())
    for name, data in files(place.dir).items():
        (place.dir / name).write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"))
    await place.render(shop(place.kit.random.Pet("pet")))
    assert '"random_pet" "pet"' in place.text("main/main.tf")


async def test_a_directory_belongs_to_one_app_and_one_version(place):
    await place.render(shop())
    with pytest.raises(DeclarationError, match='holds the folders of app "shop"'):
        await place.render(App("other"))
    (place.dir / "reactiform.json").write_text('{"version": 2, "app": "shop", "new": 1}')
    with pytest.raises(StateError, match=r"has version 2.*Upgrade"):
        await place.render(shop())
    (place.dir / "reactiform.json").write_text('{"version": 1, "app": "shop", "folders": {"..": {"stack": "x"}}}')
    with pytest.raises(StateError, match="is not a folder's name"):
        await place.render(shop())


async def test_a_removed_stack_is_emptied_until_it_is_destroyed(place):
    west = place.kit.provider("tls", name="west", config={"proxy": [{"url": "http://127.0.0.1:9"}]})
    await place.render(shop(place.kit.tls.PrivateKey("key", Options(provider=west), algorithm="ED25519")))
    (place.dir / "main" / "notes.txt").write_text("mine")
    assert (await place.render(App("shop"))).emptied == ("main",)
    orphan = state("key").replace(b"random_pet", b"tls_private_key").replace(b'random\\"]', b'tls\\"].west')
    (place.dir / "main" / "terraform.tfstate").write_bytes(orphan)
    place.ws = Workspace(place.backend)
    await place.render(App("shop"))
    assert "resource " not in place.text("main/main.tf")
    assert 'provider "tls" {\n  alias = "west"\n\n  proxy {\n    url = "http://127.0.0.1:9"\n' in place.text(
        "main/main.tf"
    )
    (place.dir / "main" / "terraform.tfstate").write_bytes(state(serial=2))
    assert (await place.render(App("shop"))).folders == {}
    assert sorted(os.listdir(place.dir / "main")) == ["notes.txt", "terraform.tfstate"]


async def test_work_and_text_grow_in_step_with_the_app(place, tmp_path):
    async def cost(size):
        pet = place.kit.random.Pet
        chain = [pet("p")]
        for number in range(size):
            chain.append(pet(f"p{number}", prefix=chain[-1].id, keepers={"a": secret(str(number))}))
        first = Group("first", chain)
        second = Group(
            "second",
            [pet(f"q{n}", Options(moved_from=f"o{n}")) for n in range(size)],
            options=Options(depends_on=first),
        )
        readers = Group("readers", [pet(f"r{n}", prefix=it.id) for n, it in enumerate(chain)], chain=True)
        app, calls = App("shop", Stack("a", first, second), Stack("b", readers)), [0]

        def count(*_):
            calls[0] += 1

        sys.setprofile(count)
        try:
            await terraform.render(place.ws, app, tmp_path / str(size))
        finally:
            sys.setprofile(None)
        return calls[0], sum(map(len, files(tmp_path / str(size)).values()))

    await cost(1)
    small, large = await cost(40), await cost(400)
    assert 5 < large[0] / small[0] < 11
    assert 5 < large[1] / small[1] < 11
