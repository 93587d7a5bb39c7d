"""Finding secrets in text that bears no marks, such as a provider's result or its error.

To miss an echo leaks a secret. So does masking what resembles one by chance, since a reader who knows what stood there
learns the secret. The shorter a secret is, the more a match must show:

| Characters | It counts |
|---|---|
| 1 or 2 | Apart from any name or number: `app:db@host`, but not `db-1` or `10.0.0.1`. Text is not found in a number |
| 3 | As a word: `pin-123`, but not `i-1234` |
| More | Anywhere |

A match of a secret that `is_short` does not count where the value is known to have another source: see `Secrets.mark`.
"""

from __future__ import annotations

import base64
import hashlib
import heapq
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any
from urllib.parse import quote, quote_plus

from reactiform.values.marks import MASK, Secret, Values

TINY = 3

_WORD_LENGTH = 8
_FEW = 100
"""Up to this many texts, one search for each is faster than one look at each position of a message."""
_PREFIX = TINY + 1
# An escape such as %3A or \n ends in a letter or a digit, and stands for a delimiter.
_AFTER_ESCAPE = re.compile(r"(%[0-9A-Fa-f]{2}|\\[nrt]|\\x[0-9a-f]{2}|\\u[0-9a-f]{4}|\x1b\[[0-9;]*m)\Z")
_NEVER_ESCAPED = re.compile("[-A-Za-z0-9_.~]*")
_LONG = 16_000
"""A longer secret is spelled out only for a text that has some spelling of a piece from its middle."""
_HASHES = ("md5", "sha1", "sha256", "sha512")
_DIGEST = re.compile('"?([0-9a-f]{32,128}|[A-Za-z0-9+/]{22,86}==?)"?')
_WORD, _NAME = re.compile("[A-Za-z0-9]"), re.compile("[-_.]?[A-Za-z0-9]")


def secrets_in(*values: Any) -> list[Any]:
    """The plain values of all that is marked secret in `values`."""
    found: list[Any] = []
    _add_secrets(values, found)
    return found


def _add_secrets(items: Iterable[Any], found: list[Any]) -> None:
    for item in items:
        if (kind := type(item)) is str or item is None:
            continue
        if kind is Secret:
            found.append(item._value)
        elif kind is dict or kind is list or kind is tuple:
            _add_secrets(item.values() if kind is dict else item, found)


def digests_among(fields: Values, secrets: Sequence[Any]) -> list[str]:
    """The fields that are a plain hash of one of `secrets`, from which a guess at it could be checked."""
    candidates = {name: it.strip('"') for name, it in fields.items() if type(it) is str and _DIGEST.fullmatch(it)}
    digests = set()
    for leaf in leaves(secrets) if candidates else ():
        data = leaf if type(leaf) is bytes else str(leaf).encode(errors="replace")
        for digest in (hashlib.new(it, data, usedforsecurity=False).digest() for it in _HASHES):
            digests |= {digest.hex(), base64.b64encode(digest).decode()}
    return [name for name, text in candidates.items() if text in digests]


def is_short(secret: object) -> bool:
    """Whether other values may hold it by chance: it is tiny, or a short word or number."""
    text = str(secret)
    return len(text) <= TINY or (len(text) <= _WORD_LENGTH and (text.isalpha() or text.isdigit()))


def leaves(value: Any) -> Iterator[Any]:
    """The unmarked texts, bytes and numbers in `value`."""
    if type(value) in (str, bytes, float, Decimal) or (type(value) is int and value.bit_length() < 4096):
        yield value
    elif type(value) in (dict, list, tuple):
        for item in value.values() if type(value) is dict else value:
            if type(item) is str:
                yield item
            else:
                yield from leaves(item)


def texts(value: Any) -> Iterator[str]:
    for leaf in leaves(value):
        yield from (leaf.decode(errors="replace"), repr(leaf)[2:-1]) if type(leaf) is bytes else (str(leaf),)


def searched_in(value: Any) -> Iterator[str]:
    """The texts that `Secrets.mark` looks at."""
    if type(value) is dict:
        yield from value
    if type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            if type(item) is not Secret:
                yield from searched_in(item)
    else:
        yield from texts(value)


