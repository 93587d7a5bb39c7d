"""An object passes between the engine's state and a folder's stored state in one save, so it is never in both."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import anyio
import attrs
from msgspec.structs import replace

from reactiform.state.entries import Entry
from reactiform.state.ledger import Ledger
from reactiform.terraform.folders.shelf import Shelf
from reactiform.terraform.folders.snapshots import Snapshot
from reactiform.terraform.migration.estate import Estate, Found
from reactiform.terraform.migration.results import Import
from reactiform.values.errors import UnsafeChangeError
from reactiform.values.text import listing, printable, quoted


async def commit_with(
    shelf: Shelf, states: Mapping[str, Snapshot | None], ledger: Ledger, entries: Sequence[Entry]
) -> None:
    with anyio.CancelScope(shield=True):
        await shelf.store.open(ledger)
        for entry in entries:
            ledger.apply(entry)
        ledger.serial += 1
        await shelf.save(states, ledger=ledger)


def check_at_rest(shelf: Shelf, done: str) -> None:
    if shelf.running:
        raise UnsafeChangeError(
            f"Nothing was {done}: a run of Terraform on app {quoted(shelf.store.app)} was interrupted, so its states "
            "may lack objects. Finish it first, with `reactiform terraform apply`."
        )


def folder_of(estate: Estate, shelf: Shelf) -> str | None:
    """The folder whose stored state this is, if the app is Terraform's."""
    check_at_rest(shelf, "imported")
    for folder, stored in shelf.states.items():
        if stored.lineage == estate.lineage:
            if estate.serial < stored.serial:
                raise UnsafeChangeError(
                    f"Nothing was imported: this is an old state of the folder {quoted(folder)}, with serial "
                    f"{estate.serial} where the backend has {stored.serial}. `reactiform terraform plan` renews it."
                )
            return folder
    if shelf.states:
        raise UnsafeChangeError(
            f"Nothing was imported: app {quoted(shelf.store.app)} is Terraform's, and this is not the state of one of "
            f"its folders. Import those first: {listing([quoted(folder) for folder in shelf.states])}."
        )
    return None


def with_guards(estate: Estate, shelf: Shelf, folder: str) -> Estate:
    """A folder's guards are in no Terraform state, and hold until a plan has shown them being lifted."""

    def guarded(found: Found) -> Found:
        if it := shelf.index.folders[folder].resources.get(found.address):
            return replace(found, protect=it.protect, holds_data=it.holds_data, retain_on_delete=it.retain)
        return found

    return replace(estate, objects=[*map(guarded, estate.objects)])


def held(shelf: Shelf, but: str | None = None) -> set[str]:
    """The URNs whose objects are in a folder's stored state."""
    return {
        guards.urn
        for folder, state in shelf.states.items()
        for address, guards in shelf.index.folders[folder].resources.items()
        if folder != but and address in state.resources
    }


def released(folder: str, shelf: Shelf, result: Import, choices: Mapping[str, object]) -> Import:
    """The stored state goes, and with it the last record of whatever is left out."""
    lost = [it for it in result.unmatched if choices.get(it, it) is not None and not it.startswith("terraform_data.")]
    if lost:
        raise UnsafeChangeError(
            f"Nothing was imported: the folder {quoted(folder)} also holds {listing([*map(printable, lost)])}, which "
            "nothing would track afterwards. Apply it first, or map those to null to let them go."
        )
    elsewhere, warnings = held(shelf, but=folder), result.warnings
    if others := [quoted(it) for it in shelf.states if it != folder]:
        warnings += (f"Terraform still has {listing(others)}. No deploy runs until each folder is imported.",)
    missing = tuple(urn for urn in result.missing if urn not in elsewhere)
    return attrs.evolve(result, released=folder, missing=missing, warnings=warnings)
