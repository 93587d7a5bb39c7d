"""`State`: what users see of an app's state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, final

import attrs

from reactiform.displayed import Displayed
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.values.marks import detached


@final
@attrs.frozen(kw_only=True)
class Interrupted:
    """A call whose outcome is not known: it is under way, or its run ended before it did."""

    urn: str
    operation: str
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
class State(Displayed):
    """An app's state at one moment. `lineage` is `None` for an app that was never deployed."""

    app: str
    lineage: str | None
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
    """The ledger must not be used afterwards, as its records are handed out."""
    return State(
        app=ledger.app,
        lineage=ledger.lineage,
        serial=ledger.serial,
        resources={urn: record for urn, record in ledger.current.items() if record.kind == "resource"},
        data={urn: record for urn, record in ledger.current.items() if record.kind == "data"},
        old=tuple(ledger.old()),
        interrupted=tuple(
            Interrupted(
                urn=intent.record.urn,
                operation=intent.operation,
                token=intent.token,
                inputs=intent.record.inputs,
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