def spellings(secrets: Iterable[Any]) -> list[str]:
    """The texts that give away any part of `secrets`, longest first."""
    found: set[str] = set()
    for text in texts(list(secrets)):
        escaped = text.encode(errors="backslashreplace")
        found.update(_in_base64(escaped))
        if _NEVER_ESCAPED.fullmatch(text):
            found.add(text)
            continue
        found |= {text, text.strip(), quote(escaped, safe=""), quote(escaped), quote_plus(escaped)}
        found |= {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
        # Whether repr escapes an apostrophe depends on the quotes in the text around it.
        found |= {repr(text)[1:-1], repr(text + '"')[1:-2], repr(escaped)[2:-1], repr(escaped + b'"')[2:-2]}
    return sorted(found - {""}, key=lambda text: (-len(text), text))


def _in_base64(data: bytes) -> Iterator[str]:
    """By itself, and the characters that it alone decides at each of the three offsets within other data."""
    size = len(data)
    whole, second, third = (base64.b64encode(padding + data).decode() for padding in (b"", b"\0", b"\0\0"))
    for part in whole, whole[: size * 4 // 3], second[2 : (size + 1) * 4 // 3], third[3 : (size + 2) * 4 // 3]:
        if len(part) > 6:
            yield part
            if "+" in part or "/" in part:
                yield part.replace("+", "-").replace("/", "_")


def _keys(value: Any) -> Iterator[str]:
    """How a message would show the keys in `value`. A short one is often a plain word, so it counts only in quotes."""
    for key in value if type(value) is dict else ():
        yield from (key,) if len(str(key)) > _WORD_LENGTH else (repr(key), f'"{key}"')
    for item in value.values() if type(value) is dict else value if type(value) in (list, tuple) else ():
        yield from _keys(item)


def _stands_apart(text: str, start: int, end: int) -> bool:
    joined, before = _WORD if end - start == TINY else _NAME, text[max(0, start - 12) : start]
    return not (joined.match(text, end) or (joined.match(before[::-1]) and not _AFTER_ESCAPE.search(before)))


def under(values: Iterable[Any], path: Sequence[str]) -> Iterator[Any]:
    """What `values` have under these keys, in any item of a list, since a provider may reorder those."""
    for value in values:
        if type(value) is list:
            yield from under(value, path)
        elif not path:
            yield value
        elif type(value) is dict and path[0] in value:
            yield from under([value[path[0]]], path[1:])


class Secrets:
    """Plain secret values, to look for in any of their spellings.

    A search costs about the length of the text that is searched, however many and however long the secrets are: one is
    spelled out only when a text comes that is long enough to hold it.
    """

    def __init__(self, values: Iterable[Any] = (), *, all_short: bool = False, first_only: bool = False) -> None:
        """With `first_only`, `mark` tells of one spelling for each part that it marks, and so spells out far fewer."""
        self.values = list(values)
        """Add to this at any time."""
        self.lazy_sources: list[Callable[[], list[Any]]] = []
        """Sources of more values, which are asked only when there is something to search."""
        self._all_short, self._first_only = all_short, first_only
        self._shortest = math.inf
        self._taken = 0
        self._keys: Secrets | None = None
        self._numbers: set[str] = set()
        self._unspelled: list[tuple[int, str]] = []
        self._whole: set[str] = set()
        self._long: dict[str, list[str]] = {}
        """Those that are not spelled out yet, each with the spellings of its piece once those were needed."""
        self._texts: set[str] = set()
        self._unindexed: list[str] = []
        self._lengths: dict[str, set[int]] = {}
        """Of the other texts, by their first characters."""

    def _take_new(self) -> None:
        while self.lazy_sources:
            self.values += self.lazy_sources.pop()()
        if new := self.values[self._taken :]:
            self._taken = len(self.values)
            rest = [it for it in new if type(it) is not str]
            self._whole |= (unseen := {*[it for it in new if type(it) is str], *texts(rest)} - self._whole)
            for text in unseen:
                if (length := len(text.strip())) < self._shortest:
                    self._shortest = length
                if length > _LONG:
                    self._long[text] = []
                else:
                    heapq.heappush(self._unspelled, (length, text))
            self._numbers.update(str(leaf) for leaf in leaves(rest) if type(leaf) not in (str, bytes))
            if keys := set(_keys(rest)):
                self._keys = self._keys or Secrets()
                self._keys.values += keys

    def has_any(self) -> bool:
        self._take_new()
        return bool(self.values)

    def _may_be_in(self, text: str, secret: str) -> bool:
        if not (pieces := self._long[secret]):
            middle = len(bare := secret.strip()) // 2
            pieces += spellings([bare[middle : middle + 200]])
        return any(piece in text for piece in pieces)

    def _spell_for(self, searched: str) -> None:
        due = [it for it in self._long if self._may_be_in(searched, it)] if len(searched) > _LONG else []
        for secret in due:
            del self._long[secret]
        while self._unspelled and self._unspelled[0][0] <= len(searched):
            due.append(heapq.heappop(self._unspelled)[1])
        for text in spellings(due) if due else ():
            if text not in self._texts:
                self._texts.add(text)
                if len(self._texts) <= _FEW or len(text) < _PREFIX:
                    self._unindexed.append(text)
                else:
                    self._lengths.setdefault(text[:_PREFIX], set()).add(len(text))

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        """The likeliest come first, for a caller that needs only one. Some may come twice."""
        self._take_new()
        if text and text in self._whole:
            yield 0, len(text)
        for secret in [*self._long] if len(text) > _LONG else ():
            if (start := text.find(secret)) >= 0:
                yield start, start + len(secret)
        # A text that echoes many secrets, such as a whole mapping of them, has any few of those as they are.
        for _, secret in self._unspelled[:_FEW] if len(text) > _LONG else ():
            if len(secret) > TINY and (start := text.find(secret)) >= 0:
                yield start, start + len(secret)
        self._spell_for(text)
        for secret in self._unindexed:
            start = -1
            while (start := text.find(secret, start + 1)) >= 0:
                if len(secret) > TINY or _stands_apart(text, start, start + len(secret)):
                    yield start, start + len(secret)
        for start in range(len(text)) if self._lengths else ():
            for length in self._lengths.get(text[start : start + _PREFIX], ()):
                if text[start : start + length] in self._texts:
                    yield start, start + length

    def mask(self, text: str) -> str:
        """A message, without the secrets and the keys of those that are mappings."""
        pieces: list[str] = []
        masked_until = 0
        for start, end in sorted([*self._spans(text), *(self._keys._spans(text) if self._keys else ())]):
            if start >= masked_until:
                pieces += text[masked_until:start], MASK
            masked_until = max(masked_until, end)
        return "".join([*pieces, text[masked_until:]])

    def mark(
        self, value: Any, found: set[str] | None = None, known: Sequence[Values] = (), path: tuple[str, ...] = ()
    ) -> Any:
        """`value`, with every part marked that holds a secret. The spellings that were met are added to `found`.

        `known` are fields whose unmarked values owe nothing to the secrets, with the inputs first, and `path` is the
        place of `value` among such fields. A match is chance if one of them has the same value there, or if it is only
        a piece of an input that is there whole, as a name is in an address.
        """
        if type(value) is list:
            return [self.mark(item, found, known, path) for item in value]
        self._take_new()
        is_met = False
        for text in value if type(value) is dict else (value,) if type(value) is str else texts(value):
            for start, end in self._spans(text) if len(text) >= self._shortest else ():
                if not self._is_chance(value, text, start, end, known, path):
                    is_met = True
                    if found is not None:
                        found.add(text[start:end])
                    if found is None or self._first_only:
                        return Secret(value)
        if is_met:
            return Secret(value)
        return self.mark_fields(value, found, known, path) if type(value) is dict else value

    def _is_chance(
        self, value: Any, text: str, start: int, end: int, known: Sequence[Values], path: tuple[str, ...]
    ) -> bool:
        if end - start < TINY and type(value) not in (str, bytes, dict) and text not in self._numbers:
            return True
        if not known or not (self._all_short or is_short(text[start:end])):
            return False
        there = list(under(known, path))
        if any(type(it) is Secret and it == Secret(value) for it in there):
            return False
        if any(type(it) is type(value) and (text in it if type(it) is dict else it == value) for it in there):
            return True
        if end - start == len(text) and path != ("id",):
            return False
        # An input that is the very same text might be either, but an id is far more often a name than a password.
        inputs = (it for it in texts(known[0]) if len(it) > end - start or (path == ("id",) and it == text))
        return any(text.find(it, max(0, end - len(it)), start + len(it)) >= 0 for it in inputs)

    def mark_fields(
        self, values: Values, found: set[str] | None = None, known: Sequence[Values] = (), path: tuple[str, ...] = ()
    ) -> Values:
        """As `mark`, for a resource's fields, whose names are no secret."""
        return {
            name: value if type(value) is Secret else self.mark(value, found, known, (*path, name))
            for name, value in values.items()
        }

    def unmarked_in(self, *fields: Values, known: Sequence[Values] = ()) -> set[str]:
        found: set[str] = set()
        for values in fields:
            self.mark_fields(values, found, known)
        return found

    def except_in(self, inputs: Values) -> Secrets:
        """Without those that plain inputs spell out anyway, as a password that is also the name of the user."""
        whole = set(leaves(inputs))
        met = (
            text[start:end] for it in inputs.values() for text in searched_in(it) for start, end in self._spans(text)
        )
        within = {text for text in met if not is_short(text)}
        return Secrets(leaf for leaf in leaves(self.values) if leaf not in whole and leaf not in within)
