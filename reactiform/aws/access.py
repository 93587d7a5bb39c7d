"""`Aws`: calls to any service, with one set of credentials and one pool of connections for each service."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar, final
from urllib.parse import urlsplit

from reactiform.aws.failures import AwsError, explain
from reactiform.aws.thread import on_sdk_thread
from reactiform.system import backoff
from reactiform.values.errors import DeclarationError
from reactiform.values.text import kind_of

T = TypeVar("T")
Reply = dict[str, Any]

ATTEMPTS = 8
FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 3.2
_LINGER = 2.0
"""Seconds that unused connections stay open if nobody closes them."""


async def pause(attempt: int) -> None:
    """Wait after the failure of `attempt`, which counts from 1."""
    await asyncio.sleep(backoff.delay(attempt, first=FIRST_PAUSE, longest=_LONGEST_PAUSE))


@final
class Aws:
    """Constructing one does no I/O, and any thread or event loop may use it. Calls fail with `AwsError`.

    Without `session`, an `aioboto3.Session`, the standard chain gives the credentials. It is read at the first call,
    and again after they were refused. `timeout` is how long a connection may be silent.
    """

    def __init__(
        self,
        session: Any = None,
        endpoint_url: str | None = None,
        *,
        region: str | None = None,
        profile: str | None = None,
        timeout: float = 60,
    ) -> None:
        if session is not None and not any(
            kind.__module__ == "aioboto3.session" and kind.__name__ == "Session" for kind in type(session).__mro__
        ):
            library = type(session).__module__.partition(".")[0]
            raise DeclarationError(f"session= must be an aioboto3.Session, but got {kind_of(session)} of {library}.")
        self.endpoint_url = None if endpoint_url is None else _checked_url(endpoint_url, "endpoint_url=")
        self._given = session
        self._region = region
        self._profile = profile
        self._timeout = timeout
        self._loop: asyncio.AbstractEventLoop | None = None
        self._connected: set[Any] = set()
        self._inherited: list[Any] = []

    def located(self, service: str, name: str) -> str:
        """`name` and its endpoint, so that an emulator's bucket is not taken for the real one. This does no I/O."""
        endpoint = self.endpoint_url or _endpoint_in_environment(service)
        return f"{name} at {endpoint}" if endpoint else name

    async def call(self, service: str, operation: str, /, **parameters: Any) -> Reply:
        """For what is safe to repeat: transient failures are retried. A streamed `Body` comes back as bytes."""
        return await self._repeating(lambda: self.call_once(service, operation, **parameters))

    async def call_once(self, service: str, operation: str, /, **parameters: Any) -> Reply:
        """No retries, except that aiohttp sends a GET, PUT or DELETE again if a reused connection turns out closed."""

        async def work(client: Any) -> Reply:
            reply: Reply = await getattr(client, operation)(**parameters)
            if hasattr(body := reply.get("Body"), "read"):
                async with reply["Body"]:
                    reply["Body"] = await body.read()  # type: ignore[union-attr]
            return reply

        return await self._with_client(service, operation, work)

    async def pages(self, service: str, operation: str, /, **parameters: Any) -> list[Reply]:
        """Every page of a listing. After a transient failure it starts again."""

        async def work(client: Any) -> list[Reply]:
            return [page async for page in client.get_paginator(operation).paginate(**parameters)]

        return await self._repeating(lambda: self._with_client(service, operation, work))

    async def meta(self, service: str) -> Any:
        """The client's `meta`, with the `region_name`, `partition` and `endpoint_url` that were settled on."""

        async def work(client: Any) -> Any:
            return client.meta

        return await self._with_client(service, "", work)

    async def close(self) -> None:
        """Close the connections, unless they are in use: then that happens soon after. A later call opens new ones."""
        if self._loop is not None:
            await self._close()

    @contextlib.asynccontextmanager
    async def in_use(self) -> AsyncIterator[None]:
        """Keep the connections open. Only for code on the SDK's thread."""
        if self._loop is not (loop := asyncio.get_running_loop()):
            # The first use, or the first after a fork. Were the parent's connections collected here, they would be
            # taken out of the selector that both processes share, and the parent would hear no more replies on them.
            self._inherited += self._connected
            self._loop, self._session, self._connected = loop, self._given, set()
            self._clients: dict[str, Any] = {}
            self._changing = asyncio.Lock()
            self._users = 0
            self._timer: asyncio.TimerHandle | None = None
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self._timer:
                self._timer.cancel()
            self._timer = loop.call_later(_LINGER, self._close_unasked)

    def _close_unasked(self) -> None:
        self._closing = asyncio.create_task(self._close())

    @on_sdk_thread
    async def _close(self) -> None:
        async def close() -> None:
            async with self._changing:
                while self._connected and not self._users:
                    await self._connected.pop().close()

        if self._loop is asyncio.get_running_loop():
            await asyncio.shield(close())

    @on_sdk_thread
    async def _repeating(self, call: Callable[[], Awaitable[T]]) -> T:
        for attempt in range(1, ATTEMPTS):
            try:
                return await call()
            except AwsError as error:
                if not error.is_transient:
                    raise
            await pause(attempt)
        return await call()

    @on_sdk_thread
    async def _with_client(self, service: str, operation: str, work: Callable[[Any], Awaitable[T]]) -> T:
        async with self.in_use():
            client = None
            try:
                async with self._changing:
                    client = self._clients.get(service) or await self._connect(service)
                    self._connected.add(client)
                return await work(client)
            except Exception as error:
                if (failure := explain(error, service, operation, client and client.meta.region_name)) is None:
                    raise
                if failure.kind in ("setup", "credentials", "expired", "denied", "region"):
                    # Read the credentials and region again at the next call, so that the user's fix takes effect.
                    self._session, self._clients = self._given, {}
                raise failure from error

    async def _connect(self, service: str) -> Any:
        from aiobotocore.config import AioConfig
        from botocore.handlers import add_expect_header

        self._session = self._session or _new_session(self._profile)
        config = AioConfig(
            # Only the caller knows whether a request may be repeated.
            retries={"mode": "standard", "total_max_attempts": 1},
            connect_timeout=min(self._timeout, 10),
            read_timeout=self._timeout,
            max_pool_connections=64,
            user_agent="reactiform",  # The SDK would put its own together twice for each request.
        )
        # Otherwise every new pool reads all the certificate authorities, even where there is no TLS.
        verify = False if (self.endpoint_url or "").startswith("http:") else None
        making = self._session.client(
            service, region_name=self._region, endpoint_url=self.endpoint_url, verify=verify, config=config
        )
        self._clients[service] = client = await making.__aenter__()
        # "Expect: 100-continue" would cost each write a round trip.
        client.meta.events.unregister("before-call.s3", add_expect_header)
        client.meta.events.register_first("needs-retry.s3.HeadBucket", _redirect_only_to_a_region)
        return client


