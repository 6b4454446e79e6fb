"""An enrolled car that sends one of the brokers all that it may, and much that it may not.

It writes MQTT by the batch itself, as a client library would take a whole core to send as much.
"""

import os
import secrets
import socket
import time
from contextlib import suppress
from itertools import cycle, islice

import msgspec

from common import mqtt, wire
from common.config import load_identity
from common.ledger.messages import SyncRequest
from common.members import ANY_CLOUDLET
from common.messages import KIB, ListRequest, Upload
from tests.soak.plan import CLOUDLETS, FLOODER
from tests.support.clients import certified

BATCHES_PER_SECOND = 10
FORGERIES_PER_SIGNED = 4
LARGE_BYTES = 256 * KIB
TIMEOUT_S = 5.0
CONNECT, PUBLISH = 0x10, 0x30


def _text(text):
    return len(text).to_bytes(2) + text.encode()


def _packet(kind, body):
    """MQTT 3.1.1, section 2.2: its size goes seven bits to a byte, the lowest first."""
    head, size = bytearray([kind]), len(body)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + body


class Flooder:
    def __init__(self, town):
        self.sent = 0
        self._town = town
        self._identity = load_identity(town[FLOODER].folder / "key.json")

    def _signed(self, message):
        federation, body = self._town.federation.id, msgspec.msgpack.encode(message)
        topic = wire.topic(federation, type(message), message.address(FLOODER))
        payload = wire.sign(federation, self._identity, topic, body, time.time_ns() // 1000)
        return _packet(PUBLISH, _text(topic) + payload)

    def _requests(self):
        for cloudlet in cycle(CLOUDLETS):
            for _ in range(100):
                nonce = secrets.token_hex(16)
                yield ListRequest("zone-1", cloudlet, nonce)
                # A new topic each time, for whatever is remembered by topic.
                yield ListRequest(nonce, cloudlet, nonce)
                # Every cloudlet answers it, with all that it knows.
                yield SyncRequest(ANY_CLOUDLET, 0, (), True)
            yield Upload(0, 1, bytes(LARGE_BYTES))

    def _packets(self):
        """No two are alike, or a cloudlet would take them for another broker's copies."""
        for packet in map(self._signed, self._requests()):
            yield packet
            # Inside the signature's second half, so that only checking all of it can tell.
            for _ in range(FORGERIES_PER_SIGNED):
                yield packet[:-24] + os.urandom(8) + packet[-16:]

    def _send(self, broker, per_second, until):
        town, packets, batch = self._town, self._packets(), per_second // BATCHES_PER_SECOND
        tls = mqtt.tls_context(town.federation.root_certificate, certified(town, FLOODER))
        with (
            socket.create_connection((broker.host, broker.port), TIMEOUT_S) as plain,
            tls.wrap_socket(plain, server_hostname=broker.host) as line,
        ):
            # Version 4, a clean session, no keepalive, and an id of the broker's choosing.
            line.sendall(_packet(CONNECT, _text("MQTT") + bytes([4, 2, 0, 0]) + _text("")))
            assert line.recv(4) in (b"", bytes([0x20, 2, 0, 0])), "the broker refuses the flooder"
            due_at = time.monotonic()
            while time.monotonic() < until:
                line.sendall(b"".join(islice(packets, batch)))
                self.sent += batch
                due_at += 1 / BATCHES_PER_SECOND
                time.sleep(max(0.0, due_at - time.monotonic()))

    def flood(self, owner, per_second, for_s):
        until = time.monotonic() + for_s
        while time.monotonic() < until:
            with suppress(OSError):
                self._send(self._town.brokers[owner], per_second, until)
            time.sleep(0.2)
