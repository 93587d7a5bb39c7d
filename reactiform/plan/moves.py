"""Which records go to another URN, as `Options(moved_from=...)` or a module says."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import Placed
from reactiform.plan.selection import Scope
from reactiform.state.entries import Begin, Entry
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.values import urns
from reactiform.values.errors import DeclarationError
from reactiform.values.wording import spelled


def _moves_in_modules(graph: Graph, ledger: Ledger, scope: Scope) -> dict[str, str]:
    moves: dict[str, str] = {}
    recorded = ledger.urns() if graph.rules else set()
    taken = {*recorded}
    for urn in sorted(recorded - graph.by_urn.keys()):
        found = graph.rules_for(urn)
        target = (found[0].destination(found[1]) if found else None) or ""
        if target not in graph.by_urn or not (scope.includes(urn) or scope.includes(target)):
            continue
        if target not in taken:
            moves[urn] = target
            taken.add(target)
        elif urns.parse(urn).kind == "resource" and ledger.current.get(urn):
            raise DeclarationError(
                f"{urns.label(urn)} cannot move to {urns.label(target)}, because another object is recorded there, or "
                f"moves there. Destroy or {spelled('forget()')} one of the two."
            )
    return moves


def find_moves(graph: Graph, ledger: Ledger, scope: Scope) -> dict[str, str]:
    moves = _moves_in_modules(graph, ledger, scope)
    claimants = [(index, node) for index, node in enumerate(graph.declarations()) if node.former]
    if not claimants:
        return moves
    recorded = ledger.urns()
    leaving = recorded - graph.by_urn.keys() - {source for _, node in claimants for source in node.former}
    by_place: dict[urns.Parts, list[str]] = {}
    for urn in sorted(leaving):
        by_place.setdefault(without_type(urn), []).append(urn)
    for index, node in claimants:
        sources = [source for source in node.former if source in recorded and source != node.urn]
        if not sources and node.urn not in recorded:
            sources = [other for place in places_of(node) for other in by_place.get(place, ())]
        if not any(map(scope.includes, (node.urn, *sources))):
            continue
        subject = f"{graph.label(index)}, option moved_from"
        if len(sources) > 1:
            raise DeclarationError(
                f"{subject}: both {' and '.join(map(urns.label, sources[:2]))} exist. Name only one."
            )
        if sources and node.urn in recorded:
            if node.schema.kind == "data":
                continue
            raise DeclarationError(
                f"{subject}: {urns.label(sources[0])} cannot move here, because an object is recorded here already. "
                f"Drop the option to have the old one deleted, or {spelled('forget()')} one of the two."
            )
        if sources and moves.setdefault(sources[0], node.urn) != node.urn:
            other = urns.label(moves[sources[0]])
            raise DeclarationError(
                f"{subject}: {urns.label(sources[0])} is also claimed by {other}. Keep one of the two."
            )
    return moves


def type_moves(graph: Graph, ledger: Ledger, scope: Scope) -> list[tuple[Record, Placed]]:
    """The records that move to a resource of another type."""
    found = []
    for source, target in find_moves(graph, ledger, scope).items():
        if urns.parse(source).type != urns.parse(target).type:
            records = [it for it in ledger.records().values() if it.urn == source]
            if len(records) > 1 or records[0].instance in ledger.intents or not ledger.is_current(records[0].instance):
                raise DeclarationError(
                    f"{urns.label(source)} has a change that did not finish, so it cannot move to another type. "
                    f"Deploy it as it was first, or {spelled('forget()')} it and import it."
                )
            found.append((records[0], graph.nodes[graph.by_urn[target]]))
    return found


def places_of(node: Placed) -> list[urns.Parts]:
    """Where a record of another type may be that of this resource: a logical id says nothing of the type."""
    is_moved = node.declaration._options.moved_from and node.schema.kind == "resource"
    return [*map(without_type, node.former)] if is_moved else []


def without_type(urn: str) -> urns.Parts:
    return urns.parse(urn)._replace(type="")


def move_entries(ledger: Ledger, moves: Mapping[str, str], retyped: Mapping[str, Record] = {}) -> list[Entry]:
    """Edges name instances, so that only the moved records themselves change."""
    entries: list[Entry] = []
    if moves:
        for record in ledger.objects.values():
            if record.urn in moves:
                moved = replace(retyped.get(record.instance, record), urn=moves[record.urn])
                if moved.type != urns.parse(moved.urn).type:
                    raise DeclarationError(f"{urns.label(record.urn)} moves to another type. Deploy the app first.")
                entries.append(ledger.rewritten(moved))
        for intent in ledger.intents.values():
            if (urn := intent.record.urn) in moves:
                record = replace(intent.record, urn=moves[urn])
                entries.append(Begin(replace(intent, record=record, first_urn=intent.first_urn or urn)))
    return entries
