"""Runs an aiohttp application the same way for pages and for inputs."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from aiohttp import web

# aiohttp would log each malformed request, with the line at fault: a token, or a position.
_SILENT = logging.Logger("http", logging.CRITICAL)
# A connection that has sent no whole request for this long is closed.
IDLE_S = 30.0
HANDSHAKE_S = 5.0
# Each takes one of the files that the daemon may have open.
MAX_CONNECTIONS = 200
ACCEPT_AGAIN_S = 1.0


async def _admit(listener: socket.socket, handlers: web.Server, tls: ssl.SSLContext | None) -> None:
    """Not asyncio's own server, which would start any number of handshakes."""
    loop, patience_s = asyncio.get_running_loop(), None if tls is None else HANDSHAKE_S
    joining: set[asyncio.Task[None]] = set()

    async def join(connection: socket.socket) -> None:
        with suppress(OSError):
            await loop.connect_accepted_socket(
                handlers, connection, ssl=tls, ssl_handshake_timeout=patience_s
            )

    listener.setblocking(False)
    async with asyncio.TaskGroup() as tasks:
        while True:
            try:
                connection, _ = await loop.sock_accept(listener)
            except OSError:
                # Out of files, perhaps.
                await asyncio.sleep(ACCEPT_AGAIN_S)
                continue
            if len(joining) + len(handlers.connections) < MAX_CONNECTIONS:
                joining.add(task := tasks.create_task(join(connection)))
                task.add_done_callback(joining.discard)
            else:
                connection.close()
            # `sock_accept` does not yield while others are waiting.
            await asyncio.sleep(0)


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
    assert runner.server is not None
    admitting = asyncio.create_task(_admit(listener, runner.server, tls))
    try:
        yield
    finally:
        admitting.cancel()
        await asyncio.wait([admitting])
        listener.close()
        await runner.cleanup()
