"""A member's conversation with one broker: its subscriptions, and the packets on their way."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator

import aiomqtt

from common.context import Packet
from common.inbox import Delivery, Inbox, Turns
from common.kinds import MESSAGE_KINDS
from common.mqtt import PUBLISHES_IN_FLIGHT, Client
from common.tasks import race
from common.wire import kind_of

# For a broker that has stalled. Whatever matters is sent again by its duty.
MAX_UNSENT = 30_000
# Prompt requests are served for up to the longer at a stretch, and all else for the shorter. While
# requests back up, all else gets the longer too, and so half the time.
LONG_SLICE_S = 0.004
SHORT_SLICE_S = 0.0002

_UNCONFIRMED = {name for name, kind in MESSAGE_KINDS.items() if not kind.IS_CONFIRMED}

Answer = Callable[[Iterable[Delivery]], None]
Step = Callable[[Iterable[Delivery]], Awaitable[None]]


def _for_a_while(turns: Turns, slice_s: float) -> Iterator[Delivery]:
    ends_at = time.monotonic() + slice_s
    while turns:
        yield turns.take()
        if time.monotonic() >= ends_at:
            return


async def _pause(turns: Turns, due: asyncio.Event) -> None:
    if turns:
        await asyncio.sleep(0)
    else:
        due.clear()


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
        self._is_overloaded = False
        self._has_requests = asyncio.Event()
        self._has_mail = asyncio.Event()
        self._has_new_topics = asyncio.Event()
        self._abandoned = asyncio.Event()
        client.divert(self._on_delivery, self._on_confirmed)

    @property
    def is_idle(self) -> bool:
        due = (self._has_requests, self._has_mail, self._has_new_topics)
        return not (self._unsent or self._in_flight or any(each.is_set() for each in due))

    def follow(self, topics: set[str]) -> None:
        if topics != self._wanted:
            self._wanted = topics
            self._has_new_topics.set()

    def send(self, packets: Iterable[Packet]) -> None:
        self._unsent.extend(packets)
        self._publish()

    def abandon(self) -> None:
        self._abandoned.set()

    async def converse(self, answer: Answer, step: Step) -> None:
        """Until it is abandoned. Raises aiomqtt.MqttError.

        `answer` is given prompt requests, and `step` all else, a few at a time.
        """
        await race(
            self._keep_answering(answer),
            self._keep_stepping(step),
            self._keep_subscribed(),
            self._watch_progress(),
            self._client.until_lost(),
            self._abandoned.wait(),
        )

    def _on_delivery(self, delivery: Delivery) -> None:
        if shed := self._inbox.put(delivery, time.monotonic()):
            self._note_shed(shed)
        if self._inbox.prompt:
            self._has_requests.set()
        if self._inbox.other:
            self._has_mail.set()

    async def _keep_answering(self, answer: Answer) -> None:
        while await self._has_requests.wait():
            answer(_for_a_while(self._inbox.prompt, LONG_SLICE_S))
            self._is_overloaded = bool(self._inbox.prompt)
            await _pause(self._inbox.prompt, self._has_requests)

    async def _keep_stepping(self, step: Step) -> None:
        while await self._has_mail.wait():
            slice_s = LONG_SLICE_S if self._is_overloaded else SHORT_SLICE_S
            await step(_for_a_while(self._inbox.other, slice_s))
            await _pause(self._inbox.other, self._has_mail)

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
                with_qos = [(t, 0 if kind_of(t) in _UNCONFIRMED else 1) for t in sorted(lacking)]
                await self._client.subscribe(with_qos)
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
