"""Recording what a run has changed without a call, so that it is not taken for drift later.

One resource may show in the attributes of another, as a separate rule does in those of its security group. So the run
ends by reading the objects that the changed ones use or name. It also reads the changed ones, unless their provider's
results are known to be whole.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from reactiform.dispatch.changer import Changer
from reactiform.dsl.futures import Field
from reactiform.plan.attributes import after_read
from reactiform.plan.diff import CALLING
from reactiform.plan.result import PlanResult
from reactiform.secrecy.marking import Answer
from reactiform.secrecy.withholding import has_withheld
from reactiform.state.records import Record
from reactiform.values.compare import changed_fields, differs, fingerprint
from reactiform.values.errors import ReactiformError
from reactiform.values.graphs import reachable
from reactiform.values.marks import Values


class SideEffects:
    """Unless the plan `is_fresh` and read an object, somebody may have changed that since, which must stay drift."""

    def __init__(self, plan: PlanResult, changer: Changer, is_fresh: bool) -> None:
        self._plan, self._changer, self._is_fresh = plan, changer, is_fresh
        self._connections = changer.connections
        traits = plan.traits.items() if plan.scope.refresh else ()
        names = {name for (name, _), it in traits if it.readable or plan.scope.is_partial}
        self._providers = {name: it for name in names if (it := self._connections.find(name)) and it._has_side_effects}
        self._changed_since: dict[str, list[str]] = {}
        """By instance, the attributes that differed from the plan's just before the first step."""

    def before_run(self) -> list[Record]:
        """The objects to `check`."""
        plan, graph, current = self._plan, self._plan.graph, self._plan.ledger.current
        if not self._providers or (self._is_fresh and not plan.scope.is_partial):
            return []
        changing = [(node, it) for node, it in plan.changing() if it.action in CALLING]
        direct = (need for node, _ in changing for need in graph.needs[graph.by_urn[node.urn]])
        needs = (graph.nodes[it].urn for it in reachable(direct, lambda it: graph.needs[it] * (it in graph.bundles)))
        earlier = [*(it.record for it in plan.deletions.values()), *(it.prior for _, it in changing if it.prior)]
        used = [current[urn].instance for urn in needs if urn in current]
        return self._used_by(earlier, used, [text for _, it in changing for text in _texts(it.inputs)])

    async def check(self, record: Record) -> None:
        with contextlib.suppress(ReactiformError):
            if found := await self._read(record):
                seen = after_read(record, self._plan.observed.get(record.urn) or Answer({}))
                self._changed_since[record.instance] = changed_fields(seen.outputs, after_read(seen, found).outputs)

    def after_run(self, undone: Collection[str]) -> list[Record]:
        """The objects to `record`. `undone` are the URNs whose steps failed or were skipped."""
        before, now = self._plan.ledger.objects, self._changer.ledger.objects
        if not self._providers:
            return []
        instances = (now.keys() ^ before.keys()).union(self._changer.updated)
        changed = [it for objects in (before, now) for it in map(objects.get, instances) if it]
        own = [it.instance for it in changed if it.instance in now and not self._is_whole(it)]
        found = (it for it in self._used_by(changed, own, ()) if it.instance in instances or self._was_seen(it))
        return [it for it in found if it.urn not in undone and it.instance not in self._plan.deletions]

    def _was_seen(self, record: Record) -> bool:
        return record.instance in self._changed_since or (self._is_fresh and self._plan.includes(record.urn))

    async def record(self, record: Record) -> None:
        """A failure is only a warning, as all changes are made."""
        try:
            if found := await self._read(record):
                # A declared input that differs is drift. So is a value that this run has already passed on.
                left = {*self._changed_since.get(record.instance, ()), *self._passed_on.get(record.urn, ())}
                left -= {name for name in left if has_withheld(found.outputs.get(name))}  # No later run could tell.
                taken = {name: it for name, it in found.outputs.items() if name not in left | record.inputs.keys()}
                now = after_read(record, Answer(taken, found.private))
                drift = {
                    name: _followed(applied, record.outputs.get(name), now.outputs.get(name))
                    for name, applied in (record.drift or {}).items()
                }
                if (now := replace(now, dirty=None, drift=drift or None)) != record:
                    self._changer.put(now)
        except ReactiformError as error:
            self._changer.progress.warn(f"An object could not be read after the run, and may show as drifted. {error}")

    async def _read(self, record: Record) -> Answer | None:
        connection, traits = await self._connections.recorded(record)
        connection.check_scope(record)
        return await connection.read(record) if traits.readable else None

    def _is_whole(self, record: Record) -> bool:
        return record.provider.name not in self._providers or self._providers[record.provider.name]._gives_whole_results

    @functools.cached_property
    def _passed_on(self) -> dict[str, set[str]]:
        """By URN, the attributes that the program reads."""
        graph = self._plan.program
        holes = [hole for node in graph.declarations() for hole in node.declaration._holes]
        holes += (*(it.value for it in graph.outputs), *(it.future for it in graph.items.values()))
        found: dict[str, set[str]] = {}
        for future in reachable(holes, graph.arguments_of):
            if isinstance(future, Field):
                found.setdefault(graph.nodes[graph.number[future.owner]].urn, set()).add(future.name)
        return found

    def _may_show_others(self, record: Record) -> bool:
        """One outside the targets may be of a type that its provider has not been asked about."""
        traits = self._plan.traits.get((record.provider.name, record.type))
        if record.kind == "data" or (traits and (not traits.readable or (traits.exclusive and self._is_whole(record)))):
            return False
        is_settled = not (record.dirty or record.tainted or record.instance in self._changer.ledger.intents)
        return is_settled and not self._connections.calls.screen.cannot_screen(record)

    def _used_by(self, changed: Sequence[Record], instances: Iterable[str], texts: Iterable[str]) -> list[Record]:
        """The objects that `changed` use or name, and those with one of `instances` or a name among `texts`."""
        used = {*self._changer.ledger.unbundled(edge for it in changed for edge in it.edges), *instances}
        named = {text for it in changed for text in {*_texts(it.inputs)} - _names(it)}.union(texts)
        current = self._changer.ledger.current.values()
        found = (it for it in current if it.instance in used or not named.isdisjoint(_names(it)))
        return [it for it in found if it.provider.name in self._providers and self._may_show_others(it)]


def _followed(applied: Any, before: Any, now: Any) -> Any:
    """What a list that has drifted from `applied` should hold, since the run has taken it from `before` to `now`."""
    if not differs(before, now) or not (type(before) is type(now) is type(applied or []) is list):
        return applied
    applied = applied or []
    added, kept = {*map(fingerprint, before)} - {*map(fingerprint, applied)}, {*map(fingerprint, before)}
    return [it for it in now if fingerprint(it) not in added] + [it for it in applied if fingerprint(it) not in kept]


def _texts(inputs: Values) -> Iterator[str]:
    for value in inputs.values():
        yield from (it for it in (value if type(value) is list else [value]) if type(it) is str)


def _names(record: Record) -> set[str]:
    """The texts by which the inputs of other objects may refer to it."""
    return {it for it in map(record.outputs.get, ("id", "arn", "name")) if type(it) is str}
