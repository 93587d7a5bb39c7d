"""What happens to one resource. A plan calls `decide`, and an apply calls it again with more known.

It does no I/O. Where it needs a provider's word, it yields a `Question`, and is sent the answer.
"""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from reactiform.contracts.provider import Planned, Traits
from reactiform.dsl.options import ImportId
from reactiform.dsl.placement import Placed, label_of
from reactiform.plan import diff
from reactiform.plan.attributes import accepted_outputs, after_create, after_read
from reactiform.plan.diff import CALLING, MAKING, Action
from reactiform.plan.ignoring import ignored_inputs, pairing_refusal, without_ignored
from reactiform.plan.objects import is_loss
from reactiform.secrecy.marking import WriteOnly, marked
from reactiform.secrecy.masking import Secrets, secrets_in
from reactiform.state.records import Record, RecordedOptions, Settings, with_guards
from reactiform.values import urns
from reactiform.values.compare import differs, identical
from reactiform.values.errors import DeclarationError, ResourceNotFound
from reactiform.values.intake import without_none
from reactiform.values.marks import UNKNOWN, Secret, Values, has_unknown, is_set, mark_like
from reactiform.values.paths import Path, format_path
from reactiform.values.text import listing, printable, quoted
from reactiform.values.wording import spelled

NEW_INSTANCE = ""
"""Stands in a plan for the instance of an object that does not exist yet."""


class ProviderFacts(Struct, frozen=True):
    settings: Settings
    is_known: bool
    """False while its config rests on a value that is not known. Until then it can only be asked to validate."""
    plans: bool
    """Whether it plans its own changes."""
    traits: Mapping[str, Traits]
    """Of the resource types that it has been prepared for."""
    gives_whole_results: bool = False


class Situation(Struct, gc=False):
    """All that is known about one resource or data source."""

    node: Placed
    inputs: Values
    """Resolved as far as they can be, and without the write-only ones."""
    policy: RecordedOptions
    provider: ProviderFacts
    record: Record | None = None
    write_only: WriteOnly | None = None
    edges: tuple[str, ...] = ()
    import_id: ImportId | None = None
    must_read: bool = False
    forced: str | None = None
    """A reason to replace it whatever its inputs are."""
    waits_for: str | None = None
    """What changes under it in the apply, after which it must be looked at again."""
    is_resumed: bool = False
    """Its create is sent again first, so its attributes are not known yet."""
    is_renamed: bool = False
    """Its provider is the recorded one under another name."""
    shown: Decision | None = None
    """While applying, what the plan decided."""
    followed: tuple[str, ...] = ()
    """The inputs behind which something may have changed that only the provider can see, so that it is always asked."""

    def wanted(self, inputs: Values, instance: str = NEW_INSTANCE) -> Record:
        """The record that the declaration asks for, still without outputs."""
        node = self.node
        schema = node.schema
        record = Record(
            node.urn,
            instance,
            schema.type,
            self.provider.settings,
            inputs,
            {},
            self.edges,
            self.policy,
            schema.identity,
            node.declaration._secret_fields(inputs),
            None,
            schema.kind,
        )
        if self.write_only and schema.kind == "resource":
            return replace(record, write_only=tuple(map(format_path, self.write_only.patterns)))
        return replace(record, write_only=self.record.write_only) if self.record and self.record.write_only else record

    def restated(self, prior: Record, inputs: Values) -> Record:
        """The record of an object that needs no call, as today's declaration describes it."""
        wanted = self.wanted(inputs, prior.instance)
        settings = wanted.provider
        if settings.scope is None and prior.provider.scope is not None:
            settings = replace(settings, scope=prior.provider.scope)
        outputs = marked(prior.outputs, inputs, settings.config, wanted.secret, prior)
        drift = {name: mark_like(it, outputs.get(name)) for name, it in (self.left_open(prior) or {}).items()}
        return replace(wanted, provider=settings, outputs=outputs, private=prior.private, drift=drift or None)

    def left_open(self, found: Record) -> Values | None:
        """The drift in inputs that the program leaves to the provider, such as a rule that was added by hand.

        No deploy undoes it, so it stays drift until a refresh has accepted it.
        """
        if not (found.drift and (record := self.record)):
            return None
        names = self.node.schema.inputs - {*self.inputs, *record.inputs, *ignored_inputs(self.node)}
        accepted = accepted_outputs(record, found.drift)
        sides = ((name, accepted.get(name), found.outputs.get(name)) for name in found.drift if name in names)
        return {name: was for name, was, now in sides if differs(was, now) and (is_set(was) or is_set(now))} or None

    def sent(self, inputs: Values) -> Values:
        return self.write_only.added_to(inputs) if self.write_only else inputs


