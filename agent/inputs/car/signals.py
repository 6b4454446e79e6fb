"""The newest value of each of the car's signals, and whether it can still be used.

A value goes stale soon while the car moves. In a car that has stayed where it was, some last much
longer, which is why a sleeping car never has to be asked. Times are uptimes.
"""

from typing import Generic, Literal, NamedTuple, TypeVar

from agent.inputs.car.fixes import Fix
from agent.inputs.car.motion import SAME_PLACE_KM, Motion
from agent.inputs.car.profile import Quantity
from agent.inputs.events import Conditions

LIVE_S = 30.0
HOUR_S = 3600.0

Signal = Quantity | Literal["position"]
# On the move, and in the same place.
LIFETIMES_S: dict[Signal, tuple[float, float]] = {
    "position": (LIVE_S, 900.0),
    "current_a": (LIVE_S, LIVE_S),
    "voltage_v": (LIVE_S, LIVE_S),
    "plugged": (LIVE_S, LIVE_S),
    "speed_kmh": (LIVE_S, LIVE_S),
    "charge_level": (120.0, 12 * HOUR_S),
    "fuel_level": (120.0, 12 * HOUR_S),
    "battery_temperature_c": (300.0, 300.0),
    "outside_temperature_c": (900.0, HOUR_S),
    "battery_health": (24 * HOUR_S, 24 * HOUR_S),
}

T = TypeVar("T")


class Heard(NamedTuple, Generic[T]):
    value: T
    at: float
    driven_km: float


class Signals:
    def __init__(self) -> None:
        self.motion = Motion()
        self._values: dict[Quantity, Heard[float]] = {}
        self._fix: Heard[Fix] | None = None

    def note(self, quantity: Quantity, value: float, at: float) -> None:
        if quantity == "speed_kmh":
            self.motion.note_speed(value, at)
        self._values[quantity] = self.heard(value, at)

    def note_fix(self, fix: Fix, at: float) -> None:
        self.motion.note_fix(fix, at)
        self._fix = self.heard(fix, at)

    def heard(self, value: T, at: float) -> Heard[T]:
        return Heard(value, at, self.motion.driven_km(at))

    def has_left(self, since: Heard[T], now: float) -> bool:
        return self.motion.driven_km(now) - since.driven_km > SAME_PLACE_KM

    def _fresh(self, signal: Signal, heard: Heard[T] | None, now: float) -> T | None:
        if heard is None:
            return None
        (moving_s, standing_s), age_s = LIFETIMES_S[signal], now - heard.at
        is_fresh = age_s <= moving_s or (age_s <= standing_s and not self.has_left(heard, now))
        return heard.value if is_fresh else None

    def value(self, quantity: Quantity, now: float) -> float | None:
        return self._fresh(quantity, self._values.get(quantity), now)

    def fix(self, now: float) -> Fix | None:
        return self._fresh("position", self._fix, now)

    def conditions(self, now: float) -> Conditions | None:
        if (fix := self.fix(now)) is None:
            return None
        return Conditions(
            latitude=fix.latitude,
            longitude=fix.longitude,
            charge_level=self.value("charge_level", now),
            temperature_c=self.value("outside_temperature_c", now),
            speed_kmh=self.motion.recent_kmh(now),
        )

    def ages_s(self, now: float) -> dict[Signal, float]:
        times: dict[Signal, float] = {name: each.at for name, each in self._values.items()}
        times |= {"position": self._fix.at} if self._fix else {}
        return {name: now - at for name, at in times.items()}

    def stale(self, now: float) -> list[Signal]:
        lapsed: list[Signal] = [name for name in self._values if self.value(name, now) is None]
        return [*lapsed, "position"] if self._fix and self.fix(now) is None else lapsed
