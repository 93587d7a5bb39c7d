"""The `state` commands that read."""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

from cyclopts import Parameter

from reactiform.cli import records, showing, terminal
from reactiform.cli.failures import CommandError
from reactiform.cli.flags import STATE, ProgramFile, Serial, ShowSecrets, StateFlags
from reactiform.cli.program import Program
from reactiform.cli.running import run
from reactiform.plan import selection
from reactiform.render.text import Line
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.state.view import view
from reactiform.values import urns
from reactiform.values.errors import StateError
from reactiform.values.graphs import reachable
from reactiform.values.marks import reveal
from reactiform.values.paths import format_path
from reactiform.values.text import counted, quoted
from reactiform.workspace import engine_of

ResourceName = Annotated[str, Parameter(name="NAME", help="Resources, groups or stacks, by name or URN.")]

_GUARDS: tuple[records.ResourceMark, ...] = ("protect", "holds_data", "retain_on_delete")


class ListedRecord(NamedTuple):
    record: Record
    marks: tuple[str, ...]

    @property
    def headline(self) -> str:
        return urns.label(self.record.urn) + "".join(f" [{mark}]" for mark in self.marks)

    @property
    def facts(self) -> dict[str, object]:
        return {"kind": "resource", "urn": self.record.urn, "type": self.record.type, "marks": self.marks}


async def load(program: Program, serial: int | None = None) -> Ledger:
    return await engine_of(program.workspace).load(program.app, serial)


def _warn_if_unfinished(ledger: Ledger) -> None:
    if ledger.unfinished:
        showing.warn_if_unfinished(view(ledger))


def entries(program: Program, ledger: Ledger, names: Sequence[str] = ()) -> list[ListedRecord]:
    """The records under `names`, or all of them. A name with none is an error."""
    known = selection.TargetResolver(program.app._graph, ledger)
    named = {urn for name in names for urn in known.urns(name, f"App {quoted(ledger.app)}")}
    chosen = frozenset(named)
    found = [record for record in ledger.records().values() if not names or selection.within(record.urn, chosen)]
    if empty := named.difference(around for record in found for around in urns.containers(record.urn)):
        graph, urn = program.app._graph, min(empty)
        is_declared = any(it.urn == urn for it in (*graph.nodes, *graph.containers.values()))
        how = "is declared" if is_declared else "would be in a ForEach"
        raise CommandError(f"{urns.label(urn)} {how}, but the state has nothing of it.")
    return [ListedRecord(record, tuple(_marks(ledger, record))) for record in sorted(found, key=lambda it: it.urn)]


def _marks(ledger: Ledger, record: Record) -> Iterator[records.ResourceMark]:
    if record.kind == "data":
        yield "data"
    if record.instance in ledger.objects and not ledger.is_current(record.instance):
        yield "replaced"
    if record.instance in ledger.intents:
        yield "interrupted"
    if record.tainted:
        yield "tainted"
    if record.dirty == "drift":
        yield "drifted"
    if record.dirty == "imported":
        yield "imported"
    yield from (guard for guard in _GUARDS if getattr(record.options, guard))


def list_(file: ProgramFile, /, *names: ResourceName, serial: Serial = None, common: StateFlags = STATE) -> int:
    """List what the state records."""

    async def work(program: Program) -> None:
        found = entries(program, ledger := await load(program, serial), await program.urns(names))
        terminal.report((entry.headline for entry in found), (entry.facts for entry in found))
        if not found:
            terminal.complain(Line(f"The state of app {quoted(program.app.name)} is empty.", "note"))
        _warn_if_unfinished(ledger)

    return run(file, common, work, folder="state")


def show(
    file: ProgramFile,
    /,
    *names: ResourceName,
    serial: Serial = None,
    show_secrets: ShowSecrets = False,
    common: StateFlags = STATE,
) -> int:
    """Print recorded attributes."""

    async def work(program: Program) -> None:
        ledger = await load(program, serial)
        everything = ledger.records()
        for number, entry in enumerate(entries(program, ledger, await program.urns(names))):
            record = entry.record
            values = {"inputs": record.inputs, "outputs": record.outputs or record.inputs}
            values = reveal(values) if show_secrets else values
            edges = reachable(record.edges, lambda it: ledger.barriers.get(it, ()))
            needs = sorted({everything[it].urn for it in edges if it in everything})
            lines = [*[Line("")] * bool(number), Line(entry.headline, "change"), Line(f"  # {record.urn}", "note")]
            scope = f", in {record.provider.scope}" if record.provider.scope else ""
            lines.append(Line(f"  # provider {quoted(record.provider.name)}{scope}", "note"))
            lines += (Line(f"  # depends on {urns.label(urn)}", "note") for urn in needs[:10])
            lines += [Line(f"  # and on {len(needs) - 10} more", "note")] * (len(needs) > 10)
            lines += (Line(f"  {format_path((key,))} = {showing.whole(it)}") for key, it in values["outputs"].items())
            place = {"provider": record.provider.name, "scope": record.provider.scope}
            terminal.report(lines, [entry.facts | {"kind": "record", "needs": needs, **place, **values}])
        _warn_if_unfinished(ledger)

    return run(file, common, work, folder="state")


def history(file: ProgramFile, /, *, common: StateFlags = STATE) -> int:
    """List the earlier states that are kept."""

    async def work(program: Program) -> None:
        kept = await program.workspace.history(program.app)
        terminal.report(
            [Line("serial  saved", "note")] * bool(kept)
            + [Line(f"{it.serial:>6}  {showing.moment(it.time)}") for it in kept],
            (records.of("history", it) for it in kept),
        )
        try:
            state = await program.workspace.state(program.app)
        except StateError as error:  # That is when the history is needed most.
            terminal.complain(Line(f"Warning: {error}", "warning"))
        else:
            size = counted(len(state.resources), "resource")
            terminal.report(
                [f"App {quoted(state.app)} is at serial {state.serial}, with {size}."],
                [records.of("state", state)],
            )

    return run(file, common, work, folder="state")
