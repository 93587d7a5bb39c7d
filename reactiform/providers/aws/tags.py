"""Tags: the user's, and the one by which a create knows its own object."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from reactiform.providers.aws.checks import map_of, text
from reactiform.providers.aws.settings import Setting

OWNER = "reactiform:token"

Tags = dict[str, str]


def tags_setting(most: int = 49, *, any_character: bool = False) -> Setting:
    """AWS allows 50, of which `OWNER` takes one."""
    allowed, rule = (".", "characters") if any_character else (r"[\w .:/=+@-]", "letters, digits, spaces or _.:/=+-@")
    keys = f"(?!(?i:aws:|reactiform:)){allowed}{{1,128}}"
    values = text(f"{allowed}{{0,256}}", f"at most 256 {rule}")
    check = map_of(keys, f'1 to 128 {rule}, and not begin with "aws:" or "reactiform:"', values, most)
    return Setting(check, {}, has_parts=True)


def users(tags: Tags) -> Tags:
    """The user's tags. All of `reactiform:*` is left out, since a later release may add to those."""
    return {key: value for key, value in tags.items() if not key.startswith(("aws:", "reactiform:"))}


def listed(tags: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"Key": key, "Value": value} for key, value in tags.items()]


def mapped(tags: Iterable[Mapping[str, Any]] | None) -> Tags:
    return {tag["Key"]: tag.get("Value", "") for tag in tags or ()}
