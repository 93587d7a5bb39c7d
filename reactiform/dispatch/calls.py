"""One call to a provider: its timeout, its retries, and what its errors and results become."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import itertools
import random
import traceback
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import anyio

from reactiform.contracts.provider import Planned, Request, Result
from reactiform.dispatch.failures import classify, text_of
from reactiform.dispatch.progress import Progress
from reactiform.plan.attributes import Answer, marked, with_secret_fields
from reactiform.plan.withheld import Withheld
from reactiform.secrecy.masking import Scrubber, secrets_in
from reactiform.state.ledger import Ledger
from reactiform.state.records import Record
from reactiform.values import urns
from reactiform.values.errors import (
    Call,
    OutcomeUnknownError,
    ResourceError,
    RetryableError,
)
from reactiform.values.intake import BadValue, Intake
from reactiform.values.marks import Values, reveal
from reactiform.values.text import printable_lines

T = TypeVar("T")
RequestT = TypeVar("RequestT", bound=Request)

MAX_ATTEMPTS = 8
_FIRST_DELAY = 0.2
_LONGEST_DELAY = 20.0

_UNLIMITED = contextlib.nullcontext()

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
        self.withheld: dict[str, Withheld] = {}
        """By URN, the write-only inputs, which even a call that is not sent them may give back."""
        self._has_searched = False
        self._scrubber = Scrubber()
        self._scrubbing = 0
        self.stopping = asyncio.Event()
        self.warnings: list[str] = []

    def plain(self, value: T) -> T:
        """A copy for a provider."""
        copy: T = reveal(value, self.secrets)
        return copy

    def withhold(self, urn: str, withheld: Withheld) -> None:
        self.withheld[urn] = withheld
        self.secrets += secrets_in(withheld.parts())

    @functools.cached_property
    def unsettled(self) -> dict[str, Record]:
        """By instance, what an earlier run's update without a result was to make of an object."""
        intents = (*self.ledger.failed.values(), *self.ledger.intents.values()) if self.ledger else ()
        return {intent.record.instance: intent.record for intent in intents if intent.operation == "update"}

    def masked(self, text: str) -> str:
        return printable_lines(self._scrubbed(text))

    def _scrubbed(self, text: str) -> str:
        if self.ledger and not self._has_searched:
            records, self._has_searched = (*self.ledger.objects.values(), *self.unsettled.values()), True
            self.secrets += secrets_in([(record.inputs, record.outputs, record.provider.config) for record in records])
        self._scrubber.add(self.secrets[self._scrubbing :])
        self._scrubbing = len(self.secrets)
        return self._scrubber.scrub(text) if self.secrets else text

    def warn(self, subject: str, urn: str | None, warnings: object) -> None:
        """Whatever a provider gave as `warnings` is shown. To refuse it would lose the result that it came with."""
        for warning in _texts(warnings):
            self.warnings.append(f"{subject}: {self.masked(warning)}")
            self.progress.warn(self.warnings[-1], urn)

    def warn_of(self, result: Result | Planned, urn: str, secret: Sequence[str], prior: Record | None) -> None:
        """A warning may quote a secret that is new in its result. See `marked` for `secret` and `prior`."""
        outputs = _storable(result.outputs, unknowns=True) if isinstance(result.outputs, Mapping) else {}
        self.secrets += secrets_in(marked(outputs, {}, {}, secret, prior), _storable({"": result.private}))
        self.warn(urns.label(urn), urn, result.warnings)

    async def make(
        self,
        operation: Call,
        method: Callable[[RequestT], Awaitable[T]],
        build: Callable[[], RequestT],
        limit: float | None,
        may_retry: Callable[[], bool] = lambda: True,
    ) -> T:
        """Call `method`, with a fresh request for each attempt. A failure is a `ResourceError`, safe to show."""
        known = len(self.secrets)
        request = build()
        saw_secret = len(self.secrets) > known
        notes: Iterable[str] = ()
        try:
            with _UNLIMITED if limit is None else anyio.move_on_after(limit):
                for attempt in itertools.count(1):
                    try:
                        return await method(request)
                    except asyncio.CancelledError as cancellation:
                        notes = getattr(cancellation, "__notes__", ())
                        raise
                    except RetryableError as error:
                        is_wanted = attempt < MAX_ATTEMPTS and may_retry()
                        if not (is_wanted and await self._back_off(operation, request.urn, attempt, error)):
                            raise
                    request = build()
            raise TimeoutError("\n".join([f"it did not finish within its timeout of {limit:g} s", *notes]))
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            failure = self._failure(OutcomeUnknownError("the provider cancelled itself"), operation, request, False)
        except Exception as error:
            failure = self._failure(error, operation, request, saw_secret)
        # Raised out here, so that the original is not even its context.
        raise failure

    async def _back_off(self, operation: Call, urn: str, attempt: int, error: RetryableError) -> bool:
        """Wait before the next attempt. False if the run is stopping."""
        ceiling = min(_LONGEST_DELAY, _FIRST_DELAY * 2 ** (attempt - 1))
        delay = _jitter.uniform(ceiling / 2, ceiling) if error.after is None else error.after * _jitter.uniform(1, 1.2)
        message = f"Attempt {attempt} failed, and the next is in {delay:.1f} s: {self.masked(str(error))}"
        self.progress.emit("step_retrying", urn, operation, message)
        with anyio.move_on_after(delay):
            await self.stopping.wait()
        return not self.stopping.is_set()

    def _failure(self, error: Exception, operation: Call, request: Request, saw_secret: bool) -> ResourceError:
        kind, advice = classify(error, operation)
        failure = kind(f"{urns.label(request.urn)}: {operation} failed: {self.masked(text_of(error))}{advice}")
        failure.urn, failure.type, failure.operation = request.urn, request.type, operation
        whole = "".join(traceback.format_exception(error)) if self.secrets and not saw_secret else ""
        if not saw_secret and self._scrubbed(whole) == whole:
            failure.__cause__ = error
        return failure

    def answer(self, result: object, operation: Call, record: Record, prior: Record | None) -> Answer:
        """The result of a call about `record`, copied. Raises `BadResult`."""
        urn, type = record.urn, record.type
        if not isinstance(result, Result) or not (
            result.outputs.__class__ is dict or isinstance(result.outputs, Mapping)
        ):
            got = (result.outputs if isinstance(result, Result) else result).__class__.__name__
            problem = f"{urns.label(urn)}: {operation} gave a {got} in place of a mapping of attributes."
            raise bad_result(problem, Answer({}), operation, urn, type)
        if result.warnings:
            self.warn_of(result, urn, record.secret, prior)
        intake = Intake()
        try:
            answer = Answer(intake.fields(result.outputs), intake.value(result.private))
        except BadValue as error:
            problem = self.masked(error.explain(f"{urns.label(urn)}: the result of its {operation}", "attribute"))
        else:
            if record.secret:
                answer = Answer(with_secret_fields(answer.outputs, record.secret), answer.private)
            if intake.met_secret or record.secret:
                self.secrets += secrets_in(answer.outputs, answer.private)
            return answer
        outputs = with_secret_fields(_storable(result.outputs), record.secret)
        answer = Answer(outputs, _storable({"": result.private}).get(""))
        self.secrets += secrets_in(answer.outputs, answer.private)
        raise bad_result(problem, answer, operation, urn, type)


def bad_result(message: str, answer: Answer, operation: Call, urn: str, type: str) -> BadResult:
    error = BadResult(message, urn=urn, type=type, operation=operation)
    error.answer = answer
    return error


def _storable(values: Mapping[str, object], *, unknowns: bool = False) -> Values:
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
