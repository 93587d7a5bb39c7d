"""The error of a look-up that was asked properly and still gave no plugin."""

from reactiform.values.errors import ReactiformError


class PluginError(ReactiformError):
    """A plugin cannot be found, downloaded or trusted."""
