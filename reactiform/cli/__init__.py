"""The `reactiform` command. Unlike the library, it prints, handles signals and changes the working directory."""

from reactiform.cli.commands import main

__all__ = ["main"]
