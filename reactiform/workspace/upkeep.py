"""Operations that change the state and no object: refresh, recover, adopt and forget."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from reactiform.dispatch.dispatcher import for_each
from reactiform.dispatch.planner import Planner
from reactiform.dispatch.reader import Reader
from reactiform.dispatch.twins import Twins
from reactiform.dsl.app import App
from reactiform.dsl.graph import Graph
from reactiform.dsl.options import ImportId
from reactiform.dsl.resources import Resource
from reactiform.plan.attributes import accepted_outputs, after_create, after_read
from reactiform.plan.baseline import close_interrupted
from reactiform.plan.changes import DriftChange, sets_in
from reactiform.plan.decide import import_not_found
from reactiform.plan.guards import refused
from reactiform.plan.objects import is_loss
from reactiform.plan.result import PlanResult
from reactiform.plan.selection import Scope, Target, TargetResolver, Targets, within
from reactiform.secrecy.marking import Answer
from reactiform.state.entries import Barrier, Drop, Entry, Publish, Put
from reactiform.state.ledger import Ledger
from reactiform.state.records import Intent, Record, as_unread, with_guards
from reactiform.system.ids import new_id
from reactiform.system.pacing import Pace
from reactiform.values import urns
from reactiform.values.compare import changed_fields, differs, identical
from reactiform.values.errors import DeclarationError, ResourceNotFound, UnsafeChangeError
from reactiform.values.graphs import reachable
from reactiform.values.intake import BadValue, Intake
from reactiform.values.marks import Secret, detached, mark_like
from reactiform.values.promises import made
from reactiform.values.text import quoted
from reactiform.values.wording import spelled
from reactiform.workspace.options import PlanOptions
from reactiform.workspace.plan import Drift
from reactiform.workspace.session import Session


async def _resolve_write_only(session: Session, graph: Graph, ledger: Ledger) -> None:
    """No plan comes before these reads, whose answers must be searched for those values too."""
    decider, sent = session.decider(), {it.urn for it in ledger.records().values() if it.write_only}
    if nodes := [it for it in graph.declarations() if it.urn in sent or it.declaration._schema.write_only]:
        session.connections.link(graph)
        decider.use_recorded(graph, ledger)
    for node in nodes:
        await decider.situation(node)


async def survey(
    session: Session, ledger: Ledger, options: PlanOptions, *, is_recorded: bool = True
) -> tuple[Drift, list[Entry]]:
    """Read every object, and say how they differ from their records and what would record that."""
    graph = await session.recorded_graph(ledger)
    scope, ledger = options.scope(TargetResolver(graph, ledger)), ledger.copy()
    entries = ledger.apply_all(close_interrupted(ledger))
    await _resolve_write_only(session, graph, ledger)
    readable, pace = [], Pace()
    for record in ledger.current.values():
        if record.kind == "resource" and record.instance not in ledger.intents and scope.includes(record.urn):
            await pace.keep()
            connection, traits = await session.connections.recorded(record)
            connection.check_scope(record)
            readable += [record] * traits.readable
    reader, twins = Reader(session.connections, ledger, scope.includes), Twins(ledger)

    read = {it.instance for it in readable}
    changes: dict[str, DriftChange] = {}
    declared = {node.urn: node.policy for node in graph.nodes}

    async def look(record: Record) -> None:
        connection, traits = await session.connections.recorded(record)
        to_read = replace(record, dirty=record.dirty or "unverified")
        before = accepted_outputs(record, record.drift)
        if answer := await reader.read(connection, record):
            after = (now := after_read(record, answer)).outputs
            now = replace(now, dirty=now.dirty or "drift") if now.drift else now
            now = replace(now, unread=False) if now.unread and session.calls.screen.alone_knows(now) else now
            if now != record and session.calls.screen.cannot_screen(record):
                changed = changed_fields(record.outputs, after) & after.keys()
                after, now = after | {name: Secret(after[name]) for name in changed}, to_read
            entries.extend([Put(now)] * (not identical(now.outputs, record.outputs) or now != record))
            entries.extend(ledger.rewritten(it) for it in twins.following(record, now) if it.instance not in read)
        elif record.dirty == "imported":
            raise UnsafeChangeError(import_not_found(record), urns=[record.urn])
        elif is_loss(with_guards(record.options, declared.get(record.urn, record.options)), traits.remote):
            entries.append(Put(to_read))  # Without its record, the next deploy would make it anew without asking.
        else:
            entries.append(Drop(record.instance))
        if answer is None or differs(before, after):
            shown = detached(after) if answer else None
            before = detached(mark_like(before, shown))
            changes[record.urn] = DriftChange(
                urn=record.urn, before=before, after=shown, sets=sets_in(traits, before, shown)
            )

    await for_each(readable, look, session.setup.concurrency).run_to_success()
    if is_recorded and (refusals := await reader.misplaced(ledger.intents)):
        raise refused(f"App {quoted(ledger.app)} was not refreshed", refusals)
    return made(Drift, ledger.app, tuple(changes[it.urn] for it in readable if it.urn in changes)), entries


async def recovery_entries(
    session: Session,
    ledger: Ledger,
    adopt: Mapping[Target, str | Mapping[str, object]],
    forget: Targets,
    untaint: Targets,
) -> list[Entry]:
    names = TargetResolver(graph := await session.recorded_graph(ledger), ledger)
    interrupted = {intent.record.urn: intent for intent in ledger.interrupted_creates()}
    tainted = {urn: record for urn, record in ledger.current.items() if record.tainted}
    settled: set[str] = set()

    def among(given: Targets, keyword: str, inside: Mapping[str, list[str]], what: str) -> list[str]:
        matches = []
        for named in names.urns(given, keyword):
            if named not in inside:
                raise DeclarationError(f"{keyword}: {urns.label(named)} {what}.")
            matches += inside[named]
        for urn in settled.intersection(matches):
            raise DeclarationError(f"{keyword}: {urns.label(urn)} is named more than once. Settle it in one way.")
        settled.update(matches)
        return matches

    if adopt:
        await _resolve_write_only(session, graph, ledger)
    entries: list[Entry] = []
    adoptable = _by_container(interrupted)
    for target, source in adopt.items():
        first, *others = among(target, spelled("adopt="), adoptable, "has no interrupted create")
        if others:
            raise DeclarationError(
                f"{spelled('adopt=')}: one object cannot stand for a whole group. Name each resource."
            )
        entries.append(Put(await _found(session, interrupted[first], source)))
    # A create that checkpointed has an object. One that can be replayed will find its own, unless it is named itself.
    named = names.urns(forget, spelled("forget="))
    unknown = _by_container(
        urn
        for urn, intent in interrupted.items()
        if intent.record.instance not in ledger.objects and (urn in named or not intent.idempotent)
    )
    what = f"has no interrupted create whose object is unknown. For a recorded object, use {spelled('forget()')}"
    entries += [Drop(interrupted[urn].record.instance) for urn in among(named, spelled("forget="), unknown, what)]
    for urn in among(untaint, spelled("untaint="), _by_container(tainted), "is not tainted"):
        entries.append(Put(as_unread(replace(tainted[urn], tainted=False))))
    return entries


def _by_container(members: Iterable[str]) -> dict[str, list[str]]:
    """Under its own URN, and those of the groups and the stack around it."""
    found: dict[str, list[str]] = {}
    for urn in members:
        for around in urns.containers(urn):
            found.setdefault(around, []).append(urn)
    return found


async def _found(session: Session, intent: Intent, source: str | Mapping[str, object]) -> Record:
    """The record of an interrupted create's object, from its import id or from its attributes."""
    wanted, subject = intent.record, f"{spelled('adopt=')}: {urns.label(intent.record.urn)}"
    if isinstance(source, Mapping):
        try:
            given = Answer(Intake().fields(source))
        except BadValue as error:
            raise DeclarationError(error.explain(subject, "attribute")) from None
        return as_unread(after_create(wanted, session.calls.screen.screened(given, wanted)))
    urns.check_name(source, f"{subject}: its import id")
    if session.calls.screen.cannot_screen(wanted):
        advice = "Give the app that declares it, or the attributes in place of an id."
        raise DeclarationError(f"{subject} has write-only inputs, which a read may give back. {advice}")
    connection, traits = await session.connections.recorded(wanted)
    connection.check_scope(wanted)
    if not traits.readable:
        raise DeclarationError(f"{subject}: its provider cannot read. Give the attributes in place of an id.")
    answer = await connection.read(as_unread(wanted), source)
    if answer is None:
        advice = f"If the create made none, use {spelled('forget=')} instead."
        message = f"{subject}: there is no object {session.calls.masked(quoted(source))}. {advice}"
        raise ResourceNotFound(message, urn=wanted.urn, type=wanted.type, operation="import")
    # Where the object is not what the create asked for, that is drift, which the next deploy puts right.
    return after_read(after_create(wanted, Answer({})), answer)


