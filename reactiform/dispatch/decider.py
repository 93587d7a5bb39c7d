"""Deciding about one resource, with its provider's help. Planning and applying both decide through this."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from reactiform.contracts.provider import Planned, PlanRequest, Traits, ValidateRequest
from reactiform.dispatch.connections import Connection, Connections, provider_name
from reactiform.dsl.evaluator import Evaluator, FieldError
from reactiform.dsl.options import Options
from reactiform.dsl.placement import Placed
from reactiform.dsl.schema import Schema
from reactiform.plan.attributes import Answer, after_create, after_read, marked, marked_by
from reactiform.plan.blueprint import NEW_INSTANCE
from reactiform.plan.diff import (
    Decision,
    Verdict,
    expected_outputs,
    ignored_inputs,
    inputs_as_found,
    judge,
    policy_of,
    side_effects,
    without_ignored,
)
from reactiform.plan.withheld import Withheld
from reactiform.state.records import Policy, Record
from reactiform.values import urns
from reactiform.values.compare import differs, identical
from reactiform.values.errors import DeclarationError, ResourceError, ResourceNotFound, UnsafeChangeError
from reactiform.values.intake import BadValue, Intake, without_none
from reactiform.values.marks import UNKNOWN, Secret, Values, has_secret, has_unknown
from reactiform.values.text import quoted
from reactiform.values.wording import spelled

_NO_SAY = Planned()


class Decider:
    """`observed` holds what reads gave, by URN: one that is there already is not made again."""

    def __init__(self, connections: Connections, evaluator: Evaluator, observed: dict[str, Answer | None]) -> None:
        self._connections = connections
        self._calls = connections.calls
        self._evaluator = evaluator
        self._observed = observed
        self._policies: dict[tuple[Options, Schema], Policy] = {}
        self.by_provider: dict[str, Connection] = {}
        self.withheld: dict[str, Withheld] = {}
        """By URN, what `resolve` has left out of the inputs."""
        self.with_secrets: set[str] = set()
        """The URNs for which `resolve` has met a secret, in the inputs or in the provider's config."""

    async def resolve(self, node: Placed) -> tuple[Values, Connection]:
        """A node's inputs and its provider, given all that it needs."""
        connection = self.by_provider.get(node.provider) or await self._connect(node)
        declaration = node.declaration
        inputs = declaration._inputs
        if declaration._holes:
            failure = None
            try:
                inputs = await self._evaluator.fields(inputs, declaration._holes, declaration._open)
            except FieldError as error:
                failure = error.about(_label(node), urn=node.urn, type=declaration._schema.type)
            if failure:
                raise failure  # Out here, so that the original is not even its context.
            if not self._evaluator.was_simple:
                self._check_filled(node, inputs)
        if declaration._has_secret or connection.has_secret:
            self.with_secrets.add(node.urn)
        if (patterns := declaration._schema.write_only) and (withheld := Withheld(patterns, inputs)):
            self.withheld[node.urn] = withheld
            self._calls.withhold(node.urn, withheld)
            inputs = withheld.left_out_of(inputs)
        elif patterns:
            self._calls.withheld.pop(node.urn, None)  # What the plan did not know has turned out to hold none.
        return inputs, connection

    async def _connect(self, node: Placed) -> Connection:
        connection = await self._connections.declared(provider_name(node), self._evaluator)
        await connection.identify(node.urn, node.declaration._schema.type)
        self.by_provider[node.provider] = connection
        return connection

    def _check_filled(self, node: Placed, inputs: Values) -> None:
        for field in node.declaration._schema.required:
            if field not in inputs:
                raise DeclarationError(f"{_label(node)}, field {field}: is required, but its Future gave None.")
        if has_secret(inputs):
            self.with_secrets.add(node.urn)

    def _sent(self, node: Placed, inputs: Values) -> Values:
        return self.withheld[node.urn].added_to(inputs) if node.urn in self.withheld else inputs

    def wanted(
        self, node: Placed, connection: Connection, inputs: Values, instance: str, edges: tuple[str, ...]
    ) -> Record:
        """The record that the declaration asks for, still without outputs."""
        schema, settings, policy = node.declaration._schema, connection.settings, self._policy(node)
        identity, secret = schema.identity, node.declaration._secret_fields(inputs)
        return Record(
            node.urn, instance, schema.type, settings, inputs, {}, edges, policy, identity, secret, None, schema.kind
        )

    def _policy(self, node: Placed) -> Policy:
        key = (node.options, node.declaration._schema)
        return self._policies.get(key) or self._policies.setdefault(key, policy_of(node))

    def restated(
        self, node: Placed, connection: Connection, prior: Record, inputs: Values, edges: tuple[str, ...]
    ) -> Record:
        """The record of an object that needs no call, as today's declaration describes it."""
        wanted = self.wanted(node, connection, inputs, prior.instance, edges)
        settings = wanted.provider
        if settings.scope is None and prior.provider.scope is not None:
            settings = replace(settings, scope=prior.provider.scope)
        outputs = marked(prior.outputs, inputs, settings.config, wanted.secret, prior)
        return replace(wanted, provider=settings, outputs=outputs, private=prior.private)

    def is_stated(self, node: Placed, connection: Connection, decision: Decision) -> bool:
        """Whether `restated` would surely give the prior record again, edges aside. Most records are such."""
        record, schema = decision.prior, node.declaration._schema
        assert record is not None
        was, now = record.provider, connection.settings
        return (
            not (record.dirty or schema.secret_outputs or was.config or now.config)
            and (was.name, was.version) == (now.name, now.version)
            and now.scope in (None, was.scope)
            and record.options == self._policy(node)
            and record.identity == schema.identity
            and record.secret == node.declaration._secret_fields(decision.inputs)
            and (record.inputs is decision.inputs or identical(record.inputs, decision.inputs))
        )

    def second_look(self, node: Placed, decision: Decision, cause: str) -> Decision:
        """Turn "no change" into an update that the apply decides about again, once `cause` has changed."""
        record, before = decision.prior, decision.inputs
        assert record is not None
        outputs = self._expected(node, "update", record, before, before, None)
        reasons = (
            f"{cause} changes under it, so it is checked then: updated if it differs, and created if it is gone",
        )
        return Decision("update", before, outputs, record, decision.prior_inputs, reasons)

    def is_as_recorded(self, node: Placed, connection: Connection, record: Record, inputs: Values) -> bool:
        """Whether nothing that a provider would see has changed."""
        was, now = record.provider, connection.settings
        if was.name != now.name or was.version != now.version:
            return False
        if (was.config or now.config) and not identical(was.config, now.config) and differs(was.config, now.config):
            return False
        if inputs is record.inputs or identical(inputs, record.inputs):
            return True
        return not differs(record.inputs, without_ignored(node, record.inputs, inputs))

    async def _observe(self, connection: Connection, record: Record, import_id: str | None = None) -> Answer | None:
        if record.urn not in self._observed:
            self._observed[record.urn] = await connection.read(record, import_id)
        return self._observed[record.urn]

    async def read_data(self, node: Placed, connection: Connection, inputs: Values) -> Record:
        """A data source's record, still without its instance and edges."""
        await connection.prepare(node.urn, node.declaration._schema.type, is_data=True)
        wanted = self.wanted(node, connection, inputs, NEW_INSTANCE, ())
        answer = self._observed.get(node.urn)
        if answer is None:
            answer = await connection.data(replace(wanted, inputs=self._sent(node, inputs)))
            if node.urn in self.withheld:
                answer = self.withheld[node.urn].kept_from(answer)
            self._observed[node.urn] = answer
        return replace(after_create(wanted, answer), private=None)

    async def later_read(self, node: Placed, connection: Connection, inputs: Values, cause: str) -> Decision:
        """A data source that is read during the apply, once `cause` has changed."""
        await connection.prepare(node.urn, node.declaration._schema.type, is_data=True)
        await self.validate(node, connection, inputs)
        reasons = (f"it depends on {cause}, which changes",)
        return Decision("read", inputs, with_secret_outputs(node, inputs), reasons=reasons)

    async def create(self, node: Placed, connection: Connection, inputs: Values) -> Decision:
        schema = node.declaration._schema
        if schema.type not in connection.traits:
            await connection.prepare(node.urn, schema.type)
        decision = Decision("create", inputs, inputs)
        if not connection.is_known:
            await self.validate(node, connection, inputs)
        elif connection.has_say:
            planned = await self._ask(node, connection, inputs, None, None, inputs)
            decision.planned = planned.private
            decision.outputs = self._planned_outputs(node, planned, inputs)
            decision.declared = None if has_unknown(self._sent(node, inputs)) else inputs
        elif not node.declaration._holes:
            # With holes, deciding again costs less than comparing.
            decision.declared = inputs
        if schema.secret_outputs:
            decision.outputs = with_secret_outputs(node, decision.outputs)
        return decision

    async def change(
        self,
        node: Placed,
        connection: Connection,
        record: Record,
        inputs: Values,
        *,
        read: bool,
        forced: str | None = None,
        can_ask: bool = True,
    ) -> Decision:
        """Decide about an object that is recorded. `forced` is a reason to replace it whatever its inputs are."""
        traits = connection.traits.get(record.type) or await connection.prepare(node.urn, record.type)
        can_ask = can_ask and connection.is_known
        was, now = record.provider, connection.settings
        if record.tainted:
            forced = "it is tainted: its create did not finish"
        elif was.name != now.name and (was.scope is None or was.scope != now.scope):
            forced = forced or f"its provider changes from {quoted(was.name)} to {quoted(now.name)}"
        if forced:
            return await self._replacement(node, connection, record, record.inputs, inputs, (forced,))
        connection.check_scope(record)
        # Another version of the provider may lay the attributes out differently.
        if (read or node.ignored or was.version != now.version) and can_ask and traits.readable:
            record = replace(record, secret=node.declaration._secret_fields(record.inputs))
            answer = await self._observe(connection, record)
            if answer is None and record.dirty == "imported":
                # Such a record has no scope yet, so another account or region looks just like this.
                raise UnsafeChangeError(
                    f"{_label(node)} was imported, but its provider does not find it. Check the provider's settings. "
                    f"If the object is really gone, {spelled('forget()')} it, and the next deploy makes a new one.",
                    urns=[node.urn],
                )
            if answer is None:
                decision = await self.create(node, connection, inputs)
                decision.reasons = ("it no longer exists",)
                return decision
            record = after_read(record, answer)
        return await self._compare(node, connection, record, inputs, traits, can_ask)

    async def _compare(
        self, node: Placed, connection: Connection, record: Record, inputs: Values, traits: Traits, can_ask: bool
    ) -> Decision:
        before = inputs_as_found(node, record, inputs)
        after = without_ignored(node, before, inputs)
        planned: Planned | None = _NO_SAY
        if connection.has_say:
            planned = await self._ask(node, connection, after, record, before, inputs) if can_ask else None
        if not can_ask:
            await self.validate(node, connection, inputs)
        verdict, reasons = judge(node, record, before, after, traits, planned)
        if verdict == "replace":
            return await self._replacement(node, connection, record, before, inputs, reasons)
        outputs = record.outputs
        if verdict != "record":
            outputs = self._expected(node, verdict, record, before, after, planned if verdict == "update" else None)
        if verdict == "update" and planned and planned.outputs:
            before, also = side_effects(node, record, before, after, outputs)
            reasons += also
        is_final = can_ask and not has_unknown(self._sent(node, inputs))
        return Decision(
            verdict, after, outputs, record, before, reasons, inputs if is_final else None, planned and planned.private
        )

    async def _replacement(
        self, node: Placed, connection: Connection, record: Record, before: Values, inputs: Values, why: tuple[str, ...]
    ) -> Decision:
        decision = await self.create(node, connection, inputs)
        if decision.outputs is inputs or not connection.has_say:
            decision.outputs = self._expected(node, "replace", record, before, inputs, None)
        decision.verdict, decision.prior, decision.prior_inputs, decision.reasons = "replace", record, before, why
        return decision

    def _expected(
        self, node: Placed, verdict: Verdict, record: Record, before: Values, after: Values, planned: Planned | None
    ) -> Values:
        outputs = self._planned_outputs(node, planned, expected_outputs(node, verdict, record, before, after))
        return marked(with_secret_outputs(node, outputs), after, {}, (), record if verdict == "update" else None)

    async def adoption(self, node: Placed, connection: Connection, inputs: Values, import_id: str) -> Decision:
        """Read an object that the state does not know, and decide what it then needs."""
        schema = node.declaration._schema
        traits = await connection.prepare(node.urn, schema.type)
        if not traits.readable:
            raise DeclarationError(f"{_label(node)}, option import_id: its provider cannot read this type.")
        if not connection.is_known:
            await self.validate(node, connection, inputs)
            reasons = ("it is read once its provider's config is known",)
            return Decision("update", inputs, with_secret_outputs(node, {}), reasons=reasons, importing=True)
        known = {name: value for name, value in inputs.items() if not has_unknown(value)}
        wanted = self.wanted(node, connection, known, NEW_INSTANCE, ())
        wanted = replace(wanted, secret=node.declaration._secret_fields(inputs))
        answer = await self._observe(connection, wanted, import_id)
        if answer is None:
            raise ResourceNotFound(
                f"{_label(node)}, option import_id: there is no object {self._calls.masked(quoted(import_id))}. "
                "Correct the id, or drop the option to have a new one created.",
                urn=node.urn,
                type=schema.type,
                operation="import",
            )
        outputs = marked(without_none(answer.outputs), inputs, connection.config, wanted.secret, None)
        found = {name: outputs[name] for name in (*inputs, *ignored_inputs(node)) if name in outputs}
        record = replace(wanted, inputs=found, outputs=outputs, private=answer.private)
        decision = await self._compare(node, connection, record, inputs, traits, True)
        decision.importing = True
        # For some types the id is the secret itself.
        fate = ", and is then updated" if decision.verdict == "update" else ""
        decision.reasons = (f"it exists as {self._calls.masked(quoted(import_id))}{fate}", *decision.reasons)
        return decision

    async def validate(self, node: Placed, connection: Connection, inputs: Values) -> None:
        """For what cannot be planned or read yet, so that a mistake in it is still refused before any change."""
        calls, schema = self._calls, node.declaration._schema
        token = next(self._connections.ids)

        def build() -> ValidateRequest:
            return ValidateRequest(
                urn=node.urn,
                type=schema.type,
                inputs=calls.plain(self._sent(node, inputs)),
                token=token,
                config=connection.plain_config(),
                is_data=schema.kind == "data",
            )

        await calls.make("plan", connection.provider.validate, build, node.options.timeout)

    async def _ask(
        self,
        node: Placed,
        connection: Connection,
        inputs: Values,
        record: Record | None,
        before: Values | None,
        declared: Values,
    ) -> Planned:
        calls = self._calls
        token = next(self._connections.ids)

        def build() -> PlanRequest:
            return PlanRequest(
                urn=node.urn,
                type=node.declaration._schema.type,
                inputs=calls.plain(self._sent(node, inputs)),
                token=token,
                config=connection.plain_config(),
                prior=calls.plain(record.outputs) if record else None,
                prior_inputs=None if before is None else calls.plain(before),
                private=calls.plain(record.private) if record else None,
                declared=None if declared is inputs else calls.plain(self._sent(node, declared)),
            )

        planned = await calls.make("plan", connection.provider.plan, build, node.options.timeout)
        if not isinstance(planned, Planned):
            raise _bad_plan(
                node, f"{_label(node)}: its provider's plan gave a {type(planned).__name__}, not a Planned."
            )
        if planned.warnings:
            calls.warn_of(planned, node.urn, node.declaration._secret_fields(inputs), record)
        return planned

    def _planned_outputs(self, node: Placed, planned: Planned | None, default: Values) -> Values:
        if planned is None or not isinstance(planned.outputs, Mapping):
            return default
        try:
            outputs = Intake(unknowns=True).fields(planned.outputs)
        except BadValue as error:
            raise _bad_plan(node, error.explain(f"{_label(node)}: its provider's plan", "attribute")) from None
        if node.urn in self.withheld:
            outputs = self.withheld[node.urn].kept_from(Answer(outputs)).outputs
        if (connection := self.by_provider[node.provider]).has_secret:
            made_up = {name: value for name, value in outputs.items() if name not in default}
            outputs = outputs | marked_by(Answer(made_up), connection.config).outputs
        return marked(default | outputs, default, {}, node.declaration._secret_fields(default), None)


def with_secret_outputs(node: Placed, outputs: Values) -> Values:
    return dict.fromkeys(node.declaration._schema.secret_outputs, Secret(UNKNOWN)) | outputs


def refuse_replacing_import(node: Placed, decision: Decision) -> UnsafeChangeError:
    return UnsafeChangeError(
        f"{_label(node)} would have to be replaced as soon as it is imported: {'; '.join(decision.reasons)}. "
        "Make the declaration match the object, or list the field in ignore_changes.",
        urns=[node.urn],
    )


def _bad_plan(node: Placed, message: str) -> ResourceError:
    return ResourceError(message, urn=node.urn, type=node.declaration._schema.type, operation="plan")


def _label(node: Placed) -> str:
    return urns.label(node.urn, type(node.member).__name__)
