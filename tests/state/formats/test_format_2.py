"""What format 2 stored opens whole, and can be carried on from. No expectation here may ever change.

Its samples come from the same programs as those of format 1, and so hold the same records.
"""

import pytest

from reactiform import NotDeployedError, Plaintext, Plan, Secret, stack_output
from reactiform.workspace import engine_of
from tests.state.formats.program import APP, Bare, journaled, rotated, settled, troubled, unsaved, workspace
from tests.state.formats.support import exact, load_bucket
from tests.state.formats.test_format_1 import CRASHED_ROWS, ENCRYPTIONS, opened, row, rows, settled_rows, urn

CHANGING = "create", "update", "delete"


@pytest.fixture(params=ENCRYPTIONS)
def sample(request, copy_of, cloud):
    """From a sample's name to a copy of its folder, and a workspace on that."""

    def open_copy(name):
        folder = copy_of(f"2/{name}-{request.param}")
        return folder, opened(folder, cloud, ENCRYPTIONS[request.param])

    return open_copy


async def test_a_state_and_its_history_open_whole_and_leave_nothing_to_do(sample):
    _, ws = sample("settled")
    serials = [*(entry.serial for entry in await ws.history(APP)), None]
    for edition, serial in zip((1, 2, 3), serials, strict=True):
        state = await ws.state(APP, serial=serial)
        assert exact(rows(state.resources.values())) == exact(settled_rows(edition))
        assert (state.outputs["main"]["edition"], state.outputs["base"]) == (edition, {"key": Secret("hunter2")})
    assert not await ws.plan(settled(3))


async def test_a_saved_plan_applies(sample, cloud):
    folder, ws = sample("settled")
    await ws.apply(Plan.from_bytes((folder / "next.plan").read_bytes()), app=settled(4))
    assert sorted(cloud.calls(*CHANGING)) == [
        *(("create", name) for name in ("added", "id-swapped-2", "swapped-2")),
        *(("delete", name) for name in ("dropped", "id-swapped", "swapped")),
        ("update", "web"),
    ]
    assert not await ws.plan(settled(4))


async def carry_on_from_the_crash(ws):
    state = await ws.state(APP)
    assert exact(rows(state.resources.values())) == exact(CRASHED_ROWS)
    assert exact(rows(state.old)) == exact({urn("early", "swapped"): row("swapped-1")})
    assert sorted(it.inputs["name"] for it in state.interrupted) == ["checked", "echo", "lost", "unsure"]
    await ws.recover(app := troubled(2), adopt={"lost": {"id": "id-lost"}}, untaint="checked")
    await ws.deploy(app, allow_delete=True)
    assert not await ws.plan(app)


async def test_a_crashed_state_opens_whole_and_is_recovered(sample):
    await carry_on_from_the_crash(sample("crashed")[1])


async def test_a_crashed_state_on_s3_opens_whole_and_is_recovered(copy_of, cloud, moto):
    folder = copy_of("2/crashed-s3")
    await load_bucket(moto, folder / "bucket")
    moto.stop_clock()
    moto.now = 2**32  # Its lease has run out.
    await carry_on_from_the_crash(workspace(moto.backend(prefix="team/prod"), cloud, folder, Plaintext()))


async def test_results_that_do_not_repeat_their_intents_open_whole(copy_of):
    folder = copy_of("2/journaled")
    assert next(folder.glob("state/*/*journal.jsonl")).read_bytes().count(b'"entry":"made"') == 2
    ws = opened(folder, Bare(), None)
    state = await ws.state(APP)
    assert [(it.inputs, it.outputs) for it in state.resources.values()] == [
        ({"name": "first", "content": "cleared"}, {"name": "first", "id": "id-first"}),
        ({"name": "id-first"}, {"name": "id-first", "id": "id-id-first"}),
    ]
    assert not state.interrupted
    assert not await ws.plan(journaled())


