"""Buckets and roles through `AwsProvider`, as a whole process, beside `tofu apply` on the same moto."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import boto3
import cyclopts

from benchmarks import parts
from benchmarks.reporting import check, spread, table

_PROGRAM = Path(__file__).with_name("aws_program.py")
_STATEMENT = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}}
_TRUST = json.dumps({"Version": "2012-10-17", "Statement": [_STATEMENT]})


class Bench:
    """Both tools make the same objects under fixed names, with a local state. `tofu init` is not timed."""

    def __init__(self, folder: Path, settings: parts.Settings, moto: str, parallelism: int) -> None:
        self._folder, self._moto, self._parallelism = folder, moto, parallelism
        self._environment = parts.environment({**settings, "AWS_ENDPOINT_URL": moto})
        self._session = boto3.Session(parts.ACCESS_KEY, parts.SECRET_KEY, region_name="us-east-1")

    def ours(self, prefix: str, count: int) -> float:
        seconds = self._run(sys.executable, "-P", _PROGRAM, prefix, str(count), str(self._parallelism), _TRUST)
        self._check(prefix, count)
        return seconds

    def tofu(self, prefix: str, count: int) -> float:
        each, name = {"count": count, "tags": {"run": prefix}}, f"{prefix}-${{count.index}}"
        program = {
            "terraform": {"required_providers": {"aws": {"source": "registry.terraform.io/hashicorp/aws"}}},
            # The plugin reads a bucket's tags at ACCOUNT.host, which only a proxy can reach.
            "provider": {"aws": {"s3_use_path_style": True, "http_proxy": self._moto}},
            "resource": {
                "aws_s3_bucket": {"it": {"bucket": name, **each}},
                "aws_iam_role": {"it": {"name": name, "assume_role_policy": _TRUST, **each}},
            },
        }
        (self._folder / "main.tf.json").write_text(json.dumps(program))
        (self._folder / "terraform.tfstate").unlink(missing_ok=True)
        if not (self._folder / ".terraform").exists():
            self._run(parts.program("tofu"), "init")
        seconds = self._run(parts.program("tofu"), "apply", "-auto-approve", f"-parallelism={self._parallelism}")
        self._check(prefix, count)
        return seconds

    def _run(self, *command: str | Path) -> float:
        start = time.perf_counter()
        done = subprocess.run(command, cwd=self._folder, env=self._environment, capture_output=True, text=True)
        check(done.stderr if done.returncode else "", "")
        return time.perf_counter() - start

    def _check(self, prefix: str, count: int) -> None:
        with (
            contextlib.closing(self._session.client("s3", endpoint_url=self._moto)) as s3,
            contextlib.closing(self._session.client("iam", endpoint_url=self._moto)) as iam,
        ):
            buckets = [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]
            roles = [role["RoleName"] for page in iam.get_paginator("list_roles").paginate() for role in page["Roles"]]
        for names in (buckets, roles):
            check({it for it in names if it.startswith(f"{prefix}-")}, {f"{prefix}-{it}" for it in range(count)})


def main(*, size: int = 50, parallelism: int = 10, repeats: int = 3) -> None:
    """Time reactiform and tofu in turns. Figures are medians, with the range in brackets.

    Parameters
    ----------
    size
        How many buckets there are, and how many roles.
    parallelism
        How many resources each tool may work on at once.
    repeats
        How often the comparison is run.
    """
    with (
        tempfile.TemporaryDirectory() as name,
        parts.offline(folder := Path(name)) as settings,
        parts.moto(settings) as moto,
    ):
        bench = Bench(folder, settings, moto, parallelism)
        bench.ours("warm", 1)  # moto loads each service at its first call, which neither tool should pay for.
        pairs = [(bench.ours(f"ours{run}", size), bench.tofu(f"tofu{run}", size)) for run in range(repeats)]
    figures = [spread(seconds, ".2f") for seconds in zip(*pairs, strict=True)]
    row = [f"Deploy {size} buckets and {size} roles", *figures, spread([tofu / ours for ours, tofu in pairs], ".1f")]
    table("AwsProvider beside tofu, whole processes", ["Work", "reactiform, s", "tofu, s", "Times as fast"], [row])


if __name__ == "__main__":
    cyclopts.run(main)
