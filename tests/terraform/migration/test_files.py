"""State and mapping files as people save them, and the files that get mistaken for a state."""

import json

import pytest

from reactiform import App, DeclarationError, Stack, StateError
from reactiform.terraform import import_terraforge, import_terraform
from reactiform.terraform.folders import statefile
from reactiform.terraform.migration import files
from tests.terraform.migration.support import applied, edited, run, workspace

SAVED = {
    "with a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "with CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "in UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
}


@pytest.fixture
async def target(plugin):
    provider = plugin("local")
    return workspace(provider), App("shop", Stack("main", (await provider.bindings()).File("é", filename="x")))


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
async def test_files_read_alike_however_they_were_saved(estate, target, tmp_path, save):
    address = 'local_file.note["q\\"${x}\\\\é"]'
    (tmp_path / "state").write_bytes(save(estate.read_text("utf-8")))
    (tmp_path / "mapping").write_bytes(save(json.dumps({address: "é"}, ensure_ascii=False, indent=2)))
    ws, app = target

    result = await import_terraform(ws, app, tmp_path / "state", mapping=tmp_path / "mapping")

    assert list(result.imported) == [address]
    [record] = (await ws.state(app)).resources.values()
    assert record.outputs["content"].startswith('{q"${x}\\é} of ')


async def test_a_mapping_may_spell_its_accents_apart(estate, target):
    mapping = {'local_file.note["q\\"${x}\\\\e\u0301"]': "e\u0301"}
    assert len((await import_terraform(*target, estate, mapping=mapping)).imported) == 1


def read(data):
    return statefile.from_document(statefile.load(data, "it"), "it")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_state_that_is_cut_off_anywhere_is_called_truncated(encoding):
    text = '{"version": 4, "serial": 1, "lineage": "é\\u00e9\\"", "outputs": {"a": {"value": [-1.5e+3, false, null]'
    data = (text + ', "type": "dynamic"}}, "resources": []}').encode(encoding)
    assert read(data).lineage == 'éé"'
    for end in range(4, len(data)):
        with pytest.raises(StateError, match=r"^it is truncated"):
            read(data[:end])


def test_a_state_survives_reading_and_writing(estate):
    state = read(estate.read_bytes())
    assert read(statefile.write(state)) == state
    assert json.loads(statefile.write(statefile.load(estate.read_bytes(), "it"))) == json.loads(estate.read_bytes())


ENCRYPTED = """
terraform {
  backend "local" {}
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = "correct horse battery staple"
      iterations = 200000
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
  }
}
resource "terraform_data" "one" {}
"""


async def test_the_other_files_of_tofu_are_named_for_what_they_are(tofu, target, tmp_path):
    applied(tofu, tmp_path, {"main.tf": ENCRYPTED})
    run(tofu, "plan", "-out=plan", cwd=tmp_path)
    (tmp_path / "plan.json").write_text(run(tofu, "show", "-json", "plan", cwd=tmp_path))
    (tmp_path / "shown.json").write_text(run(tofu, "show", "-json", cwd=tmp_path))
    (tmp_path / "empty").touch()
    ws, app = target
    causes = {
        "terraform.tfstate": "is encrypted by OpenTofu",
        "plan": "as a saved plan is",
        "plan.json": "is a plan as `tofu show -json` prints it",
        "shown.json": "is a summary as `tofu show -json` prints it",
        ".terraform/terraform.tfstate": "only the settings of a backend",
        "main.tf": "is not JSON: Expecting value at line 2",
        "empty": "is empty",
        ".terraform": "Is a directory",
        "absent": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(StateError, match=cause):
            await import_terraform(ws, app, tmp_path / name)
    assert await ws.apps() == []


def _first(state):
    return state["resources"][1]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda state: state.update(version=3), "of version 3, and only version 4"),
        (lambda state: state.update(version=5), "of version 5, and only version 4"),
        (lambda state: state.pop("version"), "its version is missing"),
        (lambda state: state.update(serial=float("nan")), "a number that is not finite"),
        (lambda state: _first(state).update(instances={}), r"Expected `array`.*resources\[1\].instances"),
        (lambda state: _first(state).update(module="site"), '"site" names no module'),
        (lambda state: _first(state).update(provider="local"), "no provider's address"),
        (lambda state: state["resources"].append(_first(state)), "twice"),
        (lambda state: _first(state)["instances"].append(_first(state)["instances"][0]), "twice"),
        (lambda state: state.pop("resources"), "missing required field `resources`"),
        (lambda state: _first(state).update(name="a.b"), r"a\.b.* is not a name.*resources\[1\]"),
        (lambda state: _first(state).update(module='module.a["\\ud800"]'), "names no module"),
        (lambda state: _first(state).update(module="module.a" + ".module.a" * 100), "more than 100 deep"),
        (lambda state: state.update(lineage="\ud800"), "lone surrogate"),
        (lambda state: state["outputs"]["name"].update(value=json.loads("[" * 200 + "]" * 200)), "nested more than"),
    ],
)
async def test_a_state_that_cannot_be_used_is_refused(estate, target, tmp_path, edit, cause):
    with pytest.raises(StateError, match=cause):
        await import_terraform(*target, edited(estate, tmp_path, edit))


async def test_a_state_of_one_tool_is_not_taken_for_the_other(estate, target):
    with pytest.raises(StateError, match="Use import-terraform"):
        await import_terraforge(*target, estate)


async def test_a_file_past_the_limit_is_refused_unread(target, tmp_path):
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(files.MAX_FILE_SIZE + 1)
    with pytest.raises(StateError, match="limit of 1024 MiB"):
        await import_terraform(*target, tmp_path / "huge")


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"a": "b", "a": "c"}', 'names "a" twice'), ("a: b", "is not JSON.*line 1"), ("[]", "holds a list")],
)
async def test_a_mapping_file_that_cannot_be_used_is_refused(estate, target, tmp_path, text, cause):
    (tmp_path / "mapping").write_text(text)
    with pytest.raises(DeclarationError, match=cause):
        await import_terraform(*target, estate, mapping=tmp_path / "mapping")
