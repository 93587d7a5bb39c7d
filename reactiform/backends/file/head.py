"""The format of `head.json`."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from reactiform.backends.file.disk import shown
from reactiform.backends.file.names import generation_of
from reactiform.state import documents
from reactiform.values.errors import StateError
from reactiform.values.text import quoted

FORMAT = 1

_RESTORE = (
    "Restore the folder from a backup or from version control. "
    "Moving the folder away starts again with no state, and so forgets everything that was deployed."
)


class FolderHead(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    app: str
    generation: Annotated[int, Meta(ge=0, lt=10**17)]
    """Counts heads. At 0 the first save has begun and nothing is saved yet."""
    id: str
    """Random, so that a folder which is restored or started again does not repeat a version."""
    growing: str | None
    """The one name whose file may grow under this head."""
    files: dict[str, str]


def encode(head: FolderHead) -> bytes:
    in_order = msgspec.structs.replace(head, files=dict(sorted(head.files.items())))
    return msgspec.json.format(documents.encode(in_order)) + b"\n"


# Every append reads the head to see that it has not changed, and must not pay for parsing it.
@functools.lru_cache(maxsize=64)
def decode(data: bytes, path: Path) -> FolderHead:
    head = documents.decode(data, FolderHead, FORMAT, shown(path), _RESTORE)
    for file in head.files.values():
        # A later save would write over a file with a later number.
        if not 0 < (generation_of(file) or 0) <= head.generation:
            raise damaged_error(path, f"is damaged ({quoted(file)} is not the name of a state file of this head)")
    if len(set(head.files.values())) < len(head.files):
        raise damaged_error(path, "is damaged (two names have the same file)")
    if head.growing is not None and head.growing not in head.files:
        raise damaged_error(path, f"is damaged (it has no file for {quoted(head.growing)})")
    return head


def damaged_error(path: Path, problem: str) -> StateError:
    return StateError(f"{shown(path)} {problem}, so the state in that folder cannot be read. {_RESTORE}")
