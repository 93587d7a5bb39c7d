"""An object's attributes: laying a provider's result over what was known, and keeping secrets marked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from reactiform.secrecy.masking import mark_containing, secrets_in, spellings
from reactiform.state.records import Record
from reactiform.values.compare import changed_fields, differs, identical
from reactiform.values.intake import without_none
from reactiform.values.marks import Secret, Values, has_secret, mark_like, reveal


class Answer(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """A provider's `Result`, checked and copied."""

    outputs: Values
    private: Any = None

    def followed_by(self, later: Answer) -> Answer:
        return Answer(self.outputs | later.outputs, self.private if later.private is None else later.private)


def marked(outputs: Values, inputs: Values, config: Values, names: Sequence[str], prior: Record | None) -> Values:
    """`outputs`, with every part marked that is, was or contains a secret. `names` are the secret fields.

    An attribute that was secret stays so, since nothing tells what it was made from. The exception is an input whose
    mark the program has lifted.
    """
    if not (names or has_secret([outputs, inputs, config, prior.outputs if prior else None])):
        return outputs
    earlier: Values = dict(prior.outputs) if prior else {}
    result = dict(outputs)
    for name, value in outputs.items():
        if prior and name in inputs and has_secret(prior.inputs.get(name)) and not has_secret(inputs[name]):
            value = reveal(value)
            earlier.pop(name, None)
        value = mark_like(mark_like(value, inputs.get(name)), earlier.get(name))
        result[name] = Secret(value) if name in names and (name in inputs or _is_set(value)) else value
    known: list[str] = []
    # Marking a whole container makes its other parts secrets too.
    while (texts := spellings(secrets_in(result, inputs, config, earlier))) != known:
        result = {name: mark_containing(value, texts) for name, value in result.items()}
        known = texts
    return result


def _is_set(value: object) -> bool:
    """A secret field that nobody has set holds nothing to hide, and must not call for encryption."""
    return value is not None and value not in ("", b"", [], {})


def with_secret_fields(outputs: Values, names: Sequence[str]) -> Values:
    return outputs | {name: Secret(outputs[name]) for name in names if _is_set(outputs.get(name))}


def marked_by(answer: Answer, *sources: Any) -> Answer:
    """`answer`, with every attribute marked that contains a secret of `sources`."""
    return Answer(marked(answer.outputs, {}, {"": sources}, (), None), answer.private)


def without_secrets(answer: Answer, wanted: Record) -> Answer | None:
    """What a state without encryption may keep of `answer`, or `None` if it may keep all."""
    if not has_secret([answer.outputs, answer.private]):
        return None
    # What the inputs spell out gives nothing away.
    texts = spellings(secrets_in(answer.outputs, answer.private))
    texts = [text for text in texts if identical(mark_containing(wanted.inputs, [text]), wanted.inputs)]
    # An id may contain a short secret by chance, and without it the object could never be found or deleted.
    names = ("id", *wanted.identity)
    outputs = {
        name: value
        for name, value in answer.outputs.items()
        if not has_secret(value if name in names else mark_containing(value, texts))
    }
    return Answer(outputs, None if has_secret(mark_containing(answer.private, texts)) else answer.private)


def after_create(wanted: Record, answer: Answer, *, has_secrets: bool = True) -> Record:
    """A caller that knows of no secret in the inputs, the config or the answer can spare the search for one."""
    outputs = without_none(wanted.inputs | answer.outputs)
    if has_secrets or wanted.secret:
        outputs = marked(outputs, wanted.inputs, wanted.provider.config, wanted.secret, None)
    return replace(wanted, outputs=outputs, private=answer.private)


def after_update(prior: Record, prior_inputs: Values, wanted: Record, answer: Answer) -> Record:
    # An input that did not change keeps the form that the provider gave it.
    changed = {name: wanted.inputs.get(name) for name in changed_fields(prior_inputs, wanted.inputs)}
    outputs = without_none(prior.outputs | changed | answer.outputs)
    outputs = marked(outputs, wanted.inputs, wanted.provider.config, wanted.secret, prior)
    return replace(wanted, outputs=outputs, private=prior.private if answer.private is None else answer.private)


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
