"""From a plugin's schema messages to the schema model."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import msgspec

from reactiform.providers.terraform.schema import Attribute, Block, Blocks, Nested, Nesting, ProviderSchema, Type

_NESTINGS: dict[int, Nesting] = {1: "single", 2: "list", 3: "set", 4: "map", 5: "group"}


Identities = Mapping[str, Mapping[str, bool]]
"""For each type, the attributes of its identity, and whether each is required."""


def parse_schemas(encoded: bytes, messages: dict[str, Any], identities: Identities) -> ProviderSchema:
    response = messages["Schemas"].FromString(encoded)

    def blocks(entries: Any, identities: Identities) -> Blocks:
        def parse(type: str, data: bytes) -> Block:
            return _identified(_outer(messages["Schema"].FromString(data)), identities.get(type, {}))

        return Blocks({entry.key: entry.value for entry in entries}, parse)

    return ProviderSchema(
        provider=_outer(response.provider),
        resources=blocks(response.resource_schemas, identities),
        data_sources=blocks(response.data_source_schemas, {}),
        meta=_outer(response.provider_meta) if response.HasField("provider_meta") else None,
        plans_destroy=response.server_capabilities.plan_destroy,
        needs_schema_call=not response.server_capabilities.get_provider_schema_optional,
    )


@functools.lru_cache(maxsize=1024)
def parse_type(text: bytes) -> Type:
    """A type from its spelling in JSON."""
    return _type(msgspec.json.decode(text))


def _type(spelling: Any) -> Type:
    match spelling:
        case "string" | "number" | "bool" | "dynamic":
            return Type(spelling)
        case ["list" | "set" | "map" as kind, element]:
            return Type(kind, _type(element))
        case ["object", fields, *_]:
            return Type("object", fields={name: _type(fields[name]) for name in sorted(fields)})
        case ["tuple", items]:
            return Type("tuple", items=tuple(map(_type, items)))
    raise ValueError(f"the plugin uses the type {spelling!r}, which its protocol does not have")


def _identified(block: Block, identity: Mapping[str, bool]) -> Block:
    """An optional part of an identity that is no attribute, such as an account, is the provider's own setting."""
    needed = {name for name, is_required in identity.items() if is_required}
    if not needed or not all(name in block.attributes for name in needed):
        return block
    return msgspec.structs.replace(block, identity=tuple(name for name in identity if name in block.attributes))


def _outer(schema: Any) -> Block:
    return _block(schema.block, schema.version)


def _block(block: Any, version: int = 0) -> Block:
    return Block(
        attributes={attribute.name: _attribute(attribute) for attribute in block.attributes},
        blocks={
            inner.type_name: Nested(
                block=_block(inner.block),
                nesting=_NESTINGS[inner.nesting],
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
    if attribute.type:
        type = parse_type(attribute.type)
    else:
        attributes = {inner.name: _attribute(inner) for inner in attribute.nested_type.attributes}
        nested = Nested(block=Block(attributes=attributes), nesting=_NESTINGS[attribute.nested_type.nesting])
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
