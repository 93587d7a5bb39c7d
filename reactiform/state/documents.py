"""The small JSON documents that are kept beside a state, with no envelope: heads, leases and marks.

Each is one object with a `format` of its own and a `crc32`. The checksum is of the meaning rather than the bytes, so
that line ends, indentation and the order of keys are free to change.
"""

from __future__ import annotations

import json
import zlib
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from reactiform.values import strict_json
from reactiform.values.errors import StateError
from reactiform.values.text import printable

T = TypeVar("T")

# The year 5138. The system's calendar cannot show every number.
_LATEST = 10**11

WRONG_CHECKSUM = 'its checksum does not match. If you edited it on purpose, set "crc32" to null'

canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
"""JSON to take a checksum of. It is the standard library's, whose spelling of numbers is the same in every release."""


class _Versioned(Struct):
    format: Annotated[int, Meta(ge=1)]


def newer_error(where: str, found: int, newest: int) -> StateError:
    return StateError(
        f"{where} has format {found}, and this version of reactiform reads up to format {newest}. Upgrade reactiform."
    )


def check_time(seconds: float) -> None:
    if not 0 <= seconds < _LATEST:
        raise ValueError(f"{seconds:g} is no time")


def check_keys(data: bytes) -> None:
    """Raise `ValueError` if an object has a key twice, as after a careless merge. msgspec would drop one value."""
    try:
        strict_json.load(data)
    except strict_json.BadJson as error:
        raise ValueError(f"it {error}") from None


def encode(document: Struct) -> bytes:
    fields = msgspec.to_builtins(document)
    return msgspec.json.encode(fields | {"crc32": zlib.crc32(canonical(fields).encode())})


def decode(data: bytes, shape: type[T], newest: int, where: str, advice: str) -> T:
    """`where` begins a sentence, and `advice` says what to do about damage."""
    try:
        text = data.decode("utf-8-sig")
        if not text.strip():
            raise StateError(f"{where} is empty. {advice}")
        if (found := msgspec.json.decode(text, type=_Versioned).format) > newest:
            raise newer_error(where, found, newest)
        fields = msgspec.json.decode(text)
        check_keys(data)
        if fields.pop("crc32", "absent") not in (None, zlib.crc32(canonical(fields).encode())):
            raise ValueError(WRONG_CHECKSUM)
        return msgspec.convert(fields, shape)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise StateError(f"{where} is damaged ({printable(str(error))}). {advice}") from error
