"""The refusal to put a secret in a state that is not encrypted."""

from __future__ import annotations

from typing import Any

from reactiform.plan.blueprint import Blueprint, Refusal
from reactiform.values import urns
from reactiform.values.errors import UnsafeChangeError
from reactiform.values.marks import Secret, Values, has_secret
from reactiform.values.paths import format_path, keys_of
from reactiform.values.text import quoted


def secret_refusal(blueprint: Blueprint, urn: str) -> Refusal:
    """`urn` is the blueprint's `stores_secret`."""
    return Refusal(
        urn,
        f"{urns.label(urn)} holds a secret in {_place(blueprint, urn)}, and the state is not encrypted. Give the "
        "workspace encryption=Passphrase(...), or encryption=Plaintext() to store secrets as they are.",
    )


def refuse_secret(urn: str, *parts: Values) -> None:
    """For what is about to be stored without `encryption=`, and that no plan has seen."""
    for values in filter(has_secret, parts):
        message = f"{urns.label(urn)} holds a secret in {_path(values)}, which needs Workspace(encryption=...)."
        raise UnsafeChangeError(message, urns=[urn])


def _place(blueprint: Blueprint, urn: str) -> str:
    graph = blueprint.graph
    index = graph.by_urn.get(urn)
    if index is None or index >= graph.declared:
        number = next(number for number, value in blueprint.publishing.items() if has_secret(value))
        return f"its output {quoted(graph.outputs[number].name)}"
    decision = blueprint.decisions[index]
    assert decision is not None
    for values in decision.inputs, decision.outputs:
        if has_secret(values):
            return f"its field {_path(values)}"
    config = blueprint.providers[decision.provider].config
    return f"the setting {_path(config)} of its provider {quoted(decision.provider)}"


def _path(value: Any) -> str:
    """To the first secret. The keys inside one are secret too, so it ends there."""
    path = []
    while type(value) is not Secret:
        path.append(next(key for key in keys_of(value) if has_secret(value[key])))
        value = value[path[-1]]
    return format_path(tuple(path))
