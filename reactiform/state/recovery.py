"""Results that a run could not save, and how a later run takes them in."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from reactiform.state.codec import converted_entry, converted_intent, encode, unpacking
from reactiform.state.entries import Close, Drop, Put
from reactiform.state.envelope import damaged, decoded
from reactiform.state.ledger import Ledger
from reactiform.state.packing import Convert, pack, unpack_known
from reactiform.state.records import Intent, Record, Stored, identity_key, is_same_object
from reactiform.state.soundness import check_records
from reactiform.values import urns
from reactiform.values.compare import differs
from reactiform.values.reprs import repr_of
from reactiform.values.text import printable, quoted

_STRAYS = uuid.UUID("5d0b6f52-3c1e-4a77-8f0a-92e4c6b1d3a9")


class Unsaved(Stored, frozen=True):
    intent: Intent
    result: Put | Drop | Close

    def __post_init__(self) -> None:
        instance = self.result.record.instance if isinstance(self.result, Put) else self.result.instance
        if (instance, self.result.token) != (self.intent.record.instance, self.intent.token):
            raise ValueError("a result is not that of its intent")


class Recovery(Stored, frozen=True):
    app: str
    lineage: str
    results: list[Unsaved]


def encode_recovery(recovery: Recovery) -> bytes:
    return encode(replace(recovery, results=list(_converted(recovery.results, pack))))


def decode_recovery(body: bytes, app: str, where: str) -> Recovery:
    recovery = decoded(body, Recovery, where)
    if recovery.app != app:
        raise damaged(where, f"it belongs to app {quoted(recovery.app)}")
    check_records(app, (it.intent.record for it in recovery.results), where)
    check_records(app, (it.result.record for it in recovery.results if isinstance(it.result, Put)), where)
    with unpacking(where):
        return replace(recovery, results=list(_converted(recovery.results, unpack_known)))


def _converted(results: Iterable[Unsaved], convert: Convert) -> Iterator[Unsaved]:
    for unsaved in results:
        result = converted_entry(unsaved.result, convert)
        assert isinstance(result, Put | Drop | Close)
        yield Unsaved(converted_intent(unsaved.intent, convert), result)


def take_in(ledger: Ledger, recovery: Recovery) -> list[str]:
    """Add what is still news, and give warnings. Other runs may have come between. Twice changes nothing more."""
    warnings: list[str] = []
    for unsaved in recovery.results:
        intent, result = unsaved.intent, unsaved.result
        waiting = ledger.intents.get(intent.record.instance)
        if waiting is not None and waiting.token == intent.token:
            if isinstance(result, Put):
                result = replace(result, record=replace(result.record, urn=waiting.record.urn))
            # Another run may have replayed the create under this token, so this attempt's end says nothing of that one.
            if not (isinstance(result, Close) and intent.idempotent and intent.operation == "create"):
                ledger.apply(result)
        elif intent.operation == "create" and isinstance(result, Put):
            warnings += _add_stray(ledger, intent, result.record)
        elif intent.operation != "create" and (record := ledger.objects.get(intent.record.instance)):
            # Another run has settled this call, which may have taken effect only after that run looked.
            ledger.apply(ledger.rewritten(replace(record, dirty=record.dirty or "unverified")))
    return warnings


def _add_stray(ledger: Ledger, intent: Intent, made: Record) -> Iterator[str]:
    """Someone has since settled this create without knowing its result, and may have made a second object."""
    has_identity = identity_key(made) is not None
    instance = str(uuid.uuid5(_STRAYS, f"{made.instance} {intent.token}"))
    if instance in ledger.objects or (intent.idempotent and made.instance in ledger.objects):
        return
    for record in ledger.objects.values():
        is_alike = record.type == made.type and not differs(record.outputs, made.outputs)
        if is_same_object(record, made) if has_identity else is_alike:
            return
    is_old, options = made.urn in ledger.urns(), made.options
    if is_old and not has_identity:
        options = replace(options, retain_on_delete=True)
        yield (
            f"{urns.label(made.urn)} was also created as {printable(repr_of(made.outputs))}. Its type has no identity, "
            "so that may be the recorded object or a second one. It will be forgotten, not deleted: look, and delete "
            "it."
        )
    ledger.apply(Put(replace(made, instance=instance, dirty="unverified", options=options), old=is_old))
