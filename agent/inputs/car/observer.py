"""Makes the agent's events out of the car's signals. It has no I/O and no clock.

It works in uptime, and dates an event only as it gives it out. So a clock that is set in the middle
of a charge changes neither its length nor its amount.
"""

import math
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import asdict, replace

from agent.config import Car
from agent.inputs.car.arrivals import Arrivals
from agent.inputs.car.fixes import Fix
from agent.inputs.car.profile import Quantity
from agent.inputs.car.sampler import Sampler
from agent.inputs.car.signals import LIVE_S, Signals
from agent.inputs.car.stops import Charges, Refuels, Stop
from agent.inputs.events import BatterySamples, Reading, VisitMade

READ_EVERY_S = 2.0
LEAST_AMOUNT = 0.05

Event = Reading | VisitMade | BatterySamples


class Observer:
    def __init__(self, car: Car) -> None:
        self.signals = Signals()
        self._sampler = Sampler(self.signals)
        # Charges and refuels that made no visit, by reason.
        self.skipped: Counter[str] = Counter()
        self._car = car
        self._charges = Charges(self.signals, has_engine=car.tank is not None)
        self._refuels = Refuels(self.signals, car.tank.litres) if car.tank else None
        self._arrivals = Arrivals(self.signals)
        self._read_at = -math.inf

    def note(self, quantity: Quantity, value: float, at: float) -> None:
        self.signals.note(quantity, value, at)
        if quantity == "current_a" and (volts := self.signals.value("voltage_v", at)):
            self._charges.note(value * volts / 1000, at)
            self._sampler.note(value, volts, at)
        elif quantity == "fuel_level" and self._refuels:
            self._refuels.note(value, at)

    def note_fix(self, fix: Fix, at: float) -> None:
        self.signals.note_fix(fix, at)

    def events(self, now: float, origin: float, *, is_last: bool = False) -> Iterator[Event]:
        """Call after each batch of signals, and every second. `origin` is uptime zero's date."""
        for stops in (self._charges, self._refuels):
            stop = stops and stops.take_ended(now, is_last=is_last)
            if stop and (visit := self._visit(stop, now, origin)):
                yield visit
        self._arrivals.look(now)
        if samples := self._sampler.take(now, origin, is_last=is_last):
            yield samples
        if now - self._read_at >= READ_EVERY_S and (reading := self._reading(now)):
            self._read_at = now
            yield reading

    def _reading(self, now: float) -> Reading | None:
        conditions, fuel_level = self.signals.conditions(now), self.signals.value("fuel_level", now)
        if conditions is None or conditions.charge_level is None:
            return None
        if self._car.tank is not None and fuel_level is None:
            return None
        return Reading(
            **asdict(conditions),
            fuel_level=fuel_level,
            battery_health=self.signals.value("battery_health", now),
            lifetime_s=LIVE_S,
        )

    def _visit(self, stop: Stop, now: float, origin: float) -> VisitMade | None:
        signals, arrival = self.signals, self._arrivals.take(stop)
        # A fix that came only later will do, if the car is still there.
        later = None if signals.has_left(stop.start, now) else signals.conditions(now)
        conditions = stop.start.value or (later and replace(later, charge_level=None))
        if stop.flaw is not None or conditions is None or stop.amount < LEAST_AMOUNT:
            self.skipped[stop.flaw or ("too little" if conditions else "no position")] += 1
            return None
        arrived_at = stop.start.at
        if arrival is not None:
            arrived_at, conditions = arrival.at, replace(conditions, speed_kmh=arrival.value)
        return VisitMade(
            **asdict(conditions),
            kind=stop.kind,
            arrived_at=origin + arrived_at,
            started_at=origin + stop.start.at,
            ended_at=origin + stop.ended_at,
            amount=stop.amount,
            peak_kw=stop.peak_kw,
        )
