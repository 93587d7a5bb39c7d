"""Giving an app's state to another backend, key or lock, and taking it from a run that holds it.

A move takes four saves. After each of them at most one side can be deployed from, and neither reads as "no state".

1. The target gets every blob, and a mark that keeps it from use. It is read back and compared.
2. The source gets a mark with the same id. Up to here the source was the state, and from here the target is.
3. The target's mark is removed.
4. The source's blobs are removed. Its mark stays.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator

import anyio
import attrs
import msgspec

from reactiform.contracts.lock import HolderRequest, Lock, UnlockRequest
from reactiform.secrecy.encryption import Encryption
from reactiform.state import documents
from reactiform.state.ledger import Ledger
from reactiform.storage.blobs import GUARD, MOVE, Move
from reactiform.storage.sealing import ENCRYPTED, JOURNAL, SNAPSHOT, mark_for
from reactiform.storage.staging import MOST_BYTES, STAGED, each
from reactiform.storage.store import Store
from reactiform.system.ids import new_id
from reactiform.values.errors import DeclarationError, NotDeployedError, StateError
from reactiform.values.text import listing, printable, quoted
from reactiform.workspace.options import LockOptions
from reactiform.workspace.session import Session, Setup


@contextlib.asynccontextmanager
async def _also_locked(
    session: Session, setup: Setup, operation: str, lock_options: LockOptions
) -> AsyncIterator[Store]:
    """The same app under `setup`, whose lock may be the one that `session` holds."""
    async with Session(setup, session.app) as other:
        lease = session.store.lease
        # Not by address: one name is another table in each region and account, and one table has two spellings.
        if lease and await setup.lock.holder(HolderRequest(app=lease.app)) == lease.holder:
            other.store.hold(session.setup.lock, lease)
            async with other.recorded(lock_options):
                yield other.store
        else:
            async with other.locked(operation, lock_options):
                yield other.store


async def change_lock(session: Session, lock: Lock, lock_options: LockOptions) -> None:
    """Unless `session` holds the state's present lock, a run that does is fenced."""
    old = session.store
    async with _also_locked(session, attrs.evolve(session.setup, lock=lock), "change_lock", lock_options) as new:
        if (await old.peek()).version is None:
            raise NotDeployedError(
                f"App {quoted(old.app)} has no state. Its first deploy settles which lock guards it."
            )
        if old.lease and old.guard != new.own_guard:
            await old.fetch()
        with anyio.CancelScope(shield=True):
            await new.claim(from_any_lock=True)
            if new.recorder and old.guard != new.own_guard:
                with contextlib.suppress(StateError):  # The lock can be changed without the key, and a record cannot.
                    await new.load()
                    new.recorder.has_changed = True


async def fence(session: Session, request: UnlockRequest) -> None:
    """Unlock where the backend knows nothing of the lock. `session` has taken the lease over, and claims the state."""
    try:
        await session.store.fetch()
    except StateError as error:
        session.progress.warn(f"A run that held the lock will notice only at its next renewal. {error}")
    await session.setup.lock.unlock(request)


async def rekey(session: Session, encryption: Encryption) -> None:
    # To change the key is routine, and vouches for nothing. To ask for the one in use says that the state is trusted.
    session.store.accepts_unencrypted |= encryption is session.store.encryption
    ledger = await session.load()
    if ledger.lineage is None:
        raise NotDeployedError(f"App {quoted(session.app.name)} has no state to encrypt.")
    with anyio.CancelScope(shield=True):
        await session.store.open(ledger)
        session.store.note_end()
        await session.store.rekey(ledger, encryption)


async def move(session: Session, destination: Setup, lock_options: LockOptions) -> Ledger:
    source = session.store
    async with _also_locked(session, destination, "move", lock_options) as target:
        await source.peek()
        await target.peek()
        mark = source.move
        if mark and mark.side == "source" and mark.other == target.backend.address:
            await _make_sure_of_copy(source, target, mark)
        else:
            mark = await _copy_afresh(source, target)
            await source.save({MOVE: documents.encode(mark)})
        with anyio.CancelScope(shield=True):
            if target.move:
                await target.save(delete=(MOVE,))
            ledger = await target.load()
            if ledger.lineage != mark.lineage:
                raise _occupied_error(target)
            if rest := source.names - {MOVE}:
                await source.save(delete=sorted(rest))
            await source.note(False)
        return ledger


