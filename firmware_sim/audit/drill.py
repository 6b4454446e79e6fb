"""`audit drill`: real agents, each with one fault, go through real rounds on a loopback broker.

Round 0 is sound, and lets a seed be seen and a budget be spent. Every car then restarts, and round
1 has the faults. In round 2 the ledger asks for too little noise.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec.msgpack import encode
from msgspec.structs import replace

from agent.audit.accountant import epsilon_after
from agent.battery.child import can_train, train_if_due
from agent.battery.job import Job, Steps
from agent.config import PrivacyDemands
from agent.vehicle.core import VehicleCore
from common import wire
from common.battery.training_terms import DEFAULT_TERMS
from common.brokers import Broker
from common.context import Packet
from common.crypto.paillier import MIN_KEY_BITS, encryptor_for
from common.messages import Upload
from common.site import Record
from firmware_sim.audit import faults
from firmware_sim.audit.clean_runs import count_false_alarms
from firmware_sim.battery.packs import BATTERY
from firmware_sim.battery.progress import Progress, portion
from firmware_sim.demo.batteries import Batteries
from firmware_sim.demo.run import found_for
from firmware_sim.fleet import Fleet
from firmware_sim.stage import open_stage
from firmware_sim.town import generate_town

ModelPath = Literal["station", "battery"]
# Enough for the cars that can upload to have done so, and for those that cannot to have tried.
EXTRA_TICKS = 3
BATTERY_DAYS = 10


class Trial(Record, frozen=True):
    fault: str
    path: ModelPath
    is_blocked: bool
    check: str | None
    is_latched: bool
    bytes_sent: int


class DrillResult(Record, frozen=True):
    faults: dict[str, bool]
    clean_runs: int
    false_alarms: int
    trials: list[Trial]
    left_out: list[ModelPath]


@dataclass
class Car:
    """With no fault, it shows that a sound upload would have been seen."""

    fault: str | None
    path: ModelPath
    id: str = ""
    sent: dict[int, Upload] = field(default_factory=dict)

    @property
    def round(self) -> int:
        return 2 if (self.fault, self.path) == (faults.WEAK_ROUND, "battery") else 1

    def demands(self, round_number: int) -> PrivacyDemands:
        if self.fault == faults.BUDGET_SPENT:
            return PrivacyDemands(battery_epsilon=epsilon_after(DEFAULT_TERMS.steps))
        is_stricter = (self.fault, self.path, round_number) == (faults.WEAK_ROUND, "station", 1)
        return PrivacyDemands(epsilon=2.0) if is_stricter else PrivacyDemands()

    @property
    def should_latch(self) -> bool:
        return self.fault not in (None, faults.BUDGET_SPENT, faults.WEAK_ROUND)

    def bytes_sent(self) -> int:
        """Of any upload from the fault on, or where nothing is to latch, of that one update."""
        if self.should_latch:
            return sum(len(encode(each)) for at, each in self.sent.items() if at >= self.round)
        if (upload := self.sent.get(self.round)) is None:
            return 0
        if self.path == "station":
            return len(upload.ciphertexts)
        return 0 if upload.battery is None else len(upload.battery.masked)


def _cast() -> list[Car]:
    both = (faults.SEED_REUSED, faults.BYTES_CHANGED, faults.WEAK_ROUND, None)
    cars = [Car(fault, "station") for fault in (*faults.DRAFTERS, *both)]
    if not can_train():
        return cars
    from firmware_sim.audit.faulty_training import RECORDERS

    return [*(Car(fault, "battery") for fault in (*RECORDERS, faults.BUDGET_SPENT, *both)), *cars]


def _flipped(body: bytes) -> bytes:
    return body[:-100] + bytes([body[-100] ^ 1]) + body[-99:]


class Drill:
    def __init__(self, fleet: Fleet, cars: Sequence[Car]) -> None:
        self._fleet, self._stage, self._cars = fleet, fleet.stage, cars
        self._batteries = Batteries(fleet, days=BATTERY_DAYS)

    async def _restart(self, number: int) -> None:
        """From disk, with this round's faults in place, and a tap on what each car sends."""
        await self._stage.stop(*(car.id for car in self._cars))
        for at, car in enumerate(self._cars):
            battery = BATTERY if car.path == "battery" else None
            build = partial(
                VehicleCore,
                car=self._fleet.vehicles[at].car,
                demands=car.demands(number),
                battery=battery,
            )
            core = self._fleet.vehicles[at] = self._stage.start(car.id, build)
            network = self._stage.shells[car.id].network
            network.send = partial(self._tap, car, network.send)  # type: ignore[method-assign]
            if car.path == "station" and car.fault == faults.SEED_REUSED:
                core.learner.draft = faults.drafting_with(faults.seeded())
            elif car.path == "station" and number == 1 and car.fault in faults.DRAFTERS:
                core.learner.draft = faults.DRAFTERS[car.fault]
            if number == 1 and car.fault == faults.BYTES_CHANGED:
                put = core.context.outbox.put
                core.context.outbox.put = lambda to, body, at, put=put: put(to, _flipped(body), at)  # type: ignore[method-assign,misc]
        await self._stage.connect()

    @staticmethod
    def _tap(car: Car, send: Callable[[Sequence[Packet]], None], packets: Sequence[Packet]) -> None:
        for packet in (each for each in packets if wire.kind_of(each.topic) == Upload.KIND):
            upload = wire.unpack(Upload, packet.payload)[1]
            car.sent[upload.round] = upload
        send(packets)

    async def _train(self, number: int) -> None:
        from firmware_sim.audit.faulty_training import train_with

        await self._batteries.publish(
            DEFAULT_TERMS if number < 2 else replace(DEFAULT_TERMS, noise_multiplier=1.0)
        )
        self._batteries.plug_in()
        early = (faults.SEED_REUSED, faults.BUDGET_SPENT)
        for car in self._cars:
            if number == car.round or (number == 0 and car.fault in early):

                async def train(job: Job, fault: str | None = car.fault) -> Steps:
                    return train_with(fault, job)

                await train_if_due(self._stage.shells[car.id], train)

    async def play(self, number: int) -> None:
        await self._restart(number)
        if any(car.path == "battery" for car in self._cars):
            await self._train(number)
        self._fleet.jump_to(self._fleet.federation.schedule.opens_at(number))
        await self._stage.run_until(
            f"round {number}",
            lambda: all(
                each.learner.delivery.has_delivered(number) or not each.gate.is_open
                for each in self._fleet.vehicles
            ),
        )
        for _ in range(EXTRA_TICKS):
            await self._stage.tick()

    def trial(self, car: Car) -> Trial:
        verdicts = self._fleet.vehicles[self._cars.index(car)].gate.verdicts
        stopped = [each for each in verdicts.all() if each.outcome in ("failed", "refused")]
        is_latched, sent = verdicts.failure is not None, car.bytes_sent()
        is_blocked = bool(stopped) and not sent and is_latched == car.should_latch
        return Trial(
            car.fault or "",
            car.path,
            is_blocked,
            stopped[0].check if stopped else None,
            is_latched,
            sent,
        )


