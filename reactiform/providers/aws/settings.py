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

    def same(self, one: Any, other: Any) -> bool:
        if has_unknown([one, other]):
            return False
        if one is None or other is None:
            return one is other
        return bool(one == other or self.meaning(one) == self.meaning(other))
