"""How long to wait before trying again."""

from __future__ import annotations

import random

# The global generator is the user's: a program may seed it, and forked workers would all draw the same numbers.
_jitter = random.SystemRandom()
_MOST_DOUBLINGS = 1023
"""A larger power of two is not a float."""


def delay(attempt: int, *, first: float, longest: float) -> float:
    """The seconds to wait after the failure of `attempt`, which counts from 1.

    The limit doubles from `first` up to `longest`. The result is between half of that limit and all of it, so that
    callers that failed together do not all come back together.
    """
    limit = min(first * 2.0 ** min(attempt - 1, _MOST_DOUBLINGS), longest)
    return _jitter.uniform(limit / 2, limit)
