"""The car's own past visits, and the model's features and labels on its side."""

import math
from statistics import geometric_mean

from agent.config import Car
from agent.inputs.events import Conditions, VisitMade
from common.model.schema import Values
from common.site import Kind, Record
from common.state import State

# More than a car makes while its receipts stay up, so a repeated report is always recognised.
REMEMBERED_VISITS = 256
HABIT_VISITS = 30
ENOUGH_VISITS = 2
# Below this a charge is alternating current, and slow for other reasons.
RAPID_KW = 43.0


class PastVisit(Record, frozen=True, array_like=True):
    started_at: float
    ended_at: float
    is_rapid: bool
    # Time taken, over the time at the power that both sides are rated for. None if not known.
    slowness: float | None


def log_inlet_limit(connector_kw: float | None, inlet_kw: float | None) -> float:
    """How much the car's own inlet slows a charge: known exactly, so never learned."""
    return math.log(max(1.0, connector_kw / inlet_kw)) if connector_kw and inlet_kw else 0.0


def labels_of(visit: VisitMade) -> dict[str, float]:
    return {
        "wait_min": (visit.started_at - visit.arrived_at) / 60,
        # Labels are subtracted, so this adds the known slowdown to the car's u.
        "log_pace": -log_inlet_limit(visit.connector_kw, visit.inlet_kw),
    }


class CarHistory:
    def __init__(self, car: Car, state: State) -> None:
        self._car = car
        self._past = state.table("past", PastVisit)

    def values(
        self, kind: Kind, amount: float, conditions: Conditions, connector_kw: float | None
    ) -> Values:
        if kind == "fuel":
            return {"fuel_litres": amount, "speed_kmh": conditions.speed_kmh}
        is_rapid = (connector_kw or 0) >= RAPID_KW
        alike = [v.slowness for v in self._past.values() if v.slowness and v.is_rapid == is_rapid]
        is_known = len(alike) >= ENOUGH_VISITS
        return {
            "energy_kwh": amount,
            "usual_slowness": geometric_mean(alike[-HABIT_VISITS:]) if is_known else None,
            "charge_level": conditions.charge_level,
            "battery_kwh": self._car.battery_kwh,
            "temperature_c": conditions.temperature_c,
            "speed_kmh": conditions.speed_kmh,
        }

    def add(self, visit: VisitMade) -> Values | None:
        """The visit's features, or None if it overlaps one already reported."""
        started_at, ended_at = visit.started_at, visit.ended_at
        if any(p.started_at < ended_at and started_at < p.ended_at for p in self._past.values()):
            return None
        values = self.values(visit.kind, visit.amount, visit, visit.connector_kw)
        slowness = None
        if visit.kind == "charger" and visit.connector_kw:
            rated_kw = min(visit.connector_kw, visit.inlet_kw or math.inf)
            slowness = (ended_at - started_at) / 3600 * rated_kw / visit.amount
        is_rapid = (visit.connector_kw or 0) >= RAPID_KW
        self._past[repr(started_at)] = PastVisit(started_at, ended_at, is_rapid, slowness)
        if len(self._past) > REMEMBERED_VISITS:
            del self._past[next(iter(self._past))]
        return values
