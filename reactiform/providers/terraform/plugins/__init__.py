"""Finding a provider's program: on disk, or else from its registry."""

from reactiform.providers.downloads import Download, show_downloads, watch_downloads
from reactiform.providers.terraform.plugins.errors import PluginError
from reactiform.providers.terraform.plugins.finder import find_plugin
from reactiform.providers.terraform.plugins.folders import Plugin, cache_folder

__all__ = ["Download", "Plugin", "PluginError", "cache_folder", "find_plugin", "show_downloads", "watch_downloads"]
