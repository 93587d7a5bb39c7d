"""What a run reports as it goes."""

from __future__ import annotations

from typing import Any, Literal, final

from msgspec import Struct, structs

EventKind = Literal[
    "run_started",
    "planned",
    "warning",
    "step_started",
    "step_retrying",
    "step_succeeded",
    "step_failed",
    "step_skipped",
    "rollback_started",
    "run_succeeded",
    "run_failed",
    "run_cancelled",
]


@final
class Event(Struct, frozen=True, gc=False):
    """One moment of a run. `done` of `total` steps have ended, well or badly. Secrets in `message` are masked."""

    seq: int
    time: float
    kind: EventKind
    app: str
    urn: str | None = None
    action: str | None = None
    message: str | None = None
    done: int = 0
    total: int = 0

    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for JSON."""
        return structs.asdict(self)
