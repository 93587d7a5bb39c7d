"""Operations that change the state and no object: refresh, recover, adopt and forget."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import anyio
from msgspec.structs import replace

from reactiform.dispatch.dispatcher import Dispatcher, require_success
from reactiform.dsl.resources import Resource
from reactiform.plan.attributes import Answer, after_create, after_read
from reactiform.plan.changes import DriftChange
from reactiform.plan.preparation import close_interrupted
from reactiform.plan.selection import Names, Scope, Target, Targets, within
from reactiform.plan.unencrypted import refuse_secret
from reactiform.plan.withheld import Withheld
from reactiform.state.entries import Barrier, Drop, Entry, Publish, Put
from reactiform.state.ledger import Ledger, new_ids
from reactiform.state.records import Intent, Record
from reactiform.system.pacing import Pace
from reactiform.values import urns
from reactiform.values.compare import differs, identical
from reactiform.values.errors import DeclarationError, ResourceNotFound, UnsafeChangeError
from reactiform.values.intake import BadValue, Intake
from reactiform.values.marks import detached
from reactiform.values.promises import made
from reactiform.values.text import listing, quoted
from reactiform.values.wording import spelled
from reactiform.workspace.plan import Drift
from reactiform.workspace.session import Session, Wishes


async def commit(session: Session, ledger: Ledger, entries: list[Entry]) -> None:
    """All or nothing, as one new snapshot."""
    store = session.store
    for record in (entry.record for entry in entries if isinstance(entry, Put)):
        if store.encryption is None:
            refuse_secret(record.urn, record.outputs, {"private": record.private})
    with anyio.CancelScope(shield=True):
        if entries or store.recovered:
            await store.open(ledger)
        if entries:
            for entry in entries:
                ledger.apply(entry)
            ledger.serial += 1
            await store.compact(ledger)


def _withhold(session: Session, record: Record) -> None:
    """Keep the declared write-only inputs out of what is found. No plan has resolved them, so some may be Futures."""
    graph = session.app._graph
    if (index := graph.by_urn.get(record.urn)) is not None:
        declaration = graph.nodes[index].declaration
        if patterns := declaration._schema.write_only:
            withheld = Withheld(patterns, declaration._inputs)
            # A record has such parts only if none was given. To leave them out now would show as drift.
            if withheld or identical(withheld.left_out_of(record.outputs), record.outputs):
                session.calls.withhold(record.urn, withheld)


async def survey(session: Session, ledger: Ledger, wishes: Wishes, concurrency: int) -> tuple[Drift, list[Entry]]:
    """Read every object, and say how they differ from their records and what would record that."""
    scope = wishes.scope(Names(session.app._graph, ledger))
    ledger = ledger.copy()
    entries = close_interrupted(ledger)
    for entry in entries:
        ledger.apply(entry)
    records = [
        record
        for record in ledger.current.values()
        if record.kind == "resource" and record.instance not in ledger.intents and scope.includes(record.urn)
    ]
    readable = []
    pace = Pace()
    for record in records:
        await pace.keep()
        connection, traits = await session.connections.recorded(record)
        connection.check_scope(record)
        if traits.readable:
            _withhold(session, record)
            readable.append((record, connection))
    found: dict[str, Record | None] = {}

    async def read(step: int) -> None:
        record, connection = readable[step]
        answer = await connection.read(record)
        found[record.urn] = None if answer is None else after_read(record, answer)

    dispatcher = Dispatcher([()] * len(readable), read, str, concurrency=concurrency)
    await dispatcher.run()
    require_success(dispatcher)
    if unseen := [it.urn for it, _ in readable if it.dirty == "imported" and found[it.urn] is None]:
        # No provider has ever seen these, so it may be looking in another account or region.
        raise UnsafeChangeError(
            f"The imported {listing([*map(urns.label, unseen)])} cannot be found. Correct the provider's settings and "
            f"deploy, or {spelled('forget()')} what is really gone.",
            urns=unseen,
        )
    changes = []
    for record, _ in readable:
        now = found[record.urn]
        if now != record or (now and differs(record.outputs, now.outputs)):
            entries.append(Drop(record.instance) if now is None else Put(now))
        if now is None or differs(record.outputs, now.outputs):
            after = None if now is None else detached(now.outputs)
            changes.append(DriftChange(urn=record.urn, before=detached(record.outputs), after=after))
    return made(Drift, ledger.app, tuple(changes)), entries


async def recovery_entries(
    session: Session,
    ledger: Ledger,
    adopt: Mapping[Target, str | Mapping[str, object]],
    forget: Targets,
    untaint: Targets,
) -> list[Entry]:
    names = Names(session.app._graph, ledger)
    interrupted = {intent.record.urn: intent for intent in ledger.interrupted_creates()}
    tainted = {urn: record for urn, record in ledger.current.items() if record.tainted}
    settled: set[str] = set()

    def among(given: Targets, keyword: str, candidates: Iterable[str], what: str) -> list[str]:
        matches = []
        for named in names.urns(given, keyword):
            inside = [urn for urn in candidates if within(urn, frozenset({named}))]
            if not inside:
                raise DeclarationError(f"{keyword}: {urns.label(named)} {what}.")
            matches += inside
        for urn in settled.intersection(matches):
            raise DeclarationError(
                f"{keyword}: {urns.label(urn)} is named more than once. Choose one way to settle it."
            )
        settled.update(matches)
        return matches

    entries: list[Entry] = []
    for target, source in adopt.items():
        first, *others = among(target, spelled("adopt="), interrupted, "has no interrupted create")
        if others:
            raise DeclarationError(
                f"{spelled('adopt=')}: one object cannot stand for a whole group. Name each resource."
            )
        entries.append(Put(await _found(session, interrupted[first], source)))
    # A create that checkpointed has an object. One that can be replayed will find its own, unless it is named itself.
    named = names.urns(forget, spelled("forget="))
    unknown = [
        urn
        for urn, intent in interrupted.items()
        if intent.record.instance not in ledger.objects and (urn in named or not intent.idempotent)
    ]
    what = f"has no interrupted create whose object is unknown. For a recorded object, use {spelled('forget()')}"
    entries += [Drop(interrupted[urn].record.instance) for urn in among(named, spelled("forget="), unknown, what)]
    for urn in among(untaint, spelled("untaint="), tainted, "is not tainted"):
        entries.append(Put(replace(tainted[urn], tainted=False, dirty="unverified")))
    return entries


async def _found(session: Session, intent: Intent, source: str | Mapping[str, object]) -> Record:
    """The record of an interrupted create's object, from its import id or from its attributes."""
    wanted, subject = intent.record, f"{spelled('adopt=')}: {urns.label(intent.record.urn)}"
    _withhold(session, wanted)
    if isinstance(source, Mapping):
        try:
            given = Answer(Intake().fields(source))
        except BadValue as error:
            raise DeclarationError(error.explain(subject, "attribute")) from None
        if wanted.urn in session.calls.withheld:
            given = session.calls.withheld[wanted.urn].kept_from(given)
        return replace(after_create(wanted, given), dirty="unverified")
    urns.check_name(source, f"{subject}: its import id")
    connection, traits = await session.connections.recorded(wanted)
    connection.check_scope(wanted)
    if not traits.readable:
        raise DeclarationError(f"{subject}: its provider cannot read. Give the attributes in place of an id.")
    answer = await connection.read(wanted, source)
    if answer is None:
        advice = f"If the create made none, use {spelled('forget=')} instead."
        message = f"{subject}: there is no object {session.calls.masked(quoted(source))}. {advice}"
        raise ResourceNotFound(message, urn=wanted.urn, type=wanted.type, operation="import")
    # Where the object is not what the create asked for, that is drift, which the next deploy puts right.
    return after_read(after_create(wanted, Answer({})), answer)


