"""What a provider's exception says about the call that raised it."""

from __future__ import annotations

import re

from reactiform.values.errors import (
    DeclarationError,
    OutcomeUnknownError,
    ResourceAlreadyExists,
    ResourceError,
    ResourceNotFound,
    RetryableError,
)

# HTTP clients and SDKs have their own classes for these, which derive from no built-in one.
_LOST = re.compile("Timeout|Disconnected|ConnectionClosed|ConnectionLost|RemoteProtocolError")


def classify(error: Exception, operation: str) -> tuple[type[ResourceError], str]:
    """The error that users get, and advice to end its message with."""
    if _leaves_outcome_open(error):
        is_change = operation in ("create", "update", "delete")
        return OutcomeUnknownError, "\nIt is not known whether this took effect." if is_change else ""
    if isinstance(error, ResourceAlreadyExists):
        advice = "To manage the existing object, give Options(import_id=...); after a rename, Options(moved_from=...)."
        return ResourceAlreadyExists, f"\n{advice}"
    if isinstance(error, DeclarationError) and isinstance(error.__cause__, RetryableError):
        return RetryableError, ""  # Its `after` was refused. An idempotent create may still have made its object.
    return next((kind for kind in (ResourceNotFound, RetryableError) if isinstance(error, kind)), ResourceError), ""


def _leaves_outcome_open(error: BaseException) -> bool:
    chain = [error]
    for link in chain:  # This also reaches what it adds.
        if isinstance(link, OutcomeUnknownError):
            return True
        # A provider that raises one of our errors has judged the cause. A refused connection was never made.
        if isinstance(link, ResourceError | ConnectionRefusedError):
            continue
        if isinstance(link, ConnectionError | EOFError) or any(_LOST.search(it.__name__) for it in type(link).__mro__):
            return True
        inner = link.exceptions if isinstance(link, BaseExceptionGroup) else (link.__cause__,)
        chain += [it for it in inner if it is not None and not any(it is seen for seen in chain)]
    return False


def text_of(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(text_of, error.exceptions))
    name = "" if isinstance(error, ResourceError) and str(error) else type(error).__name__
    return ": ".join(filter(None, (name, str(error))))
