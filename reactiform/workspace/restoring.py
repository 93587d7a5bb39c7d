"""Making an earlier state the current one, without trusting its records or lifting a guard."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

import anyio
from msgspec.structs import replace

from reactiform.plan.attributes import overtaken
from reactiform.plan.baseline import close_interrupted
from reactiform.plan.claims import claims_of
from reactiform.plan.identity import evidence_of
from reactiform.state.entries import Begin, Drop, Put
from reactiform.state.envelope import Damaged
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record, with_guards
from reactiform.state.unfinished import Unfinished
from reactiform.storage.store import Store
from reactiform.system.ids import new_id
from reactiform.values import urns
from reactiform.values.errors import UnsafeChangeError
from reactiform.values.text import counted, listing
from reactiform.values.wording import spelled


async def restore(store: Store, serial: int, allow_forget: bool) -> Ledger:
    earlier = await store.load_earlier(serial)
    # An object that was retained and let go since has its guard in the history alone.
    latest: dict[str, Record] = {}
    for later in [entry.serial for entry in store.history().values() if entry.serial > serial]:
        with contextlib.suppress(Damaged):
            latest |= _settled(await store.load_earlier(later)).records()
    try:
        now: Ledger | None = await store.load()
    except Damaged:
        now = None
    if not allow_forget:
        _refuse_forgetting(earlier, now)
    today = now and _settled(now)
    earlier = _distrusted(_settled(earlier), today, latest | (today.records() if today else {}))
    if marks := [it.unfinished for it in (now, earlier) if it and it.unfinished]:
        # A restore finishes no run, and what either state had pending says nothing of the two together.
        doubts = {(it.stack, it.name): replace(it, stale=True) for mark in marks for it in mark.doubts}
        earlier.unfinished = Unfinished(marks[0].outcome, tuple(doubts.values()))
    with anyio.CancelScope(shield=True):
        if now is None:
            # The serials that were lost must not come to mean something else in the same lineage.
            earlier.lineage = new_id()
            earlier.serial = max([serial, *(entry.serial for entry in store.history().values())]) + 1
            await store.replace_unreadable(earlier)
        else:
            await store.open(now)
            earlier.lineage, earlier.serial = now.lineage, now.serial + 1
            await store.finish(earlier)
    return earlier


def _settled(ledger: Ledger) -> Ledger:
    """A copy in which an interrupted update or delete shows in its record, with the guards that it brought."""
    ledger = ledger.copy()
    ledger.apply_all(close_interrupted(ledger))
    return ledger


def _forgotten(earlier: Ledger, now: Ledger) -> list[Record]:
    """The records of the objects that `earlier` does not know."""
    known = earlier.records()
    return [it for instance, it in now.records().items() if instance not in known and it.kind == "resource"]


def _refuse_forgetting(earlier: Ledger, now: Ledger | None) -> None:
    if now is None:
        lost, what = [], "The current state cannot be read, so objects made since may be lost track of."
    else:
        lost = [record.urn for record in _forgotten(earlier, now)]
        labels = listing([*map(urns.label, lost)])
        what = f"State {earlier.serial} does not know {counted(len(lost), 'object')}: {labels}."
    if lost or now is None:
        raise UnsafeChangeError(f"{what} To go ahead all the same, pass {spelled('allow_forget=True')}.", urns=lost)


def _distrusted(earlier: Ledger, now: Ledger | None, latest: Mapping[str, Record]) -> Ledger:
    """Have each object read that may have moved on. `latest` has the last record of each instance since."""
    _settle_calls(earlier, now, latest)
    if now:
        _keep_later_edges(earlier, now)
    # The create of a record that is being forgotten may have been an upsert of any object of its type.
    forgotten = _forgotten(earlier, now) if now else []
    claims = claims_of(earlier.app, forgotten)
    # A replacement that has no name may differ in content, and be the same object all the same.
    unnamed = {it.urn for it in forgotten if evidence_of(it, None).kind == "content"}
    for record in [it for it in earlier.objects.values() if it.kind == "resource"]:
        today, dirty = now.objects.get(record.instance) if now else None, record.dirty
        if now and (today is None or today.dirty == "interrupted_delete"):
            dirty = "interrupted_delete"
        elif today != record:
            dirty = dirty if dirty in ("interrupted_delete", "triggered") else "update"
        elif dirty in (None, "unverified", "drift") and (record.urn in unnamed or any(claims.on(record))):
            dirty = "update"  # A read may tell only that the object exists.
        elif record.type in claims.types or (now and not now.is_current(record.instance)):
            dirty = dirty or "unverified"
        later = latest.get(record.instance, record)
        restored = record if later == record else _guarded(overtaken(record, later), latest)
        earlier.apply(earlier.rewritten(replace(restored, dirty=dirty)))
    return earlier


def _settle_calls(earlier: Ledger, now: Ledger | None, latest: Mapping[str, Record]) -> None:
    for instance, intent in list(earlier.intents.items()):
        if now is None or instance in now.intents:
            earlier.apply(Begin(replace(intent, record=_guarded(intent.record, latest))))
        else:
            # It was settled since. Sent again, its token might give back an object that has been deleted.
            made = latest.get(instance)
            earlier.apply(Put(replace(made, urn=intent.record.urn)) if made and made.outputs else Drop(instance))
    # So might the token of a call that had failed, which the next attempt would use again.
    unused = {intent.token for intent in (now or earlier).failed.values()}
    unused -= {intent.token for intent in now.intents.values()} if now else set()
    earlier.failed = {
        call: it if it.token in unused else replace(it, token=new_id()) for call, it in earlier.failed.items()
    }
    # An update that has no result today may have given the object another name, or a secret.
    attempts = {call: it for call, it in now.failed.items() if it.operation == "update"} if now else {}
    earlier.failed |= {call: it for call, it in attempts.items() if it.record.instance in earlier.objects}


def _keep_later_edges(earlier: Ledger, now: Ledger) -> None:
    """The objects still use what they do today, until a deploy has taken them back too."""

    def edges_in(ledger: Ledger) -> dict[str, tuple[str, ...]]:
        return ledger.barriers | {instance: it.edges for instance, it in ledger.records().items()}

    restored = edges_in(earlier)
    for instance, edges in (*edges_in(now).items(), *now.former_edges.items()):
        earlier.note_former_edges(instance, edges, but=restored.get(instance, ()))


def _guarded(record: Record, latest: Mapping[str, Record]) -> Record:
    return replace(record, options=with_guards(record.options, latest.get(record.instance, record).options))
