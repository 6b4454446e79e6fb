"""One connection to one broker, set up the same way for daemons and commands."""

import asyncio
import os
import re
import secrets
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiomqtt
from paho.mqtt.enums import LogLevel

from common.brokers import Broker
from common.context import Packet
from common.dialling import dial
from common.inbox import MAX_MESSAGES, Delivery
from common.pki import Credential

CONNECT_TIMEOUT_S = 5.0
# Unconfirmed at once. A distant broker takes this many for each round trip.
PUBLISHES_IN_FLIGHT = 64
# The longest that one connection is read at a stretch.
READ_SLICE_S = 0.002


def tls_context(root_certificate: bytes, credential: Credential) -> ssl.SSLContext:
    """Trusts the federation's root alone."""
    context = ssl.create_default_context(cadata=root_certificate)
    context.hostname_checks_common_name = False
    # The ssl module takes a key only from a file. This one is in memory, with no other reader.
    with os.fdopen(os.memfd_create("credential"), "wb") as file:
        file.write(credential.pem())
        file.flush()
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


class Client(aiomqtt.Client):
    """Opens on a socket that is already connected, and closes without waiting.

    aiomqtt itself connects in a thread, which a frozen broker holds past our exit. It also keeps
    the socket of an attempt that is given up, and misses a refusal before the broker's first word.
    """

    _refusal = "it closed the connection"
    _has_read = False
    _awaits_room = False

    async def open(self, connected: socket.socket) -> None:
        paho = self._client
        paho.disable_logger()
        paho.on_log = self._note_refusal
        paho._create_socket = lambda: connected  # type: ignore[method-assign]
        paho.connect(self._hostname, self._port, self._keepalive)
        await asyncio.shield(self._connected)
        paho.on_log = None

    def divert(self, deliver: Callable[[Delivery], None], confirm: Callable[[], None]) -> None:
        """In place of `messages` and `publish`, each of which costs a task for every message."""

        def on_message(client: Any, userdata: Any, message: Any) -> None:
            self._has_read = True
            deliver(Delivery(message.topic, message.payload, message.retain))

        def on_publish(*_: Any) -> None:
            self._has_read = True
            confirm()

        self._client.on_message, self._client.on_publish = on_message, on_publish

    def post(self, packet: Packet) -> None:
        self._client.publish(packet.topic, packet.payload, 1, packet.retained)

    async def until_lost(self) -> None:
        """Raises aiomqtt.MqttError."""
        await asyncio.wait([self._disconnected])
        raise aiomqtt.MqttError("it closed the connection")

    def _note_refusal(self, client: Any, userdata: Any, level: int, text: str) -> None:
        # Under TLS 1.3 a certificate is refused after the handshake, and paho only logs why.
        if level == LogLevel.MQTT_LOG_ERR and (alert := re.search(r"alert ([a-z ]+) \(", text)):
            self._refusal = f"it refuses this certificate: {alert[1]}"

    def _on_disconnect(self, *arguments: Any) -> None:
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttError(self._refusal))
        super()._on_disconnect(*arguments)

    # A link that is given up cancels its calls, and their answers may still beat `close`.
    def _on_subscribe(self, client: Any, userdata: Any, mid: int, *rest: Any) -> None:
        if mid in self._pending_subscribes:
            super()._on_subscribe(client, userdata, mid, *rest)

    def _on_unsubscribe(self, client: Any, userdata: Any, mid: int, *rest: Any) -> None:
        if mid in self._pending_unsubscribes:
            super()._on_unsubscribe(client, userdata, mid, *rest)

    def _on_socket_open(self, client: Any, userdata: Any, sock: Any) -> None:
        def read() -> None:
            # All that has come, or a flood would back up in the broker, where all wait in one line.
            ends_at = time.monotonic() + READ_SLICE_S
            while client.socket():
                self._has_read = False
                client.loop_read()
                # TLS may have decrypted more than paho asked for, and that wakes nobody.
                is_pending = client.socket() and isinstance(sock, ssl.SSLSocket) and sock.pending()
                if not is_pending and not (self._has_read and time.monotonic() < ends_at):
                    return

        self._loop.add_reader(sock, self._guarded, read)
        self._misc_task = self._loop.create_task(self._misc_loop())

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        # A socket nearly always has room, and asking first costs more than the write.
        def write() -> None:
            client.loop_write()
            if client.socket() and client.want_write() and not self._awaits_room:
                self._awaits_room = True
                self._loop.add_writer(sock, self._guarded, client.loop_write)

        self._loop.call_soon(self._guarded, write)

    def _on_socket_unregister_write(self, client: Any, userdata: Any, sock: Any) -> None:
        if self._awaits_room:
            self._awaits_room = False
            self._loop.remove_writer(sock)

    def _guarded(self, step: Any) -> None:
        try:
            step()
        except Exception as error:
            # paho raises whatever a malformed packet happens to cause.
            for outcome in (self._connected, self._disconnected):
                if not outcome.done():
                    outcome.set_exception(aiomqtt.MqttError(f"it does not speak MQTT: {error}"))
            self._client._sock_close()

    def close(self, will: Packet | None) -> None:
        paho = self._client
        if paho.is_connected():
            # A broker drops the will of a client that leaves in good order.
            if will is not None:
                paho.publish(will.topic, will.payload, 0, will.retained)
            paho.disconnect()
            with suppress(OSError):
                paho.loop_write()
        paho._sock_close()
        for outcome in (self._connected, self._disconnected):
            if not outcome.cancel():
                # Or asyncio would log that nobody had looked.
                outcome.exception()


def _cause(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "it does not answer"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {(error.reason or str(error)).lower().replace('_', ' ')}"
    # asyncio's own text only repeats the address.
    number = error.errno or 0
    return os.strerror(number) if number > 0 else error.strerror or str(error)


@asynccontextmanager
async def connection(
    broker: Broker,
    member: str,
    tls: ssl.SSLContext | None,
    keepalive_s: int,
    will: Packet | None = None,
) -> AsyncIterator[Client]:
    """Raises aiomqtt.MqttError. The `will` is published however the connection ends."""
    client = Client(
        broker.host,
        broker.port,
        # A broker drops a client when another takes its id, so nobody must be able to guess it.
        identifier=f"{secrets.token_hex(8)}-{member}",
        keepalive=keepalive_s,
        timeout=keepalive_s,
        will=None if will is None else aiomqtt.Will(will.topic, will.payload, 1, will.retained),
        max_queued_incoming_messages=MAX_MESSAGES,
        max_inflight_messages=PUBLISHES_IN_FLIGHT,
    )
    try:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await client.open(await dial(broker, tls))
        except OSError as error:
            raise aiomqtt.MqttError(_cause(error)) from None
        yield client
    finally:
        client.close(will)
