"""The `bindings` command."""

import asyncio
import keyword
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from reactiform.cli import terminal
from reactiform.cli.flags import repeated, single
from reactiform.providers.downloads import show_downloads
from reactiform.render.text import Line
from reactiform.values.text import counted, quoted


def bindings(
    source: str,
    /,
    *,
    out: Annotated[Path, Parameter(metavar="DIR")],
    version: Annotated[str | None, single("CONSTRAINT")] = None,
    plugin_dir: Annotated[tuple[Path, ...], repeated("DIR")] = (),
) -> None:
    """Write a typed package for a Terraform provider.

    Parameters
    ----------
    source
        The Terraform or OpenTofu provider, such as hashicorp/aws.
    out
        The package's own folder.
    version
        The versions of the provider that will do.
    plugin_dir
        A folder to look for the plugin in. Repeatable.
    """
    # Help and completion load this module, and should not pay for these.
    from reactiform.providers.terraform import TerraformProvider
    from reactiform.providers.terraform.bindings.folder import write_package
    from reactiform.providers.terraform.bindings.source import package_files

    provider = TerraformProvider(source, version=version, plugin_dirs=plugin_dir)
    with show_downloads(), asyncio.Runner() as runner:
        schema = runner.run(provider._schema())
        origin = f"{source} {runner.run(provider._find()).version}"
    write_package(out, package_files(schema, provider.name, origin), provider.name)
    classes = f"{counted(len(schema.resources), 'resource')} and {counted(len(schema.data_sources), 'data source')}"
    terminal.say(f"Wrote {classes} of {origin} to {out}.")
    if (name := out.resolve().name) in sys.stdlib_module_names and out.resolve().parent == Path.cwd():
        advice = "Import this one from a parent package, or it may hide that."
        terminal.complain(Line(f"Warning: Python has a module {quoted(name)} too. {advice}", "warning"))
    elif keyword.iskeyword(name) or not name.isidentifier():
        terminal.complain(Line(f"Warning: an import statement cannot name {quoted(name)}. Rename it.", "warning"))
