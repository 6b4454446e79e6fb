"""The car's side of the model: its features and labels, and its own habit.

How slowly this car usually charges says much about its next charge, but it is no feature of the
shared model. As one, it would carry each visit into many later rows, and a round's noise covers
one row. So it stays on board, as a correction to what the shared model predicts.
"""

import math
from collections.abc import Mapping

import numpy as np

from agent.config import Car
from agent.inputs.events import Conditions, Outcome, VisitMade, are_a_zone_apart
from common.model.schema import Floats, Schema, Values
from common.site import RAPID_KW, Kind, Record
from common.state import State

# Assumed: the share of metered energy that reaches the battery.
CHARGING_EFFICIENCY = 0.92
# More than a car makes while its receipts stay up.
REMEMBERED_VISITS = 256
HABIT_VISITS = 30
# The shared model counts for as much as this many of the car's own visits.
HABIT_PRIOR_VISITS = 3

# A station's score for log pace, by its id and a connector's kW.
StationPaces = Mapping[tuple[str | None, float | None], float]


class PastVisit(Record, frozen=True, array_like=True):
    started_at: float
    ended_at: float
    station: str | None
    connector_kw: float | None
    # The car's row, with the pace that it measured itself as the label.
    row: tuple[float, ...]


def log_inlet_limit(connector_kw: float | None, inlet_kw: float | None) -> float:
    """How much the car's own inlet slows a charge: known exactly, so never learned."""
    return math.log(max(1.0, connector_kw / inlet_kw)) if connector_kw and inlet_kw else 0.0


def values_of(car: Car, kind: Kind, amount: float, conditions: Conditions) -> Values:
    if kind == "fuel":
        return {"fuel_litres": amount, "speed_kmh": conditions.speed_kmh}
    return {
        "energy_kwh": amount,
        "charge_level": conditions.charge_level,
        "battery_kwh": car.battery_kwh,
        "temperature_c": conditions.temperature_c,
        "speed_kmh": conditions.speed_kmh,
    }


def row_of(schema: Schema, car: Car, visit: VisitMade, log_pace: float = 0.0) -> Floats:
    """In a round the station labels the pace, so the car leaves it at zero."""
    labels = {
        "wait_min": (visit.started_at - visit.arrived_at) / 60,
        "log_pace": log_pace - log_inlet_limit(visit.connector_kw, visit.inlet_kw),
    }
    return schema.row("vehicle", values_of(car, visit.kind, visit.amount, visit), labels)


class CarHistory:
    def __init__(self, car: Car, schema: Schema, state: State) -> None:
        self._car = car
        self._schema = schema
        self._past = state.table("past", PastVisit)

    def refusal(self, visit: VisitMade) -> Outcome | None:
        """The oldest are forgotten first, so one from before all the rest may be one of those."""
        past = list(self._past.values())
        if any(p.started_at < visit.ended_at and visit.started_at < p.ended_at for p in past):
            return "already known"
        if len(past) >= REMEMBERED_VISITS and all(visit.started_at < p.started_at for p in past):
            return "older than the history"
        return None

    def refusal_of_logged(self, visit: VisitMade) -> Outcome | None:
        row, past = self._row(visit), self._past.values()
        if any(p.row == row and are_a_zone_apart(p.started_at, visit.started_at) for p in past):
            return "already known"
        return self.refusal(visit)

    def _row(self, visit: VisitMade) -> tuple[float, ...]:
        pace = (visit.ended_at - visit.started_at) / 60 / visit.amount * CHARGING_EFFICIENCY
        return tuple(row_of(self._schema, self._car, visit, math.log(pace)).tolist())

    def add(self, visit: VisitMade, station: str | None) -> bool:
        """False, and nothing is added, if it has a `refusal`."""
        if self.refusal(visit):
            return False
        self._past[repr(visit.started_at)] = PastVisit(
            visit.started_at, visit.ended_at, station, visit.connector_kw, self._row(visit)
        )
        if len(self._past) > REMEMBERED_VISITS:
            del self._past[min(self._past, key=float)]
        return True

    def habit(self, theta: Floats, paces: StationPaces, connector_kw: float) -> float:
        """How much longer, in logs, this car's like charges took than the model makes them."""
        alike = [
            past
            for past in sorted(self._past.values(), key=lambda past: past.started_at)
            if past.connector_kw
            and (past.connector_kw >= RAPID_KW) == (connector_kw >= RAPID_KW)
            and (past.station, past.connector_kw) in paces
        ][-HABIT_VISITS:]
        if not alike:
            return 0.0
        own = self._schema.residuals("vehicle", np.array([past.row for past in alike]), theta)[:, 0]
        overestimates = own + [paces[past.station, past.connector_kw] for past in alike]
        return -float(np.median(overestimates)) * len(alike) / (len(alike) + HABIT_PRIOR_VISITS)
