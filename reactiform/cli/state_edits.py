"""The `state` commands that change the state, and no object."""

import contextlib
from collections.abc import Iterator
from typing import Annotated

from cyclopts import Parameter, validators

from reactiform.cli import consent, progress, records, showing, terminal
from reactiform.cli.failures import CommandError
from reactiform.cli.flags import CHANGING, COMMON, STATE, ChangeFlags, CommonFlags, ProgramFile, StateFlags
from reactiform.cli.program import Program
from reactiform.cli.running import run
from reactiform.cli.state_views import ResourceName, entries, load
from reactiform.plan.selection import within
from reactiform.render.text import Line, Tone
from reactiform.state.entries import Entry, Put
from reactiform.state.envelope import Damaged
from reactiform.state.ledger import Ledger
from reactiform.values import urns
from reactiform.values.errors import DeclarationError
from reactiform.values.text import counted, quoted
from reactiform.workspace import Session, adoption_entries, engine_of


def adopt(
    file: ProgramFile,
    name: Annotated[str, Parameter(help="The resource, by id or URN.")],
    id: Annotated[str, Parameter(help="The object's import id.")],
    /,
    *,
    changing: ChangeFlags = CHANGING,
    common: CommonFlags = COMMON,
) -> int:
    """Record an existing object as a resource, and leave it as it is."""

    async def work(program: Program) -> None:
        app, workspace = program.app, program.workspace
        urns.check_name(id, "The import id")

        async def read(session: Session, ledger: Ledger) -> list[Entry]:
            return await adoption_entries(session, ledger, await program.urn(name), id)

        async with consent.previewing(program, changing) as edit:
            with progress.waiting("Reading"):
                found = await engine_of(workspace).reading(app, read)
            record = next(entry.record for entry in found if isinstance(entry, Put))
            terminal.report(
                [Line(f" <- adopt {urns.label(record.urn)}", "add"), *showing.value_lines(record.outputs), ""],
                [records.of_edit(record.urn, "adopt")],
            )
            state = await edit.commit(found, "adopt")
        showing.show_saved(state, "Adopted the object, which the next deploy brings in line with the program.")

    return run(file, common, work)


def forget(
    file: ProgramFile, /, *names: ResourceName, changing: ChangeFlags = CHANGING, common: StateFlags = STATE
) -> int:
    """Drop resources from the state, and keep their objects."""

    async def work(program: Program) -> None:
        if not names:
            raise CommandError("Give the NAME of what to forget: a resource, a group or a stack.")
        app, chosen = program.app, await program.urns(names)
        async with consent.previewing(program, changing) as edit:
            found = entries(program, await load(program), chosen)
            terminal.report(
                [*(Line(f"  / forget {entry.headline}", "change") for entry in found), ""],
                (records.of_edit(entry.record.urn, "forget") for entry in found),
            )
            await _warn_if_declared(program, [it.record.urn for it in found if it.record.kind == "resource"])
            size = counted(len(found), "resource")
            async with edit.agreed(f"Forget {size} of app {quoted(app.name)}?", "forget") as lock_id:
                state = await program.workspace.forget(app, chosen, lock_id=lock_id, **changing.signed)
        showing.show_saved(state, f"Forgot {size}. No object was changed.")

    return run(file, common, work, folder="state")


async def _warn_if_declared(program: Program, forgotten: list[str]) -> None:
    graph = program.app._graph
    if graph.open:
        with contextlib.suppress(DeclarationError):  # A `build` that fails must not stand in the way of a repair.
            graph = await engine_of(program.workspace).reading(program.app, Session.recorded_graph)
    if declared := sum(urn in graph.by_urn for urn in forgotten):
        warning = f"Warning: the program still declares {declared} of these, which a deploy would create again."
        terminal.say(Line(warning, "warning"))
    unbuilt = frozenset(graph.nodes[index].urn for index in graph.open)
    if unsure := sum(urn not in graph.by_urn and within(urn, unbuilt) for urn in forgotten):
        warning = f"Warning: a ForEach whose members are not known holds {unsure} of these, and may create them again."
        terminal.say(Line(warning, "warning"))


def restore(
    file: ProgramFile,
    /,
    *,
    serial: Annotated[int, Parameter(metavar="N", validator=validators.Number(gte=0))],
    allow_forget: bool = False,
    changing: ChangeFlags = CHANGING,
    common: StateFlags = STATE,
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
                (records.of_edit(urn, action) for action, urn in changes),
            )
            if lost := sum(action == "forget" for action, _ in changes):
                risk = f"Serial {serial} does not know {counted(lost, 'object')} that nothing would track any more."
            if risk and not allow_forget:
                raise CommandError(f"{risk} To go ahead all the same, pass --allow-forget.")
            if risk:
                terminal.say(Line(f"Warning: {risk}", "warning"))
            async with edit.agreed(f"Restore serial {serial} of app {quoted(app.name)}?", "restore") as lock_id:
                state = await program.workspace.restore(
                    app, serial, allow_forget=allow_forget, lock_id=lock_id, **changing.signed
                )
        showing.show_saved(state, f"Restored serial {serial}. No object was changed.")

    return run(file, common, work, folder="state")


_LOOKS: dict[str, tuple[str, Tone]] = {"forget": ("/", "remove"), "remember": ("+", "add"), "revert": ("~", "change")}


def _differences(now: Ledger, earlier: Ledger) -> Iterator[tuple[records.EditAction, str]]:
    today, then = ({key: it for key, it in one.records().items() if it.kind == "resource"} for one in (now, earlier))
    yield from (("forget", record.urn) for key, record in today.items() if key not in then)
    for key, record in then.items():
        if today.get(key) != record:
            yield "revert" if key in today else "remember", record.urn