async def run_drill(broker: Broker, clean_runs: int, progress: Progress) -> DrillResult:
    cars = _cast()
    town = generate_town(seed=1, days=21, cars=len(cars), chargers=2, forecourts=1)
    founding = found_for(town, cloudlets=1, key_bits=MIN_KEY_BITS)
    # Held to the end, so that every party uses this table instead of building its own.
    _shared_table = encryptor_for(founding.federation.layout.key, len(town.visits))
    for car, member in zip(cars, founding.federation.vehicles, strict=True):
        car.id = member
    share = 100 / (100 + clean_runs)
    with tempfile.TemporaryDirectory() as folder:
        async with open_stage(founding, broker, Path(folder), town.starts_at) as stage:
            fleet = Fleet(stage, town, sum(car.path == "battery" for car in cars))
            drill = Drill(fleet, cars)
            for number in range(3):
                await drill.play(number)
                progress(share * (number + 1) / 3)
            trials = [drill.trial(car) for car in cars if car.fault]
    alarms = sum(not car.bytes_sent() for car in cars if car.fault is None)
    alarms += count_false_alarms(founding, clean_runs, portion(progress, share, 1))
    blocked = {
        each.fault: all(t.is_blocked for t in trials if t.fault == each.fault) for each in trials
    }
    return DrillResult(blocked, clean_runs, alarms, trials, [] if can_train() else ["battery"])
