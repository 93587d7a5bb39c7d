"""What Ctrl-C, SIGTERM and SIGHUP do. It depends on how far the command has come."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import signal
from collections.abc import Callable, Iterator
from typing import Any

_action: Callable[[], object]
_had_consent = False


def _handle_with(handler: Any) -> None:
    signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGTERM, handler)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # As it is under nohup.
        signal.signal(signal.SIGHUP, handler)


def install() -> None:
    """Until `call`, the signals raise `KeyboardInterrupt`."""
    global _had_consent
    _had_consent = False
    _handle_with(signal.default_int_handler)


def ignore() -> None:
    """Once the exit status is settled, a late signal must not turn a success into a failure."""
    atexit.register(_handle_with, signal.SIG_IGN)


def note_consent() -> None:
    global _had_consent
    _had_consent = True


def had_consent() -> bool:
    """Until then, an interrupted command has surely changed nothing."""
    return _had_consent


def call(action: Callable[[], object]) -> None:
    """From now on, call `action` on the running loop for the first two signals. A third ends the process."""
    global _action
    _action = action
    loop = asyncio.get_running_loop()
    count = 0

    def handle(number: int, _: object) -> None:
        nonlocal count
        if count and number == signal.SIGHUP:
            return  # One closed terminal sends two, its own and the shell's, and neither asks for haste.
        count += 1
        if count == 2:
            # The way out of a provider that blocks the loop. The journal makes it as safe as any crash.
            _handle_with(signal.SIG_DFL)
        if not loop.is_closed():
            # Looked up late, so that a signal that arrives as a run begins reaches that run.
            loop.call_soon_threadsafe(lambda: _action())

    _handle_with(handle)


def cancel_this_task() -> None:
    """For as long as nothing is being changed."""
    task = asyncio.current_task()
    assert task is not None
    call(task.cancel)


@contextlib.contextmanager
def raising() -> Iterator[None]:
    """For a call that blocks the loop, such as a prompt."""
    before = signal.getsignal(signal.SIGINT)
    _handle_with(signal.default_int_handler)
    try:
        yield
    finally:
        _handle_with(before)
