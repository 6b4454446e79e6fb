"""Runs an aiohttp application the same way for pages and for inputs."""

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
    try:
        await web.SockSite(runner, listener, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()
