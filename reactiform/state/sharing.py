"""Decoded records that share their equal parts, as those that a run makes do. That saves much of their memory.

A deployment keeps the state that its run left. A later load, in which most records are the same, shares those whole.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Protocol

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.values.compare import identical
from reactiform.values.paths import ABSENT


class LedgerHolder(Protocol):
    @property
    def ledger(self) -> Ledger: ...


holders: weakref.WeakValueDictionary[str | None, LedgerHolder] = weakref.WeakValueDictionary()
"""By lineage, the latest that keeps a state in this process."""

_TEXT = frozenset({str})
_encode = msgspec.json.Encoder().encode


class Sharing:
    def __init__(self, lineage: str) -> None:
        self._kept = holder.ledger.objects if (holder := holders.get(lineage)) else {}
        self._latest: dict[str, Record] = {}
        """By type."""
        self._names: dict[str, str] = {}
        """The instances and identities so far, which is what later records have in their edges and inputs."""

    def shared(self, records: list[Record], texts: Sequence[Raw] = ()) -> list[Record]:
        """Only with `texts`, the plain JSON that they were decoded from, may a kept record stand for one."""
        latest, names, kept = self._latest, self._names, self._kept if texts else {}
        result = []
        for number, record in enumerate(records):
            # The text tells apart what is merely equal: 1, 1.0 and True, or keys in another order.
            if (same := kept.get(record.instance)) and same == record and Raw(_encode(same)) == texts[number]:
                result.append(same)
                continue
            self._share_values(record)
            like = latest.get(record.type)
            if (
                like is None
                or (record.provider, record.options, record.identity) != (like.provider, like.options, like.identity)
                or record.secret != like.secret
                or (like.provider.config and not identical(record.provider.config, like.provider.config))
            ):
                like = latest[record.type] = record
            edges = record.edges and tuple(map(names.get, record.edges, record.edges))
            result.append(
                replace(
                    record,
                    type=like.type,
                    provider=like.provider,
                    options=like.options,
                    identity=like.identity,
                    secret=like.secret,
                    edges=edges,
                )
            )
        return result

    def _share_values(self, record: Record) -> None:
        """In place, as nobody else has it yet."""
        names, inputs, outputs = self._names, record.inputs, record.outputs
        names[record.instance] = record.instance
        for name, value in inputs.items():
            if is_text := type(value) is str:
                inputs[name] = value = names.get(value, value)
            elif is_text := type(value) is list and _TEXT.issuperset(map(type, value)):
                value[:] = map(names.get, value, value)
            if outputs.get(name) == value if is_text else identical(outputs.get(name, ABSENT), value):
                outputs[name] = value
        for name in record.identity:
            if type(value := outputs.get(name)) is str:
                names[value] = value
