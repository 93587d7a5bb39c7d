import stat

import pytest

from tests.cli.support import CHAIN


@pytest.fixture
def saved(project):
    project.call("plan", "--out", "my.plan")
    return project.elsewhere / "my.plan"


def test_a_plan_is_saved_where_the_user_stands_and_applied_after_the_question(project, saved):
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert "2 to create" in project.call("apply", "my.plan", answer="n", status=1).stdout
    assert project.things == []
    assert project.call("apply", "my.plan", answer="y").stdout.endswith('main.id = "id-b"\n')
    assert project.things == ["a", "b"]


def test_a_destroy_can_be_saved_over_an_earlier_plan(project, saved):
    project.call("deploy", "-y")
    saved.chmod(0o644)
    project.call("plan", "--destroy", "--target", "b", "--out", saved)
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert 'Destroy app "shop"?' in project.call("apply", saved, answer="y").stderr
    assert project.things == ["a"]


def test_a_stale_plan_is_refused_before_the_question(project, saved):
    project.write(CHAIN.replace('name="b"', 'name="c"'))
    refused = project.call("apply", saved, answer="y", status=1).stderr
    assert refused.startswith('Error: The program is not as it was when the plan was made, in thing "b"')
    project.write(CHAIN)
    project.call("deploy", "-y", "--target", "a")
    refused = project.call("apply", saved, "--lock-timeout", "600", answer="y", status=1).stderr
    assert refused.startswith('Error: The state of app "shop" has changed')
    assert project.things == ["a"]


def test_saving_a_plan_is_no_consent_to_losing_data(project):
    project.write('app = App("shop", Stack("main", Thing("a", Options(holds_data=True), name="a")))')
    project.call("deploy", "-y")
    project.call("plan", "--destroy", "--out", "my.plan")
    assert "--allow-data-loss NAME" in project.call("apply", "my.plan", "-y", status=1).stderr
    assert project.things == ["a"]
    project.call("apply", "my.plan", "-y", "--allow-data-loss", "a")
    assert project.things == []


def test_a_plan_with_a_secret_is_saved_encrypted_or_not_at_all(project):
    program = 'app = App("shop", Stack("main", Thing("a", name=secret("hunter2"))))\n'
    project.write(program)
    assert "The default workspace has no encryption" in project.call("plan", "--out", "my.plan", status=1).stdout
    assert not (project.elsewhere / "my.plan").exists()
    project.write(
        program + 'workspace = Workspace(FileBackend("s"), providers=[cloud], encryption=Passphrase("x" * 20))'
    )
    project.call("plan", "--out", "my.plan")
    assert b"hunter2" not in (project.elsewhere / "my.plan").read_bytes()
    assert "name = (secret)" in project.call("apply", "my.plan", "-y").stdout
    assert project.things == ["hunter2"]


def test_out_overwrites_nothing_but_a_plan(project):
    program = project.file.read_bytes()
    assert "is not a saved plan" in project.call("plan", "--out", project.file, status=1).stderr
    assert project.file.read_bytes() == program
    assert "it is a folder" in project.call("plan", "--out", ".", status=1).stderr
    assert "its folder is missing" in project.call("plan", "--out", "no/my.plan", status=1).stderr


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: b"PK\3\4" + data])
def test_a_damaged_plan_is_named_and_changes_nothing(project, saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    assert project.call("apply", saved, "-y", status=1).stderr.startswith(f"Error: Cannot use {saved}.")
    assert project.things == []


def test_a_plan_in_the_place_of_the_program_is_recognised(project, saved):
    project.file, program = saved, project.file
    assert "Name the program first" in project.call("apply", program, "-y", status=1).stderr