async def _copy_afresh(source: Store, target: Store) -> Move:
    ledger = await source.load()
    if ledger.lineage is None:
        raise NotDeployedError(f"App {quoted(source.app)} has no state in {printable(source.backend.address)}.")
    mark = Move(side="source", other=target.backend.address, lineage=ledger.lineage, id=new_id())
    _require_room(target, mark)
    # This takes in recovery files, which are found by the source's address, and leaves no journal to carry.
    with anyio.CancelScope(shield=True):
        await source.open(ledger)
    await _copy(source, target, mark)
    return mark


async def _make_sure_of_copy(source: Store, target: Store, mark: Move) -> None:
    """The source has been given up already, so what is at the target stands if it came from there."""
    is_waiting = target.move is not None and (target.move.side, target.move.id) == ("target", mark.id)
    if is_waiting or (target.version is not None and target.move is None):
        return
    if SNAPSHOT not in source.names or (target.move and target.move.side == "source"):
        await target.fetch()  # If it has moved on, this says where to.
        raise StateError(f"{source.where('state')} has moved to {printable(mark.other)}, where there is none now.")
    _require_room(target, mark)
    await _copy(source, target, mark)


def _require_room(target: Store, mark: Move) -> None:
    found = target.move
    # All that may be there is a mark, or what an unfinished move of this very state has left.
    is_free = target.version is None or (found and (target.names <= {MOVE} or found.lineage == mark.lineage))
    if not is_free:
        raise _occupied_error(target)


def _occupied_error(target: Store) -> StateError:
    return StateError(
        f"App {quoted(target.app)} has another state in {printable(target.backend.address)}, and a move never "
        "replaces one. Choose another backend or prefix, or move that state away first."
    )


async def _copy(source: Store, target: Store, mark: Move) -> None:
    """In several saves if the history is large, which the target's mark makes safe."""
    names = {name for name in source.names - {MOVE, GUARD} if not name.startswith(STAGED)}
    arriving = msgspec.structs.replace(mark, side="target", other=source.backend.address)
    blobs, part = each(source, names), {**target.guard_blob(), MOVE: documents.encode(arriving)}
    if target.encryption is not source.encryption:
        state = (await source.peek(SNAPSHOT, JOURNAL)).blobs
        if target.encryption is None and await source.is_encrypted(state[SNAPSHOT]):
            raise DeclarationError(
                f"{source.where('state')} is encrypted, and the workspace that it is to move to has no encryption=. "
                "Give it one, or Plaintext() to store secrets as they are."
            )
        assert not state[JOURNAL]
        blobs = source.rewrapped(names - {ENCRYPTED}, key := await target.choose_key())
        part |= mark_for(key)
    stale = sorted(target.names)
    async for name, data in blobs:
        if sum(map(len, part.values())) > MOST_BYTES:
            await _save_and_compare(target, part, stale)
            part, stale = {}, []
        part[name] = data
    await _save_and_compare(target, part, stale)
    # The target's workspace must be able to open it, too.
    await target.decode((await target.peek(SNAPSHOT, JOURNAL)).blobs)


async def _save_and_compare(target: Store, blobs: dict[str, bytes], delete: list[str]) -> None:
    await target.save(blobs, delete=delete)
    copied = (await target.peek(*blobs.keys() - {MOVE, GUARD})).blobs
    if wrong := sorted(name for name in blobs.keys() - {MOVE, GUARD} if copied.get(name) != blobs[name]):
        raise StateError(
            f"{target.where('copy')} does not read back as it was written: {listing([*map(quoted, wrong)])}. "
            "The source has lost nothing. Check that store, and move again."
        )
