"""The `module` block that a `Module` becomes."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from reactiform.dsl.evaluator import Memory
from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import Placed, label_of
from reactiform.providers.terraform import TerraformProvider
from reactiform.providers.terraform.bindings.well_known import HOLDS_DATA
from reactiform.providers.terraform.schema import Attribute, Block, Type
from reactiform.terraform.folders import hcl
from reactiform.terraform.folders.addresses import module_address
from reactiform.terraform.folders.bodies import lowered_fields
from reactiform.terraform.folders.expressions import Site, Translator, concealed, explained
from reactiform.terraform.folders.hcl import Expression
from reactiform.terraform.folders.module import Module as Folder
from reactiform.terraform.folders.provider_blocks import Providers, local_name
from reactiform.terraform.folders.references import ReferenceTarget
from reactiform.terraform.folders.resource_blocks import moved_block
from reactiform.terraform.modules.config.records import ProviderName
from reactiform.terraform.modules.definitions import Outline
from reactiform.terraform.modules.loading import outline_of
from reactiform.terraform.modules.module import Module
from reactiform.terraform.modules.sources import written_source
from reactiform.values import urns
from reactiform.values.errors import DeclarationError
from reactiform.values.intake import BadValue
from reactiform.values.text import listing

_FOR_RESOURCES_ONLY = (
    *("protect", "holds_data", "retain_on_delete", "create_before_delete", "import_id"),
    *("ignore_changes", "replace_on_changes", "transforms"),
)


async def module_blocks(graph: Graph, memory: Memory) -> list[ModuleBlock]:
    """Each module is read and checked as for a deploy, and is given the same providers."""
    found = []
    for items in graph.items.values():
        assert isinstance(items.group, Module)
        placed = graph.containers[items.group]
        outline = await outline_of(items.group, memory, placed)
        found.append(ModuleBlock(items.group, placed, graph.number[items.unbuilt], outline))
    inside = {it.placed.urn for it in found}.union(*(it.placed.former for it in found))
    for node in graph.declarations() if found else ():
        if any(around in inside for urn in node.former for around in urns.containers(urn)):
            raise DeclarationError(
                f"{label_of(node)}, option moved_from: a move out of a module is not rendered. "
                "Move its state with `tofu state mv`, and drop the option."
            )
    return found


@attrs.frozen(eq=False)
class ModuleBlock:
    module: Module
    placed: Placed
    index: int
    """Of the node that has its `depends_on`."""
    outline: Outline

    @property
    def _label(self) -> str:
        return urns.label(self.placed.urn).replace("Group", "Module", 1)

    def target(self) -> ReferenceTarget:
        """Its outputs, as if they were a resource's attributes. Only Terraform will know their types."""
        outputs = {
            name: Attribute(type=Type("dynamic"), computed=True, sensitive=it.sensitive)
            for name, it in self.outline.top.config.outputs.items()
            if not it.ephemeral
        }
        return ReferenceTarget(module_address(self.placed.urn), Block(attributes=outputs), {})

    def warnings(self) -> Iterator[str]:
        resources = (it for tree in self.outline.top.tree.walk() for it in tree.config.resources.values())
        guarded = {it.type for it in resources if it.mode == "managed" and not it.prevent_destroy} & HOLDS_DATA
        if guarded and self.placed.options.holds_data is None:
            yield (
                f"{self._label} may hold data in {listing(sorted(guarded))}, which a module block cannot "
                "guard. Terraform would delete that like anything else."
            )

    async def _provider_names(self, providers: Providers, folder: Folder) -> dict[str, str]:
        """From the module's name for each provider to the folder's, which has the provider from now on."""
        chosen, config, names = self.outline.providers, self.outline.top.config, {}
        for source, provider in chosen.any_of.items():
            plugin = await provider._find()
            local = local_name(folder, plugin.source, plugin.version)
            if provider.source.count("/") == 1:
                folder.without_host.add(plugin.source)
            requirement = next((it for it in config.required_providers.values() if it.source == source), None)
            for name in self._configurations(source, requirement.name if requirement else local):
                given = chosen.given(source, name.alias)
                assert isinstance(given, TerraformProvider)
                ours = await providers.passed(given, folder)
                # Terraform takes a name that the module does not declare for one of HashiCorp's.
                if requirement or ours != local or source == f"hashicorp/{local}":
                    names[str(name)] = ours
        return names

    def _configurations(self, source: str, local: str) -> list[ProviderName]:
        """Those that the module leaves to its caller. Terraform would make a missing default one with no settings."""
        config, default = self.outline.top.config, ProviderName(local)
        declared = config.required_providers.get(local)
        names = [ProviderName(local, alias) for alias in (declared.aliases if declared else ())]
        names += [name for name in config.providers if name.name == local]
        uses = [it.provider.provider for it in config.resources.values()]
        for call in config.calls.values():
            uses += [default] if call.providers is None else [it.provider for it in call.providers.values()]
        if default in uses or not names or self.outline.providers.is_given(source, None):
            names.append(default)
        return [it for it in sorted({*names}, key=str) if it not in config.providers or config.providers[it].is_empty]

    async def written(
        self, folder: Folder, path: Path, translator: Translator, providers: Providers, depends_on: Sequence[str]
    ) -> list[str]:
        """`path` is where `folder` is written."""
        address, version = module_address(self.placed.urn), self.outline.top.tree.folder.version
        self._check_options()
        origin = [("source", hcl.string(self._source(folder, path)))]
        origin += [("version", hcl.string(version))] if version else []
        passed = list((await self._provider_names(providers, folder)).items())
        block = hcl.block(
            f"module {hcl.string(address.name)}",
            hcl.attributes(origin),
            hcl.block("providers =", hcl.attributes(passed)) if passed else "",
            hcl.attributes(await self._arguments(translator)),
            hcl.attributes([("depends_on", hcl.spread([*map(Expression, depends_on)]))] if depends_on else []),
        )
        former = [module_address(urn) for urn in self.placed.former]
        return [block, *itertools.starmap(moved_block, itertools.pairwise([*former, address]))]

    def _check_options(self) -> None:
        placed, stack = self.placed, urns.parse(self.placed.urn).stack
        for option in _FOR_RESOURCES_ONLY:
            if getattr(placed.options, option):
                raise DeclarationError(
                    f"{self._label}, option {option}: a module block cannot pass this on to its resources. Keep "
                    "it off the module and the groups around it, or deploy this app with reactiform."
                )
        if any(urns.parse(urn).stack != stack for urn in placed.former):
            raise DeclarationError(
                f"{self._label}, option moved_from: a module block cannot move to another folder. "
                "Move its state with `tofu state mv`, and drop the option."
            )

    def _source(self, folder: Folder, path: Path) -> str:
        tree = self.outline.top.tree
        try:
            source = written_source(self.module.source, tree.folder.commit)
        except DeclarationError as error:
            raise DeclarationError(f"{self._label}: {error}") from None
        if isinstance(source, str):
            return source
        around = os.path.commonpath([it.folder.path for it in tree.walk() if it.folder.package is None])
        inside = os.path.relpath(tree.folder.path, around)
        folder.local_sources[module_address(self.placed.urn).name] = f"{os.path.relpath(around, path)}//{inside}"
        relative = os.path.relpath(tree.folder.path, path)
        return relative if relative.startswith("../") else f"./{relative}"

    async def _arguments(self, translator: Translator) -> list[tuple[str, str]]:
        address, pairs = module_address(self.placed.urn), []
        site = Site(self._label, (address.folder, "module", address.name))
        for name, value in (await lowered_fields(translator, dict(self.module.inputs), site)).items():
            variable = self.outline.top.config.variables[name]
            here = site.at(name)._replace(is_ephemeral=variable.ephemeral)
            try:
                value = concealed(value) if variable.sensitive or variable.ephemeral else value
                pairs.append((name, hcl.argument(translator.settled(value, here))))
            except BadValue as error:
                raise explained(error, here) from None
        return pairs
