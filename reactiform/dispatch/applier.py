"""What each step of an apply does."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast

from msgspec.structs import replace

from reactiform.contracts.events import EventAction
from reactiform.dispatch.connection import Connection
from reactiform.dispatch.decider import Decider, is_published
from reactiform.dispatch.deleter import Deleter
from reactiform.dispatch.dispatcher import SKIPPED, WAITING, Dispatcher
from reactiform.dsl.expanding import outdated, pass_gate
from reactiform.plan.changes import change_of
from reactiform.plan.claims import Claims
from reactiform.plan.decide import NEW_INSTANCE, Decision, Situation, beyond_plan, decide
from reactiform.plan.deletions import imports_in
from reactiform.plan.diff import CALLING, REPLACING, record_changes
from reactiform.plan.masker import Masker
from reactiform.plan.result import PlanResult
from reactiform.plan.steps import StepKind, Steps
from reactiform.state.entries import Barrier, Drop, Publish
from reactiform.state.ledger import barrier_id
from reactiform.state.records import Record
from reactiform.values import urns
from reactiform.values.compare import identical
from reactiform.values.errors import StalePlanError, UnsafeChangeError
from reactiform.values.graphs import reachable


class Applier:
    def __init__(self, plan: PlanResult, steps: Steps, decider: Decider, deleter: Deleter, concurrency: int) -> None:
        self.plan, self.steps, self.decider = plan, steps, decider
        self._graph, self._has_policies = plan.graph, bool(decider.policies)
        decider.evaluator.arguments_of = plan.graph.arguments_of
        self._decisions, self._may_delete = plan.decisions, bool(plan.deletions or plan.deferred)
        self._deleter = deleter
        self._changer = changer = deleter.changer
        self._journal, self._ledger, self._progress = changer.journal, changer.ledger, changer.progress
        self._ids = changer.calls.ids
        self._instances = [NEW_INSTANCE] * len(self._graph.nodes)
        self._instance_of = self._instances.__getitem__
        self._unstored: dict[str, tuple[str, ...]] = {}
        """The barriers that no record has had an edge to yet."""
        self._losses: dict[str, bool] = {}
        self._decided: dict[int, tuple[Situation, Decision]] = {}
        self._replacing = {it.node: instance for instance, it in plan.replacements.items()}
        self._has_early_deletes = any(deletion.is_first for deletion in plan.replacements.values())
        self._early: set[str] = set()
        """The instances whose deletes a replacement has released."""
        self._spared: set[str] = set()
        """Those that might have been replaced, and are not."""
        self.imported: dict[int, Record] = {}
        """The objects that were imported, as they were found."""
        self.on_failure: Callable[[], None] = lambda: None
        self.dispatcher = Dispatcher(
            steps.successors,
            self._perform,
            self._describe,
            concurrency,
            rank=steps.rank,
            gaps=steps.gaps,
            held=steps.held,
        )
        self.dispatcher.on_undone = self._on_undone

    def get_ready(self, made: Mapping[str, list[Record]]) -> None:
        """Call this before the steps run, and after the replays. `made` is what earlier rounds have put at risk."""
        plan, imports = self.plan, imports_in(self._decisions)
        self._deleter.use(Claims(plan, self._ledger, plan.deletions, plan.claimable_types(), imports))
        self._deleter.at_risk.update(made)
        for index in self.steps.gaps:
            if index >= self._graph.declared:
                self._finish_barrier(index)
            elif record := self._ledger.current.get((node := self._graph.nodes[index]).urn):
                self.decider.attributes[node.owner], self._instances[index] = record.outputs, record.instance

    def _edges(self, index: int) -> tuple[str, ...]:
        return tuple(map(self._instance_of, self._graph.needs[index]))

    def _finish_barrier(self, index: int) -> None:
        edges = self._edges(index)
        self._instances[index] = barrier_id(edges, index in self._graph.bundles)
        if self._instances[index] not in self._ledger.barriers:
            self._unstored[self._instances[index]] = edges

    def _store_barriers(self, edges: tuple[str, ...]) -> None:
        unstored = self._unstored
        if not unstored.keys().isdisjoint(edges):
            own = filter(unstored.__contains__, edges)
            for edge in reachable(own, lambda it: filter(unstored.__contains__, unstored[it])):
                self._journal.append(Barrier(edge, unstored.pop(edge)))

    def subject(self, step: int) -> tuple[str, EventAction] | None:
        """The URN and action of a step that users see and count."""
        kind, subject = self.steps.kinds[step], self.steps.subjects[step]
        if kind == "delete" and not self.plan.deletes_later(subject):
            deletion = self.plan.deletions[subject]
            return deletion.record.urn, "forget" if deletion.policy.retain_on_delete else "delete"
        decision = self.plan.decisions[subject] if kind == "apply" else None
        if decision is None or not (decision.action in CALLING or decision.importing):
            return None
        # The delete of a replacement is a step of its own.
        action = "import" if decision.importing else "create" if decision.action in REPLACING else decision.action
        return self._graph.nodes[subject].urn, cast("EventAction", action)

    def _describe(self, step: int) -> str:
        subject = self.subject(step)
        return f"{subject[1]} {urns.label(subject[0])}" if subject else ""

    def _on_undone(self, step: int, error: Exception | None) -> None:
        kind, index = self.steps.kinds[step], self.steps.subjects[step]
        is_of_node = kind in ("apply", "decide")
        if subject := self.subject(step):
            self._progress.step_undone(*subject, error)
        elif error and is_of_node:
            action: EventAction = "record" if kind == "apply" else "replace"
            self._progress.emit("step_failed", self._graph.nodes[index].urn, action, str(error))
        elif error:
            self._progress.emit("step_failed", message=str(error))
        if is_of_node and (instance := self._replacing.get(index)):
            # Its replacement will not be made, so it must not be deleted for the sake of another either.
            self.dispatcher.skip(self.steps.deleting[instance])
        if error:
            self.on_failure()

    def _perform(self, step: int) -> Awaitable[None]:
        if step < self._graph.declared:
            return self._apply(step)
        kind, subject = self.steps.kinds[step], self.steps.subjects[step]
        if kind != "delete" or self.plan.deletes_later(subject):
            return self._other(kind, subject)
        deletion = self.plan.deletions[subject]
        if (record := self._ledger.objects.get(subject, deletion.record)) is not deletion.record:
            deletion = replace(deletion, record=record)
        return self._deleter.delete(deletion, is_early=subject in self._early)

    async def _other(self, kind: StepKind, subject: Any) -> None:
        if kind == "apply":
            if problem := subject in self._graph.items and await outdated(self._graph, subject, self.decider.evaluator):
                raise StalePlanError(f"{problem} Its members were left alone. Plan again to see the change.")
            if subject in self._graph.gates and self.plan.selected[subject]:
                warnings = await pass_gate(self._graph, subject, self.decider.evaluator)
                self._changer.calls.warn(self._graph.label(subject), None, warnings)
            self._finish_barrier(subject)
        elif kind == "decide":
            await self._decide_before_delete(subject)
        elif kind == "gate":
            self.dispatcher.release(self.steps.deleting[subject])
        elif kind == "drop_data":
            self._journal.append(Drop(subject))
        elif kind == "unpublish":
            self._journal.append(Publish(*self.plan.unpublishing[int(subject)], None))
        elif kind in ("evaluate", "publish"):
            output = self._graph.outputs[subject]
            new = await self.decider.output(self._graph, output)
            self._journal.store.codec.require_storable(entry := Publish(output.stack, output.name, new))
            if kind == "publish" and not is_published(self._ledger, output, new):
                self._journal.append(entry)

    async def _decide(self, index: int) -> tuple[Situation, Decision]:
        """The planned decision if it still holds, or else a new one that goes no further than the plan showed."""
        node, planned = self._graph.nodes[index], self._decisions[index]
        assert planned is not None
        record = None if planned.action == "create" else self._ledger.current.get(node.urn)
        decider, refresh = self.decider, self.plan.scope.refresh
        it = decider.at_once(node, record, refresh) or await decider.situation(node, record, refresh)
        it.edges = self._edges(index)
        may_be_gone = False
        if record is not None:
            has_lost = self._ledger.has_lost_dependency(record, self._losses)
            may_be_gone = planned.action == "update" and (has_lost or record.instance in self._deleter.to_verify)
            it.must_read |= has_lost
            if planned.action == "replace" or record.instance in self._early:
                it.forced = "its object is deleted"
        if (final_for := planned.final_for) is not None and planned.action != "may_replace":
            # A resumed create may have written over an object since the plan read it for an import.
            is_stale = may_be_gone or (planned.importing and self.plan.replays)
            if not is_stale and (final_for is it.inputs or identical(final_for, it.inputs)):
                return it, planned
        if self.decider.secrets.values:
            # Refuse a secret that cannot be stored before the old object is deleted.
            self._journal.store.check.require(node.urn, it.inputs, it.provider.settings.config)
        if node.schema.kind == "data":
            self._progress.total += planned.action != "read"
            self._progress.emit("step_started", node.urn, "read")
        it.import_id, it.shown = node.options.import_id if planned.importing else None, planned
        if not isinstance(decision := decide(it), Decision):
            decision = await self.decider.answer(it, decision)
        if decision.refusal:
            raise UnsafeChangeError(decision.refusal, urns=[node.urn])
        if decision.action != planned.action and (
            problem := beyond_plan(it, planned, decision, self._deleter.consent.may_lose_data(node.urn))
        ):
            raise StalePlanError(problem)
        if self._has_policies and (decision.action in CALLING or decision.importing):
            await self.decider.policies.enforce(change_of(self.plan, self._masker, node, decision))
        return it, decision

    @functools.cached_property
    def _masker(self) -> Masker:
        return Masker(self.plan)

    async def _decide_before_delete(self, index: int) -> None:
        instance = self._replacing[index]
        it, decision = await self._decide(index)
        if instance in self._early and decision.action not in ("create", "replace"):
            it, decision = await self._decide(index)  # Another replacement released its delete in the meantime.
        self._decided[index] = it, decision
        if decision.action == "replace":
            self._release_early(instance)
        elif instance not in self._early:
            self._spare(instance)

    def _release_early(self, root: str) -> None:
        found = list(self.plan.deleted_with(root, lambda it: it in self._early or it in self._spared))
        steps = [self.steps.deleting[instance] for instance in found if instance in self.steps.deleting]
        if any(self.dispatcher.status[step] == SKIPPED for step in steps):
            # The root can no longer be deleted, so nothing goes for its sake.
            self.dispatcher.skip(self.steps.deleting[root])
            return
        self._early.update(found)
        for step in steps:
            self.dispatcher.release(step)

    def _spare(self, instance: str) -> None:
        self._spared.add(instance)
        if self.dispatcher.status[step := self.steps.deleting[instance]] == WAITING:
            self._progress.total -= not self.plan.deletes_later(instance)
            self.dispatcher.waive(step)

    async def _apply(self, index: int) -> None:
        node, decision, decider = self._graph.nodes[index], self._decisions[index], self.decider
        assert decision is not None
        if decision.is_firm and not self._has_policies:
            it = decider.at_once(node, None, False) or await decider.situation(node)
            it.edges = self._edges(index)
        else:
            it, decision = self._decided.pop(index) if index in self._decided else await self._decide(index)
        schema, connection = node.schema, decider.by_provider[node.provider]
        if self._unstored:
            self._store_barriers(it.edges)
        if schema.type not in it.provider.traits and decision.action in CALLING:
            await connection.prepare(node.urn, schema.type)
            it.provider = connection.facts
        if schema.kind == "data":
            record = self._record_data(index, it, decision)
        elif decision.action == "create" or decision.action == "replace":
            if node.urn in self._ledger.current:
                self._make_way(index, self._ledger.current[node.urn], decision)
            if self._has_early_deletes:
                async with self._deleter.turn(wanted := it.wanted(it.inputs, next(self._ids))):
                    record = await self._create(it, wanted, connection, decision.planned)
            else:
                record = await self._create(it, it.wanted(it.inputs, next(self._ids)), connection, decision.planned)
            if self._may_delete and not record.identity:
                self._deleter.at_risk.setdefault(record.type, []).append(record)
        else:
            record = await self._keep(index, it, decision, connection)
        decider.attributes[node.owner], self._instances[index] = record.outputs, record.instance

    def _create(self, it: Situation, wanted: Record, connection: Connection, planned: Any) -> Awaitable[Record]:
        lifecycle, sent = it.node.declaration._lifecycle, it.inputs
        idempotent = it.provider.traits[wanted.type].idempotent
        finish = lifecycle.provisioning(self.decider.evaluator) if lifecycle else None
        if it.write_only or finish:
            # A replay sends what the intent holds, and that lacks the write-only inputs and the provisioners.
            sent, idempotent = it.sent(sent), False
        intent = self._changer.intent("create", wanted, idempotent)
        return connection.in_turn(self._changer.create(connection, intent, sent, planned, finish))

    def _make_way(self, index: int, current: Record, decision: Decision) -> None:
        if decision.action == "create":
            self._journal.append(Drop(current.instance))  # A read found it gone.
            if doubt := self._deleter.to_verify.get(current.instance):
                gone, deleted = (urns.label(it.urn) for it in doubt)
                self._progress.warn(f"{gone} went with {deleted}, the same object, and is created again.")
            if index in self._replacing:
                self._spare(current.instance)
        elif (policy := self.plan.deletions[current.instance].policy) != current.options:
            # It is about to be set aside, where today's guards must follow it even if the declaration does not.
            self._changer.put(replace(current, options=policy))

    async def _keep(self, index: int, it: Situation, decision: Decision, connection: Connection) -> Record:
        """Update an object, or only its record."""
        prior, urn = decision.prior, it.node.urn
        assert prior is not None
        if prior.private is not None and prior is not it.record:
            self._journal.store.check.require(urn, {"private": prior.private})  # An update's result would keep it.
        if (instance := self._replacing.get(index)) and instance not in self._spared:
            self._spare(instance)
        if decision.importing:
            self._changer.put(prior := replace(prior, instance=next(self._ids), edges=it.edges))
            self.imported[index] = prior
            self._journal.report_success(urn, "import")
            self._progress.total += decision.action == "update"
        if decision.action == "update":
            assert decision.prior_inputs is not None
            connection.check_scope(prior)
            stored = self._ledger.current[urn]
            if prior is not stored and not identical([prior.outputs, prior.drift], [stored.outputs, stored.drift]):
                self._changer.put(prior)  # What the read found, or marked as secret, holds even if the update fails.
            wanted = replace(it.wanted(decision.inputs, prior.instance), drift=it.left_open(prior))
            sent = it.sent(decision.inputs)
            return await self._changer.update(connection, prior, decision.prior_inputs, wanted, sent, decision.planned)
        record = it.restated(prior, decision.inputs)
        if record_changes(self._ledger.current[urn], record) is not None:
            self._changer.put(record)
        if not decision.importing and self.subject(index):
            self._progress.total -= 1
        return record

    def _record_data(self, index: int, it: Situation, decision: Decision) -> Record:
        assert decision.prior is not None
        old, was_read_now = it.record, decision is not self.plan.decisions[index]
        # If it loses an edge it gets a new instance, so that the edges of its users still lead to what it read then.
        same = old if old and {*old.edges} <= {*it.edges} else None
        record = replace(decision.prior, instance=same.instance if same else next(self._ids), edges=it.edges)
        if was_read_now or same is None or record_changes(same, record) is not None:
            self._changer.put(record)
        if old and not same:
            self._journal.append(Drop(old.instance))
        if was_read_now:
            self._journal.report_success(record.urn, "read")
        return record
