"""What each step of an apply does."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from reactiform.contracts.events import EventAction
from reactiform.dispatch.changer import Changer
from reactiform.dispatch.connections import Connection, Connections
from reactiform.dispatch.decider import Decider, refuse_replacing_import
from reactiform.dispatch.dispatcher import SKIPPED, WAITING, Dispatcher
from reactiform.dispatch.planner import has_lost_dependency, is_published, output_value
from reactiform.dsl.evaluator import Evaluator, Memory
from reactiform.dsl.placement import Placed
from reactiform.dsl.resources import Declaration
from reactiform.plan.blueprint import NEW_INSTANCE, Blueprint, Deletion, barrier_id
from reactiform.plan.diff import REPLACING, Decision, policy_of, why_restated, without_ignored
from reactiform.plan.steps import Steps
from reactiform.plan.unencrypted import refuse_secret
from reactiform.state.entries import Barrier, Drop, Publish
from reactiform.state.records import Record
from reactiform.storage.journal import Journal
from reactiform.values import urns
from reactiform.values.compare import identical
from reactiform.values.errors import StalePlanError
from reactiform.values.marks import Values

_CALLS = ("create", "update", "replace", "read")

_ACTIONS: dict[str, EventAction] = {"create": "create", "update": "update", "read": "read"}
_ACTIONS |= dict.fromkeys(REPLACING, "create")
_UNSEEN_ACTIONS: dict[str, EventAction] = {"apply": "record", "decide": "replace"}


class Applier:
    def __init__(
        self,
        blueprint: Blueprint,
        steps: Steps,
        journal: Journal,
        changer: Changer,
        connections: Connections,
        memory: Memory,
        concurrency: int,
    ) -> None:
        self._blueprint = blueprint
        self._graph = blueprint.graph
        self._steps = steps
        self._journal = journal
        self._ledger = journal.ledger
        self._changer = changer
        self._ids = connections.ids
        self._progress = connections.calls.progress
        self._attributes: dict[Declaration, Values] = {}
        self.evaluator = Evaluator(memory, self._attributes)
        self._decider = Decider(connections, self.evaluator, {})
        self._instances = [NEW_INSTANCE] * len(self._graph.nodes)
        self._barriers: dict[str, tuple[str, ...]] = {}
        self._decided: dict[int, tuple[Decision, Connection]] = {}
        self._replacing = {it.node: instance for instance, it in blueprint.replacements.items()}
        self._has_early_deletes = any(deletion.is_first for deletion in blueprint.replacements.values())
        self._doomed: set[str] = set()
        self._spared: set[str] = set()
        self.imported: dict[int, Record] = {}
        """The objects that were imported, as they were found."""
        self.dispatcher = Dispatcher(
            steps.successors,
            self._perform,
            self.describe,
            concurrency=concurrency,
            rank=steps.rank,
            gaps=steps.gaps,
            held=steps.held,
            on_undone=self._on_undone,
        )
        self.on_failure: Callable[[], None] = lambda: None

    def take_settled_from_state(self) -> None:
        """Call this before the steps run, and after the replays."""
        for index in self._graph.order if self._steps.gaps else ():
            if self._steps.applying[index] is None:
                node = self._graph.nodes[index]
                if index >= self._graph.declared:
                    self._settle_barrier(index)
                elif record := self._ledger.current.get(node.urn):
                    self._settle(index, node, record)

    def _settle(self, index: int, node: Placed, record: Record) -> None:
        self._attributes[node.declaration] = record.outputs
        self._instances[index] = record.instance

    def _settle_barrier(self, index: int) -> None:
        edges = tuple(self._instances[need] for need in self._graph.needs[index])
        self._instances[index] = barrier_id(edges)
        self._barriers[self._instances[index]] = edges

    def _edges(self, index: int) -> tuple[str, ...]:
        """A node's edges. The barriers among them are stored now, if they are not yet."""
        edges = tuple(map(self._instances.__getitem__, self._graph.needs[index]))
        pending = list(edges) if self._barriers else None
        while pending:
            if (edge := pending.pop()) in self._barriers and edge not in self._ledger.barriers:
                self._journal.append(Barrier(edge, self._barriers[edge]))
                pending += self._barriers[edge]
        return edges

    def subject(self, step: int) -> tuple[str, EventAction] | None:
        """The URN and action of a step that users see and count."""
        kind, subject = self._steps.kinds[step], self._steps.subjects[step]
        if kind == "delete":
            deletion = self._blueprint.deletions[str(subject)]
            return deletion.record.urn, "forget" if deletion.policy.retain_on_delete else "delete"
        decision = self._blueprint.decisions[int(subject)] if kind == "apply" else None
        if decision is None or (decision.verdict in ("none", "record") and not decision.importing):
            return None
        return self._graph.nodes[int(subject)].urn, "import" if decision.importing else _ACTIONS[decision.verdict]

    def describe(self, step: int) -> str:
        subject = self.subject(step)
        return f"{subject[1]} {urns.label(subject[0])}" if subject else ""

    def _on_undone(self, step: int, error: Exception | None) -> None:
        kind, index = self._steps.kinds[step], self._steps.subjects[step]
        if subject := self.subject(step):
            self._progress.step_undone(*subject, error)
        elif error:
            urn = self._graph.nodes[int(index)].urn if kind in ("apply", "decide") else None
            self._progress.emit("step_failed", urn, _UNSEEN_ACTIONS.get(kind), str(error))
        if kind in ("apply", "decide") and (instance := self._replacing.get(int(index))):
            # It cannot be made again, so it must not be deleted for the sake of another either.
            self.dispatcher.skip(self._steps.deleting[instance])
        if error:
            self.on_failure()

    def _perform(self, step: int) -> Awaitable[None]:
        if step < self._graph.declared:
            return self._apply(step)
        kind, subject = self._steps.kinds[step], self._steps.subjects[step]
        return self._delete(subject) if kind == "delete" else self._other(kind, subject)

    async def _other(self, kind: str, subject: int | str) -> None:
        if kind == "apply":
            self._settle_barrier(int(subject))
        elif kind == "decide":
            await self._decide_on_delete_first(int(subject))
        elif kind == "gate":
            self.dispatcher.release(self._steps.deleting[str(subject)])
        elif kind == "drop_data":
            self._journal.append(Drop(str(subject)))
        elif kind == "unpublish":
            self._journal.append(Publish(*self._blueprint.unpublishing[int(subject)], None))
        elif kind in ("evaluate", "publish"):
            output = self._graph.outputs[int(subject)]
            new = await output_value(self.evaluator, self._blueprint, output)
            self._check_storable(urns.of_stack(self._ledger.app, output.stack), {output.name: new.value})
            if kind == "publish" and not is_published(self._ledger, output, new):
                self._journal.append(Publish(output.stack, output.name, new))

    def _check_storable(self, urn: str, *parts: Values) -> None:
        if not self._changer.may_store_secrets:
            refuse_secret(urn, *parts)

    async def _decide(self, index: int, node: Placed) -> tuple[Decision, Connection]:
        """The planned decision if it still holds, or else a new one that goes no further than the plan showed."""
        planned, decider = self._blueprint.decisions[index], self._decider
        assert planned is not None
        inputs, connection = await decider.resolve(node)
        record = self._ledger.current.get(node.urn)
        replaced = self._replacing.get(index)
        is_upset = record is not None and has_lost_dependency(self._ledger, record)
        holds = planned.declared is not None and (planned.declared is inputs or identical(planned.declared, inputs))
        if holds and not (is_upset and planned.verdict == "update") and planned.verdict != "may_replace":
            return planned, connection
        if node.urn in decider.with_secrets:
            self._check_storable(node.urn, inputs, connection.config)
        if node.declaration._schema.kind == "data":
            return Decision("read", inputs, {}), connection
        if planned.importing:
            decision = await decider.adoption(node, connection, inputs, str(node.options.import_id))
            if decision.verdict == "replace":
                raise refuse_replacing_import(node, decision)
            return decision, connection
        if planned.verdict == "create" or record is None:
            return await decider.create(node, connection, inputs), connection
        if replaced in self._doomed or planned.verdict == "replace":
            return await decider.change(node, connection, record, inputs, read=False, forced="planned"), connection
        is_dirty = is_upset or record.dirty is not None or self._blueprint.scope.refresh
        if not is_dirty and decider.is_as_recorded(node, connection, record, inputs):
            return Decision("record", without_ignored(node, record.inputs, inputs), {}, record), connection
        decision = await decider.change(node, connection, record, inputs, read=is_dirty)
        # An empty stand-in for a store of data would hide the loss.
        is_loss = decision.verdict == "create" and any(
            policy.protect or policy.holds_data for policy in (record.options, policy_of(node))
        )
        if (not replaced and (is_loss or decision.verdict == "replace")) or (
            decision.verdict in _CALLS and planned.verdict in ("none", "record")
        ):
            shown = "no change" if planned.verdict != "update" else "an update"
            why = "; ".join(decision.reasons) or "an input came out otherwise than expected"
            raise StalePlanError(
                f"{self._graph.label(index)} turns out to need the action {decision.verdict!r}, "
                f"where the plan showed {shown}: {why}. "
                "It was left alone. Plan again to see the change."
            )
        return decision, connection

    async def _decide_on_delete_first(self, index: int) -> None:
        node, instance = self._graph.nodes[index], self._replacing[index]
        decision, connection = await self._decide(index, node)
        if instance in self._doomed and decision.verdict not in ("create", "replace"):
            # Another replacement claimed it while its provider was being asked.
            decision = await self._decider.create(node, connection, (await self._decider.resolve(node))[0])
        self._decided[index] = decision, connection
        if decision.verdict == "replace":
            self._doom(instance)
        elif instance not in self._doomed:
            self._spare(instance)

    def _doom(self, root: str) -> None:
        """Release the delete of `root`, and of all that is going anyway and depends on it."""
        blueprint, status = self._blueprint, self.dispatcher.status
        found: dict[str, None] = {}
        pending = [root]
        while pending:
            if (instance := pending.pop()) in self._doomed or instance in self._spared or instance in found:
                continue
            if blueprint.edges.is_passage(instance) or blueprint.really_deletes(instance):
                found[instance] = None
                pending += blueprint.edges.users.get(instance, ())
        steps = [self._steps.deleting[instance] for instance in found if instance in self._steps.deleting]
        if any(status[step] == SKIPPED for step in steps):
            # The root can no longer be deleted, so nothing goes for its sake.
            self.dispatcher.skip(self._steps.deleting[root])
            return
        self._doomed.update(found)
        for step in steps:
            self.dispatcher.release(step)

    def _spare(self, instance: str) -> None:
        self._spared.add(instance)
        if self.dispatcher.status[step := self._steps.deleting[instance]] == WAITING:
            self._progress.total -= 1
            self.dispatcher.waive(step)

    async def _apply(self, index: int) -> None:
        node = self._graph.nodes[index]
        decision, connection = self._decided[index] if index in self._decided else await self._decide(index, node)
        schema = node.declaration._schema
        verdict = decision.verdict
        if schema.kind == "data":
            record = await self._read_data(index, node, connection, decision)
        elif verdict == "create" or verdict == "replace":
            wanted = self._decider.wanted(node, connection, decision.inputs, next(self._ids), self._edges(index))
            if node.urn in self._ledger.current:
                self._make_way(index, self._ledger.current[node.urn], decision)
            if schema.type not in connection.traits:
                await connection.prepare(node.urn, schema.type)
                wanted = replace(wanted, provider=connection.settings)
            withheld = self._decider.withheld.get(node.urn)
            if self._has_early_deletes and schema.identity:
                async with self._changer.identities.turn(wanted, is_delete=False):
                    record = await self._changer.create(connection, wanted, decision.planned, withheld)
            else:
                record = await self._changer.create(connection, wanted, decision.planned, withheld)
        else:
            record = await self._keep(index, node, connection, decision)
        self._settle(index, node, record)

    def _make_way(self, index: int, current: Record, decision: Decision) -> None:
        if decision.verdict == "create":
            self._journal.append(Drop(current.instance))  # A read found it gone.
            if index in self._replacing:
                self._spare(current.instance)
        elif (policy := self._blueprint.deletions[current.instance].policy) != current.options:
            # It is about to be set aside, where today's guards must follow it even if the declaration does not.
            self._changer.put(replace(current, options=policy))

    async def _keep(self, index: int, node: Placed, connection: Connection, decision: Decision) -> Record:
        """Update an object, or only its record."""
        prior, edges = decision.prior, self._edges(index)
        assert prior is not None
        if prior.private is not None and prior is not self._ledger.current.get(node.urn):
            self._check_storable(node.urn, {"private": prior.private})
        if (instance := self._replacing.get(index)) and instance not in self._spared:
            self._spare(instance)
        if decision.importing:
            prior = self.imported[index] = replace(prior, instance=next(self._ids), edges=edges)
            self._check_storable(node.urn, prior.outputs)
            self._changer.put(prior)
            self._journal.report_success(node.urn, "import")
            self._progress.total += decision.verdict == "update"
        if decision.verdict == "update":
            assert decision.prior_inputs is not None
            await connection.prepare(node.urn, prior.type)
            connection.check_scope(prior)
            if prior.drift != self._ledger.current[node.urn].drift:
                self._check_storable(node.urn, prior.outputs)
                self._changer.put(prior)
            wanted = self._decider.wanted(node, connection, decision.inputs, prior.instance, edges)
            withheld = self._decider.withheld.get(node.urn)
            return await self._changer.update(
                connection, prior, decision.prior_inputs, wanted, decision.planned, withheld
            )
        record = self._decider.restated(node, connection, prior, decision.inputs, edges)
        if why_restated(self._ledger.current[node.urn], record) is not None:
            self._check_storable(node.urn, record.outputs)
            self._changer.put(record)
        if not decision.importing and self.subject(index):
            self._progress.total -= 1
        return record

    async def _read_data(self, index: int, node: Placed, connection: Connection, decision: Decision) -> Record:
        result, is_counted = decision.prior, self.subject(index) is not None
        if result is None:
            self._progress.total += not is_counted
            self._progress.emit("step_started", node.urn, "read")
            result = await self._decider.read_data(node, connection, decision.inputs)
            self._check_storable(node.urn, result.outputs)
        old = self._ledger.current.get(node.urn)
        record = replace(result, instance=old.instance if old else next(self._ids), edges=self._edges(index))
        if decision.prior is None or old is None or why_restated(old, record) is not None:
            self._changer.put(record)
        if decision.prior is None:
            self._journal.report_success(node.urn, "read")
        return record

    def _delete(self, instance: str) -> Awaitable[None]:
        deletion = self._blueprint.deletions[instance]
        record = self._ledger.objects.get(instance, deletion.record)
        if instance in self._doomed and record.identity:
            return self._delete_early(record, deletion)
        return self._changer.delete(record, deletion.policy)

    async def _delete_early(self, record: Record, deletion: Deletion) -> None:
        async with self._changer.identities.turn(record, is_delete=True, may_be_rename=deletion.node is None):
            await self._changer.delete(record, deletion.policy)
