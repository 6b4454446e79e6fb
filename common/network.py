"""Keeps a member connected: to every broker, or to one at a time. It retries for ever."""

import asyncio
import secrets
import ssl
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import aiomqtt

from common import mqtt
from common.backoff import backoff_s
from common.brokers import Broker
from common.context import Packet
from common.core import Core
from common.errors import first_of
from common.federation import Roster
from common.inbox import Delivery, Inbox
from common.link import Link
from common.members import GUEST, OPERATOR
from common.tasks import race

FIRST_RETRY_S = 0.2
# Those who use every broker are few and wired, and the others wait for them after a restart.
LONGEST_RETRY_S = {True: 5.0, False: 30.0}
# A connection that ends sooner counts as a failed attempt.
STEADY_S = 2.0
# A copy that comes later than this is left to the core, which refuses it or does no harm with it.
REMEMBERED_MESSAGES, REMEMBERED_S = 65_536, 15.0

Send = Callable[[Sequence[Packet]], None]
# Calls the first, stores what that changed, and gives the second its packets.
Step = Callable[[Callable[[], None], Send], Awaitable[None]]


@dataclass
class Access:
    """What it takes to reach the brokers."""

    # By cloudlet. They stand in for the ledger's addresses, and serve until it has been read.
    configured: Mapping[str, Broker]
    keepalive_s: int
    tls: ssl.SSLContext | None = None


def brokers_of(roster: Roster, configured: Mapping[str, Broker]) -> dict[str, Broker]:
    listed = {each.id: Broker.at(each.broker) for each in roster.cloudlets if each.broker}
    every = listed | dict(configured)
    return {name: broker for name, broker in every.items() if name not in roster.removed}


