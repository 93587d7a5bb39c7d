"""`lay_out`: from an app, and what is known of its folders, to a `Module` for each folder. It writes nothing."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from collections.abc import Set as AbstractSet
from pathlib import Path
from typing import TYPE_CHECKING, cast

import anyio.to_thread
import attrs

from reactiform.dsl.declaration import Declaration, located
from reactiform.dsl.evaluator import EvaluationError, Evaluator
from reactiform.dsl.expanding import Loaded
from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import Placed, provider_name
from reactiform.system.pacing import Pace
from reactiform.terraform.folders import hcl
from reactiform.terraform.folders.addresses import address_of, folder_of, label, module_address
from reactiform.terraform.folders.expressions import Site, Translator, explained, is_sensitive
from reactiform.terraform.folders.folder_state import FolderState
from reactiform.terraform.folders.manifest import FolderRecord, Guards
from reactiform.terraform.folders.module import Module, ModuleOutput
from reactiform.terraform.folders.moves import Moves
from reactiform.terraform.folders.ordering import DependsOn, in_order
from reactiform.terraform.folders.provider_blocks import LoadedProvider, Providers, as_rendered
from reactiform.terraform.folders.references import References, ReferenceTarget
from reactiform.terraform.folders.resource_blocks import ResourceBlocks, guards_of
from reactiform.values import urns
from reactiform.values.errors import DeclarationError
from reactiform.values.intake import BadValue
from reactiform.values.text import counted, quoted, suggestion
from reactiform.workspace import Session

if TYPE_CHECKING:
    from reactiform.terraform.folders.module_blocks import ModuleBlock

_NO_RECORD = FolderRecord("")


@attrs.frozen(kw_only=True)
class PriorFolders:
    """What earlier renderings and runs have left. Each mapping but `moves` goes by folder."""

    states: Mapping[str, FolderState] = attrs.Factory(dict)
    applied: Mapping[str, FolderRecord] = attrs.Factory(dict)
    """The backend's records."""
    rendered: Mapping[str, FolderRecord] = attrs.Factory(dict)
    """The directory's records."""
    moves: Mapping[str, str] = attrs.Factory(dict)
    destroyed: frozenset[str] = frozenset()
    """The folders that are known to hold nothing."""
    outdated: Mapping[str, FolderState] = attrs.Factory(dict)
    """The files that a check-out would replace, and that Terraform run by hand would use."""


@attrs.frozen(kw_only=True, eq=False, repr=False)
class Layout:
    app: str
    modules: Mapping[str, Module]
    """By folder, each after those that it must follow."""
    moves: Mapping[str, str]
    moved: Mapping[str, FolderState]
    """The states that `moves` change, as they will be."""
    targets: Mapping[Declaration, ReferenceTarget]
    providers: Providers
    warnings: tuple[str, ...]


async def lay_out(
    session: Session, prior: PriorFolders | None = None, *, emptied: bool = False, by_hand_in: Path | None = None
) -> Layout:
    """With `emptied`, as if the app had no stacks, so that applying the folders destroys it.

    `by_hand_in` is the directory, if reactiform runs no Terraform there. Only then may the app hold a `Module`.
    """
    graph = Graph(session.app.name, ()) if emptied else whole_graph(session, allows_modules=by_hand_in is not None)
    return await _Builder(session, graph, prior or PriorFolders(), by_hand_in or Path()).build()


def whole_graph(session: Session, *, allows_modules: bool = False) -> Graph:
    """It must have every member, because Terraform deletes what a folder lacks."""
    for items in session.app._graph.items.values():
        if not isinstance(items.group, Loaded):
            raise DeclarationError(
                f"{located(items.group)}: its items hold a Future or a secret, and Terraform cannot call build when "
                "they are known. Give it plain items, and let build use the Futures, or deploy the app with reactiform."
            )
        if not allows_modules:
            raise DeclarationError(
                f"{located(items.group)}: reactiform cannot guard or hand over a module's resources in Terraform's "
                "states. Deploy the app with reactiform, or render it and run Terraform yourself."
            )
    return session.connections.link(session.app._graph)


