"""Which of the changes in Terraform's plan are refused."""

from __future__ import annotations

from collections.abc import Iterator

from reactiform.dsl.app import App
from reactiform.plan.guards import Allowed, Consent
from reactiform.plan.objects import Refusal, gone_refusal, guard_refusal, is_loss
from reactiform.plan.selection import TargetResolver
from reactiform.providers.terraform.bindings.well_known import HOLDS_DATA, LOCAL
from reactiform.secrecy.writing import NEEDS_ENCRYPTION
from reactiform.state.ledger import Ledger
from reactiform.state.records import RecordedOptions
from reactiform.terraform.folders.attributes import sensitive_names
from reactiform.terraform.folders.folder_state import FolderState
from reactiform.terraform.folders.layout import Layout
from reactiform.terraform.folders.manifest import Guards
from reactiform.terraform.folders.module import Module
from reactiform.terraform.folders.review import FolderAction, FolderChange, JsonPlan
from reactiform.values import urns
from reactiform.values.text import listing, printable, quoted
from reactiform.values.wording import spelled

_DONE: dict[FolderAction, str] = {"delete": "deleted", "replace": "replaced", "forget": "forgotten"}


class _FolderUrns(Ledger):
    """Lets an orphan be named, as the engine's state would."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout.app)
        self._modules = layout.modules.values()

    def urns(self) -> set[str]:
        found = {guards.urn for module in self._modules for guards in module.in_force.values()}
        return found | {urns.of_stack(self.app, module.stack) for module in self._modules}


def consent_for(app: App, layout: Layout, allow_delete: Allowed, allow_data_loss: Allowed) -> Consent:
    return Consent(TargetResolver(app._graph, _FolderUrns(layout)), allow_delete, allow_data_loss)


def unencrypted(json_plan: JsonPlan | None, module: Module, app: str, state: FolderState | None) -> list[Refusal]:
    """For a workspace without `encryption=`."""
    secrets = (secret.description for secret in module.secrets.values() if not secret.is_ephemeral)
    entries = state.resources.items() if state else ()
    stored = (address for address, entry in entries if any(map(sensitive_names, entry["instances"])))
    if not (holder := next(secrets, None) or next(stored, None) or (json_plan and json_plan.holder_of_secret())):
        return []
    problem = f"holds a secret ({printable(holder)}), and the state is not encrypted."
    return [Refusal(urns.of_stack(app, module.stack), f"Stack {quoted(module.stack)} {problem} {NEEDS_ENCRYPTION}")]


def unforeseen(changes: list[FolderChange], shown: list[FolderChange]) -> list[Refusal]:
    """The changes to existing objects that go beyond the plan that was reviewed."""
    advice = "which the plan did not show. Run the command again to see it."
    seen = {(it.address, it.action) for it in shown}
    seen |= {(it.address, "update") for it in shown}
    done = _DONE | {"update": "updated"}
    return [
        Refusal(it.urn or "", f"{printable(it.address)} would be {done[it.action]}, {advice}")
        for it in changes
        if it.action in done and (it.address, it.action) not in seen
    ]


def lost(json_plan: JsonPlan | None, module: Module, app: str, state: FolderState | None) -> Iterator[Refusal]:
    """For objects that were not found, where to go on would hide a loss, or leave them unrecorded in another place."""
    gone = json_plan.gone if json_plan else {}
    keyword = spelled("allow_data_loss")
    for address in sorted(gone.keys() & module.resources.keys()):
        if is_loss(_policy(address, guards := module.in_force[address]), _is_remote(address.split(".")[-2])):
            yield gone_refusal(guards.urn)
    now = {old: address for address, old in gone.items()}
    by_provider: dict[tuple[str, str], list[str]] = {}
    for old, entry in state.resources.items() if state and gone else ():
        if entry["mode"] == "managed" and _is_remote(entry["type"]):
            address, was = now.get(old, old), entry.get("provider", "")
            by_provider.setdefault((was, module.provider_of.get(address, was)), []).append(address)
    for (was, key), addresses in by_provider.items():
        if gone.keys() >= {*addresses} and (len(addresses) > 1 or was != key or key in module.reconfigured):
            yield Refusal(
                urns.of_stack(app, module.stack),
                f"In stack {quoted(module.stack)}, a provider finds none of its objects: "
                f"{listing([*map(printable, addresses)], most=5)}. Its settings or credentials may be for another "
                f"account. Correct them, or to go on without the objects, name the stack in {keyword}.",
                "allow_data_loss",
            )


def refusals_of(
    changes: list[FolderChange], module: Module, app: str, consent: Consent, is_provisional: bool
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
        policy = _policy(change.address, guards)
        if (refusal := guard_refusal(fate, urn, policy)) and not consent.lifts(refusal):
            yield refusal
        elif policy.retain_on_delete and change.action != "forget":
            advice = "Give the new one another id, so that the old one is forgotten."
            yield Refusal(urn, f"{fate}, and Terraform cannot retain an object that it replaces. {advice}")
        elif not consent.may_delete(urn):
            yield Refusal(urn, f"{fate}. If that is meant, {spelled('name it in allow_delete')}.")


def _is_remote(type: str) -> bool:
    return not type.startswith((*LOCAL, "terraform_"))


def _policy(address: str, guards: Guards | None) -> RecordedOptions:
    """Of what the app never declared, the type alone can tell."""
    if guards:
        return RecordedOptions(guards.protect, guards.holds_data, guards.retain)
    return RecordedOptions(holds_data=not HOLDS_DATA.isdisjoint(address.split(".")))


def replaced_imports(json_plan: JsonPlan | None, module: Module, app: str) -> list[Refusal]:
    problem = "would be imported only to be replaced. Declare it as it is, and change it afterwards."
    changes = json_plan.resource_changes if json_plan else ()
    addresses = (it.address for it in changes if it.change.importing and "delete" in it.change.actions)
    return [Refusal(urns.of_stack(app, module.stack), f"{printable(address)} {problem}") for address in addresses]
