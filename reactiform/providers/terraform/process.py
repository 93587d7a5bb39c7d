"""One plugin process, from its launch to its end, and the calls made to it.

A shell starts the plugin in a session of its own and leaves a watcher there. The watcher waits on a pipe that only the
host holds open. However the host ends, the kernel closes that pipe, and the watcher kills the whole process group.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
import signal
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio
from grpclib.config import Configuration
from grpclib.const import Cardinality, Status
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from h2.exceptions import H2Error

from reactiform.errors import OutcomeUnknownError, ResourceError
from reactiform.providers.terraform.channel import PluginChannel
from reactiform.providers.terraform.handshake import Handshake
from reactiform.providers.terraform.messages import Protocol, protocol
from reactiform.text import quoted

START_LIMIT = 60.0
PROBE_INTERVAL = 10.0
SILENCE_LIMIT = 60.0
_GRACE = 2.0
_LOG_SIZE = 8192

_LAUNCHER = """
exec 3<&0 </dev/null
(read -r _ <&3; command -p rm -rf "$2"; kill -s KILL 0) >/dev/null 2>&1 &
exec "$1" 3<&-
"""
_LOST = (OSError, StreamTerminatedError, ProtocolError, H2Error)

Salvage = Callable[[Any], Awaitable[None]]


class Unimplemented(ResourceError):
    """The plugin was built before the protocol had this method."""


class _Pipes(asyncio.SubprocessProtocol):
    """Drains the plugin's output, since a full pipe would stop it, and keeps the end."""

    def __init__(self) -> None:
        self.first_line = bytearray()
        self.spoke = asyncio.Event()
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self._log = bytearray()
        self._is_cut = False

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1 and not self.spoke.is_set():
            start, newline, data = data.partition(b"\n")
            self.first_line += start
            if newline or len(self.first_line) > _LOG_SIZE:
                self.spoke.set()
        self._log += data
        self._is_cut |= len(self._log) > _LOG_SIZE
        del self._log[:-_LOG_SIZE]

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()

    def log(self) -> str:
        text = self._log.decode(errors="replace")
        # The cut may run through a secret, whose remainder would not be recognised and masked.
        text = (text.partition("\n")[2] if self._is_cut else text).strip()
        return f" The end of its log:\n{text}" if text else " Its log is empty."


