"""Whole processes beside `tofu`, with the same plugin and parallelism."""

from __future__ import annotations

import asyncio
import functools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cyclopts

from benchmarks import parts, workloads
from benchmarks.reporting import check, spread, table
from benchmarks.workloads import Parents
from reactiform import Workspace
from reactiform.backends import FileBackend

_PROGRAM = Path(__file__).with_name("plugin_program.py")

Pairs = list[tuple[float, float]]
"""Our seconds and tofu's, for each repeat."""


class Bench:
    """A folder in which both tools run. Neither `tofu init` nor writing the bindings is timed."""

    def __init__(self, folder: Path, settings: parts.Settings, plugin: str) -> None:
        self.folder = folder / plugin
        self.folder.mkdir()
        own = {"REACTIFORM_PLUGIN_DIRS": str(parts.plugin_dir()), "PYTHONPATH": str(self.folder)}
        self._environment = parts.environment({**settings, **own})
        self._run(sys.executable, "-m", "reactiform", "bindings", f"hashicorp/{plugin}", "--out", f"{plugin}_bindings")
        required = {plugin: {"source": f"registry.terraform.io/hashicorp/{plugin}"}}
        self.write("versions.tf.json", {"terraform": {"required_providers": required}})
        self.tofu("init")

    def write(self, name: str, content: object) -> None:
        (self.folder / name).write_text(json.dumps(content))

    def ours(self, *arguments: str, given: str = "") -> tuple[float, str]:
        return self._run(sys.executable, "-P", _PROGRAM, *arguments, given=given)

    def tofu(self, *arguments: str) -> tuple[float, str]:
        return self._run(parts.program("tofu"), *arguments, "-no-color")

    def _run(self, *command: str | Path, given: str = "") -> tuple[float, str]:
        start = time.perf_counter()
        done = subprocess.run(
            command, cwd=self.folder, env=self._environment, input=given, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        return time.perf_counter() - start, done.stdout


def random_ids(bench: Bench, parents: Parents, parallelism: int, repeats: int) -> tuple[Pairs, Pairs]:
    """The times of a first deploy, and of one with no changes."""
    resources = {
        f"n{index}": {
            "byte_length": 8,
            "keepers": {"index": str(index)} | {f"p{parent}": f"${{random_id.n{parent}.hex}}" for parent in mine},
        }
        for index, mine in enumerate(parents)
    }
    bench.write("main.tf.json", {"resource": {"random_id": resources}})
    deploy = functools.partial(bench.ours, "deploy_ids", str(parallelism), given=json.dumps(parents))
    first, again, flag = [], [], f"-parallelism={parallelism}"
    for _ in range(repeats):
        shutil.rmtree(bench.folder / "state", ignore_errors=True)
        (bench.folder / "terraform.tfstate").unlink(missing_ok=True)
        first.append((deploy()[0], bench.tofu("apply", "-auto-approve", flag)[0]))
        state = asyncio.run(Workspace(FileBackend(bench.folder / "state")).state("bench"))
        _check_ids([record.outputs for record in state.resources.values()], parents)
        theirs = json.loads((bench.folder / "terraform.tfstate").read_text())["resources"]
        _check_ids([resource["instances"][0]["attributes"] for resource in theirs], parents)
        (ours, said), (tofu, shown) = (
            deploy(),
            bench.tofu("plan", "-refresh=false", flag),
        )
        check((said, "No changes" in shown), ("Needed no plugin\n", True))
        again.append((ours, tofu))
    return first, again


def _check_ids(objects: Sequence[Mapping[str, Any]], parents: Parents) -> None:
    by_index = {int(it["keepers"]["index"]): it for it in objects}
    check(
        {index: it["keepers"] for index, it in by_index.items()},
        {i: {"index": str(i)} | {f"p{p}": by_index[p]["hex"] for p in mine} for i, mine in enumerate(parents)},
    )


def one_bucket(bench: Bench, moto: str, repeats: int) -> Pairs:
    config = {"region": "us-east-1", "endpoints": [dict.fromkeys(("iam", "s3", "sts"), moto)]}
    bench.write("main.tf.json", {"provider": {"aws": config}, "resource": {"aws_s3_bucket": {"a": {}}}})
    bench.ours("plan_bucket", json.dumps(config))  # This warms the cache.
    pairs = []
    for _ in range(repeats):
        (ours, said), (tofu, shown) = bench.ours("plan_bucket", json.dumps(config)), bench.tofu("plan")
        check((said, "1 to add" in shown), ("['create'] ['aws_bindings.s3_bucket']\n", True))
        pairs.append((ours, tofu))
    return pairs


def _row(work: str, pairs: Pairs) -> list[str]:
    ours, tofu = zip(*pairs, strict=True)
    return [work, spread(ours, ".2f"), spread(tofu, ".2f"), spread([theirs / mine for mine, theirs in pairs], ".1f")]


def main(*, size: int = 1000, parallelism: int = 10, repeats: int = 3, aws: bool = True) -> None:
    """Time reactiform and tofu in turns. Figures are medians, with the range in brackets.

    Parameters
    ----------
    size
        The number of resources in the layered graph and the chain. The wide graph has half as many.
    parallelism
        How many calls each tool may have in flight.
    repeats
        How often each comparison is run.
    aws
        Also plan one bucket with the AWS plugin, against moto.
    """
    rows = []
    with tempfile.TemporaryDirectory() as name, parts.offline(folder := Path(name)) as settings:
        bench = Bench(folder, settings, "random")
        for shape, count in ("wide", size // 2), ("layered", size), ("chain", size):
            first, again = random_ids(bench, workloads.parents_of(shape, count), parallelism, repeats)
            rows += [_row(f"Deploy, {shape} {count:,}", first), _row(f"No change, {shape} {count:,}", again)]
        if aws:
            with parts.moto(settings) as moto:
                rows.append(_row("Plan one AWS bucket", one_bucket(Bench(folder, settings, "aws"), moto, repeats)))
    table("Whole processes, beside tofu", ["Work", "reactiform, s", "tofu, s", "Times as fast"], rows)


if __name__ == "__main__":
    cyclopts.run(main)