class Decision(Struct, frozen=True, gc=False):
    action: Action | None
    """`None` if there is nothing to do."""
    inputs: Values
    """As they would be sent and recorded. For an update, what is ignored is as it was found."""
    outputs: Values
    """The attributes afterwards. Where the action calls the provider, those not listed are unknown."""
    prior: Record | None = None
    """The object as it was last seen, which may be newer than its record."""
    prior_inputs: Values | None = None
    """The inputs that describe the object as it was last seen."""
    reasons: tuple[str, ...] = ()
    final_for: Values | None = None
    """The inputs as the program gave them, if the decision holds for exactly these and need not be made again."""
    is_firm: bool = False
    """It is a create that holds whatever its inputs turn out to be."""
    planned: Any = None
    """What the provider wants handed to the create or update."""
    forcing: tuple[Path, ...] = ()
    """The paths of the inputs whose change forces a replacement, or may."""
    importing: bool = False
    """The object is taken into the state before the action."""
    refusal: str | None = None
    only_learns: bool = False
    """The record changes by what a read has found, and by nothing in the program. That is no change to show."""


class Read(NamedTuple):
    """Gives the `Answer` about an object or of a data source, or `None` if the object is gone."""

    record: Record
    import_id: Any = None


class AskPlan(NamedTuple):
    """Gives the provider's `Planned` for getting to `inputs`, with its outputs screened for secrets."""

    inputs: Values
    record: Record | None = None
    before: Values | None = None


Question = Literal["prepare", "validate"] | Read | AskPlan
"""To prepare the provider for the type gives new `ProviderFacts`. To validate gives nothing, or raises."""
Deciding = Generator[Question, Any, Decision]

_NO_OPINION = Planned()
_MAY_DIFFER: dict[str | None, str] = {
    "update": "its last update did not finish, or its record was restored",
    "interrupted_delete": "it may have been deleted in part, or made anew",
}


def decide(it: Situation) -> Decision | Deciding:
    """The decision, or a generator that gets to it. The commonest cases need no question, and are spared its cost."""
    schema, record = it.node.schema, it.record
    if schema.kind == "data":
        return _data(it)
    if record is not None:
        return _unchanged(it, record) or _recorded(it, record)
    if it.import_id:
        return _import(it, it.import_id)
    provider = it.provider
    return _create(it) if provider.plans or not (provider.is_known and schema.type in provider.traits) else _firm(it)


def beyond_plan(it: Situation, planned: Decision, now: Decision, may_lose_data: bool = False) -> str | None:
    """Why `now`, which was decided while applying, would do more than the plan showed."""
    if planned.action in MAKING or now.action not in CALLING:
        return None
    guards = with_guards(it.policy, it.record.options) if it.record else it.policy
    traits = it.provider.traits[it.node.schema.type] if now.action == "create" else None
    hides_loss = traits and is_loss(guards, traits.remote) and not may_lose_data
    if planned.importing or (planned.action == "update" and now.action != "replace" and not hides_loss):
        return None
    return (
        f"{label_of(it.node)} turns out to need the action {now.action!r}, where the plan showed "
        f"{'an update' if planned.action == 'update' else 'no change'}: "
        f"{'; '.join(now.reasons) or 'an input came out otherwise than expected'}. "
        "It was left alone. Plan again to see the change."
    )


