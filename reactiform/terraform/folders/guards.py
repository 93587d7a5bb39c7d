"""Which of the changes in Terraform's plan are refused."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import attrs

from reactiform.dsl.app import App
from reactiform.plan.blueprint import Refusal
from reactiform.plan.selection import Names
from reactiform.providers.terraform.bindings.well_known import HOLDS_DATA
from reactiform.state.ledger import Ledger
from reactiform.terraform.folders.attributes import sensitive_names
from reactiform.terraform.folders.folder_state import FolderState
from reactiform.terraform.folders.layout import Layout
from reactiform.terraform.folders.manifest import Guards
from reactiform.terraform.folders.module import Module
from reactiform.terraform.folders.review import FolderAction, FolderChange, JsonPlan
from reactiform.values import urns
from reactiform.values.text import printable, quoted
from reactiform.values.wording import spelled
from reactiform.workspace.approval import Consent, _consent

_DONE: dict[FolderAction, str] = {"delete": "deleted", "replace": "replaced", "forget": "forgotten"}


@attrs.frozen
class Consents:
    may_delete: Callable[[str], bool]
    may_lose_data: Callable[[str], bool]


class _FolderUrns(Ledger):
    """Lets an orphan be named, as the engine's state would."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout.app)
        self._modules = layout.modules.values()

    def urns(self) -> set[str]:
        found = {guards.urn for module in self._modules for guards in module.in_force.values()}
        return found | {urns.of_stack(self.app, module.stack) for module in self._modules}


def consents_for(app: App, layout: Layout, allow_delete: Consent, allow_data_loss: Consent) -> Consents:
    names = Names(app._graph, _FolderUrns(layout))
    may_lose_data = _consent(allow_data_loss, names, spelled("allow_data_loss="))
    return Consents(_consent(allow_delete, names, "allow_delete="), may_lose_data)


def unencrypted(json_plan: JsonPlan | None, module: Module, app: str, state: FolderState | None) -> list[Refusal]:
    """For a workspace without `encryption=`."""
    secrets = (secret.description for secret in module.secrets.values() if not secret.is_ephemeral)
    entries = state.resources.items() if state else ()
    stored = (address for address, entry in entries if any(map(sensitive_names, entry["instances"])))
    if not (holder := next(secrets, None) or next(stored, None) or (json_plan and json_plan.holder_of_secret())):
        return []
    message = (
        f"Stack {quoted(module.stack)} holds a secret ({printable(holder)}), and the state is not encrypted. Give the "
        "workspace encryption=Passphrase(...), or encryption=Plaintext() to store secrets as they are."
    )
    return [Refusal(urns.of_stack(app, module.stack), message)]


def unforeseen(changes: list[FolderChange]) -> list[Refusal]:
    """Of changes that the reviewed plan did not show, those that cannot be undone."""
    advice = "which the plan did not show. Run the command again to see it."
    return [
        Refusal(it.urn or "", f"{printable(it.address)} would be {_DONE[it.action]}, {advice}")
        for it in changes
        if it.action in _DONE
    ]


def refusals_of(
    changes: list[FolderChange], module: Module, app: str, consents: Consents, is_provisional: bool
) -> Iterator[Refusal]:
    for change in changes:
        if change.action not in _DONE:
            continue
        guards = module.in_force.get(change.address)
        urn = change.urn or urns.of_stack(app, module.stack)
        subject = urns.label(urn) if guards else f"{printable(change.address)} (stack {printable(module.stack)})"
        fate = (
            f"{subject} {'may' if is_provisional and change.action == 'replace' else 'would'} be {_DONE[change.action]}"
        )
        if guards and guards.protect:
            advice = "Lift that first, by applying Options(protect=False) with nothing else."
            yield Refusal(urn, f"{fate}, but is protected. {advice}")
        elif guards and guards.retain and change.action != "forget":
            advice = "Give the new one another id, so that the old one is forgotten."
            yield Refusal(urn, f"{fate}, and Terraform cannot retain an object that it replaces. {advice}")
        elif _holds_data(change, guards) and not consents.may_lose_data(urn):
            advice = f"To accept the loss, name it in {spelled('allow_data_loss')}."
            yield Refusal(urn, f"{fate}, and it holds data. {advice}")
        elif not consents.may_delete(urn):
            yield Refusal(urn, f"{fate}. If that is meant, {spelled('name it in allow_delete')}.")


def _holds_data(change: FolderChange, guards: Guards | None) -> bool:
    """Of what the app never declared, the type alone can tell."""
    return guards.holds_data and not guards.retain if guards else not HOLDS_DATA.isdisjoint(change.address.split("."))


def replaced_imports(json_plan: JsonPlan | None, module: Module, app: str) -> list[Refusal]:
    problem = "would be imported only to be replaced. Declare it as it is, and change it afterwards."
    changes = json_plan.resource_changes if json_plan else ()
    addresses = (it.address for it in changes if it.change.importing and "delete" in it.change.actions)
    return [Refusal(urns.of_stack(app, module.stack), f"{printable(address)} {problem}") for address in addresses]
