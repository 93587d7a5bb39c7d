"""Real plugins, a workspace on files, and a directory for the folders."""

import json
import os
import select
import subprocess
import time

import anyio

from reactiform import App, Plaintext, Stack, Workspace, terraform
from reactiform.backends import FileBackend
from reactiform.providers.terraform import TerraformProvider
from reactiform.terraform.folders.folder_store import FolderStore

PATIENCE = 120


class Kit:
    @classmethod
    async def load(cls, plugin_dir):
        kit = cls()
        kit.plugin_dir = plugin_dir
        kit.providers = [kit.provider(name) for name in ("random", "local", "tls")]
        kit.random, kit.local, kit.tls = [await provider.bindings() for provider in kit.providers]
        return kit

    def provider(self, kind, **keywords):
        return TerraformProvider(f"hashicorp/{kind}", plugin_dirs=[self.plugin_dir], **keywords)


class Place:
    def __init__(self, kit, root):
        self.kit = kit
        self.root = root
        self.dir = root / "folders"
        self.things = root / "things"
        self.things.mkdir(parents=True)
        self.backend = FileBackend(root / "state")
        self.warnings = []
        self.use()

    def use(self, **keywords):
        self.ws = Workspace(self.backend, **{"providers": self.kit.providers, "encryption": Plaintext()} | keywords)

    def file(self, id, options=None, *, content="x", name=None):
        return self.kit.local.File(id, options, filename=str(self.things / (name or id)), content=content)

    @property
    def made(self):
        return sorted(path.name for path in self.things.iterdir())

    async def render(self, app):
        return await terraform.render(self.ws, app, self.dir)

    async def plan(self, app, **keywords):
        return await terraform.plan(self.ws, app, self.dir, on_warning=self.warnings.append, **keywords)

    async def apply(self, app, **keywords):
        return await terraform.apply(self.ws, app, self.dir, on_warning=self.warnings.append, **keywords)

    async def destroy(self, app, **keywords):
        return await terraform.destroy(self.ws, app, self.dir, on_warning=self.warnings.append, **keywords)

    def text(self, path):
        return (self.dir / path).read_text(encoding="utf-8")

    def body(self, path):
        """Without the two lines that every file begins with."""
        return self.text(path).split("\n", 3)[3]

    async def folder_store(self):
        store = self.ws._setup.store("shop")
        await store.load()
        return await FolderStore.load(store)

    async def stored(self):
        """By folder, the addresses that the backend has."""
        return {folder: sorted(state.resources) for folder, state in (await self.folder_store()).states.items()}

    def by_hand(self, *command, folder=".", secrets=None, status=0):
        environment = os.environ | {name: secret.reveal() for name, secret in (secrets or {}).items()}
        done = subprocess.run(command, cwd=self.dir / folder, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def check_format(self):
        assert self.by_hand("tofu", "fmt", "-check", "-diff", "-recursive") == ""


def shop(*members, **outputs):
    return App("shop", Stack("main", *members, outputs=outputs))


def state(*names, lineage="one", serial=1, **more):
    provider = 'provider["registry.terraform.io/hashicorp/random"]'
    instances = [{"schema_version": 0, "attributes": {"id": "a-pet"}}]
    entries = [
        {"mode": "managed", "type": "random_pet", "name": it, "provider": provider, "instances": instances}
        for it in names
    ]
    document = {"version": 4, "terraform_version": "1.11.0", "serial": serial, "lineage": lineage, "resources": entries}
    return json.dumps(document | more).encode()


class Gate:
    """A named pipe where a `local_file` is to be. With `FILLER` in its content, its create lasts until `open`."""

    FILLER = "." * 70_000

    def __init__(self, path):
        self._path = path
        os.mkfifo(path)
        self._end = os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        os.close(self._end)  # So that no plugin waits for ever.

    def is_reached(self):
        return bool(select.select([self._end], [], [], 0)[0])

    def open(self):
        """Let the create finish, and leave the file that it wrote."""
        os.set_blocking(self._end, True)
        data = b"".join(iter(lambda: os.read(self._end, 2**16), b""))
        self._path.unlink()
        self._path.write_bytes(data)


async def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (await found if hasattr(found := condition(), "__await__") else found):
        assert time.monotonic() < deadline, "It never happened."
        await anyio.sleep(0.02)
