"""`Deployment`: the values of an app as a run left it, or as the state has it. `AppError` carries one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, TypeVar, cast, final

import attrs

from reactiform.dsl.app import App
from reactiform.dsl.binding import Place, plain_value
from reactiform.dsl.cells import as_deployed
from reactiform.dsl.combinators import lifted
from reactiform.dsl.declaration import Declaration, Declared, located
from reactiform.dsl.evaluator import Evaluator, FieldError, Memory
from reactiform.dsl.expanding import outdated
from reactiform.dsl.foreach import Expanding
from reactiform.dsl.futures import Future, owners
from reactiform.dsl.graph import Graph
from reactiform.plan.ignoring import without_ignored
from reactiform.render.timings import Timings
from reactiform.secrecy.marking import WriteOnly
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.state.sharing import holders
from reactiform.state.unfinished import Outcome
from reactiform.state.view import outputs_by_stack
from reactiform.values.compare import differs, surely_differs
from reactiform.values.displayed import Displayed
from reactiform.values.errors import NotDeployedError, ReactiformError
from reactiform.values.marks import Values
from reactiform.values.promises import HandedOut, made
from reactiform.values.reprs import repr_of
from reactiform.values.text import quoted
from reactiform.workspace.outcomes import Done
from reactiform.workspace.session import Lifetime, Session, Setup

T = TypeVar("T")


@attrs.define(eq=False)
class StateValues:
    """Futures over one state. `graph` is the app's, with the members of each `ForEach` that was built."""

    app: App
    graph: Graph
    ledger: Ledger
    memory: Memory
    unfinished: Set[int]
    deferred: Set[int] = frozenset()
    _attributes: dict[Declaration, Values] = attrs.field(init=False, factory=dict)
    _checked: set[int] = attrs.field(init=False, factory=set)

    def evaluator(self, memory: Memory, *, pure_only: bool = False) -> Evaluator:
        evaluator = Evaluator(memory, self._attributes, pure_only=pure_only)
        evaluator.arguments_of = self.graph.arguments_of
        return evaluator

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        return self.evaluator(Memory(self.memory.stack_output, self.memory))

    def read_by(self, future: Future[Any]) -> tuple[int, ...]:
        """The nodes that `future` reads, all of which are deployed."""
        require_in(graph := self.graph, future, self.app.name)
        for index in (found := graph.read_by(future, repr(future))):
            if index in graph.open or index in self.deferred:
                raise NotDeployedError(f"{graph.label(index)} is deferred, or not deployed. Deploy its app.")
            if index < graph.declared or index in self.unfinished:
                self.record(index)
        return found

    def record(self, index: int) -> Record:
        graph = self.graph
        record = self.ledger.current.get(graph.nodes[index].urn)
        if index in self.unfinished:
            problem = "failed or was skipped in its last deploy. Deploy it again."
        elif record is None:
            problem = "is not deployed: it never was, or it has been destroyed."
        elif record.tainted:
            problem = "is tainted: its create did not finish. Deploy it again."
        else:
            self._attributes[graph.nodes[index].owner] = record.outputs
            return record
        raise NotDeployedError(f"{graph.label(index)} {problem}")

    async def value(self, future: Future[Any], afresh: Memory | None = None) -> Any:
        self.read_by(future)
        return await plain_value(self.evaluator(afresh) if afresh else self._evaluator, future)

    async def check_items(self, index: int, memory: Memory) -> None:
        """That the members of a `ForEach` are those of this state. Once is enough, as it never changes."""
        if index not in self._checked:
            self.read_by(self.graph.items[index].future)
            if problem := await outdated(self.graph, index, self.evaluator(memory)):
                raise NotDeployedError(f"{problem} Deploy or load its app again.")
            self._checked.add(index)

    async def contradicts(self, index: int) -> bool:
        """Whether the declared inputs are surely not the recorded ones, as far as that shows without users' code."""
        node, record = self.graph.nodes[index], self.record(index)
        declaration, evaluator = node.declaration, self.evaluator(self.memory, pure_only=True)
        for hole in declaration._holes:
            self.read_by(hole)
        try:
            inputs = await evaluator.fields(declaration._inputs, declaration._holes, declaration._open)
        except FieldError:
            return True
        inputs = WriteOnly(declaration._schema.write_only, inputs).left_out_of(inputs)
        recorded = record.inputs
        inputs = {name: value for name, value in declaration._defaults(recorded).items() if name in recorded} | inputs
        wanted = without_ignored(node, recorded, inputs)
        return any(surely_differs(recorded.get(name), wanted.get(name)) for name in recorded | wanted)


def require_in(graph: Graph, future: Future[Any], app: str) -> None:
    for owner in owners(future):
        if not graph.has(owner):
            raise NotDeployedError(
                f"{located(owner)} is not in this deployment of app {quoted(app)}. "
                "If it was declared again, deploy or load the app that holds it."
            )


