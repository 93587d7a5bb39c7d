"""Telling when two records would stand for one object, so that deleting either would take it from the other."""

from __future__ import annotations

from collections.abc import Collection, Hashable

from reactiform.dsl.schema import Schema
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.values.compare import fingerprint

_VALUES = ("random_", "time_", "tls_")
"""The types whose id is their value or a constant, and names nothing."""
_SCOPES = ("region", "namespace", "project", "database")
_NAMING = ("id", "name", "arn", "bucket", "key")


def _name(record: Record, schema: Schema) -> Hashable | None:
    """Equal for records of one object, or `None` if nothing names it."""
    outputs = record.outputs
    if any(outputs.get(name) for name in schema.identity):
        names = schema.identity
    elif outputs.get("id") and not record.type.startswith(_VALUES):
        # An id may be unique only in its scope, or under a parent, which a required input then names.
        names = ("id", *_SCOPES, *(name for name in schema.required if name.lower().endswith(_NAMING)))
    else:
        return None
    values = fingerprint([outputs.get(name) for name in names])
    # A path or an ARN is the same whichever provider reaches it. A short name may recur in another account.
    is_global = names in (("arn",), ("filename",))
    return record.type, values, None if is_global else record.provider.name


def is_same(one: Record, other: Record, schema: Schema) -> bool:
    name = _name(one, schema)
    return name == _name(other, schema) and (name is not None or fingerprint(one.outputs) == fingerprint(other.outputs))


class Twins:
    """`paired` are the recorded instances that have an object of their own in the imported state."""

    def __init__(self, ledger: Ledger, paired: Collection[str]) -> None:
        self._paired = paired
        self._by_type: dict[str, list[Record]] = {}
        for record in ledger.records().values():
            if record.kind == "resource":
                self._by_type.setdefault(record.type, []).append(record)
        self._known: dict[Hashable, Record] = {}

    def claim(self, record: Record, schema: Schema) -> Record | None:
        """Note a new record, or return another of the same object."""
        for recorded in self._by_type.pop(record.type, ()):
            if (name := _name(recorded, schema)) is not None:
                self._known[name] = recorded
            elif recorded.instance not in self._paired:
                self._known[recorded.type, fingerprint(recorded.outputs)] = recorded
        if (name := _name(record, schema)) is None:
            # Two nameless objects of one state can be alike by chance.
            return self._known.get((record.type, fingerprint(record.outputs)))
        other = self._known.setdefault(name, record)
        return None if other is record else other
