"""The body of a resource or provider block. The schema says what is an argument and what a nested block."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from reactiform.dsl.evaluator import EvaluationError
from reactiform.dsl.futures import Future, filled, holes_in
from reactiform.providers.terraform.schema import Block, Nested, Type
from reactiform.providers.terraform.values import conform
from reactiform.terraform import hcl
from reactiform.terraform.expressions import Site, Translator, concealed, explained, is_sensitive, opened
from reactiform.terraform.hcl import Code
from reactiform.terraform.references import Reference
from reactiform.values.intake import BadValue
from reactiform.values.marks import UNKNOWN, Secret, Values, unwrapped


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
        raise explained(error, site) from None


def _as_planned(value: Any) -> Any:
    value = unwrapped(value)
    if isinstance(value, dict):
        return {key: _as_planned(item) for key, item in value.items()}
    if type(value) is list:
        return [_as_planned(item) for item in value]
    return UNKNOWN if type(value) in (Code, Reference) else value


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
                    here = here._replace(is_ephemeral=True) if attribute.write_only else here
                    value = value if attribute.nested else _completed(attribute.type, value)
                    value = self._settled(name, value, here, is_marked=attribute.sensitive)
                    arguments.append((name, hcl.argument(value)))
                else:
                    blocks += self._blocks(name, block.blocks[name], value, here)
            except BadValue as error:
                raise explained(error, here) from None
        self.text = hcl.paragraphs([hcl.attributes(arguments), *blocks])

    def _settled(self, name: str, value: Any, site: Site, *, is_marked: bool = False) -> Any:
        value = self._translator.settled(value, site, is_marked=is_marked)
        if is_sensitive(value):
            self.sensitive.add(name)
        return value

    def _blocks(self, name: str, nested: Nested, value: Any, site: Site) -> list[str]:
        value = opened(value)
        if type(value) in (Code, Reference):
            return [_dynamic(name, nested, self._settled(name, value, site))]
        if nested.nesting in ("single", "group"):
            items = [(name, value, site)]
        elif nested.nesting == "map":
            items = [(f"{name} {hcl.string(key)}", item, site.at(key)) for key, item in value.items()]
        else:
            items = [(name, item, site.at(index)) for index, item in enumerate(value)]
        blocks = []
        for head, item, here in items:
            if type(item) in (Code, Reference):
                one = Nested(block=nested.block, nesting="single")
                blocks.append(_dynamic(name, one, self._settled(name, item, here)))
                continue
            body = Body(self._translator, nested.block, opened(item), here)
            if body.sensitive:
                self.sensitive.add(name)
            blocks.append(hcl.block(head, body.text))
        return blocks


def _dynamic(name: str, nested: Nested, code: Code) -> str:
    """Blocks from a value that only Terraform will know."""
    # Terraform does not loop over what is sensitive, so the mark moves to each argument.
    each = f"nonsensitive(sensitive({code.text}))" if code.sensitive else code.text
    loop = [("for_each", f"{each}[*]" if nested.nesting != "map" else each)]
    if nested.nesting == "map":
        loop.append(("labels", f"[{name}.key]"))

    def part(field: str) -> str:
        return f"try({name}.value.{field}, null)"

    arguments = [
        (field, f"sensitive({part(field)})" if code.sensitive else part(field))
        for field, attribute in nested.block.attributes.items()
        if attribute.is_input
    ]
    blocks = [_dynamic(field, it, Code(part(field), None, code.sensitive)) for field, it in nested.block.blocks.items()]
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
