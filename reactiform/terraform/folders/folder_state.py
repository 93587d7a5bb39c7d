"""`FolderState`: one folder's Terraform state, kept as the JSON that it is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import msgspec

from reactiform.terraform.folders import statefile


@attrs.frozen(eq=False, repr=False)
class FolderState:
    data: bytes
    """One line, which is equal for equal states."""
    document: Mapping[str, Any]
    lineage: str
    serial: int
    resources: Mapping[str, Mapping[str, Any]]
    """By address, the entries of resources and data sources that have an object."""

    @classmethod
    def parse(cls, data: bytes, name: str = "The state") -> FolderState:
        """Raises `StateError` for anything but a whole state."""
        return cls.of(statefile.load(data, name), name)

    @classmethod
    def of(cls, document: dict[str, Any], name: str = "The state") -> FolderState:
        state = statefile.from_document(document, name)
        pairs = zip(state.resources, document["resources"], strict=True)
        resources = {resource.address: entry for resource, entry in pairs if resource.instances}
        data = msgspec.json.format(statefile.write(document), indent=-1).strip()
        return cls(data, document, state.lineage, state.serial, resources)

    def as_file(self) -> bytes:
        return msgspec.json.format(self.data, indent=2) + b"\n"

    @property
    def is_empty(self) -> bool:
        return not self.resources

    @property
    def is_blank(self) -> bool:
        """Without even an output, as a destroy leaves it."""
        return not (self.resources or self.outputs)

    @property
    def outputs(self) -> Mapping[str, Mapping[str, Any]]:
        return self.document.get("outputs") or {}
