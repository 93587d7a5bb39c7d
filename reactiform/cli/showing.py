"""Events and outputs as text."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from reactiform import urns
from reactiform.events import Event, EventKind
from reactiform.render.text import Line, Tone
from reactiform.text import printable, quoted
from reactiform.values.marks import MASK, reveal

Outputs = Mapping[str, Mapping[str, Any]]

_STEPS: dict[EventKind, tuple[str, Tone]] = {
    "step_started": ("started", "note"),
    "step_retrying": ("retrying", "warning"),
    "step_succeeded": ("done", "plain"),
    "step_failed": ("failed", "refusal"),
    "step_skipped": ("skipped", "warning"),
}


def progress_line(event: Event) -> Line | None:
    if event.kind == "warning":
        return Line(f"Warning: {event.message}", "warning")
    if event.kind == "rollback_started":
        return Line("Rolling back.", "warning")
    if event.kind not in _STEPS:
        return None
    word, tone = _STEPS[event.kind]
    subject = " ".join(filter(None, ((event.action or "").replace("_", " "), event.urn and urns.label(event.urn))))
    # Why a step failed is told once, by the error at the end.
    detail = f": {event.message}" if event.kind == "step_retrying" else ""
    return Line(f"[{event.done:>{len(str(event.total))}}/{event.total}] {word:<8} {subject}{detail}", tone)


def revealed(outputs: Outputs) -> Outputs:
    return {stack: reveal(dict(values)) for stack, values in outputs.items()}


def output_lines(outputs: Outputs) -> list[str]:
    return [
        f"{printable(stack)}.{printable(name)} = {_whole(value)}"
        for stack, values in outputs.items()
        for name, value in values.items()
    ]


def _whole(value: Any) -> str:
    """As a plan shows a value, but never cut: people copy outputs."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{quoted(key)}: {_whole(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_whole, value)) + "]"
    return quoted(value) if isinstance(value, str) else str(value)


def output_json(outputs: Outputs) -> str:
    """In ASCII. A `Decimal` becomes a string, and `bytes` become base64."""
    return json.dumps(msgspec.to_builtins(outputs, enc_hook=lambda secret: MASK), indent=2)
