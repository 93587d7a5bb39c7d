"""The ids of objects, states, tokens and locks."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import anyio.to_thread

_LAST_BYTES = [f"{number:02x}" for number in range(256)]


def new_id() -> str:
    from uuid6 import uuid7  # Here, as it would add a fifth to the time that `import reactiform` takes.

    return str(uuid7())


async def prepare_ids() -> None:
    """Have a thread do the import, so that the first id does not stall the event loop."""
    if "uuid6" not in sys.modules:
        await anyio.to_thread.run_sync(new_id)


def many_ids() -> Iterator[str]:
    """For one run, which needs thousands in a second. Its ids share all but their last byte in blocks.

    `uuid7` gives each id a millisecond of its own, so a call for each would date them minutes ahead.
    """
    while True:
        yield from map(new_id()[:-2].__add__, _LAST_BYTES)
