"""`Copies`: what stored snapshots hold unmarked of a secret. It is marked before that secret is first stored as one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import anyio.to_thread
from msgspec.structs import replace

from reactiform.plan.attributes import without_write_only
from reactiform.plan.exposure import Exposure, Held, held_by, held_in, newly_held, values_of
from reactiform.secrecy.masking import Secrets, leaves, searched_in
from reactiform.secrecy.writing import WriteCheck
from reactiform.state.codec import Codec
from reactiform.state.entries import Begin, Entry, Publish, Put
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.storage.history import History
from reactiform.storage.recorder import Recorder
from reactiform.storage.sealing import Sealed
from reactiform.storage.staging import Staging
from reactiform.system.pacing import aside
from reactiform.values.errors import StateError
from reactiform.values.paths import Pattern


class Copies:
    """For a writer that may store secrets. `stored` is the state whose secrets have no unmarked copies."""

    def __init__(self, store: Sealed, recorder: Recorder | None, stored: Ledger | None) -> None:
        self._store, self._recorder, self._check = store, recorder, WriteCheck(store.encryption)
        self._done = held_in(stored) if stored else {}
        self._sought: set[object] = set()
        self._unmarked: str | None = None
        """Each text of the stored snapshots once, so that a secret which has no copy costs one quick search."""

    async def mark_for(self, ledger: Ledger, today: Ledger) -> None:
        """Before the state that is `ledger` is saved as `today`, or begins to become that."""
        held = await aside(len(today.objects), held_in, today)
        if new := newly_held(held, self._done):
            # No entry of a plan rewrites these. While calls are under way, their intents must stay as they are.
            exposure = Exposure(new, today)
            exposure.mark_objects(ledger, ledger.intents)
            exposure.mark_intents(ledger.intents)
            exposure.mark_description(ledger)  # A rollback would bring it back.
            await self._mark(ledger, today, new)
        if today is ledger:
            self._unmarked = None  # There is about to be one more snapshot.

    async def mark_for_batch(self, ledger: Ledger, entries: Sequence[Entry]) -> None:
        records = [it.record if type(it) is Put else it.intent.record for it in entries if isinstance(it, Put | Begin)]
        outputs = {(it.stack, it.name): it.output for it in entries if type(it) is Publish and it.output}
        new = newly_held(await aside(len(entries), held_by, records, outputs, {}), self._done)
        # The history is searched once for each secret. Further records with the same one wait for the next snapshot.
        if new := {it for it in new if it[1] not in self._sought}:
            await self._mark(ledger, ledger, new)

    async def _mark(self, ledger: Ledger, today: Ledger, new: Held) -> None:
        secrets = {leaf for _, leaf in new}
        if self._unmarked is None:
            self._unmarked = await self._read_unmarked()
        has_copy = await anyio.to_thread.run_sync(_has_any, self._unmarked, secrets)
        if ledger.failed:
            Exposure(new, today).mark_intents(ledger.failed)
        if has_copy:
            await self._rewrite(Exposure(new, today.copy()).mark_all, secrets)
            self._sought |= secrets
        # A record that is being changed still has its old values, which are no copies until it has the new ones.
        busy = {it.record.urn for it in today.intents.values()} if has_copy else ()
        for holder, secret in new:
            if holder not in busy:
                self._done.setdefault(holder, set()).add(secret)

    async def remove(self, paths: Mapping[str, Sequence[Pattern]]) -> None:
        """Take inputs that have become write-only out of the records with these URNs or instances."""

        removed: set[object] = set()

        def bare(record: Record) -> Record:
            rest = without_write_only(record, paths.get(record.urn) or paths.get(record.instance, ()))
            if rest != record:
                removed.update(set(leaves(record.inputs)).difference(leaves(rest.inputs)))
            return rest

        def edit(earlier: Ledger) -> bool:
            before = earlier.copy()
            earlier.apply_all([earlier.rewritten(bare(it)) for it in earlier.objects.values()])
            earlier.intents = {key: replace(it, record=bare(it.record)) for key, it in before.intents.items()}
            earlier.failed = {key: replace(it, record=bare(it.record)) for key, it in before.failed.items()}
            return (earlier.objects, earlier.intents, earlier.failed) != (before.objects, before.intents, before.failed)

        await self._rewrite(edit, removed)

    async def _rewrite(self, edit: Callable[[Ledger], bool], secrets: set[object]) -> None:
        """`edit` changes one stored state, and says whether it did. Then `secrets` go from the record of runs."""

        def rewritten(name: str, body: bytes) -> bytes | None:
            found = self._decoded(name, body)
            return b"".join(self._codec().encode_snapshot(*found)) if found and edit(found[0]) else None

        staging = Staging(self._store)
        await History(self._store).rewrite(rewritten, staging)
        if self._recorder and secrets:
            staging.put |= await self._recorder.masked(Secrets(secrets).mask)
        if staging.put or staging.rename:
            await self._store.save(staging.put, staging.rename)

    async def _read_unmarked(self) -> str:
        found = set(await self._recorder.texts() if self._recorder else ())
        seen: dict[str, Record] = {}

        def take(name: str, body: bytes) -> None:
            earlier, _ = self._decoded(name, body) or (Ledger(name), 0)
            intents = (*earlier.intents.values(), *earlier.failed.values())
            for record in (*earlier.objects.values(), *(it.record for it in intents)):
                if seen.get(record.instance) != record:
                    seen[record.instance] = record
                    found.update(searched_in(values_of(record)))
            found.update(searched_in([it.value for it in earlier.outputs.values()]))
            found.update(searched_in([earlier.description.labels, earlier.description.parameters]))

        async for name, body in History(self._store).bodies():
            await anyio.to_thread.run_sync(take, name, body)
        return "\0".join(found)

    def _codec(self) -> Codec:
        return Codec(self._store.app, self._check)

    def _decoded(self, name: str, body: bytes) -> tuple[Ledger, float] | None:
        try:
            return self._codec().decode_snapshot(body, name)
        except StateError:
            return None


def _has_any(text: str, secrets: set[object]) -> bool:
    return bool(text) and bool(Secrets(secrets, all_short=True, first_only=True).unmarked_in({"": text}))
