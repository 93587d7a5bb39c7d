"""Filling in a blueprint: every resource is decided as soon as all that it needs has been."""

from __future__ import annotations

from msgspec.structs import replace

from reactiform.dispatch import tracing
from reactiform.dispatch.connections import Connection, Connections
from reactiform.dispatch.decider import Decider, refuse_replacing_import, with_secret_outputs
from reactiform.dispatch.dispatcher import Dispatcher, require_success
from reactiform.dispatch.provider_checks import ProviderChecks
from reactiform.dsl.evaluator import EvaluationError, Evaluator, Memory
from reactiform.dsl.graph import StackOutputNode
from reactiform.dsl.placement import Placed
from reactiform.dsl.resources import Declaration
from reactiform.plan import guards
from reactiform.plan.blueprint import NEW_INSTANCE, Blueprint, Refusal, barrier_id
from reactiform.plan.changes import newly_secret
from reactiform.plan.deletions import find_deletions
from reactiform.plan.diff import CHANGING, REPLACING, Decision, why_restated, without_ignored
from reactiform.plan.selection import within
from reactiform.secrecy.masking import secrets_in
from reactiform.state.ledger import BARRIER_PREFIX, Ledger
from reactiform.state.records import Record, StackValue
from reactiform.system.pacing import Pace, aside
from reactiform.values import urns
from reactiform.values.compare import identical
from reactiform.values.errors import DeclarationError, NotDeployedError, UnsafeChangeError
from reactiform.values.intake import BadValue
from reactiform.values.marks import Values, has_secret, has_unknown
from reactiform.values.text import listing, quoted
from reactiform.values.wording import spelled


