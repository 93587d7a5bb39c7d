"""File names for blobs."""

from __future__ import annotations

import re
from collections.abc import Iterable

from reactiform.backends.names import slug_of

_DATA_FILE = re.compile(r"([0-9]{6,18})-[a-z0-9-]+(?:_[0-9]+)?\.(?:json|jsonl|bin)")


def files_for(names: Iterable[str], generation: int) -> dict[str, str]:
    """A different file for each name, called something that a person can recognise."""
    files: dict[str, str] = {}
    uses: dict[str, int] = {}
    for name in names:
        stem, _, extension = name.rpartition(".")
        if extension not in ("json", "jsonl"):
            stem, extension = name, "bin"
        slug = slug_of(stem, otherwise="data")
        uses[slug] = count = uses.get(slug, 0) + 1
        files[name] = f"{generation:06}-{slug}{f'_{count}' if count > 1 else ''}.{extension}"
    return files


def generation_of(file: str) -> int | None:
    """The number of a file that `files_for` could have named, and `None` for any other."""
    match = _DATA_FILE.fullmatch(file)
    return int(match[1]) if match else None
