import os

import pytest

from tests.cli.support import CHAIN, finish, read_until, wait_until


def test_yes_at_the_prompt_deploys(project):
    process, screen = project.start_on_terminal("deploy")
    shown = read_until(screen, 'Deploy app "shop"? [y/N] ')
    assert '\x1b[32m  + create thing "a" (stack main)\x1b[0m' in shown
    assert project.things == []
    os.write(screen, b" YES \n")
    read_until(screen, 'main.id = "id-b"')
    finish(process, 0)
    assert project.things == ["a", "b"]


@pytest.mark.parametrize("answer", ["n", "", "yikes"])
def test_another_answer_declines(project, answer):
    assert "The plan was declined." in project.call("deploy", answer=answer, status=1).stderr
    assert project.things == []


def test_deletions_that_went_to_a_file_are_repeated_at_the_question(project):
    project.call("deploy", "-y")
    assert project.call("destroy", "--target", "b", answer="n", status=1).stderr.startswith(
        'Standard output is redirected. It includes:\n  - delete thing "b" (stack main)\n'
    )


@pytest.mark.parametrize("keys", [b"\xff\n", b"\x04", b"\x03"])
def test_other_keys_decline_though_a_yes_was_typed_before_the_plan_was_shown(project, keys):
    project.write(CHAIN + "Path('loading').touch()\nwhile not Path('typed').exists(): time.sleep(0.01)")
    process, screen = project.start_on_terminal("deploy")
    wait_until((project.folder / "loading").exists)
    os.write(screen, b"y\n")
    read_until(screen, "y\r\n")
    (project.folder / "typed").touch()
    read_until(screen, "[y/N] ")
    os.write(screen, keys)
    read_until(screen, "The plan was declined. Nothing was changed.")
    finish(process, 1)
    assert project.things == []


def test_a_refusal_comes_in_place_of_the_question(project):
    project.write('app = App("shop", Stack("main", Thing("a", Options(protect=True), name="a")))')
    project.call("deploy", "--yes")
    process, screen = project.start_on_terminal("destroy", "--allow-data-loss", "a", environment={"NO_COLOR": "1"})
    shown = read_until(screen, "is protected")
    finish(process, 1)
    assert "[y/N]" not in shown
    assert "\x1b[31m" not in shown
    assert project.things == ["a"]


def test_a_plan_that_went_stale_during_the_question_is_not_applied(project):
    process, screen = project.start_on_terminal("deploy")
    read_until(screen, "[y/N] ")
    project.write('app = App("shop", Stack("main", Thing("c", name="c")))')
    project.call("deploy", "--yes")
    os.write(screen, b"y\n")
    read_until(screen, "Plan again")
    finish(process, 1)
    assert project.things == ["c"]


def test_with_time_left_a_stale_plan_is_made_anew_and_asked_again(project):
    process, screen = project.start_on_terminal("deploy", "--lock-timeout", "600")
    read_until(screen, "[y/N] ")
    project.write('app = App("shop", Stack("main", Thing("c", name="c")))')
    project.call("deploy", "--yes")
    os.write(screen, b"y\n")
    assert 'delete thing "c"' in read_until(screen, "[y/N] ")
    os.write(screen, b"n\n")
    finish(process, 1)
    assert project.things == ["c"]
