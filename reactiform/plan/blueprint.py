"""`Blueprint`: everything that planning found out, as applying needs it. Users see it through `Plan`."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Hashable, Iterable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from reactiform.dsl.graph import Graph
from reactiform.plan.attributes import Answer
from reactiform.plan.diff import Decision
from reactiform.plan.edges import RecordedEdges
from reactiform.plan.preparation import close_interrupted, find_moves, move_entries
from reactiform.plan.selection import Scope, selected_nodes
from reactiform.secrecy.masking import mark_containing
from reactiform.state.entries import Entry, Publish, Put
from reactiform.state.ledger import BARRIER_PREFIX, Ledger
from reactiform.state.records import Intent, Policy, Record, Settings, identity_key
from reactiform.values import urns
from reactiform.values.compare import identical

NEW_INSTANCE = ""
"""Stands in a plan's edges for an object that does not exist yet."""


class Refusal(Struct, frozen=True, forbid_unknown_fields=True):
    """A reason not to apply. `unless` is the keyword that can overrule it."""

    urn: str
    message: str
    unless: Literal["allow_data_loss", "on_interrupted"] | None = None


class Deletion(Struct, frozen=True, gc=False):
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
        self.size = max(len(declared.nodes), len(recorded.objects) + len(recorded.intents))
        """About how many resources a pass over this plan meets."""

        self.ledger = ledger = recorded.copy()
        """The state as it will be when the steps begin."""
        self.preparation: list[Entry] = []
        self.prepare(close_interrupted(ledger))
        self.moves = find_moves(self.graph, ledger, scope)
        self.prepare(move_entries(ledger, self.moves))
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
        self.withholding: set[str] = set()
        """The URNs of the resources that are given write-only inputs."""
        self.stores_secret: str | None = None
        """The URN of something that would put a secret in the state."""
        self.warnings: list[str] = []
        self.refusals: list[Refusal] = []
        self.needs_saving = False
        """The state must be written whatever the steps are."""

    def prepare(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            self.preparation.append(entry)
            self.ledger.apply(entry)

    def includes(self, urn: str) -> bool:
        index = self.graph.by_urn.get(urn)
        return self.scope.includes(urn) if index is None else self.selected[index]

    @functools.cached_property
    def edges(self) -> RecordedEdges:
        """Ask for these only after `find_deletions`."""
        going = [it.record for it in self.deletions.values() if not it.policy.retain_on_delete]
        # A replacement whose name only its replay will tell may be an upsert of the object that it replaces.
        replaced = {it.urn: key for it in going if (key := identity_key(it))} if self.replays else {}
        keys = (self.identity_of(it) or (replaced.get(it.urn) if it.instance in self.replays else None) for it in going)
        return RecordedEdges(self.ledger, zip((it.instance for it in going), keys, strict=True))

    @functools.cached_property
    def replacements(self) -> dict[str, Deletion]:
        """The deletions that have a `node`. Ask for these only after `find_deletions`."""
        return {instance: it for instance, it in self.deletions.items() if it.node is not None}

    def timeout_for(self, record: Record) -> float | None:
        """Today's, if the resource is declared: a call that timed out must be able to get more time."""
        index = self.declared.by_urn.get(record.urn)
        return (record if index is None else self.declared.nodes[index]).options.timeout

    def really_deletes(self, instance: str) -> bool:
        """Whether an object goes, or may, as opposed to staying or being let go of."""
        return instance in self.deletions and not self.deletions[instance].policy.retain_on_delete

    def identity_of(self, record: Record) -> Hashable | None:
        """Until its create is replayed, an object is named by its inputs or not at all."""
        is_named_by_inputs = record.instance in self.replays and all(name in record.inputs for name in record.identity)
        return identity_key(record, record.inputs if is_named_by_inputs else None)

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
            or any(not it.confirms_import for it in self.decisions if it and it.verdict != "none")
        )

    @property
    def confirms_imports(self) -> bool:
        """Whether it is worth applying even if it is empty: later plans then need not ask about imported objects."""
        return any(it.confirms_import for it in self.decisions if it and it.verdict == "record")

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


def barrier_id(edges: Iterable[str]) -> str:
    return BARRIER_PREFIX + hashlib.sha256(",".join(sorted(edges)).encode()).hexdigest()[:32]
