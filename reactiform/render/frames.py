"""Telling the user's lines of a traceback from those of libraries."""

from __future__ import annotations

import os
import site
import sysconfig
import traceback
from pathlib import Path


def is_own(file: str) -> bool:
    """Whether code of this file name is the user's."""
    folders = [Path(__file__).parents[1], sysconfig.get_path("stdlib"), *site.getsitepackages()]
    libraries = ("<", *(f"{folder}{os.sep}" for folder in (*folders, site.getusersitepackages())))
    return file.startswith("<ipython-input-") or not file.startswith(libraries)


def own_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The user's lines on the way to `error`, innermost last."""
    return [frame for frame in traceback.extract_tb(error.__traceback__) if is_own(frame.filename)]
