"""Changing one remote value by compare-and-swap, over a network that loses replies."""

from __future__ import annotations

import asyncio
import contextlib
import email.utils
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from reactiform.aws.access import ATTEMPTS, pause
from reactiform.aws.failures import AwsError
from reactiform.system import backoff
from reactiform.values.errors import StateError

T = TypeVar("T")

_CONTESTS = 500


class Seen(NamedTuple, Generic[T]):
    value: T
    tag: str | None
    """What a write must name to replace this value. It is never reused, and is `None` if nothing is stored."""
    now: float
    """The store's own time when it answered, rounded down to a second."""


class Refused(Exception):
    """The condition of a write did not hold, or another write was under way."""


async def swap(
    read: Callable[[], Awaitable[Seen[T]]],
    write: Callable[[T, str | None], Awaitable[Seen[T]]],
    decide: Callable[[Seen[T]], T | None],
    seen: Seen[T] | None = None,
) -> Seen[T]:
    """Store what `decide` makes of the current value, unless that is `None`. `seen` is a guess at the current value.

    No write is repeated blindly: after any failure the value is read again, and `decide` must recognise its own work.
    """
    seen, failures = seen or await read(), 0
    for contest in range(1, _CONTESTS + 1):
        if (value := decide(seen)) is None:
            return seen
        try:
            return await write(value, seen.tag)
        except Refused as error:
            failure: Exception = StateError(
                f"The store keeps refusing a write whose condition holds. {error}", retryable=True
            )
        except AwsError as error:
            if not error.is_transient:
                raise
            failure = error
        await asyncio.sleep(backoff.delay(contest, first=0.005, longest=0.01))
        tag, seen = seen.tag, await read()
        if seen.tag == tag:
            if (failures := failures + 1) == ATTEMPTS:
                raise failure
            await pause(failures)
            seen = await read() if failures > 3 else seen  # After a long pause, `seen.now` is out of date.
    raise StateError(
        f"Other writers came first {_CONTESTS} times in a row. Try again when they have finished.", retryable=True
    )


def time_of(reply: Mapping[str, Any]) -> float:
    try:
        return email.utils.parsedate_to_datetime(reply["ResponseMetadata"]["HTTPHeaders"]["date"]).timestamp()
    except (KeyError, ValueError):
        raise StateError(
            "The store's reply has no valid Date header, by which leases are timed. Check endpoint_url= and any proxy."
        ) from None


@contextlib.contextmanager
def explained(doing: str, advice: Callable[[AwsError], str]) -> Iterator[None]:
    """`doing` completes the sentence "Cannot ..."."""
    try:
        yield
    except AwsError as error:
        raise StateError(f"Cannot {doing}: {error} {advice(error)}".rstrip(), retryable=error.is_transient) from error