class _Builder:
    def __init__(self, session: Session, graph: Graph, prior: PriorFolders, directory: Path) -> None:
        self._session = session
        self._directory = directory
        self._graph = graph
        self._prior = prior
        stacks = [urns.parse(placed.urn) for placed in graph.containers.values()]
        self._modules = {folder_of(it.stack): Module(folder_of(it.stack), it.stack) for it in stacks if not it.groups}
        self._targets: dict[Declaration, ReferenceTarget] = {}
        self._references = References(self._targets, self._modules)
        self._providers = Providers(session.connections, session.memory, self._targets)
        self._evaluator = Evaluator(session.memory, {})
        self._translators: dict[str, Translator] = {}
        self._moves = Moves(graph, prior.moves, prior.states)
        self._pace = Pace()

    def _translator(self, module: Module) -> Translator:
        if module.folder not in self._translators:
            self._translators[module.folder] = Translator(module, self._references, self._evaluator)
        return self._translators[module.folder]

    async def build(self) -> Layout:
        graph, prior, modules = self._graph, self._prior, self._modules
        nodes = graph.declarations()
        for node in nodes:
            await self._add_target(node)
        calls = await self._load_modules()
        depends_on = DependsOn(graph, [self._targets[node.owner].address for node in nodes], modules)
        await self._add_resources(nodes, depends_on)
        await self._add_modules(calls, depends_on)
        await self._add_outputs()
        suffixes: dict[str, list[str]] = {}
        for module in modules.values():
            for name in sorted(module.used_providers):
                await self._providers.use(self._providers.loaded[name], module, self._translator(module))
            for trigger in module.triggers.values():
                suffixes.setdefault(trigger.urn, []).append(trigger.suffix)
        for folder, record in sorted({**prior.rendered, **prior.applied}.items()):
            if folder not in modules and folder not in prior.destroyed:
                modules[folder] = Module(folder, record.stack, is_declared=False)
        moved = self._moves.moved_states(suffixes)
        for module in modules.values():
            module.awaits_move = module.folder in moved
            await self._add_prior(module, {**prior.states, **moved})
        self._add_vacated()
        timed = sum(node.options.timeout is not None for node in (*nodes, *(it.placed for it in calls)))
        warning = f"The option timeout of {counted(timed, 'resource')} has no effect in Terraform."
        return Layout(
            app=self._session.app.name,
            modules=in_order(modules),
            moves=self._moves.pending,
            moved=moved,
            targets=self._targets,
            providers=self._providers,
            warnings=(*[warning] * bool(timed), *(line for it in calls for line in it.warnings())),
        )

    async def _add_target(self, node: Placed) -> None:
        await self._pace.keep()
        name, schema = provider_name(node), node.declaration._schema
        if (loaded := await self._providers.named(name)) is None:
            raise DeclarationError(
                f"{urns.label(node.urn, type(node.member).__name__)}, option provider: {quoted(name)} runs in Python, "
                "so Terraform cannot manage this. Use a TerraformProvider, or keep it in an app of its own."
            )
        blocks = loaded.schema.data_sources if schema.kind == "data" else loaded.schema.resources
        if schema.type not in blocks:
            kind = "data source" if schema.kind == "data" else "resource"
            raise DeclarationError(
                f"{urns.label(node.urn)}: {loaded.plugin.source} {loaded.plugin.version} has no {kind} "
                f"{quoted(schema.type)}.{suggestion(schema.type, blocks)}"
            )
        self._targets[node.owner] = ReferenceTarget(address_of(node.urn), blocks[schema.type], node.declaration._inputs)

    async def _add_resources(self, nodes: list[Placed], depends_on: DependsOn) -> None:
        targets = [self._targets[node.owner] for node in nodes]
        written: dict[int, list[str]] = {}
        # A reference is sensitive if the input behind it is, so that is worked out first.
        for index in self._graph.order:
            if index < len(nodes):
                await self._pace.keep()
                node, target = nodes[index], targets[index]
                module = self._modules[target.address.folder]
                provider = _provider_argument(self._providers.loaded[provider_name(node)], target, module)
                former = self._moves.within_folder(node.urn, target.address)
                blocks = ResourceBlocks(node, target, module, self._translator(module))
                written[index] = await blocks.written(provider, depends_on.of(index), former)
        for index, (node, target) in enumerate(zip(nodes, targets, strict=True)):
            module = self._modules[target.address.folder]
            module.blocks += written[index]
            if target.address.mode == "managed":
                module.resources[str(target.address)] = guards_of(node)

    async def _load_modules(self) -> list[ModuleBlock]:
        graph, calls = self._graph, []
        if graph.items:
            # They load the language, which an app without modules has no use for.
            await anyio.to_thread.run_sync(importlib.import_module, f"{__package__}.module_blocks")
            from reactiform.terraform.folders.module_blocks import module_blocks

            calls = await module_blocks(graph, self._session.memory)
        self._targets.update((cast("Declaration", it.module), it.target()) for it in calls)
        return calls

    async def _add_modules(self, calls: list[ModuleBlock], depends_on: DependsOn) -> None:
        for call in calls:
            module = self._modules[module_address(call.placed.urn).folder]
            path = Path(await (anyio.Path(self._directory) / module.folder).resolve())
            waits = depends_on.of(call.index)
            module.blocks += await call.written(module, path, self._translator(module), self._providers, waits)

    async def _add_outputs(self) -> None:
        for stack, name, future, _ in self._graph.outputs:
            module = self._modules[folder_of(stack)]
            translator = self._translator(module)
            site = Site(f"Stack {quoted(stack)}, output {quoted(name)}", (module.folder, "output", name))
            try:
                value = translator.settled(await translator.lowered(future, site), site)
                module.outputs[label(name)] = ModuleOutput(
                    future, is_sensitive(value), False, hcl.argument(value), True
                )
            except (BadValue, EvaluationError) as error:
                raise explained(error, site) from error.__cause__

    async def _add_prior(self, module: Module, states: Mapping[str, FolderState]) -> None:
        """Its guards, its orphans and their providers, and what it used to depend on."""
        prior, folder = self._prior, module.folder
        applied, rendered = prior.applied.get(folder, _NO_RECORD), prior.rendered.get(folder, _NO_RECORD)
        renamed = set()
        for address, guards in module.resources.items():
            guards |= applied.resources.get(address)
            for old in map(address_of, self._moves.former.get(guards.urn, ())):
                guards |= prior.applied.get(old.folder, _NO_RECORD).resources.get(str(old))
                renamed.add((old.folder, str(old)))
            module.in_force[address] = guards
        earlier = {**rendered.providers, **applied.providers}
        module.kept = {key: earlier[key] for key in module.provider_blocks if key in earlier}
        await self._providers.freeze(module, states)
        module.reconfigured = {
            key for key, it in module.kept.items() if it.settings != applied.providers.get(key, it).settings
        }
        addresses: AbstractSet[str]
        if folder in states or folder in prior.destroyed:
            addresses = states[folder].resources.keys() if folder in states else set()
            # `init` reads the state as it is before any move, and looks in tofu's registry for what is not required.
            both = (it[folder] for it in (prior.states, states) if folder in it)
            keys = {entry.get("provider", "") for state in both for entry in state.resources.values()}
        else:  # With no state in sight, it may hold all that it ever declared.
            addresses, keys = {**rendered.resources, **applied.resources}.keys(), set(earlier)
        for address in sorted(addresses - module.resources.keys()):
            if (folder, address) not in renamed:
                self._add_orphan(module, address, applied.resources.get(address), rendered.resources.get(address))
        # Also for a resource that is declared, and has changed its provider.
        for key in sorted(as_rendered(keys, earlier, module) - module.provider_blocks.keys()):
            await self._providers.keep(key, earlier.get(key), module, self._translator(module), states)
        module.former_needs = {
            name
            for name in (*applied.needs, *rendered.needs)
            if name in self._modules and not (module.is_declared and self._modules[name].is_declared)
        }

    def _add_vacated(self) -> None:
        """Until a move is made, the object is guarded where it was: a destroy, which knows no moves, finds it there."""
        prior = self._prior
        for urn, sources in self._moves.former.items():
            new = address_of(urn)
            for old in map(address_of, sources):
                if (module := self._modules.get(old.folder)) is None:
                    continue
                state, outdated = prior.states.get(old.folder), prior.outdated.get(old.folder)
                known = state or prior.rendered.get(old.folder, _NO_RECORD)
                if old.folder not in prior.destroyed and str(old) in known.resources:
                    module.vacated[str(old)] = self._modules[new.folder].in_force[str(new)]
                if old.folder != new.folder and outdated and str(old) in outdated.resources:
                    module.awaits_move = True

    def _add_orphan(self, module: Module, address: str, applied: Guards | None, rendered: Guards | None) -> None:
        if guards := (rendered | applied if rendered else applied):
            module.orphans[address] = module.in_force[address] = guards
            if guards.retain:
                lifecycle = hcl.block("lifecycle", "destroy = false")
                module.blocks.append(hcl.block("removed", f"from = {address}", lifecycle))


def _provider_argument(loaded: LoadedProvider, target: ReferenceTarget, module: Module) -> str | None:
    module.provider_of[str(target.address)] = loaded.key
    name = loaded.name_in(module)
    return None if target.address.type.partition("_")[0] == name else name
