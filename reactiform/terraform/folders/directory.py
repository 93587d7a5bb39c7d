"""`RenderDirectory`: the folders on disk. Its methods block, except `claimed`."""

from __future__ import annotations

import codecs
import contextlib
import fcntl
import os
import shutil
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import anyio
import anyio.to_thread
import msgspec

from reactiform.system.files import write_atomically
from reactiform.terraform.folders import manifest
from reactiform.terraform.folders.layout import Layout
from reactiform.terraform.folders.manifest import FolderRecord, Manifest
from reactiform.terraform.folders.module_files import FILES, HEADER, files_of
from reactiform.values.errors import DeclarationError, LockError, StateError
from reactiform.values.text import listing, printable, quoted

MANIFEST = "reactiform.json"
_WORK = ".reactiform-work"
_IGNORED = f"""\
{HEADER}
# A state holds secrets in the clear.
*.tfstate
*.tfstate.*
.terraform/
.terraform.lock.hcl
.terragrunt-cache/
/{_WORK}/
"""


class RenderDirectory:
    def __init__(self, path: Path, app: str) -> None:
        self.path = path
        self.app = app
        self.work = path / _WORK
        """Only its owner can enter it."""
        self.claim = -1
        """Inside `claimed`, a descriptor that keeps others out for as long as any process has it open."""

    @contextlib.asynccontextmanager
    async def claimed(self, max_wait: float) -> AsyncIterator[None]:
        deadline = time.monotonic() + max_wait
        with self.explaining():
            await anyio.to_thread.run_sync(lambda: self.path.mkdir(parents=True, exist_ok=True))
            self.claim = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            while not _locks(self.claim):
                if time.monotonic() >= deadline:
                    raise LockError(f"Terraform is at work in {printable(str(self.path))}. Wait until it has ended.")
                await anyio.sleep(0.05)
            yield
        finally:
            os.close(self.claim)

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            where = printable(str(error.filename or self.path))
            raise StateError(f"Cannot use {where}: {error.strerror or error}.") from error

    def manifest(self) -> Manifest:
        path = self.path / MANIFEST
        with self.explaining():
            data = read(path)
        if data is None:
            return Manifest(manifest.VERSION, self.app)
        found = manifest.read(data, Manifest, f"The file {printable(str(path))}")
        if found.app != self.app:
            raise DeclarationError(
                f"{printable(str(self.path))} holds the folders of app {quoted(found.app)}. "
                f"Give app {quoted(self.app)} a directory of its own."
            )
        return found

    def write(self, layout: Layout, in_run: bool = False) -> None:
        """Bring the files up to date. It changes none if any of them is somebody else's."""
        earlier = self.manifest()
        wanted = {self.path / ".gitignore": _IGNORED.encode()}
        for folder, module in layout.modules.items():
            files = files_of(self.app, module, in_run)
            wanted |= {self.path / folder / name: text.encode() for name, text in files.items()}
        with self.explaining():
            present = {path: read(path) for path in wanted}
            if foreign := [quoted(str(path)) for path, data in present.items() if not _is_ours(data)]:
                raise DeclarationError(
                    f"Nothing was rendered, since reactiform did not write {listing(foreign)} and would overwrite "
                    "that. Move it away, or choose another directory."
                )
            records = {folder: _without_secrets(module.record()) for folder, module in layout.modules.items()}
            gone = {folder: record for folder, record in earlier.folders.items() if folder not in records}
            # First, so that a crash leaves no folder that the manifest does not know.
            self._write_manifest(records | gone, layout)
            for path, data in wanted.items():
                if present[path] != data:
                    write_atomically(path, data, private=False, durable=False, parents=True)
            for folder in gone:
                for path in (self.path / folder / name for name in FILES):
                    if _is_ours(read(path)):
                        path.unlink(missing_ok=True)
                with contextlib.suppress(OSError):  # It stays if anything else is in it.
                    (self.path / folder).rmdir()
            self._write_manifest(records, layout)

    def _write_manifest(self, records: dict[str, FolderRecord], layout: Layout) -> None:
        document = Manifest(manifest.VERSION, self.app, records, dict(layout.moves))
        data = msgspec.json.format(msgspec.json.encode(document, order="deterministic"), indent=2) + b"\n"
        if read(self.path / MANIFEST) != data:
            write_atomically(self.path / MANIFEST, data, private=False, durable=False, parents=True)

    def state_path(self, folder: str) -> Path:
        return self.path / folder / "terraform.tfstate"

    def id(self) -> str | None:
        """What tells this directory from another at the same path."""
        try:
            return (self.work / "id").read_text(errors="replace")
        except OSError:
            return None

    def prepare_work(self) -> None:
        with self.explaining():
            self.work.mkdir(mode=0o700, exist_ok=True)
            self.work.chmod(0o700)
            if self.id() is None:
                write_atomically(
                    self.work / "id", uuid.uuid4().hex.encode(), private=False, durable=False, parents=True
                )
            self.clear_scratch()
            self.scratch.mkdir()

    @property
    def scratch(self) -> Path:
        """For the plans of one run, which hold secrets."""
        return self.work / "run"

    def applying(self, folder: str) -> Path:
        """A file that is there from the start of an apply until Terraform has ended in good order."""
        return self.work / f"{folder}.applying"

    def cut_off(self) -> list[str]:
        """Once no Terraform is at work, the folders in which one may have made what it did not record."""
        return sorted(path.stem for path in self.work.glob("*.applying"))

    def clear_folder(self, folder: str) -> None:
        """Remove what runs have left of a folder that is destroyed."""
        for path in (self.work / "data" / folder, self.path / folder / ".terragrunt-cache"):
            shutil.rmtree(path, ignore_errors=True)
        with contextlib.suppress(OSError):
            for note in self.work.glob(f"{folder}.*"):
                note.unlink()
            self.state_path(folder).unlink(missing_ok=True)
            (self.path / folder / ".terraform.lock.hcl").unlink(missing_ok=True)
            (self.path / folder).rmdir()

    def clear_scratch(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)


def _locks(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_ours(data: bytes | None) -> bool:
    return data is None or data.removeprefix(codecs.BOM_UTF8).startswith(HEADER.encode())


def _without_secrets(record: FolderRecord) -> FolderRecord:
    change = msgspec.structs.replace
    return change(
        record, providers={k: change(it, secrets=dict.fromkeys(it.secrets)) for k, it in record.providers.items()}
    )


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
