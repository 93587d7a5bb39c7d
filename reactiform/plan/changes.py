"""`Change`: one line of a plan, as users see it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, final

from msgspec import Struct

from reactiform.plan.blueprint import Blueprint
from reactiform.secrecy.masking import mark_containing, secrets_in, spellings
from reactiform.values.compare import changed_fields, identical
from reactiform.values.marks import Values, detached, mark_like

Action = Literal[
    "create", "update", "replace", "may_replace", "delete", "forget", "import", "move", "read", "record", "resume"
]


@final
class Change(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What happens to one resource. `before` and `after` are its inputs, with `Secret` and `UNKNOWN` in place.

    Besides the evident actions: `may_replace` is a replacement that rests on an unknown; `forget` drops a retained
    object from the state; `read` is a data source that waits for the apply; `record` changes the state alone; and
    `resume` sends an interrupted create again.
    """

    urn: str
    action: Action
    before: dict[str, Any] | None = None
    after: dict[str, Any] | None = None
    reasons: tuple[str, ...] = ()
    moved_from: str | None = None
    create_before_delete: bool = False


@final
class OutputChange(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What happens to one of a stack's outputs."""

    stack: str
    name: str
    action: Literal["create", "update", "delete"]
    before: Any = None
    after: Any = None


def newly_secret(blueprint: Blueprint) -> dict[str, list[str]]:
    """For each URN whose record holds in the clear what is now secret, the spellings of those secrets."""
    found = {}
    for node, decision in zip(blueprint.graph.nodes, blueprint.decisions, strict=True):
        if decision and decision.verdict != "none" and (record := blueprint.ledger.current.get(node.urn)):
            texts = spellings(secrets_in(decision.inputs, decision.outputs))
            stored = [*record.inputs.values(), *record.outputs.values()]
            if exposed := [text for text in texts if not identical(mark_containing(stored, [text]), stored)]:
                found[node.urn] = exposed
    return found


class _Masker:
    """Shows values as secret by what is known now, though they were recorded before it was."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._texts = sorted({text for texts in newly_secret(blueprint).values() for text in texts})

    def value(self, value: Any, *models: Any) -> Any:
        for model in models:
            value = mark_like(value, model)
        return detached(mark_containing(value, self._texts) if self._texts else value)

    def fields(self, values: Values | None, *models: Values) -> Values | None:
        if values is None:
            return None
        return {name: self.value(value, *(model.get(name) for model in models)) for name, value in values.items()}


def resource_changes(blueprint: Blueprint) -> Iterator[Change]:
    mask = _Masker(blueprint)
    graph = blueprint.graph
    sources = {target: source for source, target in blueprint.moves.items()}
    for intent in blueprint.replays.values():
        reasons = ("its create was interrupted",)
        yield Change(urn=intent.record.urn, action="resume", after=mask.fields(intent.record.inputs), reasons=reasons)
    for index in graph.order:
        if index >= graph.declared:
            continue
        node, decision = graph.nodes[index], blueprint.decisions[index]
        is_quiet = decision is None or (decision.verdict in ("none", "record") and not decision.reasons)
        if decision is None or is_quiet:
            if node.urn in sources:
                record = blueprint.ledger.current.get(node.urn)
                inputs = mask.fields(record.inputs if record else None)
                yield Change(urn=node.urn, action="move", before=inputs, after=inputs, moved_from=sources[node.urn])
            continue
        assert decision.verdict != "none"
        deletion = blueprint.deletions.get(decision.prior.instance) if decision.prior else None
        before = decision.prior_inputs
        yield Change(
            urn=node.urn,
            action="import" if decision.importing else decision.verdict,
            before=mask.fields(
                before, decision.inputs, decision.outputs, decision.prior.outputs if decision.prior else {}
            ),
            after=mask.fields(decision.inputs, decision.outputs),
            reasons=decision.reasons,
            moved_from=sources.get(node.urn),
            create_before_delete=deletion is not None and not deletion.is_first,
        )
    for deletion in blueprint.deletions.values():
        record, policy, replacement = deletion.record, deletion.policy, deletion.node
        if replacement is None:
            why = ["it was replaced earlier, and awaits deletion"] * (not blueprint.ledger.is_current(record.instance))
            why += ["it is retained, so the object itself stays"] * policy.retain_on_delete
            yield Change(
                urn=record.urn,
                action="forget" if policy.retain_on_delete else "delete",
                before=mask.fields(record.inputs, record.outputs),
                reasons=tuple(why),
            )


def output_changes(blueprint: Blueprint) -> Iterator[OutputChange]:
    mask = _Masker(blueprint)
    recorded = blueprint.ledger.outputs
    for number, value in blueprint.publishing.items():
        stack, name = blueprint.graph.outputs[number][:2]
        if (old := recorded.get((stack, name))) is None:
            yield OutputChange(stack=stack, name=name, action="create", after=mask.value(value))
        elif not identical(old.value, value):
            before = mask.value(old.value, value)
            yield OutputChange(stack=stack, name=name, action="update", before=before, after=mask.value(value))
    for stack, name in blueprint.unpublishing:
        yield OutputChange(stack=stack, name=name, action="delete", before=mask.value(recorded[stack, name].value))


@final
class DriftChange(Struct, frozen=True, kw_only=True):
    """How one object differs from its record. `before` and `after` are its attributes, or `None` if it is gone."""

    urn: str
    before: dict[str, Any]
    after: dict[str, Any] | None

    @property
    def fields(self) -> list[str]:
        """The names of the attributes that differ."""
        return changed_fields(self.before, self.after or {})
