"""One call to a provider: its timeout, its retries, and what its errors and results become."""

from __future__ import annotations

import asyncio
import contextlib
import math
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

import anyio

from reactiform.contracts.provider import Request, Result
from reactiform.dispatch.dispatcher import NotAttempted
from reactiform.dispatch.progress import Progress
from reactiform.dispatch.results import ResultChecks
from reactiform.dispatch.screening import Screen
from reactiform.dispatch.turns import Turns, calling
from reactiform.dsl.graph import Graph
from reactiform.secrecy.exceptions import safe_cause, type_and_place
from reactiform.secrecy.marking import Answer, marked
from reactiform.secrecy.masking import Secrets, secrets_in
from reactiform.state.records import Record
from reactiform.system.backoff import delay
from reactiform.system.ids import many_ids
from reactiform.system.limits import Slot
from reactiform.values import urns
from reactiform.values.errors import (
    Call,
    DeclarationError,
    DeferredError,
    OutcomeUnknownError,
    ResourceAlreadyExists,
    ResourceError,
    ResourceNotFound,
    RetryableError,
)
from reactiform.values.intake import BadValue, Intake
from reactiform.values.marks import Values
from reactiform.values.text import printable_lines
from reactiform.values.wording import spelled

T = TypeVar("T")
RequestT = TypeVar("RequestT", bound=Request)

MAX_ATTEMPTS = 8
_FIRST_DELAY = 0.2
_LONGEST_DELAY = 20.0

# HTTP clients and SDKs have their own classes for these, which derive from no built-in one.
_LOST = re.compile("Timeout|Disconnected|ConnectionClosed|ConnectionLost|RemoteProtocolError")


class BadResult(ResourceError):
    """The call succeeded, but not all of its result can be stored. `answer` is the part that can."""

    def __init__(self, message: str, answer: Answer, operation: Call, record: Record) -> None:
        super().__init__(message, urn=record.urn, type=record.type, operation=operation)
        self.answer = answer


