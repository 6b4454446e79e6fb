"""One connection to one broker, set up the same way for daemons and commands."""

import asyncio
import secrets
import socket
import ssl
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import aiomqtt

from common.brokers import Broker
from common.context import Packet
from common.pki import Credential

# Under TLS 1.3 a broker refuses a certificate after the handshake, and only this time limit tells.
CONNECT_TIMEOUT_S = 5.0
# Past this the client sheds incoming messages, so a flood costs bounded memory. It is above the
# largest cohort, whose cars may all upload at once.
MAX_QUEUED_MESSAGES = 30_000


def tls_context(root_certificate: bytes, credential: Credential) -> ssl.SSLContext:
    """Trusts the federation's root alone."""
    context = ssl.create_default_context(cadata=root_certificate)
    context.hostname_checks_common_name = False
    # The ssl module takes a key only from a file. This one has no name, and no other reader.
    with tempfile.TemporaryFile() as file:
        file.write(credential.pem())
        file.flush()
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


@asynccontextmanager
async def connection(
    broker: Broker,
    member: str,
    tls: ssl.SSLContext | None,
    keepalive_s: int,
    will: Packet | None = None,
) -> AsyncIterator[aiomqtt.Client]:
    """Raises aiomqtt.MqttError."""
    client = aiomqtt.Client(
        broker.host,
        broker.port,
        # A broker drops a client when another takes its id, so nobody must be able to guess it.
        identifier=f"{secrets.token_hex(8)}-{member}",
        keepalive=keepalive_s,
        timeout=keepalive_s,
        tls_context=(tls or ssl.create_default_context()) if broker.uses_tls else None,
        will=None if will is None else aiomqtt.Will(will.topic, will.payload, 1, will.retained),
        max_queued_incoming_messages=MAX_QUEUED_MESSAGES,
        # Otherwise Nagle's algorithm holds each small packet for the peer's delayed ack.
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await stack.enter_async_context(client)
        except TimeoutError:
            raise aiomqtt.MqttError("it does not answer, or refuses this certificate") from None
        yield client
