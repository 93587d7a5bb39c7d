"""Running one program, in bounded memory, so that it does not outlive a cancellation."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Mapping, Sequence

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream

from reactiform.values.errors import ResourceError
from reactiform.values.text import quoted

MAX_STDOUT = 2**20
_MAX_STDERR = 4096


class _Tail:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._data = bytearray()
        self.is_cut = False

    async def drain(self, stream: ByteReceiveStream) -> None:
        async for chunk in stream:
            self._data += chunk
            self.is_cut |= len(self._data) > self._limit
            del self._data[: -self._limit]

    def text(self) -> str:
        text = self._data.decode(errors="replace")
        # The cut may run through a secret, whose remainder would not be recognised and masked.
        return text.partition("\n")[2] if self.is_cut else text


async def _feed(stream: ByteSendStream, data: bytes) -> None:
    # A program need not read its input.
    with contextlib.suppress(anyio.BrokenResourceError, ConnectionError):
        async with stream:
            await stream.send(data)


async def run(arguments: Sequence[str], cwd: str, env: Mapping[str, str], stdin: str | bytes) -> tuple[str, bool]:
    """What the program printed, and whether that is only the end of it. Raises unless it exits with 0."""
    program, stdout, stderr = quoted(arguments[0]), _Tail(MAX_STDOUT), _Tail(_MAX_STDERR)
    try:
        process = await anyio.open_process(arguments, cwd=cwd, env={**os.environ, **env}, start_new_session=True)
    except OSError as error:
        raise ResourceError(f"{program} could not be started: {error}") from None
    async with process:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(_feed, process.stdin, stdin.encode() if isinstance(stdin, str) else stdin)
                group.start_soon(stdout.drain, process.stdout)
                group.start_soon(stderr.drain, process.stderr)
            status = await process.wait()
        except BaseException:
            # The whole group, so that a script's children go with it.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if status:
        ending = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        said = stderr.text().replace("\r\n", "\n").strip()
        raise ResourceError(f"{program} {ending}." + (f" The end of its stderr:\n{said}" if said else ""))
    return stdout.text(), stdout.is_cut
