"""Write the samples of a new format: `python -m tests.state.formats.make 2`. It writes over no folder."""

import asyncio
import base64
import contextlib
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from benchmarks import parts
from benchmarks.proxy import proxy
from reactiform import AppError, AwsKms, LockHolder, Plaintext
from reactiform.aws.access import Aws
from reactiform.backends import AcquireRequest, AppendRequest, DynamoLock, FileBackend
from reactiform.providers.terraform.plugins import hashes, locks
from reactiform.state.entries import Begin, Close, Drop, Put
from reactiform.state.records import Intent, RecordedOptions, as_unread
from reactiform.storage.store import Store
from reactiform.values import urns
from tests.state.formats.program import (
    APP,
    PASSPHRASE,
    Bare,
    Cloud,
    Placed,
    described,
    journaled,
    large,
    marked,
    rotated,
    settled,
    troubled,
    unsaved,
    workspace,
)
from tests.support.registry import place
from tests.support.s3 import Service

SAMPLES = Path(__file__).with_name("samples")
# A real run would record this machine and its user.
HOLDER = LockHolder(id="job-7", operation="deploy", user="ci", host="runner.example", pid=4242, since=1700000000.5)


async def fail(request):
    raise RuntimeError("No.")


async def lose(request):
    raise TimeoutError


def after_checkpoint(then):
    async def call(request):
        await request.checkpoint({"id": f"id-{request.inputs['name']}"}, private=["half", b"way"])
        await then(request)

    return call


class Failing(Placed):
    def __init__(self, inner, *, saves, appends=lambda: False):
        super().__init__(inner)
        self._saves, self._appends = saves, appends

    async def save(self, request):
        # A run's first batch comes in a save.
        if self._appends() if request.put.get("journal.jsonl") else self._saves():
            raise OSError("The backend is gone.")
        return await super().save(request)

    async def append(self, request):
        if self._appends():
            raise OSError("The backend is gone.")
        return await super().append(request)


