"""What is remembered of an app's folders, since it must hold after a declaration is gone.

The field names are a stored format: in the directory, and under `terraform/` in the backend.
"""

from __future__ import annotations

from typing import TypeVar

from msgspec import Struct, field

from reactiform.errors import StateError
from reactiform.state.envelope import decoded
from reactiform.state.records import Stored

VERSION = 1

T = TypeVar("T")


class Guards(Stored, frozen=True):
    urn: str
    protect: bool = False
    holds_data: bool = False
    retain: bool = False

    def __or__(self, other: Guards | None) -> Guards:
        if other is None:
            return self
        flags = (self.protect or other.protect, self.holds_data or other.holds_data, self.retain or other.retain)
        return Guards(self.urn, *flags)


class KeptProvider(Stored, frozen=True):
    """A provider block that refers to no resource, and so is enough to delete with."""

    name: str
    source: str
    version: str
    settings: str = ""
    """The block's body in HCL, without credentials."""
    secrets: dict[str, str | None] = field(default_factory=dict)
    """The variables in `settings`. The directory has only their names."""


class FolderRecord(Stored, frozen=True):
    stack: str
    needs: tuple[str, ...] = ()
    """The folders that are applied before it."""
    resources: dict[str, Guards] = field(default_factory=dict)
    """By address."""
    providers: dict[str, KeptProvider] = field(default_factory=dict)
    """By the name that a state has for each."""


class Manifest(Stored, frozen=True):
    """The directory's own record of the last rendering."""

    version: int
    app: str
    folders: dict[str, FolderRecord] = field(default_factory=dict)
    moves: dict[str, str] = field(default_factory=dict)
    """From URN to URN: the moves between folders that the states do not show yet."""


class Running(Stored, frozen=True):
    """Where Terraform is at work, or was when its run ended without a final check-in."""

    version: int
    host: str
    directory: str
    id: str


class Index(Stored, frozen=True):
    """The backend's record of what has been applied."""

    version: int
    app: str
    revision: int = 0
    folders: dict[str, FolderRecord] = field(default_factory=dict)
    ended: dict[str, int] = field(default_factory=dict)
    """The last serial of each lineage whose state was deleted, by which a stale copy is known."""


class _Versioned(Struct):
    version: int


def read(data: bytes, shape: type[T], where: str) -> T:
    if (version := decoded(data, _Versioned, where).version) > VERSION:
        raise StateError(f"{where} has version {version}, and this reactiform reads up to {VERSION}. Upgrade it.")
    return decoded(data, shape, where)
