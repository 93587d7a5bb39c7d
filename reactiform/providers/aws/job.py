"""`AwsJob`: the calls and the waits of one request from the engine."""

from __future__ import annotations

from asyncio import sleep
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

from reactiform.aws.access import Aws
from reactiform.aws.failures import AwsError
from reactiform.contracts.provider import CreateRequest, Request
from reactiform.providers.aws.account import Account
from reactiform.system import backoff

Reply = dict[str, Any]

PROPAGATION = 120
"""Seconds that a change may take to be seen everywhere in AWS."""
BRIEFLY = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.15, 7.5


class attempts:
    """Yields at once, and again after growing pauses that add up to `patience`. Each item is: is this the last?"""

    # Not a generator, which would cost a task to close each time that a loop over it is left early.
    def __init__(self, patience: float) -> None:
        self._left = patience
        self._made = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bool:
        if self._made:
            if self._left <= 0:
                raise StopAsyncIteration
            seconds = backoff.delay(self._made, first=_FIRST_PAUSE, longest=_LONGEST_PAUSE)
            await sleep(seconds)
            self._left -= seconds
        self._made += 1
        return self._left <= 0


class TransientRefusal(NamedTuple):
    """A refusal that goes away by itself: its code, a part of its message, and how many seconds it may last."""

    code: str
    said: str = ""
    patience: float = PROPAGATION


def present(**parameters: Any) -> dict[str, Any]:
    """The SDK takes no `None` for a parameter that is left out."""
    return {name: value for name, value in parameters.items() if value is not None}


class AwsJob:
    """`missing` are the codes with which `service` says that the object does not exist."""

    def __init__(
        self,
        account: Account,
        request: Request,
        service: str,
        missing: Collection[str],
        passing: Sequence[TransientRefusal],
    ) -> None:
        self.account = account
        self.request = request
        self.token = request.token
        self.private: Mapping[str, Any] = getattr(request, "private", None) or {}
        self.is_replay = isinstance(request, CreateRequest) and request.planned is None
        self.may_have_written = False
        self.is_recorded = False
        """Whether this job's create has told the engine of its object."""
        self.warnings: list[str] = []
        self._service = service
        self._missing = missing
        self._passing = passing

    async def checkpoint(self, attributes: Mapping[str, object], private: object) -> None:
        assert isinstance(self.request, CreateRequest)
        await self.request.checkpoint(attributes, private=private)
        self.is_recorded = True

    async def read(self, operation: str, /, *absent: str, **parameters: Any) -> Reply:
        """The codes in `absent` give an empty reply."""
        try:
            reply: Reply = await self.account.send(Aws.call, self._service, operation, present(**parameters))
        except AwsError as error:
            if error.code not in absent:
                raise
            return {}
        return reply

    async def items(self, operation: str, key: str, /, **parameters: Any) -> list[Any]:
        """What is under `key`, from all pages."""
        pages = await self.account.send(Aws.pages, self._service, operation, present(**parameters))
        return [item for page in pages for item in page.get(key, ())]

    async def write(self, operation: str, /, *harmless: str, **parameters: Any) -> Reply:
        """Repeated only while it surely had no effect. The codes in `harmless` give an empty reply."""
        waits: dict[float, attempts] = {}
        while True:
            try:
                reply: Reply = await self.account.send(Aws.call_once, self._service, operation, present(**parameters))
            except AwsError as error:
                self.may_have_written |= error.may_have_happened
                if error.code in harmless:
                    return {}
                if not (patience := self._patience(error)):
                    raise
                if patience not in waits:
                    await anext(waits.setdefault(patience, attempts(patience)))
                if await anext(waits[patience], None) is None:
                    raise
            else:
                self.may_have_written = True
                return reply

    def _patience(self, error: AwsError) -> float:
        if error.kind in ("throttled", "unreachable"):
            return BRIEFLY
        if self.is_recorded and error.code in self._missing:
            return PROPAGATION  # It was made a moment ago, and not every server knows.
        said = error.said.lower()
        return next((it.patience for it in self._passing if it.code == error.code and it.said in said), 0)
