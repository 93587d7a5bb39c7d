"""Keeping ephemeral values out of a provider's answers. Unlike other secrets, they are not stored even encrypted.

An echo of one is replaced by `WITHHELD`. That also tells later runs to withhold whatever a provider puts in that place,
as they have other values and could not recognise this one. So the run that sends a value also reads the object, which
is *unread* until then. No hash of a value is stored to recognise it by, as a guess could be checked against that.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, Final

from reactiform.secrecy.marking import PRIVATE, Answer, Recorded, with_private
from reactiform.secrecy.masking import Secrets, digests_among, is_short, leaves, searched_in, secrets_in, texts, under
from reactiform.values.marks import Secret, Values, reveal, unwrapped

WITHHELD: Final = "«ephemeral»"
"""It is not ASCII, so that an evaluator does not take it for simple text."""


def has_withheld(value: Any) -> bool:
    if type(value := unwrapped(value)) in (dict, list):
        return any(map(has_withheld, value.values() if type(value) is dict else value))
    return type(value) is str and value == WITHHELD


def without_withheld(value: Any) -> Any:
    """For a provider, which would take the placeholder for a value."""
    inner = unwrapped(value)
    if type(inner) is dict:
        kept: Any = {key: without_withheld(item) for key, item in inner.items() if item != WITHHELD}
    elif type(inner) is list:
        kept = [without_withheld(item) for item in inner if item != WITHHELD]
    else:
        return None if value == WITHHELD else value
    return kept if inner is value else Secret(kept)


class EphemeralValues:
    """Those of one run. An answer is searched only for what its own object, or one that it uses, was sent."""

    def __init__(self) -> None:
        self.opened = Secrets()
        """The attributes of ephemeral resources, but for short ones."""
        self.sent: dict[str, set[Any]] = {}
        """By URN for write-only inputs, and by a provider's name for its credentials."""

    def note_sent(self, receiver: str, values: list[Any]) -> None:
        """An attribute that is a piece of one of `values`, as a password is of a URL, may come back alone."""
        plain = reveal(values)
        self.sent.setdefault(receiver, set()).update(leaves(plain), self.opened.unmarked_in({"": plain}))

    def withheld_from(
        self,
        answer: Answer,
        about: Recorded,
        receivers: Sequence[str],
        prior: Recorded | None,
        names: Sequence[str],
        used: Sequence[str],
    ) -> Answer:
        """`names` are the attributes by which the object is found. They are not given up for a short match.

        `used` are the URNs of what it depends on, whose values it may tell of, as a URL has the password of its server.
        """
        inputs: Values = reveal(about.inputs)
        sent = Secrets(it for receiver in receivers for it in self.sent.get(receiver, ()))
        sent.values += (it for urn in used for it in self.sent.get(urn, ()) if not is_short(it))
        if not (sent.values or (prior and has_withheld(with_private(prior)))):
            return answer
        secrets = sent.except_in(inputs).except_in(reveal(about.provider.config))
        long = Secrets(it for it in secrets.values if not is_short(it))
        recorded = [inputs, reveal(with_private(prior)) if prior else {}]

        @functools.cache
        def recorded_at(path: tuple[str, ...]) -> set[Any]:
            """The values there, or the keys of a mapping."""
            return {part for it in under(recorded, path) for part in (it if type(it) is dict else [it])}

        def is_echo(leaf: Any, path: tuple[str, ...]) -> bool:
            if leaf == "" or not any(True for _ in leaves(leaf)) or leaf in recorded_at(path):
                return False
            marked = (long if path[0] in names else secrets).mark(leaf, None, [inputs], path)
            return (
                type(marked) is Secret or WITHHELD in recorded_at(path) or any(digests_among({"d": leaf}, sent.values))
            )

        return _withheld(answer, is_echo)


def without_unknown_texts(answer: Answer, known: list[Any], names: Sequence[str], only_secrets: bool) -> Answer:
    """For a read that may repeat a value of an earlier run: any text may be that, unless it is short or `known`."""
    given = [*answer.outputs.values(), answer.private]
    unknown = {*searched_in(secrets_in(given) if only_secrets else reveal(given))} - {*searched_in(reveal(known))}
    return _withheld(answer, lambda it, path: not (path[0] in names or is_short(it) or unknown.isdisjoint(texts(it))))


def _withheld(answer: Answer, is_echo: Callable[[Any, tuple[str, ...]], bool]) -> Answer:
    def cleaned(value: Any, path: tuple[str, ...]) -> Any:
        inner = unwrapped(value)
        if type(inner) is dict:
            if any(is_echo(key, path) for key in inner):
                return WITHHELD
            kept: Any = {key: cleaned(item, (*path, key)) for key, item in inner.items()}
        elif type(inner) is list:
            kept = [cleaned(item, path) for item in inner]
        else:
            return WITHHELD if is_echo(inner, path) else value
        return kept if inner is value else Secret(kept)

    outputs = {name: cleaned(value, (name,)) for name, value in answer.outputs.items()}
    return Answer(outputs, cleaned(answer.private, PRIVATE))
