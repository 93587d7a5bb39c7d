"""File names for arbitrary text. All are lower-case ASCII, so no file system takes two of them for one."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable

_PLAIN_FOLDER = re.compile(r"(?!(?:con|prn|aux|nul|com[0-9]|lpt[0-9])\Z)[a-z0-9][a-z0-9_-]{0,63}")
_HASHED_FOLDER = re.compile(r"[a-z0-9-]{1,32}~[0-9a-f]{32}")
_DATA_FILE = re.compile(r"([0-9]{6,18})-[a-z0-9-]+(?:_[0-9]+)?\.(?:json|jsonl|bin)")


def _slug(text: str, *, otherwise: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:32].strip("-") or otherwise


def folder_for(app: str) -> str:
    if _PLAIN_FOLDER.fullmatch(app):
        return app
    return f"{_slug(app, otherwise='app')}~{hashlib.sha256(app.encode()).hexdigest()[:32]}"


def may_hold_app(folder: str, prefix: str) -> bool:
    """Whether `folder_for` could give this for an app whose name starts with `prefix`."""
    if _PLAIN_FOLDER.fullmatch(folder):
        return folder.startswith(prefix)
    return _HASHED_FOLDER.fullmatch(folder) is not None


def files_for(names: Iterable[str], generation: int) -> dict[str, str]:
    """A different file for each name, called something that a person can recognise."""
    files: dict[str, str] = {}
    uses: dict[str, int] = {}
    for name in names:
        stem, _, extension = name.rpartition(".")
        if extension not in ("json", "jsonl"):
            stem, extension = name, "bin"
        slug = _slug(stem, otherwise="data")
        uses[slug] = count = uses.get(slug, 0) + 1
        files[name] = f"{generation:06}-{slug}{f'_{count}' if count > 1 else ''}.{extension}"
    return files


def generation_of(file: str) -> int | None:
    """The number of a file that `files_for` could have named, and `None` for any other."""
    match = _DATA_FILE.fullmatch(file)
    return int(match[1]) if match else None
