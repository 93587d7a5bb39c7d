"""An object's record after a call: the provider's answer, laid over what was known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from reactiform.plan.identity import evidence_of
from reactiform.secrecy.marking import Answer, WriteOnly, marked
from reactiform.secrecy.withholding import has_withheld
from reactiform.state.records import Record, with_result, with_secrecy_of
from reactiform.values.compare import changed_fields, differs, identical
from reactiform.values.intake import without_none
from reactiform.values.marks import Values, has_secret
from reactiform.values.paths import Pattern


def after_create(wanted: Record, answer: Answer, *, has_secrets: bool = True) -> Record:
    """A caller that knows of no secret in the inputs, the config or the answer can spare the search for one."""
    record = with_result(wanted, answer.outputs, answer.private)
    if not (has_secrets or wanted.secret):
        return record
    return replace(record, outputs=marked(record.outputs, wanted.inputs, wanted.provider.config, wanted.secret, None))


def after_update(prior: Record, prior_inputs: Values, wanted: Record, answer: Answer) -> Record:
    # An input that did not change keeps the form that the provider gave it.
    changed = {name: wanted.inputs.get(name) for name in changed_fields(prior_inputs, wanted.inputs)}
    outputs = without_none(prior.outputs | changed | answer.outputs)
    outputs = marked(outputs, wanted.inputs, wanted.provider.config, wanted.secret, prior)
    private = prior.private if answer.private is None else answer.private
    drift = {
        name: it for name, it in (wanted.drift or {}).items() if not differs(prior.outputs.get(name), outputs.get(name))
    }
    return replace(wanted, outputs=outputs, private=private, drift=drift or None)


def after_read(prior: Record, answer: Answer) -> Record:
    outputs = without_none(prior.outputs | answer.outputs)
    outputs = marked(outputs, prior.inputs, prior.provider.config, prior.secret, prior)
    private = prior.private if answer.private is None else answer.private
    if identical(outputs, prior.outputs):
        return replace(prior, private=private)
    applied = prior.outputs | (prior.drift or {})
    drift = {name: applied.get(name) for name in applied | outputs if differs(applied.get(name), outputs.get(name))}
    dirty = prior.dirty or ("drift" if drift else None)
    return replace(prior, outputs=outputs, private=private, drift=drift or None, dirty=dirty)


def accepted_outputs(record: Record, drift: Values | None) -> Values:
    """The attributes before `drift`. A deploy records drift that it leaves, but only a refresh accepts it."""
    return record.outputs if record.dirty == "drift" else without_none(record.outputs | (drift or {}))


def newly_hidden(record: Record, found: Answer) -> Answer:
    """The parts of `found` that are withheld, or are secret where those of `record` are not."""

    def hides_more(new: Any, old: Any) -> bool:
        return has_withheld(new) or (has_secret(new) and not has_secret(old))

    outputs = {name: it for name, it in found.outputs.items() if hides_more(it, record.outputs.get(name))}
    return Answer(outputs, found.private if hides_more(found.private, record.private) else None)


def overtaken(record: Record, later: Record) -> Record:
    """`record`, for an object that has since been recorded as `later`.

    What a read could not tell again is taken over, as drift: a new name, and which attributes must be hidden.
    """
    found = newly_hidden(record, Answer(later.outputs, later.private))
    kind, fields = evidence_of(record, None)
    names = {name: later.outputs.get(name) for name in changed_fields(record.outputs, later.outputs) if name in fields}
    # Where no input names it otherwise, the later record may be the mistake that is being undone.
    if kind != "content" and later.type == record.type and names.keys() & (record.inputs | later.inputs):
        found = found.followed_by(Answer(names))
    return with_secrecy_of(later, after_read(record, found))


def without_write_only(record: Record, patterns: Sequence[Pattern]) -> Record:
    """For a record from before those inputs were write-only."""
    parts = {"inputs": record.inputs, "outputs": record.outputs, "drift": record.drift}
    return replace(record, **{name: it and WriteOnly((*patterns,), {}).left_out_of(it) for name, it in parts.items()})
