"""Driving the other tools, and the programs that an import writes."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

from reactiform import App, Plaintext, Stack, Workspace
from reactiform.backends import MemoryBackend

HERE = Path(__file__).parent


def run(*command, cwd, status=0, **options):
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def required(*names):
    entries = "".join(f'    {name} = {{ source = "registry.terraform.io/hashicorp/{name}" }}\n' for name in names)
    return f"terraform {{\n  required_providers {{\n{entries}  }}\n}}\n"


def applied(tofu, folder, files, status=0):
    """The state that `tofu` writes for a configuration."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    run(tofu, "init", cwd=folder)
    run(tofu, "apply", "-auto-approve", cwd=folder, status=status)
    return folder / "terraform.tfstate"


def instances(state_file):
    """By type and name, the instances that a state has."""
    found = {}
    for resource in json.loads(state_file.read_bytes())["resources"]:
        found.setdefault(f"{resource['type']}.{resource['name']}", []).extend(resource["instances"])
    return found


def edited(state_file, folder, edit):
    document = json.loads(state_file.read_bytes())
    edit(document)
    (folder / "edited.json").write_text(json.dumps(document))
    return folder / "edited.json"


def shop(*members, **keywords):
    return App("shop", Stack("main", *members, **keywords))


def workspace(*providers, **keywords):
    return Workspace(MemoryBackend(), providers=providers, **{"encryption": Plaintext()} | keywords)


async def loaded(written, folder, monkeypatch, edit=str):
    """The workspace and the app of a written program, with its secrets in the environment."""
    monkeypatch.setenv("REACTIFORM_PASSPHRASE", "correct horse battery staple")
    for name, value in written.secrets.items():
        monkeypatch.setenv(name, value.reveal())
    names = {"__file__": str(folder / "infra.py"), "__name__": "infra"}
    exec(compile(edit(written.source), names["__file__"], "exec"), names)
    app = names["app"]()
    return names["workspace"], await app if inspect.isawaitable(app) else app


def assert_tidy(source, folder):
    """Under ruff's own settings, and under this project's."""
    (folder / "written.py").write_text(source, encoding="utf-8")
    ruff = (sys.executable, "-m", "ruff")
    own = ("--config", HERE.parents[2] / "pyproject.toml", "--config", "lint.isort.known-first-party=[]")
    for settings in (("--isolated",), own):
        run(*ruff, "check", "--no-cache", *settings, "written.py", cwd=folder)
        run(*ruff, "format", "--no-cache", "--diff", *settings, "written.py", cwd=folder)


def actions(plan):
    return {change.urn.rpartition("{")[2][:-1]: change.action for change in plan.changes}
