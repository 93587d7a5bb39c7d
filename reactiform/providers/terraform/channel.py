"""The gRPC connection to a plugin."""

from __future__ import annotations

import asyncio
from typing import Any, cast

from grpclib.client import Channel, Handler
from grpclib.protocol import H2Protocol


class PluginChannel(Channel):
    """Stays closed, where its base would connect again and leave a socket that nobody owns."""

    _is_closed = False

    def _protocol_factory(self) -> H2Protocol:
        return _Protocol(Handler(), self._config, self._h2_config)

    async def __connect__(self) -> Any:
        if self._is_closed:
            raise ConnectionError("the channel is closed")
        return await super().__connect__()

    def close(self) -> None:
        self._is_closed = True
        transport = self._protocol and getattr(self._protocol.connection, "_transport", None)
        super().close()
        if transport:
            transport.abort()  # An orderly end of TLS would wait for a peer that may hang.


class _Protocol(H2Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(cast(asyncio.Transport, _Gathering(cast(asyncio.Transport, transport))))


class _Gathering:
    """A transport that sends what one turn of the loop wrote in one piece.

    grpclib writes twice for each call, and every write costs a TLS record, a system call and a wake-up of the plugin.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._pieces: list[bytes] = []
        self._is_closed = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._pieces:
            asyncio.get_running_loop().call_soon(self._send)
        self._pieces.append(data)

    def _send(self) -> None:
        pieces, self._pieces = self._pieces, []
        if not self._is_closed:
            self._transport.write(b"".join(pieces))

    def close(self) -> None:
        self._is_closed = True
        self._transport.close()
