"""Resource classes, and evaluation as a run does it but with attributes that the test supplies."""

from typing import Any

from reactiform import DataSource, Input, InputList, InputMap, Output, Resource, optional, output, required
from reactiform.dsl.declaration import named
from reactiform.dsl.evaluator import Evaluator, FieldError, Memory


class Server(Resource, type="server", provider="cloud"):
    image: Input[str] = required(replace=True)
    size: Input[int | None] = optional()
    tags: InputMap[str] = optional()
    zones: InputList[str] = optional()
    ip: Output[str] = output()


class Box(Resource, type="box", provider="cloud"):
    value: Input[Any] = optional()
    other: Input[Any] = optional()
    hidden: Input[Any] = optional(secret=True)
    out: Output[Any] = output()


class Image(DataSource, type="image", provider="cloud"):
    family: Input[str | None] = optional()
    id: Output[str] = output()


async def _no_stack_output(node):
    raise AssertionError(f"{node!r} was read")


def evaluator(attributes=None, *, unfinished=(), memory=None, pure_only=False):
    """Of the resources in `unfinished`, as in a plan, only the given attributes are known."""
    known = {resource: {} for resource in unfinished} | (attributes or {})
    made = Evaluator(memory or Memory(_no_stack_output), known, pure_only=pure_only)
    made.open_ended.update(unfinished)
    return made


async def inputs_of(resource, attributes=None, *, unfinished=()):
    try:
        return await evaluator(attributes, unfinished=unfinished).fields(
            resource._inputs, resource._holes, resource._open
        )
    except FieldError as error:
        failure = error.about(named(resource))
    raise failure


def placed(app, member):
    return app._graph.nodes[app._graph.number[member]]


def waits_for(app, member):
    """Every resource and data source that must be ready before `member`, directly or not."""
    graph = app._graph
    found = set()
    pending = [graph.number[member]]
    while pending:
        new = set(graph.needs[pending.pop()]) - found
        found |= new
        pending += new
    return {graph.nodes[index].member for index in found if index < graph.declared}
