"""What one car sends and receives, counted by the kernel at its socket, and a month of that.

Every member is real, on one Mosquitto with mutual TLS. Only the clock is simulated.
"""

import asyncio
import socket
import struct
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from random import Random
from ssl import SSLContext
from unittest import mock

from msgspec.structs import replace

from agent.battery.job import Job, Step
from agent.config import Car
from agent.inputs.events import Reading, Recommend
from benchmarks.inputs import SEED
from benchmarks.report import print_table
from benchmarks.scale.district import town_sites
from cloudletchain.founders import shared_broker_files, write_all
from common import mqtt, pki
from common.brokers import Broker
from common.crypto.paillier import encryptor_for
from common.founding import Founding
from common.schedule import DAY_S, WEEK_S
from common.zones import MAX_NEIGHBOURS, MAX_STATIONS
from firmware_sim.demo.batteries import Batteries
from firmware_sim.demo.run import BATTERY_DAYS, found_for
from firmware_sim.fleet import Fleet
from firmware_sim.scenario import Scenario, Visit
from firmware_sim.stage import open_stage
from firmware_sim.town import CENTRE, HYBRID_TANK, STARTS_AT
from tests.support.battery import honest_steps
from tests.support.mosquitto import Mosquitto
from tests.support.town import free_brokers

ZONES = 1 + MAX_NEIGHBOURS
# At each station, between 07:00 and 19:00.
VISITS_A_DAY = 20
# The fewest for a round's sum to be opened.
CARS = 5
CAR = "vehicle-1"
OPEN_S = 480
MONTH_DAYS = 365 / 12
# IPv4, and TCP with timestamps.
HEADER_BYTES = 52
# Loopback's segments are larger, and its acknowledgements fewer, than a mobile network's.
SEGMENT_BYTES = 1348
# Of Linux's `tcp_info`: bytes acknowledged and received, then segments with data, in and out.
TCP_INFO = struct.Struct("120xQQ16xII")


def _scenario() -> Scenario:
    """Full zones, a few kilometres apart. The cars stop in the first."""
    random, sites = Random(SEED), town_sites(ZONES * MAX_STATIONS)
    sites = tuple(
        replace(site, latitude=CENTRE[0] + at // MAX_STATIONS / 20, longitude=CENTRE[1], hours=())
        for at, site in enumerate(random.sample(sites, len(sites)))
    )
    visits = []
    for at, site in enumerate(sites):
        # Only the first zone posts receipts. The others need just enough of a past to forecast.
        for day in range(0 if at < MAX_STATIONS else 5, 7):
            for _ in range(VISITS_A_DAY):
                bank = random.randrange(len(site.banks))
                start = STARTS_AT + day * DAY_S + random.uniform(7, 19) * 3600
                end = start + 60 * random.uniform(*(15, 45) if site.kind == "charger" else (3, 8))
                car = at if at < CARS and not any(v.car == at for v in visits[-140:]) else None
                product, amount = site.banks[bank].products[0], random.uniform(15, 35)
                visits.append(Visit(at, bank, product, start, end, amount, car, 0, 0, 0.95))
    cars = (Car(30.0, {"ccs2": 100.0, "type2": 11.0}, tank=HYBRID_TANK),) * CARS
    return Scenario(sites, cars, tuple(visits), STARTS_AT, STARTS_AT + WEEK_S, ())


class Meter:
    """Charges each segment for its own headers and for an acknowledgement's."""

    def __init__(self) -> None:
        self.socket: socket.socket | None = None
        # The one that was first read. Reading it fails if the connection has been lost since.
        self._metered: socket.socket | None = None
        self._read = 0.0

    def take_bytes(self) -> float:
        """Since the last call."""
        self._metered = self._metered or self.socket
        info = self._metered.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCP_INFO.size)
        sent, received, *segments = TCP_INFO.unpack(info)
        headers = 2 * sum(segments) + 1.5 * (sent + received) / SEGMENT_BYTES
        before, self._read = self._read, sent + received + HEADER_BYTES * headers
        return self._read - before


@contextmanager
def metered(tls: SSLContext) -> Iterator[Meter]:
    """Meters the one connection that is made with `tls`."""
    meter, dial = Meter(), mqtt.dial

    async def noting_dial(broker: Broker, context: SSLContext) -> socket.socket:
        connected = await dial(broker, context)
        if context is tls:
            meter.socket = connected
        return connected

    with mock.patch.object(mqtt, "dial", noting_dial):
        yield meter


def _tls(founding: Founding, member: str) -> SSLContext:
    credential = pki.make_credential(founding.root, member, now=time.time(), lifetime_s=3600)
    return mqtt.tls_context(founding.federation.root_certificate, credential)


@dataclass
class Costs:
    """In bytes."""

    connecting: float = 0
    ping: float = 0
    connected_hour: float = 0
    opening_list: float = 0
    list_hour: float = 0
    battery_model: float = 0
    round: float = 0


