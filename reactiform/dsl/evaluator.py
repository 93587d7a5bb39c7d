"""Working out the values of Futures."""

from __future__ import annotations

import asyncio
import inspect
from collections import ChainMap
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, MutableMapping, Sequence
from contextvars import ContextVar
from typing import Any, Protocol, cast

from reactiform.contracts.provider import Provider
from reactiform.dsl.declaration import Declaration
from reactiform.dsl.futures import Call, Derived, Field, Future, Item, Mapped, StackOutput, Structure, holes_in
from reactiform.dsl.gates import Passed
from reactiform.dsl.options import Member
from reactiform.dsl.provided import EphemeralField, FunctionCall, misuse
from reactiform.secrecy.exceptions import place_of
from reactiform.secrecy.withholding import has_withheld
from reactiform.values.compare import fingerprint, identical
from reactiform.values.errors import DeclarationError, NotDeployedError, ReactiformError, ResourceError, StateError
from reactiform.values.intake import BadValue, Intake, Pending, check_shape, without_none
from reactiform.values.marks import UNKNOWN, Secret, Values, has_secret, has_unknown, reveal, unwrapped
from reactiform.values.paths import format_path
from reactiform.values.text import printable_lines

inside_run: ContextVar[object] = ContextVar("inside_run", default=None)
"""Set while a pipe function or a provider runs, where waiting for a Future could wait for oneself."""

_SMALL = 2**16
_FEW = 16
_INDEXES = [tuple(range(length)) for length in range(_FEW)]
"""For short lists. To make a range costs more than to fill in an item."""

Functions = Callable[[FunctionCall], Callable[[list[Any]], Awaitable[Any]]]
"""Finds a provider's function, or raises `DeclarationError`."""


class EvaluationError(Exception):
    """A function failed. Whoever catches this knows the resource, and names it."""

    def __init__(self, problem: str, cause: Exception | None) -> None:
        self.problem = problem
        self.cause = cause

    def about(self, subject: str, *, urn: str = "", type: str = "") -> ReactiformError:
        error: ReactiformError
        for kind in (DeclarationError, NotDeployedError, StateError):
            if isinstance(self.cause, kind):
                error = kind(f"{subject}: {self.cause}")
                break
        else:
            error = ResourceError(f"{subject}: {self.problem}", urn=urn, type=type, operation="evaluate")
        error.__cause__ = self.cause
        return error


class FieldError(Exception):
    """An input could not be worked out."""

    def __init__(self, field: str, error: EvaluationError | BadValue) -> None:
        self.field = field
        self.error = error

    def about(self, subject: str, *, urn: str = "", type: str = "") -> ReactiformError:
        if isinstance(self.error, BadValue):
            return DeclarationError(self.error.explain(subject))
        return self.error.about(f"{subject}, field {self.field}", urn=urn, type=type)


class Computed(Derived):
    """An expression that is given its arguments with their marks, and may look at the evaluator: one of a module."""

    __slots__ = ()

    async def _compute(self, values: list[Any], evaluator: Evaluator) -> Any:
        """Raises `DeclarationError`, whose text holds no secret."""
        raise NotImplementedError


class _Outcome:
    """One call of a function. `running` is set while others must wait for it."""

    __slots__ = ("args", "error", "running", "value")

    def __init__(self, args: list[Any]) -> None:
        self.args = args
        self.value: Any = None
        self.error: EvaluationError | None = None
        self.running: asyncio.Event | None = None


def _no_providers(node: FunctionCall) -> Callable[[list[Any]], Awaitable[Any]]:
    raise NotDeployedError("it is called through a workspace. Write `await workspace.read(future)`.")


