"""The `state` commands."""

import re
import shutil

import boto3
import pytest

from tests.cli.support import CHAIN, READING

A, B = (f"urn:app:{{shop}}:stack:{{main}}:resource:thing:{{{name}}}" for name in "ab")


@pytest.fixture
def first(project):
    """The serial at which only "a" was deployed. Now "b" is too."""
    project.call("deploy", "-y", "--target", "a")
    (state,) = project.records("state history", kind="state")
    project.call("deploy", "-y")
    return state["serial"]


def listed(project, *flags):
    return [record["urn"] for record in project.records("state list", *flags)]


def test_list_shows_now_a_part_or_an_earlier_state(project, first):
    assert project.call("state list").stdout == 'thing "a" (stack main)\nthing "b" (stack main)\n'
    assert listed(project, "b") == [B]
    assert listed(project, "b", "main") == [A, B]
    assert listed(project, "--serial", first) == [A]
    assert "has nothing of it" in project.call("state list", "b", "--serial", first, status=1).stderr
    assert "has no serial 999" in project.call("state list", "--serial", "999", status=1).stderr
    assert re.search(rf"^ +{first}  \d{{4}}-\d\d-\d\d [\d:]{{8}} UTC$", project.call("state history").stdout, re.M)


def test_an_empty_state_lists_nothing_for_a_pipe_and_says_so(project):
    result = project.call("state list")
    assert (result.stdout, result.stderr) == ("", 'The state of app "shop" is empty.\n')


def test_show_gives_attributes_guards_and_dependencies_and_masks_secrets(project):
    project.write("""
        group = Group("base", Thing("a", name="a"))
        b = Thing("b", Options(depends_on=group, protect=True), name=secret("hunter2"))
        app = App("shop", Stack("main", group, b))
        workspace = Workspace(FileBackend("state"), providers=[cloud], encryption=Plaintext())
    """)
    project.call("deploy", "-y")
    assert project.call("state show", "b").stdout.splitlines() == [
        'thing "b" (stack main) [protect]',
        f"  # {B}",
        '  # provider "cloud"',
        '  # depends on thing "a" (stack main, group base)',
        "  name = (secret)",
        "  id = (secret)",
    ]
    assert "hunter2" not in project.call("state show", "--json").stdout
    assert 'name = "hunter2"' in project.call("state show", "b", "--show-secrets").stdout
    assert project.records("state show", "b", "--show-secrets")[0]["outputs"]["id"] == "id-hunter2"


def test_forget_shows_asks_and_keeps_the_object(project, first):
    declined = project.call("state forget", "b", answer="n", status=1)
    assert '/ forget thing "b"' in declined.stdout
    assert "a deploy would create again" in declined.stdout
    assert "pass --yes" in project.call("state forget", "b", status=1).stderr
    assert "NAME" in project.call("state forget", "-y", status=1).stderr
    assert listed(project) == [A, B]
    project.call("state forget", "b", answer="y")
    assert listed(project) == [A]
    assert project.things == ["a", "b"]


def test_an_edit_is_refused_if_the_state_changed_during_the_question(project):
    project.call("deploy", "-y", "--target", "a")

    def answer():
        project.run("deploy", "-y")
        return "y"

    assert "has changed since it was shown" in project.call("state forget", "main", answer=answer, status=1).stderr
    assert listed(project) == [A, B]
    assert "is not locked" in project.call("unlock").stdout


def test_restore_needs_leave_to_lose_track_and_can_itself_be_undone(project, first):
    (before,) = project.records("state history", kind="state")
    refused = project.call("state restore", "--serial", first, answer="y", status=1)
    assert '/ forget thing "b"' in refused.stdout
    assert refused.stderr.endswith("pass --allow-forget.\n")
    project.call("state restore", "--serial", first, "--allow-forget", answer="y")
    assert listed(project) == [A]
    assert '+ remember thing "b"' in project.call("state restore", "--serial", before["serial"], "-y").stdout
    assert listed(project) == [A, B]
    assert project.things == ["a", "b"]


def test_a_damaged_state_is_mended_from_its_history(project, first):
    files = [path for path in (project.folder / ".reactiform").rglob("*") if path.is_file()]
    for path in files:
        if b"id-b" in (data := path.read_bytes()):
            path.write_bytes(data.replace(b"id-b", b"id-?"))
    assert "`reactiform state restore`" in project.call("plan", status=1).stderr
    assert first in [record["serial"] for record in project.records("state history", kind="history")]
    assert "cannot be read" in project.call("state restore", "--serial", first, "-y", status=1).stderr
    project.call("state restore", "--serial", first, "-y", "--allow-forget")
    assert listed(project) == [A]


@pytest.mark.parametrize(
    "target", ['Workspace(FileBackend("new"), providers=[cloud])', 'FileBackend("new")', 'lambda: FileBackend("new")']
)
def test_move_takes_the_state_and_its_history_elsewhere_and_retires_the_first(project, first, target):
    project.write(f"{CHAIN}remote = {target}")
    assert str(project.folder / "new") in project.call("state move", "--to", "remote", answer="n", status=1).stdout
    assert not (project.folder / "new").exists()
    project.call("state move", "--to", "remote", "-y")
    project.write(CHAIN)
    assert str(project.folder / "new") in project.call("deploy", "-y", status=1).stderr
    project.write(CHAIN + 'workspace = Workspace(FileBackend("new"), providers=[cloud])')
    project.call("plan", "--detailed-exitcode")
    assert listed(project, "--serial", first) == [A]


