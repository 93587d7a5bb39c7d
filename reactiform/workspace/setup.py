"""What a workspace was given, checked, for all its operations to share."""

from __future__ import annotations

import inspect
import math
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import anyio
import attrs

from reactiform.contracts.backend import Backend
from reactiform.contracts.events import Event
from reactiform.contracts.lock import Lock
from reactiform.contracts.provider import Provider
from reactiform.dispatch.lifetimes import Holder
from reactiform.dispatch.progress import logger
from reactiform.secrecy.encryption import Encryption
from reactiform.storage.store import Store
from reactiform.values.errors import DeclarationError
from reactiform.values.text import kind_of, suggestion


class Life:
    """Shared by an app's deployments, so that a destroy by name can tell them all."""

    is_over = False


@attrs.define(kw_only=True, eq=False)
class Setup:
    backend: Backend
    lock: Lock
    providers: tuple[Provider, ...]
    encryption: Encryption | None
    concurrency: int
    on_event: Callable[[Event], object] | None
    recovery_dir: Path | None
    keep_history: int
    grace_period: float
    holder: Holder | None = None
    """Keeps providers up between runs, inside `async with`."""
    lives: weakref.WeakValueDictionary[str, Life] = attrs.Factory(weakref.WeakValueDictionary)

    def store(self, app: str) -> Store:
        return Store(self.backend, app, self.encryption, self.recovery_dir, self.keep_history)

    async def disconnect(self) -> None:
        with anyio.CancelScope(shield=True):
            for part in self.lock, self.backend:
                try:
                    await part.close()
                except Exception as error:
                    # The operation's outcome matters more.
                    logger.warning("Closing %r raised %r.", part.address, error)


def check_kind(keyword: str, value: object, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        hint = " Is an await missing?" * inspect.iscoroutine(value)
        raise DeclarationError(f"{keyword} must be {wanted}, but got {kind_of(value)}.{hint}")


def check_count(keyword: str, value: object, least: int) -> None:
    if type(value) is not int or value < least:
        raise DeclarationError(f"{keyword} must be a whole number of at least {least}, but got {value!r}.")


def check_seconds(keyword: str, value: object) -> None:
    is_in_range = isinstance(value, int | float) and (0 <= value <= sys.float_info.max or value == math.inf)
    if isinstance(value, bool) or not is_in_range:
        raise DeclarationError(f"{keyword} must be a number of seconds, zero or more, but got {value!r}.")


def check_choice(keyword: str, value: object, choices: Any) -> None:
    if value not in get_args(choices):
        raise DeclarationError(f"{keyword} cannot be {value!r}.{suggestion(str(value), get_args(choices))}")
