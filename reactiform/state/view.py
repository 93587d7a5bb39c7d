"""`State`: what users see of an app's state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, final

import attrs

from reactiform.state import records
from reactiform.state.ledger import Ledger
from reactiform.values.displayed import Displayed
from reactiform.values.marks import detached
from reactiform.values.promises import HandedOut, made
from reactiform.values.reprs import repr_of


@final
@attrs.frozen(repr=False)
class Record(metaclass=HandedOut):
    """One object, or the last result of a data source. Get one from `Workspace.state`."""

    _stored: records.Record

    @property
    def urn(self) -> str:
        return self._stored.urn

    @property
    def instance(self) -> str:
        """A UUID that is new for each object, where the URN outlives replacements."""
        return self._stored.instance

    @property
    def type(self) -> str:
        return self._stored.type

    @property
    def provider(self) -> str:
        """The provider's name."""
        return self._stored.provider.name

    @property
    def provider_version(self) -> str | None:
        return self._stored.provider.version

    @property
    def scope(self) -> str | None:
        """Where the object lives, if its provider says so."""
        return self._stored.provider.scope

    @property
    def inputs(self) -> Mapping[str, Any]:
        inputs: Mapping[str, Any] = detached(self._stored.inputs)
        return inputs

    @property
    def outputs(self) -> Mapping[str, Any]:
        """All attributes: the provider's results laid over the inputs."""
        outputs: Mapping[str, Any] = detached(self._stored.outputs)
        return outputs

    @property
    def tainted(self) -> bool:
        """It exists, but its create did not finish."""
        return self._stored.tainted

    @property
    def drifted(self) -> bool:
        """A refresh found it changed from outside, and no deploy has put that right."""
        return self._stored.dirty == "drift"

    @property
    def protect(self) -> bool:
        return self._stored.options.protect

    @property
    def holds_data(self) -> bool:
        return self._stored.options.holds_data

    @property
    def retain_on_delete(self) -> bool:
        return self._stored.options.retain_on_delete

    def __repr__(self) -> str:
        return f"Record({self.urn!r}, inputs={repr_of(self.inputs)}, outputs={repr_of(self.outputs)})"


@final
@attrs.frozen(kw_only=True)
class Interrupted:
    """A call whose outcome is not known: it is under way, or its run ended before it did."""

    urn: str
    operation: records.Operation
    token: str
    inputs: Mapping[str, Any]
    idempotent: bool


@final
@attrs.frozen(kw_only=True)
class HistoryEntry:
    """An earlier state. `time` is when it was saved, in seconds from the epoch."""

    serial: int
    time: float


@final
@attrs.frozen(kw_only=True, repr=False)
class State(Displayed, metaclass=HandedOut):
    """An app's state at one moment. Get one from `Workspace.state`."""

    app: str
    lineage: str | None
    """`None` for an app that was never deployed."""
    serial: int
    resources: Mapping[str, Record]
    """The current object of each URN."""
    data: Mapping[str, Record]
    """The last result of each data source."""
    old: tuple[Record, ...]
    """Objects that were replaced and await deletion."""
    interrupted: tuple[Interrupted, ...]
    outputs: Mapping[str, Mapping[str, Any]]

    def __repr__(self) -> str:
        return f"<State of app {self.app!r} at serial {self.serial}: {len(self.resources)} resources>"


def view(ledger: Ledger) -> State:
    current = ledger.current.items()
    return made(
        State,
        app=ledger.app,
        lineage=ledger.lineage,
        serial=ledger.serial,
        resources={urn: made(Record, record) for urn, record in current if record.kind == "resource"},
        data={urn: made(Record, record) for urn, record in current if record.kind == "data"},
        old=tuple(made(Record, record) for record in ledger.old()),
        interrupted=tuple(
            Interrupted(
                urn=intent.record.urn,
                operation=intent.operation,
                token=intent.token,
                inputs=detached(intent.record.inputs),
                idempotent=intent.idempotent,
            )
            for intent in ledger.intents.values()
        ),
        outputs=outputs_by_stack(ledger),
    )


def outputs_by_stack(ledger: Ledger) -> dict[str, dict[str, Any]]:
    stacks: dict[str, dict[str, Any]] = {}
    for (stack, name), output in sorted(ledger.outputs.items()):
        stacks.setdefault(stack, {})[name] = detached(output.value)
    return stacks