async def _ping_bytes(founding: Founding, broker: Broker) -> float:
    with metered(tls := _tls(founding, CAR)) as meter:
        async with mqtt.connection(broker, CAR, tls, keepalive_s=2):
            meter.take_bytes()
            # The first is sent after two or three seconds, and the second after four or more.
            await asyncio.sleep(3.8)
            return meter.take_bytes()


async def _train(job: Job) -> tuple[Step, ...]:
    """Noise alone, which is as long as any update."""
    return honest_steps(job.terms)


async def _follow_lists(fleet: Fleet, meter: Meter, costs: Costs) -> None:
    stage, car = fleet.stage, fleet.stage.shells[CAR]
    here = Reading(latitude=CENTRE[0], longitude=CENTRE[1], charge_level=0.3, fuel_level=0.5)

    async def drive(seconds: float) -> None:
        for _ in range(round(seconds / fleet.federation.schedule.tick_s)):
            fleet.jump_to(stage.now)
            await stage.tick()

    await drive(20)
    costs.connecting = meter.take_bytes()
    car.handle(Recommend(reading=here))
    await drive(10)
    costs.opening_list = meter.take_bytes()
    await drive(OPEN_S)
    costs.list_hour = meter.take_bytes() * 3600 / OPEN_S
    ranked = car.handle(Recommend())
    assert ranked.live
    assert len(ranked.ranked) + sum(ranked.excluded.values()) == ZONES * MAX_STATIONS
    assert not car.core.dropped


async def _take_part(fleet: Fleet, meter: Meter, costs: Costs) -> None:
    stage, federation = fleet.stage, fleet.federation
    home = federation.zone[federation.zone_of[next(iter(stage.founding.sites))]]
    await stage.stop(*federation.station.keys() - {*home.stations})
    for _hour in range(2):
        # By the second hour the list has closed.
        for _ in range(6):
            stage.now += 600
            await stage.tick()
        costs.connected_hour = meter.take_bytes()
    batteries = Batteries(fleet, days=BATTERY_DAYS)
    await batteries.publish()
    costs.battery_model = meter.take_bytes()
    await batteries.train(_train)
    _shared_table = encryptor_for(federation.layout.key, 7 * VISITS_A_DAY * MAX_STATIONS)
    await fleet.upload(0)
    await fleet.open_round(0)
    costs.round = meter.take_bytes()
    assert fleet.vehicles[0].learner.rounds["0"].in_cohort
    assert fleet.vehicles[0].battery.trainee.budget().updates_sent == 1


async def _measure(folder: Path) -> Costs:
    scenario, costs, (broker,) = _scenario(), Costs(), free_brokers(1)
    founding = found_for(scenario, cloudlets=4, key_bits=3072)
    assert [len(zone.stations) for zone in founding.federation.zone.values()] == [
        MAX_STATIONS
    ] * ZONES
    write_all(folder, shared_broker_files(founding.federation, founding.root, broker))
    (mosquitto := Mosquitto(folder)).start_as_configured(broker)
    try:
        async with open_stage(founding, broker, folder, STARTS_AT + 6.5 * DAY_S) as stage:
            fleet = Fleet(stage, scenario, batteries=1)
            fleet.jump_to(stage.now)
            for member, shell in stage.shells.items():
                shell.network.access.tls = _tls(founding, member)
            with metered(stage.shells[CAR].network.access.tls) as meter:
                await stage.connect()
                await _follow_lists(fleet, meter, costs)
                await _take_part(fleet, meter, costs)
        costs.ping = await _ping_bytes(founding, broker)
    finally:
        mosquitto.kill()
    return costs


def run_traffic() -> None:
    with tempfile.TemporaryDirectory() as folder:
        costs = asyncio.run(_measure(Path(folder)))
    receipts = 7 * VISITS_A_DAY * MAX_STATIONS
    # Each with how often it falls in a day: usually, and with the list open for both hours.
    items = [
        ("Connecting: TLS, notices and sync", costs.connecting, 4, 4),
        ("A connected hour: pings, reports and sync", costs.connected_hour + 60 * costs.ping, 4, 4),
        (f"Opening a list of {ZONES} new zones", costs.opening_list, 2, 8),
        ("An hour of its changes, claims and decoys", costs.list_hour, 0.5, 2),
        ("A battery model", costs.battery_model, 1 / 7, 1 / 7),
        (
            f"A round: {receipts:,} receipts, upload, battery update, model",
            costs.round,
            1 / 7,
            1 / 7,
        ),
    ]
    rows = [
        [name, size / 1e3, *(size * times * MONTH_DAYS / 1e6 for times in daily)]
        for name, size, *daily in items
    ]
    print_table(
        "scale: a car's data",
        ("", "Each, kB", "MB a month, list open 30 min a day", "Open for both hours"),
        [*rows, ["All", "", *(sum(row[at] for row in rows) for at in (2, 3))]],
    )