class Planner:
    """`imports` gives import ids by URN, beside those in the program."""

    def __init__(
        self, blueprint: Blueprint, connections: Connections, memory: Memory, imports: dict[str, str] | None = None
    ) -> None:
        self._blueprint = blueprint
        self._graph = blueprint.graph
        self._ledger = blueprint.ledger
        self._connections = connections
        self._imports = imports or {}
        self._attributes: dict[Declaration, Values] = {}
        self.evaluator = Evaluator(memory, self._attributes)
        self._decider = Decider(connections, self.evaluator, blueprint.observed)
        size = len(self._graph.nodes)
        self.instances = [NEW_INSTANCE] * size
        self._is_changing = bytearray(size)
        self._unavailable: set[int] = set()
        self._checks = ProviderChecks(blueprint, connections)

    async def run(self, concurrency: int) -> None:
        blueprint, graph = self._blueprint, self._graph
        with tracing.planning(self._ledger.app):
            # Most of these steps never suspend, and none has a commit to share, so few workers need stand by.
            dispatcher = Dispatcher(
                graph.needed_by, self._plan, graph.label, concurrency=concurrency, wave=4, rank=graph.rank
            )
            await dispatcher.run()
            require_success(dispatcher)
            blueprint.providers = {name: it.settings for name, it in self._decider.by_provider.items()}
            blueprint.withholding.update(self._decider.withheld)
            await aside(blueprint.size, find_deletions, blueprint)
            await self._checks.run(concurrency)
            await self._plan_outputs()
            await aside(blueprint.size, self._review)

    def _review(self) -> None:
        blueprint = self._blueprint
        blueprint.refusals += guards.refusals(blueprint)
        blueprint.warnings += [*self._connections.calls.warnings, *guards.rename_warnings(blueprint)]
        blueprint.warnings += self._checks.warnings()
        if self._connections.calls.secrets and (exposed := newly_secret(blueprint)):
            blueprint.mark_first([text for texts in exposed.values() for text in texts])
            blueprint.warnings.append(
                f"A value that is now secret was stored unmarked, and the state's history still holds it so: in "
                f"{listing([urns.label(urn) for urn in exposed])}. Change the value itself if that matters."
            )

    async def _plan(self, index: int) -> None:
        blueprint, node = self._blueprint, self._graph.nodes[index]
        record = self._ledger.current.get(node.urn)
        if not blueprint.selected[index]:
            self._take_from_state(index, node, record)
            return
        if self._unavailable:
            self._check_available(index)
        if index >= self._graph.declared:
            self._plan_barrier(index)
            return
        inputs, connection = await self._decider.resolve(node)
        declaration = node.declaration
        is_replayed = record is not None and record.instance in blueprint.replays
        if declaration._schema.kind == "data":
            decision = await self._plan_data(index, node, connection, record, inputs)
        elif record is not None:
            decision = await self._plan_recorded(index, node, connection, record, inputs, is_replayed)
        elif import_id := node.options.import_id if not self._imports else self._imports.get(node.urn):
            decision = await self._decider.adoption(node, connection, inputs, import_id)
            if decision.verdict == "replace":
                blueprint.refusals.append(Refusal(node.urn, str(refuse_replacing_import(node, decision))))
        else:
            decision = await self._decider.create(node, connection, inputs)
        blueprint.decisions[index] = decision
        decision.provider = node.provider
        self._attributes[declaration] = decision.outputs
        verdict = decision.verdict
        if verdict in CHANGING or is_replayed:
            self._is_changing[index] = True
            self.evaluator.open_ended.add(declaration)
        if verdict == "create" or verdict in REPLACING:
            self._checks.created[connection, declaration._schema.type] = None
        elif record is not None:
            self.instances[index] = record.instance
        is_only_inputs = decision.outputs is decision.inputs is inputs
        if verdict != "none" and (not is_only_inputs or node.urn in self._decider.with_secrets):
            values = [decision.inputs, decision.outputs is not decision.inputs and decision.outputs, connection.config]
            if has_secret(values):
                self._connections.calls.secrets += secrets_in(values)
                blueprint.stores_secret = blueprint.stores_secret or node.urn

    def _take_from_state(self, index: int, node: Placed, record: Record | None) -> None:
        if record is None or record.tainted:
            self._unavailable.add(index)
        else:
            self._attributes[node.declaration] = record.outputs
            self.instances[index] = record.instance

    def _check_available(self, index: int) -> None:
        for need in self._unavailable.intersection(self._graph.needs[index]):
            raise NotDeployedError(
                f"{self._graph.label(index)} needs {self._graph.label(need)}, which is not deployed and is outside "
                f"{spelled('stacks=')} or {spelled('targets=')}. Include it, or deploy it first."
            )

    def edges(self, index: int) -> tuple[str, ...]:
        return tuple(map(self.instances.__getitem__, self._graph.needs[index]))

    def _plan_barrier(self, index: int) -> None:
        self.instances[index] = barrier_id(self.edges(index))
        self._is_changing[index] = any(self._is_changing[need] for need in self._graph.needs[index])
        # A barrier is stored with the first record that has an edge to it.
        self._blueprint.decisions[index] = Decision("none", {}, {})

    async def _plan_data(
        self, index: int, node: Placed, connection: Connection, record: Record | None, inputs: Values
    ) -> Decision:
        waits_for = next((need for need in self._graph.needs[index] if self._is_changing[need]), None)
        if waits_for is not None:
            return await self._decider.later_read(node, connection, inputs, self._graph.label(waits_for))
        result = await self._decider.read_data(node, connection, inputs)
        is_news = record is None or why_restated(record, replace(result, edges=self.edges(index))) is not None
        return Decision("record" if is_news else "none", inputs, result.outputs, result, declared=inputs)

    async def _plan_recorded(
        self, index: int, node: Placed, connection: Connection, record: Record, inputs: Values, is_replayed: bool
    ) -> Decision:
        decider, scope = self._decider, self._blueprint.scope
        edges = self.edges(index)
        # Those that are recorded then serve in their place, which a large plan need not hold twice.
        same = record.inputs if identical(inputs, record.inputs) else inputs
        is_dirty = scope.refresh or record.dirty is not None
        upset_by = None
        if edges != record.edges:
            has_lost = has_lost_dependency(self._ledger, record)
            is_dirty = is_dirty or has_lost
            upset_by = self._replaced_dependency(index, set(record.edges), has_lost)
        forced = f"{spelled('replace=')} names it" if scope.replace and within(node.urn, scope.replace) else None
        if is_dirty or forced or record.tainted or not decider.is_as_recorded(node, connection, record, same):
            try:
                decision = await decider.change(
                    node, connection, record, inputs, read=is_dirty, forced=forced, can_ask=not is_replayed
                )
            except UnsafeChangeError as refusal:
                self._blueprint.refusals.append(Refusal(node.urn, str(refusal)))
                return Decision("none", record.inputs, record.outputs, record)
        else:
            if record.provider.scope:
                self._checks.unasked.append((connection, record))
            kept = without_ignored(node, record.inputs, same) if node.ignored else same
            decision = Decision("record", kept, record.outputs, record, record.inputs, (), same)
        if not connection.is_known and record.provider.scope and decision.verdict != "replace":
            self._blueprint.warnings.append(
                f"{self._graph.label(index)} lives in {quoted(record.provider.scope)}, and its provider's config is "
                "about to change. If that changes the scope, its step fails: "
                f"name it in {spelled('replace=')} to have it moved."
            )
        if is_replayed:
            decision.declared = None
            decision.outputs = with_secret_outputs(node, decision.inputs)
        if decision.verdict != "record":
            return decision
        assert decision.prior is not None
        if upset_by is not None or not connection.is_known:
            cause = "its provider's config" if upset_by is None else self._graph.label(upset_by)
            return decider.second_look(node, decision, cause)
        if decision.prior is record and edges == record.edges and decider.is_stated(node, connection, decision):
            decision.verdict = "none"
            return decision
        restated = decider.restated(node, connection, decision.prior, decision.inputs, edges)
        reasons = why_restated(record, restated)
        decision.verdict, decision.reasons = ("none", ()) if reasons is None else ("record", reasons)
        if not is_replayed:
            decision.outputs = restated.outputs
        return decision

    def _replaced_dependency(self, index: int, used: set[str], has_lost: bool) -> int | None:
        """A resource that this one has `used`, and that gets a new object in this plan."""
        for need in self._graph.needs[index]:
            decision = self._blueprint.decisions[need]
            if decision and (decision.verdict in REPLACING or decision.verdict == "create"):
                old = self._ledger.current.get(self._graph.nodes[need].urn)
                if old.instance in used if old else has_lost:
                    return need
        return None

    async def _plan_outputs(self) -> None:
        blueprint, pace = self._blueprint, Pace()
        for number, output in enumerate(self._graph.outputs):
            await pace.keep()
            if blueprint.publishes(number):
                new = await output_value(self.evaluator, blueprint, output)
                if not is_published(self._ledger, output, new) or has_unknown(new.value):
                    blueprint.publishing[number] = new.value
                    if has_secret(new.value):
                        blueprint.stores_secret = blueprint.stores_secret or urns.of_stack(
                            self._ledger.app, output.stack
                        )


def has_lost_dependency(ledger: Ledger, record: Record) -> bool:
    """Whether something that it used was replaced, which in the cloud may have changed or removed it too."""
    return any(not ledger.is_current(edge) and not edge.startswith(BARRIER_PREFIX) for edge in record.edges)


async def output_value(evaluator: Evaluator, blueprint: Blueprint, output: StackOutputNode) -> StackValue:
    subject = f"Stack {quoted(output.stack)}"
    try:
        value = await evaluator.storable(output.value)
    except EvaluationError as error:
        failure = error.about(f"{subject}, output {quoted(output.name)}")
    except BadValue as error:
        error.path = (output.name, *error.path)
        failure = DeclarationError(error.explain(subject, "output"))
    else:
        return StackValue(value, tuple(blueprint.graph.nodes[need].urn for need in output.needs))
    raise failure


def is_published(ledger: Ledger, output: StackOutputNode, new: StackValue) -> bool:
    old = ledger.outputs.get((output.stack, output.name))
    return old is not None and old.uses == new.uses and identical(old.value, new.value)
