"""The hooks that IPython looks for. What they draw with is imported only when IPython calls one."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, cast

from reactiform.values.promises import error_name

_displays: Callable[[], ModuleType]


def draw_with(load: Callable[[], ModuleType]) -> None:
    """`load` imports the module with `bundle` and `raised`. It shows every layer's objects, so it lies above all."""
    global _displays
    _displays = load


class Displayed:
    """Shows as HTML in a notebook, with a text fallback."""

    __slots__ = ()

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        bundle: dict[str, str] = _displays().bundle(self)
        return bundle


class DisplayedError(Displayed):
    """When raised in a cell, shows the user's own lines and leaves the library's out."""

    __slots__ = ()

    def _render_traceback_(self, name: str = "") -> list[str]:
        lines: list[str] = _displays().raised(self, name or error_name(cast("BaseException", self)))
        return lines


def running_shell() -> Any:
    """The IPython shell that this runs in, if any."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def source_name(file: str) -> str:
    """What a user calls a source file. A cell is compiled under a made-up name, and is known by its number."""
    shell = running_shell()
    cell = shell and shell.compile.format_code_name(file)
    return str(cell[1]) if cell else os.path.basename(file)
