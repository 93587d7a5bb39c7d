"""What a program declares: resources, Futures, groups, stacks and apps."""

from __future__ import annotations

import collections
from typing import Any

import attrs

from reactiform.contracts.provider import Provider
from reactiform.dsl.app import App
from reactiform.dsl.declaration import Declaration
from reactiform.dsl.expanding import Loaded
from reactiform.dsl.foreach import ForEach
from reactiform.dsl.futures import Concealed, Constant, Field, Future, Interpolated, filled, owners
from reactiform.dsl.options import Options
from reactiform.dsl.tree import Container, Stack
from reactiform.notebook import markup
from reactiform.notebook.markup import (
    MOST_FIELDS,
    MOST_ROWS,
    Html,
    View,
    badge,
    card,
    code,
    counted,
    footnote,
    left_out,
    quiet,
)
from reactiform.notebook.picture import picture
from reactiform.render.graphs import outline
from reactiform.render.values import Mark
from reactiform.secrecy.marking import WriteOnly
from reactiform.values.compare import identical
from reactiform.values.marks import MASK, Secret, Values
from reactiform.values.paths import ABSENT
from reactiform.values.text import listing
from reactiform.workspace import DeployedValues


def _reference(future: Future[Any]) -> str:
    """One level only, as an expression may be of any depth."""
    if isinstance(future, Concealed) or (isinstance(future, Constant) and type(future.template) is Secret):
        return MASK
    return f"{future.owner._id}.{future.name}" if isinstance(future, Field) else future._describe()


def _expression(future: Future[Any]) -> Mark:
    if not isinstance(future, Interpolated):
        return Mark(markup.name(_reference(future)))
    holes = (f"{{{_reference(argument)}}}" for argument in future._args)
    return Mark("".join(literal + ("" if form is None else next(holes)) for literal, form in future.pieces))


def _template(template: Any) -> Html:
    return markup.value(filled(template, _expression))


def _last_deployed(declaration: Declaration) -> Values | None:
    """Its attributes after its last run. Never those from a `load`, which does not mask what is newly secret."""
    bindings = declaration._bindings
    if bindings is None or bindings.running or len(bindings.deployed) != 1:
        return None
    (values,) = bindings.deployed
    return values.as_run_left(declaration) if isinstance(values, DeployedValues) else None


def declaration_view(declaration: Declaration) -> View:
    schema, deployed = declaration._schema, _last_deployed(declaration)
    inputs = WriteOnly(schema.write_only, declaration._inputs).added_to(declaration._inputs)
    outputs = [spec.name for spec in schema.fields.values() if spec.role == "output"]
    options = declaration._options
    provider = options.provider.name if isinstance(options.provider, Provider) else options.provider or schema.provider
    if deployed is not None:
        holes = declaration._open
        deployed = {name: it for name, it in deployed.items() if name in holes or not identical(it, inputs.get(name))}
        rows = ((name, markup.value(deployed[name])) for name in sorted(deployed, key=lambda name: name in inputs))
        results = markup.section("After its last deploy", markup.fields(rows, len(deployed)))
    else:
        results = footnote("Outputs: ", code(listing(outputs, most=MOST_FIELDS)))
    html = card(
        markup.name(declaration._id),
        (
            quiet(markup.name(type(declaration).__name__), provider and f" from {markup.name(provider)}"),
            " ",
            _options(options),
        ),
        markup.fields(((name, _template(value)) for name, value in inputs.items()), len(inputs)),
        results if (outputs if deployed is None else deployed) else None,
    )
    return View(html, repr(declaration))


def _options(options: Options) -> Html:
    given = {name: value for name, value in attrs.asdict(options, recurse=False).items() if value not in (None, ())}
    return [
        badge(f"{name}=False" if value is False else name, "note")
        for name, value in given.items()
        if name != "provider"
    ]


def future_view(future: Future[Any]) -> View:
    reads = owners(future)
    rows: list[tuple[str, Html]] = []
    if isinstance(future, Field) and (deployed := _last_deployed(future.owner)) is not None:
        rows.append(("after its last deploy", markup.value(deployed.get(future.name, ABSENT))))
    elif reads and not isinstance(future, Field):
        rows.append(("reads", listing([markup.name(repr(source)) for source in reads])))
    html = card(
        "Future",
        _template(future.template if isinstance(future, Constant) else future),
        markup.table(((quiet(label), content) for label, content in rows), (30, 70)) if rows else None,
        footnote("It is ephemeral: only write-only inputs, credentials and other ephemeral resources can take it.")
        if future._ephemerals
        else footnote("Use ", code("await"), " for its value", ", once it is deployed." if reads else "."),
    )
    return View(html, repr(future))


def container_view(container: Container) -> View:
    members = getattr(container, "_tree_members", ())
    rows = (
        (
            markup.tag("strong", markup.name(member._id if isinstance(member, Declaration) else member._tree_name)),
            quiet(markup.name(type(member).__name__)),
        )
        for member in members[:MOST_ROWS]
    )
    outputs = container._tree_outputs if isinstance(container, Stack) else {}
    values = markup.fields(
        ((name, _template(getattr(it, "template", it))) for name, it in outputs.items()), len(outputs)
    )
    html = card(
        markup.name(getattr(container, "_tree_name", "?")),
        quiet(f"{markup.name(type(container).__name__)} of {counted(len(members), 'member')}"),
        markup.table(rows, (30, 70)),
        left_out(len(members) - MOST_ROWS, "member"),
        markup.section("Outputs", values) if outputs else None,
    )
    return View(html, repr(container))


def for_each_view(group: ForEach[Any]) -> View:
    if group._items is None:
        return container_view(group)
    items = group._items.future
    rows: list[tuple[str, Html]] = [("items", _template(items.template if isinstance(items, Constant) else items))]
    if reads := owners(items):
        rows.append(("reads", listing([markup.name(repr(source)) for source in reads])))
    html = card(
        markup.name(group._tree_name),
        quiet("ForEach"),
        markup.table(((quiet(label), content) for label, content in rows), (30, 70)),
        footnote("A plan builds its members once the items are known. For their values, use ", code("map()"), "."),
    )
    return View(html, repr(group))


def module_view(module: Loaded) -> View:
    html = card(
        markup.name(module._id),
        quiet("Module"),
        markup.table(((quiet(label), markup.name(it)) for label, it in module._summary().items()), (30, 70)),
        footnote("A plan loads it, and shows its resources. For their values, use ", code("outputs"), "."),
    )
    return View(html, repr(module))


def app_view(app: App) -> View:
    graph = app._graph
    kinds = collections.Counter(node.declaration._kind for node in graph.declarations())
    counts = [counted(len(app.stacks), "stack"), counted(kinds["resource"], "resource")]
    counts += [counted(kinds["data"], "data source")] * bool(kinds["data"])
    modules = sum(isinstance(it.group, Loaded) for it in graph.items.values())
    counts += [counted(modules, "module")] * bool(modules)
    counts += [f"{counted(len(graph.items) - modules, 'group')} built from a Future"] * (len(graph.items) > modules)
    html = card(f"App {markup.name(app.name)}", quiet(", ".join(counts)), picture(outline(app.name, graph)))
    return View(html, f"{markup.clipped(repr(app), 500)}: {', '.join(counts)}")
