"""A move to another type, for which the new type's provider converts the record."""

from __future__ import annotations

import functools

from msgspec.structs import replace

from reactiform.contracts.provider import MoveRequest
from reactiform.dispatch.connection import Connection
from reactiform.dispatch.connections import Connections
from reactiform.dsl.graph import Graph
from reactiform.dsl.placement import Placed, label_of
from reactiform.plan.baseline import recorded_attributes
from reactiform.secrecy.marking import marked
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.values import urns
from reactiform.values.errors import DeclarationError
from reactiform.values.intake import without_none
from reactiform.values.marks import Values


async def retyped(old: Record, node: Placed, graph: Graph, ledger: Ledger, connections: Connections) -> Record:
    """The record of the same object under the URN and the type of `node`. A plan reads it before it trusts it."""
    schema, is_same_provider = node.declaration._schema, old.provider.name == node.provider
    connection = connections.configured(old.provider, node.urn) if is_same_provider else None
    connection = connection or await _as_declared(node, graph, ledger, connections)
    settings = old.provider if is_same_provider else connection.facts.settings
    new = replace(old, urn=node.urn, type=schema.type, provider=settings, identity=schema.identity, drift=None)
    traits = await connection.describe(node.urn, schema.type)
    await connections.keep_open(connection.provider)
    request = functools.partial(MoveRequest, from_type=old.type, from_provider=connections.find(old.provider.name))
    known: Values = {"prior": old.outputs, "private": old.private}
    result = await connection.call("plan", connection.provider.move, request, new, known)
    if result is None:
        raise DeclarationError(
            f"{label_of(node)}, option moved_from: {urns.label(old.urn)} is of another type, and its provider cannot "
            "make it this one. Forget it and import it instead."
        )
    answer = connections.calls.answer(result, "read", replace(new, inputs=old.outputs), old)
    # An attribute may have another name now, so the old secrets are looked for in all of them.
    outputs = marked(without_none(answer.outputs), old.outputs, settings.config, schema.secret, old)
    inputs = {name: outputs[name] for name in old.inputs if name in outputs and name in schema.inputs}
    # Another provider may look in the wrong place, which only a read can show.
    dirty = "imported" if traits.readable and not is_same_provider else old.dirty or "unverified"
    return replace(new, inputs=inputs, outputs=outputs, private=answer.private, secret=schema.secret, dirty=dirty)


async def _as_declared(node: Placed, graph: Graph, ledger: Ledger, connections: Connections) -> Connection:
    evaluator = connections.evaluator(recorded_attributes(graph, ledger))
    evaluator.arguments_of = graph.arguments_of
    evaluator.open_ended |= {it.owner for it in graph.declarations() if it.urn not in ledger.current}
    connection = await connections.declared(node.provider, evaluator)
    if not connection.facts.is_known:
        advice = "Deploy what they read first."
        raise DeclarationError(f"{label_of(node)}, option moved_from: its provider's settings are not known. {advice}")
    await connection.identify(node.urn, node.declaration._schema.type)
    return connection
