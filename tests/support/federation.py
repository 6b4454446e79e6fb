"""A small town, and ways to drive one core of it without a broker."""

from contextlib import asynccontextmanager

import msgspec

from agent.config import PrivacyDemands
from agent.station.core import StationCore
from agent.vehicle.core import VehicleCore
from cloudlet.core import CloudletCore
from common import wire
from common.core import Context
from common.state import State
from firmware_sim.demo.run import found_for
from firmware_sim.fleet import Fleet
from firmware_sim.stage import open_stage
from firmware_sim.town import generate_town

# No two of its visits are ambiguous, so every one of the fleet's can be matched.
TOWN = generate_town(seed=4, days=14, cars=10, chargers=4, forecourts=2)
NOON = TOWN.starts_at + 12 * 3600


def small_founding(town=TOWN, cloudlets=4, **options):
    return found_for(town, cloudlets=cloudlets, key_bits=2048, **options)


@asynccontextmanager
async def running_fleet(founding, broker, folder, town=TOWN):
    async with open_stage(founding, broker, folder, NOON) as stage:
        fleet = Fleet(stage, town)
        await stage.connect()
        yield fleet


def signed(founding, sender, message, at):
    """The topic and payload with which `sender` would publish this."""
    federation = founding.federation
    topic = wire.topic(federation, type(message), message.address(sender))
    body = msgspec.msgpack.encode(message)
    return topic, wire.sign(federation, founding.identities[sender], topic, body, round(at * 1e6))


class Bench:
    """One connected core, whose packets are collected and whose records survive `restart`."""

    def __init__(self, founding, member, now=NOON, demands=None, site=None):
        self.founding, self.member, self.now = founding, member, now
        self.demands, self.site = demands or PrivacyDemands(), site or founding.sites.get(member)
        self.stored, self.packets = [], []
        self.restart()

    def restart(self):
        federation = self.founding.federation
        context = Context(
            federation, self.founding.identities[self.member], State(self.stored), self.now
        )
        match federation.members[self.member][0]:
            case "cloudlet":
                self.core = CloudletCore(context)
            case "station":
                self.core = StationCore(context, self.site, self.demands)
            case "vehicle":
                self.core = VehicleCore(context, TOWN.cars[0], self.demands)
        self.core.connected(self.now)
        self._collect()
        self.packets.clear()

    def _collect(self):
        while self.core.context.jobs:
            self.core.work(self.now)
        writes, packets = self.core.take_effects()
        self.stored += writes
        self.packets += packets

    def tick(self, times=1):
        for _ in range(times):
            self.now += self.founding.federation.schedule.tick_s
            self.core.tick(self.now)
            self._collect()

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
        return [wire.verify(self.founding.federation, kind, each.payload).message for each in taken]
