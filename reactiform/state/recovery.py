"""Results that a run could not save, and how a later run takes them in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from reactiform.state.codec import converted_entry, converted_intent, encode, unpacking
from reactiform.state.entries import Close, Drop, Put
from reactiform.state.envelope import decoded
from reactiform.state.ledger import Ledger, new_ids
from reactiform.state.packing import Convert, pack, unpack
from reactiform.state.records import Intent, Record, Stored, identity_key
from reactiform.values.compare import differs


class Unsaved(Stored, frozen=True):
    intent: Intent
    result: Put | Drop | Close


class Recovery(Stored, frozen=True):
    app: str
    lineage: str
    results: list[Unsaved]


def encode_recovery(recovery: Recovery) -> bytes:
    return encode(replace(recovery, results=list(_converted(recovery.results, pack))))


def decode_recovery(body: bytes, where: str) -> Recovery:
    recovery = decoded(body, Recovery, where)
    with unpacking(where):
        return replace(recovery, results=list(_converted(recovery.results, unpack)))


def _converted(results: Iterable[Unsaved], convert: Convert) -> Iterator[Unsaved]:
    for unsaved in results:
        result = converted_entry(unsaved.result, convert)
        assert isinstance(result, Put | Drop | Close)
        yield Unsaved(converted_intent(unsaved.intent, convert), result)


def take_in(ledger: Ledger, recovery: Recovery) -> None:
    """Add what is still news. Other runs may have come between, and doing this twice changes nothing more."""
    for unsaved in recovery.results:
        intent, result = unsaved.intent, unsaved.result
        waiting = ledger.intents.get(intent.record.instance)
        if waiting is not None and waiting.token == intent.token:
            if isinstance(result, Put):
                result = replace(result, record=replace(result.record, urn=waiting.record.urn))
            ledger.apply(result)
        elif intent.operation == "create" and isinstance(result, Put):
            _add_stray(ledger, intent, result.record)
        elif intent.operation != "create" and (record := ledger.objects.get(intent.record.instance)):
            # Another run has settled this call, which may have taken effect only after that run looked.
            ledger.apply(ledger.rewritten(replace(record, dirty=record.dirty or "unverified")))


def _add_stray(ledger: Ledger, intent: Intent, made: Record) -> None:
    """Someone has since settled this create without knowing its result, and may have made a second object."""
    if intent.idempotent and made.instance in ledger.objects:
        return
    key = identity_key(made)
    for record in ledger.objects.values():
        if record.type == made.type and (
            identity_key(record) == key if key else not differs(record.outputs, made.outputs)
        ):
            return
    instance = next(new_ids()) if made.instance in ledger.objects.keys() | ledger.intents else made.instance
    ledger.apply(Put(replace(made, instance=instance, dirty="unverified"), old=made.urn in ledger.urns()))
