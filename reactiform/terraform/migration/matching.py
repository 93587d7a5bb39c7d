"""Which object of another tool's state is which declaration. A guess that could go two ways is not made."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import Placed, provider_name
from reactiform.dsl.resources import DataSource, Resource
from reactiform.plan.selection import within
from reactiform.terraform.folders.addresses import address_of
from reactiform.terraform.migration.by_address import Addressed
from reactiform.terraform.migration.foreign_state import ForeignObject, ForeignState
from reactiform.values import urns
from reactiform.values.errors import DeclarationError
from reactiform.values.text import kind_of, listing, printable, quoted, suggestion

Choice: TypeAlias = Resource | DataSource | str | None
"""A declaration, its URN, its id, or the end of its path `stack/group/id`. `None` leaves an object out."""


class _MatchRule(NamedTuple):
    """Keys that are equal for an object and its declaration. An empty key matches nothing."""

    of_object: Callable[[ForeignObject], Hashable]
    of_declaration: Callable[[urns.Parts, str], Hashable]
    ignores_groups: bool = False


def _composed(text: str) -> str:
    """Editors and file systems differ in how they encode an accent."""
    return unicodedata.normalize("NFC", text)


def _loose(*names: str) -> str:
    """`web["a"]`, `web_a` and `Web-A` are one name."""
    return "-".join(re.findall(r"[^\W_]+", _composed(" ".join(names)).casefold()))


def _rules(folder: str | None) -> list[_MatchRule]:
    """The surest first."""

    def rendered(_: urns.Parts, urn: str) -> Hashable:
        address = address_of(urn)
        return folder in (None, address.folder) and str(address)

    as_rendered = _MatchRule(lambda it: it.address, rendered)
    if folder is not None:
        return [as_rendered]
    return [
        _MatchRule(lambda it: it.stack and (it.stack, it.groups, it.id), lambda it, _: (it.stack, it.groups, it.id)),
        _MatchRule(lambda it: (it.groups, it.id), lambda it, _: (it.groups, it.id)),
        as_rendered,
        _MatchRule(lambda it: _loose(*it.groups, it.id), lambda it, _: _loose(*it.groups, it.id)),
        _MatchRule(lambda it: _loose(*it.groups, it.id), lambda it, _: _loose(it.stack, *it.groups, it.id)),
        _MatchRule(lambda it: _loose(it.id), lambda it, _: _loose(it.id), ignores_groups=True),
        _MatchRule(lambda it: it.key, lambda it, _: it.id, ignores_groups=True),
        # In a `ForEach` the key is a group, and the name of Terraform's block may be the ForEach's or the member's.
        _MatchRule(lambda it: it.key and _loose(*it.groups, it.id), lambda it, _: _loose(*it.groups)),
        _MatchRule(
            lambda it: it.key and _loose(it.id), lambda it, _: _loose(it.id, *it.groups[-1:]), ignores_groups=True
        ),
    ]


class Matching:
    """`folder` is the rendered folder that the state belongs to, if that is known.

    What is `addressed` needs no rule, and no rule gives a module anything. `stand_ins` are nodes of `graph`.

    A trial passes over the choices that name nothing, as they may mean members that a `ForEach` has yet to build.
    """

    def __init__(
        self,
        foreign: ForeignState,
        graph: Graph,
        mapping: Mapping[str, Choice],
        folder: str | None,
        is_trial: bool,
        addressed: Addressed,
        stand_ins: Mapping[int, Placed],
    ) -> None:
        self.is_trial = is_trial
        self._objects = foreign.objects
        self._graph = graph
        self._parts = [urns.parse(node.urn) for node in graph.declarations()]
        self.pairs: dict[int, int] = {}
        """From a node of the graph to a position in the imported state's objects."""
        self.left: dict[int, str] = {}
        """Why each other object has no declaration."""
        placed = addressed.declared | {position: node.urn for position, node in stand_ins.items()}
        self.pairs |= {graph.by_urn[urn]: position for position, urn in placed.items()}
        self.stand_ins = {graph.by_urn[node.urn] for node in stand_ins.values()}
        modules = frozenset(addressed.modules)
        self.in_modules = {index for index in range(graph.declared) if within(graph.nodes[index].urn, modules)}
        deposed = (position for position, found in enumerate(self._objects) if found.deposed)
        self._reserved = {*placed, *addressed.undeclared, *deposed}
        self._settled = set(self._reserved)
        if mapping:
            self._follow(mapping, foreign)
        ambiguous: dict[int, list[int]] = {}
        self._stacks = {it.stack for it in self._objects} - {None}
        self._modules = {_loose(*groups) for groups in {it.groups for it in self._objects}} - {""}
        for rule in _rules(folder):
            if len(self._settled) < len(self._objects):
                self._apply(rule, ambiguous)
        for position in range(len(self._objects)):
            if position not in self._settled:
                free = [self._path(index) for index in ambiguous.get(position, ()) if index not in self.pairs]
                doubt = f"it may be {listing(free, separator=' or ')}. Say so in the mapping"
                unless = ", unless by a ForEach whose items are not known" * bool(graph.open)
                self.left[position] = doubt if free else f"nothing of its type and name is declared{unless}"

    def _apply(self, rule: _MatchRule, ambiguous: dict[int, list[int]]) -> None:
        # Paired objects and declarations still count, so two of one name stay ambiguous after one has been matched.
        objects = _grouped(((it.kind, it.type, rule.of_object(it)) for it in self._objects), self._reserved)
        nodes = zip(self._parts, self._graph.nodes, strict=False)
        keys = ((parts.kind, parts.type, rule.of_declaration(parts, node.urn)) for parts, node in nodes)
        declared = _grouped(keys, self.in_modules)
        for key, positions in objects.items():
            indexes = declared.get(key, [])
            is_sure = len(positions) == len(indexes) == 1 and positions[0] not in self._settled
            if is_sure and not self._is_elsewhere(self._objects[positions[0]], self._parts[indexes[0]], rule):
                if self.pairs.setdefault(indexes[0], positions[0]) == positions[0]:
                    self._settled.add(positions[0])
            elif indexes:
                for position in positions:
                    ambiguous.setdefault(position, indexes[:20])

    def _is_elsewhere(self, found: ForeignObject, parts: urns.Parts, rule: _MatchRule) -> bool:
        """Whether the declaration's stack or group matches another stack or module of the state than the object's."""
        if found.stack != parts.stack and parts.stack in self._stacks:
            return True
        if not rule.ignores_groups or not (found.groups or parts.groups):
            return False
        places = {_loose(*parts.groups), _loose(parts.stack, *parts.groups)}
        return _loose(*found.groups) not in places and not places.isdisjoint(self._modules)

    def _follow(self, mapping: Mapping[str, Choice], foreign: ForeignState) -> None:
        positions = {_composed(found.address): position for position, found in enumerate(self._objects)}
        names: dict[str, list[int]] = {}
        for index, parts in enumerate(self._parts):
            path = (parts.stack, *parts.groups, parts.id)
            for name in (self._graph.nodes[index].urn, *("/".join(path[start:]) for start in range(len(path)))):
                names.setdefault(_composed(name), []).append(index)
        for given, choice in mapping.items():
            address = _composed(str(given))
            if address in foreign.unusable:
                if choice is None:
                    continue
                raise DeclarationError(f"The mapping: {quoted(address)} is left out, as {foreign.unusable[address]}.")
            if address not in positions:
                hint = suggestion(address, positions)
                raise DeclarationError(f"The mapping: {quoted(address)} is not in the state.{hint}")
            if (position := positions[address]) in self._settled:
                raise DeclarationError(f"The mapping names {quoted(address)} twice. Keep one.")
            self._settled.add(position)
            if choice is None or (self.is_trial and isinstance(choice, str) and _composed(choice) not in names):
                self.left[position] = "the mapping leaves it out"
                continue
            index = self._chosen(self._objects[position], choice, names)
            if (other := self.pairs.setdefault(index, position)) != position:
                both = f"{printable(self._objects[other].address)} and {printable(address)}"
                raise DeclarationError(f"The mapping gives {self._graph.label(index)} two objects: {both}.")

    def _chosen(self, found: ForeignObject, choice: Choice, names: dict[str, list[int]]) -> int:
        subject = f"The mapping of {printable(found.address)}"
        if isinstance(choice, str):
            if (choice := _composed(choice)) not in names:
                choices = [name for name in names if name.startswith("urn:") == choice.startswith("urn:")]
                raise DeclarationError(f"{subject}: {quoted(choice)} is not declared.{suggestion(choice, choices)}")
            named = names[choice]
        elif not isinstance(choice, Resource | DataSource):
            raise DeclarationError(f"{subject} must be a resource, its id, its URN or None, not {kind_of(choice)}.")
        elif choice in self._graph.number:
            named = [self._graph.number[choice]]
        else:
            raise DeclarationError(f"{subject}: {choice!r} is not in the app.")
        fitting = [index for index in named if self._fits(found, index)]
        if not fitting:
            raise DeclarationError(f"{subject}: {self._graph.label(named[0])} is no {printable(found.type)}.")
        if len(fitting) > 1:
            choices = [self._path(index) for index in fitting]
            raise DeclarationError(f"{subject}: {quoted(str(choice))} could be any of {listing(choices)}. Choose one.")
        return fitting[0]

    def _fits(self, found: ForeignObject, index: int) -> bool:
        """A type of the user's own may have got a new name on the way. A plugin's has not."""
        parts = self._parts[index]
        is_renamed = found.plugin is None and provider_name(self._graph.nodes[index]) == found.provider
        return parts.kind == found.kind and (parts.type == found.type or is_renamed)

    def _path(self, index: int) -> str:
        parts = self._parts[index]
        return quoted("/".join((parts.stack, *parts.groups, parts.id)))


def _grouped(keys: Iterable[tuple[str, str, Hashable]], left_out: Container[int]) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for position, key in enumerate(keys):
        if key[2] and position not in left_out:
            groups.setdefault(key, []).append(position)
    return groups
