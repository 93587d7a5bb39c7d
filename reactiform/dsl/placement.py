"""Walking the tree of stacks and groups to give each member its URN, its options and its former URNs."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import attrs
from msgspec import Struct
from msgspec.structs import replace

from reactiform.dsl.declaration import Declaration, located
from reactiform.dsl.foreach import Expanding
from reactiform.dsl.options import NO_OPTIONS, Member, Options, inherited
from reactiform.dsl.resources import Resource
from reactiform.dsl.schema import Schema
from reactiform.dsl.transforms import transformed
from reactiform.dsl.tree import INLINE, Container, Group, Stack
from reactiform.state.records import RecordedOptions
from reactiform.values import urns
from reactiform.values.errors import DeclarationError
from reactiform.values.paths import Pattern, parse_pattern
from reactiform.values.text import quoted, suggestion

MAX_GROUP_DEPTH = 100

_Link: TypeAlias = Declaration | Container | None


class Placed(Struct):
    """A member in its place, with all that it inherits."""

    member: Member
    owner: Declaration
    """`member` again, for where it is known not to be a container. Its Futures call it so."""
    declaration: Declaration
    """What is deployed: `owner`, or what its transforms made of it."""
    urn: str
    options: Options
    follows: tuple[Member, ...] = ()
    """Those of `options.depends_on` that come before it, or before a group around it, in a chain."""
    after: tuple[Member, ...] = ()
    """For what a `ForEach` has built: its items, and what the item was made from."""
    schema: Schema = Schema("resource", "", None, False, {})
    """That of `declaration`, which is slow to reach through its class."""
    provider: str = ""
    """The name of a declaration's provider, if it has one."""
    policy: RecordedOptions = RecordedOptions()
    """Those of a declaration's options that are recorded."""
    former: tuple[str, ...] = ()
    """The URNs under which state may know it, by its own `moved_from` and those of the containers around it."""
    ignored: tuple[Pattern, ...] = ()
    replacing: tuple[Pattern, ...] = ()


class Placement(NamedTuple):
    nodes: list[Placed]
    """The resources and data sources, in the order of the program. What a `ForEach` builds in a run comes last."""
    containers: dict[Member, Placed]


Built: TypeAlias = tuple[str, Group | Declaration, tuple[Member, ...]]
"""A key, what was built for it, and what that comes after."""

_NOTHING: Any = Member()
_TOP = Placed(_NOTHING, _NOTHING, _NOTHING, "", NO_OPTIONS)
"""What a stack lies in."""


def place(app: str, stacks: Sequence[Stack]) -> Placement:
    walk = _Walk(app, Placement([], {}))
    for stack in stacks:
        walk.container(stack, _TOP, 0)
    return walk.checked(walk.containers)


def place_built(app: str, earlier: Placement, built: Mapping[Expanding, Iterable[Built]]) -> Placement:
    """`earlier`, and the members of further keys."""
    walk = _Walk(app, earlier)
    for group, keys in built.items():
        around = walk.containers[group]
        depth, parent = len(urns.containers(around.urn)), copy.copy(around)
        for key, member, after in keys:
            parent.after = around.after + after
            if isinstance(member, Container):
                parent.urn, parent.former = around.urn, around.former
                walk.container(member, parent, depth)
            else:
                parent.urn = urns.of_group(around.urn, key)
                parent.former = around.former and tuple(urns.of_group(it, key) for it in around.former)
                walk.declaration(member, parent)
    return walk.checked(itertools.islice(walk.containers, len(earlier.containers), None))


def _rules(options: Options, schema: Schema) -> tuple[str, RecordedOptions, tuple[Pattern, ...], tuple[Pattern, ...]]:
    """The `provider`, `policy`, `ignored` and `replacing` of a `Placed`."""
    provider = options.provider or schema.provider or ""
    policy = RecordedOptions(
        bool(options.protect),
        schema.holds_data if options.holds_data is None else options.holds_data,
        bool(options.retain_on_delete),
        bool(options.create_before_delete),
        options.ignore_changes,
        options.replace_on_changes,
        options.timeout,
    )
    patterns = _patterns(schema, options.ignore_changes), _patterns(schema, options.replace_on_changes)
    return provider if isinstance(provider, str) else provider.name, policy, *patterns


