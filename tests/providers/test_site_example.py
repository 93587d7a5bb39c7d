import hashlib
import json
import runpy
import shutil
from pathlib import Path

import pytest

from reactiform import Provider, Workspace
from reactiform.backends import FileBackend
from reactiform.providers.local.provider import LocalProvider
from reactiform.values import urns

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


class Copy:
    def __init__(self, root):
        self.site, self.public = root / "site", root / "public"
        shutil.copytree(EXAMPLES / "site", self.site)
        self.program = shutil.copy(EXAMPLES / "site.py", root)
        self.state = root / "state"
        self.ws = Workspace(FileBackend(self.state))

    @property
    def app(self):
        return runpy.run_path(self.program)["app"]

    async def deploy(self):
        plan = await self.ws.plan(self.app)
        await self.ws.apply(plan)
        self.check()
        return {urns.parse(change.urn).id: change.action for change in plan.changes}

    def manifest(self):
        return json.loads((self.public / "manifest.json").read_bytes())

    def check(self):
        sources = {str(p.relative_to(self.site)): p.read_bytes() for p in self.site.rglob("*") if p.is_file()}
        manifest = self.manifest()
        assert {name: (self.public / copy).read_bytes() for name, copy in manifest.items()} == sources
        assert all(hashlib.sha256(sources[name]).hexdigest()[:12] in copy for name, copy in manifest.items())
        assert {path.name for path in self.public.iterdir()} == {*manifest.values(), "manifest.json"}


@pytest.fixture
async def copy(tmp_path):
    copy = Copy(tmp_path / "an {odd} folder")
    assert set((await copy.deploy()).values()) == {"create"}
    return copy


async def test_a_second_run_changes_nothing_from_any_working_directory(copy, monkeypatch):
    monkeypatch.chdir(copy.site)
    assert not await copy.ws.plan(copy.app)
    assert not await copy.ws.plan(copy.app, refresh=True)


async def test_an_edit_changes_one_copy_and_the_manifest(copy):
    (copy.site / "index.html").write_text("new")
    assert await copy.deploy() == {"index.html": "replace", "manifest": "update"}


async def test_files_can_be_added_and_removed(copy):
    (copy.site / "img").mkdir()
    for name in ("manifest.json", "public", "img/café {1}.bin", "img/logo.svg"):
        (copy.site / name).write_bytes(b"\xff\x00")
    assert sorted((await copy.deploy()).values()) == ["create"] * 4 + ["update"]
    (copy.site / "logo.svg").unlink()
    assert await copy.deploy() == {"logo.svg": "delete", "manifest": "update"}
    shutil.rmtree(copy.site)
    await copy.deploy()
    assert copy.manifest() == {}


async def test_the_manifest_never_names_a_missing_file(copy):
    local, missing = LocalProvider(), []

    def watched(method):
        async def call(_, request):
            result = await method(request)
            missing.append([name for name in copy.manifest().values() if not (copy.public / name).exists()])
            return result

        return call

    methods = {name: watched(getattr(local, name)) for name in ("describe", "plan", "create", "update", "delete")}
    copy.ws = Workspace(
        FileBackend(copy.state), providers=[type("Watched", (Provider,), methods)("reactiform.local")], concurrency=1
    )
    (copy.site / "index.html").write_text("new")
    (copy.site / "logo.svg").rename(copy.site / "mark.svg")
    await copy.deploy()
    assert missing
    assert not any(missing)


async def test_destroy_removes_it_all(copy):
    await copy.ws.destroy(copy.app)
    assert not copy.public.exists()
    assert not (await copy.ws.state("site")).resources