class Memory:
    """What a run keeps from plan through apply, so that a function is called once for the same arguments."""

    def __init__(
        self,
        stack_output: Callable[[StackOutput], Awaitable[Any]],
        earlier: Memory | None = None,
        function: Functions = _no_providers,
        providers: dict[str, Provider] | None = None,
    ) -> None:
        """It knows what `earlier` knows, and adds nothing to that."""
        self.stack_output = stack_output
        self.function: Functions = earlier.function if earlier else function
        self.calls: MutableMapping[Hashable, _Outcome] = ChainMap({}, earlier.calls) if earlier else {}
        self.providers: dict[str, Provider] = earlier.providers if earlier else {} if providers is None else providers
        """By name. A module adds those that it makes."""
        self.workspace_providers: Sequence[Provider] = earlier.workspace_providers if earlier else ()
        self.loaded: dict[Hashable, Any] = {}
        """What modules have read."""
        self.changed: dict[Declaration, Values] = {}
        """The attributes from before, of each resource that a plan of this run updates or replaces."""


class ProviderAccess(Protocol):
    """The providers of a plan or a run, while that lasts."""

    calls: MutableMapping[Hashable, Any]
    """As `Memory.calls`, for functions of ephemeral values, which must not outlast it."""

    def function(self, node: FunctionCall, /) -> Callable[[list[Any]], Awaitable[Any]]: ...

    async def open(self, field: EphemeralField, inputs: Values, evaluator: Evaluator) -> Values | None:
        """The attributes of the field's owner, or `None` while its provider's settings are unknown."""

    async def read(self, source: Declaration, inputs: Values, evaluator: Evaluator) -> Values | None:
        """As `open`, for a data source that is in no graph."""


