"""The dependencies that an imported state knows and the program lacks. They are kept, as they order a destroy."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping

from msgspec.structs import replace

from reactiform.dsl.graph import Graph
from reactiform.plan.blueprint import barrier_id
from reactiform.plan.edges import named_on_cycles
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.terraform.migration.estate import Estate


def memberships(estate: Estate) -> dict[int, list[Hashable]]:
    """For each object, the sets that it is in."""
    found: dict[int, list[Hashable]] = {}
    for key, positions in estate.sets.items():
        for position in positions:
            found.setdefault(position, []).append(key)
    return found


def undeclared(estate: Estate, graph: Graph, pairs: Mapping[int, int]) -> Iterator[tuple[int, list[Hashable]]]:
    """Nodes, each with the sets that its object depends on and that its declaration does not reach.

    Terraform lists indirect dependencies too, so one step through the graph is enough to tell.
    """
    member_of = memberships(estate)
    through: dict[int, set[Hashable]] = {}
    for index in graph.order:
        position = pairs.get(index)
        if position is None or estate.objects[position].kind == "data":
            # Terraform does not record what a data source depends on.
            own = () if position is None else member_of[position]
            through[index] = set(own).union(*(through[need] for need in graph.needs[index]))
            continue
        needs = estate.objects[position].needs
        through[index] = {*needs, *member_of[position]}
        lacking = {key for key in needs if key in estate.sets}
        for need in graph.needs[index]:
            lacking -= lacking & through[need]  # Unlike a plain difference, this walks only the smaller set.
        if lacking:
            yield index, [key for key in needs if key in lacking]


def with_edges(
    ledger: Ledger, records: dict[int, Record], barriers: dict[str, tuple[str, ...]], more: Mapping[int, list[str]]
) -> None:
    """Add edges to `records`, except where the program has turned a dependency round."""
    edges = ledger.barriers | barriers | {instance: record.edges for instance, record in ledger.records().items()}
    edges |= {record.instance: (*record.edges, *more.get(index, ())) for index, record in records.items()}
    looped = named_on_cycles(edges)
    for index, added in more.items():
        record = records[index]
        kept = [edge for edge in added if not (record.instance in looped and edge in looped)]
        records[index] = replace(record, edges=tuple(dict.fromkeys((*record.edges, *kept))))


def edge_to(instances: list[str], barriers: dict[str, tuple[str, ...]]) -> str:
    """One edge for many instances, so that a thousand that wait for a thousand are not a million."""
    if len(instances) == 1:
        return instances[0]
    barriers[id := barrier_id(instances)] = tuple(instances)
    return id
