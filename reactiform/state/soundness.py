"""What a stored state must satisfy beyond its shape.

Only what reactiform can never have written is refused, since a refusal shuts the user out. Edges are not checked: one
to nothing is usual, and a cycle stops nothing but the deletes that are on it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

from reactiform.state.documents import check_time
from reactiform.state.envelope import damaged
from reactiform.state.ledger import BARRIER_PREFIX, Ledger
from reactiform.state.records import Record
from reactiform.values import urns
from reactiform.values.text import quoted

# The names in the history sort by twelve digits.
_SERIALS = range(10**12)


def check_state(ledger: Ledger, time: float, where: str) -> None:
    """`time` is that of its snapshot."""
    try:
        check_time(time)
    except ValueError as error:
        raise damaged(where, error) from None
    if not ledger.lineage or ledger.serial not in _SERIALS:
        raise damaged(where, "its lineage is empty, or its serial is out of range")
    if not (ledger.objects.keys().isdisjoint(ledger.barriers) and ledger.intents.keys().isdisjoint(ledger.barriers)):
        raise damaged(where, "the id of a barrier is the instance of a record")
    if not all(stack and name for stack, name in ledger.outputs):
        raise damaged(where, "an output has no name or no stack")
    if (left := ledger.unfinished) and not all(map(urns.is_valid, (*(left.pending or ()), *left.changed))):
        raise damaged(where, "what an unfinished run has left names something that is not a URN")
    check_records(ledger.app, ledger.objects.values(), where)
    check_records(ledger.app, (it.record for it in (*ledger.intents.values(), *ledger.failed.values())), where)
    for intent in ledger.intents.values():
        if intent.record.kind == "data" or not urns.is_valid(intent.first_urn or intent.record.urn):
            raise damaged(where, f"the intent for {quoted(intent.record.urn)} is not that of a resource")


def check_records(app: str, records: Iterable[Record], where: str) -> None:
    """A resource that passed for a data source would be dropped, and one of another type be sent to the wrong call."""
    start = urns.of_stack(app, "").removesuffix("}")
    middle = functools.cache(lambda kind, type: urns.of_member("}", kind, type, "").removesuffix("}"))
    for record in records:
        urn = record.urn
        if not (urns.is_valid(urn) and urn.startswith(start) and middle(record.kind, record.type) in urn):
            raise damaged(where, f"{quoted(urn)} is not a URN for its record's app, kind and type")
        if not record.instance or record.instance.startswith(BARRIER_PREFIX):
            raise damaged(where, f"the record of {quoted(urn)} has no valid instance")
