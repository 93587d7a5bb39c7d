"""Finding the records, interrupted creates and declarations that name the object of a record, or may."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import Placed
from reactiform.plan import identity
from reactiform.plan.baseline import Baseline, baseline_of
from reactiform.plan.identity import Sameness, attributes_of, evidence_of, is_complete, key_on
from reactiform.plan.objects import Claim, Deletion, Role
from reactiform.plan.selection import Scope
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record, RecordedOptions, Settings, with_guards
from reactiform.values.compare import differs
from reactiform.values.marks import Values, has_unknown

_UNGUARDED = RecordedOptions()


class _Group(NamedTuple):
    """Claims of one type that are looked up in the same way."""

    fields: tuple[str, ...]
    """What they are known by."""
    is_made: bool
    """False for those that only their inputs describe."""
    is_foreseen: bool
    """Unguarded creates that a plan foresees."""


class Claims:
    """The claims on the objects of `types`, in a `ledger` that may go on changing: `note` each record that it gets.

    A plan gives `planned`, the inputs and settings of the creates that it foresees, by URN. A rollback gives `earlier`,
    the instances of what existed before the run. `imports` are objects that were read and have no record yet.
    """

    def __init__(
        self,
        baseline: Baseline,
        ledger: Ledger,
        deletions: Mapping[str, Deletion],
        types: Collection[str],
        imports: Iterable[Record],
        *,
        planned: Mapping[str, tuple[Values, Settings]] | None = None,
        earlier: Collection[str] | None = None,
    ) -> None:
        self.types = types
        self._baseline, self._ledger, self._deletions = baseline, ledger, deletions
        self._is_plan, self._planned, self._earlier = planned is not None, planned or {}, earlier
        self._index: dict[str, dict[_Group, dict[Hashable, dict[str, Record]]]] = {type: {} for type in types}
        """By type, by group, by the values of the group's fields, and by instance."""
        self._filed: dict[str, dict[str, Record]] = {}
        """By instance, the innermost table of the index that has it."""
        self._unrecorded: dict[str, Role] = {}
        """The roles of the claims that are no records of the ledger, by the instance that each is filed under."""
        if not types:
            return
        self._old: dict[str, list[Record]] = {}
        for record in baseline.ledger.old():
            self._old.setdefault(record.urn, []).append(record)
        for record in ledger.records().values():
            # Records that go together decide nothing in a plan, and there may be thousands of them for one object.
            if not (self._is_plan and record.instance in deletions and self._role(record) == "going"):
                self.note(record)
        for intent in baseline.interrupted:
            if intent.record.instance not in baseline.replays and not self._has_name(intent.record):
                self._add(intent.record, "interrupted", fields=())  # Any object of its type may be the one.
        for instance, names in identity.unsettled_renames(ledger).items():
            record = ledger.objects[instance]
            if not baseline.includes(record.urn):
                self._add(replace(record, outputs=record.outputs | names), "interrupted")
        for record in imports:
            self._add(record, "imported" if earlier is None else "earlier")
        for node in filter(None, map(baseline.declaration_of, dict.fromkeys((*self._planned, *baseline.guarded)))):
            if node.schema.type in types and node.schema.kind == "resource":
                self._add_declaration(node)

    def note(self, record: Record, fields: tuple[str, ...] | None = None) -> None:
        if record.type in self._index and record.kind == "resource":
            if record.instance in self._filed:
                self.dismiss(record)
            if fields is None:
                kind, fields = self._evidence(record)
                if kind == "name":
                    fields = tuple(sorted(self._parents(record).union(fields)))
                # An imported object that has no name is known by the attributes that hold its import id.
                if not (fields := (kind == "content" and self._holding_import_id(record)) or fields):
                    return
            is_foreseen = self._unrecorded.get(record.instance) == "declared" and not record.options.is_guarded
            by_values = self._index[record.type].setdefault(_Group(fields, bool(record.outputs), is_foreseen), {})
            bucket = self._filed[record.instance] = by_values.setdefault(key_on(record, fields), {})
            bucket[record.instance] = record

    def _parents(self, record: Record) -> set[str]:
        if self._earlier is None:
            before = [*filter(None, [self._baseline.ledger.current.get(record.urn)]), *self._old.get(record.urn, ())]
        else:
            # In a rollback, a record that is declared and current serves as its own earlier record.
            is_declared = record.urn in self._baseline.graph.by_urn and self._ledger.is_current(record.instance)
            before = [record] * is_declared
        return identity.lasting_parents(record, before, self._baseline.schemas.get(record.type))

    def dismiss(self, record: Record) -> None:
        self._filed.pop(record.instance, {}).pop(record.instance, None)

    def _add(self, record: Record, role: Role, fields: tuple[str, ...] | None = None) -> None:
        self._unrecorded[instance := str(len(self._unrecorded))] = role
        self.note(replace(record, instance=instance), fields)

    def _add_declaration(self, node: Placed) -> None:
        """As a record of the inputs that are known. One that is deployed under its name is left to its record."""
        declaration, policy = node.declaration, node.policy
        literal = {name: value for name, value in declaration._inputs.items() if name not in declaration._open}
        inputs, settings = self._planned.get(node.urn, (literal, Settings(node.provider)))
        known = {name: it for name, it in inputs.items() if not has_unknown(it)}
        record = Record(node.urn, "", declaration._schema.type, settings, known, {}, (), policy)
        if node.urn in self._planned or not self._is_deployed(record):
            self._add(record, "declared")

    def _evidence(self, record: Record) -> identity.Evidence:
        return evidence_of(record, self._baseline.schemas.get(record.type))

    def _has_name(self, record: Record) -> bool:
        return self._evidence(record).kind != "content"

    def _holding_import_id(self, record: Record) -> tuple[str, ...]:
        import_id = (node := self._baseline.declaration_of(record.urn)) and node.options.import_id
        parts = [*import_id.values()] if isinstance(import_id, Mapping) else [import_id] * bool(import_id)
        return tuple(
            dict.fromkeys(name for part in parts for name, it in record.outputs.items() if not differs(it, part))
        )

    def _is_deployed(self, declared: Record) -> bool:
        node, fields = self._baseline.declaration_of(declared.urn), self._evidence(declared).fields
        records = map(self._ledger.current.get, (declared.urn, *(node.former if node else ())))
        return any(it and key_on(it, fields) == key_on(declared, fields) for it in records)

    def _role(self, record: Record) -> Role | None:
        """`None` for a record that has left the ledger, and its claim with it."""
        instance, ledger = record.instance, self._ledger
        deletion, is_current = self._deletions.get(instance), ledger.is_current(instance)
        goes = deletion is not None and (deletion.is_sure or not is_current)
        if instance in (self._earlier or ()):
            return "earlier"
        if goes and deletion and deletion.policy.retain_on_delete:
            return "retained"
        if instance in ledger.intents and ledger.intents[instance].operation == "create":
            return "interrupted"
        if instance not in ledger.objects:
            return None
        if goes or not is_current:
            return "going" if goes else "old"
        if self._holding_import_id(record) and not deletion:
            return "imported"
        return "live" if self._baseline.includes(record.urn) else "outside"

    def on(self, record: Record, is_early: bool = False, seen: Mapping[str, Record] = {}) -> Iterator[Claim]:
        """An early delete comes before the creates of its run. `seen` has, by instance, records that were just read."""
        for group, by_values in self._index.get(record.type, {}).items():
            # Skip the planned creates if this delete precedes them, or if only their results could name this object.
            if group.is_foreseen and (is_early or not {*group.fields} >= {*self._evidence(record).fields}):
                continue
            found = by_values.get(key_on(record, group.fields), {})
            if not (is_complete(record) or attributes_of(record).keys() >= {*group.fields}):
                found = {instance: it for bucket in by_values.values() for instance, it in bucket.items()}
            elif not group.is_made:
                found = found | by_values.get(key_on(identity.as_sent(record), group.fields), {})
            for instance in found:
                if instance == record.instance:
                    continue
                other = self._ledger.objects.get(instance, found[instance])
                if role := self._role_towards(record, other, is_early):
                    sameness = self._compare(record, seen.get(other.instance, other), role, group.fields)
                    if sameness == "yes" or (sameness == "maybe" and not self._is_told_later(record, other, role)):
                        yield Claim(other, role, sameness == "yes", self._guards(other, role))

    def _role_towards(self, record: Record, other: Record, is_early: bool) -> Role | None:
        role = self._unrecorded.get(other.instance) or self._role(other)
        if role == "going" and self._ledger.is_current(record.instance) and not self._ledger.is_current(other.instance):
            return "old"
        if role != "declared":
            return role
        if other.urn in self._planned and not is_early:
            return "live"
        # Equal inputs say nothing about an object that has a name or an id of which the declaration knows nothing.
        is_vague = self._has_name(record) and not self._has_name(other)
        return None if is_vague or other.urn == record.urn or self._is_deployed(other) else role

    def _compare(self, record: Record, other: Record, role: Role, fields: tuple[str, ...]) -> Sameness:
        if not fields or (role == "imported" and not self._has_name(other)):
            return "no" if identity.same_place(record, other) == "no" else "maybe"
        sameness = identity.compare(record, other, self._baseline.schemas.get(record.type))
        if sameness == "maybe" and role == "imported":
            ids = {*self._holding_import_id(other)} & attributes_of(record).keys()
            sameness = "maybe" if key_on(record, ids) == key_on(other, ids) else "no"
        # With one name and all attributes alike, no provider could delete the one and spare the other. That is reason
        # enough to keep an object for a record that stays, but not to leave a delete out when both records go.
        is_alike = sameness == "maybe" and role not in ("going", "old") and identity.are_alike(record, other)
        return identity.same_place(record, other) if is_alike and self._has_name(other) else sameness

    def _is_told_later(self, record: Record, other: Record, role: Role) -> bool:
        """Whether a plan can leave it to the delete, which comes after the create of `other` has given its result."""
        is_unmade = other.instance in self._baseline.replays or (other.instance in self._unrecorded and role == "live")
        return self._is_plan and is_unmade and not attributes_of(other).keys() >= {*self._evidence(record).fields}

    def _guards(self, record: Record, role: Role) -> RecordedOptions:
        if record.instance in self._deletions and role != "live":
            return _UNGUARDED  # It is deleted too, and its guards are checked there.
        node = self._baseline.declaration_of(record.urn)
        # A guard that this run lifts holds until its end.
        options = with_guards(record.options, self._baseline.ledger.objects.get(record.instance, record).options)
        return with_guards(options, node.policy) if node else options

    def may_take_over(self, created: Record, deletion: Deletion) -> bool:
        """Whether a create that has no result yet may turn out to be an upsert of the object that is deleted."""
        record = deletion.record
        if record.type != created.type or record.type not in self.types:
            return False
        # Under a new logical id the same object is likely enough to wait for, whatever the inputs are.
        is_open = deletion.node is None and not self._has_name(created)
        return is_open or identity.compare(record, created, self._baseline.schemas.get(record.type)) != "no"


def claims_of(app: str, records: Collection[Record]) -> Claims:
    """Those of `records` alone, where there is no program to ask."""
    baseline = baseline_of(Ledger(app), Graph(app, ()), Scope())
    return Claims(baseline, baseline.ledger, {}, {it.type for it in records}, records, earlier=())
