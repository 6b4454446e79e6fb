"""`demo --serve`: the town goes on at real speed, with the same members, broker and ledger."""

import asyncio
import time
from random import Random

from msgspec.structs import replace

from agent.inputs.events import ClaimStation, Reading
from agent.reporting import Reporting
from agent.station.core import StationCore
from agent.vehicle.core import VehicleCore
from common.schedule import DAY_S
from common.shell import Shell
from firmware_sim.demo.driver import Driver
from firmware_sim.demo.traffic import BusyBank
from firmware_sim.fleet import Fleet

RUSH_HOUR_S = 17 * 3600
# The clock moves on this often. Longer would show as a delay in a list, and shorter costs more.
STEP_S = 0.25
STEPS_PER_MOVE = 4
# Cars that choose for themselves. Each follows the lists all the time, which costs a little.
OTHER_DRIVERS = 3
PROVENANCE = "Behind the live pages, the traffic and the cars' movements are generated."


class LiveTown:
    def __init__(self, fleet: Fleet, start: Reading, seed: int) -> None:
        """The first car stays at the driver's command, and begins at `start`."""
        self._fleet, self._stage, rng = fleet, fleet.stage, Random(seed)
        now, sites = self._stage.now, self._stage.founding.sites
        fleet.jump_to(now + (RUSH_HOUR_S - now) % DAY_S)
        fleet.end_scenario()
        devices: list[StationCore | VehicleCore] = [*fleet.stations, *fleet.vehicles]
        for device in devices:
            device.add(Reporting(device.context, device.gate.verdicts))
        self._banks = {
            station: [
                BusyBank(self._stage.shells[station], site, index, rng)
                for index in range(len(site.banks))
            ]
            for station, site in sites.items()
        }
        self.car, *others = (
            self._stage.shells[each.context.identity.id]
            for each in fleet.vehicles[: 1 + OTHER_DRIVERS]
        )
        self.cloudlet: Shell = self._stage.shells[fleet.cloudlets[0].context.identity.id]
        self.car.handle(ClaimStation())
        self.driver = Driver(self.car, start, self._banks, rng)
        self._others = []
        for shell, site in zip(others, rng.choices([*sites.values()], k=len(others)), strict=True):
            elsewhere = replace(start, latitude=site.latitude, longitude=site.longitude)
            self._others.append(Driver(shell, elsewhere, self._banks, rng))

    async def warm_up(self) -> None:
        """Returns once the first car has a live list, so that no page opens on an old one."""
        await self._fleet.ranked_list(0, self.driver.reading)

    def move(self) -> None:
        """Bring the traffic and the cars up to the stage's clock."""
        for driver in (self.driver, *self._others):
            driver.advance(self._stage.now)
        for banks in self._banks.values():
            for bank in banks:
                bank.advance(self._stage.now)

    async def run(self) -> None:
        """Until cancelled. Members tick at different moments, as on separate machines."""
        stage, shells = self._stage, list(self._stage.shells.values())
        steps_per_tick = round(self._fleet.federation.schedule.tick_s / STEP_S)
        ahead_s, step = stage.now - time.monotonic(), 0
        while True:
            stage.now = ahead_s + time.monotonic()
            if step % STEPS_PER_MOVE == 0:
                self.move()
            if step % steps_per_tick == 0:
                for driver in self._others:
                    driver.claim_a_charger()
            for shell in shells[step % steps_per_tick :: steps_per_tick]:
                shell.tick()
            for shell in shells:
                if (alarm_at := shell.core.alarm_at) is not None and alarm_at <= stage.now:
                    shell.advance()
            step += 1
            await asyncio.sleep(STEP_S - time.monotonic() % STEP_S)
