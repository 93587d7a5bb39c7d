"""The lock file: the versions that were chosen, and the hashes that their packages must have. Everything blocks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import filelock
import msgspec
from msgspec import Meta, Struct

from reactiform.providers.terraform.plugins.errors import PluginError
from reactiform.providers.terraform.plugins.folders import scratch_path, this_platform
from reactiform.providers.terraform.plugins.sources import ProviderAddress, is_full_source
from reactiform.providers.terraform.plugins.versions import Constraint, parse_version
from reactiform.system.files import write_atomically
from reactiform.values import strict_json
from reactiform.values.text import printable, quoted

FORMAT = 1
MOST_BYTES = 4 * 2**20


class Hashes(Struct, forbid_unknown_fields=True):
    """`packages` are the unpacked folders by platform, and `archives` the signed zip files of every platform."""

    packages: dict[str, Annotated[str, Meta(pattern=r"\Ah1:[A-Za-z0-9+/]{43}=\Z")]] = {}
    archives: list[Annotated[str, Meta(pattern=r"\Azh:[0-9a-f]{64}\Z")]] = []


class _Formatted(Struct):
    format: int


class _LockFileContent(Struct, forbid_unknown_fields=True):
    format: Annotated[int, Meta(ge=1)]
    providers: dict[str, dict[str, Hashes]]


class Pin(Struct, frozen=True):
    source: ProviderAddress
    version: str
    hashes: Hashes


class LockFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.name = quoted(str(path))

    def pin(self, sources: Sequence[ProviderAddress], constraint: Constraint) -> Pin | None:
        """The newest recorded version that `constraint` allows."""
        providers = self._read().providers
        for source in sources:
            versions = providers.get(str(source), {})
            if version := constraint.newest(versions):
                return Pin(source, version, versions[version])
        return None

    def record(self, source: str, version: str, package: str, archives: Iterable[str] = ()) -> None:
        """Add this platform's hash of a version. What is recorded already is never changed."""
        path = self._path.resolve()
        guard = scratch_path("guards", path)
        guard.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(guard):
            document = self._read()
            versions = document.providers.setdefault(source, {})
            hashes = versions.setdefault(version, Hashes(archives=sorted(archives)))
            if hashes.packages.setdefault(this_platform(), package) != package:
                raise PluginError(f"Another run has just recorded another build of {source} {version} in {self.name}.")
            data = msgspec.json.format(msgspec.json.encode(document, order="sorted")) + b"\n"
            write_atomically(path, data, private=False, parents=True)

    def _read(self) -> _LockFileContent:
        try:
            with self._path.open("rb") as file:
                data = file.read(MOST_BYTES + 1)
        except FileNotFoundError:
            return _LockFileContent(FORMAT, {})
        if len(data) > MOST_BYTES:
            raise PluginError(f"The lock file {self.name} is larger than the limit of {MOST_BYTES:,} bytes.")
        try:
            loaded = strict_json.load(data)
            if (format := msgspec.convert(loaded, _Formatted).format) > FORMAT:
                raise PluginError(
                    f"The lock file {self.name} has format {format}, and this reactiform reads up to {FORMAT}. "
                    "Upgrade reactiform."
                )
            document = msgspec.convert(loaded, _LockFileContent)
            # An entry that no look-up could match would silently lock nothing.
            for source, versions in document.providers.items():
                if not is_full_source(source):
                    raise ValueError(f"{quoted(source)} is not a full address in lower case")
                for version in versions:
                    if parse_version(version) is None:
                        raise ValueError(f"{quoted(version)} is not a version")
            return document
        except strict_json.BadJson as error:
            problem = str(error)
        except (ValueError, msgspec.ValidationError) as error:
            problem = f"cannot be read: {printable(str(error)).rstrip('.')}"
        raise PluginError(
            f"The lock file {self.name} {problem}. "
            "Restore it from version control, or delete it to choose every version afresh."
        )
