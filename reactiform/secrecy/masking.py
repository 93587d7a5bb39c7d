"""Finding secrets in text that bears no marks, such as a provider's result or its error."""

from __future__ import annotations

import heapq
import json
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any
from urllib.parse import quote, quote_plus

from reactiform.values.marks import MASK, Secret, Values, reveal

_FEW = 100
"""Up to this many texts, one search for each is faster than one look at each position of a message."""
_PREFIX = 4


def secrets_in(*values: Any) -> list[Any]:
    """The plain values of all that is marked secret in `values`."""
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


class Secrets:
    """Plain secret values, to look for in any of their spellings.

    A search costs about the length of the text that is searched, however many and however long the secrets are: one is
    spelled out only when a text comes that is long enough to hold it.
    """

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self.values = list(values)
        """Add to this at any time."""
        self.costly: list[Callable[[], list[Any]]] = []
        """Sources of more values, which are asked only when there is something to search."""
        self._taken = 0
        self._unspelled: list[tuple[int, str]] = []
        self._texts: set[str] = set()
        self._unindexed: list[str] = []
        self._lengths: dict[str, set[int]] = {}
        """Of the other texts, by their first characters."""

    def _spell_up_to(self, length: int) -> None:
        while self.costly:
            self.values += self.costly.pop()()
        if self._taken < len(self.values):
            for text in set(_texts(self.values[self._taken :])):
                heapq.heappush(self._unspelled, (len(text.strip()), text))
            self._taken = len(self.values)
        while self._unspelled and self._unspelled[0][0] <= length:
            for text in set(spellings([heapq.heappop(self._unspelled)[1]])) - self._texts:
                self._texts.add(text)
                if len(self._texts) <= _FEW or len(text) < _PREFIX:
                    self._unindexed.append(text)
                else:
                    self._lengths.setdefault(text[:_PREFIX], set()).add(len(text))

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        self._spell_up_to(len(text))
        for secret in self._unindexed:
            start = -1
            while (start := text.find(secret, start + 1)) >= 0:
                yield start, start + len(secret)
        for start in range(len(text)) if self._lengths else ():
            for length in self._lengths.get(text[start : start + _PREFIX], ()):
                if text[start : start + length] in self._texts:
                    yield start, start + length

    def mask(self, text: str) -> str:
        pieces: list[str] = []
        masked_until = 0
        for start, end in sorted(self._spans(text)):
            if start >= masked_until:
                pieces += text[masked_until:start], MASK
            masked_until = max(masked_until, end)
        return "".join([*pieces, text[masked_until:]])

    def mark(self, value: Any, found: set[str] | None = None) -> Any:
        """`value`, with every part marked that holds a secret. The spellings that were met are added to `found`."""
        if type(value) is list:
            return [self.mark(item, found) for item in value]
        own = value if type(value) is dict else _texts(value)
        if met := {text[start:end] for text in own for start, end in self._spans(text)}:
            if found is not None:
                found |= met
            return Secret(value)
        return self.mark_fields(value, found) if type(value) is dict else value

    def mark_fields(self, values: Values, found: set[str] | None = None) -> Values:
        """As `mark`, for a resource's fields, whose names are no secret."""
        return {name: self.mark(value, found) for name, value in values.items()}

    def unmarked_in(self, *fields: Values) -> set[str]:
        found: set[str] = set()
        for values in fields:
            self.mark_fields(values, found)
        return found

    def except_in(self, inputs: Values) -> Secrets:
        """Without those that plain inputs spell out anyway, as a password that is also the name of the user."""
        return Secrets(set(_texts(self.values)) - self.unmarked_in(inputs))
