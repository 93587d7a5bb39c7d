"""Which provider a module's resource gets, and what of its settings is recorded."""

import pytest

from reactiform import (
    App,
    CustomProvider,
    DeclarationError,
    Limit,
    Options,
    Plaintext,
    ReactiformError,
    Stack,
    Workspace,
)
from reactiform.backends import MemoryBackend
from reactiform.contracts.provider import Request
from reactiform.dispatch.connection import Connection
from reactiform.system.limits import Queue
from reactiform.terraform import Module
from tests.support.scripted import SOURCE, Scripted
from tests.support.world import Box
from tests.terraform.modules.twins import shop, workspace

NEEDS = f'terraform {{\nrequired_providers {{\nscripted = {{ source = "{SOURCE}", version = "1.0.0" }}\n}}\n}}\n'
THING = NEEDS + 'resource "scripted_thing" "it" { name = "x" }\noutput "zone" { value = scripted_thing.it.zone }\n'


@pytest.fixture(scope="module")
def scripted(offline, tmp_path_factory):
    installed = Scripted(tmp_path_factory.mktemp("scripted"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCRIPTED_HOME", str(installed.home))
        patch.setenv("REACTIFORM_PLUGIN_DIRS", str(installed.plugins))
        yield installed


async def test_a_provider_that_is_passed_comes_before_the_option_and_that_before_the_workspace(scripted, folder):
    source = folder(THING)
    a, b, c = (scripted.provider(name=name) for name in "abc")
    passed, inherits, plain = (
        Module("p", source=source, providers=[a]),
        Module("i", source=source),
        Module("w", source=source),
    )
    app = App("shop", Stack("one", passed, inherits, options=Options(provider=b)), Stack("two", plain))
    assert sorted((it.urn, it.provider) for it in (await workspace(c).plan(app)).changes) == [
        (f"{app.urn(it)}:resource:scripted_thing:{{it}}", name)
        for it, name in ((inherits, "b"), (passed, "a"), (plain, "c"))
    ]


async def test_a_limit_on_a_plugins_source_holds_for_the_providers_that_modules_make(scripted, folder, monkeypatch):
    most, start = [0], Queue.start
    monkeypatch.setattr(Queue, "start", lambda it, place: (most.append(it._in_flight), start(it, place)))
    sources = folder(THING, "plain"), folder(THING + 'provider "scripted" { zone = "z" }', "configured")
    for source in sources:
        del most[1:]
        ws = Workspace(MemoryBackend(), limits={SOURCE: Limit(concurrency=1)})
        await ws.plan(shop(Module("a", source=source), Module("b", source=source)))
        assert (max(most), len(most) > 3) == (1, True)


async def test_the_provisioner_of_a_delete_holds_no_place_of_a_limit(scripted, folder, monkeypatch):
    async def call(connection, operation, method, request, *rest):
        if operation == "delete" and request is Request:
            held.append(limit._queue._in_flight)
        return await real(connection, operation, method, request, *rest)

    held, real, limit = [], Connection.call, Limit(concurrency=1)
    monkeypatch.setattr(Connection, "call", call)
    block = 'resource "scripted_thing" "it" {\nname = "x"\nprovisioner "local-exec" {\nwhen = destroy\ncommand = "true"'
    app = shop(Module("it", source=folder(NEEDS + block + "\n}\n}\n")))
    ws = Workspace(MemoryBackend(), providers=[scripted.provider()], limits={SOURCE: limit}, encryption=Plaintext())
    await ws.deploy(app)
    await ws.destroy(app)
    assert (held, len((await ws.state(app)).resources)) == ([0], 0)


async def test_no_provider_is_guessed_where_it_could_be_the_wrong_one(scripted, folder):
    app = shop(Module("it", source=folder(THING)))
    for providers in [CustomProvider("scripted")], [scripted.provider(name=name) for name in "ab"]:
        with pytest.raises(DeclarationError, match=r'it needs a provider .* Pass providers={"scripted": '):
            await workspace(*providers).plan(app)
    with pytest.raises(DeclarationError, match=r"main.tf:3: This needs .* 1.0.0, but provider .* is 2.0.0"):
        await workspace(scripted.provider(2)).plan(app)
    with pytest.raises(DeclarationError, match="it configures scripted itself"):
        await workspace().plan(
            shop(
                Module(
                    "it", source=folder(THING + 'provider "scripted" { zone = "z" }'), providers=[scripted.provider()]
                )
            )
        )


async def test_aliases_and_instances_of_provider_blocks_reach_called_modules(world, scripted, folder):
    folder(THING, "thing")
    text = (
        NEEDS.replace('version = "1.0.0"', 'version = "1.0.0", configuration_aliases = [scripted.given]')
        + """
variable "zone" {}
locals { zones = toset(["north", "south"]) }
provider "scripted" {
  zone  = var.zone
  token = "a-token-in-a-file"
}
provider "scripted" {
  alias    = "by_zone"
  for_each = local.zones
  zone     = each.value
}
module "inherits" { source = "../thing" }
module "given" {
  source    = "../thing"
  providers = { scripted = scripted.given }
}
module "each" {
  source    = "../thing"
  for_each  = setintersection(local.zones, ["south"])
  providers = { scripted = scripted.by_zone[each.key] }
}
output "zones" { value = [module.inherits.zone, module.given.zone, module.each["south"].zone] }
"""
    )
    box, given = Box("box", name="n", content="late"), scripted.provider(name="mine", config={"zone": "given"})
    module = Module("it", source=folder(text), inputs={"zone": box.echo}, providers={"scripted.given": given})
    ws, app = world.workspace(), shop(box, module)
    await ws.deploy(app)
    assert await module.outputs["zones"] == ["<late>", "given", "south"]
    names = {it.provider for it in (await ws.state(app)).resources.values()}
    assert names == {"cloud", "mine", "main/it/scripted", 'main/it/scripted.by_zone["south"]'}
    assert not await ws.plan(app)
    assert not world.files_with("a-token-in-a-file")
    await ws.destroy(app)
    assert not (await ws.state(app)).resources


async def test_blocks_functions_and_ephemeral_values(world, scripted, folder):
    text = (
        NEEDS
        + """
variable "ports" { type = map(list(number)) }
ephemeral "scripted_ticket" "it" {}
locals { both = { code = ephemeral.scripted_ticket.it.code, name = provider::scripted::pick(1, "no", "picked") } }
resource "scripted_thing" "it" {
  name     = local.both.name
  password = local.both.code
  zone     = null
  locks    = [{ key = "k", code = local.both.code }]
  dynamic "list_block" {
    for_each = var.ports
    iterator = rule
    content {
      key    = rule.key
      ports  = rule.value
      serial = null
    }
  }
  map_block "label" { key = try(provider::scripted::pick(5, "x"), "fallback") }
}
output "it" {
  value = [scripted_thing.it.name, scripted_thing.it.list_block[*].ports, scripted_thing.it.map_block.label.key]
}
"""
    )
    module = Module("it", source=folder(text), inputs={"ports": {"a": [2, 1, 2], "b": []}})
    ws, app = world.workspace(encryption=Plaintext()), shop(module)
    scripted.forget_calls()
    await ws.deploy(app)
    assert await module.outputs["it"] == ["picked", [[1, 2], []], "fallback"]
    assert (scripted.calls().count("open"), scripted.calls().count("close")) == (1, 1)
    assert not world.files_with("code-")
    assert not await ws.plan(app)
    folder(text.replace("local.both.name", "local.both.code"))
    with pytest.raises(DeclarationError, match='"name" is recorded, so it cannot take an ephemeral value'):
        await ws.plan(app)


async def test_an_ephemeral_future_goes_through_an_ephemeral_variable_alone(world, scripted, folder):
    text = """
variable "code" {
  ephemeral = true
  validation {
    condition     = startswith(var.code, "code-")
    error_message = "It is no code."
  }
}
resource "scripted_thing" "it" {
  name     = "x"
  password = var.code
}
ephemeral "scripted_ticket" "later" {
  count      = 1
  depends_on = [scripted_thing.it]
}
resource "terraform_data" "uses" {
  provisioner "local-exec" { command = "test -n ${ephemeral.scripted_ticket.later[0].code}" }
}
"""
    provider = scripted.provider()
    ticket = (await provider.bindings()).ephemeral.Ticket("ticket")
    ws = world.workspace(providers=[provider], encryption=Plaintext())
    app = shop(Module("it", source=folder(NEEDS + text), inputs={"code": ticket.code}))
    scripted.forget_calls()
    await ws.plan(app)
    assert scripted.calls().count("open") == 1
    await ws.deploy(app)
    assert (scripted.calls().count("open"), world.files_with("code-")) == (3, [])
    folder(NEEDS + text.replace("ephemeral = true", ""))
    with pytest.raises(DeclarationError, match="it must have ephemeral = true"):
        await ws.plan(app)


async def test_what_a_plugin_refuses_shows_its_block(scripted, folder):
    source = folder(THING.replace('name = "x"', '\nname = "x"\nact = "by hand"\n'))
    with pytest.raises(ReactiformError, match=r'(?s)Nobody may declare that.*main.tf:6: .*resource "scripted_thing"'):
        await workspace().plan(shop(Module("it", source=source)))
