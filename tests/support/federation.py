"""A small town, and ways to drive one core of it without a broker."""

from contextlib import asynccontextmanager

import msgspec

from agent.config import PrivacyDemands
from agent.station.core import StationCore
from agent.vehicle.core import VehicleCore
from cloudlet.core import CloudletCore
from common import wire
from common.context import Context
from common.state import State
from firmware_sim.demo.run import found_for
from firmware_sim.fleet import Fleet
from firmware_sim.stage import open_stage
from firmware_sim.town import generate_town

# No two of its visits are ambiguous, so every one of the fleet's can be matched.
TOWN = generate_town(seed=4, days=14, cars=10, chargers=4, forecourts=2)
NOON = TOWN.starts_at + 12 * 3600
# How the ids of founders, and of cloudlets that join later, begin.
CLOUDLETS = ("cloudlet", "edge")


def small_founding(town=TOWN, cloudlets=4, **options):
    return found_for(town, cloudlets=cloudlets, key_bits=2048, **options)


@asynccontextmanager
async def running_fleet(founding, broker, folder, town=TOWN, batteries=0):
    async with open_stage(founding, broker, folder, NOON) as stage:
        fleet = Fleet(stage, town, batteries)
        await stage.connect()
        yield fleet


def signed(founding, sender, message, at):
    """The topic and payload with which `sender` would publish this."""
    federation_id, body = founding.federation.id, msgspec.msgpack.encode(message)
    topic = wire.topic(federation_id, type(message), message.address(sender))
    return topic, wire.sign(
        federation_id, founding.identities[sender], topic, body, round(at * 1e6)
    )


class Bench:
    """One connected core, whose packets are collected and whose records survive `restart`."""

    def __init__(self, founding, member, now=NOON, demands=None, site=None, battery=None):
        self.battery = battery
        self.founding, self.member, self.now = founding, member, now
        self.demands, self.site = demands or PrivacyDemands(), site or founding.sites.get(member)
        self.stored, self.packets, self.archive = [], [], [founding.genesis.final]
        self.restart()

    def restart(self):
        identity = self.founding.identities[self.member]
        context = Context(self.founding.genesis, identity, State(self.stored), self.now)
        if self.member.startswith(CLOUDLETS):
            self.core = CloudletCore(context, self.archive)
        elif self.member.startswith("station"):
            self.core = StationCore(context, self.site, self.demands)
        else:
            self.core = VehicleCore(context, TOWN.cars[0], self.demands, self.battery)
        self.core.connected(self.now)
        self._collect()
        self.packets.clear()

    @property
    def federation(self):
        return self.core.context.federation

    def _collect(self):
        while self.core.context.jobs:
            self.core.work(self.now)
        blocks, writes, packets = self.core.take_effects()
        self.archive += blocks
        self.stored += writes
        self.packets += packets

    def tick(self, times=1):
        for _ in range(times):
            self.now += self.founding.federation.schedule.tick_s
            self.core.tick(self.now)
            self._collect()

    def wait(self, seconds):
        """Ring the alarms that fall within this time, with no tick."""
        until = self.now + seconds
        while (at := self.core.alarm_at) is not None and at <= until:
            self.now = max(self.now, at)
            self.core.advance(self.now)
            self._collect()
        self.now = until

    def handle(self, request):
        result = self.core.handle(request, self.now)
        self._collect()
        return result

    def deliver(self, topic, payload, retained=False):
        self.core.receive(topic, payload, self.now, retained=retained)
        self._collect()

    def receive(self, sender, message):
        self.now += 0.001
        self.deliver(*signed(self.founding, sender, message, self.now))

    def take(self, kind):
        """The messages of this kind that it has sent since the last call."""
        taken = [packet for packet in self.packets if wire.kind_of(packet.topic) == kind.KIND]
        self.packets = [packet for packet in self.packets if packet not in taken]
        return [wire.unpack(kind, each.payload)[1] for each in taken]
