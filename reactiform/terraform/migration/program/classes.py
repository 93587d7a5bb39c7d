"""Classes for the types of terraforge's custom providers, with the fields that their objects have."""

from __future__ import annotations

from collections.abc import Sequence

from reactiform.providers.terraform.bindings.names import camel_case
from reactiform.terraform.migration.program.drafts import DraftDeclaration
from reactiform.terraform.migration.program.syntax import INDENT, Bracket, Namespace, Text, call, snake_case, statement
from reactiform.values.marks import Secret, unwrapped

_HINTS = {str: "str", bool: "bool", int: "int", float: "float"}


def define(drafts: Sequence[DraftDeclaration], namespace: Namespace, imports: set[str]) -> tuple[str, list[str]]:
    """The name and the source of the class for `drafts`, which are of one type. This gives them their `fields`."""
    found = drafts[0].found
    base = "DataSource" if found.kind == "data" else "Resource"
    name = namespace.take(camel_case(snake_case(found.type))[:40])
    items = [("", base), ("type=", Text(found.type)), ("provider=", Text(found.provider))]
    lines = statement("class ", Bracket(f"{name}(", items, ")"), suffix=":")  # type: ignore[arg-type]
    inputs = dict.fromkeys(wire for draft in drafts for wire in draft.inputs)
    identifiers = Namespace(["self", "optional", "output", "required", *_HINTS.values()])
    fields = {}
    for wire in inputs | dict.fromkeys(wire for draft in drafts for wire in draft.outputs):
        spelled = snake_case(wire)[:40]
        fields[wire] = field = identifiers.take(spelled, f"{spelled}_", f"field_{spelled}")
        values = [(draft.inputs if wire in inputs else draft.outputs).get(wire) for draft in drafts]
        role = "output" if wire not in inputs else "optional" if None in values else "required"
        hints = {_HINTS.get(type(unwrapped(value)), "Any") for value in values if value is not None}
        hint = hints.pop() if len(hints) == 1 else "Any"
        imports |= {role, "Output" if role == "output" else "Input"} | ({hint} & {"Any"})
        hint += " | None" * (role == "optional" and hint != "Any")
        keywords = [("name", Text(wire))] * (field != wire or field.endswith("_"))
        specifier = call(role, keywords=[*keywords, *[("secret", "True")] * (Secret in map(type, values))])
        lines += statement(f"{field}: {'Output' if role == 'output' else 'Input'}[{hint}] = ", specifier, 1)
    imports.add(base)
    for draft in drafts:
        draft.fields = fields
    return name, lines if fields else [*lines, f"{INDENT}pass"]
