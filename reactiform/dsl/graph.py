"""An app's declarations as a numbered graph, checked to be complete and free of cycles."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, NoReturn

from msgspec.structs import replace

from reactiform.dsl.declaration import Declaration, Declared, Provisioning, located, named
from reactiform.dsl.foreach import Expanding, Expansion, ForEach, Items
from reactiform.dsl.futures import Each, Field, Future, Mapped, Source, holes_in, sources
from reactiform.dsl.gates import Gate
from reactiform.dsl.options import NO_OPTIONS, Member
from reactiform.dsl.placement import Built, Placed, Placement, label_of, place, place_built
from reactiform.dsl.tree import Container, RecordRules, Stack
from reactiform.values import urns
from reactiform.values.errors import DeclarationError
from reactiform.values.graphs import longest_paths, reachable, reversed_edges, topological_order
from reactiform.values.paths import format_path
from reactiform.values.text import listing, quoted

_FEW = 16
"""An item or a gate that reads more resources than this is depended on through a barrier alone, as a group is."""
_MANY = 64
"""More needs than this are bundled, once `_FEW` nodes have had as many."""
_INDIRECT = (Each, Gate)


class _Bundle(Member):
    def __init__(self, needs: tuple[int, ...]) -> None:
        self.needs = needs


class StackOutputNode(NamedTuple):
    stack: str
    name: str
    value: Future[Any]
    needs: tuple[int, ...]


class Graph:
    """Nodes are numbered: first the resources and data sources, then the barriers, which are nothing in the cloud.

    A container that is depended on has a barrier, which needs its members, so that depending on it costs one edge. So
    have the items of a `ForEach` that hold a Future. The graph of an app lacks the members of those: each operation
    makes an `expanded` one as it learns the items, in which the resources and data sources keep their numbers.

    A *bundle* is a barrier for a stretch of a long list of needs, shared by all that have that stretch. So N resources
    that read the same N others cost N. Unlike other barriers, it means just what the edges in its place would.
    """

    def __init__(self, app: str, stacks: Sequence[Stack]) -> None:
        self._app, self._stacks = app, stacks
        self.expansions: dict[Expanding, Expansion] = {}
        self._mapped: dict[Each, Future[Any]] = {}
        self._connect(place(app, stacks))

    def expanded(self, more: Mapping[Expanding, Expansion]) -> Graph:
        """A copy with further members, and without the edges of `with_needs`."""
        new = {group: self._new_keys(group, expansion) for group, expansion in more.items()}
        placement = place_built(self._app, Placement(self.declarations(), self.containers), new)
        copy = self._copy()
        copy.expansions, copy._mapped = {**self.expansions, **more}, self._mapped.copy()
        copy._connect(placement)
        return copy

    def with_nodes(self, more: Sequence[Placed]) -> Graph:
        """A copy with further resources, which are in no container."""
        copy = self._copy()
        copy._connect(Placement([*self.declarations(), *more], self.containers))
        return copy

    def _copy(self) -> Graph:
        copy = object.__new__(Graph)
        vars(copy).update(vars(self))
        return copy

    def _new_keys(self, group: Expanding, expansion: Expansion) -> Iterator[Built]:
        """A member is given plain values, so it must be told what they were made from."""
        assert group._items is not None
        items = group._items.future
        whole = self.arguments_of(items)[0] if type(items) is Mapped else items

        def after(future: Future[Any]) -> tuple[Any, ...]:
            read = (self.nodes[need].member for need in self.read_by(future, "") if need < self.declared)
            direct = [*itertools.islice(read, _FEW + 1)]
            return group._items, *(direct if len(direct) <= _FEW else ())

        # The members of a module's block read their values themselves, and a module has no items to speak of.
        shared = after(whole) if type(group) is ForEach else (group._items,) if sources(items) else ()
        earlier = self.expansions.get(group, group._fixed).groups
        for key, member in expansion.groups.items():
            if key not in earlier:
                yield key, member, shared if (own := whole._item(key)) is None else after(own)

    def _connect(self, placement: Placement) -> None:
        self.nodes, self.containers = placement
        self.declared = len(self.nodes)
        self.number: dict[Member, int] = dict(zip([node.member for node in self.nodes], itertools.count()))
        self.by_urn = dict(zip([node.urn for node in self.nodes], self.number.values(), strict=True))
        self.items: dict[int, Items] = {}
        """By number, the barriers at which the items of a `ForEach` are worked out."""
        self.open: set[int] = set()
        """The barriers that stand in for the missing members of such a group. Each has the number after its items."""
        self.gates: dict[int, Gate] = {}
        self.rules: dict[str, tuple[str, RecordRules]] = {}
        """By its URN, and by each that it had, a module's present URN and its rules."""
        self.bundles: set[int] = set()
        self._bundling: dict[tuple[int, ...], int] = {}
        self._long: dict[Hashable, tuple[int, ...]] = {}
        """The bundles for a tuple of sources, under that and under its id, which is found without reading it."""
        self._crowded = 0
        self._through: dict[Source, tuple[int, ...]] = {}
        for group, placed in self.containers.items():
            assert isinstance(group, Container)
            for gate in group._tree_gates:
                self._gate(gate)
            if group._tree_rules:
                self.rules |= dict.fromkeys((placed.urn, *placed.former), (placed.urn, group._tree_rules))
            if isinstance(group, Expanding) and group._items:
                self.items[self._add(replace(placed, member=group._items, options=NO_OPTIONS))] = group._items
                if group not in self.expansions or self.expansions[group].missing:
                    self.open.add(self._add(replace(placed, member=group._items.unbuilt, after=(group._items,))))
        self.needs = [self._needs_of(node) for node in self.nodes]  # This also reaches the barriers that it adds.
        self.outputs = [
            StackOutputNode(stack.name, name, value, self.read_by(value, f"Stack {quoted(stack.name)}, output {name}"))
            for stack in self._stacks
            for name, value in stack._tree_outputs.items()
        ]
        self._order()

    def _add(self, barrier: Placed) -> int:
        self.nodes.append(barrier)
        return self.number.setdefault(barrier.member, len(self.nodes) - 1)

    def _gate(self, gate: Gate) -> int:
        if gate not in self.number:
            around = self.containers[gate.group]
            urn = self.nodes[self.number[gate.about]].urn if gate.about else around.urn
            self.gates[self._add(replace(around, urn=urn, member=gate, options=gate.options, after=()))] = gate
        return self.number[gate]

    def rules_for(self, urn: str) -> tuple[RecordRules, str] | None:
        """Those of the module that a record lies in, and its URN with that module under its present name."""
        for around in reversed(urns.containers(urn)) if self.rules else ():
            if found := self.rules.get(around):
                return found[1], found[0] + urn.removeprefix(around)
        return None

    def before_delete(self, urn: str) -> Provisioning | None:
        found = self.rules_for(urn)
        return found[0].before_delete(found[1]) if found else None

    def declarations(self) -> list[Placed]:
        """The resources and data sources, which come before the barriers."""
        return self.nodes[: self.declared]

    def label(self, index: int) -> str:
        node = self.nodes[index]
        return label_of(node) if index < self.declared else urns.label(self.place_of(index))

    def place_of(self, index: int) -> str:
        """The URN of a node. The barriers of a group that adds none to URNs have that of its only member."""
        items = self.items.get(index - (index in self.open))
        return items.group._place_in(self.nodes[index].urn) if items else self.nodes[index].urn

    def owners(self) -> list[Declared]:
        """All that a Future can read."""
        return [*map(attrgetter("owner"), self.declarations()), *(it.group for it in self.items.values())]

    def has(self, owner: object) -> bool:
        return owner in self.number or owner in self.containers

    def arguments_of(self, future: Future[Any]) -> tuple[Future[Any], ...]:
        if type(future) is not Mapped:
            return future._args
        return () if (found := self._future_of(future.each)) is None else (found,)

    def _future_of(self, each: Each) -> Future[Any] | None:
        if each not in self._mapped and (known := self.expansions.get(each.group)):
            is_missing = known.missing if each.key is None else each.key in known.items and each.key not in known.built
            if not is_missing:
                self._mapped[each] = each.group._future_of(each, known)
        return self._mapped.get(each)

    def read_by(self, future: Future[Any], subject: str) -> tuple[int, ...]:
        """The nodes that `future` reads, of which none is a gate. `subject` names its user, should one be missing."""

        def behind(source: Source) -> Sequence[Source]:
            return sources(source.future) if type(source) is Gate else self._behind(source, subject)

        found = (it for it in reachable(sources(future), behind) if type(it) not in _INDIRECT)
        return tuple(self._number_of(it, subject) for it in found)

    def needed_for(self, future: Future[Any], subject: str) -> tuple[int, ...]:
        """All that it reads, and the gates on the way that it must wait for."""
        return tuple(dict.fromkeys(self._edges(sources(future), subject) + self.read_by(future, subject)))

    def _behind(self, source: Source, subject: str) -> Sequence[Source]:
        if type(source) is Gate:
            return *sources(source.future), *source.options.depends_on
        if type(source) is not Each:
            return ()
        if (items := source.group._items) not in self.number:
            self._refuse_missing(subject, source.group)
        inner = self._future_of(source)
        return items, *([items.unbuilt] if inner is None else sources(inner))

    def _edges(self, read: Sequence[Source], subject: str) -> tuple[int, ...]:
        """The needs of a node that reads these. The stack is explicit, as a chain of gates may be long."""
        through, entered = self._through, set()

        def flat(parts: Sequence[Source]) -> tuple[int, ...]:
            lists = (through[it] if type(it) in _INDIRECT else (self._number_of(it, subject),) for it in parts)
            return tuple(dict.fromkeys(itertools.chain.from_iterable(lists)))

        pending = [it for it in read if type(it) in _INDIRECT]
        while pending:
            if (source := pending.pop()) in through:
                continue
            behind = self._behind(source, subject)
            if missing := [it for it in behind if type(it) in _INDIRECT and it not in through]:
                if source in entered:
                    raise DeclarationError(f"{subject}: it reads an output of a module that is made from itself.")
                entered.add(source)
                pending += source, *missing
                continue
            through[source] = flat(behind)
            if type(source) is Gate and (source.is_binding or len(through[source]) > _FEW):
                through[source] = (self._gate(source),)
        return flat(read)

    def with_needs(self, more: Callable[[Placed], tuple[int, ...]]) -> Graph:
        """A copy in which each resource and data source also needs `more(node)`."""
        copy = self._copy()
        copy.needs = self.needs.copy()
        for index in range(self.declared):
            copy.needs[index] = tuple(dict.fromkeys(self.needs[index] + more(self.nodes[index])))
        copy._order()
        return copy

    def _needs_of(self, node: Placed) -> tuple[int, ...]:
        member = node.member
        found: dict[int, None] = {}
        if isinstance(member, Declaration):
            try:
                for hole in node.declaration._holes:
                    if type(hole) is Field:
                        found[self.number[hole.owner]] = None
                        continue
                    if len(read := sources(hole)) > _MANY:
                        raise KeyError  # For the slower way below, which shares them.
                    for source in read:
                        for need in self._through[source] if type(source) is Gate else (self.number[source],):  # type: ignore[index]
                            found[need] = None
            except KeyError:
                subject, found = label_of(node), {}
                for path, hole in holes_in(node.declaration._inputs, ()):
                    found |= dict.fromkeys(self._shared(node, sources(hole), f"{subject}, field {format_path(path)}"))
        elif isinstance(member, Items):
            found = dict.fromkeys(self._edges(sources(member.future), f"{label_of(node)}, its items"))
        elif isinstance(member, Gate):
            return self._edges(self._behind(member, ""), urns.label(node.urn))
        elif isinstance(member, _Bundle):
            return member.needs
        elif isinstance(member, Container):
            found = dict.fromkeys(self._number_of(inner, "") for inner in self._members_of(member))
        for earlier in node.after:
            found[self.number[earlier]] = None
        if targets := node.options.depends_on:
            is_there = id(targets) in self._long or targets in self._long or all(map(self.has, targets))
            found |= dict.fromkeys(self._shared(node, targets, "" if is_there else f"{label_of(node)}, depends_on"))
        return tuple(found) if len(found) <= _MANY else self._bundled(node, tuple(found))

    def _shared(self, node: Placed, read: tuple[Source, ...], subject: str) -> tuple[int, ...]:
        """The edges for `read`. Where they are many, they are worked out once for all that have the same."""
        if isinstance(node.member, Declaration) and (known := self._long.get(id(read)) or self._long.get(read)):
            return known
        if len(edges := self._edges(read, subject)) > _MANY and (bundles := self._bundled(node, edges)) is not edges:
            edges = self._long[read] = self._long[id(read)] = bundles
        return edges

    def _bundled(self, node: Placed, needs: tuple[int, ...]) -> tuple[int, ...]:
        if isinstance(node.member, Declaration):
            self._crowded += 1
            while len(needs) > _FEW and self._crowded > _FEW:
                ordered = sorted(needs)
                needs = tuple(self._bundle((*ordered[at : at + _FEW],)) for at in range(0, len(needs), _FEW))
        return needs

    def _bundle(self, needs: tuple[int, ...]) -> int:
        if needs not in self._bundling:
            stack = self.containers[self._stacks[0]]
            urn = urns.of_group(stack.urn, f"(bundle {len(self.bundles)})")
            self._bundling[needs] = self._add(replace(stack, member=_Bundle(needs), urn=urn, options=NO_OPTIONS))
            self.bundles.add(self._bundling[needs])
        return self._bundling[needs]

    def direct_needs(self, index: int, test: Callable[[int], object] = lambda need: True) -> Iterator[int]:
        """Those that pass `test`, with the content of each bundle that does in its place."""
        for need in filter(test, self.needs[index]):
            yield from self.direct_needs(need, test) if need in self.bundles else (need,)

    def waited_for(self, node: Placed) -> list[int]:
        """The nodes that stand for its `depends_on`."""
        return [it for it in self._edges(node.options.depends_on, "") if it not in self.items]

    def _members_of(self, container: Container | Declaration) -> Sequence[Any]:
        if isinstance(container, Declaration):
            return (container,)
        if not isinstance(container, Expanding):
            return [*container._tree_members, *(it for it in container._tree_gates if it.is_binding)]
        keys = self.expansions.get(container, container._fixed).groups.values()
        own = (container._items, container._items.unbuilt) if container._items else ()
        return [*filter(self.has, own), *(member for key in keys for member in self._members_of(key))]

    def _number_of(self, target: Any, subject: str) -> int:
        if target not in self.number:
            if target not in self.containers:
                self._refuse_missing(subject, target)
            self._add(self.containers[target])
        return self.number[target]

    def _refuse_missing(self, subject: str, target: Declaration | Container) -> NoReturn:
        if isinstance(target, Container):
            raise DeclarationError(
                f"{subject}: refers to {target!r}, which is not in this app. Add it, or, if it was declared again "
                "since, declare again what refers to it."
            )
        for node in self.declarations():
            twin = node.declaration
            if twin._id == target._id and twin._schema.type == target._schema.type:
                raise DeclarationError(
                    f"{subject}: refers to {located(target)}, but the app holds another {located(twin)}. The first is "
                    "probably left from an earlier run of a cell: run the cell that refers to it again. If both are "
                    "meant, add the first to a Stack or Group of its own."
                )
        raise DeclarationError(
            f"{subject}: refers to {located(target)}, which is in no stack. "
            f"Add {named(target)} to a Stack, or run the cell that refers to it again."
        )

    def _order(self) -> None:
        self.needed_by = reversed_edges(self.needs)
        self.order = topological_order(self.needed_by, [*map(len, self.needs)])
        if len(self.order) < len(self.nodes):
            self._refuse_cycle(set(range(len(self.nodes))).difference(self.order))
        self.rank = longest_paths(self.needed_by, self.order)

    def _refuse_cycle(self, stuck: set[int]) -> NoReturn:
        trail: dict[int, int] = {}
        index = min(stuck)
        while index not in trail:
            trail[index] = len(trail)
            index = next(need for need in self.needs[index] if need in stuck)
        cycle = [it for it in list(trail)[trail[index] :] if it not in self.bundles]
        links = [self._link(user, used) for user, used in zip(cycle, [*cycle[1:], cycle[0]], strict=True)]
        raise DeclarationError(
            "These depend on each other in a cycle:\n  "
            + listing(links, most=20, separator="\n  ")
            + "\nRemove one of these references, or move a resource out of the stack or group that is depended on."
        )

    def _link(self, user: int, used: int) -> str:
        node, target = self.nodes[user], self.nodes[used].member
        if target in node.follows:
            how = "follows, in a group with chain=True,"
        elif target in node.options.depends_on:
            how = "has in its depends_on"
        elif target in node.after or isinstance(node.member, Items):
            how = "is built from" if target in node.after else "takes its items from"
        elif isinstance(node.member, Declaration):
            paths = (path for path, hole in holes_in(node.declaration._inputs, ()) if used in self.read_by(hole, ""))
            how = next((f"reads in field {format_path(path)}" for path in paths), "has a provider whose config reads")
        else:
            how = "has a value that reads" if user in self.gates else "contains"
        return f"{self.label(user)} {how} {self.label(used)}"
