"""Walks over graphs, whose nodes are numbers or names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, compress
from operator import not_
from typing import Any, TypeVar

N = TypeVar("N")


def reachable(starts: Iterable[N], links: Callable[[N], Iterable[N]]) -> list[N]:
    """`starts` and all that `links` lead to from them, each once and the nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:  # This also reaches what it adds.
        for other in links(node):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def reversed_edges(edges: Sequence[Iterable[int]]) -> list[tuple[int, ...]]:
    """For each node, those that have an edge to it. The collector soon stops visiting tuples of numbers."""
    found: list[Any] = [()] * len(edges)
    crowded = []
    for index, targets in enumerate(edges):
        user = (index,)
        for target in targets:
            if len(users := found[target]) < 8:
                found[target] = users + user
            elif type(users) is list:
                users.append(index)
            else:
                found[target] = [*users, index]
                crowded.append(target)
    for target in crowded:
        found[target] = tuple(found[target])
    return found


def reversed_named(edges: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """For each name that an edge leads to, those that have one to it."""
    found: dict[str, list[str]] = {}
    for name, targets in edges.items():
        for target in targets:
            found.setdefault(target, []).append(name)
    return found


def in_degrees(successors: Sequence[Iterable[int]]) -> list[int]:
    """For each node, how many have an edge to it."""
    counts = [0] * len(successors)
    for index in chain.from_iterable(successors):
        counts[index] += 1
    return counts


def topological_order(successors: Sequence[Iterable[int]], waiting: list[int] | None = None) -> list[int]:
    """Every node before its successors, but for those on or behind a cycle. It uses up `waiting`: see `in_degrees`."""
    waiting = waiting or in_degrees(successors)
    order = [*compress(range(len(waiting)), map(not_, waiting))]
    for done in order:
        for index in successors[done]:
            waiting[index] = left = waiting[index] - 1
            if not left:
                order.append(index)
    return order


def longest_paths(successors: Sequence[Iterable[int]], order: Sequence[int]) -> list[int]:
    """For each node, the number of nodes on the longest path that follows it."""
    rank = [0] * len(successors)
    for index in reversed(order):
        for later in successors[index]:
            if rank[later] >= rank[index]:
                rank[index] = rank[later] + 1
    return rank


def on_cycles(successors: Sequence[Sequence[int]]) -> set[int]:
    """The nodes on a cycle, or between two."""
    behind = set(range(len(successors))).difference(topological_order(successors))
    if not behind:
        return behind
    return behind.difference(topological_order(reversed_edges(successors)))


def named_on_cycles(edges: Mapping[str, Sequence[str]]) -> set[str]:
    names = list(edges)
    number = {name: index for index, name in enumerate(names)}
    return {names[it] for it in on_cycles([[number[edge] for edge in edges[name] if edge in number] for name in names])}
