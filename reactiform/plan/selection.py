"""Turning what users name, in `targets=`, `allow_delete=` and the like, into URNs."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TypeAlias

from msgspec import Struct

from reactiform.dsl.declaration import Declaration
from reactiform.dsl.graph import Graph
from reactiform.dsl.resources import DataSource, Resource
from reactiform.dsl.tree import Container, Group, Stack
from reactiform.state.ledger import Ledger
from reactiform.values import urns
from reactiform.values.errors import DeclarationError
from reactiform.values.text import listing, quoted, suggestion
from reactiform.values.wording import spelled

Target: TypeAlias = Resource | DataSource | Group | Stack | str
"""A resource, a group or a stack, or the URN of one, its path as in `main/site/web`, or an id that only it has."""
Targets: TypeAlias = Target | Iterable[Target]


class Scope(Struct, frozen=True, forbid_unknown_fields=True):
    """What a plan was asked for. `stacks` and `targets` hold URNs, and `None` is no limit."""

    stacks: frozenset[str] | None = None
    targets: frozenset[str] | None = None
    replace: frozenset[str] = frozenset()
    refresh: bool = False
    destroy: bool = False

    @property
    def is_partial(self) -> bool:
        return self.stacks is not None or self.targets is not None

    def includes(self, urn: str) -> bool:
        return (self.stacks is None or within(urn, self.stacks)) and (self.targets is None or within(urn, self.targets))

    def reaches(self, group: str) -> bool:
        """Whether it includes a group, or something in that."""
        inside = (it for it in self.targets or () if it.startswith(f"{group}:"))
        return self.includes(group) or any(map(self.includes, inside))


def within(urn: str, named: frozenset[str]) -> bool:
    return bool(named) and not named.isdisjoint(urns.containers(urn))


def each(given: Targets, keyword: str) -> list[Target]:
    single = isinstance(given, str) or not isinstance(given, Iterable) or hasattr(given, "pipe")
    items = [given] if single else list(given)  # type: ignore[arg-type]
    for item in items:
        if not isinstance(item, Declaration | Container | str):
            raise DeclarationError(f"{keyword} takes resources, groups, stacks or URNs, not a {type(item).__name__}.")
    return items  # type: ignore[return-value]


class TargetResolver:
    """All that can be named: what is declared, and what only the state still knows."""

    def __init__(self, graph: Graph | None, ledger: Ledger) -> None:
        self._graph = graph
        self._ledger = ledger

    @functools.cached_property
    def _known(self) -> dict[str, urns.Parts]:
        found = self._ledger.urns() | {urns.of_stack(self._ledger.app, stack) for stack, _ in self._ledger.outputs}
        if self._graph:
            found |= self._graph.by_urn.keys() | {placed.urn for placed in self._graph.containers.values()}
        return {urn: urns.parse(urn) for urn in {around for urn in found for around in urns.containers(urn)}}

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for urn, parts in sorted(self._known.items()):
            found.setdefault(parts.id or (parts.stack, *parts.groups)[-1], []).append(urn)
        return found

    @functools.cached_property
    def _by_path(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for urn in sorted(self._known):
            found.setdefault("/".join(urns.path(urn)), []).append(urn)
        return found

    def stacks(self, given: Targets) -> frozenset[str]:
        known = {parts.stack: urn for urn, parts in self._known.items() if not parts.kind and not parts.groups}
        found = set()
        for item in each(given, "stacks="):
            name = item.name if isinstance(item, Stack) else item
            if not isinstance(name, str):
                raise DeclarationError(f"stacks= takes stacks or their names. For {item!r}, use targets=.")
            if name not in known:
                hint = suggestion(name, known)
                raise DeclarationError(f"{spelled('stacks=')}: there is no stack {quoted(name)}.{hint}")
            found.add(known[name])
        return frozenset(found)

    def urns(self, given: Targets, keyword: str, *, must_exist: bool = True) -> frozenset[str]:
        found = set()
        for item in each(given, keyword):
            matches = self._matches(item)
            shown = quoted(item) if isinstance(item, str) else repr(item)
            if len(matches) > 1:
                raise DeclarationError(f"{keyword}: {shown} could be any of {listing(matches)}. Give the URN.")
            if not matches and must_exist:
                name = item if isinstance(item, str) else _name_of(item)
                hint = suggestion(name, self._known if name.startswith("urn:") else self._by_name)
                raise DeclarationError(f"{keyword}: {shown} is neither in the app nor in its state.{hint}")
            found.update(matches)
        return frozenset(found)

    def _may_be_built(self, urn: str) -> bool:
        graph = self._graph
        return bool(graph and urns.is_valid(urn) and within(urn, frozenset(graph.nodes[it].urn for it in graph.open)))

    def _matches(self, item: Target) -> list[str]:
        if isinstance(item, str):
            if item in self._known or self._may_be_built(item):
                return [item]
            return self._by_name.get(item) or (self._by_path.get(item, []) if "/" in item else [])
        graph = self._graph
        if graph and item in graph.containers:
            return [graph.containers[item].urn]
        if graph and item in graph.number:
            return [graph.nodes[graph.number[item]].urn]
        # An object that has left the program has no URN any more, but its kind and name may still pick one out.
        return [urn for urn in self._by_name.get(_name_of(item), []) if _could_be(item, self._known[urn])]


def _name_of(item: Declaration | Container) -> str:
    return item._id if isinstance(item, Declaration) else item._tree_name


def _could_be(item: Declaration | Container, parts: urns.Parts) -> bool:
    if isinstance(item, Declaration):
        return (parts.kind, parts.type) == (item._schema.kind, item._schema.type)
    return not parts.kind and isinstance(item, Stack) == (not parts.groups)


def selected_nodes(graph: Graph, scope: Scope) -> list[bool]:
    """For each node, whether it is planned. Data sources and barriers come along with whatever needs them."""
    if not scope.is_partial:
        return [True] * len(graph.nodes)
    chosen = [index < graph.declared and scope.includes(node.urn) for index, node in enumerate(graph.nodes)]
    for index in graph.items:
        chosen[index] = scope.reaches(graph.nodes[index].urn)
    for index, gate in graph.gates.items():
        chosen[index] = chosen[graph.number[gate.about]] if gate.about else scope.includes(graph.nodes[index].urn)
    for index in reversed(graph.order):
        if chosen[index]:
            for need in graph.needs[index]:
                if need >= graph.declared or graph.nodes[need].schema.kind == "data":
                    chosen[need] = True
    return chosen
