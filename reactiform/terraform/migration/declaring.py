"""`declarations`: the Python for what another tool's state holds."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable

import anyio.to_thread

from reactiform.providers.terraform import TerraformProvider
from reactiform.providers.terraform.plugins.sources import DEFAULT_HOSTS
from reactiform.system.pacing import aside
from reactiform.system.tasks import protected
from reactiform.terraform.migration import files
from reactiform.terraform.migration.files import FilePath
from reactiform.terraform.migration.foreign_state import ForeignState
from reactiform.terraform.migration.results import Declarations
from reactiform.values.arguments import check_kind
from reactiform.values.urns import check_name


async def declarations(
    state_file: FilePath, *, name: str | None = None, plugin_dirs: Iterable[FilePath] = ()
) -> Declarations:
    """A program that declares the objects of a Terraform or terraforge state, as the app `name`. It writes no file.

    `name` defaults to terraforge's name for the app, or to that of the folder which the state is in.
    """
    foreign = await anyio.to_thread.run_sync(files.read_foreign_state, state_file, files.read_either)
    return await program_for(foreign, default_name(foreign, state_file) if name is None else name, plugin_dirs)


def default_name(foreign: ForeignState, state_file: FilePath) -> str:
    return foreign.name or os.path.basename(os.path.dirname(os.path.abspath(state_file))) or "app"


async def program_for(foreign: ForeignState, name: str, plugin_dirs: Iterable[FilePath]) -> Declarations:
    # These load gRPC.
    from reactiform.providers.terraform.foreign import Unconfigured
    from reactiform.terraform.migration.program.drafts import drafts_of
    from reactiform.terraform.migration.program.source import ProgramWriter

    check_name(name, "The name of the app")
    check_kind("plugin_dirs=", None if isinstance(plugin_dirs, str) else plugin_dirs, Iterable, "a list of folders")
    folders = [*map(os.path.abspath, plugin_dirs)]

    async def work() -> Declarations:
        plugins = {}
        async with contextlib.AsyncExitStack() as cleanup:
            for source in sorted({found.plugin for found in foreign.objects if found.plugin}):
                plugins[source] = await Unconfigured.of(TerraformProvider(_findable(source), plugin_dirs=folders))
                cleanup.push_async_callback(plugins[source].close)
            drafts, left = await drafts_of(foreign, plugins)
        left |= foreign.unusable
        program = await aside(len(drafts), ProgramWriter, foreign, drafts, plugins, folders)
        source = await aside(len(drafts), program.source, name, left)
        secrets = {variable: value for variable, (_, value) in program.secrets.items()}
        return Declarations(source=source, secrets=secrets, undeclared=left)

    return await protected(work)


def _findable(source: str) -> str:
    """A provider that is known by its last part alone is taken for HashiCorp's, as Terraform does."""
    host, _, rest = source.partition("/")
    return rest if host in DEFAULT_HOSTS else source if rest else f"hashicorp/{source}"
