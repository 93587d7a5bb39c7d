"""Classes defined when they are first named, since defining thousands would take seconds."""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping
from typing import Any, final

from reactiform.dsl.fields import optional, output, required
from reactiform.dsl.resources import DataSource, Resource
from reactiform.providers.terraform.bindings import names
from reactiform.providers.terraform.bindings.outline import ClassOutline, Role, outline
from reactiform.providers.terraform.schema import Block, ProviderSchema
from reactiform.values.promises import HandedOut, made
from reactiform.values.text import printable, quoted, suggestion
from reactiform.values.urns import Kind

_SPECIFIERS: dict[Role, Callable[..., Any]] = {"required": required, "optional": optional, "output": output}


class _Classes:
    def __init__(self, kind: Kind, blocks: Mapping[str, Block], provider: str) -> None:
        self._kind = kind
        self._blocks = blocks
        self._provider = provider
        self._types = {name: type for type, name in names.class_names(blocks).items()}

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._types:
            noun = "resource" if self._kind == "resource" else "data source"
            raise AttributeError(f"Provider {quoted(self._provider)} has no {noun} {quoted(name)}.{self._hint(name)}")
        type = self._types[name]
        defined = _define(name, outline(self._kind, type, self._blocks[type], self._provider))
        # Two threads that ask at once must get the same class.
        return vars(self).setdefault(name, defined)

    def _hint(self, wrong: str) -> str:
        return suggestion(names.class_names([wrong])[wrong] if wrong.islower() else wrong, self._types)

    def __dir__(self) -> list[str]:
        return list(self._types)

    def __repr__(self) -> str:
        return f"<{'resources' if self._kind == 'resource' else 'data sources'} of {printable(self._provider)}>"


@final
class Bindings(_Classes, metaclass=HandedOut):
    """A provider's resource classes as attributes, with those of its data sources under `data`.

    Get one from `TerraformProvider.bindings`.
    """

    def __init__(self, schema: ProviderSchema, provider: str) -> None:
        super().__init__("resource", schema.resources, provider)
        self.data: Any = _Classes("data", schema.data_sources, provider)

    def _hint(self, wrong: str) -> str:
        return f" It is a data source: write .data.{wrong}." if wrong in self.data._types else super()._hint(wrong)

    def __dir__(self) -> list[str]:
        return [*self._types, "data"]


def runtime_bindings(schema: ProviderSchema, provider_name: str) -> Bindings:
    return made(Bindings, schema, provider_name)


def _define(name: str, wanted: ClassOutline) -> type:
    body = {field: _SPECIFIERS[it.role](**it.keywords) for field, it in wanted.fields.items()}
    body |= {"__module__": __name__, "__doc__": wanted.description}
    base = Resource if wanted.kind == "resource" else DataSource
    return types.new_class(name, (base,), wanted.keywords, lambda namespace: namespace.update(body))