def _data(it: Situation) -> Deciding:
    it.provider = yield "prepare"
    if it.waits_for:
        yield "validate"
        reasons = (f"it depends on {it.waits_for}, which changes",)
        return Decision("read", it.inputs, _with_secret_outputs(it.node, it.inputs), reasons=reasons)
    wanted = it.wanted(it.inputs)
    result = replace(after_create(wanted, (yield Read(wanted))), private=None)
    action: Action | None = None if it.record and diff.record_changes(it.record, result) is None else "record"
    only_learns = bool(it.record and action and not diff.record_changes(it.record, it.restated(it.record, it.inputs)))
    return Decision(action, it.inputs, result.outputs, result, final_for=it.inputs, only_learns=only_learns)


def _create(it: Situation) -> Deciding:
    if it.node.schema.type not in it.provider.traits:
        it.provider = yield "prepare"
    if not it.provider.is_known:
        yield "validate"
        return Decision("create", it.inputs, _with_secret_outputs(it.node, it.inputs))
    if not it.provider.plans:
        return _firm(it)
    opinion = yield AskPlan(it.inputs)
    outputs = _with_secret_outputs(it.node, _planned_outputs(it.node, opinion, it.inputs))
    final_for = None if has_unknown(it.sent(it.inputs)) else it.inputs
    return Decision("create", it.inputs, outputs, final_for=final_for, planned=opinion.private)


def _firm(it: Situation) -> Decision:
    """A create that its provider has no say in."""
    node, inputs = it.node, it.inputs
    outputs = _with_secret_outputs(node, inputs) if node.schema.secret_outputs else inputs
    return Decision("create", inputs, outputs, None, None, (), None if node.declaration._holes else inputs, True)


def _import(it: Situation, import_id: ImportId) -> Deciding:
    node, inputs, type = it.node, it.inputs, it.node.schema.type
    it.provider = yield "prepare"
    if not it.provider.traits[type].readable:
        raise DeclarationError(f"{label_of(node)}, option import_id: its provider cannot read this type.")
    keys = it.provider.traits[type].identity
    for key in () if isinstance(import_id, str) else sorted(import_id.keys() - {*keys}):
        problem = (
            f"has no {quoted(key)}, but {listing([*map(quoted, keys)])}" if keys else "is not offered. Give its id"
        )
        raise DeclarationError(f"{label_of(node)}, option import_id: the identity of this type {problem}.")
    if not it.provider.is_known:
        yield "validate"
        reasons = ("it is read once its provider's config is known",)
        return Decision("update", inputs, _with_secret_outputs(node, {}), reasons=reasons, importing=True)
    known = {name: value for name, value in inputs.items() if not has_unknown(value)}
    wanted = replace(it.wanted(known), secret=node.declaration._secret_fields(inputs))
    answer = yield Read(wanted, import_id)
    # For some types the id is the secret itself.
    secrets = Secrets(secrets_in(it.sent(inputs), wanted.provider.config, answer and answer.outputs))
    shown = secrets.mask(quoted(import_id) if isinstance(import_id, str) else printable(repr(import_id)))
    if answer is None:
        advice = "Correct the id, or drop the option to have a new one created."
        message = f"{label_of(node)}, option import_id: there is no object {shown}. {advice}"
        raise ResourceNotFound(message, urn=node.urn, type=type, operation="import")
    outputs = marked(without_none(answer.outputs), inputs, wanted.provider.config, wanted.secret, None)
    found = {name: outputs[name] for name in (*inputs, *ignored_inputs(node)) if name in outputs}
    decision = yield from _compare(it, replace(wanted, inputs=found, outputs=outputs, private=answer.private), True)
    if decision.refusal:
        return decision
    why = (f"it exists as {shown}{', and is then updated' if decision.action == 'update' else ''}", *decision.reasons)
    refusal = (
        f"{label_of(node)} would have to be replaced as soon as it is imported: {'; '.join(why)}. "
        "Make the declaration match the object, or list the field in ignore_changes."
    )
    return replace(decision, importing=True, reasons=why, refusal=refusal if decision.action == "replace" else None)


