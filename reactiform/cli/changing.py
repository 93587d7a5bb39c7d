"""A deploy or a destroy: plan, show, ask, apply."""

from __future__ import annotations

import time

import anyio

from reactiform import urns
from reactiform.cli import interrupts, terminal
from reactiform.cli.failures import CommandError
from reactiform.cli.flags import Applying
from reactiform.cli.program import Program
from reactiform.cli.showing import Outputs, progress_line
from reactiform.contracts.lock import held_error
from reactiform.errors import StalePlanError
from reactiform.render.text import Line
from reactiform.text import quoted
from reactiform.workspace.approval import Terms, approve
from reactiform.workspace.plan import Plan
from reactiform.workspace.session import Locking

_POLL = 0.2


async def change(program: Program, flags: Applying, *, destroy: bool) -> Outputs:
    app, workspace = program
    terms = Terms(
        allow_delete=True,
        allow_data_loss=flags.allow_data_loss,
        on_failure=flags.on_failure,
        on_interrupted=flags.on_interrupted,
        concurrency=flags.concurrency or workspace._setup.concurrency,
        locking=Locking(flags.lock_timeout, None),
        token=None,
    )
    deadline = time.monotonic() + flags.lock_timeout
    while True:
        plan = await _plan_at_rest(program, destroy, deadline)
        _show_and_check(plan, terms)
        if not plan:
            return (await workspace.state(app)).outputs
        if not flags.yes:
            _ask(f"{'Destroy' if destroy else 'Deploy'} app {quoted(app.name)}?")
        try:
            return await _apply(program, plan, terms, max(0, deadline - time.monotonic()), destroy)
        except StalePlanError:
            if time.monotonic() >= deadline:
                raise
            interrupts.cancel_this_task()
            terminal.complain("Another run came first, so here is a new plan.")


async def _plan_at_rest(program: Program, destroy: bool, deadline: float) -> Plan:
    """A plan made during another run is stale by the time that ends, and takes its calls for interrupted ones."""
    app, workspace = program
    is_waiting = False
    while True:
        if (holder := await workspace.locked(app)) is None:
            plan = await workspace.plan(app, destroy=destroy)
            if (holder := await workspace.locked(app)) is None:
                return plan
        if time.monotonic() >= deadline:
            raise held_error(app.name, holder)
        if not is_waiting:
            terminal.complain(f"Waiting for the {holder.operation} by {holder.user}@{holder.host} to end.")
            is_waiting = True
        await anyio.sleep(_POLL)


def _show_and_check(plan: Plan, terms: Terms) -> None:
    """Raise what applying would refuse, so that nobody is asked in vain. What a flag allows is a warning."""
    assert plan._origin is not None
    terminal.say(*(line for line in plan._lines() if line.tone != "refusal"))
    blueprint = plan._origin.blueprint
    approve(blueprint, terms)
    for refusal in blueprint.refusals:
        if refusal.unless == "allow_data_loss":
            risk = "holds data, which is lost when it is deleted or replaced"
        else:
            risk = "may exist already, and its create is sent again"
        terminal.say(Line(f"Warning: {urns.label(refusal.urn)} {risk}.", "warning"))


def _ask(question: str) -> None:
    if not terminal.can_ask():
        raise CommandError("Nothing was changed, as there is no terminal to ask on. To apply this plan, pass --yes.")
    try:
        with interrupts.raising():
            is_agreed = terminal.agrees(question)
    except KeyboardInterrupt:
        terminal.complain("")
        is_agreed = False
    if not is_agreed:
        raise CommandError("The plan was declined. Nothing was changed.")


async def _apply(program: Program, plan: Plan, terms: Terms, lock_timeout: float, destroy: bool) -> Outputs:
    began = time.monotonic()
    async with program.workspace.start(
        plan,
        allow_data_loss=terms.allow_data_loss,
        on_failure=terms.on_failure,
        on_interrupted=terms.on_interrupted,
        concurrency=terms.concurrency,
        lock_timeout=lock_timeout,
    ) as run:
        notices = iter(["Stopping: calls in flight may finish. Interrupt again to abandon them."])

        def stop() -> None:
            run.cancel()
            terminal.complain(Line(next(notices, "Stopping now."), "warning"))

        interrupts.call(stop)
        async for event in run.events():
            if event.message not in plan.warnings and (line := progress_line(event)):
                terminal.say(line)
        deployment = await run.result()
    verb = "destroyed" if destroy else "deployed"
    terminal.say(Line(f"App {quoted(plan.app)} was {verb} in {time.monotonic() - began:.1f} s.", "add"))
    return deployment.outputs
