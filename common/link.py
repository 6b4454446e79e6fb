"""A member's conversation with one broker: its subscriptions, and the packets on their way out."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable

import aiomqtt

from common.context import Packet
from common.sequences import chunks
from common.tasks import race

PUBLISHES_IN_FLIGHT = 8
# For a broker that has stalled. Whatever matters is sent again by its duty.
MAX_UNSENT = 30_000


class Link:
    def __init__(self, client: aiomqtt.Client, topics: Callable[[], set[str]]) -> None:
        self._client = client
        self._topics = topics
        self._unsent: deque[Packet] = deque(maxlen=MAX_UNSENT)
        self._send_due = asyncio.Event()
        self._is_sending = False
        self._abandoned = asyncio.Event()

    @property
    def is_idle(self) -> bool:
        return not (self._is_sending or self._send_due.is_set())

    def send(self, packets: Iterable[Packet]) -> None:
        """Brings the subscriptions up to date first, even with no packets."""
        self._unsent.extend(packets)
        self._send_due.set()

    def abandon(self) -> None:
        self._abandoned.set()

    async def converse(self, receive: Callable[[aiomqtt.Message], None]) -> None:
        """Until it is abandoned. Raises aiomqtt.MqttError."""

        async def listen() -> None:
            async for message in self._client.messages:
                receive(message)

        await race(self._keep_sending(), listen(), self._abandoned.wait())

    async def _keep_sending(self) -> None:
        client, subscribed = self._client, set[str]()
        while True:
            await self._send_due.wait()
            self._send_due.clear()
            self._is_sending = True
            # Taken together, so that no request leaves before its reply topic is subscribed.
            wanted, packets = self._topics(), list(self._unsent)
            self._unsent.clear()
            if subscribed - wanted:
                await client.unsubscribe(sorted(subscribed - wanted))
            if wanted - subscribed:
                await client.subscribe([(topic, 1) for topic in sorted(wanted - subscribed)])
            subscribed = wanted
            for flight in chunks(packets, PUBLISHES_IN_FLIGHT):
                async with asyncio.TaskGroup() as publishes:
                    for topic, payload, retained, _ in flight:
                        publishes.create_task(client.publish(topic, payload, 1, retained))
            self._is_sending = False
