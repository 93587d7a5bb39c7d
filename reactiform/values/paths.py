"""Attribute paths such as `tags.env`, `rules[0].port` and `tags["a.b"]`, and patterns, which may also hold `*`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from types import EllipsisType
from typing import Any

from reactiform.values.errors import DeclarationError
from reactiform.values.marks import UNKNOWN, Secret, mark_like, unwrapped
from reactiform.values.text import quoted

Path = tuple[str | int, ...]
Pattern = tuple[str | int | EllipsisType, ...]
"""An ellipsis stands for `*`, so that it cannot be mistaken for the key `"*"`."""

_WORD = r'[^.\[\]"*\s]+'
_SEGMENT = re.compile(rf'\.(?P<word>{_WORD})|\[(?P<index>[0-9]{{1,9}})\]|\[(?P<key>"(?:[^"\\]|\\.)*")\]|\.\*|\[\*\]')

ABSENT: Any = object()


def parse_pattern(text: str) -> Pattern:
    source = text if text.startswith("[") else f".{text}"
    segments: list[str | int | EllipsisType] = []
    position = 0
    try:
        # What does not show, as when it came along with pasted text, would silently match no key.
        while (match := _SEGMENT.match(source, position)) and match[0].isprintable():
            if match["index"]:
                segments.append(int(match["index"]))
            else:
                segments.append(json.loads(match["key"]) if match["key"] else match["word"] or ...)
            position = match.end()
    except json.JSONDecodeError:
        pass
    if position < len(source):
        raise DeclarationError(
            f'{quoted(text[:200])} is not an attribute path. Write it like size, tags.env, rules[0].port, tags["a.b"] '
            "or rules[*].port. Between quotes, write what does not print as JSON would: \\n or \\u200b."
        )
    return tuple(segments)


def format_path(path: Pattern) -> str:
    parts = []
    for segment in path:
        if isinstance(segment, str):
            shown = segment.isprintable()
            plain = shown and re.fullmatch(_WORD, segment)
            parts.append(f".{segment}" if plain else f"[{json.dumps(segment, ensure_ascii=not shown)}]")
        else:
            parts.append("[*]" if segment is ... else f"[{segment}]")
    return "".join(parts).removeprefix(".")


def child(value: Any, key: str | int) -> Any:
    """The part of `value` under `key`, with the marks of its parent, or `ABSENT`."""
    inner = unwrapped(value)
    if inner is UNKNOWN:
        return value
    if not (key in inner if type(inner) is dict else type(inner) is list and type(key) is int and key < len(inner)):
        return ABSENT
    return inner[key] if inner is value else Secret(inner[key])


def value_at(value: Any, path: Path) -> Any:
    for key in path:
        value = child(value, key)
    return value


def keys_of(*values: Any) -> list[str | int]:
    """The keys and indexes that any of `values` has."""
    found: dict[str | int, None] = {}
    for value in map(unwrapped, values):
        if type(value) in (dict, list):
            found.update(dict.fromkeys(value if type(value) is dict else range(len(value))))
    return list(found)


def expand(pattern: Pattern, *values: Any) -> Iterator[Path]:
    """The paths that `pattern` selects in any of `values`. A path ends early where a value is unknown."""
    if not pattern or any(unwrapped(value) is UNKNOWN for value in values):
        yield ()
        return
    head = pattern[0]
    for key in keys_of(*values):
        if selects(head, key):
            for rest in expand(pattern[1:], *(child(value, key) for value in values)):
                yield (key, *rest)


def without(pattern: Pattern, value: Any) -> Any:
    """`value`, less the keys that `pattern` selects. A selected item of a list becomes `None`, so that none shifts."""
    inner = unwrapped(value)
    if type(inner) not in (dict, list):
        return value
    head, rest = pattern[0], pattern[1:]
    result = inner.copy()
    for key in keys_of(inner):
        if selects(head, key):
            result[key] = without(rest, inner[key]) if rest else None
            if not rest and type(inner) is dict:
                del result[key]
    return result if inner is value else Secret(result)


def selects(segment: str | int | EllipsisType, key: str | int) -> bool:
    return segment is ... or key == segment or (type(key) is int and str(key) == segment)


def take_over(pattern: Pattern, source: Any, target: Any) -> Any:
    """`target`, with whatever `pattern` selects as it is in `source`.

    Mappings are made where the kept part needs them. Only a final `*` changes the length of a list: otherwise the
    items that `target` has dropped stay away and those that it has added stay as they are, so that none shifts.
    """
    if not pattern:
        # Ignoring a value must not ignore the news that it is secret.
        return source if source is ABSENT else mark_like(source, target)
    inner = unwrapped(target)
    if (inner is ABSENT or inner is None) and type(unwrapped(source)) is dict:
        inner = {}
    if type(inner) not in (dict, list):
        return target
    head, rest = pattern[0], pattern[1:]
    items = dict(inner if type(inner) is dict else enumerate(inner))
    for key in keys_of(inner, source):
        if type(key) is not (str if type(inner) is dict else int):
            continue
        if selects(head, key):
            kept = child(source, key)
            may_add_or_drop = not rest and (type(key) is str or head is ...)
            if may_add_or_drop or (kept is not ABSENT and (key in items or (type(key) is str and head is not ...))):
                items[key] = take_over(rest, kept, items.get(key, ABSENT))
    present = {key: item for key, item in items.items() if item is not ABSENT}
    result = present if type(inner) is dict else list(present.values())
    if not result and (target is ABSENT or target is None):
        return target
    return Secret(result) if type(target) is Secret else result
