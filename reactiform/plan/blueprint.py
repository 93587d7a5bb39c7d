"""`Blueprint`: everything that planning found out, as applying needs it. Users see it through `Plan`."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from reactiform import urns
from reactiform.dsl.graph import Graph
from reactiform.plan.attributes import Answer
from reactiform.plan.diff import REPLACING, Decision, policy_of
from reactiform.plan.edges import RecordedEdges
from reactiform.plan.preparation import close_interrupted, find_moves, move_entries
from reactiform.plan.selection import Scope, selected_nodes
from reactiform.state.entries import Entry, Publish, Put
from reactiform.state.ledger import BARRIER_PREFIX, Ledger
from reactiform.state.records import (
    Intent,
    Policy,
    Record,
    Settings,
    identity_key,
    is_same_object,
    is_same_place,
    with_guards,
)
from reactiform.values.compare import differs, identical
from reactiform.values.secrecy import mark_containing

NEW_INSTANCE = ""
"""Stands in a plan's edges for an object that does not exist yet."""


class Refusal(Struct, frozen=True, forbid_unknown_fields=True):
    """A reason not to apply. `unless` is the keyword that can overrule it."""

    urn: str
    message: str
    unless: Literal["allow_delete", "allow_data_loss", "on_interrupted"] | None = None


class Deletion(NamedTuple):
    """An object that goes, or that may. `node` is the resource that replaces it in this plan."""

    record: Record
    policy: Policy
    node: int | None = None

    @property
    def is_first(self) -> bool:
        """Whether it goes before its replacement is made. One that is only let go of need not."""
        return self.node is not None and not (self.policy.create_before_delete or self.policy.retain_on_delete)


