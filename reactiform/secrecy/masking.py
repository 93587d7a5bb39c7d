"""Following secrets through code that knows nothing of marks."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any
from urllib.parse import quote, quote_plus

from reactiform.values.marks import MASK, Secret, reveal


def secrets_in(*values: Any) -> list[Any]:
    found: list[Any] = []
    reveal(values, found)
    return found


def spellings(secrets: Iterable[Any]) -> list[str]:
    """The texts that give away any part of `secrets`, longest first."""
    found = set()
    for text in _texts(list(secrets)):
        escaped = text.encode(errors="backslashreplace")
        found |= {text, text.strip(), quote(escaped, safe=""), quote(escaped), quote_plus(escaped)}
        found |= {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
        # Whether repr escapes an apostrophe depends on the quotes in the text around it.
        found |= {repr(text)[1:-1], repr(text + '"')[1:-2], repr(escaped)[2:-1], repr(escaped + b'"')[2:-2]}
    return sorted(found - {""}, key=lambda text: (-len(text), text))


def _texts(value: Any) -> Iterator[str]:
    if type(value) is str:
        yield value
    elif type(value) is bytes:
        yield value.decode(errors="replace")
        yield repr(value)[2:-1]
    elif type(value) in (float, Decimal) or (type(value) is int and value.bit_length() < 4096):
        yield str(value)
    elif type(value) in (dict, list, tuple):
        for item in value.values() if type(value) is dict else value:
            yield from _texts(item)


class Scrubber:
    """Masks secrets in messages, at a cost that follows the message's length and not the number of secrets."""

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._lengths: dict[str, set[int]] = {}
        """Of the texts that begin with each character."""

    def add(self, secrets: Iterable[Any]) -> None:
        for text in spellings(secrets):
            self._texts.add(text)
            self._lengths.setdefault(text[0], set()).add(len(text))

    def scrub(self, message: str) -> str:
        pieces = []
        masked_until = 0
        for start, char in enumerate(message):
            ends = [
                start + size for size in self._lengths.get(char, ()) if message[start : start + size] in self._texts
            ]
            if start >= masked_until:
                pieces.append(MASK if ends else char)
            masked_until = max([masked_until, *ends])
        return "".join(pieces)


def mark_containing(value: Any, texts: list[str]) -> Any:
    """`value`, with every part that holds one of `texts` marked secret."""
    if type(value) is list:
        return [mark_containing(item, texts) for item in value]
    own = list(value) if type(value) is dict else list(_texts(value))
    if any(text in part for part in own for text in texts):
        return Secret(value)
    if type(value) is dict:
        return {key: mark_containing(item, texts) for key, item in value.items()}
    return value
