"""A member's conversation with one broker: its subscriptions, and the packets on their way."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

import aiomqtt

from common.context import Packet
from common.inbox import Delivery, Inbox, Turns
from common.mqtt import PUBLISHES_IN_FLIGHT, Client
from common.tasks import race

# For a broker that has stalled. Whatever matters is sent again by its duty.
MAX_UNSENT = 30_000
# The longest that prompt requests are served at a stretch, and the least that all else then gets.
PROMPT_SLICE_S = 0.004
OTHER_SLICE_S = 0.0002

Serve = Callable[[Iterable[Delivery]], None]


def _for_a_while(turns: Turns, slice_s: float) -> Iterator[Delivery]:
    ends_at = time.monotonic() + slice_s
    while turns:
        yield turns.take()
        if time.monotonic() >= ends_at:
            return


class Link:
    def __init__(self, client: Client, inbox: Inbox, note_shed: Callable[[int], None]) -> None:
        self._client = client
        self._inbox = inbox
        self._note_shed = note_shed
        self._wanted: set[str] = set()
        self._subscribed: set[str] = set()
        self._unsent: deque[Packet] = deque(maxlen=MAX_UNSENT)
        self._in_flight = 0
        # When the broker last confirmed a packet, or was given one with none outstanding.
        self._progressed_at = 0.0
        self._has_mail = asyncio.Event()
        self._has_new_topics = asyncio.Event()
        self._abandoned = asyncio.Event()
        client.divert(self._on_delivery, self._on_confirmed)

    @property
    def is_idle(self) -> bool:
        return not (self._inbox or self._unsent or self._in_flight or self._has_new_topics.is_set())

    def follow(self, topics: set[str]) -> None:
        if topics != self._wanted:
            self._wanted = topics
            self._has_new_topics.set()

    def send(self, packets: Iterable[Packet]) -> None:
        self._unsent.extend(packets)
        self._publish()

    def abandon(self) -> None:
        self._abandoned.set()

    async def converse(self, answer: Serve, step: Serve) -> None:
        """Until it is abandoned. Raises aiomqtt.MqttError.

        `answer` is given prompt requests, and `step` all else, a few at a time.
        """
        await race(
            self._keep_serving(answer, step),
            self._keep_subscribed(),
            self._watch_progress(),
            self._client.until_lost(),
            self._abandoned.wait(),
        )

    def _on_delivery(self, delivery: Delivery) -> None:
        if shed := self._inbox.put(delivery, time.monotonic()):
            self._note_shed(shed)
        if self._inbox:
            self._has_mail.set()

    async def _keep_serving(self, answer: Serve, step: Serve) -> None:
        inbox, spent_s = self._inbox, 0.0
        while True:
            await self._has_mail.wait()
            if inbox.prompt:
                started_at = time.monotonic()
                answer(_for_a_while(inbox.prompt, PROMPT_SLICE_S))
                spent_s = time.monotonic() - started_at
                if inbox.other:
                    await asyncio.sleep(0)
            if inbox.other:
                # Under overload each of the two gets half the time.
                step(_for_a_while(inbox.other, spent_s if inbox.prompt else OTHER_SLICE_S))
            if inbox:
                await asyncio.sleep(0)
            else:
                self._has_mail.clear()

    def _on_confirmed(self) -> None:
        self._in_flight -= 1
        self._progressed_at = time.monotonic()
        self._publish()

    def _publish(self) -> None:
        # No request leaves before its reply's topic is subscribed.
        if self._has_new_topics.is_set() and not self._wanted <= self._subscribed:
            return
        while self._unsent and self._in_flight < PUBLISHES_IN_FLIGHT:
            if not self._in_flight:
                self._progressed_at = time.monotonic()
            self._in_flight += 1
            self._client.post(self._unsent.popleft())

    async def _keep_subscribed(self) -> None:
        while True:
            await self._has_new_topics.wait()
            if lacking := self._wanted - self._subscribed:
                await self._client.subscribe([(topic, 1) for topic in sorted(lacking)])
                self._subscribed |= lacking
            elif unwanted := self._subscribed - self._wanted:
                self._subscribed -= unwanted
                await self._client.unsubscribe(sorted(unwanted))
            else:
                self._has_new_topics.clear()
            self._publish()

    async def _watch_progress(self) -> None:
        while True:
            waited_s = time.monotonic() - self._progressed_at if self._in_flight else 0.0
            if waited_s >= self._client.timeout:
                raise aiomqtt.MqttError("it confirms nothing")
            await asyncio.sleep(self._client.timeout - waited_s)
