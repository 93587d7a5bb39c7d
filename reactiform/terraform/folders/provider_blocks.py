"""The providers of each folder: those that its resources use, and those that only its orphans still need."""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from reactiform.dsl.declaration import Declaration
from reactiform.dsl.evaluator import Evaluator, FieldError, Memory
from reactiform.dsl.futures import sources
from reactiform.providers.terraform import TerraformProvider
from reactiform.providers.terraform.exposure import exposed
from reactiform.providers.terraform.plugins import Plugin
from reactiform.providers.terraform.plugins.sources import DEFAULT_HOSTS
from reactiform.providers.terraform.schema import ProviderSchema
from reactiform.terraform.folders import hcl
from reactiform.terraform.folders.addresses import alias_of, label, provider_in_state
from reactiform.terraform.folders.attributes import attributes_of, current_instance
from reactiform.terraform.folders.bodies import Body, check, lowered_fields, with_secrets
from reactiform.terraform.folders.expressions import Site, Translator
from reactiform.terraform.folders.folder_state import FolderState
from reactiform.terraform.folders.manifest import KeptProvider
from reactiform.terraform.folders.module import Module, Required, SecretVariable
from reactiform.terraform.folders.references import References, ReferenceTarget
from reactiform.values.errors import DeclarationError
from reactiform.values.marks import Secret, Values
from reactiform.values.paths import format_path
from reactiform.values.text import quoted
from reactiform.workspace import Connections, register


@attrs.frozen(eq=False, repr=False)
class LoadedProvider:
    provider: TerraformProvider
    plugin: Plugin
    schema: ProviderSchema
    credentials: Values

    @property
    def key(self) -> str:
        return provider_in_state(self.provider.name, self.plugin.source)

    @property
    def site(self) -> Site:
        return Site(f"The config of provider {quoted(self.provider.name)}", ("provider", self.provider.name))

    def name_in(self, module: Module) -> str:
        """The folder uses it from now on."""
        name, plugin = self.provider.name, self.plugin
        module.used_providers.add(name)
        local, alias = local_name(module, plugin.source, plugin.version), alias_of(name, plugin.source)
        return f"{local}.{alias}" if alias else local


class Providers:
    def __init__(
        self, connections: Connections, memory: Memory, targets: Mapping[Declaration, ReferenceTarget]
    ) -> None:
        self._connections = connections
        self._memory = memory
        self._targets = targets
        self.loaded: dict[str, LoadedProvider] = {}

    async def named(self, name: str) -> LoadedProvider | None:
        """`None` if the program has no Terraform provider of that name."""
        provider = self._connections.providers.get(name)
        if name not in self.loaded and isinstance(provider, TerraformProvider):
            plugin, schema = await provider._find(), await provider._schema()
            if path := next(exposed(schema.provider, provider.config), None):
                raise DeclarationError(
                    f"The config of provider {quoted(name)}, field {format_path(path)}: is sensitive, and would be "
                    "written into the folders. Move it to credentials=, or wrap it in secret()."
                )
            self.loaded[name] = LoadedProvider(provider, plugin, schema, await provider._fresh_credentials())
        return self.loaded.get(name)

    async def passed(self, provider: TerraformProvider, module: Module) -> str:
        """How a `module` block names a provider, which may be known to no other part of the program."""
        register(self._connections.providers, provider)
        loaded = await self.named(provider.name)
        assert loaded is not None
        return loaded.name_in(module)

    async def use(self, loaded: LoadedProvider, module: Module, translator: Translator) -> None:
        """Add its block, as the program configures it."""
        template = self._connections.settings(loaded.provider)[0].values
        config = await lowered_fields(translator, template, loaded.site)
        check(loaded.schema.provider, config | loaded.credentials, loaded.site)
        settings = _settings(loaded, translator, config, loaded.site)
        plugin = loaded.plugin
        kept = KeptProvider(loaded.provider.name, plugin.source, plugin.version, settings)
        _add_block(module, kept, _credentials(loaded, translator))

    async def keep(
        self,
        key: str,
        kept: KeptProvider | None,
        module: Module,
        translator: Translator,
        states: Mapping[str, FolderState],
    ) -> None:
        """Add the block that a state calls `key`, as it was last recorded, with the credentials of today."""
        for twin in _twins(key):
            if (loaded := await self._by_key(twin)) and self._reads_modules(loaded):
                module.without_host.update([loaded.plugin.source] * (twin != key))
                await self.use(loaded, module, translator)
                return
        loaded = await self._by_key(key)
        today = await self.frozen(loaded, states) if loaded else None
        if (kept := kept or today) is None:
            return
        # The directory records no secret.
        secrets = {name: value or (today.secrets.get(name) if today else None) for name, value in kept.secrets.items()}
        version = loaded.plugin.version if loaded else kept.version
        if same := [it.version for it in module.required.values() if it.source == kept.source]:
            version = same[0]
        kept = module.kept[key] = KeptProvider(kept.name, kept.source, version, kept.settings, secrets)
        for name, value in secrets.items():
            module.secrets[name] = SecretVariable(
                f"A secret that provider {quoted(kept.name)} was last used with", value
            )
        _add_block(module, kept, _credentials(loaded, translator) if loaded else "")

    def _reads_modules(self, loaded: LoadedProvider) -> bool:
        """Its settings cannot be frozen then, and only the references themselves can serve."""
        holes = self._connections.settings(loaded.provider)[0].holes
        return any(not isinstance(source, Declaration) for future in holes for source in sources(future))

    async def _by_key(self, key: str) -> LoadedProvider | None:
        for name, provider in self._connections.providers.items():
            if isinstance(provider, TerraformProvider):
                kind = provider.source.rpartition("/")[2].lower()
                # Finding a plugin may mean downloading it, so only a provider that could be the one is asked.
                if key.endswith(provider_in_state(name, f"/{kind}").removeprefix('provider["')):
                    loaded = await self.named(name)
                    if loaded and loaded.key == key:
                        return loaded
        return None

    async def frozen(self, loaded: LoadedProvider, states: Mapping[str, FolderState]) -> KeptProvider | None:
        """With the values that `states` give its references, or `None` while they lack one."""
        template, holes, _ = self._connections.settings(loaded.provider)[0]
        known: dict[Declaration, Values] = {}
        for source in (source for future in holes for source in sources(future)):
            if not isinstance(source, Declaration):
                return None  # A state does not hold the outputs of a module.
            target = self._targets.get(source)
            if target is None or (instance := current_instance(target, states)) is None:
                return None
            known[source] = attributes_of(target, instance)
        evaluator = Evaluator(self._memory, known)
        try:
            config = await evaluator.fields(template, holes, template)
        except FieldError:
            return None  # The states are older than the program, and the next check-in tries again.
        name, scratch = loaded.provider.name, Module("", "")
        translator = Translator(scratch, References({}, {}), evaluator)
        site = loaded.site._replace(name=("kept_provider", label(name).replace("-", "__")))
        settings = _settings(loaded, translator, config, site)
        secrets = {variable: secret.value for variable, secret in scratch.secrets.items()}
        return KeptProvider(name, loaded.plugin.source, loaded.plugin.version, settings, secrets)

    async def freeze(self, module: Module, states: Mapping[str, FolderState]) -> None:
        """Bring `module.kept` up to date for the providers that it declares resources of."""
        for name in module.used_providers:
            if kept := await self.frozen(self.loaded[name], states):
                module.kept[self.loaded[name].key] = kept


