"""The asyncio shell: connects one core to its broker, its SQLite file and the clock."""

import asyncio
import secrets
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable

import aiomqtt

from common.config import BrokerConfig
from common.control import Request
from common.core import Core, Packet
from common.errors import InputError, first_of
from common.sequences import chunks
from common.storage import Storage
from common.tasks import race

FIRST_RETRY_S = 0.2
LONGEST_RETRY_S = 30.0
# Past this the client sheds incoming messages, so a flood costs bounded memory. A cloudlet that
# reconnects is handed every retained upload at once, so it is above the largest cohort.
MAX_QUEUED_MESSAGES = 30_000
PUBLISHES_IN_FLIGHT = 8


def _tls_context(broker: BrokerConfig) -> ssl.SSLContext | None:
    if broker.ca_file is None:
        return None
    path = broker.ca_file
    try:
        context = ssl.create_default_context(cafile=path)
        if broker.cert_file is not None:
            path = broker.cert_file
            context.load_cert_chain(path, broker.key_file)
    except OSError as error:
        raise InputError(f"{path}: cannot set up TLS: {error.strerror}") from None
    return context


class Shell:
    def __init__(
        self,
        core: Core,
        storage: Storage,
        broker: BrokerConfig,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.core = core
        self.clock = clock
        # Rises with every step, so that a simulation can tell when all has gone quiet.
        self.steps = 0
        self._storage = storage
        self._broker = broker
        self._tls = _tls_context(broker)
        self._unsent: deque[Packet] = deque()
        self._send_due = asyncio.Event()
        self._work_due = asyncio.Event()
        self._sending = False

    @property
    def is_idle(self) -> bool:
        sends_waiting = self._send_due.is_set() and self.core.context.online_since is not None
        return not (self._sending or sends_waiting or self._work_due.is_set())

    def flush(self) -> None:
        """Call after every step of the core: stores its records, then queues its packets."""
        writes, packets = self.core.take_effects()
        self._storage.commit(writes)
        self._unsent.extend(packets)
        self.steps += 1
        self._send_due.set()
        if self.core.context.jobs:
            self._work_due.set()

    def handle(self, request: Request) -> object:
        """Returns only once whatever the request changed is on disk."""
        result = self.core.handle(request, self.clock())
        self.flush()
        return result

    def tick(self) -> None:
        self.core.tick(self.clock())
        self.flush()

    async def run(self) -> None:
        """Run until cancelled, ticking in real time."""
        await race(self._keep_time(), self.serve())

    async def serve(self) -> None:
        """Run until cancelled, leaving `tick` to the caller."""
        await race(self._stay_connected(), self._work())

    async def _keep_time(self) -> None:
        tick_s, first_at = self.core.context.federation.schedule.tick_s, time.monotonic()
        while True:
            self.tick()
            # On a fixed grid, so that the next tick does not show how long this one took.
            await asyncio.sleep(tick_s - (time.monotonic() - first_at) % tick_s)

    async def _work(self) -> None:
        while True:
            await self._work_due.wait()
            self._work_due.clear()
            self.core.work(self.clock())
            self.flush()
            # A real pause: a bare yield would let sockets make only one move per slice.
            await asyncio.sleep(0.001)

    async def _stay_connected(self) -> None:
        context, retry_s = self.core.context, FIRST_RETRY_S
        while True:
            try:
                # In a task of its own, where no connection error can replace our cancellation.
                await race(self._converse())
            except* aiomqtt.MqttError as errors:
                if context.online_since is not None:
                    retry_s = FIRST_RETRY_S
                if retry_s == FIRST_RETRY_S:
                    where = f"{self._broker.host}:{self._broker.port}"
                    context.log.warning("no broker at %s, retrying: %s", where, first_of(errors))
            finally:
                self.core.disconnected()
                self._unsent.clear()
                self._sending = False
            # Jitter keeps a fleet from coming back all at once.
            await asyncio.sleep(retry_s * secrets.SystemRandom().uniform(0.5, 1))
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)

    async def _converse(self) -> None:
        context = self.core.context
        client = aiomqtt.Client(
            self._broker.host,
            self._broker.port,
            identifier=f"{context.federation.id[:8]}-{context.identity.id}",
            keepalive=self._broker.keepalive_s,
            timeout=self._broker.keepalive_s,
            tls_context=self._tls,
            max_queued_incoming_messages=MAX_QUEUED_MESSAGES,
            # Otherwise Nagle's algorithm holds each small packet for the peer's delayed ack.
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )
        async with client:
            context.log.info("connected to %s:%d", self._broker.host, self._broker.port)
            self.core.connected(self.clock())
            self.flush()
            await race(self._send(client), self._receive(client))

    async def _receive(self, client: aiomqtt.Client) -> None:
        async for message in client.messages:
            topic, payload = message.topic.value, message.payload
            self.core.receive(topic, payload, self.clock(), retained=message.retain)
            self.flush()

    async def _send(self, client: aiomqtt.Client) -> None:
        subscribed: set[str] = set()
        while True:
            await self._send_due.wait()
            self._send_due.clear()
            self._sending = True
            # Taken together, so that no request leaves before its reply topic is subscribed.
            wanted, packets = self.core.topics(), list(self._unsent)
            self._unsent.clear()
            if subscribed - wanted:
                await client.unsubscribe(sorted(subscribed - wanted))
            if wanted - subscribed:
                await client.subscribe([(topic, 1) for topic in sorted(wanted - subscribed)])
            subscribed = wanted
            for flight in chunks(packets, PUBLISHES_IN_FLIGHT):
                async with asyncio.TaskGroup() as publishes:
                    for topic, payload, retained in flight:
                        publishes.create_task(client.publish(topic, payload, 1, retained))
            self._sending = False