async def test_a_recovery_file_is_found_and_taken_in(sample, cloud):
    _, ws = sample("unsaved")
    await ws.deploy(unsaved(2))
    assert cloud.calls(*CHANGING) == [("create", "refused")]


async def test_an_unfinished_run_keeps_its_outputs_in_doubt_until_what_is_pending_is_done(copy_of, cloud):
    ws = opened(copy_of("2/unfinished"), cloud, Plaintext())
    doubtful = ("main", "edition"), ("main", "key")
    states = [await ws.state(APP, serial=serial) for serial in (*(it.serial for it in await ws.history(APP)), None)]
    assert [(it.unfinished, it.doubtful_outputs) for it in states] == [
        (None, ()),
        ("cancelled", doubtful),
        ("cancelled", doubtful),
    ]
    with pytest.raises(NotDeployedError, match='Still to do: thing "account"'):
        await ws.read(stack_output(APP, "main", "key"))
    assert (await ws.deploy(rotated(2), targets="steady")).doubtful_outputs == doubtful
    assert (await ws.deploy(rotated(2), targets="account")).unfinished is None
    assert await ws.read(stack_output(APP, "main", "key")) == "id-key-2"


async def test_labels_parameters_and_an_unfinished_destroy_open(copy_of, cloud):
    ws = opened(copy_of("2/described"), cloud, Plaintext())
    [app] = await ws.apps(labels={"edition": "2"})
    assert (app, app.unfinished, app.destroying, app.destroyed) == (APP, "interrupted", True, False)
    for edition, serial in (1, (await ws.history(APP))[0].serial), (2, None):
        state = await ws.state(APP, serial=serial)
        parameters = {"edition": edition, "key": Secret("hunter2"), "sizes": [1.5, None, b"\x07"]}
        assert (state.labels, exact(state.parameters)) == ({"edition": str(edition)}, exact(parameters))
    await ws.destroy(APP)
    assert await ws.apps(destroyed=True) == [APP]


async def test_marks_and_a_hidden_parameter_open(copy_of, cloud):
    ws = opened(copy_of("2/marked"), cloud, Plaintext())
    ledger = await engine_of(ws).setup.store(APP).load()
    marks = {(it.inputs["name"], it.dirty, it.unread, it.options.delete_provisioner) for it in ledger.objects.values()}
    assert marks == {("unread", "unverified", True, True), ("triggered", "triggered", False, True)}
    unread, triggered = (it.instance for it in sorted(ledger.objects.values(), key=lambda it: not it.unread))
    assert (ledger.former_edges, ledger.barriers) == ({unread: (triggered,)}, {"read-earlier": (triggered,)})
    assert (ledger.description.hidden, (await ws.state(APP)).parameters) == (("key",), {"key": "hunter2"})


async def test_a_history_of_differences_opens_whole(copy_of, cloud):
    ws = opened(copy_of("2/large"), cloud, Plaintext())
    states = [await ws.state(APP, serial=it.serial) for it in await ws.history(APP)]
    contents = [{it.inputs["name"]: it.inputs["content"] for it in state.resources.values()} for state in states]
    assert contents == [{"large": "0123456789" * 3400, "small": edition} for edition in (1, 2)]


async def test_runs_and_their_events_open(copy_of, cloud):
    ws = opened(copy_of("2/large"), cloud, Plaintext())
    runs = await ws.runs(APP)
    assert [(it.actor, it.note, it.outcome, it.counts) for it in runs] == [
        ("ci", "edition 3", "succeeded", {"update": 1}),
        ("ci", "edition 2", "succeeded", {"update": 1}),
        ("ci", "edition 1", "succeeded", {"create": 2}),
    ]
    kinds = [it.kind async for it in ws.watch(APP, run=runs[0].id)]
    assert kinds == ["run_started", "object_read", "planned", "step_started", "step_succeeded", "run_succeeded"]


async def test_a_run_that_only_a_journal_has_opens_as_interrupted(sample):
    _, ws = sample("crashed")
    assert (await ws.runs(APP))[0].outcome == "interrupted"
