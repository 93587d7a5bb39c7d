"""An object passes between the engine's state and a folder's stored state in one save, so it is never in both."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import anyio

from reactiform.errors import UnsafeChangeError
from reactiform.state.entries import Entry
from reactiform.state.ledger import Ledger
from reactiform.terraform.migration.estate import Estate
from reactiform.terraform.migration.results import Import
from reactiform.terraform.shelf import Shelf
from reactiform.terraform.snapshots import Snapshot
from reactiform.text import listing, printable, quoted


async def commit_with(
    shelf: Shelf, states: Mapping[str, Snapshot | None], ledger: Ledger, entries: Sequence[Entry]
) -> None:
    with anyio.CancelScope(shield=True):
        await shelf.store.open(ledger)
        for entry in entries:
            ledger.apply(entry)
        ledger.serial += 1
        await shelf.save(states, ledger=ledger)


def folder_of(estate: Estate, shelf: Shelf) -> str | None:
    """The folder whose stored state this is, if the app is Terraform's."""
    if shelf.running:
        raise UnsafeChangeError(
            f"Nothing was imported: a run of Terraform on app {quoted(shelf.store.app)} was interrupted, so its states "
            "may lack objects. Finish it first, with `reactiform terraform apply`."
        )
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


def check_release(folder: str, result: Import, choices: Mapping[str, object]) -> None:
    """The stored state goes, and with it the last record of whatever is left out."""
    lost = [it for it in result.unmatched if it not in choices and not it.startswith("terraform_data.")]
    if lost:
        raise UnsafeChangeError(
            f"Nothing was imported: the folder {quoted(folder)} also holds {listing([*map(printable, lost)])}, which "
            "nothing would track afterwards. Apply it first, or map those to null to let them go."
        )
