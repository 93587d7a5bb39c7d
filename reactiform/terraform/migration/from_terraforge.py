"""A terraforge state, in any of its three layouts, as an `ForeignState`."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from reactiform.terraform.migration.foreign_state import (
    ForeignObject,
    ForeignState,
    check_depth,
    distinct,
    numbered,
    plain_numbers,
)
from reactiform.values.errors import StateError
from reactiform.values.text import printable, quoted

_UNFINISHED = "A run of terraforge has not ended, or was killed, so this state may lack objects that it made."


class _Lifecycle(Struct, rename="camel"):
    retain_on_delete: bool | None = None


class _ForgeResource(Struct, kw_only=True):
    type: str
    provider: str
    input: dict[str, Any] | None = None
    output: dict[str, Any] | None = None
    dependencies: list[str] = []
    lifecycle: _Lifecycle | None = None


class _ForgeNode(_ForgeResource):
    tag: Literal["resource", "data"]


class _ForgeStackV0(Struct):
    name: str
    resources: dict[str, _ForgeResource]
    dependencies: list[str] = []


class _ForgeStack(Struct):
    name: str
    nodes: dict[str, _ForgeNode]
    dependencies: list[str] = []


class _ForgeAppV0(Struct):
    name: str
    stacks: dict[str, _ForgeStackV0]


class _ForgeApp(Struct):
    name: str
    stacks: dict[str, _ForgeStack]


def read_terraforge(document: dict[str, Any], name: str) -> ForeignState:
    app = _parsed(document, name)
    nodes: dict[str, tuple[str, _ForgeResource, tuple[tuple[str, str], ...], str]] = {}
    sets: dict[Hashable, list[int]] = {}
    for stack_urn, stack in app.stacks.items():
        for urn, node in (stack.nodes if isinstance(stack, _ForgeStack) else stack.resources).items():
            if urn in nodes:
                raise StateError(f"{printable(name)} holds {printable(urn)} twice.")
            sets[urn] = [len(nodes)]
            sets.setdefault(stack_urn, []).append(len(nodes))
            nodes[urn] = stack_urn, node, *_place(urn, stack_urn, node, name)
    # A group there has a type as well as a name.
    paths = {(stack, path[: end + 1]) for stack, _, path, _ in nodes.values() for end in range(len(path))}
    groups = distinct({(stack, path): ((stack, path[:-1]), path[-1][1], "-".join(path[-1])) for stack, path in paths})
    # Sorted, so that `custom:aws` keeps its name beside the plugin aws.
    providers = {text: _provider(text) for text in sorted({node.provider for _, node, _, _ in nodes.values()})}
    provider_names = numbered({text: candidate for text, (candidate, _) in providers.items()})
    objects = []
    for urn, (stack_urn, node, path, id) in nodes.items():
        objects.append(
            ForeignObject(
                address=urn,
                kind=node.tag if isinstance(node, _ForgeNode) else "resource",
                type=node.type,
                stack=app.stacks[stack_urn].name,
                groups=tuple(groups[stack_urn, path[: end + 1]] for end in range(len(path))),
                id=id,
                provider=provider_names[node.provider],
                plugin=providers[node.provider][1],
                attributes=plain_numbers(node.output or {}, f"{name}: {urn}"),
                inputs=plain_numbers(node.input or {}, f"{name}: {urn}"),
                needs=(*node.dependencies, *app.stacks[stack_urn].dependencies),
                retain_on_delete=bool(node.lifecycle and node.lifecycle.retain_on_delete),
            )
        )
    # It keeps the token while a run lasts.
    warnings = (_UNFINISHED,) if document.get("idempotentToken") else ()
    return ForeignState(tool="terraforge", objects=objects, sets=sets, warnings=warnings, name=app.name)


def _parsed(document: dict[str, Any], name: str) -> _ForgeApp | _ForgeAppV0:
    version = document.get("version", 0)
    if "lineage" in document or "format_version" in document:
        problem = "looks like a file of Terraform's, not terraforge's state. Use import-terraform."
    elif "stacks" not in document:
        problem = "is not a terraforge state: it has no stacks."
    elif type(version) is not int or not 0 <= version <= 2:
        problem = (
            f"is a terraforge state of version {printable(str(version)[:20])}, and only those up to 2 can be read."
        )
    else:
        try:
            return msgspec.convert(document, _ForgeApp) if version else msgspec.convert(document, _ForgeAppV0)
        except msgspec.ValidationError as error:
            problem = f"is not a valid terraforge state: {printable(str(error))}."
    raise StateError(f"{printable(name)} {problem}")


def _provider(text: str) -> tuple[str, str | None]:
    """A name for a provider, and its plugin."""
    family, _, rest = text.partition(":")
    if family != "terraform":
        return rest if family == "custom" else text, None
    plugin, _, alias = rest.partition(":")
    return plugin if alias in ("", "default") else f"{plugin}_{alias}", plugin


def _place(urn: str, stack_urn: str, node: _ForgeResource, name: str) -> tuple[tuple[tuple[str, str], ...], str]:
    """The type and name of each group around a node, and its id. A URN there escapes nothing."""
    inside, own = urn.removeprefix(stack_urn), f":{node.type}:{{"
    marks = [mark for mark in (f":resource{own}", f":data{own}") if mark in inside]
    mark = min(marks, key=inside.find, default=own)
    # Where no word says what the node is, as in the first layout, only its place at the end does.
    start = inside.find(mark, 0 if marks else inside.rfind("}:") + 1)
    around, id = inside[:start], inside[start + len(mark) : -1]
    groups = _groups(around)
    if inside == urn or start < 0 or not id or not inside.endswith("}") or groups is None:
        raise StateError(f"{printable(name)} is not a valid terraforge state: {quoted(urn)} is no URN in its stack.")
    check_depth(groups, name)
    return groups, id


def _groups(text: str) -> tuple[tuple[str, str], ...] | None:
    """Of `:TYPE:{NAME}`, any number of times. `None` if `text` is something else."""
    if not text:
        return ()
    groups: list[tuple[str, list[str]]] = []
    for piece in text[1:-1].split("}:"):
        type, opens, name = piece.partition(":{")
        if opens:
            groups.append((type, [name]))
        elif groups:
            groups[-1][1].append(piece)
        else:
            return None
    return tuple((type, "}:".join(pieces)) for type, pieces in groups) if text[0] + text[-1] == ":}" else None
