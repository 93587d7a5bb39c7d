"""`export_terraform`: handing an app's objects over to Terraform."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping

import anyio
import anyio.to_thread

from reactiform.contracts.fakes import refuse_sandbox
from reactiform.dsl.app import App
from reactiform.dsl.evaluator import Evaluator
from reactiform.dsl.placement import Placed, provider_name
from reactiform.plan.baseline import Baseline, baseline_of, recorded_attributes
from reactiform.plan.identity import renamed
from reactiform.plan.selection import Scope
from reactiform.state.entries import Drop
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record, with_guards
from reactiform.system.pacing import aside
from reactiform.terraform.folders import statefile
from reactiform.terraform.folders.addresses import address_of
from reactiform.terraform.folders.checkout import Checkout
from reactiform.terraform.folders.directory import RenderDirectory
from reactiform.terraform.folders.folder_state import FolderState
from reactiform.terraform.folders.folder_store import FolderStore
from reactiform.terraform.folders.layout import Layout, PriorFolders, lay_out, whole_graph
from reactiform.terraform.folders.rendering import directory_for, read_prior
from reactiform.terraform.migration import handover
from reactiform.terraform.migration.files import FilePath
from reactiform.terraform.migration.importing import check_arguments
from reactiform.terraform.migration.results import Export
from reactiform.values import urns
from reactiform.values.compare import differs
from reactiform.values.errors import NotDeployedError, UnsafeChangeError
from reactiform.values.marks import Values
from reactiform.values.text import listing, quoted
from reactiform.workspace import LockOptions, Session, Workspace, engine_of


async def export_terraform(
    workspace: Workspace,
    app: App,
    directory: FilePath | None = None,
    *,
    preview: bool = False,
    lock_timeout: float = 0,
    lock_id: str | None = None,
    actor: str | None = None,
    note: str | None = None,
) -> Export:
    """Turn the app's state into the Terraform states of its rendered folders, in one commit that touches no object.

    The engine lets go of the objects, so that nothing manages them twice. With `directory`, the folders are rendered
    there, each with its terraform.tfstate. A `preview` writes nothing and takes no lock.
    """
    check_arguments(workspace, app, preview)
    refuse_sandbox(engine_of(workspace).setup.providers, "An export asks real plugins")
    place = None if directory is None else directory_for(workspace, app, directory)

    async def look(session: Session, ledger: Ledger) -> Export:
        return (await _prepare(session, ledger, await FolderStore.load(session.store), place))[0]

    async def hand_over(session: Session) -> Export:
        async with place.claimed(lock_timeout) if place else contextlib.nullcontext():
            ledger = await session.load()
            folder_store = await FolderStore.load(session.store)
            result, layout, states = await _prepare(session, ledger, folder_store, place)
            if place:
                await anyio.to_thread.run_sync(place.write, layout)
            folder_store.index.folders.update({folder: layout.modules[folder].record() for folder in states})
            # The stacks' outputs stay, for other apps to read. Terraform's runs keep them up to date.
            await handover.commit_with(folder_store, states, ledger, [*map(Drop, ledger.objects)])
            if place:
                with anyio.CancelScope(shield=True):
                    await anyio.to_thread.run_sync(place.prepare_work)
                    await Checkout(place, folder_store, session.progress.warn).check_out(states)
            return result

    if preview:
        return await engine_of(workspace).reading(app, look)
    return await engine_of(workspace).session(app, hand_over, ("export", LockOptions(lock_timeout, lock_id)))


async def _prepare(
    session: Session, ledger: Ledger, folder_store: FolderStore, place: RenderDirectory | None
) -> tuple[Export, Layout, dict[str, FolderState]]:
    from reactiform.terraform.migration.state_builder import StateBuilder  # It loads gRPC.

    app, graph = session.app, whole_graph(session)
    handover.check_not_interrupted(folder_store, "exported")
    if not any(record.kind == "resource" for record in ledger.records().values()):
        if folder_store.states:
            advice = "`reactiform terraform plan --keep-states` puts its states in the folders."
            raise NotDeployedError(f"App {quoted(app.name)} is Terraform's already. {advice}")
        raise NotDeployedError(f"App {quoted(app.name)} has no resources in its state, so there is nothing to export.")
    baseline = await aside(len(graph.nodes), baseline_of, ledger, graph, Scope())
    if problems := dict(_unfinished(baseline, await _configs(session, baseline))):
        lines = listing([f"{urns.label(urn)} {problem}." for urn, problem in problems.items()], separator="\n- ")
        raise UnsafeChangeError(f"Nothing was exported. Deploy the app first, since:\n- {lines}", urns=list(problems))
    prior = (
        await anyio.to_thread.run_sync(read_prior, place, app, folder_store)
        if place
        else PriorFolders(states=folder_store.states)
    )
    layout = await lay_out(session, prior)
    states = await StateBuilder(graph, baseline.ledger, layout, session.memory).build()
    current = baseline.ledger.current
    # An app that was taken back only in part has folders that never left Terraform.
    leaving = {address_of(urn).folder for urn in current} if folder_store.states else set()
    states = {
        folder: state for folder, state in states.items() if folder in leaving or folder not in folder_store.states
    }
    if taken := [quoted(it) for it, state in prior.states.items() if it in states and not state.is_empty]:
        raise UnsafeChangeError(
            f"Nothing was exported: there is a Terraform state for the folder {listing(taken)} already, which would "
            "be lost. Import it first, or move it away."
        )
    size = len(graph.nodes)
    files = await aside(size, lambda: {folder: statefile.write(state) for folder, state in states.items()})
    parsed = await aside(size, lambda: {folder: FolderState.parse(data) for folder, data in files.items()})
    declared = [node for node in graph.declarations() if node.declaration._schema.kind == "resource"]
    addresses = {node.urn: address_of(node.urn) for node in declared if node.urn in current}
    result = Export(
        app=app.name,
        exported={urn: f"{address.folder}/{address}" for urn, address in addresses.items()},
        states=files,
        warnings=(*_warnings(declared, current, handover.held(folder_store)), *layout.warnings),
    )
    return result, layout, parsed


def _warnings(declared: list[Placed], current: Mapping[str, Record], held: set[str]) -> Iterator[str]:
    for node in declared:
        if node.urn in current and current[node.urn].tainted:
            yield f"{urns.label(node.urn)} is tainted, so Terraform replaces it."
        elif not (node.urn in current or node.urn in held or node.options.import_id):
            yield f"{urns.label(node.urn)} is not deployed, so Terraform creates it."
    for urn, record in current.items():
        if name := next((name for name, value in record.inputs.items() if _is_relative(name, value)), None):
            yield (
                f"{urns.label(urn)} has a relative path as its {name}. Terraform starts from the rendered folder, and "
                "may miss the file and make another."
            )


def _is_relative(name: str, value: object) -> bool:
    return type(value) is str and (value.startswith(("./", "../")) or (name == "filename" and not os.path.isabs(value)))


async def _configs(session: Session, baseline: Baseline) -> dict[str, Values]:
    """By name, the config that the program gives each provider that it uses."""
    graph, current = baseline.graph, baseline.ledger.current
    nodes = graph.declarations()
    evaluator = Evaluator(session.memory, recorded_attributes(graph, baseline.ledger))
    evaluator.open_ended.update(node.owner for node in nodes if node.urn not in current)
    names = {provider_name(node) for node in nodes if node.urn in current}
    return {name: (await session.connections.declared(name, evaluator)).config for name in sorted(names)}


def _unfinished(baseline: Baseline, configs: Mapping[str, Values]) -> Iterator[tuple[str, str]]:
    """What Terraform would finish without the engine's guards, or could not finish at all."""
    graph, ledger = baseline.graph, baseline.ledger
    attempts = ledger.unsettled_updates()
    for instance, record in ledger.objects.items():
        if record.kind == "data":
            continue
        if instance in baseline.replays:
            yield record.urn, "has an interrupted create"
        elif renamed(record, attempts.get(instance, record)):
            yield record.urn, "may have another name, after an update that did not finish"
        elif not ledger.is_current(instance):
            yield record.urn, "has an old object that awaits deletion"
        elif record.urn not in graph.by_urn:
            yield record.urn, "is no longer declared"
        elif record.provider.name != provider_name(node := graph.nodes[graph.by_urn[record.urn]]):
            yield record.urn, "has changed its provider"
        elif differs(record.provider.config, configs[record.provider.name]):
            # Terraform would look for it in the new place, and make a second one there.
            yield record.urn, "was made under other settings of its provider"
        elif with_guards(policy := node.policy, record.options) != policy:
            yield record.urn, "has a guard that the program lifts"
