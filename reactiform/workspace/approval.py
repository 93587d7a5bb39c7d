"""The last checks before a blueprint is carried out: is it still true, and has the caller agreed to all of it?"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Literal, TypeAlias

from msgspec import Struct

from reactiform.dispatch.execution import OnFailure
from reactiform.plan import saved
from reactiform.plan.blueprint import Blueprint, Refusal
from reactiform.plan.diff import CHANGING
from reactiform.plan.guards import rename_warnings, unasked_deletion
from reactiform.plan.selection import Names, Targets, within
from reactiform.state.ledger import Ledger
from reactiform.system.pacing import Pace, aside
from reactiform.values import urns
from reactiform.values.errors import DeclarationError, StalePlanError, UnsafeChangeError
from reactiform.values.text import counted, listing, printable, quoted
from reactiform.values.wording import spelled
from reactiform.workspace.plan import Plan
from reactiform.workspace.session import Locking, Session
from reactiform.workspace.setup import check_choice, check_count

OnInterrupted = Literal["error", "retry"]
Consent: TypeAlias = bool | Targets


class Terms(Struct, frozen=True, kw_only=True):
    """The applying keywords."""

    allow_delete: Consent
    allow_data_loss: Consent
    on_failure: OnFailure
    on_interrupted: OnInterrupted
    concurrency: int
    locking: Locking
    token: str | None

    def __post_init__(self) -> None:
        check_choice("on_failure", self.on_failure, OnFailure)
        check_choice("on_interrupted", self.on_interrupted, OnInterrupted)
        check_count("concurrency", self.concurrency, 1)
        if self.token is not None:
            urns.check_name(self.token, "token")


def approve(blueprint: Blueprint, terms: Terms) -> Callable[[str], bool]:
    """Raise `UnsafeChangeError` with all that is refused, or else say whose data may be lost."""
    names = Names(blueprint.declared, blueprint.ledger)
    may_delete = _consent(terms.allow_delete, names, "allow_delete=")
    may_lose_data = _consent(terms.allow_data_loss, names, spelled("allow_data_loss="))
    refusals = [
        refusal
        for refusal in blueprint.refusals
        if not (refusal.unless == "allow_data_loss" and may_lose_data(refusal.urn))
        and not (refusal.unless == "on_interrupted" and terms.on_interrupted == "retry")
    ]
    for deletion in blueprint.deletions.values():
        urn = deletion.record.urn
        if terms.allow_delete is not True and not may_delete(urn):
            refusals.append(unasked_deletion(blueprint, deletion))
        if terms.on_failure == "rollback" and deletion.is_first:
            problem = "is deleted before its replacement is made, which no rollback can undo."
            refusals.append(Refusal(urn, f"{urns.label(urn)} {problem} Give it Options(create_before_delete=True)."))
    if refusals:
        lines = listing([refusal.message for refusal in refusals], most=20, separator="\n- ")
        lines += "".join(f"\n{hint}" for hint in itertools.islice(rename_warnings(blueprint), 20))
        raise UnsafeChangeError(
            f"App {quoted(blueprint.ledger.app)} was not changed, for {counted(len(refusals), 'reason')}:\n- {lines}",
            urns=list(dict.fromkeys(refusal.urn for refusal in refusals)),
        )
    return may_lose_data


def _consent(given: Consent, names: Names, keyword: str) -> Callable[[str], bool]:
    if isinstance(given, bool):
        return lambda urn: given
    # Consent for something that is already gone grants nothing, and may stay in the program.
    named = names.urns(given, keyword, must_exist=False)
    return lambda urn: within(urn, named)


async def confirmed(plan: Plan, session: Session, ledger: Ledger, concurrency: int, has_app: bool) -> Blueprint:
    """The blueprint behind `plan`, if applying it to `ledger` would do what the plan shows."""
    origin = plan._origin
    if origin and origin.setup is session.setup and origin.app is session.app:
        blueprint = origin.blueprint
        _check_state(blueprint.ledger.lineage, blueprint.ledger.serial, ledger)
        if origin.recovered == tuple(session.store.recovered):
            session.memory = origin.memory
            session.calls.secrets += origin.secrets
            await _check_scopes(blueprint, session)
            return blueprint
    shown, address = plan._contents, session.setup.backend.address
    if shown.app != session.app.name:
        raise StalePlanError(f"The plan is for app {quoted(shown.app)}, not for {quoted(session.app.name)}.")
    if shown.backend != address:
        raise StalePlanError(f"The plan is for the state in {printable(shown.backend)}, not in {printable(address)}.")
    _check_state(shown.lineage, shown.serial, ledger)
    if not (has_app or shown.scope.destroy):
        raise DeclarationError("A saved plan holds no code. Pass the app that it was made from: apply(plan, app=app).")
    if origin:
        session.memory = origin.memory
    blueprint, _ = await session.plan(ledger, shown.scope, concurrency, observed=shown.observed)
    fresh = await aside(blueprint.size, saved.contents_of, blueprint, address)
    if difference := await aside(blueprint.size, saved.first_difference, shown, fresh):
        raise StalePlanError(f"The program is not as it was when the plan was made, in {difference}. Plan again.")
    return blueprint


async def _check_scopes(blueprint: Blueprint, session: Session) -> None:
    """The providers were closed after the plan, and may come up pointing elsewhere."""
    await aside(blueprint.size, session.connections.link, blueprint.graph)
    pace = Pace()
    for node, decision in zip(blueprint.graph.nodes, blueprint.decisions, strict=True):
        if decision and decision.verdict in CHANGING and (settings := blueprint.providers[decision.provider]).scope:
            schema = node.declaration._schema
            connection = session.connections.configured(settings, node.urn)
            if not connection.is_ready:
                await connection.prepare(node.urn, schema.type, is_data=schema.kind == "data")
            if (scope := connection.settings.scope) != settings.scope:
                raise StalePlanError(
                    f"The plan is for {quoted(settings.scope)}, but provider {quoted(settings.name)} now points at "
                    f"{quoted(str(scope))}. Point it back, or plan again."
                )
            await pace.keep()


def _check_state(lineage: str | None, serial: int, ledger: Ledger) -> None:
    if (lineage, serial) != (ledger.lineage, ledger.serial):
        how = f"from serial {serial} to {ledger.serial}" if lineage in (None, ledger.lineage) else "for another"
        raise StalePlanError(f"The state of app {quoted(ledger.app)} has changed {how} since the plan. Plan again.")
