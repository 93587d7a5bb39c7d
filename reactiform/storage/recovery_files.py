"""The local files that take a run's results when its backend will not."""

from __future__ import annotations

import contextlib
import hashlib
from pathlib import Path

import anyio.to_thread

from reactiform.state.documents import canonical
from reactiform.state.ledger import new_ids
from reactiform.system.files import make_folder, write_atomically
from reactiform.values.errors import StateError


class RecoveryFiles:
    """Those of one app in one backend."""

    def __init__(self, folder: Path | None, address: str, app: str) -> None:
        self._chosen = folder
        self._prefix = hashlib.sha256(canonical([address, app]).encode()).hexdigest()[:24]

    @property
    def _folder(self) -> Path:
        import platformdirs

        return self._chosen or platformdirs.user_state_path("reactiform") / "recovery"

    async def read(self) -> dict[Path, bytes]:
        """Oldest first."""
        return await anyio.to_thread.run_sync(self._read)

    async def write(self, data: bytes) -> Path:
        return await anyio.to_thread.run_sync(self._write, data)

    async def remove(self, path: Path) -> None:
        try:
            await anyio.Path(path).unlink(missing_ok=True)
        except OSError as error:
            raise StateError(f"The recovery file {path} is taken in, but cannot be removed: {error}") from error

    def _read(self) -> dict[Path, bytes]:
        found = {}
        try:
            for path in sorted(it for it in self._folder.glob("*.json") if it.name.startswith(f"{self._prefix}-")):
                # A reader holds no lock, so a run may have just taken this one in.
                with contextlib.suppress(FileNotFoundError):
                    found[path] = path.read_bytes()
        except OSError as error:
            raise StateError(f"The recovery files in {self._folder} cannot be read: {error}") from error
        return found

    def _write(self, data: bytes) -> Path:
        folder = self._folder
        make_folder(folder)
        path = folder / f"{self._prefix}-{next(new_ids())}.json"
        write_atomically(path, data)
        return path
