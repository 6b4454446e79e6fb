"""Runs an aiohttp application the same way for pages and for inputs."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

# aiohttp would log each malformed request, with the line at fault: a token, or a position.
_SILENT = logging.Logger("http", logging.CRITICAL)
# A connection that has sent no whole request for this long is closed.
IDLE_S = 30.0
HANDSHAKE_S = 5.0
# Each takes one of the files that the daemon may have open.
MAX_CONNECTIONS = 200


class _HangUp(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


@asynccontextmanager
async def serving(
    app: web.Application, listener: socket.socket, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_SILENT,
        shutdown_timeout=1.0,
        auto_decompress=False,
        keepalive_timeout=IDLE_S,
    )
    await runner.setup()
    handlers = runner.server
    assert handlers is not None

    def protocol() -> asyncio.Protocol:
        return handlers() if len(handlers.connections) < MAX_CONNECTIONS else _HangUp()

    loop, patience_s = asyncio.get_running_loop(), None if tls is None else HANDSHAKE_S
    server = await loop.create_server(
        protocol, sock=listener, ssl=tls, ssl_handshake_timeout=patience_s
    )
    try:
        yield
    finally:
        server.close()
        await runner.cleanup()
