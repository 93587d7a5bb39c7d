"""Reading the small JSON documents that are kept about an app beside its state, with no envelope."""

from __future__ import annotations

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from reactiform.errors import StateError
from reactiform.text import printable

T = TypeVar("T")


class _Versioned(Struct):
    format: Annotated[int, Meta(ge=1)]


def decode(data: bytes, shape: type[T], newest: int, where: str, advice: str) -> T:
    """`where` begins a sentence, and `advice` says what to do about damage."""
    try:
        text = data.decode("utf-8-sig")
        if (found := msgspec.json.decode(text, type=_Versioned).format) > newest:
            raise StateError(
                f"{where} has format {found}, and this version of reactiform reads up to format {newest}. "
                "Upgrade reactiform."
            )
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise StateError(f"{where} is damaged ({printable(str(error))}). {advice}") from error
