"""One call to a provider: its timeout, its retries, and what its errors and results become."""

from __future__ import annotations

import asyncio
import random
import traceback
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

import anyio

from reactiform import urns
from reactiform.contracts.provider import Request, Result
from reactiform.dispatch.progress import Progress
from reactiform.errors import (
    OutcomeUnknownError,
    ResourceAlreadyExists,
    ResourceError,
    ResourceNotFound,
    RetryableError,
)
from reactiform.plan.attributes import Answer
from reactiform.state.ledger import Ledger
from reactiform.text import printable_lines
from reactiform.values.intake import BadValue, Intake
from reactiform.values.marks import Values, reveal
from reactiform.values.secrecy import scrub, secrets_in

T = TypeVar("T")
RequestT = TypeVar("RequestT", bound=Request)

MAX_ATTEMPTS = 8
_FIRST_DELAY = 0.2
_LONGEST_DELAY = 20.0

_jitter = random.SystemRandom()


class BadResult(ResourceError):
    """The call succeeded, but not all of its result can be stored. `answer` is the part that can."""

    answer: Answer


class Calls:
    """What the calls of one run share."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.secrets: list[Any] = []
        """All that the run has met, since a provider may quote one resource's secret in another's error."""
        self.ledger: Ledger | None = None
        """Its secrets count too, but are looked for only when there is a message to mask."""
        self.stopping = asyncio.Event()
        self.warnings: list[str] = []

    def plain(self, value: T) -> T:
        """A copy for a provider."""
        copy: T = reveal(value, self.secrets)
        return copy

    def masked(self, text: str) -> str:
        return printable_lines(scrub(text, self._all_secrets()))

    def _all_secrets(self) -> list[Any]:
        if self.ledger:
            records, self.ledger = self.ledger.objects.values(), None
            self.secrets += secrets_in([(record.inputs, record.outputs, record.provider.config) for record in records])
        # Each call adds what it was given, and most of that is the same few objects.
        return list({id(secret): secret for secret in self.secrets}.values())

    def warn(self, urn: str, warnings: tuple[str, ...]) -> None:
        for warning in warnings:
            self.warnings.append(f"{urns.label(urn)}: {self.masked(warning)}")
            self.progress.warn(self.warnings[-1], urn)

    async def make(
        self,
        operation: str,
        method: Callable[[RequestT], Awaitable[T]],
        build: Callable[[], RequestT],
        limit: float | None,
    ) -> T:
        """Call `method`, with a fresh request for each attempt. A failure is a `ResourceError`, safe to show."""
        known = len(self.secrets)
        request = build()
        saw_secret = len(self.secrets) > known
        try:
            if limit is None:
                try:
                    return await method(request)
                except RetryableError as error:
                    first = error
                return await self._retry(operation, method, build, first)
            with anyio.move_on_after(limit):
                try:
                    return await method(request)
                except RetryableError as error:
                    first = error
                return await self._retry(operation, method, build, first)
            raise TimeoutError(f"it did not finish within its timeout of {limit:g} s")
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            failure = self.failure(OutcomeUnknownError("the provider cancelled itself"), operation, request, False)
        except Exception as error:
            failure = self.failure(error, operation, request, saw_secret)
        # Raised out here, so that the original is not even its context.
        raise failure

    async def _retry(
        self,
        operation: str,
        method: Callable[[RequestT], Awaitable[T]],
        build: Callable[[], RequestT],
        last: RetryableError,
    ) -> T:
        for attempt in range(1, MAX_ATTEMPTS):
            request = build()
            ceiling = min(_LONGEST_DELAY, _FIRST_DELAY * 2 ** (attempt - 1))
            delay = (
                _jitter.uniform(ceiling / 2, ceiling) if last.after is None else last.after * _jitter.uniform(1, 1.2)
            )
            message = f"Attempt {attempt} failed, and the next is in {delay:.1f} s: {self.masked(str(last))}"
            self.progress.emit("step_retrying", request.urn, operation, message)
            with anyio.move_on_after(delay):
                await self.stopping.wait()
            if self.stopping.is_set():
                break
            try:
                return await method(request)
            except RetryableError as error:
                last = error
        raise last

    def failure(self, error: Exception, operation: str, request: Request, saw_secret: bool) -> ResourceError:
        kind, advice = _classify(error, operation)
        name = "" if isinstance(error, ResourceError) and str(error) else type(error).__name__
        text = ": ".join(filter(None, (name, _text_of(error))))
        failure = kind(f"{urns.label(request.urn)}: {operation} failed: {self.masked(text)}{advice}")
        failure.urn, failure.type, failure.operation = request.urn, request.type, operation
        whole = "".join(traceback.format_exception(error)) if self.secrets else ""
        if not saw_secret and scrub(whole, self._all_secrets()) == whole:
            failure.__cause__ = error
        return failure

    def answer(self, result: object, operation: str, urn: str, type: str) -> Answer:
        """The result, copied. Raises `BadResult`."""
        if not isinstance(result, Result) or not (
            result.outputs.__class__ is dict or isinstance(result.outputs, Mapping)
        ):
            got = (result.outputs if isinstance(result, Result) else result).__class__.__name__
            problem = f"{urns.label(urn)}: {operation} gave a {got} in place of a mapping of attributes."
            raise bad_result(problem, Answer({}), operation, urn, type)
        if result.warnings:
            self.warn(urn, result.warnings)
        intake = Intake()
        try:
            answer = Answer(intake.fields(result.outputs), intake.value(result.private))
        except BadValue as error:
            problem = self.masked(error.explain(f"{urns.label(urn)}: the result of its {operation}", "attribute"))
        else:
            if intake.met_secret:
                self.secrets += secrets_in(answer.outputs, answer.private)
            return answer
        outputs = {
            key: kept for name, value in result.outputs.items() for key, kept in _storable({name: value}).items()
        }
        answer = Answer(outputs, _storable({"": result.private}).get(""))
        self.secrets += secrets_in(answer.outputs, answer.private)
        raise bad_result(problem, answer, operation, urn, type)


def bad_result(message: str, answer: Answer, operation: str, urn: str, type: str) -> BadResult:
    error = BadResult(message, urn=urn, type=type, operation=operation)
    error.answer = answer
    return error


def _storable(values: Mapping[str, object]) -> Values:
    try:
        return Intake().fields(values)
    except BadValue:
        return {}


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [error]


def _text_of(error: Exception) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(f"{type(leaf).__name__}: {leaf}" for leaf in _leaves(error))
    return str(error)


def _classify(error: Exception, operation: str) -> tuple[type[ResourceError], str]:
    for leaf in _leaves(error):
        # A connection that was refused was never made, so nothing was lost on it.
        is_lost = isinstance(leaf, ConnectionError) and not isinstance(leaf, ConnectionRefusedError)
        if is_lost or isinstance(leaf, TimeoutError | OutcomeUnknownError):
            is_change = operation in ("create", "update", "delete")
            return OutcomeUnknownError, "\nIt is not known whether this took effect." if is_change else ""
    if isinstance(error, ResourceAlreadyExists):
        advice = (
            "\nTo manage the existing object, give Options(import_id=...); after a rename, Options(moved_from=...)."
        )
        return ResourceAlreadyExists, advice
    return next((kind for kind in (ResourceNotFound, RetryableError) if isinstance(error, kind)), ResourceError), ""
