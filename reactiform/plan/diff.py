"""Comparing one resource's declaration with its record."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from msgspec.structs import asdict

from reactiform.contracts.provider import Planned, Traits
from reactiform.dsl.placement import Placed
from reactiform.plan.ignoring import ignored_inputs
from reactiform.state.ledger import BARRIER_PREFIX, BUNDLE_PREFIX
from reactiform.state.records import Record, Settings
from reactiform.values.compare import changed_fields, differs, identical, surely_differs
from reactiform.values.intake import without_none
from reactiform.values.marks import UNKNOWN, Values, has_unknown, is_set
from reactiform.values.paths import ABSENT, Path, expand, format_path, value_at

Action = Literal[
    "create", "update", "replace", "may_replace", "delete", "forget", "import", "move", "read", "record", "resume",
    "deferred",
]  # fmt: skip
"""What happens to a resource. `Change` explains them."""

REPLACING = ("replace", "may_replace")
MAKING = ("create", *REPLACING)
CALLING = frozenset({"create", "update", "may_replace", "replace", "read"})
"""The actions of a declaration that call its provider during the apply."""


def inputs_as_found(node: Placed, record: Record, declared: Values, knows_defaults: bool) -> Values:
    """The recorded inputs, with those that were changed from outside as they are now.

    An input that was left to the provider, and that the provider filled in or an import found, is the provider's to
    change. Once the program declares it, the change starts from that value. Unless the provider's results give
    all defaults, as `knows_defaults` says, any input that appears later may be such a one.
    """
    found = {name: record.outputs[name] for name in declared if name not in record.inputs and name in record.outputs}
    ignored = ignored_inputs(node) if node.ignored else ()
    # Another resource of the same run may have set it, which is no drift. To send nothing would clear it.
    kept = (name for name in ignored if knows_defaults and name not in record.inputs)
    found |= {name: record.outputs[name] for name in kept if is_set(record.outputs.get(name))}
    found |= {
        name: record.outputs.get(name)
        for name, applied in (record.drift or {}).items()
        if name in node.schema.inputs
        and ((applied is None and knows_defaults) or name in record.inputs or name in declared or name in ignored)
    }
    return without_none(record.inputs | found) if found else record.inputs


class Classified(NamedTuple):
    action: Action
    reasons: tuple[str, ...] = ()
    forcing: tuple[Path, ...] = ()


def classify_change(
    node: Placed, record: Record, now: Settings, before: Values, after: Values, traits: Traits, planned: Planned | None
) -> Classified:
    """Whether getting from `before` to `after` is no change, an update or a replacement, and why.

    `planned` is `None` if the provider plans its own changes, but cannot be asked yet.
    """
    changed = changed_fields(before, after)
    if planned and planned.changed is False and not has_unknown(after):
        changed = []
    causes: dict[Path, str] = {}
    for name in changed:
        if name in node.schema.replace or not traits.updatable:
            causes[name,] = "cannot be changed in place"
    for pattern in node.replacing if changed else ():
        for path in expand(pattern, before, after):
            if differs(_at(before, path), _at(after, path)):
                causes.setdefault(path, "is in replace_on_changes")
    sure = {path for path in causes if surely_differs(_at(before, path), _at(after, path))}
    for path in map(tuple, planned.replace if planned else ()):
        causes.setdefault(path, "cannot be changed in place")
        if not has_unknown(_at(after, path)) or surely_differs(_at(before, path), _at(after, path)):
            sure.add(path)
    if forcing := tuple(path for path in causes if path in sure):
        return Classified("replace", tuple(f"{format_path(path)} {causes[path]}" for path in forcing), forcing)
    if causes:
        reasons = tuple(f"{format_path(path)} is not known yet, and {why}" for path, why in causes.items())
        return Classified("may_replace", reasons, tuple(causes))
    if changed and planned is None:
        return Classified("may_replace", ("its provider cannot be asked until the apply",))
    if record.dirty == "interrupted_delete" and not traits.readable:
        return Classified(
            "replace", ("it may have been deleted, and its provider cannot tell whether it still exists",)
        )
    is_planned = bool(planned and planned.changed)
    if drifted := [
        format_path((name,)) for name in record.drift or () if name in changed or (is_planned and not changed)
    ]:
        is_reconfigured = record.provider.version != now.version or differs(record.provider.config, now.config)
        doubt = ", or reads otherwise under its provider's new settings" * is_reconfigured
        return Classified("update", (f"{', '.join(drifted)} changed outside{doubt}",))
    return Classified("update" if changed or is_planned else "record")


def _at(values: Values, path: Path) -> Any:
    value = value_at(values, path)
    return None if value is ABSENT else value


def expected_outputs(node: Placed, action: Action, record: Record, before: Values, after: Values) -> Values:
    """The attributes that are known ahead of an update or a replacement."""
    known: Values = {}
    if action == "update":
        stable = node.schema.stable
        known = {name: record.outputs[name] for name in stable if name in record.outputs and name not in before}
    for name, value in after.items():
        if action == "update" and not differs(before.get(name), value):
            known[name] = record.outputs.get(name, UNKNOWN)
        elif action == "may_replace" and node.ignored:
            known[name] = UNKNOWN
        else:
            # A provider that gave this input another form last time will do so again.
            reshaped = name in before and differs(before[name], record.outputs.get(name))
            known[name] = UNKNOWN if reshaped else value
    return known


def record_changes(old: Record, new: Record) -> tuple[str, ...] | None:
    """What users would want to know of the difference between two records, or `None` if there is none."""
    # A record from another tool's state only estimates its inputs and edges, so correcting those is no news.
    if (
        old.dirty == "imported"
        and (old.options, old.provider.name) == (new.options, new.provider.name)
        and identical([old.outputs, old.provider.config], [new.outputs, new.provider.config])
    ):
        # A data source is read by every plan, so its record has nothing to confirm.
        return None if old.kind == "data" and set(old.edges) == set(new.edges) else ()
    reasons = []
    if old.options != new.options:
        names = [name for name, value in asdict(new.options).items() if value != getattr(old.options, name)]
        reasons.append(f"its options change: {', '.join(names)}")
    if differs(old.inputs, new.inputs):
        reasons.append("its inputs change, but the object already matches them")
    elif set(old.secret) != set(new.secret) or not identical([old.inputs, old.outputs], [new.inputs, new.outputs]):
        reasons.append("what is secret in it changes")
    if old.provider != new.provider or not identical(old.provider.config, new.provider.config):
        reasons.append("its provider's settings change")
    if _direct(old.edges) != _direct(new.edges):
        reasons.append("its dependencies change")
    was, now = ((set(it.edges), it.identity, it.write_only, it.unread) for it in (old, new))
    return (
        tuple(reasons)
        if reasons or old.dirty or was != now or not identical([old.private, old.drift], [new.private, new.drift])
        else None
    )


def _direct(edges: tuple[str, ...]) -> tuple[set[str], int]:
    """A group that gains a member has a new barrier, which is no news about those that wait for the group."""
    direct = {edge for edge in edges if not edge.startswith(BARRIER_PREFIX) or edge.startswith(BUNDLE_PREFIX)}
    return direct, len(set(edges)) - len(direct)
