"""A deploy, an apply or a destroy: plan, show, ask, apply."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable

from reactiform import urns
from reactiform.cli import consent, interrupts, progress, showing, terminal
from reactiform.cli.flags import Applying
from reactiform.cli.program import Program
from reactiform.cli.showing import Outputs
from reactiform.errors import StalePlanError
from reactiform.render.text import Line
from reactiform.text import quoted
from reactiform.workspace.approval import Terms, approve
from reactiform.workspace.plan import Plan
from reactiform.workspace.session import Locking


async def change(
    program: Program, planning: Callable[[], Awaitable[Plan]], flags: Applying, *, no_delete: bool = False
) -> None:
    app, workspace = program.app, program.workspace
    terms = Terms(
        allow_delete=not no_delete,
        allow_data_loss=flags.allow_data_loss,
        on_failure=flags.on_failure,
        on_interrupted=flags.on_interrupted,
        concurrency=workspace._setup.concurrency,
        locking=Locking(flags.lock_timeout, flags.lock_id),
        token=None,
    )
    turn = consent.Turn(program, flags)
    while True:
        await turn.wait()
        with progress.waiting("Planning"):
            plan = await planning()
        if await turn.other():
            continue
        assert plan._origin is not None
        is_destroy = plan._origin.blueprint.scope.destroy
        _show_and_check(program, plan, terms)
        if not plan:
            if plan._origin.blueprint.confirms_imports:
                # It changes no object, and spares later plans from reading what was imported.
                await workspace.apply(plan, lock_timeout=turn.seconds_left, lock_id=flags.lock_id)
            outputs = (await workspace.state(app)).outputs
            break
        consent.ask(f"{'Destroy' if is_destroy else 'Deploy'} app {quoted(app.name)}?", flags.yes, what="The plan")
        try:
            outputs = await _apply(program, plan, terms, turn.seconds_left, is_destroy)
            break
        except StalePlanError:
            if not turn.seconds_left:
                raise
            interrupts.cancel_this_task()
            terminal.complain("Another run came first, so the plan is made again.")
    if not is_destroy:
        lines = [f"  {line}" for line in showing.output_lines(outputs)]
        terminal.report(["", "Outputs:", *lines] if lines else [], [showing.output_record(app.name, outputs)])


def _show_and_check(program: Program, plan: Plan, terms: Terms) -> None:
    """Raise what applying would refuse, so that nobody is asked in vain. What a flag allows is a warning."""
    assert plan._origin is not None
    showing.show_plan(program, plan, with_refusals=False)
    blueprint = plan._origin.blueprint
    approve(blueprint, terms)
    for refusal in blueprint.refusals:
        if refusal.unless == "allow_data_loss":
            risk = "holds data, which is lost when it is deleted or replaced"
        else:
            risk = "may exist already, and its create is sent again"
        terminal.say(Line(f"Warning: {urns.label(refusal.urn)} {risk}.", "warning"))


async def _apply(program: Program, plan: Plan, terms: Terms, lock_timeout: float, is_destroy: bool) -> Outputs:
    began = time.monotonic()
    with progress.waiting("Destroying" if is_destroy else "Deploying") as board:
        steps = progress.Steps(board, plan.warnings)
        async with program.workspace.start(
            plan,
            allow_delete=terms.allow_delete,
            allow_data_loss=terms.allow_data_loss,
            on_failure=terms.on_failure,
            on_interrupted=terms.on_interrupted,
            lock_timeout=lock_timeout,
            lock_id=terms.locking.id,
        ) as run:
            grace = progress.duration(program.workspace._setup.grace_period)
            notices = iter([f"Stopping: calls in flight get {grace} to finish. Interrupt again to abandon them."])

            def stop() -> None:
                run.cancel()
                board.title = "Stopping"
                steps.flush()
                terminal.complain(Line(next(notices, "Stopping now."), "warning"))

            interrupts.call(stop)
            async for event in run.events():
                steps.take(event)
            steps.flush()
            deployment = await run.result()
    took = progress.duration(time.monotonic() - began)
    verb = "destroyed" if is_destroy else "deployed"
    assert plan._origin is not None
    part = "The chosen part of app" if plan._origin.blueprint.scope.is_partial else "App"
    terminal.report([Line(f"{part} {quoted(plan.app)} was {verb} in {took}.", "add")], ())
    return deployment.outputs