class Network:
    def __init__(self, core: Core, access: Access, clock: Callable[[], float], step: Step) -> None:
        self.links: dict[str, Link] = {}
        self.access = access
        self._core = core
        self._clock = clock
        self._step = step
        self._roster = core.context.federation.roster
        self._roster_changed = asyncio.Event()
        self._answering: Link | None = None
        self._seen: OrderedDict[int, float] = OrderedDict()
        self._sent_by_one = 0
        # Why each broker was last out of reach. A cause is logged once.
        self._reported: dict[Broker, str] = {}
        self._connected_at: dict[str, float] = {}

    @property
    def brokers(self) -> dict[str, Broker]:
        return brokers_of(self._roster, self.access.configured)

    def keep_up(self) -> None:
        """Call after every step of the core, whose topics and brokers may have changed."""
        context = self._core.context
        if self._roster is not context.federation.roster:
            self._roster = context.federation.roster
            self._roster_changed.set()
            for name in self.links.keys() - self.brokers.keys():
                self.links[name].abandon()
        if context.wants_another_broker and not self._core.USES_EVERY_BROKER:
            context.wants_another_broker = False
            for link in self.links.values() if len(self.brokers) > 1 else ():
                link.abandon()
        topics = self._core.topics() if self.links else set()
        for link in self.links.values():
            link.follow(topics)

    def send(self, packets: Sequence[Packet]) -> None:
        if self.links and packets:
            routed = [(packet, self._only_link_for(packet)) for packet in packets]
            for link in self.links.values():
                link.send(packet for packet, only in routed if only in (None, link))

    def _only_link_for(self, packet: Packet) -> Link | None:
        if packet.route != "one":
            return self._answering if packet.route == "back" else None
        # Taking turns, a member with no broker of its own loses only a share to a bad one.
        self._sent_by_one += 1
        links = list(self.links.values())
        return self.links.get(self._core.context.identity.id, links[self._sent_by_one % len(links)])

    def _is_device(self, sender: str) -> bool:
        return sender not in self._roster.cloudlet and sender not in (OPERATOR, GUEST)

    def _note_shed(self, count: int) -> None:
        self._core.dropped["shed"] += count

    def _on_flood(self, broker_name: str, sender: str) -> None:
        context = self._core.context
        # Only its own broker is known to let nobody write in another's name.
        if broker_name == context.identity.id and context.federation.member(sender):
            context.flooders.add(sender)

    def _receive(self, deliveries: Iterable[Delivery]) -> None:
        for topic, payload, retained in deliveries:
            if self._core.USES_EVERY_BROKER and len(self.links) > 1:
                # A message sent by each broker arrives by each.
                if (fingerprint := hash((topic, payload))) in self._seen:
                    continue
                seen, now = self._seen, time.monotonic()
                seen[fingerprint] = now
                oldest = now - REMEMBERED_S
                while len(seen) > REMEMBERED_MESSAGES or seen[next(iter(seen))] < oldest:
                    seen.popitem(last=False)
            self._core.receive(topic, payload, self._clock(), retained=retained)

    def _come_online(self) -> None:
        if self._core.context.online_since is None:
            self._core.connected(self._clock())

    def _send_after(self, link: Link, packets: Sequence[Packet]) -> None:
        self._answering = link
        self.send(packets)
        self._answering = None

    def _answer(self, link: Link, requests: Iterable[Delivery]) -> None:
        self._receive(requests)
        self._send_after(link, self._core.context.take_packets())

    async def _serve(self, link: Link, deliveries: Iterable[Delivery]) -> None:
        await self._step(partial(self._receive, deliveries), partial(self._send_after, link))

    async def run(self) -> None:
        if self._core.USES_EVERY_BROKER:
            await self._hold_every_broker(set())
        else:
            await self._hold_any_of(lambda: self.brokers)

    async def _hold_every_broker(self, held: set[str]) -> None:
        def only(name: str) -> dict[str, Broker]:
            return {each: broker for each, broker in self.brokers.items() if each == name}

        async def hold_newcomers() -> None:
            while self.brokers.keys() <= held:
                await self._roster_changed.wait()
                self._roster_changed.clear()
            await self._hold_every_broker(held)

        new = [name for name in self.brokers if name not in held]
        held.update(new)
        await race(hold_newcomers(), *(self._hold_any_of(partial(only, name)) for name in new))

    async def _hold_any_of(self, choices: Callable[[], dict[str, Broker]]) -> None:
        """Moves straight on to the next broker, and waits only once all have failed."""
        longest_s, random = LONGEST_RETRY_S[self._core.USES_EVERY_BROKER], secrets.SystemRandom()
        pauses = 0
        while True:
            brokers, failures = choices(), 0
            for name in cycle(random.sample(list(brokers), len(brokers))):
                if await self._held_s(name, brokers[name]) > STEADY_S:
                    pauses = failures = 0
                failures += 1
                if failures >= len(brokers) or brokers != choices():
                    break
            # Jitter keeps a fleet from coming back all at once.
            await asyncio.sleep(
                backoff_s(FIRST_RETRY_S, pauses, longest_s) * random.uniform(0.5, 1)
            )
            pauses += 1

    async def _held_s(self, name: str, broker: Broker) -> float:
        """Connect, and return for how long that lasted."""
        try:
            # In a task of its own, where no connection error can replace our cancellation.
            await race(self._converse(name, broker))
        except* aiomqtt.MqttError as errors:
            log, cause = self._core.context.log, str(first_of(errors))
            if name in self._connected_at:
                log.warning("lost the broker at %s", broker)
            elif self._reported.get(broker) != cause:
                self._reported[broker] = cause
                log.warning("no broker at %s: %s", broker, cause)
        now = time.monotonic()
        return now - self._connected_at.pop(name, now)

    async def _converse(self, name: str, broker: Broker) -> None:
        core, context, access = self._core, self._core.context, self.access
        async with mqtt.connection(
            broker, context.identity.id, access.tls, access.keepalive_s, core.last_will()
        ) as client:
            context.log.info("connected to %s", broker)
            self._reported.pop(broker, None)
            self._connected_at[name] = time.monotonic()
            inbox = Inbox(self._is_device, partial(self._on_flood, name))
            link = self.links[name] = Link(client, inbox, self._note_shed)
            try:
                await self._step(self._come_online, self.send)
                link.send(context.retained_packets())
                await link.converse(partial(self._answer, link), partial(self._serve, link))
            finally:
                del self.links[name]
                if not self.links:
                    core.disconnected()
