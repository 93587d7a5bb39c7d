"""A plan as it is saved: what it shows, and enough to tell whether planning again gives the same.

A saved plan holds no code, so applying one plans again from the program. That uses the saved results of reads, and
must come to the same digest.
"""

from __future__ import annotations

import hashlib
from typing import Any

import msgspec
from msgspec.structs import replace

from reactiform import urns
from reactiform.plan.attributes import Answer
from reactiform.plan.blueprint import Blueprint
from reactiform.plan.changes import Change, OutputChange, output_changes, resource_changes
from reactiform.plan.diff import policy_of
from reactiform.plan.selection import Scope
from reactiform.state.codec import unpacking
from reactiform.state.envelope import damaged, decoded
from reactiform.state.packing import Convert, pack, unpack
from reactiform.values.compare import fingerprint
from reactiform.values.marks import has_secret


class Contents(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    app: str
    backend: str
    lineage: str | None
    serial: int
    scope: Scope
    digest: str
    has_effect: bool
    changes: tuple[Change, ...]
    output_changes: tuple[OutputChange, ...]
    warnings: tuple[str, ...]
    refusals: tuple[str, ...]
    observed: dict[str, Answer | None]


def contents_of(blueprint: Blueprint, backend: str) -> Contents:
    return Contents(
        app=blueprint.ledger.app,
        backend=backend,
        lineage=blueprint.ledger.lineage,
        serial=blueprint.ledger.serial,
        scope=blueprint.scope,
        digest=_digest(blueprint),
        has_effect=bool(blueprint),
        changes=tuple(resource_changes(blueprint)),
        output_changes=tuple(output_changes(blueprint)),
        warnings=tuple(blueprint.warnings),
        refusals=tuple(refusal.message for refusal in blueprint.refusals),
        observed=blueprint.observed,
    )


def _digest(blueprint: Blueprint) -> str:
    graph = blueprint.graph
    facts: dict[str, Any] = {}
    for index, decision in enumerate(blueprint.decisions):
        if decision is not None:
            node = graph.nodes[index]
            policy = policy_of(node) if index < graph.declared else None
            needs = sorted(graph.nodes[need].urn for need in graph.needs[index])
            source = decision.importing and node.options.import_id
            facts[node.urn] = (decision.verdict, pack(decision.inputs), decision.provider, source, policy, needs)
    facts["providers"] = {name: replace(it, config=pack(it.config)) for name, it in blueprint.providers.items()}
    facts["deletions"] = {instance: deletion.policy for instance, deletion in blueprint.deletions.items()}
    facts["moves"] = blueprint.moves
    facts["published"] = {repr(graph.outputs[n][:2]): pack(value) for n, value in blueprint.publishing.items()}
    facts["unpublished"] = sorted(blueprint.unpublishing)
    return hashlib.sha256(msgspec.json.encode(facts, order="deterministic")).hexdigest()


def first_difference(saved: Contents, fresh: Contents) -> str | None:
    """What a user would want to hear first about how two plans differ."""
    if saved.digest == fresh.digest:
        return None
    then, now = ({(c.urn, c.action, fingerprint(c.after)) for c in plan.changes} for plan in (saved, fresh))
    changed = sorted(urn for urn, _, _ in then ^ now)
    return urns.label(changed[0]) if changed else "an option, an output, a dependency or a provider's settings"


def _converted(contents: Contents, convert: Convert) -> Contents:
    return replace(
        contents,
        changes=tuple(replace(it, before=convert(it.before), after=convert(it.after)) for it in contents.changes),
        output_changes=tuple(
            replace(it, before=convert(it.before), after=convert(it.after)) for it in contents.output_changes
        ),
        observed={
            urn: it and Answer(convert(it.outputs), convert(it.private)) for urn, it in contents.observed.items()
        },
    )


def encode_contents(contents: Contents) -> bytes:
    # Keys keep their order, which a pipe over a saved read can see.
    return msgspec.json.encode(_converted(contents, pack))


def holds_secret(contents: Contents) -> bool:
    changes: list[Change | OutputChange] = [*contents.changes, *contents.output_changes]
    reads = [[it.outputs, it.private] for it in contents.observed.values() if it]
    return has_secret([[[it.before, it.after] for it in changes], reads])


def decode_contents(body: bytes, where: str) -> Contents:
    contents = decoded(body, Contents, where)
    if not all(
        urns.is_valid(change.urn) and urns.is_valid(change.moved_from or change.urn) for change in contents.changes
    ):
        raise damaged(where, "a change has no valid URN")
    with unpacking(where):
        return _converted(contents, unpack)
