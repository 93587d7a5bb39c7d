"""Documents that are well-formed, with the right checksum, and wrong."""

import copy
import json

import pytest

from reactiform import AppError, Plan, StalePlanError, StateError
from reactiform.backends import FileBackend
from tests.state.formats.make import SAMPLES
from tests.state.formats.mutations import DEEP, checksummed, enveloped, places
from tests.state.formats.program import APP, PASSPHRASE, settled, troubled, workspace
from tests.state.formats.support import blobs_of, holding, load_bucket
from tests.state.formats.test_samples import OPEN_ENDED

CRASHED = blobs_of(SAMPLES / "1/crashed-plain")
SETTLED = blobs_of(SAMPLES / "1/settled-plain")
STACK = "urn:app:{Corner Shop}:stack:{early}"


def body_of(data):
    return json.loads(data)["body"]


def edited(document, changes):
    """`changes` maps dotted paths to values."""
    document = copy.deepcopy(document)
    for path, value in changes.items():
        *way, last = (int(key) if key.isdigit() else key for key in path.split("."))
        container = document
        for key in way:
            container = container[key]
        container[last] = value
    return document


def objects_in(document):
    """One of each kind that the format defines, as opposed to those with users' keys."""
    found = {}
    for container, _, path in places(document):
        if isinstance(container, dict) and not (
            OPEN_ENDED & set(path[1:]) or path in (("barriers",), ("former_edges",), ("observed",))
        ):
            found[path[:1] if path[:1] == ("observed",) else path, container.get("entry")] = container
    return found.values()


async def state_from(snapshot, tmp_path, journal=b""):
    return await (await holding({"state.json": snapshot, "journal.jsonl": journal}, tmp_path)).state(APP)


SNAPSHOT = body_of(CRASHED["state.json"])
WRONG_RECORDS = [
    ({"urn": "slow"}, "is not a URN"),
    ({"urn": STACK}, "is not a URN"),
    ({"urn": "urn:app:{Corner}:stack:{early}:resource:thing:{slow}"}, "is not a URN for its record's app"),
    ({"kind": "data"}, "kind and type"),
    ({"type": "ticket"}, "kind and type"),
    ({"instance": "barrier:0"}, "no valid instance"),
    ({"inputs.content": {"$unknown": True}}, "value that cannot be read"),
    ({"inputs.content": {"$decimal": "NaN"}}, "value that cannot be read"),
    ({"inputs.content": {"$later": 1}}, "value that cannot be read"),
    ({"inputs.content": DEEP}, "value that cannot be read"),
]


@pytest.mark.parametrize(("changes", "cause"), WRONG_RECORDS)
async def test_a_wrong_record_is_refused_wherever_it_is(copy_of, changes, cause):
    folder = copy_of("1/unsaved-plain")
    record = edited(SNAPSHOT["current"][0], changes)
    batch = {"lineage": SNAPSHOT["lineage"], "serial": 27, "entries": [{"entry": "put", "record": record}]}
    for snapshot, journal in (
        (enveloped("snapshot", edited(SNAPSHOT, {"current.0": record}), 250), b""),
        (enveloped("snapshot", edited(SNAPSHOT, {"intents": [SNAPSHOT["intents"][0] | {"record": record}]}), 250), b""),
        (CRASHED["state.json"], enveloped("batch", batch, 250)),
    ):
        with pytest.raises(StateError, match=cause):
            await state_from(snapshot, folder / "elsewhere", journal)
    (path,) = (folder / "recovery").iterdir()
    intent = {"operation": "update", "token": "t", "record": record}
    results = [{"intent": intent, "result": {"entry": "put", "record": record, "token": "t"}}]
    path.write_bytes(enveloped("recovery", body_of(path.read_bytes()) | {"results": results}, 250))
    with pytest.raises(StateError, match=f"recovery file.*{cause}"):
        await (await holding(blobs_of(folder), folder)).state(APP)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"serial": -1}, "serial is out of range"),
        ({"serial": 10**12}, "serial is out of range"),
        ({"\x1b[2J": 1}, r"unknown field `\\x1b"),
        ({"time": 1e300}, "is no time"),
        ({"intents.1": SNAPSHOT["intents"][0]}, "twice"),
        ({"outputs": SNAPSHOT["outputs"] * 2}, "twice"),
        ({"intents.0.first_urn": "echo"}, "not that of a resource"),
        ({"barriers": {SNAPSHOT["current"][0]["instance"]: []}}, "id of a barrier"),
    ],
)
async def test_a_wrong_snapshot_is_refused(tmp_path, changes, cause):
    with pytest.raises(StateError, match=cause):
        await state_from(enveloped("snapshot", edited(SNAPSHOT, changes)), tmp_path)


