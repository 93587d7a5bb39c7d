"""`export_terraform`: handing an app's objects over to Terraform."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import anyio
import anyio.to_thread

from reactiform import urns
from reactiform.dispatch.connections import provider_name
from reactiform.dispatch.pacing import aside
from reactiform.dsl.app import App
from reactiform.errors import NotDeployedError, UnsafeChangeError
from reactiform.plan.blueprint import Blueprint
from reactiform.plan.diff import policy_of
from reactiform.plan.selection import Scope
from reactiform.state.entries import Drop
from reactiform.state.ledger import Ledger
from reactiform.state.records import with_guards
from reactiform.terraform import statefile
from reactiform.terraform.addresses import address_of
from reactiform.terraform.checkout import Checkout
from reactiform.terraform.directory import Directory
from reactiform.terraform.layout import Layout, Past, lay_out
from reactiform.terraform.migration.files import FilePath
from reactiform.terraform.migration.handover import commit_with
from reactiform.terraform.migration.importing import check_arguments
from reactiform.terraform.migration.results import Export
from reactiform.terraform.rendering import directory_for, past_of
from reactiform.terraform.shelf import Shelf
from reactiform.terraform.snapshots import Snapshot
from reactiform.text import listing, quoted
from reactiform.workspace.session import Locking, Session
from reactiform.workspace.workspace import Workspace


async def export_terraform(
    workspace: Workspace,
    app: App,
    directory: FilePath | None = None,
    *,
    preview: bool = False,
    lock_timeout: float = 0,
    lock_id: str | None = None,
) -> Export:
    """Turn the app's state into the Terraform states of its rendered folders, in one commit that touches no object.

    The engine lets go of the objects, so that nothing manages them twice. With `directory`, the folders are rendered
    there, each with its terraform.tfstate. A `preview` writes nothing and takes no lock.
    """
    check_arguments(workspace, app, preview)
    place = None if directory is None else directory_for(workspace, app, directory)

    async def look(session: Session, ledger: Ledger) -> Export:
        return (await _worked_out(session, ledger, await Shelf.load(session.store), place))[0]

    async def hand_over(session: Session) -> Export:
        async with place.claimed(lock_timeout) if place else contextlib.nullcontext():
            ledger = await session.load()
            shelf = await Shelf.load(session.store)
            result, layout, states = await _worked_out(session, ledger, shelf, place)
            if place:
                await anyio.to_thread.run_sync(place.write, layout)
            shelf.index.folders.update({folder: layout.modules[folder].record() for folder in states})
            # The stacks' outputs stay, for other apps to read. Terraform's runs keep them up to date.
            await commit_with(shelf, states, ledger, [*map(Drop, ledger.objects)])
            if place:
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(place.prepare_work)
                    await Checkout(place, shelf, session.calls.progress.warn).check_out(states)
            return result

    if preview:
        return await workspace._reading(app, look)
    return await workspace._changing(app, "export", Locking(lock_timeout, lock_id), hand_over)


async def _worked_out(
    session: Session, ledger: Ledger, shelf: Shelf, place: Directory | None
) -> tuple[Export, Layout, dict[str, Snapshot]]:
    from reactiform.terraform.migration.folder_states import FolderStates  # It loads gRPC.

    app, graph = session.app, session.connections.link(session.app._graph)
    if not any(record.kind == "resource" for record in ledger.records().values()):
        why = "is Terraform's already" if shelf.states else "has no resources in its state"
        raise NotDeployedError(f"App {quoted(app.name)} {why}, so there is nothing to export.")
    blueprint = await aside(len(graph.nodes), Blueprint, ledger, graph, Scope())
    if problems := dict(_unfinished(blueprint)):
        lines = listing([f"{urns.label(urn)} {problem}." for urn, problem in problems.items()], separator="\n- ")
        raise UnsafeChangeError(f"Nothing was exported. Deploy the app first, since:\n- {lines}", urns=list(problems))
    past = await anyio.to_thread.run_sync(past_of, place, app, shelf) if place else Past(states=shelf.states)
    layout = await lay_out(session, past)
    states = await FolderStates(graph, blueprint.ledger, layout, session.memory).build()
    if taken := [quoted(it) for it, state in past.states.items() if it in states and not state.is_empty]:
        raise UnsafeChangeError(
            f"Nothing was exported: there is a Terraform state for the folder {listing(taken)} already, which would "
            "be lost. Import it first, or move it away."
        )
    size, current = len(graph.nodes), blueprint.ledger.current
    files = await aside(size, lambda: {folder: statefile.write(state) for folder, state in states.items()})
    snapshots = await aside(size, lambda: {folder: Snapshot.parse(data) for folder, data in files.items()})
    declared = [node.urn for node in graph.nodes[: graph.declared] if node.declaration._schema.kind == "resource"]
    warnings = [
        f"{urns.label(urn)} is not deployed, so Terraform creates it." for urn in declared if urn not in current
    ]
    warnings += [
        f"{urns.label(urn)} is tainted, so Terraform replaces it." for urn, it in current.items() if it.tainted
    ]
    addresses = {urn: address_of(urn) for urn in declared if urn in current}
    result = Export(
        app=app.name,
        exported={urn: f"{address.folder}/{address}" for urn, address in addresses.items()},
        states=files,
        warnings=(*warnings, *layout.warnings),
    )
    return result, layout, snapshots


def _unfinished(blueprint: Blueprint) -> Iterator[tuple[str, str]]:
    """What Terraform would finish without the engine's guards, or could not finish at all."""
    graph, ledger = blueprint.graph, blueprint.ledger
    for instance, record in ledger.objects.items():
        if record.kind == "data":
            continue
        if instance in blueprint.replays:
            yield record.urn, "has an interrupted create"
        elif not ledger.is_current(instance):
            yield record.urn, "has an old object that awaits deletion"
        elif record.urn not in graph.by_urn:
            yield record.urn, "is no longer declared"
        elif record.provider.name != provider_name(node := graph.nodes[graph.by_urn[record.urn]]):
            yield record.urn, "has changed its provider"
        elif with_guards(policy := policy_of(node), record.options) != policy:
            yield record.urn, "has a guard that the program lifts"
