"""Files, folders, commands and random values on this machine. Every workspace has this provider."""

from reactiform.providers.local.command import Command
from reactiform.providers.local.directory import Directory
from reactiform.providers.local.file import File
from reactiform.providers.local.randomness import RandomId, RandomPassword
from reactiform.values.promises import publish as _publish

__all__ = ["Command", "Directory", "File", "RandomId", "RandomPassword"]

_publish(__name__)
