"""An object's attributes, from another tool's spelling into the engine's."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from msgspec import Struct

from reactiform.providers.terraform.foreign import Unconfigured, fitted
from reactiform.providers.terraform.outputs import Outputs
from reactiform.providers.terraform.schema import Block, Nested, Type
from reactiform.providers.terraform.values import conform
from reactiform.secrecy.masking import Secrets
from reactiform.terraform.migration.foreign_state import ForeignObject
from reactiform.values.errors import ReactiformError, StateError
from reactiform.values.intake import BadValue, Intake, without_none
from reactiform.values.marks import Secret, Values
from reactiform.values.paths import ABSENT, Path, value_at
from reactiform.values.text import printable


class Translated(Struct, frozen=True, kw_only=True, gc=False):
    outputs: Values
    """With the marks that the provider would give them."""
    inputs: Values | None
    """If the tool records them."""
    private: Any = None
    block: Block | None = None
    state: Values = {}
    """A plugin's object in the form that `block` gives it."""


async def of_plugin(found: ForeignObject, plugin: Unconfigured) -> Translated:
    inputs = None
    try:
        block = await plugin.block(found.type, found.kind == "data")
        if found.inputs is not None:
            inputs = without_none(_from_camel_case(block, found.inputs))
            state = conform(block, inputs | without_none(_from_camel_case(block, found.attributes)), "state")
        elif found.kind == "resource":
            state = await plugin.state(found.type, found.attributes, found.schema_version or 0)
        else:
            # A data source has no upgrades. What no longer fits is read again by the next plan.
            state = fitted(block, found.attributes) or _fitting_parts(block, found.attributes)
        outputs = Outputs(block, state)
        values = without_none(Intake().fields(outputs.values))
    except BadValue as error:
        raise StateError(error.explain(printable(found.address), "attribute")) from None
    except ReactiformError as error:
        raise StateError(f"{printable(found.address)}: {error}") from None
    private = plugin.kept(block, outputs, found.private, found.identity, found.identity_version)
    return Translated(outputs=values, inputs=inputs, private=private, block=block, state=state)


def of_custom(found: ForeignObject, fields: Collection[str] = ()) -> Translated:
    """A name such as `bucketName` becomes `bucket_name`, if that is among `fields` and the first is not."""
    alike = {_folded(name): name for name in fields}

    def renamed(values: Values) -> Values:
        try:
            values = without_none(Intake().fields(values))
        except BadValue as error:
            raise StateError(error.explain(printable(found.address), "attribute")) from None
        names = {name: name if name in fields else alike.get(_folded(name), name) for name in values}
        return {name if names[name] in values else names[name]: value for name, value in values.items()}

    inputs = None if found.inputs is None else renamed(found.inputs)
    return Translated(outputs=(inputs or {}) | renamed(found.attributes), inputs=inputs)


def with_marks(outputs: Values, found: ForeignObject) -> Values:
    """`outputs`, secret wherever the state calls them sensitive, and wherever an upgrade has moved such a value."""
    moved = [value_at(found.attributes, path) for path in found.sensitive if value_at(outputs, path) is ABSENT]
    for path in found.sensitive:
        outputs = _marked(outputs, path) if path else {name: _marked(value, ()) for name, value in outputs.items()}
    return Secrets(moved).mark_fields(outputs) if moved else outputs


def _marked(value: Any, path: Path) -> Any:
    if value is None or value in ("", [], {}):
        return value
    if path and type(value) is dict:
        return {key: _marked(item, path[1:]) if key == path[0] else item for key, item in value.items()}
    if path and type(value) is list and type(path[0]) is int:
        return [_marked(item, path[1:]) if index == path[0] else item for index, item in enumerate(value)]
    return Secret(value)


def _fitting_parts(block: Block, attributes: Values) -> Values:
    parts = {name: value for name, value in attributes.items() if fitted(block, {name: value})}
    return fitted(block, parts) or {}


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


def _from_camel_case(block: Block, value: Any) -> Any:
    """terraforge spells a schema's names in camel case, and gives a list that holds one block at most as that block."""
    if type(value) is not dict:
        return value
    given = {_folded(name): item for name, item in value.items()}
    result = {}
    for name, attribute in block.attributes.items():
        if (item := given.get(_folded(name))) is not None:
            result[name] = _nested(attribute.nested, item) if attribute.nested else _typed(attribute.type, item)
    for name, nested in block.blocks.items():
        if (item := given.get(_folded(name))) is not None:
            result[name] = _nested(nested, item)
    return result


def _nested(nested: Nested, value: Any) -> Any:
    if nested.nesting in ("list", "set"):
        return [_from_camel_case(nested.block, item) for item in (value if type(value) is list else [value])]
    if nested.nesting == "map" and type(value) is dict:
        return {key: _from_camel_case(nested.block, item) for key, item in value.items()}
    return _from_camel_case(nested.block, value)


def _typed(kind: Type, value: Any) -> Any:
    if kind.element and type(value) is list:
        return [_typed(kind.element, item) for item in value]
    if kind.element and type(value) is dict:
        return {key: _typed(kind.element, item) for key, item in value.items()}
    if kind.kind == "object" and type(value) is dict:
        given = {_folded(name): item for name, item in value.items()}
        return {name: _typed(it, given[_folded(name)]) for name, it in kind.fields.items() if _folded(name) in given}
    return value
