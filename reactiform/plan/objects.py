"""The fate of an object whose record is to go. A plan asks this, and so does every delete just before its call.

Objects are deleted, not records. Other records, interrupted creates and declarations may name the same object, and each
of those has a *claim* on it. `plan.identity` says whether one names it: yes, no or maybe. `plan.claims` finds those
that do or may, and the table gives the fate:

- *keep*: the record is dropped, and the object stays for the claim.
- *delete*: the object goes.
- *check*: the object goes, then the claim's object is read, and is created again if it went too. Where the provider
  cannot read, this is a refusal.
- *refuse*: nothing happens, and the message gives the way forward.

One keep settles it, since nothing is lost. Otherwise one refusal does. A guard on the record or on any of the claims is
a refusal too, which only for `holds_data` consent can lift.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from reactiform.contracts.provider import Traits
from reactiform.secrecy.marking import Answer
from reactiform.state.records import Record, RecordedOptions
from reactiform.values import urns
from reactiform.values.wording import spelled

Fate = Literal["keep", "delete", "check", "refuse"]
Role = Literal["live", "imported", "outside", "earlier", "retained", "interrupted", "going", "old", "declared"]

# fmt: off
_FATES: dict[Role, tuple[Fate, Fate]] = {
    #               yes       maybe
    "live":        ("keep",   "check"),   # A record that stays, or a create that comes before this delete.
    "imported":    ("keep",   "keep"),    # The same, where the program says by `import_id` that it is no new object.
    "outside":     ("keep",   "refuse"),  # A current record outside the targets, which this run could not create again.
    "earlier":     ("keep",   "refuse"),  # In a rollback: a record or an import of what existed before the run.
    "retained":    ("keep",   "refuse"),  # A record that goes, and leaves its object.
    "interrupted": ("refuse", "refuse"),  # A create or a renaming update without a result.
    "going":       ("keep",   "delete"),  # A record that goes too. The last of an object's records deletes it.
    "old":         ("delete", "delete"),  # A replaced record, when the current one goes. Only its guards count.
    "declared":    ("delete", "delete"),  # A declaration whose object is not made yet. Only its guards count.
}
# fmt: on

_WHY: dict[Role, str] = {
    "live": "could not be read afterwards",
    "outside": "is left out of this run",
    "earlier": "existed before this run",
    "retained": "is retained",
    "interrupted": "has a call that was interrupted",
}


class Refusal(Struct, frozen=True):
    """A reason not to go on. `unless` is the keyword that can overrule it, for the resource `urn`."""

    urn: str
    message: str
    unless: Literal["allow_data_loss", "on_interrupted"] | None = None


class Deletion(Struct, frozen=True, gc=False):
    """A record that goes, or may, under the options that hold for that. `node` is the resource that replaces it."""

    record: Record
    policy: RecordedOptions
    node: int | None = None
    is_sure: bool = True
    """False if the replacement rests on a value that is not known yet."""
    kept_for: Role | None = None
    """The claim for whose sake `policy` retains the object, if the record's own options do not."""
    found: Answer | None = None
    """What the plan's read of the object gave."""
    is_gone: bool = False
    """That read did not find it."""

    @property
    def is_first(self) -> bool:
        """Whether it goes before its replacement is made. One that is only let go of need not."""
        return self.node is not None and not (self.policy.create_before_delete or self.policy.retain_on_delete)

    @property
    def subject(self) -> str:
        """The beginning of a refusal."""
        removed = "forgotten" if self.policy.retain_on_delete else "deleted"
        verb = f"{'would' if self.is_sure else 'may'} be {removed if self.node is None else 'replaced'}"
        return f"{urns.label(self.record.urn)} {verb}"


class Claim(NamedTuple):
    record: Record
    role: Role
    is_sure: bool
    """Yes, as opposed to maybe."""
    guards: RecordedOptions

    @property
    def fate(self) -> Fate:
        return _FATES[self.role][not self.is_sure]


class Verdict(Struct, frozen=True):
    keeper: Claim | None = None
    """If there is one, the record is dropped and the object stays."""
    refusals: Sequence[Refusal] = ()
    claims: Sequence[Claim] = ()
    """Those whose object goes too, or may."""


