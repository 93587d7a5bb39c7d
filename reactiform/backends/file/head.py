"""The format of `head.json`."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from reactiform.backends.file.disk import shown
from reactiform.backends.file.names import generation_of
from reactiform.errors import StateError
from reactiform.text import printable, quoted

FORMAT = 1


class Head(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: int = FORMAT
    app: str
    generation: Annotated[int, Meta(ge=0)]
    """Counts heads. At 0 the first save has begun and nothing is saved yet."""
    id: str
    """Random, so that a folder which is restored or started again does not repeat a version."""
    growing: str | None
    """The one name whose file may grow under this head."""
    files: dict[str, str]
    checksum: str = ""


class _AnyHead(Struct):
    format: Annotated[int, Meta(ge=1)]


def _checksum(head: Head) -> str:
    # Of the meaning rather than the bytes, so that line ends and indentation are free to change.
    content = msgspec.json.encode(msgspec.structs.replace(head, checksum=""), order="sorted")
    return hashlib.sha256(content).hexdigest()


def encode(head: Head) -> bytes:
    sealed = msgspec.structs.replace(head, checksum=_checksum(head))
    return msgspec.json.format(msgspec.json.encode(sealed, order="deterministic")) + b"\n"


# Every append reads the head to see that it has not changed, and must not pay for parsing it.
@functools.lru_cache(maxsize=64)
def decode(data: bytes, path: Path) -> Head:
    try:
        text = data.decode("utf-8-sig")
        if not text.strip():
            raise damaged_error(path, "is empty")
        if (found := msgspec.json.decode(text, type=_AnyHead).format) > FORMAT:
            raise StateError(
                f"{shown(path)} has format {found}, and this version of reactiform reads up to format {FORMAT}. "
                "Upgrade reactiform."
            )
        head = msgspec.json.decode(text, type=Head)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise damaged_error(path, f"is damaged ({printable(str(error))})") from error
    if head.checksum != _checksum(head):
        raise damaged_error(path, "is damaged (it does not match its checksum)")
    for file in head.files.values():
        if generation_of(file) is None:
            raise damaged_error(path, f"is damaged ({quoted(file)} is not the name of a state file)")
    if head.growing is not None and head.growing not in head.files:
        raise damaged_error(path, f"is damaged (it has no file for {quoted(head.growing)})")
    return head


def damaged_error(path: Path, problem: str) -> StateError:
    return StateError(
        f"{shown(path)} {problem}, so the state in that folder cannot be read. "
        "Restore the folder from a backup or from version control. "
        "Moving the folder away starts again with no state, and so forgets everything that was deployed."
    )
