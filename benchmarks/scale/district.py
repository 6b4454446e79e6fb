"""One real cloudlet with its Mosquitto, in a federation whose devices are in its genesis block."""

import resource
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import msgspec

from benchmarks.inputs import SEED
from benchmarks.scale.stand_ins import publish_packet
from cloudletchain import member_files as files
from cloudletchain.founders import write_all, write_founders
from common import pki, wire
from common.brokers import Broker
from common.federation import Federation, Progress, Round
from common.founding import Founding, found
from common.ledger.blocks import Genesis
from common.messages import BankOffer, Message, Offer, Score
from common.model import privacy
from common.model.published import REFERENCE_MODEL
from common.model.schema import station_schema
from common.schedule import WEEK_S, Schedule
from common.site import Site
from firmware_sim.rig.clock import MovableClock
from firmware_sim.town import generate_town
from tests.support.daemons import ALARMING, Daemon
from tests.support.mosquitto import require_mosquitto
from tests.support.processes import eventually
from tests.support.town import free_brokers

CLOUDLET = "cloudlet-1"
ROUND = 1
# Of the vehicles: those that ask in each second, that follow their zones' pushes, and that upload.
SHARE = 0.1


def town_sites(count: int, forecourt_share: float = 0.25) -> tuple[Site, ...]:
    forecourts = round(count * forecourt_share)
    return generate_town(SEED, 0, cars=0, chargers=count - forecourts, forecourts=forecourts).sites


def found_district(sites: Sequence[Site], vehicles: int) -> Founding:
    """With the default key and schedule. Its second round opens now."""
    founding = found(
        brokers=free_brokers(1),
        schema=station_schema(),
        terms=privacy.default_terms(),
        schedule=Schedule.every(WEEK_S, starts_at=time.time() - (ROUND + 1) * WEEK_S),
        key_bits=3072,
        sites=sites,
        vehicles=vehicles,
    )
    # Without this past, a round would expect the whole fleet, and open no smaller cohort than half.
    past = Round(ROUND - 1, 1, int(SHARE * vehicles / 2), vehicles, is_over=True)
    return refounded(founding, progress=Progress((past,)))


def refounded(founding: Founding, **changes: object) -> Founding:
    federation = msgspec.structs.replace(founding.federation, id="", **changes)
    return replace(founding, genesis=Genesis(msgspec.msgpack.encode(federation)))


@dataclass
class District:
    founding: Founding
    folder: Path
    cloudlet: Daemon
    clock: MovableClock

    @property
    def federation(self) -> Federation:
        return self.founding.federation

    @property
    def broker(self) -> Broker:
        return Broker.at(self.federation.roster.cloudlet[CLOUDLET].broker)

    def topic(self, kind: type[Message], address: str) -> str:
        return wire.topic(self.federation.id, kind, address)

    def packet(self, sender: str, message: Message, at: float) -> bytes:
        topic, body = (
            self.topic(type(message), message.address(sender)),
            msgspec.msgpack.encode(message),
        )
        identity = self.founding.identities[sender]
        return publish_packet(
            topic, wire.sign(self.federation.id, identity, topic, body, int(at * 1e6))
        )

    def offer(self, station: str, at: float) -> bytes:
        """It changes every two minutes, and a third of the banks have a queue."""
        random, site = Random(f"{station} {at // 120}"), self.founding.sites[station]

        def scores(count: int) -> tuple[Score, ...]:
            return tuple(Score(round(random.gauss(0.5, 0.2), 4), 0.0) for _ in range(count))

        banks = tuple(
            BankOffer(
                bytes(range(random.choice([0, 0, 20]), 0, -2)),
                scores(len(bank.products)),
                scores(len(bank.products)),
            )
            for bank in site.banks
        )
        zone = self.federation.zone_of[station]
        return self.packet(station, Offer(zone, site, REFERENCE_MODEL, at // 120 * 120, banks), at)

    def credential(self, member: str) -> pki.Credential:
        return pki.make_credential(
            self.founding.root, member, now=time.time(), lifetime_s=52 * WEEK_S
        )

    def vehicle_agent(self, member: str) -> Daemon:
        """Yet to start."""
        contents = {
            files.CONFIG: files.config_text("vehicle", {CLOUDLET: self.broker}),
            files.GENESIS: self.founding.genesis.body,
            files.KEY: msgspec.json.encode(self.founding.identities[member]),
            files.CERTIFICATE: self.credential(member).pem(),
        }
        write_all(self.folder / member, contents)
        return Daemon(self.folder / member / files.CONFIG)


@contextmanager
def running(daemon: Daemon) -> Iterator[Daemon]:
    daemon.start()
    try:
        eventually(lambda: daemon.status().get("online"))
        yield daemon
    finally:
        daemon.kill()
    assert not any(map(daemon.logged, ALARMING)), daemon.log.read_text()


@contextmanager
def open_district(founding: Founding) -> Iterator[District]:
    require_mosquitto()
    # Mosquitto inherits it, and holds a file for each device, as this process does.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        alone = replace(founding, identities={CLOUDLET: founding.identities[CLOUDLET]})
        config, clock = (
            write_founders(alone, None, folder / "f")[CLOUDLET],
            MovableClock(folder / "clock"),
        )
        yield District(
            founding, folder, stack.enter_context(running(Daemon(config, clock.program))), clock
        )