def _recorded(it: Situation, record: Record) -> Deciding:
    node = it.node
    if it.must_read or it.forced or it.followed or record.tainted or not _is_as_recorded(it, record):
        decision = yield from _change(it, record)
    else:
        kept = without_ignored(node, record.inputs, it.inputs)
        decision = Decision("record", kept, record.outputs, record, record.inputs, (), it.inputs)
    if it.is_resumed:
        decision = replace(decision, final_for=None, outputs=_with_secret_outputs(node, decision.inputs))
    if decision.action != "record" or (prior := decision.prior) is None:
        return decision
    if cause := it.waits_for or (not it.provider.is_known and "its provider's config"):
        outputs = _expected(node, "update", prior, decision.inputs, decision.inputs, None)
        why = (f"{cause} changes under it, so it is checked then: updated if it differs, and created if it is gone",)
        return Decision("update", decision.inputs, outputs, prior, decision.prior_inputs, why)
    restated = it.restated(prior, decision.inputs)
    outputs = decision.outputs if it.is_resumed else restated.outputs
    if diff.record_changes(record, restated) is None:
        return replace(decision, action=None, outputs=outputs)
    reasons = diff.record_changes(record, it.restated(record, without_ignored(node, record.inputs, it.inputs))) or ()
    return replace(decision, reasons=reasons, outputs=outputs, only_learns=not reasons)


def _is_as_recorded(it: Situation, record: Record) -> bool:
    """Whether nothing that a provider would see has changed."""
    was, now = record.provider, it.provider.settings
    if was.name != now.name or was.version != now.version:
        return False
    if (was.config or now.config) and not identical(was.config, now.config) and differs(was.config, now.config):
        return False
    return not differs(record.inputs, without_ignored(it.node, record.inputs, it.inputs))


def _unchanged(it: Situation, record: Record) -> Decision | None:
    """For a record that `_recorded` would surely leave as it is."""
    schema, was, now = it.node.schema, record.provider, it.provider.settings
    if (
        not (it.must_read or it.forced or it.waits_for or it.is_resumed or record.dirty or record.tainted)
        and not (it.followed or schema.secret_outputs or was.config or now.config)
        and (was.name, was.version, was.scope) == (now.name, now.version, now.scope or was.scope)
        and (record.edges, record.options, record.identity) == (it.edges, it.policy, schema.identity)
        and identical(it.inputs, inputs := record.inputs)
        and record.secret == it.node.declaration._secret_fields(inputs)
        and not (it.write_only and len(record.write_only) < len(it.write_only.patterns))
    ):
        # The recorded inputs serve in place of the new ones, which a large plan need not hold twice.
        return Decision(None, inputs, record.outputs, record, inputs, (), inputs)
    return None


def _change(it: Situation, record: Record) -> Deciding:
    if record.type not in it.provider.traits:
        it.provider = yield "prepare"
    node, was, now, forced = it.node, record.provider, it.provider.settings, it.forced
    if record.tainted:
        forced = "it is tainted: its create did not finish"
    elif was.name != now.name and not (was.scope == now.scope if was.scope and now.scope else it.is_renamed):
        forced = forced or f"its provider changes from {quoted(was.name)} to {quoted(now.name)}"
    if forced:
        return (yield from _replacement(it, record, record.inputs, (forced,)))
    if problem := scope_problem(record, now):
        return Decision(None, record.inputs, record.outputs, record, refusal=problem)
    can_ask = it.provider.is_known and not it.is_resumed
    # Another version of the provider may lay the attributes out differently.
    needs_read = it.must_read or node.ignored or was.version != now.version or it.is_renamed
    is_seen = it.provider.traits[record.type].readable
    if needs_read and can_ask and is_seen:
        secret = node.declaration._secret_fields(record.inputs)
        record = replace(record, secret=tuple(dict.fromkeys(secret + record.secret)) if record.unread else secret)
        if (answer := (yield Read(record))) is not None:
            is_seen = answer.outputs.keys() >= record.inputs.keys() - {*node.schema.replace}
            record = after_read(record, answer)
        elif record.dirty == "imported":
            return Decision(None, record.inputs, record.outputs, record, refusal=import_not_found(record))
        else:
            return replace((yield from _create(it)), reasons=("it no longer exists",))
    return (yield from _compare(it, record, can_ask, is_seen))