def _redirect_only_to_a_region(response: Any, request_dict: dict[str, Any], **_: Any) -> None:
    """The SDK asks HeadBucket where a redirect leads, and if that is redirected too it asks again, for ever."""
    if response and "x-amz-bucket-region" not in response[0].headers:
        request_dict["context"].setdefault("s3_redirect", {})["redirected"] = True


def _new_session(profile: str | None) -> Any:
    import aioboto3
    import aiobotocore.session

    core = aiobotocore.session.get_session()
    session = aioboto3.Session(botocore_session=core, profile_name=profile)
    core.register_component("data_loader", _loader())
    return session


@functools.cache
def _loader() -> Any:
    """Shared, because each would parse and keep megabytes of service models."""
    from botocore.loaders import create_loader

    return create_loader()


def _endpoint_in_environment(service: str) -> str | None:
    if os.environ.get("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "").lower() != "true":
        for variable in f"AWS_ENDPOINT_URL_{service.upper()}", "AWS_ENDPOINT_URL":
            if url := os.environ.get(variable):
                return _checked_url(url, variable)
    return None


def _checked_url(url: object, setting: str) -> str:
    with contextlib.suppress(ValueError):
        if isinstance(url, str) and url.isprintable() and " " not in url:
            parts = urlsplit(url)
            is_plain = parts.hostname and parts.port != 0 and not ("@" in parts.netloc or parts.query or parts.fragment)
            if parts.scheme in ("http", "https") and is_plain:
                return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"
    # Not quoted, as it may hold a password.
    raise DeclarationError(f'{setting} must be an address such as "https://host:9000", with no user or query.')
