"""The order in which a program declares a state's objects, and what each may refer to."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any

from reactiform.terraform.migration.dependencies import memberships
from reactiform.terraform.migration.foreign_state import ForeignState
from reactiform.values.errors import StateError
from reactiform.values.graphs import topological_order
from reactiform.values.text import listing, printable

SetKeys = Mapping[Hashable, object]


class Ordering:
    """`declared` are the positions of the objects that the program declares."""

    def __init__(self, foreign: ForeignState, declared: Collection[int]) -> None:
        self._objects = objects = foreign.objects
        self._member_of = memberships(foreign)
        self.sets = {key: kept for key, it in foreign.sets.items() if (kept := [at for at in it if at in declared])}
        self._needs = {at: {key: None for key in objects[at].needs if key in self.sets} for at in declared}
        self._resources = {key: None for key, members in self.sets.items() if objects[members[0]].kind == "resource"}
        self._guessed = {at for at in declared if objects[at].kind == "data" and objects[at].inputs is None}
        self._likely = self._of_data_sources()
        unused = sorted(self._guessed.difference(self._likely))
        self.order = self._sorted([at for at in declared if at in self._likely or at not in self._guessed]) + unused

    def readable(self, position: int) -> SetKeys:
        """The sets whose members it may refer to."""
        return self._likely.get(position, self._resources) if position in self._guessed else self._needs[position]

    def beyond(self, position: int, used: Collection[int]) -> list[Hashable]:
        """Its dependencies that follow neither from referring to `used` nor from another dependency."""
        if position in self._guessed:
            self._needs[position] = {key: None for it in used for key in (*self._member_of[it], *self._needs[it])}
            return []
        needs = self._needs[position].copy()
        for other in used:
            for key in (*self._member_of[other], *self._needs[other]):
                needs.pop(key, None)
        for key in list(needs):
            for indirect in self._needs[self.sets[key][0]] if key in needs else ():
                needs.pop(indirect, None)
        return list(needs)

    def _of_data_sources(self) -> dict[int, SetKeys]:
        """Terraform does not record what a data source needs, but lists that among the needs of each of its users."""
        common: dict[Hashable, SetKeys] = {}
        for needs in self._needs.values():
            for key in needs:
                if key not in self._resources:
                    common[key] = {it: None for it in common.get(key, needs) if it in needs and it in self._resources}
        likely: dict[int, SetKeys] = {}
        for key, shared in common.items():
            for position in self._guessed.intersection(self.sets[key]):
                likely[position] = {it: None for it in likely.get(position, shared) if it in shared}
        return likely

    def _sorted(self, positions: list[int]) -> list[int]:
        number: dict[Any, int] = {position: index for index, position in enumerate(positions)}
        number |= {("set", key): index for index, key in enumerate(self.sets, len(positions))}
        successors: list[list[int]] = [[] for _ in number]
        for position in positions:
            successors[number[position]] += [number["set", key] for key in self._member_of[position]]
            for key in self.readable(position):
                successors[number["set", key]].append(number[position])
        order = [positions[index] for index in topological_order(successors) if index < len(positions)]
        if stuck := sorted(self._objects[position].address for position in set(positions).difference(order)):
            raise StateError(f"The state's dependencies form a cycle, among {listing([*map(printable, stuck)])}.")
        return order
