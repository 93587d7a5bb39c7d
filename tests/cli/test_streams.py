"""Standard streams that are closed, full or redirected, and a terminal that goes away."""

import json
import os
import signal

from tests.cli.support import CHAIN, COMMAND, PATIENT, finish, read_until, wait_until

LOUD = """
import subprocess

@cloud.create(Thing)
async def loud(request):
    outputs = await create(request)
    print("made it", flush=True)
    subprocess.run(["echo", "a child"])
    return outputs
"""


def through_shell(before, after=""):
    return "sh", "-c", f'{before} "$@" {after}', "sh", *COMMAND


def test_a_reader_that_leaves_fails_neither_the_deploy_nor_a_provider_that_prints(project):
    project.write(CHAIN + LOUD)
    reading, writing = os.pipe()
    os.close(reading)
    process = project.start("deploy", "--yes", stdout=writing, stderr=writing)
    os.close(writing)
    finish(process, 0)
    assert project.call("state list").stdout == 'thing "a" (stack main)\nthing "b" (stack main)\n'


def test_what_a_child_process_prints_stays_out_of_the_json_though_standard_input_is_closed(project):
    project.write(CHAIN + LOUD)
    result = project.run("deploy", "--yes", "--json", launcher=through_shell("exec", "<&-"))
    assert [json.loads(line)["kind"] for line in result.stdout.splitlines()][-1] == "outputs"
    assert result.stderr == "made it\na child\n" * 2


def test_a_plan_that_cannot_be_written_is_an_error_and_is_not_applied(project):
    with open("/dev/full", "w") as full:
        complaints = [project.run(*words, stdout=full, status=1).stderr for words in (["plan"], ["deploy", "-y"])]
    assert all(it.startswith("Error: Cannot write to standard output: No space left") for it in complaints)
    assert project.things == []


def test_a_closed_terminal_drains_the_run(project):
    project.write(CHAIN + LOUD + PATIENT)
    (project.folder / "hold-a").touch()
    process, screen = project.start_on_terminal("deploy", "-y", launcher=through_shell("exec", "2>../errors"))
    read_until(screen, "1 running")
    wait_until((project.folder / "began-a").exists)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), screen)
    wait_until(lambda: "Stopping" in (project.folder.parent / "errors").read_text())
    process.send_signal(signal.SIGHUP)  # The shell passes its own on.
    project.release("a")
    finish(process, 1)
    assert project.call("state list").stdout == 'thing "a" (stack main)\n'


def test_under_nohup_a_hangup_changes_nothing(project):
    process = project.start_held("a", launcher=through_shell("exec nohup"))
    process.send_signal(signal.SIGHUP)
    project.release("a")
    finish(process, 0)
    assert project.things == ["a", "b"]
