"""The paths of `ignore_changes` and `replace_on_changes`, which Terraform takes without wildcards or not at all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from reactiform.providers.terraform.schema import Block, Type
from reactiform.terraform.folders import hcl
from reactiform.terraform.folders.hcl import Expression
from reactiform.terraform.folders.references import Reference, type_of
from reactiform.values.intake import BadValue
from reactiform.values.marks import Values
from reactiform.values.paths import ABSENT, Path, Pattern, child, format_path, keys_of


def trimmed(pattern: Pattern) -> Pattern:
    """Without wildcards at the end: `tags.*` selects the same as `tags`."""
    while pattern and pattern[-1] is ...:
        pattern = pattern[:-1]
    return pattern


def ignored(block: Block, values: Values, patterns: tuple[Pattern, ...]) -> str:
    """The expression for `ignore_changes`. A wildcard stands for the keys that are declared."""
    if not all(map(trimmed, patterns)):
        return "all"
    paths = (path for pattern in patterns for path in _expanded(trimmed(pattern), values, ()))
    return hcl.spread([Expression(text) for text in dict.fromkeys(_traversal(block, path) for path in paths)])


def _expanded(pattern: Pattern, value: Any, path: Path) -> Iterator[Path]:
    if not pattern:
        yield path
        return
    head = pattern[0]
    if head is ... and type(value) in (Expression, Reference):
        raise BadValue(f"has a * in {format_path(path)}, whose items only Terraform will know. Name the whole field.")
    value = dict(value) if isinstance(value, dict) else value
    for key in keys_of(value) if head is ... else [head]:
        inner = value if type(value) in (Expression, Reference) else child(value, _index(key, value))
        yield from _expanded(pattern[1:], inner, (*path, key))


def _index(key: str | int, value: Any) -> str | int:
    return int(key) if type(value) is list and isinstance(key, str) and key.isdecimal() else key


def _traversal(block: Block, path: Path) -> str:
    text = str(path[0])
    kind: Type | None = type_of(block, text)
    for key in path[1:]:
        name = kind.kind if kind else "dynamic"
        if name == "set":
            raise BadValue(f"reaches into the set {text}, whose items Terraform cannot name. Name the whole set.")
        text += hcl.step(_index(key, []) if name == "list" else key, is_attribute=name == "object")
        kind = kind and (kind.element or kind.fields.get(str(key)))
    return text


def watched(pattern: Pattern, value: Any) -> Any:
    """What `pattern` selects in `value`, which is plain or lowered."""
    if not pattern:
        return value
    head = pattern[0]
    if type(value) in (Expression, Reference):
        raise BadValue("reaches into a value that only Terraform will know. Name the whole field.")
    value = dict(value) if isinstance(value, dict) else value
    if head is ...:
        parts = {str(key): watched(pattern[1:], child(value, key)) for key in keys_of(value)}
        return {key: part for key, part in parts.items() if part is not None} or None
    inner = child(value, _index(head, value))
    return None if inner is ABSENT else watched(pattern[1:], inner)
