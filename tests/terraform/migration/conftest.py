import pytest

from reactiform.providers.terraform import TerraformProvider
from tests.support.damage_fixtures import outcomes, random, rounds  # noqa: F401
from tests.support.scripted import Scripted
from tests.terraform.migration.support import applied, required, workspace

ESTATE = r"""
provider "random" {}
provider "random" { alias = "spare" }

variable "token" {
  default   = "hunter2-token"
  sensitive = true
}

resource "random_pet" "name" { length = 3 }
resource "random_id" "suffix" {
  provider    = random.spare
  byte_length = 8
}
resource "random_password" "db" {
  length  = 20
  special = false
}
resource "random_integer" "big" {
  min = 9007199254740993
  max = 9007199254740999
}
resource "tls_private_key" "ca" { algorithm = "ED25519" }
data "tls_public_key" "ca" { private_key_pem = tls_private_key.ca.private_key_pem }

resource "local_file" "note" {
  for_each = toset(["a", "b.c", "q\"$${x}\\é"])
  filename = "${abspath(path.root)}/out/note-${md5(each.key)}"
  content  = "{${each.key}} of ${random_pet.name.id}\n"
}
resource "local_sensitive_file" "dsn" {
  filename = "${abspath(path.root)}/out/dsn"
  content  = "postgres://admin:${random_password.db.result}@db"
}
resource "null_resource" "worker" {
  count    = 2
  triggers = { token = var.token, suffix = random_id.suffix.hex, key = data.tls_public_key.ca.public_key_openssh }
}
resource "null_resource" "last" {
  depends_on = [null_resource.worker]
  triggers = {
    policy = jsonencode({ Name = random_pet.name.id, Ports = [80, 443] })
    text   = "\"\"\"; import os # \\N{x} \u202e \u001b[31m $${y} %%{z}"
    long   = join(" ", [for number in range(40) : "word${number}"])
  }
  lifecycle { create_before_destroy = true }
}
resource "terraform_data" "marker" { input = { sizes = [1, 2.5, 12345678901234567890123], on = true } }

module "site" {
  source   = "./site"
  for_each = toset(["eu", "us"])
  owner    = random_pet.name.id
}

output "name" { value = random_pet.name.id }
output "password" {
  value     = random_password.db.result
  sensitive = true
}
"""

SITE = """
variable "owner" {}
resource "random_pet" "this" { prefix = var.owner }
module "edge" {
  source = "./edge"
  count  = 1
  host   = random_pet.this.id
}
"""

EDGE = """
variable "host" {}
resource "null_resource" "this" { triggers = { host = var.host } }
"""


@pytest.fixture(scope="module", autouse=True)
def _offline(offline, plugin_dir):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REACTIFORM_PLUGIN_DIRS", str(plugin_dir))
        patch.setenv("GOGC", "400")  # tofu and the plugins live too briefly to gain from collecting garbage.
        yield


@pytest.fixture(scope="session")
def _estates():
    return {}


@pytest.fixture(scope="module")
def estate(_offline, _estates, tofu, tmp_path_factory):
    """A state with a little of everything. Its objects are shared, so no test may change them."""
    if not _estates:
        files = {
            "main.tf": required("random", "local", "null", "tls") + ESTATE,
            "site/main.tf": required("random") + SITE,
            "site/edge/main.tf": required("null") + EDGE,
        }
        _estates["all"] = applied(tofu, tmp_path_factory.mktemp("estate"), files)
    return _estates["all"]


@pytest.fixture
def plugin():
    return lambda type, **keywords: TerraformProvider(f"hashicorp/{type}", **keywords)


@pytest.fixture
async def kit(plugin):
    """A workspace, and the classes of random, local and null."""
    providers = [plugin(name) for name in ("random", "local", "null")]
    return workspace(*providers), *[await provider.bindings() for provider in providers]


@pytest.fixture
async def pets(plugin):
    provider = plugin("random")
    return workspace(provider), (await provider.bindings()).Pet


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    found = Scripted(tmp_path)
    monkeypatch.setenv("SCRIPTED_HOME", str(found.home))
    monkeypatch.setenv("TF_CLI_ARGS_init", f'-plugin-dir="{found.plugins}"')
    return found