class _Walk:
    def __init__(self, app: str, earlier: Placement) -> None:
        self.app = app
        self.nodes, self.containers = earlier.nodes.copy(), earlier.containers.copy()
        self.by_urn = {it.urn: it for it in (*self.nodes, *self.containers.values())}
        self.seen = {it.member: urn for urn, it in self.by_urn.items()}
        self._unbuilt = 0
        """How many groups have been met whose members only a run can build."""
        self._rules = functools.lru_cache(100)(_rules)  # Most resources of a program share their options.

    def checked(self, new: Iterable[Member]) -> Placement:
        self._check_components(new)
        self._check_moves()
        return Placement(self.nodes, self.containers)

    def container(self, container: Container, parent: Placed, depth: int, follows: _Link = None) -> None:
        if not hasattr(container, "_tree_members"):
            raise DeclarationError(f"{type(container).__name__}.__init__ must call super().__init__(name, *members).")
        if depth > MAX_GROUP_DEPTH:
            raise DeclarationError(f"{container!r} lies more than {MAX_GROUP_DEPTH} groups deep. Flatten the tree.")
        name = container._tree_name
        urn = parent.urn if name is INLINE else self._urn(container, parent.urn, name)
        placed = self.containers[container] = self._place(
            container, name, urn, container._tree_options, parent, follows
        )
        first, unbuilt = len(self.nodes), self._unbuilt
        self._unbuilt += isinstance(container, Expanding) and container._items is not None
        self._members(container, placed, depth)
        if container._tree_options is not NO_OPTIONS and unbuilt == self._unbuilt:
            self._check_paths(placed, container._tree_options, first)

    def _members(self, container: Container, placed: Placed, depth: int) -> None:
        """Members of one class that have the same options differ in their ids alone, so the first is a model."""
        models: dict[type, tuple[Placed, str]] = {}
        member: Any
        for member, before in _linked(container):
            if (found := models.get(type(member))) and member not in self.seen:
                model, stem = found
                if member._options is model.owner._options:
                    urn = urns.with_id(stem, member._id)
                    node = replace(model, member=member, owner=member, declaration=member, urn=urn)
                    if self.by_urn.setdefault(urn, node) is node:
                        self.seen[member] = urn
                        self.nodes.append(node)
                        continue
            if isinstance(member, Container):
                self.container(member, placed, depth + 1, before)
                continue
            node = self.declaration(member, placed, before)
            if not (found or container._tree_chain or node.former or node.options.transforms):
                models[type(member)] = node, urns.stem(node.urn)

    def declaration(self, member: Declaration, parent: Placed, follows: _Link = None) -> Placed:
        schema, name = member._schema, member._id
        urn = urns.of_member(parent.urn, schema.kind, schema.type, name)
        node = self._place(member, name, urn, member._options, parent, follows)
        if node.options.transforms and isinstance(member, Resource):
            node.declaration, node.options = transformed(member, urn, node.options)
        node.provider, node.policy, node.ignored, node.replacing = self._rules(node.options, schema)
        if member._lifecycle and member._lifecycle.provisions_delete:
            node.policy = replace(node.policy, delete_provisioner=True)
        node.schema = schema
        self.nodes.append(node)
        return node

    def _place(self, member: Any, name: str, urn: str, own: Options, parent: Placed, follows: _Link) -> Placed:
        options = own if parent.options is NO_OPTIONS else inherited(parent.options, own)
        placed = Placed(member, member, member, urn, options, parent.follows, parent.after)
        if follows is not None:
            placed.options = attrs.evolve(options, depends_on=(*options.depends_on, follows))
            placed.follows += (follows,)
        if member in self.seen:
            where = "twice" if self.seen[member] == urn else f"here and as {urns.label(self.seen[member])}"
            raise DeclarationError(f"{_label(placed)} is listed {where}. List it once.")
        if urn is parent.urn:  # An inline group.
            self.seen[member], placed.former = urn, parent.former
            return placed
        if (other := self.by_urn.setdefault(urn, placed)) is not placed:
            both = ""
            if isinstance(member, Declaration):
                both = f": {located(other.declaration)} and {located(member)}"
            raise DeclarationError(f"{_label(placed)} is declared twice{both}. Give each its own name.")
        self.seen[member] = urn
        if own.moved_from or parent.former:
            placed.former = self._former(placed, name, own, parent)
        return placed

    def _former(self, placed: Placed, name: str, own: Options, parent: Placed) -> tuple[str, ...]:
        names = [name, *(source for source in own.moved_from if not source.startswith("urn:"))]
        former = [self._urn(placed.owner, around, name) for around in (parent.urn, *parent.former) for name in names]
        former += [self._source(placed, source) for source in own.moved_from if source.startswith("urn:")]
        return tuple(dict.fromkeys(former[1:]))

    def _urn(self, member: Declaration | Container, parent: str, name: str) -> str:
        if isinstance(member, Declaration):
            return urns.of_member(parent, member._schema.kind, member._schema.type, name)
        return urns.of_group(parent, name) if parent else urns.of_stack(self.app, name)

    def _source(self, placed: Placed, source: str) -> str:
        try:
            old, new = urns.parse(source), urns.parse(placed.urn)
        except DeclarationError as error:
            raise DeclarationError(f"{_label(placed)}, option moved_from: {error}") from None
        if old.app != new.app:
            problem = "is in another app. Forget it there and import it here."
        elif old.kind != new.kind or (old.type != new.type and new.kind == "data"):
            problem = "is of another type or kind, and only a resource can become one of another type."
        else:
            return source
        raise DeclarationError(f"{_label(placed)}, option moved_from: {urns.label(source)} {problem}")

    def _check_paths(self, placed: Placed, own: Options, first: int) -> None:
        """A container's paths need not fit every member, but one that fits none is a mistake."""
        for option in ("ignore_changes", "replace_on_changes"):
            for path in getattr(own, option):
                pattern = parse_pattern(path)
                schemas = {node.schema for node in self.nodes[first:]}
                if schemas and not any(schema.on_wire(pattern) for schema in schemas):
                    raise DeclarationError(
                        f"{_label(placed)}, option {option}: {quoted(path)} names no input of any member."
                        + suggestion(str(pattern[0]), (name for schema in schemas for name in schema.arguments))
                    )

    def _check_components(self, containers: Iterable[Member]) -> None:
        """What a component keeps but does not pass on would never be deployed, and nothing would say so."""
        for container in containers:
            for name, value in vars(container).items():
                for kept in () if name.startswith("_") else _items(value):
                    if isinstance(kept, Resource | Group) and kept not in self.seen:
                        raise DeclarationError(
                            f"{_label(self.containers[container])}, attribute {name}: {kept!r} is in no stack. Pass "
                            "it to super().__init__(name, *members), or, if it is not to be deployed, "
                            f"keep it as _{name}."
                        )

    def _check_moves(self) -> None:
        claims: dict[str, Placed] = {}
        for placed in filter(attrgetter("former"), self.by_urn.values()):
            for source in placed.former:
                # Its own id may be that of a record of another type.
                if source in self.by_urn and not (source == placed.urn and isinstance(placed.member, Resource)):
                    problem = "is still declared. Remove the old declaration, or the option."
                elif claims.setdefault(source, placed) is not placed:
                    problem = f"is also claimed by {_label(claims[source])}. Keep one of the two."
                else:
                    continue
                raise DeclarationError(f"{_label(placed)}, option moved_from: {urns.label(source)} {problem}")


