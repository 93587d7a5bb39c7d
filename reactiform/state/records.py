"""The records of which state is made. Their field names are the stored format."""

from __future__ import annotations

from typing import Any, Literal, final

from msgspec import Struct
from msgspec.structs import replace

from reactiform.values.intake import without_none
from reactiform.values.marks import Values
from reactiform.values.urns import Kind

Operation = Literal["create", "update", "delete"]
Dirty = Literal["drift", "update", "delete", "interrupted_delete", "unverified", "imported", "triggered"]

GUARDS = ("protect", "holds_data", "retain_on_delete")


class Stored(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """A field that this version does not know is refused, as writing the state back would drop it."""


@final
class Settings(Stored, frozen=True):
    """The provider as it was when an object was last touched, which is enough to delete the object later."""

    name: str
    version: str | None = None
    config: Values = {}
    scope: str | None = None


@final
class RecordedOptions(Stored, frozen=True):
    """The options that are recorded, since they must hold after the declaration is gone."""

    protect: bool = False
    holds_data: bool = False
    retain_on_delete: bool = False
    create_before_delete: bool = False
    ignore_changes: tuple[str, ...] = ()
    replace_on_changes: tuple[str, ...] = ()
    timeout: float | None = None
    delete_provisioner: bool = False
    """Its module has a command to run before it is deleted."""

    @property
    def is_guarded(self) -> bool:
        return self.protect or self.holds_data or self.retain_on_delete


@final
class Record(Stored, frozen=True):
    """One object, or the last result of a data source."""

    urn: str
    instance: str
    """A UUID that is new for each object, where the URN outlives replacements."""
    type: str
    provider: Settings
    inputs: Values
    outputs: Values
    """All attributes: the provider's results laid over the inputs."""
    edges: tuple[str, ...] = ()
    """The instances and barriers that it depends on. An edge to an instance that is gone makes it dirty."""
    options: RecordedOptions = RecordedOptions()
    identity: tuple[str, ...] = ()
    """The names of the attributes that name the object in the cloud."""
    secret: tuple[str, ...] = ()
    """The names of the attributes that are secret whenever they have a value. A read may have no declaration to ask."""
    private: Any = None
    kind: Kind = "resource"
    tainted: bool = False
    """It exists, but its create did not finish."""
    dirty: Dirty | None = None
    """Why it must be read before it is planned."""
    drift: Values | None = None
    """For each attribute that was found changed from outside, the value that was last applied."""
    write_only: tuple[str, ...] = ()
    """The paths of the write-only inputs, once one has been sent. A read may give such a value back."""
    unread: bool = False
    """It may have been sent a write-only or ephemeral value, and no read has shown yet where it repeats that."""

    def __repr__(self) -> str:
        # A provider's private data bears no secret marks.
        return f"Record({self.urn!r}, inputs={self.inputs!r}, outputs={self.outputs!r})"


@final
class Intent(Stored, frozen=True):
    """A call that is about to be made. `record` is the object as it is meant to be, without its outputs."""

    operation: Operation
    token: str
    record: Record
    idempotent: bool = False
    first_urn: str | None = None
    """The URN that the provider was given, if the resource has been moved since."""


@final
class StackValue(Stored, frozen=True):
    """A stack's output, and the URNs that it was made from."""

    value: Any
    uses: tuple[str, ...] = ()


def with_result(wanted: Record, outputs: Values, private: Any) -> Record:
    """The record of an object that was created as `wanted`, where nothing is secret."""
    outputs = wanted.inputs | outputs
    return replace(wanted, outputs=without_none(outputs) if None in outputs.values() else outputs, private=private)


def as_unread(record: Record) -> Record:
    return replace(record, unread=True, dirty=record.dirty or "unverified")


def with_secrecy_of(later: Record, record: Record) -> Record:
    """`record`, for an object that may have been sent what `later` describes, and whose reads must hide that."""
    write_only = tuple(dict.fromkeys(record.write_only + later.write_only))
    # The attributes in which a read has found such a value, where the state could not keep them.
    secret = tuple(dict.fromkeys(record.secret + later.secret)) if later.unread else record.secret
    return replace(record, secret=secret, write_only=write_only, unread=record.unread or later.unread)


def with_guards(policy: RecordedOptions, other: RecordedOptions) -> RecordedOptions:
    """`policy`, with every guard that `other` has as well."""
    return replace(policy, **{guard: True for guard in GUARDS if getattr(other, guard)})
