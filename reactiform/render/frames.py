"""Telling the user's lines of a traceback from those of libraries."""

from __future__ import annotations

import os
import re
import site
import sysconfig
import traceback
from pathlib import Path

# One that is not closed goes on in the next line.
_STRING = re.compile(r"""("{3}|'{3}|["'])(?:\\.|.)*?(?:\1|$)""")


def without_strings(code: str) -> str:
    """A string in a line of source may be a password."""
    return _STRING.sub('"…"', code)


def is_own(file: str) -> bool:
    """Whether code of this file name is the user's."""
    folders = [Path(__file__).parents[1], sysconfig.get_path("stdlib"), *site.getsitepackages()]
    libraries = ("<", *(f"{folder}{os.sep}" for folder in (*folders, site.getusersitepackages())))
    return file.startswith("<ipython-input-") or not file.startswith(libraries)


def own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The user's lines on the way to `error`, innermost last."""
    return [frame for frame in traceback.extract_tb(error.__traceback__) if is_own(frame.filename)]
