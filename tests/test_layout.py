"""Rules about where code lives, beyond those that `scripts/lint` checks of imports."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "reactiform"


def files_using(name, *packages):
    """Those that mention `name` as a variable or an attribute, which importing or defining it is not."""
    files = (path for package in packages for path in (PACKAGE / package).rglob("*.py"))
    return {
        path.relative_to(PACKAGE).as_posix()
        for path in files
        if any(name in (getattr(it, "id", ""), getattr(it, "attr", "")) for it in ast.walk(ast.parse(path.read_text())))
    }


def test_one_module_has_providers_delete():
    callers = ("plan", "storage", "dispatch", "workspace", "terraform", "cli", "fleet", "notebook")
    assert files_using("DeleteRequest", *callers) == {"dispatch/deleter.py"}


def test_only_the_two_codecs_turn_values_into_stored_json():
    assert files_using("pack", "state", "plan", "storage", "dispatch", "workspace", "terraform", "cli") == {
        "state/codec.py",
        "plan/saved.py",
    }


def test_few_modules_make_the_envelopes_that_are_stored():
    """Each gets its body from a codec, masks its texts, or holds a Terraform state that a plan has looked through."""
    writers = "state", "plan", "storage", "dispatch", "workspace", "terraform/folders", "cli", "fleet"
    assert files_using("wrap", *writers) == {
        *(f"storage/{name}.py" for name in ("history", "recorder", "recovery", "sealing", "store")),
        "state/envelope.py",
        "workspace/plan.py",
        "terraform/folders/folder_store.py",
    }


def test_the_front_ends_get_at_a_workspace_only_by_its_engine():
    for private in "_setup", "_engine", "_contents", "_execution":
        assert files_using(private, "cli", "fleet", "notebook", "testing") == set()
    assert files_using("_setup", "terraform") == set()


def test_each_folder_of_tests_is_named_after_a_package():
    folders = {path.name for path in (ROOT / "tests").iterdir() if any(path.rglob("test_*.py"))}
    assert folders - {path.name for path in PACKAGE.iterdir()} == {"surface"}
