"""Making a plan: every resource is decided as soon as all that it needs has been.

A pass over the graph may learn the items of a `ForEach`. The next pass then plans its members, and what waited for
them. What still waits after the last pass is deferred.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import attrs

from reactiform.dispatch import tracing
from reactiform.dispatch.connections import Connections
from reactiform.dispatch.decider import Decider, is_published
from reactiform.dispatch.dispatcher import Dispatcher
from reactiform.dispatch.provider_checks import ProviderChecks
from reactiform.dispatch.reader import Reader
from reactiform.dispatch.retyping import retyped
from reactiform.dsl.declaration import Lifecycle
from reactiform.dsl.evaluator import Memory
from reactiform.dsl.expanding import Expander, as_recorded, pass_gate
from reactiform.dsl.graph import Graph
from reactiform.dsl.options import ImportId
from reactiform.plan.baseline import Baseline, baseline_of
from reactiform.plan.decide import NEW_INSTANCE, Decision, Situation, decide
from reactiform.plan.deferring import with_deferred
from reactiform.plan.deletions import find_deletions, stale_outputs
from reactiform.plan.diff import CALLING, MAKING, REPLACING
from reactiform.plan.edges import RecordedEdges
from reactiform.plan.guards import reviewed
from reactiform.plan.moves import type_moves
from reactiform.plan.objects import Refusal, is_loss, loss_refusal
from reactiform.plan.result import PlanResult
from reactiform.plan.selection import Scope, within
from reactiform.secrecy.masking import secrets_in
from reactiform.state.ledger import BUNDLE_PREFIX, Ledger, barrier_id, has_bundle
from reactiform.state.records import Record, with_guards
from reactiform.storage.store import Store
from reactiform.system.pacing import Pace, aside
from reactiform.values import urns
from reactiform.values.errors import DeferredError, NotDeployedError, reason_of
from reactiform.values.graphs import reachable
from reactiform.values.marks import has_secret, has_unknown
from reactiform.values.text import quoted
from reactiform.values.wording import spelled

_NOTHING = Decision(None, {}, {})


class Planner:
    """`imports` gives import ids by URN, in place of those in the program.

    `settled` are the numbers of the resources and data sources that an earlier round of this run has deployed.
    """

    def __init__(
        self,
        connections: Connections,
        decider: Decider,
        concurrency: int,
        imports: Mapping[str, ImportId] = {},
        settled: Set[int] = frozenset(),
    ) -> None:
        self._connections, self._decider, self._concurrency = connections, decider, concurrency
        self._imports, self._settled = imports, settled
        self.instances: list[str] = []
        self._decisions: list[Decision | None] = []
        self._is_changing = bytearray()
        self._declared = 0
        self._retyped: dict[str, Record] = {}
        self._expander = Expander(decider.evaluator)
        decider.evaluator.is_planning = True
        self._held_back: dict[int, str] = {}
        """The nodes that their providers have deferred, with the reasons."""
        self._secrets = connections.calls.secrets.values
        self._stores_secret: str | None = None
        self._refusals: list[Refusal] = []
        self._warnings: list[str] = []

    def _begin_pass(self, recorded: Ledger, program: Graph, scope: Scope) -> None:
        self._baseline = baseline = baseline_of(recorded, program, scope, self._retyped)
        self._graph, self._ledger = baseline.graph, baseline.ledger
        self._reader.ledger, self._reader.includes = baseline.ledger, baseline.includes
        self._decider.evaluator.arguments_of = self._graph.arguments_of
        # Only the resources and data sources keep their numbers.
        kept, new = self._declared, len(self._graph.nodes) - self._declared
        self.instances[kept:], self._decisions[kept:] = [NEW_INSTANCE] * new, [None] * new
        self._is_changing[kept:], self._declared = bytes(new), self._graph.declared
        is_whole = not (kept or self._graph.open or self._settled) and all(baseline.selected)
        self._refresh = scope.refresh
        self._decided_below = self._declared if is_whole else 0
        """The nodes below this number are all decided in this pass, unless a provider defers one."""
        self._unavailable: set[int] = set()
        self._losses: dict[str, bool] = {}
        self._alike: dict[tuple[tuple[str, ...], tuple[str, ...]], bool] = {}
        self._waiting: dict[int, int] = {}
        """From each node that has no value in this pass, to the one that is the cause."""

    async def _decide_all(self, recorded: Ledger, program: Graph, scope: Scope) -> Baseline:
        advice = f"\nTo plan from the state alone, pass {spelled('refresh=False')}." * scope.refresh
        self._reader = self._decider.reader = Reader(self._connections, recorded, scope.includes, advice)
        while True:
            size = max(len(program.nodes), len(recorded.objects))
            if not scope.destroy:
                program = await aside(size, self._connections.link, program)
                for old, node in await aside(size, type_moves, program, recorded, scope):
                    if old.instance not in self._retyped:
                        self._retyped[old.instance] = await retyped(old, node, program, recorded, self._connections)
            await aside(size, self._begin_pass, recorded, program, scope)
            graph = self._graph
            # Most of these steps never suspend, and none has a commit to share, so few workers need stand by.
            await Dispatcher(
                graph.needed_by, self._plan, graph.label, self._concurrency, wave=4, rank=graph.rank, needs=graph.needs
            ).run_to_success()
            if (program := await self._expander.expanded(graph)) is graph:
                break
        if not self._waiting:
            return self._baseline
        baseline = await aside(size, with_deferred, self._baseline, self._waiting, self._held_back, self._is_changing)
        if not scope.replace:
            return baseline
        # Members that it names may go before they are built anew, and their guards must have a say.
        memory = self._decider.evaluator.memory
        return attrs.evolve(baseline, built=await as_recorded(graph, recorded, Memory(memory.stack_output, memory)))

    async def run(self, recorded: Ledger, program: Graph, scope: Scope, store: Store) -> PlanResult:
        calls, concurrency = self._connections.calls, self._concurrency
        with tracing.planning(recorded.app):
            self._baseline = baseline = await self._decide_all(recorded, program, scope)
            deletions, stale_data = await aside(baseline.size, find_deletions, baseline, self._decisions)
            checks = ProviderChecks(
                baseline, self._decisions, self._connections, self._decider.by_provider, self._reader
            )
            await checks.check_scopes(deletions)
            await checks.look_at(deletions, concurrency)
            self._refusals += [*checks.refusals, *await self._reader.misplaced(baseline.replays)]
            publishing = await self._plan_outputs()
            plan = PlanResult(
                **attrs.asdict(baseline, recurse=False),
                decisions=tuple(self._decisions),
                deletions=deletions,
                edges=RecordedEdges(baseline, deletions),
                stale_data=stale_data,
                publishing=publishing,
                unpublishing=await aside(baseline.size, stale_outputs, baseline, deletions),
                observed=self._decider.observed,
                providers={name: it.facts.settings for name, it in self._decider.by_provider.items()},
                traits=dict(self._connections.traits),
                write_only={urn: given.patterns for urn, given in calls.screen.write_only.items() if given},
                stores_secret=self._stores_secret,
                needs_saving=store.needs_saving,
                warnings=[*store.plan_warnings(), *self._warnings, *checks.warnings, *calls.warnings],
                refusals=[*self._refusals, *store.plan_refusals()],
            )
            plan = await aside(baseline.size, reviewed, plan, store.check.allows_secrets)
            return await self._decider.policies.reviewed(plan, concurrency) if self._decider.policies else plan

    def edges(self, index: int) -> tuple[str, ...]:
        return tuple(map(self.instances.__getitem__, self._graph.needs[index]))

    async def _plan(self, index: int) -> None:
        if (index >= self._decided_below or self._held_back) and not await self._is_to_decide(index):
            return
        node, decider, refresh = self._graph.nodes[index], self._decider, self._refresh
        record = self._ledger.current.get(node.urn)
        try:
            it = decider.at_once(node, record, refresh) or await decider.situation(node, record, refresh)
            if record is None and node.schema.kind == "resource":
                it.import_id = self._imports.get(node.urn) if self._imports else node.options.import_id
            else:
                self._add_recorded(index, it, record)
            if node.declaration._lifecycle:
                await self._add_lifecycle(it, node.declaration._lifecycle)
            if not isinstance(decision := decide(it), Decision):
                decision = await decider.answer(it, decision)
        except DeferredError as error:
            self._held_back[index], self._waiting[index] = reason_of(error).split("\n")[0], index
            return
        self._decisions[index] = decision
        decider.attributes[node.owner] = decision.outputs
        if decision.action in CALLING or it.is_resumed:
            self._is_changing[index] = True
            decider.evaluator.open_ended.add(node.owner)
            if decision.prior:
                decider.evaluator.memory.changed[node.owner] = decision.prior.outputs
        if decision.refusal:
            self._refusals.append(Refusal(node.urn, decision.refusal))
        if record is not None:
            self._note_recorded(index, it, record, decision)
        if decision.action and (self._secrets or decision.outputs is not it.inputs):
            found = secrets_in(decision.inputs, decision.outputs, it.provider.settings.config)
            self._secrets += found
            self._stores_secret = self._stores_secret or (node.urn if found else None)

    async def _is_to_decide(self, index: int) -> bool:
        """False once a barrier is planned, or a resource that waits, is decided already or is left out."""
        graph, node = self._graph, self._graph.nodes[index]
        if self._decisions[index] is not None or ((graph.open or self._held_back) and self._waits(index)):
            return False
        if index in graph.items and self._unavailable.isdisjoint(graph.needs[index]):
            await self._expander.look_at(graph, index)
        elif index in graph.gates:
            if not await self._pass(index):
                return False
        elif not self._baseline.selected[index] or index in self._settled:
            if (record := self._ledger.current.get(node.urn)) is None or record.tainted:
                self._unavailable.add(index)
            else:
                self._decider.attributes[node.owner], self.instances[index] = record.outputs, record.instance
            return False
        if self._unavailable and not self._unavailable.isdisjoint(graph.needs[index]):
            if index in graph.bundles:
                self._unavailable.add(index)
                return False
            need = next(graph.direct_needs(index, self._unavailable.__contains__))
            raise NotDeployedError(
                f"{graph.label(index)} needs {graph.label(need)}, which is not deployed and is outside "
                f"{spelled('stacks=')} or {spelled('targets=')}. Include it, or deploy it first."
            )
        if index < graph.declared:
            return True
        # A barrier is stored with the first record that has an edge to it.
        self.instances[index] = barrier_id(self.edges(index), index in graph.bundles)
        self._decisions[index] = _NOTHING
        self._is_changing[index] = any(map(self._is_changing.__getitem__, graph.needs[index]))
        return False

    def _note_recorded(self, index: int, it: Situation, record: Record, decision: Decision) -> None:
        if decision.action not in MAKING:
            self.instances[index] = record.instance
        if decision.action == "update" and record.provider.config:
            self._refusals += self._lost_with_its_cluster(it, record)
        if not it.provider.is_known and record.provider.scope and decision.action != "replace" and decision.prior:
            self._warnings.append(
                f"{self._graph.label(index)} lives in {quoted(record.provider.scope)}, and its provider's config is "
                f"about to change. If that changes the scope, its step fails: name it in {spelled('replace=')} to have "
                "it moved."
            )

    async def _pass(self, index: int) -> bool:
        """False for a gate behind what is not deployed, and is outside the targets."""
        graph, evaluator = self._graph, self._decider.evaluator
        if not self._unavailable.isdisjoint(graph.needs[index]):
            self._unavailable.add(index)
            return False
        if any(self._is_changing[need] for need in graph.needs[index] if need not in graph.items):
            evaluator.open_ended.add(graph.gates[index])
        if self._baseline.selected[index] and (warnings := await pass_gate(graph, index, evaluator)):
            self._connections.calls.warn(graph.label(index), None, warnings)
        return True

    async def _add_lifecycle(self, it: Situation, lifecycle: Lifecycle) -> None:
        if it.node.schema.kind != "data":
            if it.record and lifecycle.triggers is not None:
                it.forced = it.forced or await self._decider.triggered(it.node, lifecycle)
                if it.record.dirty == "triggered":
                    it.forced = (
                        it.forced or "its replace_triggered_by names something that changed while it was deferred"
                    )
        elif has_unknown(it.inputs) or not it.provider.is_known:
            it.waits_for = it.waits_for or "the time or chance"
        elif it.waits_for and lifecycle.reads_early:
            cause = next(filter(self._is_changing.__getitem__, self._graph.waited_for(it.node)), None)
            it.waits_for = None if cause is None else self._graph.label(cause)

    def _lost_with_its_cluster(self, it: Situation, record: Record) -> Iterator[Refusal]:
        """A guarded object may live in what its provider's config comes from, and no delete of its own would tell."""
        graph, connections = self._graph, self._connections
        if not is_loss(
            with_guards(record.options, it.policy), connections.traits[it.node.provider, record.type].remote
        ):
            return
        config, _ = connections.settings(self._decider.by_provider[it.node.provider].provider)
        read = (graph.number[field.owner] for field in config.fields(graph))
        for index in reachable(read, lambda it: graph.needs[it] if self._is_changing[it] else ()):
            decision, node = self._decisions[index], graph.nodes[index]
            goes = decision and decision.action in REPLACING and not node.policy.retain_on_delete
            if goes and connections.traits[node.provider, node.schema.type].destructive:
                yield loss_refusal(record.urn, graph.label(index))

    def _waits(self, index: int) -> bool:
        """A resource that is left out of the plan has its recorded value, whatever it needs."""
        graph = self._graph
        if index in graph.open or index in self._held_back:
            self._waiting[index] = index
        elif index >= graph.declared or (self._baseline.selected[index] and index not in self._settled):
            for need in self._waiting.keys() & graph.needs[index]:
                self._waiting[index] = min(self._waiting[need], self._waiting.get(index, len(graph.nodes)))
        return index in self._waiting

    def _add_recorded(self, index: int, it: Situation, record: Record | None) -> None:
        scope, graph, is_changing = self._baseline.scope, self._graph, self._is_changing.__getitem__
        it.edges, cause = self.edges(index), None
        if record is not None and it.edges != record.edges and self._means_the_same(index, it.edges, record.edges):
            it.edges = record.edges
        if record is not None and record.kind != "data":
            has_lost = it.edges != record.edges and self._ledger.has_lost_dependency(record, self._losses)
            it.must_read |= has_lost
            it.is_resumed = record.instance in self._baseline.replays
            if scope.replace and within(record.urn, scope.replace):
                it.forced = f"{spelled('replace=')} names it"
            if it.edges != record.edges:
                cause = self._replaced_among(it, graph.direct_needs(index, is_changing), record, has_lost)
        if record is None or record.kind == "data" or it.followed:
            cause = next(graph.direct_needs(index, is_changing), None)
        if cause is not None:
            it.waits_for = self._graph.label(cause)

    def _means_the_same(self, index: int, edges: tuple[str, ...], recorded: tuple[str, ...]) -> bool:
        """Whether the edges of a node differ from the recorded ones only in how they are bundled."""
        if not has_bundle(edges + recorded):
            return False
        if (edges, recorded) not in self._alike:
            was = {it for it in self._ledger.unbundled(recorded) if not it.startswith(BUNDLE_PREFIX)}
            self._alike[edges, recorded] = was == {self.instances[it] for it in self._graph.direct_needs(index)}
        return self._alike[edges, recorded]

    def _replaced_among(self, it: Situation, needs: Iterable[int], record: Record, has_lost: bool) -> int | None:
        """A resource whose object `record` uses, or used, and that gets a new object in this plan."""
        lifecycle, used = it.node.declaration._lifecycle, set[str]()
        for need in needs:
            if (decision := self._decisions[need]) and decision.action in MAKING:
                old = self._ledger.current.get((node := self._graph.nodes[need]).urn)
                attributes = old.outputs if old else decision.outputs
                if lifecycle and not lifecycle.may_go_with(it.inputs, node.schema.type, attributes):
                    continue
                if old and not used:
                    used.update(self._ledger.unbundled(record.edges))
                if old.instance in used if old else has_lost:
                    return need
        return None

    async def _plan_outputs(self) -> dict[int, Any]:
        publishing, pace = {}, Pace()
        for number, output in enumerate(self._graph.outputs):
            await pace.keep()
            if self._baseline.publishes(number):
                new = await self._decider.output(self._graph, output)
                if not is_published(self._ledger, output, new) or has_unknown(new.value):
                    publishing[number] = new.value
                    if has_secret(new.value):
                        self._stores_secret = self._stores_secret or urns.of_stack(self._ledger.app, output.stack)
        return publishing
