"""The last checks before a plan is carried out: is it still true, and has the caller agreed to all of it?"""

from __future__ import annotations

import anyio

from reactiform.plan.diff import CALLING
from reactiform.plan.guards import Consent, refused, rename_hints
from reactiform.plan.objects import Refusal
from reactiform.plan.result import PlanResult
from reactiform.plan.saved import Contents, contents_of, first_difference
from reactiform.plan.selection import TargetResolver
from reactiform.plan.steps import with_values_kept
from reactiform.state.ledger import Ledger
from reactiform.system.pacing import Pace, aside
from reactiform.values import urns
from reactiform.values.errors import DeclarationError, StalePlanError
from reactiform.values.text import printable, quoted
from reactiform.values.wording import spelled
from reactiform.workspace.options import ApplyOptions
from reactiform.workspace.plan import Plan
from reactiform.workspace.session import Session


def approve(plan: PlanResult, options: ApplyOptions, is_first_round: bool = True) -> Consent:
    """Raises `UnsafeChangeError` with all that is refused."""
    plan = with_values_kept(plan) if options.on_failure == "rollback" else plan
    consent = Consent(TargetResolver(plan.program, plan.ledger), options.allow_delete, options.allow_data_loss)
    may_retry = options.on_interrupted == "retry"
    refusals = [it for it in plan.refusals if not (consent.lifts(it) or (may_retry and it.unless == "on_interrupted"))]
    for deletion in plan.deletions.values():
        urn = deletion.record.urn
        if not consent.may_delete(urn):
            advice = spelled("name it in allow_delete, or apply a plan that shows it")
            refusals.append(Refusal(urn, f"{deletion.subject}. If that is meant, {advice}."))
        if options.on_failure == "rollback" and deletion.is_first:
            problem = "is deleted before its replacement is made, which no rollback can undo."
            option = spelled("Options(create_before_delete=True)")
            refusals.append(Refusal(urn, f"{urns.label(urn)} {problem} Give it {option}."))
    if refusals:
        outcome = f"App {quoted(plan.ledger.app)} was not changed" if is_first_round else "The next round was refused"
        raise refused(outcome, refusals, rename_hints(plan))
    return consent


async def confirmed(plan: Plan, session: Session, ledger: Ledger, concurrency: int | None, has_app: bool) -> PlanResult:
    """The result behind `plan`, if applying it to `ledger` would do what the plan shows."""
    origin, own = plan._origin, session.memory
    if origin:
        session.memory = origin.memory
    if origin and origin.setup is session.setup and origin.app is session.app:
        _check_state(origin.result.ledger.lineage, origin.result.ledger.serial, ledger)
        if origin.recovered == session.store.recovery_files.taken_in:
            session.calls.secrets.values += origin.secrets
            await _check_scopes(origin.result, session)
            return origin.result
    shown, address = plan._contents, session.setup.backend.address
    if shown.app != session.app.name:
        raise StalePlanError(f"The plan is for app {quoted(shown.app)}, not for {quoted(session.app.name)}.")
    if shown.backend != address and not await _has_moved(shown, address, ledger):
        raise StalePlanError(f"The plan is for the state in {printable(shown.backend)}, not in {printable(address)}.")
    _check_state(shown.lineage, shown.serial, ledger)
    if not (has_app or shown.scope.destroy):
        raise DeclarationError("A saved plan holds no code. Pass the app that it was made from: apply(plan, app=app).")
    # Functions keep their results, but modules are loaded again, with the providers of this workspace.
    own.calls, own.stack_output, session.memory = session.memory.calls, session.memory.stack_output, own
    result = await session.plan(ledger, shown.scope, concurrency, session.decider(shown.observed))
    fresh = await aside(result.size, contents_of, result, address)
    if difference := await aside(result.size, first_difference, shown, fresh):
        raise StalePlanError(f"The program is not as it was when the plan was made, in {difference}. Plan again.")
    return result


async def _has_moved(shown: Contents, address: str, ledger: Ledger) -> bool:
    """Whether a state in files has come here with its project's folder, as between two jobs of a pipeline."""
    if not (shown.backend.startswith("file:") and address.startswith("file:")):
        return False
    old, new = (anyio.Path(it.removeprefix("file:")) for it in (shown.backend, address))
    is_same = shown.lineage == ledger.lineage and (shown.lineage is not None or old.name == new.name)
    # Before the first deploy there is no state's folder to be gone, so the project's must be.
    while shown.lineage is None and old.name == new.name != "":
        old, new = old.parent, new.parent
    return is_same and not await old.exists()


async def _check_scopes(plan: PlanResult, session: Session) -> None:
    """The providers were closed after the plan, and may come up pointing elsewhere."""
    connections, pace = session.connections, Pace()
    # A destroy needs the providers and the rules of the program's modules too, but not a provider for each resource.
    await aside(plan.size, connections.take_in if plan.scope.destroy else connections.link, plan.program)
    # Credentials may read a data source that only the plan has read yet.
    data = (it for it in plan.changing() if it[0].declaration._kind == "data" and it[1].action == "record")
    connections.latest_pass = connections.evaluator({node.owner: decision.outputs for node, decision in data})
    for node, decision in plan.changing():
        if decision.action in CALLING and (settings := plan.providers[node.provider]).scope:
            schema = node.declaration._schema
            connection = connections.configured(settings, node.urn)
            if not connection.is_ready:
                connection = await connections.with_credentials(connection)
                await connection.prepare(node.urn, schema.type, is_data=schema.kind == "data")
            if (scope := connection.facts.settings.scope) != settings.scope:
                raise StalePlanError(
                    f"The plan is for {quoted(settings.scope)}, but provider {quoted(settings.name)} now points at "
                    f"{quoted(str(scope))}. Point it back, or plan again."
                )
            await pace.keep()


def _check_state(lineage: str | None, serial: int, ledger: Ledger) -> None:
    if (lineage, serial) != (ledger.lineage, ledger.serial):
        how = f"from serial {serial} to {ledger.serial}" if lineage in (None, ledger.lineage) else "for another"
        raise StalePlanError(f"The state of app {quoted(ledger.app)} has changed {how} since the plan. Plan again.")
