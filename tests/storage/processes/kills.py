"""SIGKILL runs at random moments, and count the objects that their state does not know.

python -m tests.storage.processes.kills --kills 1000
"""

import argparse
import asyncio
import collections
import random
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from reactiform import UnsafeChangeError
from tests.storage.processes.children import child, remaining
from tests.storage.processes.cloud import APP, Cloud, program

SIZE = 200
OPERATIONS = ("deploy", "replace, delete first", "replace, create first", "destroy")
FAULTS = ("unknown objects", "records of nothing", "made twice", "leaked", "missing", "other faults")
FIGURES = ("kills", "in mid-run", "in the final save", "after the run", "calls in flight", "open intents", *FAULTS)


def _program(operation, edition):
    return program(SIZE, edition, create_first=operation == "replace, create first")


def _final_edition(operation):
    return 2 if operation.startswith("replace") else 1


def _calls(operation):
    return SIZE * _final_edition(operation)


async def _perform(workspace, operation):
    if operation == "destroy":
        await workspace.destroy(APP)
    else:
        await workspace.deploy(_program(operation, _final_edition(operation)), allow_delete=True)


async def _victim(line, folder, operation, seed, may_finish):
    chance, answered = random.Random(seed), 0

    async def during(moment, request):
        nonlocal answered
        if moment == "sent":
            line.send("sent")
        await asyncio.sleep(chance.uniform(0, 0.002))
        if moment == "made":
            answered += 1
            if answered == _calls(operation) and not may_finish:
                # However late the killer is scheduled, it finds the run unfinished.
                await asyncio.Event().wait()
            line.send("answered")

    with Cloud(folder) as cloud:
        await _perform(cloud.workspace(during), operation)
        line.send("finished")
        await asyncio.Event().wait()


def kill(folder, operation, seed):
    """Kill a run up to 3 ms after a random call was sent or, one time in ten, after the last was answered."""
    chance = random.Random(seed)
    at_the_end = chance.random() < 0.1
    cue, count = ("answered", _calls(operation)) if at_the_end else ("sent", chance.randint(1, _calls(operation)))
    heard = collections.Counter()
    with child(_victim, folder, operation, seed, at_the_end) as (process, line):
        while heard[cue] < count:
            heard[line.recv()] += 1
        time.sleep(chance.uniform(0, 0.003))
        process.kill()
        process.join()
        heard.update(remaining(line))
    assert process.exitcode == -signal.SIGKILL
    is_late = heard["answered"] == _calls(operation)
    when = "after the run" if heard["finished"] else "in the final save" if is_late else "in mid-run"
    return {"kills": 1, when: 1, "calls in flight": heard["sent"] - heard["answered"]}


async def audit(cloud):
    """Compare the cloud with the state as the kill left it."""
    state = await cloud.workspace().state(APP)
    records = [*state.resources.values(), *state.old]
    recorded = {record.outputs["id"] for record in records}
    creating = {call.token for call in state.interrupted if call.operation == "create"}
    deleting = {(call.urn, call.inputs["edition"]) for call in state.interrupted if call.operation == "delete"}
    existing = {it.id: it for it in cloud.existing()}
    return {
        "open intents": len(state.interrupted),
        "unknown objects": sum(it.id not in recorded and it.token not in creating for it in existing.values()),
        "records of nothing": sum(
            it.outputs["id"] not in existing and (it.urn, it.inputs["edition"]) not in deleting for it in records
        ),
    }


async def _converge(cloud, operation):
    """Do as an operator would: run again and, if refused, look each create up by its token and call `recover`."""
    workspace, before = cloud.workspace(), cloud.ever_made()
    assert await workspace.locked(APP) is None, "the lock outlived its process"
    calls = (await workspace.state(APP)).interrupted
    doubtful = [call for call in calls if call.operation == "create" and not call.idempotent]
    refused = ()
    try:
        await _perform(workspace, operation)
    except UnsafeChangeError as refusal:
        refused = refusal.urns
    assert set(refused) == {call.urn for call in doubtful}, "the refusal must name exactly the creates in doubt"
    if refused:
        assert cloud.ever_made() == before, "a refused run changed the cloud"
        by_token = {it.token: it.id for it in before}
        adopt = {call.urn: by_token[call.token] for call in doubtful if call.token in by_token}
        await workspace.recover(APP, adopt=adopt, forget=[call.urn for call in doubtful if call.urn not in adopt])
        await _perform(workspace, operation)

    edition, state = _final_edition(operation), await workspace.state(APP)
    assert (state.interrupted, state.old) == ((), ())
    assert not await workspace.plan(_program(operation, edition), destroy=operation == "destroy")
    recorded = {record.outputs["id"] for record in state.resources.values()}
    existing = cloud.existing()
    assert {it.parent for it in existing} <= {None, *(it.id for it in existing)}, "an object's parent is gone"
    wanted = set() if operation == "destroy" else {(f"r{number}", edition) for number in range(SIZE)}
    made = [(it.name, it.edition) for it in cloud.ever_made()]
    return {
        "made twice": len(made) - len(set(made)),
        "leaked": sum(it.id not in recorded or (it.name, it.edition) not in wanted for it in existing),
        "missing": len(wanted - {(it.name, it.edition) for it in existing}),
    }


def trial(folder, seed):
    """One kill, with its audit and its recovery. The seed chooses the operation and the moment."""
    operation = OPERATIONS[seed % len(OPERATIONS)]
    with Cloud(folder) as cloud:
        if operation != "deploy":
            asyncio.run(cloud.workspace().deploy(_program(operation, 1)))
        figures = collections.Counter(kill(folder, operation, seed))
        figures.update(asyncio.run(audit(cloud)))
        try:
            figures.update(asyncio.run(_converge(cloud, operation)))
        except Exception:
            traceback.print_exc()
            figures["other faults"] += 1
    return operation, figures


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the first kill; the others count up from it")
    options = parser.parse_args(arguments)
    totals = {name: collections.Counter() for name in (*OPERATIONS, "all")}
    began = time.monotonic()
    for seed in range(options.seed, options.seed + options.kills):
        with tempfile.TemporaryDirectory() as folder:
            operation, figures = trial(Path(folder), seed)
        totals[operation].update(figures)
        totals["all"].update(figures)
        if faults := {name: figures[name] for name in FAULTS if figures[name]}:
            print(f"Seed {seed} ({operation}): {faults}", flush=True)
    print(f"| {SIZE} resources | {' | '.join(totals)} |\n|---|{'--:|' * len(totals)}")
    for name in FIGURES:
        print(f"| {name} | {' | '.join(f'{column[name]:,}' for column in totals.values())} |")
    print(f"\nTook {time.monotonic() - began:.0f} s.")
    return int(any(totals["all"][name] for name in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