def _items(value: object) -> Iterator[object]:
    """Only the built-in collections are looked into: iterating anything else could run code, or use it up."""
    pending, seen = [value], set()
    for part in pending:
        if not isinstance(part, dict | list | tuple | set | frozenset):
            yield part
        elif id(part) not in seen:
            seen.add(id(part))
            pending += dict.values(part) if isinstance(part, dict) else part


def _linked(container: Container) -> Iterator[tuple[Declaration | Container, _Link]]:
    """Each member, with the one that it follows in the container's chain."""
    members = container._tree_members
    return _chained(members) if container._tree_chain else zip(members, itertools.repeat(None))


def _chained(members: Iterable[Declaration | Container]) -> Iterator[tuple[Declaration | Container, _Link]]:
    last = None
    for member in members:
        if _own_options(member).chain is None:
            yield member, last
            last = member
        else:
            yield member, None


def _own_options(member: Declaration | Container) -> Options:
    # A component that never called its base class is refused when the walk comes to it.
    return member._options if isinstance(member, Declaration) else getattr(member, "_tree_options", NO_OPTIONS)


def _label(placed: Placed) -> str:
    return urns.label(placed.urn, type(placed.member).__name__)


def _patterns(schema: Schema, paths: tuple[str, ...]) -> tuple[Pattern, ...]:
    return tuple(pattern for path in paths if (pattern := schema.on_wire(parse_pattern(path))))


def provider_name(node: Placed) -> str:
    if not node.provider:
        raise DeclarationError(
            f"{urns.label(node.urn)} has no provider. Give its class provider=..., or use Options(provider=...)."
        )
    return node.provider


def label_of(node: Placed) -> str:
    return urns.label(node.urn, type(node.member).__name__)
