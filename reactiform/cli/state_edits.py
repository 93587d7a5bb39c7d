"""The `state` commands that change the state, and no object."""

from collections.abc import Iterator
from typing import Annotated

from cyclopts import Parameter, validators

from reactiform import urns
from reactiform.cli import consent, progress, showing, terminal
from reactiform.cli.failures import CommandError
from reactiform.cli.flags import CHANGING, COMMON, Changing, Common, File, single
from reactiform.cli.program import Program
from reactiform.cli.running import run
from reactiform.cli.state_views import Name, entries, load
from reactiform.contracts.backend import Backend
from reactiform.render.text import Line, Tone
from reactiform.state.envelope import Damaged
from reactiform.state.ledger import Ledger
from reactiform.text import counted, kind_of, quoted
from reactiform.workspace.workspace import Workspace


def forget(file: File, /, *names: Name, changing: Changing = CHANGING, common: Common = COMMON) -> int:
    """Drop resources from the state, and keep their objects."""

    async def work(program: Program) -> None:
        if not names:
            raise CommandError("Give the NAME of what to forget: a resource, a group or a stack.")
        app = program.app
        async with consent.previewing(program, changing) as edit:
            found = entries(program, await load(program), names)
            terminal.report(
                [*(Line(f"  / forget {entry.headline}", "change") for entry in found), ""],
                ({"kind": "state_change", "urn": entry.record.urn, "action": "forget"} for entry in found),
            )
            if declared := sum(it.record.kind == "resource" and it.record.urn in app._graph.by_urn for it in found):
                warning = f"Warning: the program still declares {declared} of these, which a deploy would create again."
                terminal.say(Line(warning, "warning"))
            size = counted(len(found), "resource")
            async with edit.agreed(f"Forget {size} of app {quoted(app.name)}?", "forget") as lock_id:
                state = await program.workspace.forget(app, names, lock_id=lock_id)
        showing.show_saved(state, f"Forgot {size}. No object was changed.")

    return run(file, common, work)


def restore(
    file: File,
    /,
    *,
    serial: Annotated[int, Parameter(metavar="N", validator=validators.Number(gte=0))],
    allow_forget: bool = False,
    changing: Changing = CHANGING,
    common: Common = COMMON,
) -> int:
    """Make an earlier state the current one.

    Parameters
    ----------
    serial
        The earlier state, from the history.
    allow_forget
        Go ahead though that loses track of objects made since.
    """

    async def work(program: Program) -> None:
        app = program.app
        async with consent.previewing(program, changing) as edit:
            earlier = await load(program, serial)
            try:
                now, risk = await load(program), ""
            except Damaged:
                now, risk = Ledger(app.name), "The current state cannot be read, so what was made since is not known."
            changes = list(_differences(now, earlier))
            terminal.report(
                [
                    Line(f"  {_LOOKS[action][0]} {action} {urns.label(urn)}", _LOOKS[action][1])
                    for action, urn in changes
                ]
                + [Line("" if changes else f"Serial {serial} records the same objects as the current state.")],
                ({"kind": "state_change", "urn": urn, "action": action} for action, urn in changes),
            )
            if lost := sum(action == "forget" for action, _ in changes):
                risk = f"Serial {serial} does not know {counted(lost, 'object')} that nothing would track any more."
            if risk and not allow_forget:
                raise CommandError(f"{risk} To go ahead all the same, pass --allow-forget.")
            if risk:
                terminal.say(Line(f"Warning: {risk}", "warning"))
            async with edit.agreed(f"Restore serial {serial} of app {quoted(app.name)}?", "restore") as lock_id:
                state = await program.workspace.restore(app, serial, allow_forget=allow_forget, lock_id=lock_id)
        showing.show_saved(state, f"Restored serial {serial}. No object was changed.")

    return run(file, common, work)


_LOOKS: dict[str, tuple[str, Tone]] = {"forget": ("/", "remove"), "remember": ("+", "add"), "revert": ("~", "change")}


def _differences(now: Ledger, earlier: Ledger) -> Iterator[tuple[str, str]]:
    today, then = ({key: it for key, it in one.records().items() if it.kind == "resource"} for one in (now, earlier))
    yield from (("forget", record.urn) for key, record in today.items() if key not in then)
    for key, record in then.items():
        if today.get(key) != record:
            yield "revert" if key in today else "remember", record.urn


def copy(
    file: File,
    /,
    *,
    to: Annotated[str, single("VARIABLE")],
    changing: Changing = CHANGING,
    common: Common = COMMON,
) -> int:
    """Copy the state to another backend, and retire this one.

    Parameters
    ----------
    to
        The program's variable that holds the other Workspace, or Backend.
    """

    async def work(program: Program) -> None:
        app, workspace, target = program.app, program.workspace, program.spare
        if not isinstance(target, Workspace | Backend):
            raise CommandError(f"--to takes a Workspace or a Backend, but `{to}` gives {kind_of(target)}.")
        here = workspace._setup.backend.address
        there = (target._setup.backend if isinstance(target, Workspace) else target).address
        async with consent.previewing(program, changing) as edit:
            terminal.report(
                [
                    f"The state of app {quoted(app.name)} is copied, with its history,",
                    f"  from  {here}",
                    f"  to    {there}",
                    "The first is then emptied and retired, so that no two states manage one object.",
                ],
                [{"kind": "copy", "app": app.name, "from": here, "to": there}],
            )
            async with edit.agreed("Copy the state, and retire the first?", "copy") as lock_id:
                with progress.waiting("Copying"):
                    state = await workspace.move_state(app, target, lock_id=lock_id)
        showing.show_saved(state, f"Copied {counted(len(state.resources), 'resource')}.")
        setting = to if isinstance(target, Workspace) else f"Workspace({to}, ...)"
        terminal.say(f"Now change the program: workspace = {setting}")

    return run(file, common, work, spare=to)