async def adoption_entries(session: Session, ledger: Ledger, resource: Resource, import_id: str) -> list[Entry]:
    urn = session.app.urn(resource)
    if urn in ledger.current or any(intent.record.urn == urn for intent in ledger.interrupted_creates()):
        recorded, interrupted = spelled("forget()"), f"{spelled('recover()')}, as its create was interrupted"
        advice = f"use {recorded} first" if urn in ledger.current else f"use {interrupted}"
        raise DeclarationError(f"{urns.label(urn)} is in the state already: {advice}.")
    scope = Scope(targets=frozenset({urn}))
    blueprint, planner = await session.plan(ledger, scope, session.setup.concurrency, imports={urn: import_id})
    graph = blueprint.graph
    index = graph.by_urn[urn]
    decision = blueprint.decisions[index]
    if decision is None or not decision.importing or decision.prior is None:
        raise DeclarationError(f"{urns.label(urn)} cannot be adopted yet. Deploy its moves and its provider's config.")
    if reasons := [refusal.message for refusal in blueprint.refusals if refusal.urn == urn]:
        raise UnsafeChangeError(reasons[0], urns=[urn])
    barriers = (need for need in range(graph.declared, len(graph.nodes)) if blueprint.selected[need])
    entries: list[Entry] = [Barrier(planner.instances[need], planner.edges(need)) for need in barriers]
    edges = tuple(filter(None, planner.edges(index)))
    return [*entries, Put(replace(decision.prior, instance=next(new_ids()), edges=edges))]


def forgetting_entries(session: Session, ledger: Ledger, targets: Targets) -> list[Entry]:
    named = Names(session.app._graph, ledger).urns(targets, spelled("forget()"))
    gone = {instance: record.urn for instance, record in ledger.records().items() if within(record.urn, named)}
    if empty := named.difference(around for urn in gone.values() for around in urns.containers(urn)):
        raise DeclarationError(f"{spelled('forget()')}: the state has nothing under {urns.label(min(empty))}.")
    forgotten = set(gone.values())
    shown = [key for key, output in ledger.outputs.items() if not forgotten.isdisjoint(output.uses)]
    return [*map(Drop, gone), *(Publish(*key, None) for key in shown)]