@final
class Deployment(Displayed, metaclass=HandedOut):
    """A fixed view: later runs do not change it. Get one from `deploy`, `apply` or `load`."""

    def __init__(
        self,
        values: StateValues,
        timings: Timings | None,
        deferred: tuple[str, ...] = (),
        changes: Callable[[], dict[str, Done]] = dict,
    ) -> None:
        self._values, self._deferred, self._changes = values, deferred, changes
        self._timings = timings
        empty: dict[str, dict[str, Any]] = {stack.name: {} for stack in values.app.stacks}
        self._outputs = empty | outputs_by_stack(values.ledger)

    @property
    def app(self) -> str:
        """The app's name."""
        return self._values.app.name

    @property
    def outputs(self) -> Mapping[str, Mapping[str, Any]]:
        """By stack and name. A secret is a `Secret`."""
        return self._outputs

    @functools.cached_property
    def changes(self) -> Mapping[str, Done]:
        """By URN, what the run did and did not roll back. It is empty for the result of `load`."""
        return self._changes()

    @property
    def deferred(self) -> tuple[str, ...]:
        """The URNs of the resources and groups that the run has left to another plan. A `deploy` leaves none."""
        return self._deferred

    @property
    def unfinished(self) -> Outcome | None:
        """How the last run that changed the state ended, if it did not finish. One under way is `"interrupted"` too."""
        unfinished = self._values.ledger.unfinished
        return unfinished and unfinished.outcome

    @property
    def doubtful_outputs(self) -> tuple[tuple[str, str], ...]:
        """The stack and name of each output that may not work for that reason, and that `stack_output` refuses."""
        return self._values.ledger.doubtful_outputs()

    async def get(self, future: Future[T], /) -> T:
        """The plain value of a Future, secrets included."""
        future = lifted(future, "get")
        is_own = all(map(self._values.graph.has, owners(future)))
        value: T = await self._values.value(future if is_own else as_deployed(future))
        return value

    def __repr__(self) -> str:
        run = f", last run {self.unfinished}" if self.unfinished else ""
        return f"<Deployment of app {self.app!r}{run}, with the outputs {repr_of(self._outputs)}>"


def deployment_of(session: Session, ledger: Ledger, unfinished: set[int], changes: dict[str, Done]) -> Deployment:
    """For a run that was not the engine's. `unfinished` are the nodes that did not become what the program says."""
    values = StateValues(session.app, session.app._graph, ledger, session.memory, unfinished)
    return made(Deployment, values, None, (), changes.copy)


def details_of(deployment: Deployment) -> tuple[Ledger, Timings | None]:
    return deployment._values.ledger, deployment._timings


class AppError(ReactiformError):
    """A run began to apply its plan and did not finish it.

    `errors` holds the root causes, a failure to save state first. `deployment` is the `Deployment` of what does exist,
    or `None` if the run was cancelled before it had a plan.
    `skipped` are the URNs that were not attempted, and `left` those that a rollback could not undo.
    """

    def __init__(
        self,
        message: str,
        /,
        *,
        errors: Sequence[ReactiformError] = (),
        deployment: Deployment | None = None,
        skipped: Sequence[str] = (),
        left: Sequence[str] = (),
        cancelled: bool = False,
    ) -> None:
        super().__init__(message)
        self.errors = tuple(errors)
        self.deployment = deployment
        self.skipped = tuple(skipped)
        self.left = tuple(left)
        self.cancelled = cancelled


class DeployedValues:
    """What answers `await future` after a run or a load. It looks at the backend each time, so it is never stale.

    `checked` tells, for each node, that a run has compared it with its record.
    """

    def __init__(
        self,
        setup: Setup,
        first: StateValues,
        version: object,
        checked: Sequence[bool] = (),
        timings: Timings | None = None,
        deferred: tuple[str, ...] = (),
        changes: Callable[[], dict[str, Done]] = dict,
    ) -> None:
        self._setup = setup
        self._checked = checked
        self._first = first
        self._latest = (version, first)
        holders[first.ledger.lineage] = first
        self._lifetime = setup.lifetimes.setdefault(first.app.name, Lifetime())
        self.place = Place(setup.backend.address, first.app.name)
        self.deployment = made(Deployment, first, timings, deferred, changes)

    @property
    def is_destroyed(self) -> bool:
        return self._lifetime.is_over

    def as_run_left(self, declaration: Declaration) -> Values | None:
        """The attributes of a declaration that the run deployed or found up to date. The backend is not asked."""
        first, graph = self._first, self._first.graph
        index = graph.number[declaration]
        record = first.ledger.current.get(graph.nodes[index].urn)
        is_settled = self._checked and self._checked[index] and index not in first.unfinished
        return record.outputs if record and is_settled and not self.is_destroyed else None

    def is_at(self, version: object) -> None:
        """The backend has the first state under this version."""
        self._latest = (version, self._first)

    async def _now(self) -> StateValues:
        first, store = self._first, self._setup.store(self.place.app)
        if (await store.fetch()).version != self._latest[0]:
            values = attrs.evolve(first, ledger=await store.load())
            self._latest = (store.version, values)
        return self._latest[1]

    async def holds(self, declaration: Declared) -> bool:
        graph, current = self._first.graph, (await self._now()).ledger.current
        if isinstance(declaration, Expanding):
            return declaration in graph.expansions and bool(current)
        index = graph.number.get(cast("Declaration", declaration))
        return index is not None and graph.nodes[index].urn in current

    async def current(self, future: Future[Any]) -> Any:
        first, now = self._first, await self._now()
        graph, memory = first.graph, self._setup.memory(self.place.app, first.memory)
        for index in now.read_by(future):
            if index in graph.items:
                await now.check_items(index, memory)
                continue
            declaration, record = graph.nodes[index].owner, now.record(index)
            if record.instance in now.ledger.intents or record.dirty in ("update", "interrupted_delete"):
                raise NotDeployedError(
                    f"{graph.label(index)} is being changed or deleted, or that did not finish. "
                    "Wait for that run, or deploy it again."
                )
            then = first.ledger.current.get(record.urn)
            if then is not None and self._checked and self._checked[index]:
                is_edited = then is not record and differs(then.inputs, record.inputs)
            else:
                is_edited = await now.contradicts(index)
            if is_edited:
                raise NotDeployedError(
                    f"{located(declaration)} is not what is deployed under its name: one of the two was edited since. "
                    "Use the newer declaration, or deploy this one."
                )
        # Only what the run itself worked out is settled. Any other file or function is asked again.
        return await now.value(future, memory)
