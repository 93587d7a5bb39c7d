"""What an input means: its default, and when two spellings of it are the same."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from reactiform.providers.aws.checks import Check
from reactiform.values.marks import has_unknown


def _itself(value: Any) -> Any:
    return value


class Setting(Struct, frozen=True):
    check: Check
    default: Any = None
    meaning: Callable[[Any], Any] = _itself
    """Equal for values that AWS takes for the same. It is not given `None`."""
    replaces: bool = False
    is_chosen: bool = False
    """If it is left out, the create settles it for good, as it does a name."""
    has_parts: bool = False
    """Whether its entries or members are changed one by one."""

    def same(self, one: Any, other: Any) -> bool:
        if has_unknown([one, other]):
            return False
        if one is None or other is None:
            return one is other
        return bool(one == other or self.meaning(one) == self.meaning(other))

    def applied(self, before: Any, after: Any, actual: Any) -> Any:
        """What `actual` becomes by the change from `before` to `after`."""
        if not self.has_parts or None in (before, after, actual):
            return after
        if isinstance(after, list):
            return sorted(({*actual} - ({*before} - {*after})) | ({*after} - {*before}))
        result: dict[str, Any] = {}
        for key in after | actual:
            old, new, found = ({key: it[key]} if key in it else {} for it in (before, after, actual))
            result |= found if self.same(old, new) else new
        return result
