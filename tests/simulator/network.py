"""Carries packets to whoever subscribes: promptly when calm, and in a storm as it pleases."""

from collections import Counter
from functools import cache
from typing import NamedTuple

from common import wire
from common.ledger.messages import Heartbeat

LATENCY_S = (0.002, 0.04)
LONGEST_DELAY_S = 4.0


class Weather(NamedTuple):
    # Each packet's chances, on each link.
    loss: float = 0.0
    duplication: float = 0.0
    delay: float = 0.0
    longest_delay_s: float = 0.0
    # Whether to cut off the first cloudlet that decides a block, before it can tell the others.
    is_spiteful: bool = False

    @classmethod
    def draw(cls, rng):
        return cls(
            loss=rng.choice((0.0, 0.05, 0.15, 0.4)),
            duplication=rng.choice((0.0, 0.03, 0.1)),
            delay=rng.choice((0.0, 0.1, 0.3, 0.7)),
            longest_delay_s=rng.choice((0.3, 1.5, LONGEST_DELAY_S)),
            is_spiteful=rng.random() < 0.4,
        )


def below_federation(topic):
    return topic.split("/", 2)[2]


@cache
def _matches(filters, topic):
    levels = topic.split("/")
    return any(
        len(wanted) == len(levels)
        and all(each in ("+", level) for each, level in zip(wanted, levels, strict=True))
        for wanted in (each.split("/") for each in filters)
    )


class Network:
    def __init__(self, clock, rng, counts: Counter):
        self.nodes = {}
        self.weather = Weather()
        self._clock, self._rng, self._counts = clock, rng, counts
        # Pairs of sender and receiver.
        self._cut = set()
        self._last_arrival = {}

    def partition(self):
        names = self._rng.sample(list(self.nodes), len(self.nodes))
        border = self._rng.randint(1, len(names) // 2)
        sides = self._rng.sample((names[:border], names[border:]), 2)
        self._cut = {(sender, receiver) for sender in sides[0] for receiver in sides[1]}
        if self._rng.random() < 0.35:
            self._counts["partitions", "one-way"] += 1
        else:
            self._cut |= {(receiver, sender) for sender, receiver in self._cut}
            self._counts["partitions", "two-way"] += 1

    def on_first_to_decide(self, name):
        if self.weather.is_spiteful:
            self._counts["partitions", "around the first to decide"] += 1
            self._cut = {(name, other) for other in self.nodes if other != name}

    def mend(self):
        self._cut = set()

    def heal(self):
        self.mend()
        self.weather = Weather()

    def publish(self, sender, topic, payload):
        address = below_federation(topic)
        # A broker echoes everything. Only a heartbeat's echo is of use, so most are left out.
        echoes = wire.kind_of(topic) == Heartbeat.KIND or self._rng.random() < 0.05
        for name, node in self.nodes.items():
            if (echoes or name != sender) and _matches(node.filters, address):
                self.carry(sender, node, topic, payload)

    def carry(self, sender, node, topic, payload):
        random, weather, link = self._rng.random, self.weather, (sender, node.name)
        if link in self._cut:
            self._counts["packets", "cut off"] += 1
        elif weather.loss and random() < weather.loss:
            self._counts["packets", "lost"] += 1
        else:
            self._deliver(link, node, topic, payload)
            if weather.duplication and random() < weather.duplication:
                self._counts["packets", "duplicated"] += 1
                self._deliver(link, node, topic, payload)

    def _deliver(self, link, node, topic, payload):
        random, weather = self._rng.random, self.weather
        arrival = self._clock.now + LATENCY_S[0] + random() * (LATENCY_S[1] - LATENCY_S[0])
        if weather.delay and random() < weather.delay:
            self._counts["packets", "delayed"] += 1
            arrival += random() * weather.longest_delay_s
        if arrival < self._last_arrival.get(link, 0.0):
            self._counts["packets", "reordered"] += 1
        self._last_arrival[link] = arrival
        self._clock.at(arrival, node.receive, topic, payload)