class Process:
    """Made by `start`. One task owns the process, so that it also ends when its event loop does."""

    protocol: Protocol
    _channel: PluginChannel

    def __init__(self, path: Path, name: str) -> None:
        self._label = f"the plugin {quoted(str(path))}"
        self._pipes = _Pipes()
        self._ready = asyncio.Event()
        self._ending = asyncio.Event()
        self._fate = ""
        """What became of it, as the end of a sentence."""
        self._busy = 0
        self._has_abandoned = False
        self._is_retired = False
        self._listening: set[asyncio.Task[Any]] = set()
        self._owner = asyncio.create_task(self._own(path, name), name=f"reactiform plugin {name}")

    @classmethod
    async def start(cls, path: Path, name: str) -> Process:
        process = cls(path, name)
        try:
            await process._ready.wait()
        except BaseException:
            await process.close()
            raise
        if not process.is_usable:
            await process.close()
            raise process._owner.exception() or ResourceError(process._obituary())
        return process

    @property
    def is_usable(self) -> bool:
        return not (self._ending.is_set() or self._pipes.exited.is_set())

    @property
    def is_over(self) -> bool:
        return self._owner.done()

    async def close(self) -> None:
        """From another event loop, this only asks for the end."""
        loop = self._owner.get_loop()
        if loop is asyncio.get_running_loop():
            self._ending.set()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([self._owner])
        else:
            with contextlib.suppress(RuntimeError):  # A loop that is closed has ended its tasks.
                loop.call_soon_threadsafe(self._ending.set)

    def retire(self) -> None:
        """End once the calls in flight have."""
        self._is_retired = True
        if not self._busy:
            self._ending.set()

    async def call(self, method: str, salvage: Salvage | None = None, **fields: Any) -> Any:
        """Raises `OutcomeUnknownError` if the plugin is lost meanwhile.

        If the call is cancelled, and the plugin still answers when it is asked to stop, `salvage` gets the answer.
        """
        exchange = self._send(method, fields)
        if salvage is None:
            return await self._outcome(method, exchange)
        self._listening.add(exchange)
        try:
            return await self._outcome(method, asyncio.shield(exchange))
        except asyncio.CancelledError:
            with anyio.CancelScope(shield=True):
                await asyncio.wait([exchange], timeout=_GRACE)
                if exchange.done() and not exchange.cancelled() and not exchange.exception():
                    await salvage(exchange.result())
            raise
        finally:
            self._listening.remove(exchange)
            exchange.cancel()

    async def _outcome(self, method: str, exchange: Awaitable[Any]) -> Any:
        self._busy += 1
        try:
            return await exchange
        except GRPCError as error:
            text = f"{self._label} answered with {error.status.name}: {error.message}"
            if error.status is Status.UNIMPLEMENTED:
                raise Unimplemented(text) from None
            raise (OutcomeUnknownError if method == "apply" else ResourceError)(text + self._pipes.log()) from None
        except _LOST as error:
            with anyio.move_on_after(_GRACE):
                await self._pipes.exited.wait()
            if self.is_usable:
                self._fate = f"lost its connection ({error})"
            await self.close()
            raise OutcomeUnknownError(self._obituary()) from None
        except asyncio.CancelledError as cancellation:
            self._has_abandoned = self._is_retired = True
            cancellation.add_note(f"It was waiting for {self._label}.{self._pipes.log()}")
            raise
        finally:
            self._busy -= 1
            # The protocol can only stop all of a plugin's work, so that waits for the calls that are still wanted.
            if self._is_retired and not self._busy:
                self._ending.set()

    def _send(self, method: str, fields: dict[str, Any]) -> asyncio.Task[Any]:
        # grpclib reports a lost stream by cancelling its task, and never takes that back. So the task is not ours.
        return asyncio.create_task(self._exchange(method, fields))

    async def _exchange(self, method: str, fields: dict[str, Any]) -> Any:
        path, request, response = self.protocol.methods[method]
        async with self._channel.request(path, Cardinality.UNARY_UNARY, request, response) as stream:
            await stream.send_message(request(**fields), end=True)
            return await stream.recv_message()

    def _obituary(self) -> str:
        return f"{self._label} {self._fate or 'was stopped'}.{self._pipes.log()}"

    async def _own(self, path: Path, name: str) -> None:
        try:
            async with contextlib.AsyncExitStack() as stack:
                handshake = await anyio.to_thread.run_sync(Handshake, name)
                stack.push_async_callback(
                    asyncio.to_thread, lambda: shutil.rmtree(handshake.folder, ignore_errors=True)
                )
                await self._launch(path, handshake, stack)
                await _first(
                    self._pipes.spoke.wait(), self._pipes.exited.wait(), self._ending.wait(), limit=START_LIMIT
                )
                if self._pipes.spoke.is_set():
                    await self._serve(handshake)
                elif self.is_usable:
                    self._fate = f"gave no handshake within {START_LIMIT:g} s. It may not be a provider plugin"
        except ValueError as error:
            self._fate = str(error)
        except _LOST as error:
            self._fate = f"could not be started or reached ({error})"
        finally:
            self._ending.set()
            self._ready.set()

    async def _launch(self, path: Path, handshake: Handshake, stack: contextlib.AsyncExitStack) -> None:
        watched, held = os.pipe()
        stack.callback(os.close, held)
        try:
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self._pipes,
                *("/bin/sh", "-c", _LAUNCHER, "reactiform", str(path), handshake.folder),
                stdin=watched,
                env=handshake.environment,
                start_new_session=True,
            )
        finally:
            os.close(watched)
        stack.push_async_callback(self._kill, transport)

    async def _kill(self, transport: asyncio.SubprocessTransport) -> None:
        if (status := transport.get_returncode()) is not None and not self._fate:
            self._fate = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
            if not self._ready.is_set():
                self._fate += " before its handshake. It may not be a provider plugin for this platform"
        # The watcher is still in the group, so its id cannot have gone to another process.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        try:
            await _first(self._pipes.drained.wait(), limit=_GRACE)
        finally:
            transport.close()

    async def _serve(self, handshake: Handshake) -> None:
        greeting = handshake.accept(self._pipes.first_line.decode(errors="replace"))
        self.protocol = protocol(greeting.version)
        config = Configuration(ssl_target_name_override="localhost")
        self._channel = PluginChannel(
            greeting.host, greeting.port, path=greeting.path, ssl=handshake.context, config=config
        )
        async with self._channel:
            await self._channel.__connect__()
            self._ready.set()
            await _first(self._ending.wait(), self._pipes.exited.wait(), self._watch())
            self._ending.set()
            if not (self._fate or self._pipes.exited.is_set()):
                await _first(self._take_leave(), self._pipes.exited.wait(), limit=_GRACE)

    async def _take_leave(self) -> None:
        if self._has_abandoned or self._busy:
            with contextlib.suppress(GRPCError, *_LOST):
                await self._send("stop", {})
            if self._listening:
                await asyncio.wait(self._listening)
        with contextlib.suppress(GRPCError, *_LOST):
            await self._send("shutdown", {})
        await self._pipes.exited.wait()

    async def _watch(self) -> None:
        """Return once the plugin hangs. A call may rightly take an hour, so the test is whether it answers another."""
        async with anyio.create_task_group() as group:
            group.start_soon(self._collect_prints)
            while not self._fate:
                await anyio.sleep(PROBE_INTERVAL)
                with anyio.move_on_after(SILENCE_LIMIT) as scope, contextlib.suppress(GRPCError, *_LOST):
                    if self._busy:
                        await self._send("health", {"service": "plugin"})
                if scope.cancelled_caught:
                    self._fate = f"hung: it answered nothing for {SILENCE_LIMIT:g} s, and was killed"
            group.cancel_scope.cancel()

    async def _collect_prints(self) -> None:
        """A Go plugin sends what it prints over a stream of its own, and blocks if nobody reads that."""
        path, request, response = self.protocol.methods["printed"]
        with contextlib.suppress(GRPCError, *_LOST):
            async with self._channel.request(path, Cardinality.UNARY_STREAM, request, response) as stream:
                await stream.send_message(request(), end=True)
                async for printed in stream:
                    self._pipes.pipe_data_received(2, printed.data)


async def _first(*waits: Any, limit: float | None = None) -> None:
    tasks = [asyncio.ensure_future(wait) for wait in waits]
    try:
        await asyncio.wait(tasks, timeout=limit, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
