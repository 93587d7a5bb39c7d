"""Closing a provider when the last run or open workspace that uses it lets go."""

from __future__ import annotations

import threading

import anyio

from reactiform.contracts.provider import Provider
from reactiform.dispatch.progress import logger

# One provider may serve several workspaces, on several threads, so the count lives with the provider.
_mutex = threading.Lock()
_POLL = 0.005


class _Usage:
    holders = 0
    is_closing = False


def _usage(provider: Provider) -> _Usage:
    usage: _Usage = vars(provider).setdefault("_reactiform_usage", _Usage())
    return usage


class OpenProviders:
    """Those that one run, or one entered workspace, keeps open until `release`."""

    def __init__(self) -> None:
        self._held: dict[int, Provider] = {}
        self._is_released = False

    async def add(self, provider: Provider) -> None:
        usage = _usage(provider)
        with _mutex:
            # A run may get here just after its workspace was left, and nobody would release that again.
            if id(provider) not in self._held and not self._is_released:
                self._held[id(provider)] = provider
                usage.holders += 1
        while usage.is_closing:  # noqa: ASYNC110 - whoever is closing it may be on another event loop.
            await anyio.sleep(_POLL)

    async def release(self) -> None:
        with _mutex:
            self._is_released = True
        with anyio.CancelScope(shield=True):
            while self._held:
                _, provider = self._held.popitem()
                usage = _usage(provider)
                with _mutex:
                    usage.holders -= 1
                    if usage.holders or usage.is_closing:
                        continue
                    usage.is_closing = True
                try:
                    await provider.close()
                except Exception as error:
                    # Its text might hold a secret, and the run's outcome matters more.
                    logger.warning("Closing provider %r raised %s.", provider.name, type(error).__name__)
                finally:
                    usage.is_closing = False
