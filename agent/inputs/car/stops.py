"""Finds charges and refuels in the car's signals. Times are uptimes."""

from dataclasses import dataclass

from agent.inputs.car.signals import LIVE_S, Heard, Signals
from agent.inputs.events import Conditions
from common.site import Kind

# Under a wall socket's least, and over a current sensor's offset.
FLOWING_KW = 0.5
# Braking to a halt, or a charger's insulation test, is over sooner.
BLIP_S = 20.0
# A charger that shares its power pauses, and a nozzle is lifted again, for less than this.
PAUSE_S = 120.0
LEAST_CHARGE_S = 60.0
# Of the tank. A gauge wavers by the first, and a slope moves it by less than the second.
GAUGE_NOISE = 0.01
LEAST_REFUEL = 0.08


@dataclass
class Stop:
    kind: Kind
    # The conditions at the start, if there was a position by then.
    start: Heard[Conditions | None]
    ended_at: float
    amount: float = 0.0
    peak_kw: float | None = None
    # Why its times or its amount cannot be trusted.
    flaw: str | None = None


class Charges:
    def __init__(self, signals: Signals, *, has_engine: bool) -> None:
        self._signals = signals
        self._has_engine = has_engine
        # The plug has been seen to stay in since a charge ended.
        self._is_still_plugged = False
        self._charge: Stop | None = None
        # The last sample's time and power, which is zero unless it flowed.
        self._before: tuple[float, float] | None = None

    def note(self, power_kw: float, at: float) -> None:
        signals, charge = self._signals, self._charge
        plugged = signals.value("plugged", at)
        # Braking charges it too, and so does a hybrid's engine.
        is_flowing = power_kw > FLOWING_KW and signals.motion.is_standing and plugged != 0
        before_at, before_kw = self._before or (at, 0.0)
        is_unbroken = self._before is not None and at - before_at <= LIVE_S
        self._before = (at, power_kw * is_flowing)
        self._is_still_plugged &= is_unbroken and bool(plugged)
        if charge is not None and before_kw:
            if is_unbroken:
                charge.amount += before_kw * (at - before_at) / 3600
            else:
                charge.flaw = "the bus fell silent"
            charge.ended_at = at
        if charge is None and is_flowing:
            flaw = None
            if not is_unbroken:
                flaw = "its start was not seen"
            elif self._has_engine and plugged is None:
                flaw = "it may have been the engine"
            elif self._is_still_plugged:
                # Such as a top-up, or heating the cabin. To the station it is the same visit.
                flaw = "it had not been unplugged"
            start = signals.heard(signals.conditions(at), at)
            self._charge = charge = Stop("charger", start, at, flaw=flaw)
        if charge is not None and is_flowing:
            charge.ended_at, charge.peak_kw = at, max(power_kw, charge.peak_kw or 0.0)
        elif charge is not None and charge.ended_at - charge.start.at < BLIP_S:
            self._charge = None

    def take_ended(self, now: float, *, is_last: bool) -> Stop | None:
        if (charge := self._charge) is None or self._before is None:
            return None
        was_flowing, plugged = self._before[1], self._signals.value("plugged", self._before[0])
        may_go_on = now - charge.ended_at <= PAUSE_S and (was_flowing or plugged != 0)
        if may_go_on and not is_last and not self._signals.has_left(charge.start, now):
            return None
        self._charge = None
        if was_flowing:
            charge.flaw = "its end was not seen"
        if charge.ended_at - charge.start.at < LEAST_CHARGE_S:
            return None
        self._is_still_plugged = bool(plugged)
        return charge


class Refuels:
    """With the ignition off the bus is silent, and then the silence stands for the refuel."""

    def __init__(self, signals: Signals, tank_litres: float) -> None:
        self._signals = signals
        self._tank_litres = tank_litres
        # The level before any rise, as last seen.
        self._low: Heard[float] | None = None
        self._refuel: Stop | None = None

    def note(self, level: float, at: float) -> None:
        signals, low, refuel = self._signals, self._low, self._refuel
        if not signals.motion.is_standing:
            # It sloshes.
            self._low = None
            return
        if low is None or signals.has_left(low, at):
            self._low = signals.heard(level, at)
            return
        litres = (level - low.value) * self._tank_litres
        if litres > (refuel.amount if refuel else 0.0) + GAUGE_NOISE * self._tank_litres:
            start = Heard(signals.conditions(at), low.at, low.driven_km)
            self._refuel = Stop("fuel", refuel.start if refuel else start, at, litres)
        elif refuel is None:
            self._low = signals.heard(min(level, low.value), at)

    def take_ended(self, now: float, *, is_last: bool) -> Stop | None:
        if (refuel := self._refuel) is None:
            return None
        if now - refuel.ended_at <= PAUSE_S and self._signals.motion.is_standing and not is_last:
            return None
        self._refuel = self._low = None
        is_real = refuel.amount >= LEAST_REFUEL * self._tank_litres
        return refuel if is_real and refuel.ended_at > refuel.start.at else None
