"""`moved_from`: blocks within a folder, and between two folders a change of both their states."""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from reactiform.dsl.graph import Graph
from reactiform.terraform.folders.addresses import Address, address_of
from reactiform.terraform.folders.folder_state import FolderState
from reactiform.values import urns
from reactiform.values.errors import UnsafeChangeError


def trigger_of(address: Address, suffix: str) -> Address:
    """The `terraform_data` that has a resource replaced."""
    return Address(address.folder, "managed", "terraform_data", f"{address.type}__{address.name}__{suffix}")


def is_trigger(address: str) -> bool:
    """Whether `trigger_of` could have given it. Any other `terraform_data` is the user's, and needs consent to go."""
    return re.fullmatch(r"terraform_data\.[a-z0-9-]+(?:_[a-z0-9]+)*__[\w-]+__[\w-]+", address) is not None


class Moves:
    """`recorded` are the moves of an earlier rendering, which hold even if the program no longer says so."""

    def __init__(self, graph: Graph | None, recorded: Mapping[str, str], states: Mapping[str, FolderState]) -> None:
        self._states = states
        self.former: dict[str, list[str]] = {}
        """By URN, the URNs that a declared resource has had."""
        self.pending: dict[str, str] = {}
        """From URN to URN, the moves between folders that the states do not show yet."""
        if graph is None:
            return
        for node in graph.declarations():
            if node.former and node.declaration._schema.kind == "resource":
                self.former[node.urn] = list(node.former)
        claimed = {source for sources in self.former.values() for source in sources}
        current = graph.by_urn.keys()
        renamed = {source: urn for urn, sources in self.former.items() for source in sources}
        for source, target in recorded.items():
            target = renamed.get(target, target)
            if target in current and source not in current and source not in claimed:
                self.former.setdefault(target, []).append(source)
        for urn, sources in self.former.items():
            held = [it for it in (urn, *sources) if self._entry(address_of(it))]
            if len(held) > 1:
                raise UnsafeChangeError(
                    f"{urns.label(urn)}, option moved_from: the states have an object both for {urns.label(held[0])} "
                    f"and for {urns.label(held[1])}. Drop the option, or one of the two from its state.",
                    urns=[urn],
                )
            if held and address_of(held[0]).folder != address_of(urn).folder:
                if address_of(held[0]).type != address_of(urn).type:
                    raise UnsafeChangeError(
                        f"{urns.label(urn)}, option moved_from: {urns.label(held[0])} has another type and another "
                        "folder, and Terraform changes a type only within one. Apply the two moves one at a time.",
                        urns=[urn],
                    )
                self.pending[held[0]] = urn

    def _entry(self, address: Address) -> Mapping[str, Any] | None:
        state = self._states.get(address.folder)
        return state.resources.get(str(address)) if state else None

    def within_folder(self, urn: str, address: Address) -> list[Address]:
        return [old for old in map(address_of, self.former.get(urn, ())) if old.folder == address.folder]

    def moved_states(self, suffixes: Mapping[str, Sequence[str]]) -> dict[str, FolderState]:
        """The states that the pending moves change. `suffixes` names, by URN, the triggers that go along."""
        pairs: dict[Address, Address] = {}
        for source, target in self.pending.items():
            old, new = address_of(source), address_of(target)
            pairs[old] = new
            for suffix in suffixes.get(target, ()):
                if self._entry(trigger_of(old, suffix)) and not self._entry(trigger_of(new, suffix)):
                    pairs[trigger_of(old, suffix)] = trigger_of(new, suffix)
        by_text = {(old.folder, str(old)): new for old, new in pairs.items()}
        documents: dict[str, dict[str, Any]] = {}
        for old, new in pairs.items():
            for folder in (old.folder, new.folder):
                if folder not in documents:
                    held = self._states[folder].resources if folder in self._states else {}
                    staying = [entry for address, entry in held.items() if (folder, address) not in by_text]
                    documents[folder] = self._next_document(folder, self._states[old.folder]) | {"resources": staying}
            entry: dict[str, Any] = {**(self._entry(old) or {}), "name": new.name}
            entry["instances"] = [dict(instance) for instance in entry["instances"]]
            for instance in entry["instances"]:
                used = (by_text.get((old.folder, name)) for name in instance.pop("dependencies", ()))
                instance["dependencies"] = [str(it) for it in used if it and it.folder == new.folder]
            documents[new.folder]["resources"].append(entry)
        return {folder: FolderState.of(document) for folder, document in documents.items()}

    def _next_document(self, folder: str, source: FolderState) -> dict[str, Any]:
        if state := self._states.get(folder):
            return {**state.document, "serial": state.serial + 1}
        version = source.document.get("terraform_version", "")
        lineage = str(uuid.uuid4())
        return {"version": 4, "terraform_version": version, "serial": 1, "lineage": lineage}