class Evaluator:
    """Evaluates Futures over one view of the resources, in which a resource that has been read never changes.

    `attributes` holds each resource's attributes, and `open_ended` those resources whose other attributes are unknown
    rather than `None`. With `pure_only`, no user function is called, and its value counts as unknown.

    Only `fields` takes ephemeral values, and only with an `operation`. Its caller must check where they go.
    """

    def __init__(
        self,
        memory: Memory,
        attributes: Mapping[Declaration, Values],
        operation: ProviderAccess | None = None,
        *,
        pure_only: bool = False,
    ) -> None:
        self.operation = operation
        self.memory = memory
        self.attributes = attributes
        self.open_ended: set[Member] = set()
        """It also has the gates that follow a change."""
        self.is_planning = False
        self.arguments_of: Callable[[Future[Any]], Sequence[Future[Any]]] = lambda future: ()
        """For the `map` of a `ForEach`: `Graph.arguments_of`, of the graph that has its members."""
        self._pure_only = pure_only
        self._values: dict[Future[Any], Any] = {}
        self._unknown_lists: dict[int, list[Any]] = {}
        """By length. A first plan has one for most lists of ids, and each would be the collector's to walk."""
        self._unchecked = 0
        self.was_simple = False
        """Whether the latest `filled` put in nothing but unknowns and short text: no secret, no `None`."""

    async def value(self, root: Future[Any]) -> Any:
        """The value with its marks."""
        if root._ephemerals:
            raise _refused(misuse(root))
        return await self.unkept(root)

    async def unkept(self, root: Future[Any]) -> Any:
        """For a value that is neither recorded nor shown, and so may be ephemeral."""
        # The stack is explicit, so that depth costs no recursion.
        values = self._values
        pending = [root]
        while pending:
            node = pending[-1]
            if type(node) is Field or node in values:
                pending.pop()
                continue
            given = self.arguments_of(node) if type(node) is Mapped else node._args
            if type(node) is Mapped and given and given[0]._ephemerals:
                raise _refused(f"{node._describe()} cannot pass on ephemeral values. Give them to their user directly.")
            if missing := [arg for arg in given if type(arg) is not Field and arg not in values]:
                pending += reversed(missing)
            else:
                args = [self._known(arg) for arg in given]
                values[node] = _built(node, args) if isinstance(node, Structure) else await self._call(node, args)
        return self._known(root)

    async def storable(self, future: Future[Any]) -> Any:
        return Intake(unknowns=True).value(await self.value(future))

    async def fields(self, template: Values, holes: Sequence[Future[Any]], names: Iterable[str]) -> Values:
        """A resource's inputs, or a provider's config, ready to be stored. Raises `FieldError`.

        `holes` are the Futures in `template`, and `names` the fields that hold them.
        """
        await self.work_out(template, holes)
        return self.filled(template, holes, names)

    async def work_out(self, template: Values, holes: Sequence[Future[Any]]) -> None:
        """The half of `fields` that may wait. It has nothing to do where all `holes` are plain fields."""
        for future in holes:
            if type(future) is not Field:
                try:
                    await self.unkept(future)
                except EvaluationError as error:
                    raise _located(error, future, template) from None

    def filled(self, template: Values, holes: Sequence[Future[Any]], names: Iterable[str]) -> Values:
        """The other half."""
        self._unchecked = 0
        values: Values = self._filled(template, names)
        self.was_simple = is_simple = self._unchecked < _SMALL
        if is_simple:
            return values
        try:
            for future in holes:
                self._known(future)
            return without_none(Intake(unknowns=True).fields(values))
        except EvaluationError as error:
            raise _located(error, future, template) from None
        except BadValue as error:
            raise FieldError("", error) from None

    def _known(self, future: Future[Any]) -> Any:
        if type(future) is not Field:
            return self._values[future]
        value = self.attributes[future.owner].get(future.name, UNKNOWN if future.owner in self.open_ended else None)
        if has_withheld(value):
            raise _refused(f"{future._describe()} held an ephemeral value, so it was not recorded and cannot be read.")
        return value

    def _filled(self, template: Any, keys: Iterable[Any]) -> Any:
        """A copy of a list or a mapping, with the values of the Futures under `keys` in their places."""
        copy = template.copy()
        for key in keys:
            item = template[key]
            if type(item) is Field:
                copy[key] = value = self.attributes[owner := item.owner].get(item.name, UNKNOWN)
                if value is UNKNOWN:
                    if owner in self.open_ended:
                        continue
                    copy[key] = value = self.attributes[owner].get(item.name)
            elif type(item) is list:
                copy[key] = value = self._filled(item, _INDEXES[size] if (size := len(item)) < _FEW else range(size))
                if self.is_planning and value.count(UNKNOWN) == size:
                    copy[key] = self._unknown_lists.setdefault(size, value)
                continue
            elif type(item) is dict:
                copy[key] = self._filled(item, item)
                continue
            elif isinstance(item, Pending):
                copy[key] = value = self._values.get(cast("Future[Any]", item))
            else:
                continue
            # Short ASCII text, such as an id, is always valid. If nothing else is put in, `filled` skips `Intake`.
            if type(value) is str and value.isascii():
                self._unchecked += len(value)
            elif value is not UNKNOWN:
                self._unchecked = _SMALL
        return copy

    async def _call(self, node: Future[Any], args: list[Any]) -> Any:
        if type(node) is EphemeralField:
            return await self._ephemeral(node, args)
        if isinstance(node, Computed) and not self._pure_only:
            try:
                return await node._compute(args, self)
            except DeclarationError as error:
                raise EvaluationError(str(error), error) from None
        if self._pure_only and not (isinstance(node, Call) and node.is_pure):
            return Secret(UNKNOWN) if has_secret(args) else UNKNOWN
        function = self._function(node)
        if has_unknown(args):
            return Secret(UNKNOWN) if has_secret(args) else UNKNOWN
        calls = self.operation.calls if node._ephemerals and self.operation else self.memory.calls
        key = _key(node, args) if type(node) is FunctionCall else node
        while (outcome := calls.get(key)) and outcome.running:
            await outcome.running.wait()
        if outcome is None or not identical(outcome.args, args):
            calls[key] = outcome = _Outcome(args)
            try:
                await self._run(node, function, outcome)
            except BaseException:
                del calls[key]
                raise
        if outcome.error:
            raise EvaluationError(outcome.error.problem, outcome.error.cause)
        return outcome.value

    async def _ephemeral(self, node: EphemeralField, args: list[Any]) -> Any:
        if self._pure_only:
            return Secret(UNKNOWN)
        if self.operation is None:
            raise _refused(f"reads the ephemeral {node.owner!r}, which this operation does not open.")
        try:
            outputs = None if has_unknown(args) else await self.operation.open(node, args[0], self)
        except ReactiformError as error:
            raise EvaluationError(str(error), error) from None
        value = UNKNOWN if outputs is None else unwrapped(outputs.get(node.name))
        return None if value is None else Secret(value)

    def _function(self, node: Future[Any]) -> Callable[..., Any]:
        if isinstance(node, Call):
            return node.function
        if isinstance(node, StackOutput):
            return lambda: self.memory.stack_output(node)
        assert isinstance(node, FunctionCall)
        try:
            return (self.operation or self.memory).function(node)
        except ReactiformError as error:
            raise _failure(node, error, False) from None

    async def _run(self, node: Future[Any], function: Callable[..., Any], outcome: _Outcome) -> None:
        secrets: list[Any] = []
        reset = inside_run.set(inside_run.get() or self)
        try:
            value = function(*reveal(outcome.args, secrets))
            if not isinstance(value, Future) and inspect.isawaitable(value):
                outcome.running = asyncio.Event()
                value = await value
            outcome.error = _refusal(node, value)
            if not outcome.error:
                outcome.value = Secret(value) if secrets and value is not None else value
        except Exception as error:
            outcome.error = _failure(node, error, bool(secrets))
        except BaseException as error:
            task = asyncio.current_task()
            if not isinstance(error, asyncio.CancelledError) or task is None or task.cancelling():
                raise
            outcome.error = EvaluationError(f"{node._describe()} awaited something that was cancelled.", None)
        finally:
            inside_run.reset(reset)
            if outcome.running:
                outcome.running.set()
                outcome.running = None


