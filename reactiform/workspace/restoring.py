"""Making an earlier state the current one, without trusting its records or lifting a guard."""

from __future__ import annotations

import contextlib

import anyio
from msgspec.structs import replace

from reactiform.state.entries import Begin
from reactiform.state.envelope import Damaged
from reactiform.state.ledger import Ledger, new_ids
from reactiform.state.records import Policy, Record, with_guards
from reactiform.storage.store import Store
from reactiform.values import urns
from reactiform.values.errors import UnsafeChangeError
from reactiform.values.text import counted, listing
from reactiform.values.wording import spelled


async def restore(store: Store, serial: int, allow_forget: bool) -> Ledger:
    earlier = await store.load_earlier(serial)
    # An object that was retained and let go since has its guard in the history alone.
    policies: dict[str, Policy] = {}
    for later in [entry.serial for entry in store.history().values() if entry.serial > serial]:
        with contextlib.suppress(Damaged):
            policies |= _policies(await store.load_earlier(later))
    try:
        now: Ledger | None = await store.load()
    except Damaged:
        now = None
    if not allow_forget:
        _refuse_forgetting(earlier, now)
    _distrust(earlier, now)
    _add_guards(earlier, policies | (_policies(now) if now else {}))
    with anyio.CancelScope(shield=True):
        if now is None:
            # The serials that were lost must not come to mean something else in the same lineage.
            earlier.lineage = next(new_ids())
            earlier.serial = max([serial, *(entry.serial for entry in store.history().values())]) + 1
            await store.replace_unreadable(earlier)
        else:
            await store.open(now)
            earlier.lineage, earlier.serial = now.lineage, now.serial + 1
            await store.compact(earlier)
    return earlier


def _refuse_forgetting(earlier: Ledger, now: Ledger | None) -> None:
    if now is None:
        lost, what = [], "The current state cannot be read, so objects made since may be lost track of."
    else:
        known = earlier.records()
        lost = [record.urn for key, record in now.records().items() if key not in known and record.kind == "resource"]
        labels = listing([*map(urns.label, lost)])
        what = f"State {earlier.serial} does not know {counted(len(lost), 'object')}: {labels}."
    if lost or now is None:
        raise UnsafeChangeError(f"{what} To go ahead all the same, pass {spelled('allow_forget=True')}.", urns=lost)


def _distrust(earlier: Ledger, now: Ledger | None) -> None:
    """Have each object read that has moved on since its earlier record was true of it."""
    for record in list(earlier.objects.values()):
        if record.kind == "resource" and (now is None or now.objects.get(record.instance) != record):
            is_gone = now is not None and record.instance not in now.objects
            earlier.apply(earlier.rewritten(replace(record, dirty="interrupted_delete" if is_gone else "update")))


def _policies(ledger: Ledger) -> dict[str, Policy]:
    """By instance, with the guards that only an interrupted call has yet."""
    policies = {instance: record.options for instance, record in ledger.objects.items()}
    for instance, intent in ledger.intents.items():
        policies[instance] = with_guards(intent.record.options, policies.get(instance, Policy()))
    return policies


def _add_guards(earlier: Ledger, policies: dict[str, Policy]) -> None:
    def guarded(record: Record) -> Record:
        return replace(record, options=with_guards(record.options, policies.get(record.instance, Policy())))

    for record in list(earlier.objects.values()):
        earlier.apply(earlier.rewritten(guarded(record)))
    for intent in list(earlier.intents.values()):
        earlier.apply(Begin(replace(intent, record=guarded(intent.record))))
