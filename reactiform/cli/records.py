"""What `--json` prints: one object a line, each with a `kind`. The names here are a public format."""

from __future__ import annotations

import base64
import collections
import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from reactiform.values.marks import Secret, Unknown
from reactiform.workspace.plan import Drift, Plan

Record = Mapping[str, Any]


def encoded(record: Record) -> str:
    """In ASCII, so no reader can take a part of it for a line break or a control character."""
    return json.dumps(record, default=_plain)


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Secret | Unknown | Decimal):
        return str(value)
    raise TypeError(f"A {type(value).__name__} has no JSON form.")


def fields(source: object, *names: str) -> dict[str, Any]:
    """By name, so that a field that the library gains does not join the format unnoticed."""
    return {name: getattr(source, name) for name in names}


def of_plan(plan: Plan) -> Iterator[Record]:
    for change in plan.changes:
        names = ("urn", "action", "before", "after", "reasons", "moved_from", "create_before_delete")
        yield {"kind": "change", **fields(change, *names)}
    for output in plan.output_changes:
        yield {"kind": "output_change", **fields(output, "stack", "name", "action", "before", "after")}
    yield {
        "kind": "plan",
        "app": plan.app,
        "has_changes": bool(plan),
        "counts": collections.Counter(change.action for change in plan.changes),
        "warnings": plan.warnings,
        "refusals": plan.refusals,
    }


def of_drift(drift: Drift) -> Iterator[Record]:
    for change in drift.changes:
        yield {"kind": "drift_change", **fields(change, "urn", "fields", "before", "after")}
    yield {"kind": "drift", "app": drift.app, "has_changes": bool(drift)}
