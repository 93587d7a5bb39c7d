"""When an update renames an object, its other records take the new name, or their guards would no longer cover it."""

from __future__ import annotations

from collections.abc import Hashable

from reactiform.plan.attributes import overtaken
from reactiform.plan.identity import compare, identity_key
from reactiform.state.entries import Put
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record


class Renames:
    """For a `ledger` that goes on changing: `note` each record that it gets."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._instances: dict[Hashable, set[str]] = {}
        """By each identity that they have had."""
        for record in ledger.objects.values():
            self.note(record)

    def note(self, record: Record) -> None:
        self._instances.setdefault(identity_key(record), set()).add(record.instance)

    def entries(self, was: Record, now: Record) -> list[Put]:
        others = map(self._ledger.objects.get, sorted(self._instances.get(identity_key(was), set()) - {was.instance}))
        return [self._ledger.rewritten(overtaken(it, now)) for it in others if it and compare(it, was) == "yes"]


def is_rename(was: Record, now: Record) -> bool:
    return (key := identity_key(was)) is not None and key != identity_key(now)
