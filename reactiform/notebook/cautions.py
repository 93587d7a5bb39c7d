"""Mistakes that come from running cells out of order, and that would otherwise pass in silence."""

from __future__ import annotations

from collections.abc import Sequence

from reactiform.contracts.provider import Provider
from reactiform.displayed import running_shell
from reactiform.plan.blueprint import Blueprint
from reactiform.providers.custom import CustomProvider
from reactiform.text import quoted


def cautions(blueprint: Blueprint, providers: Sequence[Provider]) -> list[str]:
    custom = {provider.name: provider for provider in providers if isinstance(provider, CustomProvider)}
    return [*_superseded(custom), *_unhandled(blueprint, custom)]


def _superseded(providers: dict[str, CustomProvider]) -> list[str]:
    shell = running_shell()
    # Names with a leading underscore are IPython's memory of earlier results.
    variables = {name: it for name, it in dict(shell.user_ns if shell else {}).items() if not name.startswith("_")}
    held = {name: it for name, it in variables.items() if type(it) is CustomProvider}
    return [
        f"The variable {name} holds another provider {quoted(provider.name)} than this workspace does, so handlers "
        "registered on it are not used. If it is the newer one, make the Workspace again."
        for name, provider in held.items()
        if provider.name in providers and providers[provider.name] not in held.values()
    ]


def _unhandled(blueprint: Blueprint, providers: dict[str, CustomProvider]) -> list[str]:
    """Passing values through is a use of its own, but not for a type with fields that only a handler can fill."""
    created = {
        (decision.provider, node.declaration._schema): None
        for node, decision in zip(blueprint.graph.nodes, blueprint.decisions, strict=True)
        if decision and decision.verdict in ("create", "replace") and decision.provider in providers
    }
    return [
        f"Provider {quoted(name)} has no create handler for the type {quoted(schema.type)}, so creating one makes "
        "nothing and leaves its outputs empty. Run the cell that registers the handler."
        for name, schema in created
        if schema.type not in providers[name]._handlers["create"]
        and any(spec.role == "output" for spec in schema.fields.values())
    ]
