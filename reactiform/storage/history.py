"""An app's earlier states.

A small one is its snapshot, renamed. A large one is its difference from a *base*, a whole snapshot that stays for as
long as any state builds on it. No difference builds on another, so each is two reads away, and can be lost by itself.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import anyio.to_thread

from reactiform.state import deltas
from reactiform.state.codec import Codec
from reactiform.state.envelope import Damaged, damaged, wrap
from reactiform.state.ledger import Ledger
from reactiform.state.view import HistoryEntry
from reactiform.storage.sealing import BASES, HISTORY, SNAPSHOT, Sealed, kind_of
from reactiform.storage.staging import Staging
from reactiform.values.errors import StateError
from reactiform.values.text import listing

LARGE = 64 * 1024


class Addition(NamedTuple):
    put: Mapping[str, bytes] = {}
    rename: Mapping[str, str] = {}


def entries_in(names: Iterable[str]) -> dict[str, HistoryEntry]:
    """By name, oldest first."""
    matches = filter(None, map(HISTORY.fullmatch, sorted(names)))
    return {match[0]: HistoryEntry(serial=int(match[1]), time=float(match[2])) for match in matches}


def name_of(entry: HistoryEntry, base: str | None = None) -> str:
    ending = f"-on-{base.removeprefix(BASES)}" if base else ".json"
    return f"history/{entry.serial:012d}-{int(entry.time)}{ending}"


def _base_of(name: str) -> str | None:
    return f"{BASES}{match[3]}.json" if (match := HISTORY.fullmatch(name)) and match[3] else None


def expired(names: Iterable[str], keep: int) -> list[str]:
    """All but the last `keep` states among `names`, and the bases that only those need."""
    states = sorted(filter(HISTORY.fullmatch, names := set(names)))
    first_kept = max(0, len(states) - keep)
    bases = {name for name in names if name.startswith(BASES)}
    return [*states[:first_kept], *sorted(bases.difference(map(_base_of, states[first_kept:])))]


@contextlib.contextmanager
def unless_unreadable() -> Iterator[None]:
    """What cannot be read shows nobody anything, and must not stop a deploy."""
    try:
        yield
    except StateError as error:
        if error.retryable:
            raise


class History:
    def __init__(self, store: Sealed) -> None:
        self._store = store

    async def _blobs(self, names: list[str], what: str) -> Mapping[str, bytes]:
        blobs = (await self._store.peek(*names)).blobs  # Together, as a writer may change both.
        if missing := [it for it in names if it not in blobs]:
            raise damaged(self._store.where(what), f"its {missing[0]} is missing")
        return blobs

    async def body(self, name: str, what: str, base: bytes | None = None) -> bytes:
        """That of the snapshot that `name` stands for. `base` is the body of its base, if that has been read."""
        store, base_name = self._store, _base_of(name)
        blobs = await self._blobs([name] if base or not base_name else [base_name, name], what)
        if not base_name:
            return await store.body_of(blobs[name], "snapshot", what)
        base = base or await store.body_of(blobs[base_name], "snapshot", what)
        delta = await store.body_of(blobs[name], "delta", what)
        return await anyio.to_thread.run_sync(deltas.patched, base, delta, store.where(what))

    async def load(self, serial: int, codec: Codec) -> Ledger:
        store = self._store

        async def ledger_in(name: str, what: str) -> Ledger:
            body = await self.body(name, what)
            return (await anyio.to_thread.run_sync(codec.decode_snapshot, body, store.where(what)))[0]

        await store.fetch()
        names = {entry.serial: name for name, entry in entries_in(store.names).items()}
        if serial in names:
            ledger = await ledger_in(names[serial], f"state {serial}")
            if ledger.serial != serial:
                raise damaged(store.where(f"state {serial}"), f"it holds the state with serial {ledger.serial}")
            return ledger
        # The snapshot is not in the history yet, and is the best that is left if its journal is damaged.
        with contextlib.suppress(Damaged):
            if (ledger := await ledger_in(SNAPSHOT, "state")).serial == serial:
                return ledger
        known = listing([str(serial) for serial in reversed(names)]) or "none"
        raise StateError(f"{store.where('history')} has no serial {serial!r}. It has: {known}.")

    async def addition(self, entry: HistoryEntry, size: int) -> Addition:
        """What keeps the stored snapshot, which is `entry` and has `size` bytes, when another takes its place."""
        store = self._store
        if size < LARGE:
            return Addition(rename={SNAPSHOT: name_of(entry)})
        if base := max((it for it in store.names if it.startswith(BASES)), default=None):
            with unless_unreadable():
                blobs = await self._blobs([base, SNAPSHOT], "state")
                whole, body = [await store.view_of(blobs[it], "snapshot", it) for it in (base, SNAPSHOT)]
                delta = await anyio.to_thread.run_sync(deltas.difference, whole, body)
                # Each repeats the changes since the base, so at some point they cost more than a new one would.
                if len(delta) * (1 + sum(_base_of(it) == base for it in store.names)) < len(body):
                    return Addition({name_of(entry, base): wrap(delta, "delta", store.key)})
        base = f"{BASES}{entry.serial:012d}.json"
        return Addition({name_of(entry, base): wrap(deltas.SAME, "delta", store.key)}, {SNAPSHOT: base})

    async def bodies(self) -> AsyncIterator[tuple[str, bytes]]:
        """Every readable snapshot, the present one and the bases too, one at a time. A base comes before its states."""
        names = sorted(self._store.names)
        for name in (it for it in names if kind_of(it) == "snapshot"):
            whole = None
            with unless_unreadable():
                whole = await self.body(name, name)
            if whole is None:
                continue
            yield name, whole
            for state in (it for it in names if _base_of(it) == name):
                body = None
                with unless_unreadable():
                    body = await self.body(state, state, whole)
                if body:
                    yield state, body

    async def rewrite(self, edit: Callable[[str, bytes], bytes | None], staging: Staging) -> None:
        """`edit` is given a name and its body, in a thread, and gives a new body unless that is to stay."""
        key, base, is_new_base = self._store.key, b"", False

        def rewritten(name: str, body: bytes) -> bytes | None:
            nonlocal base, is_new_base
            new = edit(name, body)
            if _base_of(name) is None:
                base, is_new_base = new or body, new is not None
                return new and wrap(new, "snapshot", key)
            return wrap(deltas.difference(base, new or body), "delta", key) if new or is_new_base else None

        async for name, body in self.bodies():
            if data := await anyio.to_thread.run_sync(rewritten, name, body):
                await staging.add(name, data)
