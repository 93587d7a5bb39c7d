"""Which parts of a provider's answer are secret.

A provider sees plain values, so the marks must be put back on whatever it returns. Every answer passes `screened` as it
arrives, and `marked` as it becomes an object's attributes.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct

from reactiform.secrecy.masking import Secrets, digests_among, secrets_in
from reactiform.values.compare import differs
from reactiform.values.marks import Secret, Values, has_secret, is_set, mark_like, reveal
from reactiform.values.paths import Pattern, expand, take_over, value_at, without

# Neither an empty value nor a mask of stars counts.
_PASSWORD = re.compile(
    r"""://[^\s/:]*:(?!\*+@)[^\s/@]+@                    # //app:sesame@host
    | (password|passwd|pwd|secret|token)
      ( =(?!\**\\*[\s"']|\*+[;&,])                       # Password=sesame
      | =\\*["'](?!\**\\*["']|[,}\]])                    # password='sesame', but not the end of a text in a repr
      | ["']:\ ?(?P<quote>["'])(?!\**(?P=quote)) )       # "token": "sesame"
    """,
    re.IGNORECASE | re.VERBOSE,
)


class Answer(Struct, frozen=True, forbid_unknown_fields=True, gc=False):
    """A provider's `Result`, checked and copied."""

    outputs: Values
    private: Any = None

    def followed_by(self, later: Answer) -> Answer:
        return Answer(self.outputs | later.outputs, self.private if later.private is None else later.private)


class WriteOnly(Struct, frozen=True):
    """The parts of `declared` that `patterns` select. They go to a provider, and into no plan or record."""

    patterns: tuple[Pattern, ...]
    declared: Values

    def __repr__(self) -> str:
        return "WriteOnly(...)"

    def secrets(self) -> list[Any]:
        paths = [path for pattern in self.patterns for path in expand(pattern, self.declared)]
        return [reveal(part) for path in paths if (part := value_at(self.declared, path)) is not None]

    def left_out_of(self, values: Values) -> Values:
        for pattern in self.patterns:
            values = without(pattern, values)
        return values

    def added_to(self, inputs: Values) -> Values:
        for pattern in self.patterns:
            inputs = take_over(pattern, Secret(self.declared), inputs)
        return inputs


class HasConfig(Protocol):
    @property
    def config(self) -> Values: ...


class Recorded(Protocol):
    @property
    def inputs(self) -> Values: ...
    @property
    def outputs(self) -> Values: ...
    @property
    def private(self) -> Any: ...
    @property
    def provider(self) -> HasConfig: ...


PRIVATE = ("",)
"""Where private data stands among a record's attributes, none of which has this name."""


def with_private(record: Recorded | Answer) -> Values:
    return record.outputs | {PRIVATE[0]: record.private}


def had_unmarked(secrets: Secrets, prior: Recorded, outputs: Values, inputs: Values, config: Values) -> bool:
    """Whether an object had one of `secrets` before anyone marked it. The other arguments are what it has now."""
    marked_now = {key: it for key, it in with_private(prior).items() if has_secret(outputs.get(key))}
    return bool(secrets.unmarked_in(prior.inputs, prior.provider.config, marked_now, known=[inputs, config]))


def _non_secret_fields(
    secrets: Secrets, outputs: Values, inputs: Values, config: Values, prior: Recorded | None
) -> list[Values]:
    """The fields whose unmarked values owe nothing to `secrets`: the inputs, and attributes from before them."""
    is_older = prior and not had_unmarked(secrets, prior, outputs, inputs, config)
    return [inputs, with_private(prior)] if prior and is_older else [inputs]


def screened(
    answer: Answer, write_only: WriteOnly | None, about: Recorded, prior: Recorded | None, more: Any
) -> Answer:
    """`answer` without write-only inputs, and marked where it holds one of those or a secret of `about` or `more`."""
    secrets, outputs = Secrets(secrets_in(about.inputs, about.provider.config, more)), answer.outputs
    if write_only:
        outputs = _with_digests(write_only.left_out_of(outputs), write_only.secrets())
        secrets.values += Secrets(write_only.secrets()).except_in(write_only.left_out_of(write_only.declared)).values
    if all(it == [] for it in secrets.values):  # `more` may hold an empty list of secrets.
        return Answer(outputs, answer.private)
    inputs = write_only.left_out_of(about.inputs) if write_only else about.inputs
    known = _non_secret_fields(secrets, outputs, inputs, about.provider.config, prior)
    return Answer(secrets.mark_fields(outputs, None, known), secrets.mark(answer.private, None, known, PRIVATE))


def marked(outputs: Values, inputs: Values, config: Values, names: Sequence[str], prior: Recorded | None) -> Values:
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
        result[name] = Secret(value) if name in names and (name in inputs or is_set(value)) else value
    result = _with_digests(result, secrets_in(inputs))
    # Marking a whole container makes its other parts secrets too, so this goes on until it finds no more.
    while True:
        found: set[str] = set()
        secrets = Secrets(secrets_in(result, inputs, config, earlier), first_only=True)
        result = secrets.mark_fields(result, found, _non_secret_fields(secrets, result, inputs, config, prior))
        if not found:
            return result


def with_likely_passwords(answer: Answer, known: Sequence[Values]) -> Answer:
    """For a read that may repeat a value which cannot be searched for. It leaves alone the fields that are `known`."""
    fields = with_private(answer)
    new = (name for name, value in fields.items() if all(differs(value, it.get(name)) for it in known))
    fields = with_secret_fields(fields, [name for name in new if _PASSWORD.search(repr({name: fields[name]}))])
    private = fields.pop(PRIVATE[0])
    return Answer(fields, private)


def _with_digests(outputs: Values, secrets: Sequence[Any]) -> Values:
    return with_secret_fields(outputs, digests_among(outputs, secrets))


def with_secret_fields(outputs: Values, names: Sequence[str]) -> Values:
    """A secret field that nobody has set holds nothing to hide, and must not call for encryption."""
    return outputs | {name: Secret(outputs[name]) for name in names if is_set(outputs.get(name))}
