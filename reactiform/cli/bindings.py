"""The `bindings` command's work."""

from __future__ import annotations

import asyncio
import keyword
import sys
from collections.abc import Sequence
from pathlib import Path

from reactiform.cli import terminal
from reactiform.providers.terraform import TerraformProvider
from reactiform.providers.terraform.bindings.folder import write_package
from reactiform.providers.terraform.bindings.source import package_files
from reactiform.render.text import Line
from reactiform.text import counted, quoted


def generate(source: str, version: str | None, plugin_dirs: Sequence[Path], out: Path) -> None:
    provider = TerraformProvider(source, version=version, plugin_dirs=plugin_dirs)
    with asyncio.Runner() as runner:
        schema = runner.run(provider._schema())
        origin = f"{source} {runner.run(provider._find()).version}"
    write_package(out, package_files(schema, provider.name, origin), provider.name)
    classes = f"{counted(len(schema.resources), 'resource')} and {counted(len(schema.data_sources), 'data source')}"
    terminal.say(f"Wrote {classes} of {origin} to {out}.")
    if (name := out.resolve().name) in sys.stdlib_module_names:
        advice = "Import this one from a parent package, or it may hide that."
        terminal.complain(Line(f"Warning: Python has a module {quoted(name)} too. {advice}", "warning"))
    elif keyword.iskeyword(name) or not name.isidentifier():
        terminal.complain(Line(f"Warning: an import statement cannot name {quoted(name)}. Rename it.", "warning"))
