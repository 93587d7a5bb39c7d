"""From a plugin's schema messages to the schema model."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from reactiform.providers.terraform.schema import (
    Attribute,
    Block,
    Blocks,
    Nested,
    Nesting,
    ProviderSchema,
    Type,
    parse_type,
)
from reactiform.values.errors import ResourceError
from reactiform.values.text import quoted

_NESTINGS: dict[int, Nesting] = {1: "single", 2: "list", 3: "set", 4: "map", 5: "group"}


Identities = Mapping[str, Mapping[str, bool]]
"""For each type, the attributes of its identity, and whether each is required."""


def parse_schemas(encoded: bytes, messages: dict[str, Any], identities: Identities) -> ProviderSchema:
    """Raises `ResourceError`, as does looking up a type whose schema is not valid."""

    def blocks(entries: Any, identities: Identities) -> Blocks:
        def parse(type: str, data: bytes) -> Block:
            with _reading(f"the plugin's schema of {quoted(type)}"):
                return _identified(_outer(messages["Schema"].FromString(data)), identities.get(type, {}))

        return Blocks({entry.key: entry.value for entry in entries}, parse)

    with _reading("the plugin's schema"):
        response = messages["Schemas"].FromString(encoded)
        return ProviderSchema(
            provider=_outer(response.provider),
            resources=blocks(response.resource_schemas, identities),
            data_sources=blocks(response.data_source_schemas, {}),
            takes_meta=response.HasField("provider_meta"),
            plans_destroy=response.server_capabilities.plan_destroy,
            needs_schema_call=not response.server_capabilities.get_provider_schema_optional,
        )


@contextlib.contextmanager
def _reading(subject: str) -> Iterator[None]:
    try:
        yield
    except (DecodeError, ValueError) as error:
        raise ResourceError(f"{subject} is not valid: {error}. Try another version of the plugin.") from None


def _identified(block: Block, identity: Mapping[str, bool]) -> Block:
    """An optional part of an identity that is no attribute, such as an account, is the provider's own setting."""
    needed = {name for name, is_required in identity.items() if is_required}
    if not needed or not all(name in block.attributes for name in needed):
        return block
    return msgspec.structs.replace(block, identity=tuple(name for name in identity if name in block.attributes))


def _outer(schema: Any) -> Block:
    return _block(schema.block, schema.version)


def _block(block: Any, version: int = 0) -> Block:
    _refuse_repeats([*(it.name for it in block.attributes), *(it.type_name for it in block.block_types)])
    return Block(
        attributes={attribute.name: _attribute(attribute) for attribute in block.attributes},
        blocks={
            inner.type_name: Nested(
                block=_block(inner.block),
                nesting=_nesting(inner),
                min_items=inner.min_items,
                max_items=inner.max_items,
            )
            for inner in block.block_types
        },
        description=block.description,
        deprecated=block.deprecated,
        version=version,
    )


def _attribute(attribute: Any) -> Attribute:
    nested = None
    if attribute.type or not hasattr(attribute, "nested_type"):
        type = parse_type(attribute.type)
    else:
        _refuse_repeats([inner.name for inner in attribute.nested_type.attributes])
        attributes = {inner.name: _attribute(inner) for inner in attribute.nested_type.attributes}
        nested = Nested(block=Block(attributes=attributes), nesting=_nesting(attribute.nested_type))
        type = Type("object", fields={name: inner.type for name, inner in attributes.items()})
        if nested.nesting != "single" and nested.nesting != "group":
            type = Type(nested.nesting, type)
    return Attribute(
        type=type,
        nested=nested,
        description=attribute.description,
        required=attribute.required,
        optional=attribute.optional,
        computed=attribute.computed,
        sensitive=attribute.sensitive,
        write_only=attribute.write_only,
        deprecated=attribute.deprecated,
    )


def _nesting(nested: Any) -> Nesting:
    if nested.nesting not in _NESTINGS:
        raise ValueError(f"the protocol has no nesting mode {nested.nesting}")
    return _NESTINGS[nested.nesting]


def _refuse_repeats(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError("two parts of a block have the same name")
