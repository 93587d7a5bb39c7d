"""The body of a resource or provider block. The schema says what is an argument and what a nested block."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from reactiform.dsl.evaluator import EvaluationError
from reactiform.dsl.futures import Future, filled, holes_in
from reactiform.providers.terraform.schema import Attribute, Block, Nested, Type
from reactiform.providers.terraform.values import conform
from reactiform.terraform.folders import hcl
from reactiform.terraform.folders.expressions import (
    SecretKeys,
    Site,
    Translator,
    concealed,
    explained,
    is_sensitive,
    opened,
)
from reactiform.terraform.folders.hcl import Expression
from reactiform.terraform.folders.references import Reference
from reactiform.values.intake import BadValue
from reactiform.values.marks import UNKNOWN, Secret, Values, unwrapped
from reactiform.values.paths import Path, value_at


def with_secrets(block: Block, values: Any) -> Any:
    """Lowered `values`, with whatever the schema calls sensitive concealed, though the program may not have said so."""
    if not isinstance(values, dict):
        return values
    result = type(values)(values)
    for name, value in values.items():
        attribute = block.attributes.get(name)
        nested = attribute.nested if attribute else block.blocks.get(name)
        if attribute and (attribute.sensitive or attribute.write_only) and value not in ("", [], {}):
            result[name] = concealed(value)
        elif nested and nested.nesting in ("single", "group"):
            result[name] = with_secrets(nested.block, value)
        elif nested and isinstance(value, dict):
            result[name] = type(value)({key: with_secrets(nested.block, item) for key, item in value.items()})
        elif nested and type(value) is list:
            result[name] = [with_secrets(nested.block, item) for item in value]
    return result


async def lowered_fields(translator: Translator, template: Values, site: Site) -> Values:
    found: dict[Future[Any], Any] = {}
    for path, hole in holes_in(template):
        here = site._replace(path=path)
        try:
            found[hole] = await translator.lowered(hole, here)
        except (BadValue, EvaluationError) as error:
            raise explained(error, here) from error.__cause__
    values: Values = filled(template, found.__getitem__) if found else template
    return values


def check(block: Block, values: Values, site: Site) -> None:
    """Refuse what the plugin's schema does not allow, in the words of a deploy."""
    try:
        conform(block, _as_planned(values), "config")
    except BadValue as error:
        error.path = _up_to_a_secret(error.path, values)
        raise explained(error, site) from None


def _up_to_a_secret(path: Path, value: Any) -> Path:
    """`path`, cut off at the first secret. The keys inside a secret are secret too, and must not be in an error."""
    for length, key in enumerate(path):
        if type(value) in (Secret, SecretKeys):
            return path[:length]
        value = value_at(value, (key,))
    return path


def _as_planned(value: Any) -> Any:
    value = unwrapped(value)
    if isinstance(value, dict):
        return {key: _as_planned(item) for key, item in value.items()}
    if type(value) is list:
        return [_as_planned(item) for item in value]
    return UNKNOWN if type(value) in (Expression, Reference) else value


