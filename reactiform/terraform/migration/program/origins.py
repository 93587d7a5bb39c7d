"""Where a value came from, as far as the values and the recorded dependencies show it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from reactiform.terraform.migration.program.drafts import DraftDeclaration
from reactiform.values.compare import fingerprint
from reactiform.values.marks import has_secret, unwrapped
from reactiform.values.paths import Path, child, keys_of

SHORTEST_PART = 6
"""A shorter text turns up inside another by chance."""

_NAMING = ("name", "bucket", "filename", "identifier", "cidr_block")
_PREFERRED = ("result", "arn", "id", "name")


class ValueOrigin(NamedTuple):
    position: int
    path: Path


class SubstringFinder:
    """Finds any of many texts in another, at a cost that does not grow with their number."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = {text for text in texts if len(text) >= SHORTEST_PART}
        lengths: dict[str, set[int]] = {}
        for text in self._texts:
            lengths.setdefault(text[:SHORTEST_PART], set()).add(len(text))
        self._lengths = {start: sorted(sizes, reverse=True) for start, sizes in lengths.items()}

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """From the left, and the longest first."""
        for start in range(len(text) - SHORTEST_PART + 1 if self._texts else 0):
            for size in self._lengths.get(text[start : start + SHORTEST_PART], ()):
                if start + size <= len(text) and text[start : start + size] in self._texts:
                    yield start, start + size


class ValueOrigins:
    """`order` lists the positions of `drafts`, each after those that it depends on."""

    def __init__(
        self, drafts: Mapping[int, DraftDeclaration], sets: Mapping[Hashable, list[int]], order: list[int]
    ) -> None:
        self._drafts = drafts
        self._rank = {position: rank for rank, position in enumerate(order)}
        offers = {position: _offers(draft) for position, draft in drafts.items()}
        self._holders: dict[Hashable, dict[Hashable, dict[int, list[Path]]]] = {}
        """By value and by set, the members that have it, and where."""
        for key, positions in sets.items():
            for position in positions:
                for value, paths in offers.get(position, {}).items():
                    self._holders.setdefault(value, {}).setdefault(key, {})[position] = paths
        self._finder = SubstringFinder(value for value in self._holders if type(value) is str)

    def whole(self, value: Any, needs: Mapping[Hashable, object], field: str = "") -> ValueOrigin | None:
        holders = self._holders.get(fingerprint(value), {})
        keys = [key for key in min(holders, needs, key=len) if key in holders and key in needs]
        # Of several instances that have the value, nothing tells which was meant.
        found = {position: paths for key in keys if len(holders[key]) == 1 for position, paths in holders[key].items()}
        if not found:
            return None
        # Prefer a data source, which is a dependency only if it is read. Otherwise the earliest: others copied from it.
        position = min(found, key=lambda it: (self._drafts[it].found.kind != "data", self._rank[it]))
        inputs = self._drafts[position].inputs
        preferred = () if self._drafts[position].found.kind == "data" else _PREFERRED

        def rank(path: Path) -> tuple[object, ...]:
            name = str(path[0])
            place = preferred.index(name) if name in preferred else len(preferred) + (name == "id")
            return len(path), not field.removesuffix("s").endswith(name), name not in inputs, place

        return ValueOrigin(position, min(found[position], key=rank))

    def within(self, text: str, needs: Mapping[Hashable, object]) -> list[tuple[int, int, ValueOrigin]]:
        """The spans of `text` that other objects gave, in order."""
        found: list[tuple[int, int, ValueOrigin]] = []
        for start, end in self._finder.spans(text) if needs else ():
            is_cut = any(0 < at < len(text) and text[at - 1 : at + 1].isalnum() for at in (start, end))
            is_free = not found or start >= found[-1][1]
            if is_free and not is_cut and (origin := self.whole(text[start:end], needs)):
                found.append((start, end, origin))
        return found


def _offers(draft: DraftDeclaration) -> dict[Hashable, list[Path]]:
    """The values that another object could hardly have by chance."""
    offers: dict[Hashable, list[Path]] = {}
    for name, value in draft.outputs.items():
        is_naming = name in _NAMING or name.lower().endswith(("name", "arn"))
        if name in draft.fields and (draft.is_result(name) or is_naming or has_secret(value)):
            for path, part in _parts((name,), value):
                offers.setdefault(fingerprint(part), []).append(path)
    return offers


def _parts(path: Path, value: Any) -> Iterator[tuple[Path, Any]]:
    plain = unwrapped(value)
    if type(plain) in (list, dict):
        if len(plain) > 1:
            yield path, plain
        for key in keys_of(plain) if len(path) < 3 else ():
            yield from _parts((*path, key), child(plain, key))
    elif (type(plain) is str and len(plain) >= 3 and plain != "none") or (type(plain) is int and abs(plain) > 255):
        yield path, plain
