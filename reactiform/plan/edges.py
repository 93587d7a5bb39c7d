"""The recorded edges, which order deletes."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping

from reactiform.plan.baseline import Baseline
from reactiform.plan.identity import identity_key
from reactiform.plan.objects import Deletion
from reactiform.state.records import Record
from reactiform.values.graphs import named_on_cycles, reversed_named


class RecordedEdges:
    """Between instances and barriers. Each table is made when it is first needed, which most plans never do."""

    def __init__(self, baseline: Baseline, deletions: Mapping[str, Deletion]) -> None:
        self._baseline = baseline
        self._deletions = deletions

    @functools.cached_property
    def records(self) -> dict[str, Record]:
        return self._baseline.ledger.records()

    @functools.cached_property
    def used(self) -> dict[str, tuple[str, ...]]:
        used = self._baseline.ledger.used_barriers() | {instance: it.edges for instance, it in self.records.items()}
        return _joined(used, self._twins())

    @functools.cached_property
    def users(self) -> dict[str, list[str]]:
        return reversed_named(self.used)

    @functools.cached_property
    def users_with_former(self) -> dict[str, list[str]]:
        """Also by the former edges, but for those that the program has since turned round."""
        if not (former := self._baseline.ledger.used_former_edges()):
            return self.users
        used = self.used | {user: self.used.get(user, ()) + edges for user, edges in former.items()}
        looped = named_on_cycles(used)
        for user in looped.intersection(former):
            used[user] = (*self.used.get(user, ()), *(edge for edge in former[user] if edge not in looped))
        return reversed_named(used)

    def is_transparent(self, instance: str) -> bool:
        """Barriers and data sources are nothing in the cloud: an edge to one is an edge to all that it has edges to."""
        record = self.records.get(instance)
        return instance in self._baseline.ledger.barriers if record is None else record.kind == "data"

    def _twins(self) -> dict[str, list[str]]:
        """For each record that is deleted and is not the only such record of its object: all of them."""
        schemas, replays = self._baseline.schemas, self._baseline.replays
        going = [it.record for it in self._deletions.values() if not it.policy.retain_on_delete]
        keys = [identity_key(record, schemas.get(record.type)) for record in going]
        # A replacement whose name only its replay will tell may be an upsert of the object that it replaces.
        replaced = {record.urn: key for record, key in zip(going, keys, strict=True) if key} if replays else {}
        first: dict[Hashable, str] = {}
        groups: dict[str, list[str]] = {}
        for record, key in zip(going, keys, strict=True):
            key = key or (record.instance in replays and replaced.get(record.urn))
            # A list for every object, and not only for those with twins, would bring on a full garbage collection.
            if key and (twin := first.setdefault(key, record.instance)) != record.instance:
                groups.setdefault(twin, [twin]).append(record.instance)
        return {instance: twins for twins in groups.values() for instance in twins}


def _joined(used: dict[str, tuple[str, ...]], twins: Mapping[str, list[str]]) -> dict[str, tuple[str, ...]]:
    """Any of the records of one object may be the one that deletes it, so each gets the edges of all."""
    if not twins:
        return used

    def first_of(instance: str) -> str:
        return twins[instance][0] if instance in twins else instance

    # Each object goes by its first record here, so that the work is done once for all its records.
    uses: dict[str, dict[str, None]] = {}
    for user, edges in used.items():
        uses.setdefault(first_of(user), {}).update(dict.fromkeys(map(first_of, edges)))
    shared = {
        user: [twin for edge in edges if edge != user for twin in twins.get(edge, [edge])]
        for user, edges in uses.items()
    }
    joined = {user: tuple(dict.fromkeys((*edges, *shared[first_of(user)]))) for user, edges in used.items()}
    # After an upsert, an object may use what once used it. No order is then right for both, and its own edges stand.
    looped = named_on_cycles(joined)
    return {user: used[user] if user in looped else edges for user, edges in joined.items()}