class Calls:
    """What the calls of one run share."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.secrets = Secrets()
        """All that the run has met, since a provider may quote one resource's secret in another's error."""
        self.screen = Screen(self.secrets, self.warn)
        self.ids = many_ids()
        self.stopping = asyncio.Event()
        self.warnings: dict[str, None] = {}
        self._graph: Graph
        self.results = ResultChecks(self._name_mistake)

    def take_in(self, graph: Graph) -> None:
        self._graph = self.results.graph = graph
        self.screen.take_in(graph)

    def masked(self, text: str) -> str:
        return printable_lines(self.secrets.mask(text))

    def warn(self, subject: str, urn: str | None, warnings: object) -> None:
        """Whatever a provider gave as `warnings` is shown. To refuse it would lose the result that it came with."""
        for warning in _texts(warnings):
            if (line := f"{subject}: {self.masked(warning)}") not in self.warnings:
                self.warnings[line] = None
                self.progress.warn(line, urn)

    def _name_mistake(self, subject: str, urn: str, mistake: str) -> None:
        self.warn(subject, urn, mistake)
        self.progress.warn_if_unheard(f"{subject}: {self.masked(mistake)}")

    async def make(
        self,
        operation: Call,
        method: Callable[[RequestT], Awaitable[T]],
        build: Callable[[list[Any]], RequestT],
        record: Record,
        may_retry: Callable[[], bool] | None,
        turns: Turns | None,
    ) -> T:
        """A failure is a `ResourceError`, safe to show.

        `build` gives each attempt a request with plain copies of its values, and adds their secrets to a list.
        """
        # This frame is in the traceback of each failure, so no variable of it may show a secret.
        known = len(self.secrets.values)
        request = build(self.secrets.values)
        saw_secret, attempt, limit = len(self.secrets.values) > known, 0, record.options.timeout
        deadline = None if limit is None else anyio.current_time() + limit
        last: RetryableError | None = None
        try:
            while True:
                try:
                    if turns is None:
                        return await (method(request) if deadline is None else _until(deadline, limit, method(request)))
                    began = anyio.current_time()
                    with calling(await _slots(turns, last)):
                        deadline = deadline and deadline + anyio.current_time() - began
                        return await _until(deadline, limit, method(request))
                except RetryableError as error:
                    if error is last and self.stopping.is_set():
                        raise
                    last = error
                    is_wanted = (attempt := attempt + 1) < MAX_ATTEMPTS and (may_retry is None or may_retry())
                    if not (
                        is_wanted
                        and await _until(deadline, limit, self._back_off(operation, request.urn, attempt, error))
                    ):
                        raise
                request = build([])
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            failure = self._failure(OutcomeUnknownError("the provider cancelled itself"), operation, request, False)
        except Exception as error:
            failure = self._failure(error, operation, request, saw_secret)
        finally:
            last = None
        # Raised out here, so that the original is not even its context.
        raise failure

    async def _back_off(self, operation: Call, urn: str, attempt: int, error: RetryableError) -> bool:
        """Wait before the next attempt. False if the run is stopping."""
        if error.after is None:
            seconds = delay(attempt, first=_FIRST_DELAY, longest=_LONGEST_DELAY)
        else:
            seconds = error.after + delay(1, first=error.after / 5, longest=math.inf)
        message = f"Attempt {attempt} failed, and the next is in {seconds:.1f} s: {self.masked(str(error))}"
        self.progress.emit("step_retrying", urn, operation, message)
        with anyio.move_on_after(seconds):
            await self.stopping.wait()
        return not self.stopping.is_set()

    def _failure(self, error: Exception, operation: Call, request: Request, saw_secret: bool) -> ResourceError:
        kind, advice = _classify(error, operation)
        index = self._graph.by_urn.get(request.urn)
        if index is not None and not isinstance(origin := self._graph.nodes[index].declaration._origin, tuple):
            advice += self.secrets.mask(f"\n{origin.error('it is declared here')}")
        cause = safe_cause(error, self.secrets, saw_secret)
        text = _text_of(error) + ("" if cause is error else type_and_place(error))
        failure = kind(f"{urns.label(request.urn)}: {operation} failed: {self.masked(text)}{advice}")
        failure.urn, failure.type, failure.operation, failure.__cause__ = request.urn, request.type, operation, cause
        return failure

    def answer(self, result: object, operation: Call, record: Record, prior: Record | None = None) -> Answer:
        """The result of a call about `record`, copied and screened for secrets. Raises `BadResult`."""
        if not (isinstance(result, Result) and (type(result.outputs) is dict or isinstance(result.outputs, Mapping))):
            got = type(result.outputs if isinstance(result, Result) else result).__name__
            problem = f"{urns.label(record.urn)}: {operation} gave a {got} in place of a mapping of attributes."
            raise BadResult(problem, Answer({}), operation, record)
        intake, mistake = Intake(), None
        try:
            outputs, private = intake.fields(result.outputs), result.private
            answer = Answer(outputs, private if private is True or private is None else intake.value(private))
        except BadValue as error:
            answer, mistake = Answer(storable(result.outputs), storable({"": result.private}).get("")), error
        may_echo = self.secrets.values or self.screen.unsettled
        if may_echo or mistake or intake.met_secret or record.secret or record.write_only:
            answer = self.screen.screened(answer, record)
        if result.warnings:
            self.secrets.values += secrets_in(marked(answer.outputs, {}, {}, (), prior))
            self.warn(urns.label(record.urn), record.urn, result.warnings)
        if mistake:
            problem = mistake.explain(f"{urns.label(record.urn)}: the result of its {operation}", "attribute")
            raise BadResult(self.masked(problem), answer, operation, record)
        return answer


async def _slots(turns: Turns, last: RetryableError | None) -> list[Slot]:
    """A retry waits no longer than the run goes on, and then fails as its last attempt did."""
    with contextlib.suppress(NotAttempted):
        return await turns.wait(unless_stopping=last is not None)
    raise cast("RetryableError", last)


async def _until(deadline: float | None, limit: float | None, call: Awaitable[T]) -> T:
    notes: Iterable[str] = ()
    with anyio.CancelScope(deadline=deadline or math.inf):
        try:
            return await call
        except asyncio.CancelledError as cancellation:
            notes = getattr(cancellation, "__notes__", ())
            raise
    raise TimeoutError("\n".join([f"it did not finish within its timeout of {limit:g} s", *notes]))


def storable(values: Mapping[str, object], *, unknowns: bool = False) -> Values:
    kept: Values = {}
    for name, value in values.items():
        with contextlib.suppress(BadValue):
            kept |= Intake(unknowns=unknowns).fields({name: value})
    return kept


def _texts(warnings: object) -> Iterator[str]:
    try:
        if isinstance(warnings, Iterable) and not isinstance(warnings, str | bytes | bytearray | Mapping):
            yield from map(str, warnings)
        else:
            yield str(warnings)
    except Exception as error:
        yield f"a warning cannot be shown: it raised {type(error).__name__}."


def _classify(error: Exception, operation: str) -> tuple[type[ResourceError], str]:
    """The error that users get, and advice to end its message with."""
    if _leaves_outcome_open(error):
        is_change = operation in ("create", "update", "delete")
        return OutcomeUnknownError, "\nIt is not known whether this took effect." if is_change else ""
    if isinstance(error, ResourceAlreadyExists):
        adopt, move = spelled("Options(import_id=...)"), spelled("Options(moved_from=...)")
        advice = f"To manage the existing object, give {adopt}; after a rename, {move}."
        return ResourceAlreadyExists, f"\n{advice}"
    if isinstance(error, DeclarationError) and isinstance(error.__cause__, RetryableError):
        return RetryableError, ""  # Its `after` was refused. An idempotent create may still have made its object.
    kinds = ResourceNotFound, RetryableError, DeferredError
    return next((kind for kind in kinds if isinstance(error, kind)), ResourceError), ""


def _leaves_outcome_open(error: BaseException) -> bool:
    chain = [error]
    for link in chain:  # This also reaches what it adds.
        if isinstance(link, OutcomeUnknownError):
            return True
        # A provider that raises one of our errors has judged the cause. A refused connection was never made.
        if isinstance(link, ResourceError | ConnectionRefusedError):
            continue
        if isinstance(link, ConnectionError | EOFError) or any(_LOST.search(it.__name__) for it in type(link).__mro__):
            return True
        inner = link.exceptions if isinstance(link, BaseExceptionGroup) else (link.__cause__,)
        chain += [it for it in inner if it is not None and not any(it is seen for seen in chain)]
    return False


def _text_of(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(_text_of, error.exceptions))
    name = "" if isinstance(error, ResourceError) and str(error) else type(error).__name__
    return ": ".join(filter(None, (name, str(error))))