def guard_refusal(subject: str, urn: str, policy: RecordedOptions) -> Refusal | None:
    """What the guards of the resource `urn` say to its own removal. `subject` is as a `Deletion` has it."""
    if policy.protect:
        advice = f"Lift that first, with a deploy of {spelled('Options(protect=False)')} that deletes nothing."
        return Refusal(urn, f"{subject}, but it is protected. {advice}")
    if policy.holds_data and not policy.retain_on_delete:
        advice = f"To accept the loss, name it in {spelled('allow_data_loss')}."
        return Refusal(urn, f"{subject}, and it holds data. {advice}", "allow_data_loss")
    return None


def is_loss(guards: RecordedOptions, is_remote: bool) -> bool:
    """Whether an object that is gone may be made again only with consent. A fresh checkout has no local file."""
    return guards.is_guarded if is_remote else guards.holds_data


def gone_refusal(urn: str) -> Refusal:
    """For an object of which `is_loss` holds. A new and empty one in its place would hide the loss."""
    advice = f"Bring it back, or to have a new and empty one made, name it in {spelled('allow_data_loss')}."
    return Refusal(urn, f"{urns.label(urn)} has a guard, and no longer exists. {advice}", "allow_data_loss")


def loss_refusal(urn: str, cluster: str) -> Refusal:
    """For an object of which `is_loss` holds, where what its provider's config comes from is replaced."""
    problem = f"has a guard, and may be lost with {cluster}, which gives its provider's config and is replaced"
    advice = f"To accept the loss, name it in {spelled('allow_data_loss')}."
    return Refusal(urn, f"{urns.label(urn)} {problem}. {advice}", "allow_data_loss")


def judge(deletion: Deletion, claims: Iterable[Claim], traits: Traits) -> Verdict:
    policy, urn, losing = deletion.policy, deletion.record.urn, []
    own = guard_refusal(deletion.subject, urn, policy) if policy.is_guarded else None
    if policy.retain_on_delete:
        own = own or Refusal(urn, f"{deletion.subject}, as it is retained.")
    refusals = [own] if own else []
    for claim in claims:
        if claim.is_sure or not traits.exclusive:
            if claim.fate == "keep":
                # To drop a guarded record lifts its guard, unless that only takes the state back to how it was.
                return Verdict(claim, () if claim.role == "earlier" else refusals)
            losing.append(claim)
    refusals += filter(None, (_refusal(deletion, claim, traits) for claim in losing)) if losing else ()
    if not (traits.deletable or policy.retain_on_delete):
        problem = "its provider has no delete for it, so its object would stay with no record."
        advice = f"Add one, even if it does nothing, give Options(retain_on_delete=True), or {spelled('forget()')} it."
        refusals.append(Refusal(urn, f"{deletion.subject}, but {problem} {advice}"))
    return Verdict(None, refusals, losing)


def _refusal(deletion: Deletion, claim: Claim, traits: Traits) -> Refusal | None:
    other, guards, own = claim.record, claim.guards, deletion.record.urn

    def message(why: str, advice: str = "") -> str:
        whose = "its replacement" if other.urn == own and claim.role == "live" else urns.label(other.urn)
        same = f"{'is' if claim.is_sure else 'may be'} the same object as {whose}"
        return f"{deletion.subject}, but it {same}, which {why}.{advice}{_way_forward(deletion.record, claim)}"

    if claim.fate == "refuse" or (claim.fate == "check" and not traits.readable):
        return Refusal(own, message(_WHY[claim.role]))
    if guards.protect or guards.retain_on_delete:
        return Refusal(own, message("is protected" if guards.protect else "is retained"))
    if guards.holds_data:
        advice = f" To accept the loss, name that in {spelled('allow_data_loss')}."
        return Refusal(other.urn, message("holds data", advice), "allow_data_loss")
    return None


def _way_forward(record: Record, claim: Claim) -> str:
    if claim.role == "interrupted":
        return f" Settle that first, with a run that includes it or with {spelled('recover()')}."
    if claim.role in ("old", "declared"):
        return f" Deploy that first, or {spelled('forget()')} this one to leave the object."
    apart = " If they are two objects, mark the fields that name one with identity=True."
    if claim.record.urn == record.urn:
        return f"{apart} If they are one, do the same, or replace it without {spelled('create_before_delete')}."
    move = spelled("Options(moved_from=...)")
    return f"{apart} If they are one, use {move} for a rename, or {spelled('forget()')} this record."
