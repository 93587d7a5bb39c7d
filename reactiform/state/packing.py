"""Values as JSON, exactly. What JSON lacks becomes an object with one key that begins with `$`."""

from __future__ import annotations

import base64
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from reactiform.values.marks import UNKNOWN, Secret

Convert = Callable[[Any], Any]
"""`pack` or `unpack`."""

_AS_IS = frozenset({str, bool, float, type(None)})
# Beyond this, other readers of JSON round an integer.
_EXACT = 2**53


def pack(value: Any) -> Any:
    """`value` itself, if it holds nothing but JSON, as nearly all do."""
    return value if _is_json(value) else _packed(value)


def _is_json(value: Any) -> bool:
    kind = type(value)
    if kind is dict:
        if len(value) == 1 and next(iter(value)).startswith("$"):
            return False
        value = value.values()
    elif kind is not list:
        return kind in _AS_IS or (kind is int and -_EXACT <= value <= _EXACT)
    for item in value:  # noqa: SIM110 - this runs several times for each resource, and all() is slower.
        if type(item) is not str and not _is_json(item):
            return False
    return True


def _packed(value: Any) -> Any:
    kind = type(value)
    if kind is list:
        return [_packed(item) for item in value]
    if kind is dict:
        items = {key: _packed(item) for key, item in value.items()}
        return {"$map": items} if len(items) == 1 and next(iter(items)).startswith("$") else items
    if kind is Secret:
        return {"$secret": _packed(value._value)}
    if kind is bytes:
        return {"$bytes": base64.b64encode(value).decode()}
    if kind is Decimal:
        return {"$decimal": str(value)}
    if kind is int and abs(value) > _EXACT:
        return {"$int": hex(value)}
    return {"$unknown": True} if value is UNKNOWN else value


def unpack(value: Any) -> Any:
    """The reverse of `pack`. Raises `ValueError`, `TypeError` or `ArithmeticError` for what `pack` cannot have made."""
    return value if _is_json(value) else _unpacked(value)


def _unpacked(value: Any) -> Any:
    if type(value) is list:
        return [_unpacked(item) for item in value]
    if type(value) is not dict:
        return value
    match list(value.items()):
        case [("$map", dict(items))]:
            value = items
        case [("$secret", inner)]:
            return Secret(_unpacked(inner))
        case [("$bytes", str(text))]:
            return base64.b64decode(text, validate=True)
        case [("$decimal", str(text))]:
            return Decimal(text)
        case [("$int", str(text))]:
            return int(text, 16)
        case [("$unknown", True)]:
            return UNKNOWN
        case [(tag, _)] if tag.startswith("$"):
            raise ValueError("a value has a tag that is unknown or misused")
    return {key: _unpacked(item) for key, item in value.items()}
