"""`discover`: the Python for the objects that exist and that an app does not have."""

from __future__ import annotations

import types as class_making
from collections.abc import Sequence

import attrs

from reactiform.contracts.fakes import refuse_sandbox
from reactiform.dsl.app import App
from reactiform.dsl.graph import Graph
from reactiform.dsl.options import Options
from reactiform.dsl.resources import Resource
from reactiform.dsl.tree import Stack
from reactiform.providers.terraform import TerraformProvider
from reactiform.secrecy.masking import secrets_in
from reactiform.state.ledger import Ledger
from reactiform.system.pacing import aside
from reactiform.terraform.discovery.finding import Finder, Listed
from reactiform.terraform.discovery.queries import Query, Types, queries_for
from reactiform.terraform.discovery.results import Discovered, Discovery
from reactiform.terraform.migration.foreign_state import numbered
from reactiform.values import urns
from reactiform.values.arguments import check_count, check_kind
from reactiform.values.errors import NotDeployedError
from reactiform.values.marks import Secret
from reactiform.values.text import listing, printable, quoted
from reactiform.workspace import Session, Workspace, as_app, engine_of


async def discover(
    workspace: Workspace, app: App | str, types: Types, *, provider: str | None = None, limit: int = 100
) -> Discovery:
    """List the objects of `types`, and declare up to `limit` of each that `app` does not have. It changes nothing.

    A type is a name or a class. A mapping gives each type its provider's filters. `provider` names the one to ask.
    """
    check_kind("The first argument of discover", workspace, Workspace, "a Workspace")
    check_kind("provider=", provider, str | None, "a provider's name")
    check_count("limit", limit, 1)
    app, engine = as_app(app), engine_of(workspace)
    refuse_sandbox(engine.setup.providers, "discover() asks real providers")
    queries = await queries_for(types, provider, engine.setup.providers, app)
    stack = numbered({**{it: it.name for it in app.stacks}, None: "discovered"})[None]
    stand_ins = {query: _stand_in(query) for query in queries}

    async def work(session: Session, ledger: Ledger) -> Discovery:
        listed: list[Listed] = []
        incomplete = []
        graph = session.connections.link(await session.recorded_graph(ledger))
        for query, finder in zip(queries, await _finders(session, graph, ledger, stand_ins), strict=True):
            found, has_more = await finder.find(graph, ledger, limit)
            listed += found
            incomplete += [query.type] * has_more
        discovery = await _declared(session, ledger, stack, listed)
        advice = "Raise the limit, narrow the filters, or add these to the app and discover again."
        cut = [f"The limit of {limit} is reached for {quoted(type)}, which has more. {advice}" for type in incomplete]
        return attrs.evolve(discovery, incomplete=tuple(incomplete), warnings=(*discovery.warnings, *cut))

    return await engine.reading(App(app.name, app.stacks, Stack(stack, stand_ins.values())), work)


def _stand_in(query: Query) -> Resource:
    """A declaration that is never planned. With it in the app, the engine sets up its provider as it does any."""
    cls: type[Resource] = class_making.new_class("Found", (Resource,), {"type": query.type})
    return cls(f"any {query.type}", Options(provider=query.provider))


async def _finders(session: Session, graph: Graph, ledger: Ledger, stand_ins: dict[Query, Resource]) -> list[Finder]:
    decider, finders = session.decider(), []
    decider.use_recorded(graph, ledger)
    for query, stand_in in stand_ins.items():
        await decider.situation(node := graph.nodes[graph.number[stand_in]])
        connection = decider.by_provider[query.provider.name]
        if not connection.facts.is_known:
            raise NotDeployedError(
                f"The settings of provider {quoted(query.provider.name)} come from something that is not deployed. "
                "Deploy that first."
            )
        finders.append(Finder(session, query, node, connection, await connection.prepare(node.urn, query.type)))
    return finders


async def _declared(session: Session, ledger: Ledger, stack: str, listed: Sequence[Listed]) -> Discovery:
    # These load gRPC.
    from reactiform.terraform.discovery.drafting import as_state, drafts_for
    from reactiform.terraform.discovery.stack_source import StackWriter

    drafts = await drafts_for(listed, session.setup.concurrency)
    secrets = session.calls.secrets
    secrets.values += secrets_in([draft.outputs for draft in drafts.values()])
    foreign = await aside(len(drafts), as_state, drafts, secrets)
    providers = {it.query.provider.name: it.query.provider for it in drafts}
    plugins = {name: await it._schema() for name, it in providers.items() if isinstance(it, TerraformProvider)}
    recorded = [(it.inputs, it.outputs, it.provider.config) for it in ledger.objects.values()]
    writer = await aside(len(drafts), StackWriter, foreign, drafts, plugins, [Secret(secrets.values), recorded])

    def shown(it: Listed) -> Discovered:
        return Discovered(
            type=it.query.type,
            import_id=secrets.mark(it.import_id),
            name=drafts[it].found.id if it in drafts else None,
            urn=it.urn,
            problem=printable(secrets.mask(it.problem)) if it.problem and not it.urn else None,
        )

    results = [*map(shown, listed)]
    undeclared = tuple(it for it in results if it.problem)
    source = await aside(len(drafts), writer.source, stack, {it._label(): str(it.problem) for it in undeclared})
    warnings = [*map(secrets.mask, session.calls.warnings)]
    for draft in drafts.values():
        label = urns.label(
            urns.of_member(urns.of_stack(ledger.app, stack), "resource", draft.found.type, draft.found.id)
        )
        for remark, fields in ("a deploy changes", draft.changes), ("its provider objects to", draft.objections):
            warnings += [f"{label}: {remark} {printable(listing(fields))}. Check its declaration."] * bool(fields)
    return Discovery(
        app=ledger.app,
        new=tuple(it for it in results if it.name),
        known=tuple(it for it in results if it.urn),
        undeclared=undeclared,
        incomplete=(),
        warnings=tuple(warnings),
        source=source,
        usage=writer.usage,
        secrets={variable: value for variable, (_, value) in writer.secrets.items()},
    )
