"""Opens a socket to a broker, on the event loop, so that the attempt can be given up at once."""

import asyncio
import socket
import ssl
from contextlib import ExitStack

from common.brokers import Broker


async def _connect(broker: Broker) -> socket.socket:
    loop, failure = asyncio.get_running_loop(), OSError("its name has no address")
    found = await loop.getaddrinfo(broker.host, broker.port, type=socket.SOCK_STREAM)
    for family, kind, protocol, _, address in found:
        with ExitStack() as stack:
            try:
                plain = stack.enter_context(socket.socket(family, kind, protocol))
                plain.setblocking(False)
                # Otherwise Nagle's algorithm holds each small packet for the peer's delayed ack.
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                await loop.sock_connect(plain, address)
            except OSError as error:
                failure = error
            else:
                stack.pop_all()
                return plain
    raise failure


async def _shake_hands(secured: ssl.SSLSocket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    while True:
        try:
            return secured.do_handshake()
        except ssl.SSLWantReadError:
            loop.add_reader(secured, ready.set)
        except ssl.SSLWantWriteError:
            loop.add_writer(secured, ready.set)
        try:
            await ready.wait()
        finally:
            ready.clear()
            loop.remove_reader(secured)
            loop.remove_writer(secured)


async def dial(broker: Broker, tls: ssl.SSLContext | None) -> socket.socket:
    """Raises OSError."""
    plain = await _connect(broker)
    if not broker.uses_tls:
        return plain
    with plain:
        secured = (tls or ssl.create_default_context()).wrap_socket(
            plain, server_hostname=broker.host, do_handshake_on_connect=False
        )
    try:
        await _shake_hands(secured)
    except BaseException:
        secured.close()
        raise
    return secured
