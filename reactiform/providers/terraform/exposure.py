"""Finding the passwords and keys in a provider's config, which would be recorded as they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from reactiform.providers.terraform.schema import Block
from reactiform.values.paths import Path

_UNFLAGGED = {"secret_key", "token"}
"""Sensitive, although the schema of the AWS plugin does not say so."""


def exposed(block: Block, config: Any) -> Iterator[Path]:
    """The paths of sensitive settings that are given as plain text. A Future brings its own secrecy."""
    for name, value in config.items() if isinstance(config, Mapping) else ():
        attribute = block.attributes.get(name)
        if nested := attribute.nested if attribute else block.blocks.get(name):
            if nested.nesting in ("single", "group"):
                yield from ((name, *path) for path in exposed(nested.block, value))
            elif isinstance(value, Mapping | list | tuple):
                for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                    yield from ((name, key, *path) for path in exposed(nested.block, item))
        elif attribute and (attribute.sensitive or name in _UNFLAGGED) and isinstance(value, str) and value:
            yield (name,)
