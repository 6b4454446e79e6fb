"""A car in the live town. It goes where its agent's claim says, and otherwise drives about."""

from collections.abc import Mapping, Sequence
from random import Random

from msgspec.structs import replace

from agent.inputs.events import ClaimStation, Reading, Recommend, VisitMade
from agent.vehicle.core import VehicleCore
from agent.vehicle.history import CHARGING_EFFICIENCY
from agent.vehicle.ranking import RankedList
from agent.vehicle.roads import DRIVING_SPEED_KMH, ROAD_OVER_STRAIGHT_LINE
from common.claims import StationClaim
from common.geo import Located, distance_km
from common.shell import Shell
from firmware_sim.demo.traffic import BusyBank, Stop

# In a straight line, so that the car arrives when its list said that it would.
TO_A_STATION_KMH = DRIVING_SPEED_KMH / ROAD_OVER_STRAIGHT_LINE
ABOUT_TOWN_KMH = 8.0
ROAMS_DEGREES = 0.008
# Far faster than driving would, so that a stop is soon wanted again. Never below the first levels.
DRAIN_PER_S = 1 / 3600
LEAST_AMOUNT = 0.01


class Driver:
    def __init__(
        self, shell: Shell, start: Reading, banks: Mapping[str, Sequence[BusyBank]], rng: Random
    ) -> None:
        assert isinstance(shell.core, VehicleCore)
        self.reading = self._start = start
        self._shell, self._car, self._claimer = shell, shell.core.car, shell.core.adviser.claimer
        self._banks, self._rng = banks, rng
        self._waypoint = self._somewhere()
        self._moved_at = self._arrived_at = shell.clock()
        self._stopped: tuple[BusyBank, Stop, StationClaim] | None = None
        shell.handle(start)

    def _somewhere(self) -> Reading:
        north, east = (self._rng.uniform(-ROAMS_DEGREES, ROAMS_DEGREES) for _ in range(2))
        start = self._start
        return replace(start, latitude=start.latitude + north, longitude=start.longitude + east)

    def claim_a_charger(self) -> None:
        """As a driver would, who is low and has no stop in mind."""
        is_low = self.reading.charge_level <= self._start.charge_level
        if is_low and self._claimer.chosen is None and self._stopped is None:
            answer = self._shell.handle(Recommend())
            assert isinstance(answer, RankedList)
            best = next((each for each in answer.ranked if each.kind == "charger"), None)
            if best is not None and answer.live:
                self._shell.handle(ClaimStation(station=best.station_id))

    def advance(self, now: float) -> None:
        elapsed_s, self._moved_at = now - self._moved_at, now
        if self._stopped is not None:
            self._stay(*self._stopped, now)
        elif (chosen := self._claimer.chosen) is None:
            if self._reaches(self._waypoint, ABOUT_TOWN_KMH, elapsed_s):
                self._waypoint = self._somewhere()
        else:
            bank = self._banks[chosen.station][chosen.claim.bank]
            if self._reaches(bank.site, TO_A_STATION_KMH, elapsed_s):
                self._arrive(bank, chosen, now)
        self._shell.handle(self.reading if self._stopped is None else self._filled(now))

    def _reaches(self, place: Located, speed_kmh: float, elapsed_s: float) -> bool:
        here, start, drained = self.reading, self._start, DRAIN_PER_S * elapsed_s
        step_km, left_km = speed_kmh * elapsed_s / 3600, distance_km(here, place)
        share = 1.0 if step_km >= left_km else step_km / left_km
        self.reading = replace(
            here,
            latitude=here.latitude + share * (place.latitude - here.latitude),
            longitude=here.longitude + share * (place.longitude - here.longitude),
            charge_level=max(start.charge_level, here.charge_level - drained),
            fuel_level=here.fuel_level and max(start.fuel_level or 0, here.fuel_level - drained),
        )
        return share == 1

    def _arrive(self, bank: BusyBank, chosen: StationClaim, now: float) -> None:
        car, reading = self._car, self.reading
        if bank.site.kind == "fuel" and car.tank is not None:
            amount = (1 - (reading.fuel_level or 0)) * car.tank.litres
        else:
            room = max(0.0, car.target_charge_level - reading.charge_level)
            amount = room * car.battery_kwh / CHARGING_EFFICIENCY
        product = next(filter(car.takes, bank.products))
        bank.join(stop := Stop(product, amount, 60 * chosen.claim.service_min))
        self._stopped, self._arrived_at = (bank, stop, chosen), now

    def _gained(self, stop: Stop, now: float) -> float:
        """What the car's own gauge has seen."""
        efficiency = CHARGING_EFFICIENCY if stop.product.kind == "charger" else 1.0
        return stop.amount * stop.share_done(now) * efficiency

    def _filled(self, now: float) -> Reading:
        assert self._stopped is not None
        car, reading, (_, stop, _) = self._car, self.reading, self._stopped
        if stop.product.kind == "fuel" and car.tank is not None:
            level = (reading.fuel_level or 0) + self._gained(stop, now) / car.tank.litres
            return replace(reading, fuel_level=min(1.0, level))
        level = reading.charge_level + self._gained(stop, now) / car.battery_kwh
        return replace(reading, charge_level=min(1.0, level))

    def _stay(self, bank: BusyBank, stop: Stop, came_for: StationClaim, now: float) -> None:
        chosen = self._claimer.chosen
        if stop.ended_at is None and chosen not in (None, came_for):
            bank.leave(stop, now)
        if stop.ended_at is None:
            return
        if chosen == came_for:
            self._shell.handle(ClaimStation())
        if stop.started_at is not None and (gained := self._gained(stop, now)) >= LEAST_AMOUNT:
            self._shell.handle(
                VisitMade(
                    latitude=bank.site.latitude,
                    longitude=bank.site.longitude,
                    kind=bank.site.kind,
                    arrived_at=self._arrived_at,
                    started_at=stop.started_at,
                    ended_at=stop.ended_at,
                    amount=gained,
                    connector_kw=stop.product.power_kw,
                    inlet_kw=self._car.inlet_kw(stop.product),
                    charge_level=self.reading.charge_level,
                )
            )
        self.reading, self._stopped = self._filled(now), None