async def adoption_entries(
    session: Session, ledger: Ledger, resource: Resource | str, import_id: ImportId
) -> list[Entry]:
    graph = await session.recorded_graph(ledger)
    (urn,) = (
        TargetResolver(graph, ledger).urns(resource, f"App {quoted(ledger.app)}")
        if isinstance(resource, str)
        else [session.app.urn(resource)]
    )
    if urn not in graph.by_urn or graph.nodes[graph.by_urn[urn]].declaration._schema.kind == "data":
        raise DeclarationError(f"{urns.label(urn)} is no resource of the app, or is deferred until after a deploy.")
    if urn in ledger.current or any(intent.record.urn == urn for intent in ledger.interrupted_creates()):
        recorded, interrupted = spelled("forget()"), f"{spelled('recover()')}, as its create was interrupted"
        advice = f"use {recorded} first" if urn in ledger.current else f"use {interrupted}"
        raise DeclarationError(f"{urns.label(urn)} is in the state already: {advice}.")
    planner = Planner(session.connections, session.decider(), session.setup.concurrency, {urn: import_id})
    plan = await planner.run(ledger, graph, Scope(targets=frozenset({urn})), session.store)
    graph = plan.graph
    decision = plan.decisions[index := graph.by_urn[urn]]
    if decision is None or not decision.importing or decision.prior is None:
        raise DeclarationError(f"{urns.label(urn)} cannot be adopted yet. Deploy its moves and its provider's config.")
    if reasons := [refusal.message for refusal in plan.refusals if refusal.urn == urn]:
        raise UnsafeChangeError(reasons[0], urns=[urn])
    record = replace(decision.prior, instance=new_id())
    return _linked(record, index, plan, planner.instances)