class Body:
    """`text` holds the arguments and then the blocks. `sensitive` names those that hold a secret."""

    def __init__(self, translator: Translator, block: Block, values: Mapping[str, Any], site: Site) -> None:
        self._translator = translator
        self.sensitive: set[str] = set()
        arguments, blocks = [], []
        for name, value in values.items():
            if value is None:
                continue
            here = site.at(name)
            try:
                if attribute := block.attributes.get(name):
                    arguments.append((name, hcl.argument(self._argument(name, attribute, value, here))))
                else:
                    blocks += self._blocks(name, block.blocks[name], value, here)
            except BadValue as error:
                raise explained(error, here) from None
        self.text = hcl.paragraphs([hcl.attributes(arguments), *blocks])

    def _argument(self, name: str, attribute: Attribute, value: Any, site: Site, is_marked: bool = False) -> Any:
        site = site._replace(is_ephemeral=True) if attribute.write_only else site
        is_marked = is_marked or attribute.sensitive
        if nested := attribute.nested:
            value = self._nested(name, nested, value, site, is_marked)
        else:
            value = _completed(attribute.type, value)
        return self._settled(name, value, site, is_marked=is_marked)

    def _nested(self, name: str, nested: Nested, value: Any, site: Site, is_marked: bool) -> Any:
        """An attribute that has attributes of its own, each of which may be write-only."""
        value = opened(value) if _has_write_only(nested.block) else value
        if not isinstance(value, dict | list):
            return value
        if isinstance(value, dict) and nested.nesting != "map":
            fields = nested.block.attributes
            return {key: self._argument(name, fields[key], it, site.at(key), is_marked) for key, it in value.items()}
        one = Nested(block=nested.block, nesting="single")
        items = value.values() if isinstance(value, dict) else value
        # A secret key must not be part of a variable's name.
        places = value if type(value) is dict else range(len(value))
        done = [self._nested(name, one, it, site.at(at), is_marked) for it, at in zip(items, places, strict=True)]
        return type(value)(zip(value, done, strict=True)) if isinstance(value, dict) else done

    def _settled(self, name: str, value: Any, site: Site, *, is_marked: bool = False) -> Any:
        value = self._translator.settled(value, site, is_marked=is_marked)
        if is_sensitive(value):
            self.sensitive.add(name)
        return value

    def _blocks(self, name: str, nested: Nested, value: Any, site: Site) -> list[str]:
        value = opened(value)
        if type(value) in (Expression, Reference):
            return [_dynamic(name, nested, self._settled(name, value, site))]
        if nested.nesting in ("single", "group"):
            return [self._block(name, nested.block, None, value, site)]
        if type(value) is SecretKeys:
            raise BadValue("has secret keys, which Terraform takes only as labels in the file. Conceal its values.")
        if nested.nesting == "map":
            return [self._block(name, nested.block, key, item, site.at(key)) for key, item in value.items()]
        return [self._block(name, nested.block, None, item, site.at(index)) for index, item in enumerate(value)]

    def _block(self, name: str, block: Block, key: str | None, item: Any, site: Site) -> str:
        if type(item) in (Expression, Reference):
            return _dynamic(name, Nested(block=block, nesting="single"), self._settled(name, item, site), key)
        body = Body(self._translator, block, opened(item), site)
        if body.sensitive:
            self.sensitive.add(name)
        if key and not (key.isascii() and {"$", "%"}.isdisjoint(key)):
            # `tofu fmt` respells some such labels, and drops others.
            loop = hcl.attributes([("for_each", "[true]"), ("labels", hcl.inline([key]))])
            return hcl.block(f"dynamic {hcl.string(name)}", loop, hcl.block("content", body.text))
        return hcl.block(name if key is None else f"{name} {hcl.string(key)}", body.text)


def _has_write_only(block: Block) -> bool:
    return any(it.write_only or (it.nested and _has_write_only(it.nested.block)) for it in block.attributes.values())


def _dynamic(name: str, nested: Nested, code: Expression, key: str | None = None) -> str:
    """Blocks from a value that only Terraform will know. With `key`, it is the one block with that label."""
    if nested.nesting == "map":
        raise BadValue(f"takes the labels of {name} from a provider's value, which Terraform cannot. Write them out.")
    # Terraform does not loop over what is sensitive, so the mark moves to each argument.
    each = f"nonsensitive(sensitive({code.text}))" if code.sensitive else code.text
    loop = [("for_each", f"{each}[*]")]
    if key is not None:
        loop.append(("labels", hcl.inline([key])))

    def part(field: str) -> str:
        return f"try({name}.value.{field}, null)"

    arguments = [
        (field, f"sensitive({part(field)})" if code.sensitive else part(field))
        for field, attribute in nested.block.attributes.items()
        if attribute.is_input
    ]
    blocks = [
        _dynamic(field, it, Expression(part(field), None, code.sensitive)) for field, it in nested.block.blocks.items()
    ]
    content = hcl.block("content", hcl.attributes(arguments), *blocks)
    return hcl.block(f"dynamic {hcl.string(name)}", hcl.attributes(loop), content)


def _completed(wanted: Type, value: Any) -> Any:
    """Terraform wants every attribute of an object, where a deploy takes a missing one for null."""
    if type(value) is Secret:
        return Secret(_completed(wanted, unwrapped(value)))
    if isinstance(value, dict) and wanted.kind == "object":
        return {name: _completed(inner, value.get(name)) for name, inner in wanted.fields.items()}
    if isinstance(value, dict) and wanted.element:
        return type(value)({key: _completed(wanted.element, item) for key, item in value.items()})
    if type(value) is list and wanted.element:
        return [_completed(wanted.element, item) for item in value]
    return value
