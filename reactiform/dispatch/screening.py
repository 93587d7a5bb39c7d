"""Screening a provider's answers with all that a run knows of what their objects were sent.

`secrecy` says how a value is found and hidden. This says which values to look for in the answer about a given record,
and what to do where the run cannot know them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from reactiform.dispatch.settings import secrets_among
from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import Placed
from reactiform.plan.decide import ProviderFacts
from reactiform.secrecy.marking import (
    Answer,
    WriteOnly,
    screened,
    with_likely_passwords,
    with_private,
    with_secret_fields,
)
from reactiform.secrecy.masking import Secrets, is_short, leaves, secrets_in
from reactiform.secrecy.withholding import EphemeralValues, has_withheld, without_unknown_texts
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.values import urns
from reactiform.values.compare import changed_fields
from reactiform.values.marks import Secret, Values, reveal
from reactiform.values.paths import parse_pattern, without
from reactiform.values.text import listing, quoted
from reactiform.values.wording import spelled


class Screen:
    """`secrets` gains all that it meets. `warn` takes a subject, a URN and a warning."""

    def __init__(self, secrets: Secrets, warn: Callable[[str, str, str], None]) -> None:
        self._secrets, self._warn = secrets, warn
        self.write_only: dict[str, WriteOnly | None] = {}
        """By URN, those of the resolved inputs. Even a call that is not sent them may give them back."""
        self.ephemeral = EphemeralValues()
        self.unsettled: dict[str, Record] = {}
        """See `Ledger.unsettled_updates`. Those of this run are added."""
        self.ledger = Ledger("")
        self._credentials: dict[str, list[Any]] = {}
        """By the name of each provider that has credentials, those that make an attribute secret."""
        self._graph: Graph
        self._write_only_types: set[str] | None = None
        self._held: dict[str, tuple[Record, Secrets]] = {}

    def take_in(self, graph: Graph) -> None:
        self._graph, self._write_only_types = graph, None
        self._secrets.lazy_sources.append(lambda: [it for node in graph.declarations() for it in _secrets_of(node)])

    def begin_from(self, ledger: Ledger) -> None:
        self.ledger, self.unsettled = ledger, ledger.unsettled_updates()
        records = (*ledger.objects.values(), *self.unsettled.values())
        self._secrets.lazy_sources.append(
            lambda: secrets_in([(it.inputs, it.outputs, it.provider.config) for it in records])
        )

    def note_credentials(self, provider: str, credentials: Values) -> None:
        self._secrets.values += reveal([*credentials.values()])
        withheld = self.ephemeral.sent.get(provider, ())
        secrets = leaves([*secrets_among(credentials)])
        self._credentials.setdefault(provider, []).extend(it for it in secrets if it not in withheld)

    def cannot_screen(self, record: Record) -> bool:
        """Whether a read may give back a write-only value that this run does not know, and so must not be kept."""
        if self._write_only_types is None:
            schemas = {node.schema for node in self._graph.declarations()}
            self._write_only_types = {it.type for it in schemas if it.write_only}
        return record.urn not in self.write_only and bool(record.write_only or record.type in self._write_only_types)

    def alone_knows(self, record: Record) -> bool:
        """Whether a read of the object may repeat a value that this run knows, and that a later one may not."""
        return bool(self.write_only.get(record.urn)) or self._has_ephemeral(record, is_direct=False)

    def _has_ephemeral(self, record: Record, *, is_direct: bool) -> bool:
        """In its own inputs, or unless `is_direct` in its provider's credentials or the inputs of what it uses."""
        if not (sent := self.ephemeral.sent):
            return False
        others = () if is_direct else (record.provider.name, *(it.urn for it in self._used_by(record)))
        return any(map(sent.get, (record.urn, *others)))

    def screened(self, answer: Answer, record: Record) -> Answer:
        """`answer` as it may be recorded. Its secrets are masked in messages from now on."""
        if self.ephemeral.sent or record.write_only or record.provider.name in self._credentials:
            answer = self._without_ephemeral(answer, record)
        answer = Answer(with_secret_fields(answer.outputs, record.secret), answer.private)
        self._secrets.values += secrets_in(answer.outputs, answer.private)
        # After an update without a result the object may have that update's secrets, which its record has not.
        attempt, ledger = self.unsettled.get(record.instance, record), self.ledger
        # It may tell of what it was made from, as a connection string has the password of its database.
        used, given = self._used_by(record), [answer.outputs, {"": answer.private}]
        held = (it for it in map(self._secrets_held_by, used) if it.values)
        lent = Secrets(text for it in held for text in it.unmarked_in(*given))
        for sent in filter(None, (self.write_only.get(it.urn) for it in used)):
            lent.values += Secrets(it for it in leaves(sent.secrets()) if not is_short(it)).unmarked_in(*given)
        lent.values += self._credentials.get(record.provider.name, ())
        more = attempt.inputs, attempt.provider.config, Secret(lent.values and lent.except_in(record.inputs).values)
        return screened(answer, self.write_only.get(record.urn), record, ledger.current.get(record.urn), more)

    def screened_read(self, answer: Answer, record: Record, provider: ProviderFacts) -> Answer:
        """What a read needs on top of `screened`. A provider whose results are whole marks what it knows as secret."""
        for path in record.write_only:
            answer = Answer(without(parse_pattern(path), answer.outputs), answer.private)
        if not (record.unread or record.tainted):
            return answer
        is_whole, attempt = provider.gives_whole_results, self.unsettled.get(record.instance, record)
        # Nobody knows where a read repeats what an earlier run sent, and this run has another value, or none.
        has_none = record.write_only and not is_whole and self.write_only.get(record.urn, True) is None
        if not (has_none or self._has_ephemeral(record, is_direct=is_whole)):
            if is_whole or not record.write_only:
                return answer
            # This run's write-only value is likely the one that was sent, but nothing proves it.
            return with_likely_passwords(answer, [record.inputs, with_private(record), attempt.inputs])
        known = [record.inputs, record.outputs, record.private, attempt.inputs, provider.settings.config]
        kept = without_unknown_texts(answer, known, ("id", *record.identity), is_whole)
        if names := [quoted(it) for it in changed_fields(answer.outputs, kept.outputs)]:
            value = "a write-only" if has_none else "an ephemeral"
            warning = f"{listing(names)} may hold {value} value of an earlier run, and so is not recorded."
            advice = f"If it does not, {spelled('forget()')} the object and import it."
            self._warn(urns.label(record.urn), record.urn, f"{warning} {advice}")
        return kept

    def _without_ephemeral(self, answer: Answer, record: Record) -> Answer:
        if given := self.write_only.get(record.urn):
            answer = Answer(given.left_out_of(answer.outputs), answer.private)
        prior = self.ledger.objects.get(record.instance) if record.instance else self.ledger.current.get(record.urn)
        receivers, names = (record.urn, record.provider.name), ("id", *record.identity)
        used = [it.urn for it in self._used_by(record)]
        answer = self.ephemeral.withheld_from(answer, record, receivers, prior, names, used)
        for name, value in answer.outputs.items():
            if has_withheld(value) and not (prior and has_withheld(prior.outputs.get(name))):
                warning = f"its attribute {quoted(name)} holds an ephemeral value, and is not recorded."
                self._warn(urns.label(record.urn), record.urn, warning)
        return answer

    def _used_by(self, record: Record) -> list[Record]:
        return [*filter(None, map(self.ledger.objects.get, self.ledger.unbundled(record.edges)))]

    def _secrets_held_by(self, record: Record) -> Secrets:
        """Kept, since thousands of resources may use one that holds as many."""
        if self._held.get(record.instance, (None,))[0] is not record:
            long = (it for it in secrets_in(record.outputs) if type(it) is str and not is_short(it))
            self._held[record.instance] = record, Secrets(long)
        return self._held[record.instance][1]


def _secrets_of(node: Placed) -> list[Any]:
    """Those that the program spells out. An object may have them, though this run does not send them."""
    declaration = node.declaration
    given = WriteOnly(declaration._schema.write_only, declaration._inputs).secrets()
    return given + secrets_in(declaration._inputs) if declaration._has_secret else given
