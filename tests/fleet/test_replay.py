"""Rollouts that earlier releases began must go on under this one. `recording.py` makes the recordings."""

import json

import pytest
from msgspec import convert
from msgspec.json import encode
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from reactiform.fleet import orders, wire, workflows
from tests.fleet.recording import RECORDINGS

HISTORIES = [
    WorkflowHistory.from_json("recorded", line)
    for path in sorted(RECORDINGS.iterdir())
    for line in path.read_text().splitlines()
]


async def replay():
    async def each():
        for history in HISTORIES:
            yield history

    await Replayer(workflows=[workflows.Preflight, workflows.Waves]).replay_workflows(each())


async def test_the_recorded_histories_replay_and_would_not_under_another_name(monkeypatch):
    await replay()
    monkeypatch.setattr(wire, "OPERATE", "reactiform.renamed")
    with pytest.raises(NondeterminismError):
        await replay()


def is_within(old, new):
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    return len(old) == len(new) and all(map(is_within, old, new)) if isinstance(old, list) else old == new


def test_every_recorded_name_and_field_is_still_understood():
    """A replay compares commands, and not their payloads or the names of signals."""
    shapes, signals = [], set()
    for history in HISTORIES:
        started = history.events[0].workflow_execution_started_event_attributes
        if started.workflow_type.name != wire.ROLLOUT:
            continue
        order, packed, tally = started.input.payloads
        assert orders.decoded(orders.unpack(packed.data)[0]) == wire.Target("p", "tenant", {"folder": ".", "ids": "a"})
        shapes += [(wire.Order, order), (wire.Tally, tally)]
        for event in history.events:
            signals.add(event.workflow_execution_signaled_event_attributes.signal_name)
            for shape, payloads in [
                (wire.Job, event.activity_task_scheduled_event_attributes.input),
                (wire.Report, event.activity_task_completed_event_attributes.result),
                (wire.Approval, event.workflow_execution_signaled_event_attributes.input),
                (wire.Ending, event.workflow_execution_completed_event_attributes.result),
            ]:
                shapes += [(shape, payload) for payload in payloads.payloads]
    assert signals == {"", wire.PAUSE, wire.RESUME, wire.APPROVE}
    assert len({shape for shape, _ in shapes}) == 6
    for shape, payload in shapes:
        old = json.loads(payload.data)
        assert is_within(old, json.loads(encode(convert(old, shape))))
    assert (wire.STATUS, wire.OUTCOMES, "".join(wire.LETTERS.values())) == ("status", "outcomes", ".cufx")
