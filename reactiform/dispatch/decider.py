"""Deciding about one resource: resolving its inputs, and putting the questions of `decide` to its provider."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from reactiform.contracts.provider import DataRequest, Planned, PlanRequest, Traits, ValidateRequest
from reactiform.dispatch.calls import BadResult, storable
from reactiform.dispatch.connection import Connection
from reactiform.dispatch.connections import Connections
from reactiform.dispatch.policies import Policies
from reactiform.dispatch.reader import Reader
from reactiform.dsl.declaration import Declaration, Lifecycle
from reactiform.dsl.evaluator import EvaluationError, FieldError
from reactiform.dsl.futures import Field
from reactiform.dsl.graph import Graph, StackOutputNode
from reactiform.dsl.placement import Placed, label_of, provider_name
from reactiform.dsl.provided import ephemeral_parts, ephemeral_values, misuse
from reactiform.plan.attributes import without_write_only
from reactiform.plan.baseline import recorded_attributes
from reactiform.plan.decide import AskPlan, Deciding, Decision, Question, Situation
from reactiform.plan.diff import CALLING
from reactiform.plan.ignoring import ignored_inputs
from reactiform.secrecy.marking import Answer, WriteOnly, marked, with_secret_fields
from reactiform.secrecy.masking import secrets_in
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record, StackValue
from reactiform.values import urns
from reactiform.values.compare import identical
from reactiform.values.errors import DeclarationError
from reactiform.values.intake import BadValue, Intake
from reactiform.values.marks import Values, reveal
from reactiform.values.paths import format_path, parse_pattern, selects
from reactiform.values.text import quoted


class Decider:
    """For one pass over a graph. `observed` holds what reads gave, by URN: one that is there is not made again."""

    def __init__(self, connections: Connections, policies: Policies, observed: Mapping[str, Answer | None]) -> None:
        self.policies = policies
        self.reader: Reader | None = None
        """That of a plan."""
        self._connections = connections
        self._calls = connections.calls
        self.secrets = connections.calls.secrets
        self.attributes: dict[Declaration, Values] = {}
        """Of each resource that the pass has got past, for the inputs of those after it."""
        self.evaluator = connections.latest_pass = connections.evaluator(self.attributes)
        self.observed = dict(observed)
        self.by_provider: dict[str, Connection] = {}

    def use_recorded(self, graph: Graph, ledger: Ledger) -> None:
        """In place of a pass: each resource has its recorded attributes, and one without a record is unknown."""
        self.evaluator.arguments_of = graph.arguments_of
        self.attributes.update(recorded_attributes(graph, ledger))
        self.evaluator.open_ended |= {node.owner for node in graph.nodes if node.urn not in ledger.current}

    async def situation(self, node: Placed, record: Record | None = None, refresh: bool = True) -> Situation:
        """With the node's inputs and its provider. All that it needs must be in `attributes`."""
        connection = self.by_provider.get(node.provider) or await self._connect(node)
        declaration, failure = node.declaration, None
        if declaration._ephemerals:
            await self._check_ephemeral(node, connection)
        try:
            await self.evaluator.work_out(declaration._inputs, declaration._holes)
        except FieldError as error:
            failure = error.about(label_of(node), urn=node.urn, type=node.schema.type)
        if failure:
            raise failure  # Out here, so that the original is not even its context.
        it = self._resolved(node, connection, record)
        if (is_asked := connection.ordinary.get(type(declaration))) is None:
            is_asked = await self._add_type_rules(it, connection, refresh)
        return it if record is None else self._with_record(it, record, connection, refresh and is_asked)

    def at_once(self, node: Placed, record: Record | None, refresh: bool) -> Situation | None:
        """`situation`, where it has nothing to wait for. That is so for most, once one of their class has been by."""
        declaration, connection = node.declaration, self.by_provider.get(node.provider)
        if connection is None or (is_asked := connection.ordinary.get(type(declaration))) is None:
            return None
        for future in declaration._holes:
            if type(future) is not Field:
                return None
        if record is None:
            return self._resolved(node, connection, None)
        return self._with_record(self._resolved(node, connection, record), record, connection, refresh and is_asked)

    def _resolved(self, node: Placed, connection: Connection, record: Record | None) -> Situation:
        declaration, evaluator = node.declaration, self.evaluator
        inputs, may_hold_secret = declaration._inputs, declaration._has_secret or connection.has_secret
        if holes := declaration._holes:
            failure = None
            try:
                inputs = evaluator.filled(inputs, holes, declaration._open)
            except FieldError as error:
                failure = error.about(label_of(node), urn=node.urn, type=node.schema.type)
            if failure:
                raise failure
            if declaration._ephemerals:
                self._calls.screen.ephemeral.note_sent(node.urn, ephemeral_values(declaration._inputs, inputs))
            if not evaluator.was_simple:
                may_hold_secret = True
                for field in itertools.filterfalse(inputs.__contains__, node.schema.required):
                    raise DeclarationError(f"{label_of(node)}, field {field}: is required, but its Future gave None.")
        if may_hold_secret:
            self.secrets.values += secrets_in(inputs, connection.config)
            if defaults := declaration._defaults(inputs):
                inputs = defaults | inputs
        return Situation(node, inputs, node.policy, connection.facts, record)

    def _with_record(self, it: Situation, record: Record, connection: Connection, is_read: bool) -> Situation:
        it.must_read = is_read or record.dirty is not None
        if record.provider.name != it.node.provider:
            it.is_renamed = self._connections.takes_over(connection, record.provider)
        return it

    async def triggered(self, node: Placed, lifecycle: Lifecycle) -> str | None:
        try:
            reason: str | None = await self.evaluator.value(lifecycle.triggers)
        except EvaluationError as error:
            raise error.about(label_of(node), urn=node.urn, type=node.schema.type) from None
        return reason

    async def _connect(self, node: Placed) -> Connection:
        connection = await self._connections.declared(provider_name(node), self.evaluator, self.observed)
        await connection.identify(node.urn, node.schema.type)
        self.by_provider[node.provider] = connection
        return connection

    async def _check_ephemeral(self, node: Placed, connection: Connection) -> None:
        """Refuse an ephemeral value anywhere but in a write-only input, before it is opened."""
        schema = node.schema
        traits = Traits() if schema.kind == "data" else await connection.describe(node.urn, schema.type)
        patterns = (*schema.write_only, *map(parse_pattern, traits.write_only))
        for path, future in ephemeral_parts(node.declaration._inputs):
            if not any(len(it) <= len(path) and all(map(selects, it, path)) for it in patterns):
                raise DeclarationError(f"{label_of(node)}, field {format_path(path)}: {misuse(future)}")

    async def _add_type_rules(self, it: Situation, connection: Connection, refresh: bool) -> bool:
        """What the class and the provider say of the type. True if an unchanged resource of it is asked about."""
        node, declared, record = it.node, it.inputs, it.record
        kind, schema = type(node.declaration), node.schema
        if schema.write_only:
            self._withhold(it, WriteOnly(schema.write_only, declared))
        if followed := node.declaration._followed(declared):
            it.followed = tuple(name for name in followed if name not in ignored_inputs(node))
        is_trusted = not refresh and record and record.options == it.policy and identical(record.inputs, it.inputs)
        validates = connection.provider._validates(schema.type)
        # While applying, only a Future in its inputs or its provider's settings can have told more than the plan knew.
        is_new = self.evaluator.is_planning or node.declaration._holes or connection.config or connection.credentials
        if validates and is_new:
            await self._validate(it, connection)
        if schema.kind == "data" or (is_trusted and schema.type not in connection.described):
            return False
        traits = await connection.describe(node.urn, schema.type)
        is_asked = traits.readable or it.provider.plans
        if traits.write_only or traits.secret or traits.holds_data:
            self._apply_traits(it, traits, declared)
        elif not (schema.write_only or validates) and kind._followed is Declaration._followed:
            connection.ordinary[kind] = is_asked
        return is_asked

    def _apply_traits(self, it: Situation, traits: Traits, declared: Values) -> None:
        """Add what the provider knows of the type, and a class that was written by hand may not."""
        it.inputs = declared = with_secret_fields(declared, traits.secret)
        self.secrets.values += secrets_in(declared) if traits.secret else ()
        if patterns := dict.fromkeys((*it.node.schema.write_only, *map(parse_pattern, traits.write_only))):
            self._withhold(it, WriteOnly((*patterns,), declared))
        if traits.holds_data and it.node.options.holds_data is None and traits.holds_data(reveal(it.inputs)):
            it.policy = replace(it.policy, holds_data=True)

    def _withhold(self, it: Situation, given: WriteOnly) -> None:
        if secrets := given.secrets():
            self.secrets.values += secrets
            it.write_only, it.inputs = given, given.left_out_of(given.declared)
        self._calls.screen.write_only[it.node.urn] = it.write_only
        if it.write_only and (record := it.record) and len(record.write_only) < len(given.patterns):
            record = without_write_only(record, given.patterns)
            kept = self._calls.screen.screened(Answer(record.outputs, record.private), record)
            it.record = replace(record, outputs=kept.outputs, private=kept.private)

    async def answer(self, it: Situation, deciding: Deciding) -> Decision:
        """For what `decide` gives where it has questions."""
        answer = None
        while True:
            try:
                question = deciding.send(answer)
            except StopIteration as done:
                decision: Decision = done.value
                if decision.action in CALLING and it.node.declaration._ephemerals:
                    return replace(decision, final_for=None)  # The apply may have other values than were planned with.
                return decision
            answer = await self._ask(it, self.by_provider[it.node.provider], question)

    async def _ask(self, it: Situation, connection: Connection, question: Question) -> Any:
        urn, schema, provider = it.node.urn, it.node.schema, connection.provider
        if isinstance(question, AskPlan):
            return await self._plan(it, connection, question)
        if question == "prepare":
            await connection.prepare(urn, schema.type, is_data=schema.kind == "data")
            return connection.facts
        if question == "validate":
            if not provider._validates(schema.type):
                await self._validate(it, connection)
            return None
        if schema.kind == "data" and self.observed.get(urn) is None:
            result = await connection.call("read", provider.data, DataRequest, it.wanted(it.sent(it.inputs)), {})
            self.observed[urn] = found = self._calls.answer(result, "read", question.record)
            self._calls.results.check(provider, "data", question.record, it.inputs | found.outputs)
        elif self.reader and schema.kind == "resource" and not question.import_id:
            self.observed[urn] = await self.reader.read(connection, question.record, self.observed)
        elif urn not in self.observed:
            self.observed[urn] = await connection.read(*question)
        return self.observed[urn]

    async def _validate(self, it: Situation, connection: Connection) -> None:
        request = functools.partial(ValidateRequest, is_data=it.node.declaration._kind == "data")
        await connection.call("plan", connection.provider.validate, request, it.wanted(it.sent(it.inputs)), {})

    async def _plan(self, it: Situation, connection: Connection, question: AskPlan) -> Planned:
        (inputs, prior, before), calls = question, self._calls
        wanted = it.wanted(inputs)
        known: Values = {"prior": prior.outputs, "private": prior.private, "prior_inputs": before} if prior else {}
        known |= {"inputs": it.sent(inputs), "declared": None if inputs is it.inputs else it.sent(it.inputs)}
        earlier = it.shown.planned if it.shown and it.shown.action in CALLING else None
        ignored = tuple(ignored_inputs(it.node)) if it.node.ignored else ()
        request = functools.partial(PlanRequest, earlier=earlier, ignored=ignored)
        planned = await connection.call("plan", connection.provider.plan, request, wanted, known)
        if not isinstance(planned, Planned):
            problem = f"{label_of(it.node)}: its provider's plan gave a {type(planned).__name__}, not a Planned."
            raise BadResult(problem, Answer({}), "plan", wanted)
        outputs = None
        if isinstance(planned.outputs, Mapping):
            try:
                outputs = calls.screen.screened(Answer(Intake(unknowns=True).fields(planned.outputs)), wanted).outputs
            except BadValue as error:
                problem = error.explain(f"{label_of(it.node)}: its provider's plan", "attribute")
                raise BadResult(problem, Answer({}), "plan", wanted) from None
        if planned.warnings:
            known = marked(outputs or {}, {}, {}, (), prior) | storable({"": planned.private})
            calls.secrets.values += secrets_in(known)
            calls.warn(urns.label(wanted.urn), wanted.urn, planned.warnings)
        return replace(planned, outputs=outputs)

    async def output(self, graph: Graph, output: StackOutputNode) -> StackValue:
        subject = f"Stack {quoted(output.stack)}"
        try:
            value = await self.evaluator.storable(output.value)
        except EvaluationError as error:
            failure = error.about(f"{subject}, output {quoted(output.name)}")
        except BadValue as error:
            error.path = (output.name, *error.path)
            failure = DeclarationError(error.explain(subject, "output"))
        else:
            return StackValue(value, tuple(graph.nodes[need].urn for need in output.needs if need < graph.declared))
        raise failure


def is_published(ledger: Ledger, output: StackOutputNode, new: StackValue) -> bool:
    old = ledger.outputs.get((output.stack, output.name))
    return old is not None and old.uses == new.uses and identical(old.value, new.value)