class Blueprint:
    def __init__(self, recorded: Ledger, declared: Graph, scope: Scope) -> None:
        self.scope = scope
        self.declared = declared
        """What the program says, which lends its guards even to a destroy."""
        self.graph = Graph(recorded.app, ()) if scope.destroy else declared
        """What should exist afterwards."""
        self.selected = selected_nodes(self.graph, scope)

        self.ledger = ledger = recorded.copy()
        """The state as it will be when the steps begin."""
        self.preparation: list[Entry] = []
        self._prepare(close_interrupted(ledger))
        self.moves = find_moves(self.graph, ledger, scope)
        self._prepare(move_entries(ledger, self.moves))
        self.interrupted = ledger.interrupted_creates()
        self.replays: dict[str, Intent] = {}
        """By instance. The ledger holds their objects already, with no outputs but their inputs."""
        for intent in self.interrupted:
            if self.includes(intent.record.urn):
                self.replays[intent.record.instance] = intent
                ledger.apply(Put(intent.record))

        self.decisions: list[Decision | None] = [None] * len(self.graph.nodes)
        self.deletions: dict[str, Deletion] = {}
        self.stale_data: list[Record] = []
        self.publishing: dict[int, Any] = {}
        """By their number in the graph, the stack outputs to record, with their values."""
        self.unpublishing: list[tuple[str, str]] = []
        self.observed: dict[str, Answer | None] = {}
        """What each read gave, by URN."""
        self.providers: dict[str, Settings] = {}
        """By name, the settings of the providers that the declarations use."""
        self.type_rules: dict[tuple[str, str], tuple[str, ...]] = {}
        """From a provider's name and a type to the types whose deletes wait for it."""
        self.stores_secret: str | None = None
        """The URN of something that would put a secret in the state."""
        self.warnings: list[str] = []
        self.refusals: list[Refusal] = []
        self.needs_saving = False
        """The state must be written whatever the steps are."""

    def _prepare(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.preparation.append(entry)
            self.ledger.apply(entry)

    def includes(self, urn: str) -> bool:
        index = self.graph.by_urn.get(urn)
        return self.scope.includes(urn) if index is None else self.selected[index]

    @functools.cached_property
    def edges(self) -> RecordedEdges:
        """Ask for these only after `find_deletions`."""
        return RecordedEdges(
            self.ledger, (it.record for it in self.deletions.values() if not it.policy.retain_on_delete)
        )

    @functools.cached_property
    def _identities(self) -> dict[str, tuple[str, ...]]:
        schemas = {node.declaration._schema for node in self.graph.nodes[: self.graph.declared]}
        ordered = sorted(schemas, key=lambda schema: schema.identity)
        return {schema.type: schema.identity for schema in ordered if schema.kind == "resource"}

    def timeout_for(self, record: Record) -> float | None:
        """Today's, if the resource is declared: a call that timed out must be able to get more time."""
        index = self.declared.by_urn.get(record.urn)
        return (record if index is None else self.declared.nodes[index]).options.timeout

    def really_deletes(self, instance: str) -> bool:
        """Whether an object goes, or may, as opposed to staying or being let go of."""
        return instance in self.deletions and not self.deletions[instance].policy.retain_on_delete

    def publishes(self, number: int) -> bool:
        """Whether a stack's output is this plan's to keep up to date."""
        output, graph, scope = self.graph.outputs[number], self.graph, self.scope
        if not scope.is_partial:
            return True
        if any(not self.selected[need] and graph.nodes[need].urn not in self.ledger.current for need in output.needs):
            return False
        # An output of another stack would go stale if it were left behind by the resource that it shows.
        own = scope.includes(urns.of_stack(self.ledger.app, output.stack))
        return own or any(self.selected[need] for need in output.needs)

    def __bool__(self) -> bool:
        return bool(
            self.needs_saving
            or self.preparation
            or self.replays
            or self.deletions
            or self.stale_data
            or self.publishing
            or self.unpublishing
            or any(decision and decision.verdict != "none" for decision in self.decisions)
        )

    def find_deletions(self) -> None:
        """Call this once every resource has its decision."""
        graph, ledger = self.graph, self.ledger
        for index, decision in enumerate(self.decisions):
            if decision and decision.verdict in REPLACING and not decision.importing:
                self._add_deletion(ledger.current[graph.nodes[index].urn], index, index)
        former = {urn: index for index, node in enumerate(self.declared.nodes) for urn in node.former}
        for record in [*ledger.old(), *(record for urn, record in ledger.current.items() if urn not in graph.by_urn)]:
            if self.includes(record.urn):
                if record.kind == "data":
                    self.stale_data.append(record)
                else:
                    self._add_deletion(record, self.declared.by_urn.get(record.urn, former.get(record.urn)), None)
        self._retain_twins()

    def _retain_twins(self) -> None:
        """An object that is retained under one record, or imported, is not deleted under another."""
        retained: dict[Hashable, list[Record]] = {}
        for record, policy, _ in self.deletions.values():
            if policy.retain_on_delete and (key := identity_key(record)) is not None:
                retained.setdefault(key, []).append(record)
        imports: dict[str, list[tuple[Record, str | None]]] = {}
        for node, decision in zip(self.graph.nodes, self.decisions, strict=True):
            if decision and decision.importing and decision.prior:
                imports.setdefault(decision.prior.type, []).append((decision.prior, node.options.import_id))
        for instance, (record, policy, index) in self.deletions.items() if retained or imports else ():
            is_retained = any(is_same_place(record, other) for other in retained.get(identity_key(record), ()))
            if policy.retain_on_delete or not (
                is_retained or any(_is_import_of(record, *it) for it in imports.get(record.type, ()))
            ):
                continue
            self.deletions[instance] = Deletion(record, replace(policy, retain_on_delete=True), index)
            if is_retained and instance not in self.replays:
                # It must still hold after a crash, when the other record may be gone.
                options = replace(record.options, retain_on_delete=True)
                self._prepare([self.ledger.rewritten(replace(record, options=options))])

    def mark_first(self, texts: list[str]) -> None:
        """Mark what has become secret in all that is about to change, as the step that would do so may fail."""
        ledger = self.ledger
        changing = (
            node.urn for node, it in zip(self.graph.nodes, self.decisions, strict=True) if it and it.verdict != "none"
        )
        for record in [
            *filter(None, map(ledger.current.get, changing)),
            *(it.record for it in self.deletions.values()),
        ]:
            parts = {"inputs": record.inputs, "outputs": record.outputs, "drift": record.drift}
            marked = {
                part: values and {name: mark_containing(value, texts) for name, value in values.items()}
                for part, values in parts.items()
            }
            if not identical(marked, parts) and record.instance not in self.replays:
                self.preparation.append(ledger.rewritten(replace(record, **marked)))
        for key in [*(self.graph.outputs[number][:2] for number in self.publishing), *self.unpublishing]:
            if (old := ledger.outputs.get(key)) and not identical(new := mark_containing(old.value, texts), old.value):
                self.preparation.append(Publish(*key, replace(old, value=new)))

    def find_stale_outputs(self) -> None:
        declared = {(output.stack, output.name) for output in self.graph.outputs}
        going = {deletion.record.urn for deletion in self.deletions.values()} if self.scope.destroy else set()
        self.unpublishing = [
            key
            for key, output in self.ledger.outputs.items()
            if key not in declared
            and (self.scope.includes(urns.of_stack(self.ledger.app, key[0])) or not going.isdisjoint(output.uses))
        ]

    def _add_deletion(self, record: Record, declared: int | None, replacement: int | None) -> None:
        policy = record.options
        identity = self._identities.get(record.type)
        if identity and identity != record.identity and record.instance not in self.replays:
            # The identity guard compares it with records that have today's identity fields.
            record = replace(record, identity=identity)
            self._prepare([self.ledger.rewritten(record)])
        if declared is not None and declared < self.declared.declared:
            today = policy_of(self.declared.nodes[declared])
            policy = with_guards(today, policy)
            if not today.protect and (record.tainted or not self.ledger.is_current(record.instance)):
                # Lifting the flag takes a deploy that deletes nothing, and such an object allows no such deploy.
                policy = replace(policy, protect=False)
        self.deletions[record.instance] = Deletion(record, policy, replacement)


def _is_import_of(record: Record, found: Record, import_id: str | None) -> bool:
    if identity_key(record) is not None and identity_key(found) is not None:
        return is_same_object(record, found)
    # Without an identity, the attribute that holds the import id is the best evidence there is.
    names = [name for name, value in found.outputs.items() if not differs(value, import_id)] or list(found.outputs)
    return is_same_place(record, found) and not any(differs(record.outputs.get(it), found.outputs[it]) for it in names)


def barrier_id(edges: Iterable[str]) -> str:
    return BARRIER_PREFIX + hashlib.sha256(",".join(sorted(edges)).encode()).hexdigest()[:32]
