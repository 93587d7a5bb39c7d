"""examples/tenants.py, as a process of its own under uvicorn. Locking its database holds every deploy in mid-call."""

import asyncio
import contextlib
import json
import signal
import socket
import sqlite3
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest

from benchmarks import parts
from reactiform import Passphrase, Workspace
from reactiform.backends import FileBackend
from reactiform.values import urns

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[3] / "examples" / "tenants.py"
ORDER = {"pages": {"index": "Hello"}}
RESOURCES = {"account", "key", "folder", "settings", "index.txt"}
ENCRYPTION = Passphrase("open sesame")


class Service:
    def __init__(self, root, settings):
        self.root, self.port = root, parts.free_port()
        self.log = root / f"{self.port}.log"
        self.workspace = Workspace(FileBackend(root / "state"), encryption=ENCRYPTION)
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, EXAMPLE, "--root", root, "--port", str(self.port)],
                env=parts.environment({**settings, "TENANTS_PASSPHRASE": "open sesame"}),
                stdout=subprocess.DEVNULL,
                stderr=log,
            )

    def is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @contextlib.asynccontextmanager
    async def client(self):
        while not self.is_listening():
            assert self.process.poll() is None, self.log.read_text()
            await asyncio.sleep(0.02)
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        async with aiohttp.ClientSession(f"http://127.0.0.1:{self.port}", connector=connector) as client:
            yield client

    def database(self):
        return contextlib.closing(sqlite3.connect(self.root / "accounts.db", timeout=600, isolation_level=None))

    @contextlib.contextmanager
    def held(self):
        with self.database() as connection:
            connection.execute("BEGIN EXCLUSIVE")
            yield

    def accounts(self):
        with self.database() as connection:
            return dict(connection.execute("SELECT tenant, number FROM accounts"))


@contextlib.contextmanager
def serving(root, settings):
    service = Service(root, settings)
    with service.process:
        try:
            yield service
        finally:
            service.process.kill()
    assert "Traceback" not in service.log.read_text(), service.log.read_text()


@pytest.fixture(scope="module")
def service(tmp_path_factory, offline_settings):
    with serving(tmp_path_factory.mktemp("tenants"), offline_settings) as service:
        yield service


async def read(response, until=lambda event: False):
    assert (response.status, response.content_type) == (200, "text/event-stream"), await response.text()
    events = []
    while block := (await response.content.readuntil(b"\n\n")).decode():
        if not block.startswith(":"):
            fields = dict(line.split(": ", 1) for line in block.strip().splitlines())
            events.append(event := json.loads(fields["data"]))
            assert (fields["id"], fields["event"]) == (str(event["seq"]), event["kind"])
            if until(event):
                break
    return events


async def status_of(request):
    async with request as response:
        return response.status


def named(events, kind):
    return {urns.parse(event["urn"]).id for event in events if event["kind"] == kind}


def is_held(event):
    return named([event], "step_started") == {"account"}


def assert_whole(events, end):
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (events[0]["kind"], events[-1]["kind"]) == ("run_started", end)


async def test_two_hundred_tenants_are_provisioned_at_once(service):
    names = [f"tenant-{number}" for number in range(200)]
    async with service.client() as client:
        with service.held():
            orders = (client.post(f"/tenants/{name}", json={"pages": {"index": name}}) for name in names)
            streams = await asyncio.gather(*orders)
            beginnings = await asyncio.gather(*(read(stream, is_held) for stream in streams))
            # All are in a provider call now, and the service still answers.
            assert all(is_held(events[-1]) for events in beginnings)
            assert await status_of(client.get("/tenants/nobody")) == 404
        ends = await asyncio.gather(*map(read, streams))
        shown = await (await client.get("/tenants/tenant-7")).json()
    accounts, keys = service.accounts(), set()
    for name, beginning, end in zip(names, beginnings, ends, strict=True):
        assert_whole(events := beginning + end, "run_succeeded")
        assert ({event["app"] for event in events}, named(events, "step_succeeded")) == ({name}, RESOURCES)
        settings = json.loads((service.root / "sites" / name / "settings.json").read_text())
        assert settings["account"] == accounts[name]
        assert settings["key"] not in repr(events)
        assert (service.root / "sites" / name / "index.txt").read_text() == name
        keys.add(settings["key"])
    assert (len(keys), shown) == (200, {"resources": 5, "account": accounts["tenant-7"]})


