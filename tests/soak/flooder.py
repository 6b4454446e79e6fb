"""An enrolled car that sends one of the brokers all that it may, and much that it may not."""

import asyncio
import secrets
import time
from contextlib import suppress
from itertools import cycle, islice

import aiomqtt
import msgspec

from common import wire
from common.config import load_identity
from common.ledger.messages import SyncRequest
from common.members import ANY_CLOUDLET
from common.messages import KIB, ListRequest, Upload
from tests.soak.plan import CLOUDLETS, FLOODER
from tests.support.clients import certified, connect

BATCH = 40
LARGE_BYTES = 64 * KIB


class Flooder:
    def __init__(self, town):
        self.sent = 0
        self._town = town
        self._identity = load_identity(town[FLOODER].folder / "key.json")

    def _signed(self, message):
        federation, body = self._town.federation.id, msgspec.msgpack.encode(message)
        topic = wire.topic(federation, type(message), message.address(FLOODER))
        return topic, wire.sign(federation, self._identity, topic, body, time.time_ns() // 1000)

    def _messages(self):
        """No two are alike, or a cloudlet would take them for another broker's copies."""
        for cloudlet in cycle(CLOUDLETS):
            for _ in range(10):
                nonce = secrets.token_hex(16)
                yield self._signed(ListRequest("zone-1", cloudlet, nonce))
                # A new topic each time, for whatever is remembered by topic.
                yield self._signed(ListRequest(nonce, cloudlet, nonce))
                # Every cloudlet answers it, with all that it knows.
                topic, payload = self._signed(SyncRequest(ANY_CLOUDLET, 0, (), True))
                yield topic, payload
                yield topic, payload[:-8] + secrets.token_bytes(8)
            yield self._signed(Upload(0, 1, bytes(LARGE_BYTES)))

    async def _send(self, broker, per_second, until):
        messages, due_at = self._messages(), time.monotonic()
        async with connect(self._town, certified(self._town, FLOODER), broker) as client:
            while time.monotonic() < until:
                for topic, payload in islice(messages, BATCH):
                    await client.publish(topic, payload, timeout=5)
                self.sent += BATCH
                due_at += BATCH / per_second
                await asyncio.sleep(due_at - time.monotonic())

    def flood(self, owner, per_second, for_s):
        until = time.monotonic() + for_s
        while time.monotonic() < until:
            with suppress(aiomqtt.MqttError):
                asyncio.run(self._send(self._town.brokers[owner], per_second, until))
            time.sleep(0.2)
