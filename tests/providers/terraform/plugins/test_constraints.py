"""Version constraints choose what tofu chooses."""

import itertools
import json
import os
import re
import subprocess

from reactiform import DeclarationError
from reactiform.providers.terraform.plugins.versions import parse_constraint
from tests.support.damage import mistyped
from tests.support.registry import HERE

VERSIONS = ["0.0.1", "0.1.0", "0.1.2", "0.2.0", "1.0.0-rc.1", "1.0.0", "1.0.1", "1.1.0-2", "1.1.0-10", "1.1.0"]
VERSIONS += ["1.1.2", "1.2.0", "1.10.0", "2.0.0-rc.1", "2.0.0", "2.1.0+b", "2.2.0-beta"]
BOUNDS = [*VERSIONS, "0", "1", "2", "0.0", "0.1", "1.0", "1.1", "2.1", "2.1.0", "1.0.0+b", "1-rc.1", "01.1"]


def some_constraint(random):
    signs = ["", "=", "!=", ">", ">=", "<", "<=", "~>", "~>", "~>"]
    conditions = (random.choice(signs) + random.choice(["", " "]) + random.choice(BOUNDS) for _ in range(3))
    text = ", ".join(list(conditions)[: random.choice([1, 1, 2, 3])])
    return mistyped(random, text, " ,.-+=<>~^*xv0") if random.random() < 0.3 else text


def init(tofu, folder, constraints):
    """One provider for each constraint, on a line of its own."""
    entries = [f'p{it} = {{ source = "a.test/a/p{it}", version = {json.dumps(text)} }}' for it, text in constraints]
    (folder / "main.tf").write_text("\n".join(["terraform {", "required_providers {", *entries, "}", "}", ""]))
    command = [tofu, "init", "-no-color", f"-plugin-dir={folder / 'mirror'}"]
    return subprocess.run(
        command, cwd=folder, env=os.environ | {"TF_CLI_ARGS_init": ""}, capture_output=True, text=True
    )


def test_what_is_accepted_chooses_the_version_that_tofu_does(offline, tofu, tmp_path, random, is_full, outcomes):
    ours = {}
    for text in sorted({some_constraint(random) for _ in range(3000 if is_full else 120)}):
        try:
            ours[text] = parse_constraint(text).newest(VERSIONS)
            outcomes["read"] += 1
        except DeclarationError:
            outcomes["refused"] += 1
    for number, version in itertools.product(range(len(ours)), VERSIONS):
        # It says which version it takes before it finds that the folder is empty.
        (tmp_path / f"mirror/a.test/a/p{number}/{version}/{HERE}").mkdir(parents=True)
    done = init(tofu, tmp_path, enumerate(ours))
    assert "Invalid version constraint" not in done.stderr
    # It installs nothing while any constraint has no answer.
    unanswered = {*map(int, re.findall(r"provider\s+a\.test/a/p(\d+):\s+no\s+available\s+releases", done.stderr))}
    done = init(tofu, tmp_path, (it for it in enumerate(ours) if it[0] not in unanswered))
    theirs = dict(re.findall(r"Installing a\.test/a/p(\d+) v(\S+?)\.\.\.", done.stdout))
    assert {text: theirs.get(str(number)) for number, text in enumerate(ours)} == ours