def as_rendered(keys: set[str], earlier: Mapping[str, KeptProvider], module: Module) -> set[str]:
    """Our names for those of a state. Terraform may have given another host to a source that was written without one.

    Such a source stays without, or the state's objects would lose their provider's settings.
    """
    found = set(keys)
    for key, kept in earlier.items():
        if theirs := (_twins(key) & keys) - earlier.keys():
            module.without_host.add(kept.source)
            found = (found - theirs) | {key}
    return found


def _twins(key: str) -> set[str]:
    return {key.replace(f'["{host}/', f'["{other}/') for host in DEFAULT_HOSTS for other in DEFAULT_HOSTS}


def _settings(loaded: LoadedProvider, translator: Translator, config: Values, site: Site) -> str:
    block = loaded.schema.provider
    return Body(translator, block, with_secrets(block, config), site).text


def _credentials(loaded: LoadedProvider, translator: Translator) -> str:
    values = {name: Secret(value) for name, value in loaded.credentials.items()}
    subject = f"The credentials of provider {quoted(loaded.provider.name)}"
    return Body(translator, loaded.schema.provider, values, Site(subject, loaded.site.name, (), True)).text


def _add_block(module: Module, provider: KeptProvider, credentials: str) -> None:
    local = local_name(module, provider.source, provider.version)
    alias = alias_of(provider.name, provider.source)
    head = hcl.attributes([("alias", hcl.string(alias))]) if alias else ""
    text = hcl.block(f"provider {hcl.string(local)}", head, provider.settings, credentials)
    module.provider_blocks[provider_in_state(provider.name, provider.source)] = text


def local_name(module: Module, source: str, version: str) -> str:
    """What the folder calls the plugin, which it requires from now on."""
    _, namespace, kind = source.split("/")
    for name in (kind, f"{namespace}-{kind}", "-".join(filter(str.isalnum, source.replace("/", ".").split(".")))):
        required = module.required.setdefault(name, Required(source, version))
        if required.source == source:
            break
    if required != (source, version):
        raise DeclarationError(
            f"Stack {quoted(module.stack)} uses {required.source} {required.version} and {source} {version}, and a "
            "Terraform folder has one version of a provider. Choose one, or move resources to another stack."
        )
    return name
