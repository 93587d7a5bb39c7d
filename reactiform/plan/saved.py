"""A plan as it is saved: what it shows, and enough to tell whether planning again gives the same.

A saved plan holds no code, so applying one plans again from the program. That uses the saved results of reads, and
must come to the same digest and show the same changes.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

import msgspec
from msgspec.structs import replace

from reactiform.plan.attributes import Answer
from reactiform.plan.blueprint import Blueprint
from reactiform.plan.changes import Change, OutputChange, output_changes, resource_changes
from reactiform.plan.digest import digest_of
from reactiform.plan.selection import Scope
from reactiform.state.codec import unpacking
from reactiform.state.envelope import damaged, decoded
from reactiform.state.packing import Convert, pack, unpack
from reactiform.values import urns
from reactiform.values.compare import fingerprint
from reactiform.values.marks import has_secret, has_unknown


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
        digest=digest_of(blueprint),
        has_effect=bool(blueprint),
        changes=tuple(resource_changes(blueprint)),
        output_changes=tuple(output_changes(blueprint)),
        warnings=tuple(blueprint.warnings),
        refusals=tuple(refusal.message for refusal in blueprint.refusals),
        observed=blueprint.observed,
    )


def first_difference(saved: Contents, fresh: Contents) -> str | None:
    """What a user would want to hear first about how two plans differ."""
    # The digest is no warrant for the part that somebody has read and approved.
    if changed := set(_shown(saved)) ^ set(_shown(fresh)):
        return urns.label(min(urn for urn, _ in changed))
    is_same = saved.digest == fresh.digest and _shown_outputs(saved) == _shown_outputs(fresh)
    return None if is_same else "an option, an output, a dependency or a provider's settings"


def _shown(plan: Contents) -> Iterator[tuple[str, Hashable]]:
    for it in plan.changes:
        if it.action != "record":
            yield it.urn, (it.action, it.moved_from, it.create_before_delete, fingerprint(it.after))


def _shown_outputs(plan: Contents) -> set[Hashable]:
    return {(it.stack, it.name, it.action, fingerprint(it.after)) for it in plan.output_changes}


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
    named = [urn for change in contents.changes for urn in (change.urn, change.moved_from) if urn is not None]
    if not all(urns.is_valid(urn) and urns.parse(urn).kind for urn in named):
        raise damaged(where, "a change has no valid URN")
    with unpacking(where):
        contents = _converted(contents, unpack)
    reads = [it for it in contents.observed.values() if it]
    tables = [*(it.outputs for it in reads), *(part for it in contents.changes for part in (it.before, it.after))]
    if any(it is not None and type(it) is not dict for it in tables):
        raise damaged(where, "a change or a read has one value in place of its fields")
    if has_unknown([[it.outputs, it.private] for it in reads]):
        raise damaged(where, "the result of a read is unknown")
    return contents