class Tearing(Placed):
    async def append(self, request):
        fields = {name: getattr(request, name) for name in ("app", "version", "lease", "name")}
        return await super().append(AppendRequest(**fields, data=request.data[: len(request.data) // 2]))


async def make_settled(folder, encryption):
    ws = workspace(Placed(FileBackend(folder / "state")), Cloud(), folder, encryption, concurrency=1)
    for edition in 1, 2, 3:
        await ws.deploy(settled(edition))
    (folder / "next.plan").write_bytes((await ws.plan(settled(4))).to_bytes())
    (folder / "destroy.plan").write_bytes((await ws.plan(APP, destroy=True, targets="dropped")).to_bytes())


async def make_crashed(folder, backend, encryption):
    cloud = Cloud()

    async def run(app, troubles, backend=backend, **keywords):
        cloud.before = troubles
        cloud.requests.clear()
        with contextlib.suppress(AppError):
            await workspace(backend, cloud, folder, encryption, concurrency=1, keep_history=2).deploy(
                app, allow_delete=True, **keywords
            )

    async def drift(request):
        return {"content": "by hand"}

    ws, app = workspace(backend, cloud, folder, encryption), troubled(2)
    await run(troubled(1), {})
    await run(app, {("create", "adopted"): lose}, targets="adopted")
    await ws.recover(app, adopt={"adopted": {"id": "id-adopted"}})
    cloud.before = {("read", "drifted"): drift}
    await ws.refresh(app, targets="drifted")
    await run(troubled(2, echo="echo-0"), {("create", "echo"): lose}, targets="echo-0")
    await run(app, {("create", "echo"): lose}, targets="echo")
    await run(app, {("delete", "swapped-1"): fail}, targets="swapped")
    await run(
        app, {("create", "half"): after_checkpoint(fail), ("create", "refused"): fail}, targets=["half", "refused"]
    )
    await run(app, {("update", "stuck"): fail}, targets="stuck")
    await run(app, {("update", "slow"): lose, ("delete", "vanishing"): lose}, targets=["slow", "vanishing"])
    late = {
        ("create", "lost"): lose,
        ("create", "denied"): fail,
        ("create", "checked"): after_checkpoint(lose),
        ("update", "unsure"): lose,
    }
    # The only save of this run is its last snapshot.
    await run(app, late, Failing(backend, saves=lambda: True), stacks="late")
    await run_out(backend, encryption, folder)


async def run_out(backend, encryption, folder):
    """Add the entries that take a race, a kill or another tool to come by, and a last batch that is torn."""
    store = Store(backend, APP, encryption, folder / "recovery", 100)
    store.hold(backend.lock, lease := await backend.lock.acquire(AcquireRequest(app=APP, holder=HOLDER)))
    ledger = await store.load()
    named = {record.inputs["name"]: record for record in ledger.objects.values()}
    steady = named["steady"]
    untried = [Begin(Intent("delete", "never sent", steady)), Close(steady.instance, "never sent", "untried")]
    await store.append(ledger, [*untried, Put(replace(named["imported"], dirty="imported"))])
    # As a kill just after a checkpoint leaves it.
    checked = named["checked"]
    wanted = replace(checked, outputs={}, private=None, tainted=False)
    await store.append(ledger, [Begin(Intent("create", "under way", wanted)), Put(checked, "under way", partial=True)])
    # Each of these is too long for the tail of an S3 head, so it makes a segment.
    await store.append(ledger, [Put(named["swapped-1"], old=True), Put(named["big"])])
    await store.append(ledger, [Put(named["big"])])
    store.backend = Tearing(backend)
    await store.append(ledger, [Drop(steady.instance)])
    # A dead process keeps no file lock, but it leaves its lease behind.
    if lease.duration is None:
        await backend.lock.release(lease)


async def make_unsaved(folder, encryption):
    cloud, backend, together = Cloud(), FileBackend(folder / "state"), asyncio.Barrier(4)
    await workspace(Placed(backend), cloud, folder, encryption).deploy(unsaved(1))

    async def wait(request):
        await together.wait()
        if request.inputs["name"] == "refused":
            await fail(request)

    calls = [("update", "changed"), ("delete", "removed"), ("create", "made"), ("create", "refused")]
    cloud.before = dict.fromkeys(calls, wait)

    def is_lost():
        return cloud.requests.keys() >= set(calls)

    with contextlib.suppress(AppError):
        failing = Failing(backend, saves=is_lost, appends=is_lost)
        await workspace(failing, cloud, folder, encryption).deploy(unsaved(2), allow_delete=True)


async def make_unfinished(folder):
    """A run that is cancelled and one that fails, in snapshots and again in a journal."""
    cloud, backend = Cloud(), FileBackend(folder / "state")
    await workspace(Placed(backend), cloud, folder, Plaintext()).deploy(rotated(1))

    async def cancel(request):
        run.cancel()
        await fail(request)

    for trouble, is_saved in (cancel, True), (fail, True), (cancel, False):
        cloud.before = {("update", "account"): trouble}
        ws = workspace(Failing(backend, saves=lambda is_saved=is_saved: not is_saved), cloud, folder, Plaintext())
        with contextlib.suppress(AppError):
            async with ws.start(rotated(2), allow_delete=True, concurrency=1) as run:
                await run.result()


async def make_described(folder):
    """Labels and parameters in the history, and in the journal of a destroy that did not finish."""
    cloud, backend = Cloud(), FileBackend(folder / "state")
    for edition in 1, 2:
        await workspace(Placed(backend), cloud, folder, Plaintext()).deploy(described(edition), actor="ci")
    cloud.before = {("delete", "steady"): fail}
    with contextlib.suppress(AppError):
        await workspace(Failing(backend, saves=lambda: True), cloud, folder, Plaintext()).destroy(APP, actor="ci")


async def make_large(folder):
    """A history of differences, and runs with notes."""
    ws = workspace(Placed(FileBackend(folder / "state")), Cloud(), folder, Plaintext())
    for edition in 1, 2, 3:
        await ws.deploy(large(edition), note=f"edition {edition}")


async def make_journaled(folder):
    """Results of creates that only a journal has, which are stored short where nothing is secret."""
    with contextlib.suppress(AppError):
        backend = Failing(FileBackend(folder / "state"), saves=lambda: bool(cloud.made))
        await workspace(backend, cloud := Bare(), folder, None).deploy(journaled())


async def make_marked(folder):
    """A hidden parameter, a former edge, one to a data source that is gone, and the marks that are rare."""
    await workspace(backend := Placed(FileBackend(folder / "state")), Cloud(), folder, Plaintext()).deploy(marked())
    store = Store(backend, APP, Plaintext(), folder / "recovery", 100)
    store.hold(backend.lock, lease := await backend.lock.acquire(AcquireRequest(app=APP, holder=HOLDER)))
    records = (ledger := await store.load()).objects.values()
    options = RecordedOptions(delete_provisioner=True)
    unread, triggered = sorted(records, key=lambda it: it.inputs["name"], reverse=True)
    marks = as_unread(replace(unread, edges=("read-earlier",))), replace(triggered, dirty="triggered")
    found = replace(unread, urn=urns.of_member(urns.of_stack(APP, "main"), "data", "thing", "found"), kind="data")
    found = replace(found, instance="read-earlier", edges=(triggered.instance,))
    edges = [Put(found), Put(replace(unread, edges=(found.instance, triggered.instance))), Drop(found.instance)]
    await store.commit(ledger, [*edges, *(Put(replace(it, options=options)) for it in marks)])
    await backend.lock.release(lease)


async def make_moved(folder):
    source, target = Placed(FileBackend(folder / "state")), Placed(FileBackend(folder / "gone"), "sample:there")
    ws = workspace(source, Cloud(), folder, Plaintext())
    await ws.deploy(unsaved(1))
    await ws.move_state(APP, target)
    shutil.rmtree(folder / "gone")


async def make_locked(folder):
    lock = FileBackend(folder / "state").lock
    lease = await lock.acquire(AcquireRequest(app=APP, holder=HOLDER))
    shutil.copy(*folder.glob("state/.locks/*/holder.json"), folder)
    await lock.release(lease)
    shutil.rmtree(folder / "state")


def make_plugin_lock(folder):
    lock = locks.LockFile(folder / "plugins.lock.json")
    with tempfile.TemporaryDirectory() as plugins:
        for version in "1.0.0", "2.0.0-rc1":
            package = hashes.package_hash(place(Path(plugins), version).parent)
            lock.record("registry.opentofu.org/acme/thing", version, package, [f"zh:{digit * 64}" for digit in "ab"])


async def make_local(root):
    for name, encryption in ("plain", Plaintext()), ("passphrase", PASSPHRASE):
        await make_settled(root / f"settled-{name}", encryption)
        await make_unsaved(root / f"unsaved-{name}", encryption)
        folder = root / f"crashed-{name}"
        await make_crashed(folder, backend := Placed(FileBackend(folder / "state")), encryption)
        ws = workspace(backend, Cloud(), folder, encryption)
        plan = await ws.plan(troubled(2), stacks="early", targets=["echo", "drifted"], replace="drifted", refresh=True)
        (folder / "resume.plan").write_bytes(plan.to_bytes())
    await make_unfinished(root / "unfinished")
    await make_described(root / "described")
    await make_large(root / "large")
    await make_journaled(root / "journaled")
    await make_marked(root / "marked")
    await make_moved(root / "moved")
    await make_locked(root / "locked")
    make_plugin_lock(root / "plugins")


async def make_remote(root, moto):
    """`moto` is a `Service` with a bucket."""
    folder = root / "crashed-s3"
    await make_crashed(folder, moto.backend(direct=True, prefix="team/prod", lease_duration=60), Plaintext())
    for key, data in (await moto.objects()).items():
        (folder / "bucket" / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / "bucket" / key).write_bytes(data)

    folder = root / "dynamodb"
    await moto.make_table(table := f"{moto.name}-locks")
    lock = DynamoLock(table, prefix="prod", endpoint_url=moto.url, session=moto.session)
    await workspace(FileBackend(folder / "state"), Cloud(), folder, Plaintext(), lock=lock).deploy(unsaved(1))
    await lock.acquire(AcquireRequest(app=APP, holder=HOLDER))
    await lock.close()
    (item,) = (await moto.aws.call("dynamodb", "scan", TableName=table))["Items"]
    (folder / "item.json").write_text(json.dumps(item, indent=2) + "\n")

    folder = root / "settled-kms"
    arn = (await moto.aws.call("kms", "create_key"))["KeyMetadata"]["Arn"]
    await make_settled(folder, AwsKms(arn, endpoint_url=moto.proxy.url, session=moto.session))
    # No other moto has this key, so the test replays this call.
    request = json.loads(moto.proxy.calls[-1].body)
    blob = {"CiphertextBlob": base64.b64decode(request["CiphertextBlob"])}
    key = (await moto.aws.call("kms", "decrypt", **request | blob))["Plaintext"]
    exchange = {"request": request, "reply": {"KeyId": arn, "Plaintext": base64.b64encode(key).decode()}}
    (folder / "decrypt.json").write_text(json.dumps(exchange, indent=2) + "\n")


async def make(root, moto):
    root.mkdir()  # This refuses samples that exist.
    await make_local(root)
    await make_remote(root, moto)
    for folder in list(root.glob("*/state/.locks")):
        shutil.rmtree(folder)


async def main(root):
    with tempfile.TemporaryDirectory() as home, parts.offline(Path(home)) as settings, parts.moto(settings) as url:
        environment = parts.environment(settings)
        os.environ.clear()
        os.environ.update(environment, REACTIFORM_ACTOR="ci")
        aws = Aws(None, url)
        await aws.call("s3", "create_bucket", Bucket="samples")
        async with proxy(url) as between:
            await make(root, Service(url, between, aws, None, "samples"))
        await aws.close()


if __name__ == "__main__":
    (name,) = sys.argv[1:]
    asyncio.run(main(SAMPLES / name))
