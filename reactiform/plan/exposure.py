"""Values that are secret now, and were stored before they were."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import attrs
from msgspec.structs import replace

from reactiform.plan.decide import Decision
from reactiform.plan.result import PlanResult
from reactiform.secrecy.marking import PRIVATE, had_unmarked, with_private
from reactiform.secrecy.masking import TINY, Secrets, is_short, leaves, secrets_in
from reactiform.state.entries import Begin, Drop, Entry, Publish, Put
from reactiform.state.ledger import Ledger, has_bundle
from reactiform.state.records import Intent, Record, StackValue
from reactiform.values import urns
from reactiform.values.compare import identical
from reactiform.values.marks import Values
from reactiform.values.text import listing

OutputKey = tuple[str, str]
Held = set[tuple[str | OutputKey, Any]]
"""Secrets, each with the URN or the stack output that holds it. One may be marked in several places in turn."""
Holdings = dict[str | OutputKey, set[Any]]
"""The same by holder, which takes no object for each secret."""
_PARAMETERS = "parameters"
"""Stands for the app, as the holder of its parameters."""


def values_of(record: Record) -> list[Any]:
    return [record.inputs, record.outputs, record.provider.config, record.private, record.drift]


def held_in(ledger: Ledger) -> Holdings:
    given = ledger.description.parameters
    # Of a hidden list or mapping, only some part is secret.
    parameters = given | {name: it for name, it in ledger.description.marked().items() if type(given[name]) is str}
    return held_by(ledger.objects.values(), ledger.outputs, parameters)


def held_by(records: Iterable[Record], outputs: Mapping[OutputKey, StackValue], parameters: Values) -> Holdings:
    holders: list[tuple[str | OutputKey, Any]] = [(it.urn, values_of(it)) for it in records]
    holders.append((_PARAMETERS, parameters))
    holders += [(key, it.value) for key, it in outputs.items()]
    held: Holdings = {}
    for holder, values in holders:
        if secrets := secrets_in(values):
            held.setdefault(holder, set()).update(leaves(secrets))
    return held


def newly_held(now: Holdings, before: Holdings) -> Held:
    return {(holder, leaf) for holder, held in now.items() for leaf in held.difference(before.get(holder, ()))}


class Exposure:
    """Marks the copies of `new` secrets in earlier records. What `today` still has unmarked in the same place stays so.

    A tiny secret is looked for only in its holder and in what used that, and a short one only in a record that was
    given it, or whose resource is gone.
    """

    def __init__(self, new: Held, today: Ledger) -> None:
        self._today = today
        self._creating = {it.record.urn: it.record for it in today.interrupted_creates()}
        self._long = _searcher(leaf for _, leaf in new if not is_short(leaf))
        self._all = _searcher(leaf for _, leaf in new if len(str(leaf)) > TINY)
        self._tiny: dict[str | OutputKey, list[Any]] = {}
        """By holder, and by its instance."""
        for holder, leaf in new:
            if len(str(leaf)) <= TINY:
                record = today.current.get(holder) if isinstance(holder, str) else None
                for name in holder, record.instance if record else holder:
                    self._tiny.setdefault(name, []).append(leaf)
        self._clean: dict[str, Record] = {}
        """By instance. Most records are the same in one snapshot after another."""

    def _near(self, *names: str | OutputKey) -> Secrets:
        tiny = [leaf for name in names for leaf in self._tiny.get(name, ())]
        return _searcher([*self._all.values, *tiny]) if tiny else self._all

    def record(self, record: Record) -> Record:
        """`record` itself, if it has no copy."""
        if self._clean.get(record.instance) == record:
            return record
        ledger = self._today
        today = ledger.objects.get(record.instance) or self._creating.get(record.urn) or ledger.current.get(record.urn)
        if (marked := self.marked(record, today)) is record:
            self._clean[record.instance] = record
        return marked

    def marked(self, record: Record, today: Record | None, *, if_given: bool = False) -> Record:
        # Only a record that is gone or not planned is searched for the tiny secrets of what it used.
        used: Iterable[str | OutputKey] = ()
        if self._tiny and (if_given or not today):
            used = edges = self._today.unbundled(record.edges)
            if has_bundle(it for it in edges if it not in self._today.barriers):
                used = self._tiny  # What an earlier record's bundle stood for is not known any more.
        secrets, known = self._near(record.urn, (today or record).instance, *used), []
        if today:
            known = [today.inputs, with_private(today), today.provider.config]
            if not had_unmarked(secrets, record, known[1], today.inputs, today.provider.config):
                secrets = Secrets() if if_given else self._long
        found: set[str] = set()
        inputs, outputs, config, drift = (
            secrets.mark_fields(fields, found, known)
            for fields in (record.inputs, record.outputs, record.provider.config, record.drift or {})
        )
        private, provider = secrets.mark(record.private, found, known, PRIVATE), replace(record.provider, config=config)
        marked = replace(
            record, inputs=inputs, outputs=outputs, provider=provider, private=private, drift=drift or None
        )
        return marked if found else record

    def mark_all(self, ledger: Ledger) -> bool:
        """Whether it had any copy."""
        changes = [self.mark_intents(ledger.intents), self.mark_intents(ledger.failed), self.mark_description(ledger)]
        return any([*changes, self.mark_objects(ledger, ledger.objects), self.mark_outputs(ledger)])

    def mark_description(self, ledger: Ledger) -> bool:
        """A label can bear no mark, so it is masked. A parameter that is still given as it was is only hidden."""
        old, today = ledger.description, self._today.description
        marked = self._near(_PARAMETERS).mark_fields(old.parameters, set(), [today.marked()])
        plain = {name: it for name, it in old.parameters.items() if identical(it, today.parameters.get(name))}
        parameters = marked | plain
        hidden = tuple(name for name, it in marked.items() if name in old.hidden or not identical(it, parameters[name]))
        mask, kept = self._long.mask, today.labels.items()
        labels = dict(it if it in kept else (mask(it[0]), mask(it[1])) for it in old.labels.items())
        ledger.description = replace(old, labels=labels, parameters=parameters, hidden=hidden)
        return not ledger.description.is_same(old)

    def mark_outputs(self, ledger: Ledger) -> list[Entry]:
        entries: list[Entry] = []
        for key, old in ledger.outputs.items():
            found: set[str] = set()
            known = [{"": today.value}] if (today := self._today.outputs.get(key)) else []
            value = self._near(key, *(() if today else old.uses)).mark(old.value, found, known, ("",))
            entries += [Publish(*key, replace(old, value=value))] * bool(found)
        return ledger.apply_all(entries)

    def mark_objects(self, ledger: Ledger, instances: Iterable[str]) -> list[Entry]:
        records = filter(None, map(ledger.objects.get, instances))
        entries: list[Entry] = [ledger.rewritten(new) for old in records if (new := self.record(old)) is not old]
        return ledger.apply_all(entries)

    def mark_intents(self, intents: dict[Any, Intent]) -> bool:
        marked = {
            key: replace(it, record=new)
            for key, it in intents.items()
            if (new := self.record(it.record)) is not it.record
        }
        intents |= marked
        return bool(marked)


def _searcher(values: Iterable[Any]) -> Secrets:
    # However long a secret is, secret(server.id) must leave the server's own id as it is.
    return Secrets(set(values), all_short=True, first_only=True)


def foreseen(plan: PlanResult) -> Ledger:
    """The state after `plan`, as far as its values are known."""
    ledger = plan.ledger.copy()
    ledger.intents.clear()
    ledger.description = plan.description
    ledger.apply_all([*map(Drop, plan.deletions), *(Publish(*key, None) for key in plan.unpublishing)])
    for node, it in plan.changing():
        old = plan.ledger.current.get(node.urn)
        settings, instance = plan.providers[node.provider], old.instance if old else node.urn
        ledger.apply(Put(Record(node.urn, instance, node.schema.type, settings, it.inputs, it.outputs)))
    for number, value in plan.publishing.items():
        ledger.outputs[plan.graph.outputs[number][:2]] = StackValue(value)
    return ledger


def with_marks(plan: PlanResult) -> PlanResult:
    """`plan`, with what becomes secret marked in all that it shows, and recorded so before any step can fail."""
    if not (plan.stores_secret and (plan.ledger.objects or plan.ledger.outputs)):
        return plan
    today, ledger = foreseen(plan), plan.ledger.copy()
    new = newly_held(held_in(today), held_in(ledger))
    if not new:
        return plan
    exposure, changing = Exposure(new, today), {node.urn for node, _ in plan.changing()}
    records, left_out = [], set()
    for record in ledger.objects.values():
        if record.instance in plan.deletions or (record.urn in changing and ledger.is_current(record.instance)):
            marked = exposure.record(record)
        elif plan.includes(record.urn):
            continue
        elif (marked := _left_out(plan, exposure, record)) is not record:
            left_out.add(record.urn)
        records += [marked] * (marked is not record)
    today.outputs = {key: it for key, it in today.outputs.items() if left_out.isdisjoint(it.uses)}
    entries = ledger.apply_all([*map(ledger.rewritten, records)]) + exposure.mark_outputs(ledger)

    def hidden(entry: Entry) -> Entry:
        if type(entry) is Begin:
            return Begin(replace(entry.intent, record=exposure.record(entry.intent.record)))
        return replace(entry, record=exposure.record(entry.record)) if type(entry) is Put else entry

    warning = (
        "A value that is now secret was stored unmarked, in "
        f"{listing([urns.label(it.urn) for it in records]) or 'an output'}. Applying marks it in the state and its "
        "history. Change the value if a backup or an earlier log may have shown it."
    )
    # The plan's record of an interrupted create stands in for one that the state has not got.
    stored = [it for it in entries if not (type(it) is Put and it.record.instance in plan.replays)]
    return attrs.evolve(
        plan,
        ledger=ledger,
        decisions=[_hidden(it, exposure) if it and it.action and it.prior else it for it in plan.decisions],
        deletions={key: replace(it, record=exposure.record(it.record)) for key, it in plan.deletions.items()},
        replays={key: replace(it, record=exposure.record(it.record)) for key, it in plan.replays.items()},
        preparation=(*map(hidden, plan.preparation), *stored),
        warnings=(*plan.warnings, *[warning] * bool(entries)),
    )


def _hidden(decision: Decision, exposure: Exposure) -> Decision:
    assert decision.prior is not None
    before = decision.prior_inputs and exposure.record(replace(decision.prior, inputs=decision.prior_inputs)).inputs
    return replace(decision, prior=exposure.record(decision.prior), prior_inputs=before)


def _left_out(plan: PlanResult, exposure: Exposure, record: Record) -> Record:
    """Only its declaration tells which inputs of a resource that is not planned are its own, and which are copies."""
    node, settings = plan.declaration_of(record.urn), plan.providers.get(record.provider.name, record.provider)
    inputs = node.declaration._inputs if node else {}
    return exposure.marked(
        record, replace(record, inputs=inputs, outputs={}, private=None, provider=settings), if_given=True
    )


def newly_secret(plan: PlanResult) -> dict[str, set[str]]:
    """For each URN whose record still spells out one of its long secrets in a plain input, those spellings."""
    found = {}
    for node, decision in plan.changing() if plan.stores_secret else ():
        if record := plan.ledger.current.get(node.urn):
            secrets = Secrets(it for it in leaves(secrets_in(decision.inputs, decision.outputs)) if not is_short(it))
            if secrets.values and (exposed := secrets.unmarked_in(record.inputs, record.outputs)):
                found[node.urn] = exposed
    return found
