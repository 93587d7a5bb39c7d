"""How importing, writing declarations, rendering and exporting grow from a small state to a large one.

tofu applies one small module. A state of any size repeats its objects under other keys and ids.
"""

from __future__ import annotations

import argparse
import asyncio
import gc
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path
from typing import Any, TypeVar

from benchmarks import parts
from benchmarks.reporting import check, spread, table
from reactiform import App, Group, Plaintext, Stack, Workspace, interpolate, terraform
from reactiform.backends import FileBackend
from reactiform.providers.terraform import TerraformProvider

T = TypeVar("T")

GROUP = 4
TARGET = 15

_PROVIDERS = """
terraform {
  required_providers {
    random = { source = "registry.terraform.io/hashicorp/random" }
    null   = { source = "registry.terraform.io/hashicorp/null" }
  }
}
"""
_ROOT = """
module "site" {
  source = "./site"
  count  = 1
}
"""
_SITE = """
resource "random_pet" "name" {}
resource "random_password" "db" { length = 16 }
resource "null_resource" "worker" {
  count    = 2
  triggers = { url = "https://${random_pet.name.id}.test", password = random_password.db.result }
}
"""


def model_state(folder: Path) -> dict[str, Any]:
    (folder / "site").mkdir(parents=True)
    (folder / "main.tf").write_text(_PROVIDERS + _ROOT)
    (folder / "site" / "main.tf").write_text(_PROVIDERS + _SITE)
    for command in (["init"], ["apply", "-auto-approve"]):
        subprocess.run([parts.program("tofu"), *command], cwd=folder, check=True, capture_output=True)
    state: dict[str, Any] = json.loads((folder / "terraform.tfstate").read_bytes())
    return state


def repeated(model: dict[str, Any], groups: int) -> str:
    attributes = [instance["attributes"] for resource in model["resources"] for instance in resource["instances"]]
    unique = [json.dumps(it.get("result") or it["id"])[1:-1] for it in attributes]
    resources = []
    for number in range(groups):
        text = json.dumps(model["resources"]).replace("module.site[0]", f"module.site[{number}]")
        for value in unique:
            text = text.replace(value, f"{value}{number}")
        resources += json.loads(text)
    return json.dumps(model | {"resources": resources}, indent=2)


def site(random: Any, null: Any, number: int) -> Group:
    name, password = random.Pet("name"), random.Password("db", length=16)
    triggers = {"url": interpolate("https://{}.test", name.id), "password": password.result}
    return Group(f"site-{number}", name, password, (null.Resource(f"worker-{it}", triggers=triggers) for it in (0, 1)))


async def one_round(model: dict[str, Any], size: int, folder: Path) -> dict[str, float]:
    groups, seconds = size // GROUP, {}
    state = folder / "terraform.tfstate"
    await asyncio.to_thread(state.write_text, repeated(model, groups))
    providers = [TerraformProvider(f"hashicorp/{it}", plugin_dirs=[parts.plugin_dir()]) for it in ("random", "null")]
    random, null = [await provider.bindings() for provider in providers]
    app = App("estate", Stack("main", (site(random, null, number) for number in range(groups))))
    workspace = Workspace(FileBackend(folder / "state"), providers=providers, encryption=Plaintext())

    async def timed(name: str, work: Awaitable[T]) -> T:
        gc.collect()
        start = time.perf_counter()
        result = await work
        seconds[name] = time.perf_counter() - start
        return result

    imported = await timed("import", terraform.import_terraform(workspace, app, state))
    check((len((await workspace.state(app)).resources), imported.warnings), (groups * GROUP, ()))
    written = await timed("write declarations", terraform.declarations(state, plugin_dirs=[parts.plugin_dir()]))
    check((written.source.count("interpolate("), written.secrets), (groups * 2, {}))
    await timed("render", terraform.render(workspace, app, folder / "folders"))
    main = await asyncio.to_thread((folder / "folders" / "main" / "main.tf").read_text)
    check(main.count('\nresource "'), groups * GROUP)
    exported = await timed("export", terraform.export_terraform(workspace, app))
    check(len(json.loads(exported.states["main"])["resources"]), groups * GROUP)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.migration", description=__doc__)
    parser.add_argument("--small", type=int, default=1000, help="resources in the small state")
    parser.add_argument("--large", type=int, default=10_000, help="resources in the large state")
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()
    rounds: dict[int, list[dict[str, float]]] = {flags.small: [], flags.large: []}
    with tempfile.TemporaryDirectory() as scratch, parts.offline(Path(scratch)) as settings:
        environment = parts.environment(settings)
        os.environ.clear()
        os.environ.update(environment)
        model = model_state(Path(scratch, "model"))
        # The first round fills the cache of schemas, and is not counted.
        for number, size in enumerate([GROUP, *[flags.small, flags.large] * flags.rounds]):
            (folder := Path(scratch, str(number))).mkdir()
            seconds = asyncio.run(one_round(model, size, folder))
            if number:
                rounds[size].append(seconds)
    rows = []
    for name in rounds[flags.small][0]:
        small, large = ([it[name] for it in rounds[size]] for size in (flags.small, flags.large))
        ratio = statistics.median(large) / statistics.median(small)
        rows.append([name, spread(small, ".2f"), spread(large, ".2f"), f"{ratio:.1f}"])
    title = f"Seconds: the median of {flags.rounds} and the range. Ten times the size may take {TARGET} times as long."
    table(title, ["Work", f"{flags.small:,} resources", f"{flags.large:,} resources", "Ratio"], rows)


if __name__ == "__main__":
    main()
