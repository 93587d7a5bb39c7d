"""What a save does to an app's names, which is the same in every store."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeVar

from reactiform.contracts.backend import SaveRequest
from reactiform.values.errors import StateError
from reactiform.values.text import quoted

T = TypeVar("T")


def kept(names: Mapping[str, T], request: SaveRequest) -> dict[str, T]:
    """`names` after the renames and deletes of `request`. The renames happen at once, so two names can swap."""
    for source in request.rename:
        if source not in names:
            raise absent_error(request.app, source, "rename")
    result = {name: value for name, value in names.items() if name not in request.rename}
    result.update({target: names[source] for source, target in request.rename.items()})
    for name in request.delete:
        result.pop(name, None)
    return result


def absent_error(app: str, name: str, verb: str) -> StateError:
    return StateError(f"Cannot {verb} {quoted(name)}: the state of app {quoted(app)} has no such name.")
