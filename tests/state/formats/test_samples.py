"""The samples never change, and this version writes nothing that the latest of them do not show."""

import contextlib
import hashlib
import json

import pytest

from reactiform import App, Options, Plaintext, Stack
from reactiform.backends import MemoryBackend
from tests.state.formats import make
from tests.state.formats.make import SAMPLES
from tests.state.formats.program import Thing, thing, workspace

CHECKSUMS = {
    "1": "d0f665e94b30c4258e42bcda805567d237f3738e5ccc5869f7ed8331a8b442bf",
    "2": "e38acab14256a3753cb06911c8d68ab3e903bcc50a30f184f4200480fe75fed9",
}
# Users' own keys, and names that are random.
OPEN_ENDED = {
    "inputs",
    "outputs",
    "config",
    "private",
    "drift",
    "value",
    "before",
    "after",
    "found",
    "planned",
    "provider_before",
    "provider_after",
    "barriers",
    "former_edges",
    "files",
    "series",
    "labels",
    "parameters",
}
CHOICES = {"format", "kind", "entry", "operation", "outcome", "dirty", "action", "method", "side"}


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def checksum(folder):
    lines = (f"{hashlib.sha256(data).hexdigest()} {name}\n" for name, data in sorted(files_in(folder).items()))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def test_no_sample_has_changed():
    assert {folder.name: checksum(folder) for folder in SAMPLES.iterdir()} == CHECKSUMS


async def test_the_script_does_not_write_over_samples():
    with pytest.raises(FileExistsError):
        await make.make(SAMPLES / "1", None)


def fields_in(value, path=()):
    if isinstance(value, list):
        return {field for item in value for field in fields_in(item, path)}
    if not isinstance(value, dict):
        return {(*path, value)} if path and path[-1] in CHOICES else set()
    found = set()
    for key, item in value.items():
        name = "*" if path[-1:] in (("blobs",), ("observed",)) else key
        is_open = name in OPEN_ENDED and (*path, name) != ("body", "outputs")
        found |= {(*path, name)} | (set() if is_open else fields_in(item, (*path, name)))
    return found


def stored_fields(folder):
    found = set()
    for data in files_in(folder).values():
        for text in {data, *data.splitlines()}:
            with contextlib.suppress(ValueError):
                found |= fields_in(json.loads(text))
    return found


async def test_a_new_field_or_choice_needs_a_new_format_with_samples_of_its_own(tmp_path, moto, is_full):
    """An earlier version would call it damage, where it should ask for an upgrade."""
    # The tests of shared state pin the fields in S3 and DynamoDB in less time.
    await (make.make(tmp_path / "fresh", moto) if is_full else make.make_local(tmp_path / "fresh"))
    written = stored_fields(tmp_path / "fresh")
    assert ("body", "entries", "outcome", "untried") in written
    assert written - stored_fields(SAMPLES / max(CHECKSUMS, key=int)) == set()


async def test_a_plans_digest_is_as_documented(tmp_path, cloud):
    ws = workspace(MemoryBackend(), cloud, tmp_path, Plaintext())
    await ws.deploy(App("a", Stack("s", thing("old", holds_data=True), thing("was"), outputs={"stale": 1})))
    old, was, moved, found, new = (
        f"urn:app:{{a}}:stack:{{{stack}}}:resource:thing:{{{name}}}"
        for stack, name in [("s", "old"), ("s", "was"), ("s", "moved"), ("s", "found"), ("t", "é")]
    )
    first = Stack("s", Thing("moved", Options(moved_from="was"), name="was"), thing("found", import_id="7"))
    last = thing("é", {"z": 1e22, "a": b"\xff"}, protect=True, timeout=2)
    plan = await ws.plan(App("a", first, Stack("t", last, depends_on=[first], outputs={"id": last.id})))
    new = new.replace("é", "\\u00e9")
    inputs = '{"content":{"a":{"$bytes":"/w=="},"z":1e+22},"name":"\\u00e9"}'
    facts = f"""\
["barrier","urn:app:{{a}}:stack:{{s}}",["{found}","{moved}"]]
["create","{new}"]
["declare","{found}","cloud",{{"name":"found"}},{{}},[]]
["declare","{moved}","cloud",{{"name":"was"}},{{}},[]]
["declare","{new}","cloud",{inputs},{{"protect":true,"timeout":2.0}},["urn:app:{{a}}:stack:{{s}}"]]
["delete","{(await ws.state("a")).resources[old].instance}",{{"holds_data":true}}]
["import","{found}","7"]
["move","{was}","{moved}"]
["provider","cloud","1.2",{{"key":{{"$secret":"k-1"}},"region":"north","salt":{{"$bytes":"AQ=="}}}},"account-1/north"]
["publish","t","id",{{"$unknown":true}}]
["unpublish","s","stale"]
"""
    assert json.loads(plan.to_bytes())["body"]["digest"] == hashlib.sha256(facts.encode()).hexdigest()