async def test_a_deploy_outlives_a_client_that_disconnects(service):
    async with service.client() as client:
        with service.held():
            stream = await client.post("/tenants/gone", json=ORDER)
            await read(stream, is_held)
            stream.close()
            # The answer shows that the service has had its turn to notice, and that the run still has the lock.
            assert await status_of(client.post("/tenants/gone", json=ORDER)) == 409
        while await service.workspace.locked("gone"):  # noqa: ASYNC110 - it is another process's lock.
            await asyncio.sleep(0.02)
        assert (await (await client.get("/tenants/gone")).json())["resources"] == 5


async def test_a_client_that_reconnects_gets_each_event_once(service):
    async with service.client() as client:
        with service.held():
            stream = await client.post("/tenants/back", json=ORDER)
            events = await read(stream, is_held)
            stream.close()
            stream = await client.get(stream.url.path, headers={"Last-Event-ID": str(events[-1]["seq"])})
        events += await read(stream)
        assert_whole(events, "run_succeeded")
        assert await read(await client.get(stream.url.path, headers={"Last-Event-ID": "3"})) == events[3:]
        for last, status in ((str(len(events)), 204), ("soon", 422), ("-1", 422)):
            assert await status_of(client.get(stream.url.path, headers={"Last-Event-ID": last})) == status
        assert await status_of(client.get("/runs/unknown/events")) == 404


async def test_a_tenant_is_changed_and_removed(service):
    home = service.root / "sites" / "brief"
    async with service.client() as client:
        await read(await client.post("/tenants/brief", json=ORDER))
        for slip in {}, {"page": ORDER["pages"]}, {"pages": {}, "index": "Hello"}:
            assert await status_of(client.post("/tenants/brief", json=slip)) == 422
        events = await read(await client.post("/tenants/brief", json={"pages": {"about": "Us"}}))
        assert named(events, "step_succeeded") == {"index.txt", "about.txt"}
        assert {path.name for path in home.iterdir()} == {"settings.json", "about.txt"}
        assert_whole(await read(await client.delete("/tenants/brief")), "run_succeeded")
        assert await status_of(client.get("/tenants/brief")) == 404
        assert await status_of(client.delete("/tenants/brief")) == 404
    assert not home.exists()
    assert "brief" not in service.accounts()


async def test_one_tenants_failure_disturbs_no_other(service):
    (service.root / "sites" / "taken").mkdir(parents=True)
    async with service.client() as client:
        events = await read(await client.post("/tenants/taken", json=ORDER))
        assert_whole(events, "run_failed")
        assert (named(events, "step_failed"), named(events, "step_skipped")) == ({"folder"}, {"settings", "index.txt"})
        assert_whole(await read(await client.post("/tenants/next", json=ORDER)), "run_succeeded")


@pytest.mark.parametrize(
    ("tenant", "pages"),
    [("Not.A.Name", {}), ("fine", {"../outside": ""}), ("fine", {"index": "\ud800"}), ("fine", {"\ud800": ""})],
)
async def test_a_bad_name_or_text_is_refused(service, tenant, pages):
    async with service.client() as client:
        assert await status_of(client.post(f"/tenants/{tenant}", json={"pages": pages})) == 422
    assert await service.workspace.apps(tenant) == []


async def test_a_shutdown_in_mid_deploy_loses_nothing_and_a_restart_finishes(tmp_path, offline_settings):
    names = [f"tenant-{number}" for number in range(10)]
    with serving(tmp_path, offline_settings) as service:
        async with service.client() as client:
            with service.held():
                streams = await asyncio.gather(*(client.post(f"/tenants/{name}", json=ORDER) for name in names))
                beginnings = await asyncio.gather(*(read(stream, is_held) for stream in streams))
                streams.pop().close()  # Nothing but the lifespan waits for this one.
                service.process.terminate()
                while service.is_listening():  # noqa: ASYNC110 - it is another process's socket.
                    await asyncio.sleep(0.02)
            ends = await asyncio.gather(*map(read, streams))
        assert service.process.wait() == -signal.SIGTERM
    for beginning, end in zip(beginnings[:-1], ends, strict=True):
        assert_whole(beginning + end, "run_cancelled")
        assert "account" in named(end, "step_succeeded")
        assert named(end, "step_skipped") >= {"folder", "settings", "index.txt"}
    accounts = service.accounts()
    for name in names:
        state = await service.workspace.state(name)
        numbers = [record.outputs["number"] for record in state.resources.values() if record.type == "account"]
        assert (numbers, state.interrupted, await service.workspace.locked(name)) == ([accounts[name]], (), None)
    with serving(tmp_path, offline_settings) as service:
        async with service.client() as client:
            for name in names:
                assert_whole(events := await read(await client.post(f"/tenants/{name}", json=ORDER)), "run_succeeded")
                assert named(events, "step_started") - {"key"} == {"folder", "settings", "index.txt"}
    assert service.accounts() == accounts