@pytest.mark.parametrize("kind", ["snapshot", "batch", "recovery", "plan"])
async def test_an_unknown_or_doubled_field_is_refused_at_every_level(copy_of, kind):
    folder = copy_of("1/unsaved-plain")
    (path,) = (folder / "recovery").iterdir()
    entries = [it for line in CRASHED["journal.jsonl"].splitlines()[:-1] for it in body_of(line)["entries"]]
    body = {
        "snapshot": copy.deepcopy(SNAPSHOT),
        "batch": {"lineage": SNAPSHOT["lineage"], "serial": 27, "entries": entries},
        "recovery": body_of(path.read_bytes()),
        "plan": body_of((SAMPLES / "1/settled-plain/next.plan").read_bytes()),
    }[kind]

    async def read(text):
        data = b'{"format":1,"kind":"%s","crc32":null,"body":%s}\n' % (kind.encode(), text.encode())
        if kind == "plan":
            return Plan.from_bytes(data)
        if kind == "recovery":
            path.write_bytes(data)
            return await (await holding(blobs_of(folder), folder)).state(APP)
        snapshot, journal = (data, b"") if kind == "snapshot" else (CRASHED["state.json"], data)
        return await state_from(snapshot, folder / "elsewhere", journal)

    await read(json.dumps(body))
    for container in (containers := objects_in(body)):
        container["colour"] = container[first := next(iter(container))]
        with pytest.raises(StateError, match="unknown field `colour`"):
            await read(json.dumps(body))
        with pytest.raises(StateError, match=f'names "{first}" twice'):
            await read(json.dumps(body).replace('"colour"', f'"{first}"'))
        del container["colour"]
    assert len(containers) >= 5


async def test_edges_in_a_cycle_stop_only_the_deletes_on_it_and_can_be_forgotten(tmp_path, cloud):
    slow, imported = SNAPSHOT["current"][:2]
    changes = {
        "current.0.edges": [imported["instance"]],
        "current.1.edges": [slow["instance"], "nothing"],
        "intents": [],
    }
    data = enveloped("snapshot", edited(SNAPSHOT, changes))
    ws = await holding({"state.json": data, "journal.jsonl": b""}, tmp_path, cloud=cloud)
    with pytest.raises(AppError):
        await ws.destroy(APP)
    assert {slow["urn"], imported["urn"]} <= (await ws.state(APP)).resources.keys()
    assert not {("delete", "slow"), ("delete", "imported")} & cloud.requests.keys()
    await ws.forget(APP, "imported")
    await ws.destroy(APP)
    assert not (await ws.state(APP)).resources


async def test_an_earlier_state_under_the_name_of_another_is_refused(tmp_path):
    first, second = sorted(SETTLED)[:2]
    ws = await holding(SETTLED | {first: SETTLED[second]}, tmp_path)
    with pytest.raises(StateError, match="holds the state with serial 14"):
        await ws.restore(APP, 12)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"app": "other"}, 'belongs to app "other"'), ({"results.0.result.token": "t"}, "its intent")],
)
async def test_a_recovery_file_holds_only_results_of_its_own_apps_intents(copy_of, changes, cause):
    (path,) = (folder := copy_of("1/unsaved-plain")).glob("recovery/*")
    path.write_bytes(enveloped("recovery", edited(body_of(path.read_bytes()), changes)))
    with pytest.raises(StateError, match=cause):
        await (await holding(blobs_of(folder), folder)).recover(APP)


@pytest.mark.parametrize(
    "changes",
    [{"changes.8.action": "forget"}, {"changes.1.after.content": 5}, {"changes": []}, {"output_changes.0.after": 5}],
)
async def test_a_plan_that_shows_something_else_than_it_would_do_is_stale(tmp_path, cloud, changes):
    data = enveloped("plan", edited(body_of((SAMPLES / "1/settled-plain/next.plan").read_bytes()), changes))
    with pytest.raises(StalePlanError):
        await (await holding(SETTLED, tmp_path, cloud=cloud)).apply(Plan.from_bytes(data), app=settled(4))
    assert cloud.calls() == []


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"key.method": "scrypt-40-8-1"}, '"scrypt-40-8-1".*upgrade reactiform'),
        ({"key.n": "1099511627776"}, "key header was altered"),
        ({"key.salt": "0" * 10**6}, "key header was altered"),
        ({"body": SNAPSHOT, "crc32": None}, "either a body"),
    ],
    ids=["method", "cost", "salt", "both forms"],
)
async def test_an_encrypted_envelope_chooses_no_cost_and_has_no_second_body(tmp_path, changes, cause):
    blobs = blobs_of(SAMPLES / "1/crashed-passphrase")
    blobs["state.json"] = json.dumps(edited(json.loads(blobs["state.json"]), changes)).encode()
    with pytest.raises(StateError, match=cause):
        await (await holding(blobs, tmp_path, PASSPHRASE)).plan(troubled(2))


@pytest.mark.parametrize(
    ("files", "cause"),
    [({"a": "000006-state.json"}, "state file of this head"), ({"a": "000005-state.json"}, "the same file")],
)
async def test_a_head_that_would_have_a_save_write_over_a_live_file_is_refused(copy_of, cloud, files, cause):
    (path,) = (folder := copy_of("1/settled-plain")).glob("state/*/head.json")
    head = json.loads(path.read_bytes())
    path.write_bytes(checksummed(head | {"generation": 5, "files": head["files"] | files}))
    with pytest.raises(StateError, match=cause):
        await workspace(FileBackend(folder / "state"), cloud, folder, None).state(APP)


async def test_a_head_that_names_millions_of_segments_is_refused_after_a_few(moto, tmp_path, cloud):
    await load_bucket(moto, bucket := SAMPLES / "1/crashed-s3/bucket")
    (path,) = bucket.glob("team/prod/heads/*")
    head = json.loads(path.read_bytes())
    head["blobs"]["journal.jsonl"]["series"] = dict.fromkeys(head["blobs"]["journal.jsonl"]["series"], 10**7)
    await moto.s3("put_object", Key=path.relative_to(bucket).as_posix(), Body=checksummed(head))
    with pytest.raises(StateError, match=r'is missing \(it held "journal.jsonl"'):
        await workspace(moto.backend(prefix="team/prod"), cloud, tmp_path, None).state(APP)
    assert len(moto.proxy.calls) < 40
