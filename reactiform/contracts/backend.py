"""The contract between the engine and a store of state.

For each app a backend keeps named bytes, of whose format it knows nothing, and one version token for all of them. App
names and blob names are arbitrary text. A change names the version that it expects, and is durable when it returns.

A backend that cannot tell what it holds raises `StateError`. It never answers "nothing" in place of an error.
"""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import final

from msgspec import Struct

from reactiform.contracts.lock import Lease, Lock
from reactiform.values.errors import StateError
from reactiform.values.text import quoted


@final
class LoadRequest(Struct, frozen=True, kw_only=True):
    app: str
    names: tuple[str, ...] = ()
    lease: Lease | None = None
    """Given when the reader holds the lock and may go on to write."""


@final
class Loaded(Struct, frozen=True, kw_only=True):
    """One consistent view of an app."""

    version: str | None = None
    """`None` if nothing was ever saved for the app."""
    names: tuple[str, ...] = ()
    """Every name that the app has, sorted."""
    blobs: Mapping[str, bytes] = {}
    """The content of those names asked for that exist."""


@final
class SaveRequest(Struct, frozen=True, kw_only=True):
    """One atomic change: `rename` is carried out first, then `delete`, then `put`."""

    app: str
    version: str | None
    lease: Lease
    rename: Mapping[str, str] = {}
    """From a name that exists to a new one, which it replaces if that exists too."""
    delete: tuple[str, ...] = ()
    """Names that do not exist are passed over."""
    put: Mapping[str, bytes] = {}


@final
class AppendRequest(Struct, frozen=True, kw_only=True):
    """Add to the end of a name that exists. A crash or a failure may leave, and a reader may see, a part of `data`."""

    app: str
    version: str | None
    lease: Lease
    name: str
    data: bytes


@final
class Saved(Struct, frozen=True, kw_only=True):
    version: str
    """One that this app has never had before."""


@final
class AppsRequest(Struct, frozen=True, kw_only=True):
    prefix: str = ""


@final
class Apps(Struct, frozen=True, kw_only=True):
    names: tuple[str, ...] = ()
    """Sorted."""


class Backend(abc.ABC):
    """The base class of backends.

    `save` and `append` change nothing if they raise `LockError` with the reason `"lost"`, for a lease of the
    backend's own lock that has ended, or `StateError`, for a version that is not the current one; the first
    goes before the second. To rename or append to a name that does not exist is a `StateError` as well. Every change
    gives a new version, even an empty one. After any other error the change may or may not have been made, and so it
    is if a reply was lost and the state or its lock has changed hands since. Nothing that a lock does gives a new
    version.
    """

    @property
    @abc.abstractmethod
    def address(self) -> str:
        """Equal for two objects exactly if they are the same store. It holds no credentials."""

    @property
    @abc.abstractmethod
    def lock(self) -> Lock:
        """The lock that a workspace uses unless it is given another."""

    @abc.abstractmethod
    async def load(self, request: LoadRequest, /) -> Loaded:
        """Read without the lock, and never half of a `save`. Without a lease this changes nothing."""

    @abc.abstractmethod
    async def save(self, request: SaveRequest, /) -> Saved: ...

    @abc.abstractmethod
    async def append(self, request: AppendRequest, /) -> Saved: ...

    @abc.abstractmethod
    async def apps(self, request: AppsRequest, /) -> Apps:
        """The apps for which anything was ever saved."""

    async def close(self) -> None:  # noqa: B027
        """Let go of idle connections. The backend may be in use elsewhere, and may be used again."""


def conflict_error(app: str) -> StateError:
    return StateError(
        f"The state of app {quoted(app)} was changed by someone else while this run held its lock. "
        "Check that everyone who deploys this app uses the same lock."
    )
