"""What is remembered of an app's folders, since it must hold after a declaration is gone.

The field names are a stored format: in the directory, and under `terraform/` in the backend.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from reactiform.providers.terraform.plugins.sources import is_full_source
from reactiform.providers.terraform.plugins.versions import parse_version
from reactiform.state.records import Stored
from reactiform.terraform.folders.addresses import folder_of, is_folder
from reactiform.values import strict_json, urns
from reactiform.values.errors import StateError
from reactiform.values.text import printable, quoted

VERSION = 1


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


class RunMarker(Stored, frozen=True):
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


class _VersionField(Struct):
    version: Annotated[int, Meta(ge=1)]


T = TypeVar("T", Manifest, RunMarker, Index)


def read(data: bytes, shape: type[T], where: str) -> T:
    """`where` names the file in errors, at the start of a sentence."""
    try:
        document = strict_json.load(data)
        if (version := msgspec.convert(document, _VersionField).version) > VERSION:
            raise StateError(f"{where} has version {version}, and this reactiform reads up to {VERSION}. Upgrade it.")
        found = msgspec.convert(document, shape)
    except strict_json.BadJson as error:
        raise StateError(f"{where} is damaged: it {error}.") from None
    except msgspec.ValidationError as error:
        raise StateError(f"{where} is damaged: {printable(str(error))}.") from None
    for text, is_right, what in _checks(found):
        if not is_right:
            raise StateError(f"{where} is damaged: {quoted(text[:200])} is not {what}.")
    return found


def _checks(document: Manifest | RunMarker | Index) -> Iterator[tuple[str, object, str]]:
    """For all that becomes a path or a part of HCL, or is taken apart later."""
    if isinstance(document, RunMarker):
        yield document.directory, "\0" not in document.directory, "a path"
        return
    for folder, record in document.folders.items():
        yield from ((name, is_folder(name), "a folder's name") for name in (folder, *record.needs))
        yield record.stack, record.stack and folder_of(record.stack) == folder, f"the stack of the folder {folder}"
        for address, guards in record.resources.items():
            yield address, re.fullmatch(r"[\w-]+\.[\w-]+", address), "a resource's address"
            yield _urn_check(guards.urn, document.app)
        for provider in record.providers.values():
            yield provider.name, provider.name, "a provider's name"
            yield provider.source, is_full_source(provider.source), "a provider's full address"
            yield provider.version, parse_version(provider.version), "a version"
            yield from ((name, re.fullmatch(r"\w+", name), "a variable's name") for name in provider.secrets)
    if isinstance(document, Manifest):
        yield from (_urn_check(urn, document.app) for move in document.moves.items() for urn in move)


def _urn_check(urn: str, app: str) -> tuple[str, bool, str]:
    parts = urns.parse(urn) if urns.is_valid(urn) else None
    return urn, parts is not None and (parts.app, parts.kind) == (app, "resource"), "the URN of a resource of its app"
