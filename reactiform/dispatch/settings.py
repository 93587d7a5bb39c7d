"""A provider's `config` and `credentials` as the program gives them, and their values over what is recorded."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from reactiform.dsl.declaration import Declaration, located
from reactiform.dsl.evaluator import Evaluator, FieldError
from reactiform.dsl.futures import Field, Future
from reactiform.dsl.graph import Graph
from reactiform.secrecy.marking import Answer
from reactiform.secrecy.masking import is_short, leaves
from reactiform.state.ledger import BARRIER_PREFIX, Ledger
from reactiform.state.records import Record
from reactiform.values import urns
from reactiform.values.compare import changed_fields, differs
from reactiform.values.errors import DeclarationError, NotDeployedError
from reactiform.values.graphs import reachable
from reactiform.values.intake import BadValue, Intake, without_none
from reactiform.values.marks import UNKNOWN, Secret, Values

_WHO_OR_WHERE = re.compile(
    r"(.*[_-])?(user|username|name|id|arn|host|port|address|endpoint|database|profile|project|region)", re.IGNORECASE
)


class DeclaredSettings(NamedTuple):
    values: Values
    holes: list[Future[Any]]
    subject: str

    @classmethod
    def of(cls, given: Mapping[str, object], subject: str) -> DeclaredSettings:
        values: Values = {}
        holes: list[Future[Any]] = []
        try:
            for name, value in given.items():
                values |= Intake(holes).fields({name: value})
        except BadValue as error:
            raise DeclarationError(error.explain(subject)) from None
        return cls(without_none(values), holes, subject)

    async def resolved(self, evaluator: Evaluator) -> Values:
        try:
            return await evaluator.fields(self.values, self.holes, self.values)
        except FieldError as error:
            failure = error.about(self.subject)
        raise failure  # Out here, so that the original is not even its context.

    def fields(self, graph: Graph) -> list[Field]:
        """The attributes that it reads."""
        return [it for it in reachable(self.holes, graph.arguments_of) if type(it) is Field]

    def futures(self) -> dict[str, DeclaredSettings]:
        """By name, each setting that holds a Future."""
        each = {name: DeclaredSettings.of({name: value}, self.subject) for name, value in self.values.items()}
        return {name: it for name, it in each.items() if it.holes}


def secrets_among(credentials: Any, name: str = "") -> Iterator[Any]:
    """Those that make an attribute secret. The name of a user or a host is in many an attribute, and rightly so."""
    if type(credentials) is Secret:
        yield credentials.reveal()
    elif type(credentials) is dict:
        yield from (it for key, item in credentials.items() for it in secrets_among(item, key))
    elif type(credentials) is list:
        yield from (it for item in credentials for it in secrets_among(item, name))
    elif not _WHO_OR_WHERE.fullmatch(name):
        yield from (it for it in leaves(credentials) if not is_short(it))


class RecordedValues(dict[Declaration, Values]):
    """The attributes that credentials read, for a call about an object with these `edges`. It fills as it is asked.

    `newer` is the evaluator of the latest pass, whose data sources are not yet recorded, or were so long ago.
    """

    def __init__(self, graph: Graph, ledger: Ledger, newer: Evaluator | None, edges: Sequence[str] = ()) -> None:
        self.graph, self._ledger, self._newer = graph, ledger, newer
        self._used = [*filter(None, map(ledger.objects.get, edges))]
        self._has_former_data = any(it in ledger.barriers and not it.startswith(BARRIER_PREFIX) for it in edges)
        """An edge is to a data source that has had a new instance since."""
        self._is_left_behind = False
        self._subject = ""

    def go_with(self, config: DeclaredSettings, credentials: DeclaredSettings) -> None:
        """An object on a server that has been replaced needs the old server's password, and any other the newest."""
        self._subject = credentials.subject
        names = {urn for field in config.fields(self.graph) for urn in self._urns_of(field.owner)}
        self._is_left_behind = any(it.urn in names and not self._ledger.is_current(it.instance) for it in self._used)

    def _urns_of(self, declaration: Declaration) -> tuple[str, ...]:
        if (index := self.graph.number.get(declaration)) is not None:
            return self.graph.nodes[index].urn, *self.graph.nodes[index].former
        # It is no longer in the app, or the app is only named, but the object's record tells what it was made with.
        wanted = declaration._kind, declaration._schema.type, declaration._id
        records = self._used
        if declaration._kind == "data" and self._has_former_data:
            records = [*self._ledger.current.values()]
        alike = {it.urn for it in records if (it.kind, it.type) == wanted[:2] and urns.parse(it.urn).id == wanted[2]}
        return tuple(alike) if len(alike) == 1 else ()

    def record(self, declaration: Declaration) -> Record | None:
        names = self._urns_of(declaration)
        used = next((it for it in self._used if it.urn in names), None)
        current = next(filter(None, map(self._ledger.current.get, names)), None)
        return used or current if self._is_left_behind else current or used

    def __missing__(self, declaration: Declaration) -> Values:
        newer = self._newer
        was_read = declaration._kind == "data" and newer and declaration in newer.attributes
        if newer and was_read and not (self._is_left_behind or declaration in newer.open_ended):
            return newer.attributes[declaration]
        if record := self.record(declaration):
            return self.setdefault(declaration, record.outputs)
        if declaration in self.graph.number:
            raise NotDeployedError(
                f"{self._subject} read {located(declaration)}, which is not deployed. Deploy it first."
            )
        raise DeclarationError(
            f"{self._subject} read {located(declaration)}, which the state does not tie to this object. "
            "Pass an app that declares it, in place of a name."
        )

    def will_change(
        self, settings: DeclaredSettings, evaluator: Evaluator, observed: Mapping[str, Answer | None]
    ) -> bool:
        """Whether a plan has them read a value that holds only after the apply, such as a new port or password."""
        for field in settings.fields(self.graph):
            if field.owner in evaluator.open_ended:
                record, planned = self.record(field.owner), evaluator.attributes[field.owner].get(field.name, UNKNOWN)
                found = record and observed.get(record.urn, Answer({}))
                if not (record and found) or differs((record.outputs | found.outputs).get(field.name), planned):
                    return True
        return False

    def not_yet_true(
        self,
        name: str,
        config: DeclaredSettings,
        planned: Values,
        evaluator: Evaluator,
        observed: Mapping[str, Answer | None],
    ) -> list[str]:
        """The keys of a provider's config whose planned values may hold only after the apply."""
        if evaluator.open_ended.isdisjoint(field.owner for field in config.fields(self.graph)):
            return []
        # A key that differs from the recorded one counts too: the program may give the resource the same literal.
        recorded = next(
            (it.provider.config for it in self._ledger.current.values() if it.provider.name == name), planned
        )
        read = (key for key, setting in config.futures().items() if self.will_change(setting, evaluator, observed))
        return [*read, *changed_fields(recorded, planned)]

    def is_from_the_same_objects(self, setting: DeclaredSettings) -> bool:
        """Whether it reads resources alone, and none has been replaced since the object was recorded."""
        used = {it.urn for it in self._used if it.kind == "resource" and self._ledger.is_current(it.instance)}
        fields = setting.fields(self.graph)
        return bool(fields) and not any(used.isdisjoint(self._urns_of(field.owner)) for field in fields)
