"""The three commands."""

import json

import pytest

from tests.cli.support import call
from tests.terraform.migration.support import edited

PROGRAM = """\
from reactiform import App, Stack
from reactiform.providers.terraform import TerraformProvider

provider = TerraformProvider("hashicorp/random")

async def app():
    random = await provider.bindings()
    return App("shop", Stack("main", random.Pet("pet", length=3)))
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/infra.py").write_text(PROGRAM)
    (tmp_path / "mapping.json").write_text('{"random_pet.name": "pet"}')
    return tmp_path


def test_an_import_previews_asks_and_leaves_an_empty_plan(estate, folder):
    def importing(*flags, **options):
        return call("state", "import-terraform", "project/infra.py", estate, *flags, cwd=folder, **options)

    assert "Pair them up with --mapping" in importing("--yes", status=1).stderr
    mapped = ("--mapping", "mapping.json")
    assert "pass --yes" in importing(*mapped, status=1).stderr
    declined = importing(*mapped, answer="n", status=1)
    assert '+ random_pet.name -> random_pet "pet" (stack main)' in declined.stdout
    assert "? random_password.db is left out" in declined.stdout
    call("plan", "project/infra.py", "--detailed-exitcode", cwd=folder, status=2)

    assert "Imported 1." in importing(*mapped, answer="y").stdout

    call("plan", "project/infra.py", "--refresh", "--detailed-exitcode", cwd=folder)
    records = [json.loads(line) for line in importing(*mapped, "--json").stdout.splitlines()]
    assert [it["address"] for it in records if it["kind"] == "known"] == ["random_pet.name"]
    snapshots = list((folder / "project/.reactiform").rglob("*.json"))
    assert any('"imported"' in path.read_text() for path in snapshots)
    call("deploy", "project/infra.py", cwd=folder)
    latest = call("state", "show", "project/infra.py", "pet", "--json", cwd=folder).stdout
    assert "imported" not in latest


def test_write_makes_a_program_that_the_next_run_imports_into(estate, folder, monkeypatch):
    def only_random(state):
        state["resources"] = [it for it in state["resources"] if it["type"] in ("random_pet", "random_password")]

    command = ("state", "import-terraform", "project/new.py", edited(estate, folder, only_random))
    assert "pass --write" in call(*command, cwd=folder, status=1).stderr
    assert "Nothing is imported yet" in call(*command, "--write", "--name", "zoo", cwd=folder).stdout
    written = (folder / "project/new.py").read_text()
    assert "replaces no file" in call(*command, "--write", cwd=folder, status=1).stderr
    assert (folder / "project/new.py").read_text() == written

    monkeypatch.setenv("REACTIFORM_PASSPHRASE", "correct horse battery staple")
    assert 'App "zoo": 4 to import' in call(*command, "--yes", cwd=folder).stdout
    call("plan", "project/new.py", "--refresh", "--detailed-exitcode", cwd=folder)


def test_a_wrong_file_is_named_before_the_program_runs(estate, folder):
    (folder / "project/infra.py").write_text("raise SystemExit('It ran.')")
    (folder / "cut").write_bytes(estate.read_bytes()[:5000])
    for command, state, cause in (("terraform", "cut", "is truncated"), ("terraforge", estate, "Use import-terraform")):
        done = call("state", f"import-{command}", "project/infra.py", state, "--yes", cwd=folder, status=1)
        assert cause in " ".join(done.stderr.split())


def test_an_export_asks_and_then_writes_the_folders(folder):
    call("deploy", "project/infra.py", "--yes", cwd=folder)
    command = ("state", "export-terraform", "project/infra.py", "--dir", "folders")

    assert "main/random_pet.pet" in call(*command, cwd=folder, answer="n", status=1).stdout
    assert not (folder / "folders").exists()
    assert "is now Terraform's" in call(*command, "--yes", cwd=folder).stdout

    assert {"main.tf", "terraform.tfstate"} <= {path.name for path in (folder / "folders/main").iterdir()}
    call("deploy", "project/infra.py", "--yes", cwd=folder, status=1)
