"""Deciding which plugin a source and a version constraint mean."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from anyio import to_thread

from reactiform.providers.terraform.plugins.errors import PluginError
from reactiform.providers.terraform.plugins.folders import Plugin, installed, search_path
from reactiform.providers.terraform.plugins.sources import parse_source
from reactiform.providers.terraform.plugins.versions import parse_constraint
from reactiform.text import listing, quoted


async def find_plugin(
    source: str,
    version: str | None = None,
    *,
    plugin_dirs: Iterable[str | os.PathLike[str]] = (),
    lock_file: str | os.PathLike[str] | None = None,
) -> Plugin:
    """The newest plugin that `version` allows, from the first folder that has one."""
    sources, constraint = parse_source(source), parse_constraint(version)

    def look() -> Plugin:
        roots = search_path(map(Path, plugin_dirs))
        for plugin in installed(roots, sources):
            if constraint.allows(plugin.version):
                return plugin
        raise PluginError(f"No plugin for {quoted(source)} is in {listing([quoted(str(root)) for root in roots])}.")

    return await to_thread.run_sync(look)
