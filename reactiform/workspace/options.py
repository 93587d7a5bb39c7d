"""The keywords of the workspace's operations, checked."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from reactiform.dispatch.execution import OnFailure
from reactiform.dsl.app import App
from reactiform.plan.guards import Allowed
from reactiform.plan.selection import Scope, TargetResolver, Targets
from reactiform.state.view import State
from reactiform.values.arguments import check_choice, check_count, check_kind, check_seconds
from reactiform.values.errors import DeclarationError
from reactiform.values.urns import check_name
from reactiform.values.wording import spelled

OnInterrupted = Literal["error", "retry"]
LONGEST_NOTE = 1000


class PlanOptions(Struct, frozen=True, kw_only=True):
    stacks: Targets | None = None
    targets: Targets | None = None
    replace: Targets = ()
    refresh: bool = True
    destroy: bool = False
    based_on: State | None = None
    must_exist: bool = False
    """An app that has no state is an error."""

    def __post_init__(self) -> None:
        check_kind("refresh=", self.refresh, bool, "True or False")
        check_kind("destroy=", self.destroy, bool, "True or False")
        check_kind("based_on=", self.based_on, State | None, "a State")

    def scope(self, names: TargetResolver) -> Scope:
        return Scope(
            None if self.stacks is None else names.stacks(self.stacks),
            None if self.targets is None else names.urns(self.targets, spelled("targets=")),
            names.urns(self.replace, spelled("replace=")),
            self.refresh,
            self.destroy,
        )


class LockOptions(Struct, frozen=True):
    timeout: float = 0
    id: str | None = None
    actor: str | None = None
    note: str | None = None
    """With `actor`, for the record of runs."""

    def __post_init__(self) -> None:
        check_seconds("lock_timeout", self.timeout)
        if self.id is not None:
            force_setattr(self, "id", check_name(self.id, "lock_id"))
        if self.actor is not None:
            force_setattr(self, "actor", check_name(self.actor, "actor"))
        check_kind("note=", self.note, str | None, "a string")
        if self.note and len(self.note) > LONGEST_NOTE:
            raise DeclarationError(
                f"note has {len(self.note)} characters, and the limit is {LONGEST_NOTE}. Shorten it."
            )


class ApplyOptions(Struct, frozen=True):
    allow_delete: Allowed
    allow_data_loss: Allowed
    on_failure: OnFailure
    on_interrupted: OnInterrupted
    lock: LockOptions
    concurrency: int | None = None
    """`None` for the workspace's."""
    token: str | None = None
    confirm: Callable[[Any], Awaitable[bool]] | None = None
    """Is given the `Plan` of each later round, under the lock, and says whether to go on. With it, a plan has those."""

    def __post_init__(self) -> None:
        check_choice("on_failure", self.on_failure, OnFailure)
        check_choice("on_interrupted", self.on_interrupted, OnInterrupted)
        if self.concurrency is not None:
            check_count("concurrency", self.concurrency, 1)
        if self.token is not None:
            check_name(self.token, "token")


def as_app(app: App | str) -> App:
    """For the operations that need no declaration."""
    if not isinstance(app, App | str):
        raise DeclarationError(f"Expected an App or its name, but got {app!r}.")
    return App(app) if isinstance(app, str) else app