def test_move_names_what_is_wrong_with_its_target(project, first):
    project.write(CHAIN + 'remote = FileBackend("new")')
    assert 'Did you mean "remote"?' in project.call("state move", "--to", "remot", "-y", status=1).stderr
    assert "but `a` gives a Thing" in project.call("state move", "--to", "a", "-y", status=1).stderr
    assert listed(project) == [A, B]


def test_the_state_goes_to_s3_and_is_edited_there_under_its_lock(project, first, offline, moto_url):
    boto3.client("s3", endpoint_url=moto_url, region_name="us-east-1").create_bucket(Bucket="cli-state")
    program = f"""{CHAIN}
from reactiform.backends import S3Backend
remote = Workspace(S3Backend("cli-state", endpoint_url="{moto_url}"), providers=[cloud])
"""
    project.write(program)
    assert project.call("state move", "--to", "remote", "-y").stdout.endswith("workspace = remote\n")
    project.write(program + "workspace = remote")
    project.call("plan", "--detailed-exitcode")
    assert project.call("state forget", "b", "-y").stderr == ""
    assert listed(project) == [A]
    assert "is not locked" in project.call("unlock").stdout


def test_apps_lists_those_of_the_backend(project, first):
    project.write(CHAIN.replace('"shop"', '"other\\x1b"'))
    project.call("deploy", "-y")
    assert project.call("state apps").stdout == "other\\x1b\nshop\n"
    assert project.records("state apps", "--prefix", "sh", kind="apps") == [{"kind": "apps", "names": ["shop"]}]


def test_adopt_shows_an_object_and_records_it_untouched(project):
    project.write(READING + 'app = App("shop", Stack("main", Note("n", name="found", text="new")))')
    (note := project.folder / "things/found").write_text("old")
    assert '"missing"' in project.call("state adopt", "n", "missing", "-y", status=1).stderr
    assert "is no resource of the app" in project.call("state adopt", "main", "found", "-y", status=1).stderr
    assert 'text = "old"' in project.call("state adopt", "n", "found", answer="n", status=1).stdout
    assert listed(project) == []
    assert project.records("state adopt", "n", "found", "-y")[0]["action"] == "adopt"
    assert note.read_text() == "old"
    assert [it["action"] for it in project.records("plan", kind="change")] == ["update"]
    assert "is in the state already" in project.call("state adopt", "n", "found", "-y", status=1).stderr


def test_adopt_shows_only_that_object_where_others_use_it(project):
    notes = 'n := Note("n", name="found", text="new"), Note("user", name="user", text=n.text)'
    project.write(READING + f'app = App("shop", Stack("main", {notes}))')
    project.call("deploy", "-y")
    project.call("state forget", "n", "-y")
    assert project.call("state adopt", "n", "found", "-y").stdout.count("<- adopt") == 1


def test_rekey_puts_the_state_and_its_history_under_the_new_key(project, first):
    def is_readable():
        return any(b"id-a" in path.read_bytes() for path in (project.folder / ".reactiform").rglob("*.json*"))

    program = f'{CHAIN}key = Passphrase("hunter2")\nbare = Plaintext()\n'
    project.write(program)
    assert "but `a` gives a Thing" in project.call("state rekey", "--to", "a", "-y", status=1).stderr
    assert "can then read its secrets" in project.call("state rekey", "--to", "bare", answer="n", status=1).stdout
    assert is_readable()
    said = project.call("state rekey", "--to", "key", "-y").stdout
    assert said.endswith("encryption=key)\n")
    assert "hunter2" not in said
    assert not is_readable()
    project.write(program + 'workspace = Workspace(FileBackend(".reactiform"), providers=[cloud], encryption=key)')
    assert listed(project, "--serial", first) == [A]


def test_change_lock_shuts_out_the_old_lock_and_can_do_without_it(project, first):
    program = f'{CHAIN}other = FileBackend("locks").lock\nown = None\n'
    project.write(program)
    assert "but `a` gives a Thing" in project.call("state change-lock", "--to", "a", "-y", status=1).stderr
    project.call("state change-lock", "--to", "other", answer="n", status=1)
    project.call("state change-lock", "--to", "other", "-y")
    assert "reactiform state change-lock" in project.call("state forget", "b", "-y", status=1).stderr
    project.write(program + 'workspace = Workspace(FileBackend(".reactiform"), providers=[cloud], lock=other)')
    project.call("state forget", "b", "-y")
    shutil.rmtree(project.folder / "locks")
    (project.folder / "locks").write_text("no longer a folder")
    project.call("state change-lock", "--to", "own", "-y", status=1)
    project.call("state change-lock", "--to", "own", "--force", "-y")
    project.write(program)
    project.call("state forget", "a", "-y")
    assert listed(project) == []