def _key(node: FunctionCall, args: list[Any]) -> Hashable:
    """Calls that were declared apart are one, if their arguments are the same."""
    return getattr(node.provider, "name", node.provider), node.name, fingerprint(args), has_secret(args)


def _located(error: EvaluationError, future: Future[Any], template: Values) -> FieldError:
    return FieldError(format_path(next(path for path, hole in holes_in(template) if hole is future)), error)


def _refused(problem: str) -> EvaluationError:
    return EvaluationError(problem, DeclarationError(problem))


def _built(node: Structure, args: list[Any]) -> Any:
    try:
        value = node._build(args)
        # Only a structure that puts values together can make one larger than any that was checked.
        failure = _refusal(node, value) if args and type(node) not in (Item, Mapped, Passed) else None
    except Exception as error:
        failure = _failure(node, error, has_secret(args))
    if failure is None:
        return value
    # Raised out here, so that the original is not even its context.
    raise failure


def _refusal(node: Future[Any], value: object) -> EvaluationError | None:
    if type(value) is str:
        return None
    if isinstance(value, Future):
        problem = (
            f"{node._describe()} returned a Future, whose dependencies a plan cannot see. "
            "Pass every Future in as an argument: resolve(function, a, b)."
        )
    else:
        try:
            check_shape(value)
        except BadValue as error:
            problem = f"the result of {node._describe()} {error.problem}"
        else:
            if not isinstance(node, Call) or not has_unknown(value):
                return None
            problem = f"{node._describe()} returned UNKNOWN, which only a plan can stand for a value."
    return _refused(problem)


def _failure(node: Future[Any], error: Exception, saw_secret: bool) -> EvaluationError:
    problem = f"{node._describe()} raised {type(error).__name__}"
    if saw_secret:
        problem += f"{place_of(error)}. Its text is withheld, because it was given a secret."
        return EvaluationError(problem, None)
    if type(node) is FunctionCall and isinstance(error, DeclarationError | NotDeployedError):
        error = type(error)(f"{node._describe()}: {error}")  # `about` shows the text of these alone.
    return EvaluationError(f"{problem}: {printable_lines(str(error))}", error)
