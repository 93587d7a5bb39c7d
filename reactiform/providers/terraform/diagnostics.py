"""A plugin's errors and warnings."""

from __future__ import annotations

from typing import Any

from reactiform.values.errors import ResourceError
from reactiform.values.paths import Path, format_path

_WARNING = 2


def check(response: Any) -> tuple[str, ...]:
    """The response's warnings. Raises its errors."""
    if not response.diagnostics:
        return ()
    if errors := [_text(item) for item in errors_in(response)]:
        raise ResourceError("\n".join(dict.fromkeys(errors)))
    return tuple(dict.fromkeys(map(_text, response.diagnostics)))


def errors_in(response: Any) -> list[Any]:
    return [item for item in response.diagnostics if item.severity != _WARNING]


def path_of(message: Any) -> Path:
    return tuple(value for step in message.steps for _, value in step.ListFields())


def _text(diagnostic: Any) -> str:
    path = format_path(path_of(diagnostic.attribute))
    parts = filter(None, (diagnostic.summary.strip(), diagnostic.detail.strip()))
    text = ": ".join(parts) or "the plugin gave no reason"
    return f"field {path}: {text}" if path else text
