"""A scenario's whole federation on a stage, fed its visits as the clock passes them."""

from collections import deque
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from agent.config import PrivacyDemands
from agent.inputs.events import Reading, Recommend, VisitEnded, VisitMade
from agent.station.core import StationCore
from agent.vehicle.core import VehicleCore
from agent.vehicle.ranking import RankedList
from common.errors import InputError
from firmware_sim.battery.packs import BATTERY
from firmware_sim.scenario import Scenario
from firmware_sim.stage import Stage


class Fleet:
    def __init__(self, stage: Stage, scenario: Scenario, batteries: int = 0) -> None:
        """The first so many cars watch their `batteries`."""
        self.stage = stage
        self.federation = federation = stage.founding.federation
        self._to_come = deque(scenario.happenings())
        demands = PrivacyDemands()
        self.cloudlets = [stage.start_cloudlet(member) for member in federation.roster.cloudlet]
        self.stations = [
            stage.start(station, partial(StationCore, site=site, demands=demands))
            for station, site in stage.founding.sites.items()
        ]
        cars = zip(federation.vehicles, scenario.cars, strict=True)
        self.vehicles = [
            stage.start(
                member,
                partial(
                    VehicleCore,
                    car=car,
                    demands=demands,
                    battery=BATTERY if at < batteries else None,
                ),
            )
            for at, (member, car) in enumerate(cars)
        ]

    def jump_to(self, moment: float) -> None:
        now = self.stage.now = max(self.stage.now, moment)
        while self._to_come and self._to_come[0].at <= now:
            _, visit, event = self._to_come.popleft()
            car = visit.car if isinstance(event, VisitMade) else None
            agent = self.stations[visit.site] if car is None else self.vehicles[car]
            # A real log can put more cars on a bank than it has ports, and crowd a visit out.
            with suppress(InputError):
                agent.handle(event, now)
        for shell in self.stage.shells.values():
            shell.flush()

    def end_scenario(self) -> None:
        """Free the ports that its visits hold, and play no more of it."""
        now = self.stage.now
        for _, visit, event in self._to_come:
            if isinstance(event, VisitEnded) and visit.started_at <= now:
                with suppress(InputError):
                    self.stations[visit.site].handle(replace(event, at=now, amount=0.0), now)
        self._to_come.clear()

    def _running(self) -> list[VehicleCore]:
        return [car for car in self.vehicles if car.context.identity.id in self.stage.shells]

    async def upload(self, round_number: int) -> None:
        self.jump_to(self.federation.schedule.opens_at(round_number))
        await self.stage.run_until(
            f"the uploads of round {round_number}",
            lambda: all(
                car.learner.delivery.has_delivered(round_number) for car in self._running()
            ),
        )

    async def open_round(self, round_number: int) -> None:
        self.jump_to(self.federation.schedule.settles_at(round_number))
        await self.stage.run_until(
            f"the model of round {round_number}",
            lambda: all(car.models.round == round_number for car in self._running()),
        )

    async def ranked_list(self, car: int, reading: Reading) -> RankedList:
        # One tick for the stations to make offers, and one for the cloudlets to list them.
        await self.stage.tick()
        await self.stage.tick()
        shell = self.stage.shells[self.vehicles[car].context.identity.id]
        shell.handle(reading)

        def ask() -> RankedList:
            ranked = shell.handle(Recommend())
            assert isinstance(ranked, RankedList)
            return ranked

        ask()
        await self.stage.run_until("a live list", lambda: ask().live)
        return ask()
