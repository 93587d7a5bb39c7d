"""All that crosses Temporal: the names, and the shapes, which travel as plain JSON.

Rollouts outlive upgrades, so nothing here is ever renamed, removed or given a new meaning. A new field has a default
that means what its absence did, and orders leave it out, so that older workers take them during an upgrade. What a
worker is told to do forbids unknown fields, since to skip one could be to skip a restriction; what it reports may grow.

No field holds a value from a program, or the text of an exception, which could quote a secret.
"""

from __future__ import annotations

from typing import Any, Literal, final

from msgspec import Struct

ROLLOUT = "reactiform.rollout"
"""The workflow. From an `Order`, packed targets and a `Tally` to an `Ending`."""
PREFLIGHT = "reactiform.preflight"
"""A workflow, and its one local activity. From an `Order` and packed targets to a list of problems."""
OPERATE = "reactiform.operate"
"""The activity. From a `Job` to a `Report`, with `Pulse`s as heartbeats."""
PAUSE, RESUME, APPROVE = "pause", "resume", "approve"
"""The signals. The last takes an `Approval`. Cancelling is Temporal's own."""
STATUS, OUTCOMES = "status", "outcomes"
"""The queries, which give a `Status` and `Tally.outcomes`."""

Json = dict[str, Any]
Operation = Literal["plan", "deploy", "drift", "destroy"]
Outcome = Literal["pending", "changed", "unchanged", "failed", "cancelled"]
Phase = Literal["running", "paused", "awaiting_approval", "stopping", "cancelling", "finished", "stopped", "cancelled"]

LETTERS: dict[Outcome, str] = {"pending": ".", "changed": "c", "unchanged": "u", "failed": "f", "cancelled": "x"}


@final
class Target(Struct, frozen=True, forbid_unknown_fields=True):
    """An app's name, and how a worker makes it: `factories[factory](app, **parameters)`."""

    app: str
    factory: str
    parameters: dict[str, Any] = {}


class Task(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """What is done to each app."""

    operation: Operation
    refresh: bool
    allow_delete: bool | tuple[str, ...]
    allow_data_loss: bool | tuple[str, ...]
    on_failure: Literal["continue", "stop", "rollback"]
    on_interrupted: Literal["error", "retry"]
    lock_timeout: float


class Order(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    task: Task
    canary: int
    wave_sizes: tuple[int, ...]
    """The last repeats."""
    approve_waves: bool
    max_running: int
    max_failures: int
    attempts: int
    heartbeat_timeout: float
    history_events: int
    history_bytes: int
    """Past either, the workflow continues as new."""


class Job(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    target: Target
    task: Task


class Approval(Struct, frozen=True, kw_only=True):
    wave: int


class Pulse(Struct, frozen=True, kw_only=True):
    stage: str = "queued"
    done: int = 0
    total: int = 0


@final
class Failure(Struct, frozen=True, kw_only=True):
    """Why an app failed. The message stays in the log of `worker`."""

    app: str
    reason: str
    error: str | None = None
    """The name of the exception's class."""
    urns: tuple[str, ...] = ()
    worker: str | None = None
    attempts: int = 1


class Report(Struct, frozen=True, kw_only=True):
    outcome: Outcome
    changes: dict[str, int] = {}
    failure: Failure | None = None
    is_transient: bool = False


class Tally(Struct, kw_only=True):
    """What one run of the workflow hands to the next."""

    outcomes: str = ""
    """One of `LETTERS` for each target that has ended, in their order."""
    changes: dict[str, int] = {}
    failures: list[Failure] = []
    approved: int = 0
    is_paused: bool = False


@final
class Running(Struct, frozen=True, kw_only=True):
    """An app that is being worked on. `done` of its `total` steps have ended."""

    app: str
    position: int
    """In the list of targets, from 0."""
    attempt: int
    worker: str | None = None
    stage: str = "queued"
    done: int = 0
    total: int = 0


@final
class Status(Struct, frozen=True, kw_only=True):
    """A rollout at one moment. Its size does not depend on the number of targets."""

    id: str
    operation: Operation
    phase: Phase
    wave: int
    """The wave that is under way or is next, of `waves`. The canary is wave 0."""
    waves: int
    total: int
    counts: dict[str, int]
    """The number of apps by outcome, and `"running"`."""
    changes: dict[str, int]
    """The number of resources by action."""
    running: tuple[Running, ...]
    failures: tuple[Failure, ...]

    @property
    def is_over(self) -> bool:
        return self.phase in ("finished", "stopped", "cancelled")

    @property
    def succeeded(self) -> bool:
        """Whether every app was reached, and none failed."""
        return self.phase == "finished" and not self.counts["failed"]


class Ending(Struct, frozen=True, kw_only=True):
    status: Status
    outcomes: str
