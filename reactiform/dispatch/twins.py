"""When a read or an update shows a new identity, an object's other records take it, so that they stay one object."""

from __future__ import annotations

import functools
from collections.abc import Hashable

from reactiform.plan.attributes import after_read
from reactiform.plan.identity import by_identity, compare, identity_key, unsettled_renames
from reactiform.secrecy.marking import Answer
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record


class Twins:
    """For a `ledger` that goes on changing. Only the records that it has at first count: a new one may reuse a name."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._earlier, self._unsettled = ledger, ledger.objects.copy(), unsettled_renames(ledger)
        self._followers: set[str] = set()

    @functools.cached_property
    def _index(self) -> dict[Hashable, list[Record]]:
        return by_identity(self._earlier.values())

    def following(self, was: Record, now: Record) -> list[Record]:
        """The other records of an object whose record changes from `was` to `now`, as they must be then."""
        if identity_key(was) in (None, identity_key(now)) or not (first := self._earlier.get(was.instance)):
            return []
        if first.instance in self._unsettled:
            return []  # It may have lost its name in an earlier run, and another object may have that since.
        twins = (it for it in self._index.get(identity_key(first), ()) if it is not first)
        today = filter(None, (self._ledger.objects.get(it.instance) for it in twins))
        found = [_named_as(now, it) for it in today if compare(it, was) == "yes"]
        self._followers.update(it.instance for it in found)
        return found

    def up_to_date(self, record: Record) -> Record:
        """For a record that was worked out from the plan, which may be older than the name that it has taken."""
        if record.instance in self._followers and identity_key(record) == identity_key(self._earlier[record.instance]):
            return _named_as(self._ledger.objects.get(record.instance, record), record)
        return record


def _named_as(other: Record, record: Record) -> Record:
    return after_read(record, Answer({name: other.outputs.get(name) for name in other.identity}))
