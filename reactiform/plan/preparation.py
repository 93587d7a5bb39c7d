"""Changes to the state that come before any step, in one commit: closing what a crash left open, and moves."""

from __future__ import annotations

from msgspec.structs import replace

from reactiform.dsl.graph import Graph
from reactiform.plan.selection import Scope
from reactiform.state.entries import Begin, Close, Entry
from reactiform.state.ledger import Ledger
from reactiform.values import urns
from reactiform.values.errors import DeclarationError
from reactiform.values.wording import spelled


def close_interrupted(ledger: Ledger) -> list[Entry]:
    """An interrupted update or delete leaves its object dirty. A create that had checkpointed leaves it tainted.

    What stays open are the creates to replay: those that can safely be, and those whose object is unknown.
    """
    return [
        Close(instance, intent.token, "interrupted")
        for instance, intent in ledger.intents.items()
        if intent.operation != "create" or (instance in ledger.objects and not intent.idempotent)
    ]


def find_moves(graph: Graph, ledger: Ledger, scope: Scope) -> dict[str, str]:
    """From each URN that is moved to where it goes."""
    moves: dict[str, str] = {}
    claimants = [(index, node) for index, node in enumerate(graph.nodes[: graph.declared]) if node.former]
    if not claimants:
        return moves
    recorded = ledger.urns()
    leaving = recorded - graph.by_urn.keys() - {source for _, node in claimants for source in node.former}
    by_place = {_without_type(urn): urn for urn in leaving}
    for index, node in claimants:
        sources = [source for source in node.former if source in recorded]
        if not any(map(scope.includes, (node.urn, *sources))):
            continue
        subject = f"{graph.label(index)}, option moved_from"
        if len(sources) > 1:
            raise DeclarationError(
                f"{subject}: both {urns.label(sources[0])} and {urns.label(sources[1])} exist. Name only one."
            )
        if sources and node.urn in recorded:
            if node.declaration._schema.kind == "data":
                continue
            raise DeclarationError(
                f"{subject}: {urns.label(sources[0])} cannot move here, because an object is recorded here already. "
                f"Drop the option to have the old one deleted, or {spelled('forget()')} one of the two."
            )
        if sources:
            moves[sources[0]] = node.urn
        elif node.declaration._options.moved_from and node.urn not in recorded:
            for other in filter(None, (by_place.get(_without_type(source)) for source in node.former)):
                raise DeclarationError(
                    f"{subject}: {urns.label(other)} is of another type, and a move cannot change that. "
                    "Forget it and import it instead."
                )
    return moves


def _without_type(urn: str) -> urns.Parts:
    return urns.parse(urn)._replace(type="")


def move_entries(ledger: Ledger, moves: dict[str, str]) -> list[Entry]:
    """Edges name instances, so that only the moved records themselves change."""
    entries: list[Entry] = []
    if moves:
        for record in ledger.objects.values():
            if record.urn in moves:
                entries.append(ledger.rewritten(replace(record, urn=moves[record.urn])))
        for intent in ledger.intents.values():
            if (urn := intent.record.urn) in moves:
                record = replace(intent.record, urn=moves[urn])
                entries.append(Begin(replace(intent, record=record, first_urn=intent.first_urn or urn)))
    return entries
