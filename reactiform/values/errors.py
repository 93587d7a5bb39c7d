"""Every error that reactiform raises, and those that a provider raises to be understood."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Literal, final

from msgspec import Struct

from reactiform.values.displayed import DisplayedError

Call = Literal["identify", "describe", "configure", "plan", "read", "create", "update", "delete"]
"""A provider's. Validating and moving count as "plan", and whatever else changes no object as "read"."""
Command = Literal["init", "validate", "plan", "show", "apply"]
"""Terraform's, in a folder."""
Attempted = Literal[Call, Command, "import", "evaluate", "rollback", ""]


class ReactiformError(DisplayedError, Exception):
    """The base of every error that reactiform raises."""


class DeclarationError(ReactiformError):
    """The program or an argument is wrong."""


class StateError(ReactiformError):
    """State, a saved plan or a recovery file cannot be read or written.

    `retryable` says that the cause may pass by itself, as an outage does, where damage or a wrong key does not.
    """

    def __init__(self, message: str, /, *, retryable: bool = False) -> None:
        super().__init__(message)
        self.retryable = retryable


class StalePlanError(ReactiformError):
    """The plan no longer describes what applying it would do."""


class NotDeployedError(ReactiformError):
    """A value was asked for that no deployed resource has."""


class UnsafeChangeError(ReactiformError):
    """A guard refused a change. `urns` are the resources concerned."""

    def __init__(self, message: str, /, *, urns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.urns = tuple(urns)


@final
class LockHolder(Struct, frozen=True, kw_only=True):
    """Who holds an app's lock. `since` is in seconds from the epoch."""

    id: str
    operation: str
    user: str
    host: str
    pid: int
    since: float


class LockError(ReactiformError):
    """The app's lock is `"held"` by `holder`, or this run has `"lost"` it."""

    def __init__(
        self, message: str, /, *, reason: Literal["held", "lost"] = "held", holder: LockHolder | None = None
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.holder = holder


class ResourceError(ReactiformError):
    """An operation on one resource failed. A provider may leave the keywords out: the engine fills them in."""

    def __init__(self, message: str = "", /, *, urn: str = "", type: str = "", operation: Attempted = "") -> None:
        super().__init__(message)
        self.urn = urn
        self.type = type
        self.operation = operation


def reason_of(error: ResourceError) -> str:
    """The message of a call that failed, without the resource and the operation that it begins with."""
    return str(error).partition(f": {error.operation} failed: ")[2] or str(error)


class ResourceNotFound(ResourceError):
    """The object does not exist. From a read it means "gone", and from a delete it means success."""


class ResourceAlreadyExists(ResourceError):
    """A create found an object of that name which it did not make."""


class DeferredError(ResourceError):
    """From a provider's `plan`, `read` or `data`: it cannot answer before other changes are made. Say which."""


class RetryableError(ResourceError):
    """From a provider: repeating this call with the same token is safe and may help.

    `after` is the number of seconds to wait, if the service said so.
    """

    def __init__(self, message: str = "", /, *, after: float | None = None) -> None:
        if after is not None and not (isinstance(after, int | float) and abs(after) <= sys.float_info.max):
            problem = f"RetryableError({message!r}): after must be a finite number of seconds."
            raise DeclarationError(problem) from RetryableError(message)
        super().__init__(message)
        self.after = None if after is None else max(after, 0)  # A date that the service gave may have passed.


class OutcomeUnknownError(ResourceError):
    """The call may or may not have taken effect, so its intent stays open.

    `TimeoutError` and `ConnectionError` from a provider mean the same.
    """
