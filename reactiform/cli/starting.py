"""The `init` command."""

import importlib.resources
import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from reactiform.cli import terminal
from reactiform.cli.failures import CommandError
from reactiform.cli.flags import single
from reactiform.render.text import Line
from reactiform.values import urns


def init(
    file: Annotated[Path, Parameter(help="The Python file to write.", show_default=True)] = Path("infra.py"),
    /,
    *,
    name: Annotated[str | None, single("NAME"), Parameter(help="The app's name, if not its folder's.")] = None,
) -> None:
    """Write a first program, which needs no cloud."""
    if file.is_dir() or file.suffix != ".py":
        raise CommandError(f"Name a Python file to write, such as {file / 'infra.py'}.")
    name = urns.check_name((file.resolve().parent.name or "app") if name is None else name, "The app's name")
    template = importlib.resources.files(__package__).joinpath("first.py.txt").read_text("utf-8")
    is_plain = name.isprintable() and not set(name) & set("\"'\\")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as stream:
            stream.write(template.replace("APP_NAME", f'"{name}"' if is_plain else repr(name)))
    except OSError as error:
        problem = "it exists, and is left as it is" if file.exists() else error.strerror
        raise CommandError(f"Cannot write {file}: {problem}.") from None
    word = shlex.quote(f"./{file}" if str(file).startswith("-") else str(file))
    terminal.say(Line(f"Wrote {file}.", "add"), "Next:", f"  reactiform plan {word}", f"  reactiform deploy {word}")