def _compare(it: Situation, record: Record, can_ask: bool, is_seen: bool = True) -> Deciding:
    """`is_seen` says that reads show all that an update can change."""
    node, traits = it.node, it.provider.traits[record.type]
    before = diff.inputs_as_found(node, record, it.inputs, it.provider.gives_whole_results)
    if refusal := pairing_refusal(node, before, it.inputs, traits):
        return Decision(None, record.inputs, record.outputs, record, refusal=refusal)
    after = without_ignored(node, before, it.inputs, traits)
    opinion: Planned | None = _NO_OPINION
    if it.provider.plans:
        opinion = (yield AskPlan(after, record, before)) if can_ask else None
    if not can_ask:
        yield "validate"
    action, reasons, forcing = diff.classify_change(node, record, it.provider.settings, before, after, traits, opinion)
    if action == "record" and record.dirty in _MAY_DIFFER and traits.updatable and not is_seen:
        action, reasons = "update", (_MAY_DIFFER[record.dirty],)
    if action == "replace":
        return replace((yield from _replacement(it, record, before, reasons)), forcing=forcing)
    outputs = record.outputs
    if action != "record":
        outputs = _expected(node, action, record, before, after, opinion if action == "update" else None)
    if action == "update" and it.followed and not reasons and not differs(before, after):
        reasons = (f"the content of its {' or '.join(it.followed)} has changed",)
    final_for = it.inputs if can_ask and not has_unknown(it.sent(it.inputs)) else None
    planned = opinion and opinion.private
    return Decision(action, after, outputs, record, before, reasons, final_for, planned=planned, forcing=forcing)


def _replacement(it: Situation, record: Record, before: Values, why: tuple[str, ...]) -> Deciding:
    new = yield from _create(it)
    is_planned = it.provider.plans and new.outputs is not it.inputs
    outputs = new.outputs if is_planned else _expected(it.node, "replace", record, before, it.inputs, None)
    new = replace(new, action="replace", is_firm=False)
    return replace(new, outputs=outputs, prior=record, prior_inputs=before, reasons=why)


def _expected(
    node: Placed, action: Action, record: Record, before: Values, after: Values, opinion: Planned | None
) -> Values:
    outputs = _planned_outputs(node, opinion, diff.expected_outputs(node, action, record, before, after))
    return marked(_with_secret_outputs(node, outputs), after, {}, (), record if action == "update" else None)


def _planned_outputs(node: Placed, opinion: Planned | None, default: Values) -> Values:
    if opinion is None or opinion.outputs is None:
        return default
    return marked({**default, **opinion.outputs}, default, {}, node.declaration._secret_fields(default), None)


def _with_secret_outputs(node: Placed, outputs: Values) -> Values:
    names = node.schema.secret_outputs
    return dict.fromkeys(names, Secret(UNKNOWN)) | outputs if names else outputs


def scope_problem(record: Record, now: Settings) -> str | None:
    if (was := record.provider.scope) is None or now.scope is None or was == now.scope:
        return None
    return (
        f"{urns.label(record.urn)} lives in {quoted(was)}, but provider {quoted(now.name)} now points at "
        f"{quoted(now.scope)}. Point it back. To move the resource, give it a second provider under another name, "
        f"which replaces it; to leave the old object where it is, {spelled('forget()')} it."
    )


def import_not_found(record: Record) -> str:
    """A record from another tool's state has no scope yet, so the wrong account looks as if its object were gone."""
    return (
        f"{urns.label(record.urn)} was imported, but its provider does not find it. Correct the provider's settings "
        f"and deploy. If the object is really gone, {spelled('forget()')} it."
    )