def _linked(record: Record, index: int, plan: PlanResult, instances: Sequence[str]) -> list[Entry]:
    """The entries that put `record` at the node `index`, with edges to what it needs and from what needs it."""
    graph, ledger = plan.graph, plan.ledger

    def edges(user: int) -> tuple[str, ...]:
        """Through the data sources that have no record yet."""
        needs = reachable(graph.needs[user], lambda it: () if instances[it] else graph.needs[it])
        return tuple(filter(None, map(instances.__getitem__, needs)))

    def record_at(node: int) -> Record | None:
        return ledger.current.get(graph.nodes[node].urn) if node < graph.declared else None

    barriers = (need for need in range(graph.declared, len(graph.nodes)) if plan.selected[need])
    entries: list[Entry] = [Barrier(instances[need], edges(need)) for need in barriers]
    entries.append(Put(replace(record, edges=edges(index))))
    users = reachable(graph.needed_by[index], lambda it: () if record_at(it) else graph.needed_by[it])
    for user in filter(None, map(record_at, users)):
        # Given and taken away again, it is a former edge: it orders deletes, shows in no plan and closes no cycle.
        entries += [ledger.rewritten(replace(user, edges=(*user.edges, record.instance))), ledger.rewritten(user)]
    return entries


def forgetting_entries(app: App, ledger: Ledger, targets: Targets) -> list[Entry]:
    named = TargetResolver(app._graph, ledger).urns(targets, spelled("forget()"))
    gone = {instance: record.urn for instance, record in ledger.records().items() if within(record.urn, named)}
    if empty := named.difference(around for urn in gone.values() for around in urns.containers(urn)):
        raise DeclarationError(f"{spelled('forget()')}: the state has nothing under {urns.label(min(empty))}.")
    forgotten = set(gone.values())
    shown = [key for key, output in ledger.outputs.items() if not forgotten.isdisjoint(output.uses)]
    return [*map(Drop, gone), *(Publish(*key, None) for key in shown)]
