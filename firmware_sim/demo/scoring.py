"""How well a model predicts the fleet's later charging times, beside two yardsticks.

The features come from the agents' own history code, fed the scenario in order of time, so no
prediction sees anything from after its visit began, except the amount that the car wanted.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from agent.inputs.events import VisitEnded, VisitMade, VisitStarted
from agent.station import history as station_history
from agent.vehicle import history as car_history
from agent.vehicle.ranking import predict_service_min
from common.errors import InputError
from common.model.schema import Floats, Schema, Values
from common.model.solver import Objective
from common.site import Record
from common.state import State
from firmware_sim.scenario import Scenario, Visit


class JoinedVisit(NamedTuple):
    visit: Visit
    made: VisitMade
    car_values: Values
    station_values: Values
    # Both parties' rows in their columns, as no party to a real round ever has them.
    record: Floats


class Accuracy(Record, frozen=True):
    """Mean absolute errors in minutes."""

    visits: int
    nameplate: float
    private: float
    pooled: float


def join_visits(scenario: Scenario, schema: Schema) -> Iterator[JoinedVisit]:
    sites = [station_history.SiteHistory(site, State()) for site in scenario.sites]
    cars = [car_history.CarHistory(car, State()) for car in scenario.cars]
    last_ended: tuple[Visit, Values, dict[str, float]] | None = None
    for _, visit, event in scenario.happenings():
        match event:
            case VisitStarted():
                sites[visit.site].start(event)
            case VisitEnded():
                with suppress(InputError):
                    if running := sites[visit.site].end(event):
                        last_ended = (
                            visit,
                            running.values,
                            station_history.labels_of(running, event),
                        )
            case VisitMade() if visit.car is not None:
                own = cars[visit.car].add(event)
                if own is None or last_ended is None or last_ended[0] is not visit:
                    continue
                record = np.zeros(schema.width)
                record[schema.columns["vehicle"]] = schema.row(
                    "vehicle", own, car_history.labels_of(event)
                )
                record[schema.columns[event.kind]] = schema.row(event.kind, *last_ended[1:])
                yield JoinedVisit(visit, event, own, last_ended[1], record)


def mean_error_min(schema: Schema, theta: Floats, charges: list[JoinedVisit]) -> float:
    errors = []
    for visit, made, car_values, station_values, _ in charges:
        log_pace, _ = schema.score("vehicle", car_values, theta) + schema.score(
            "charger", station_values, theta
        )
        predicted = predict_service_min(visit.amount, log_pace, made.connector_kw, made.inlet_kw)
        errors.append(abs(predicted - visit.service_min))
    return float(np.mean(errors))


def score(scenario: Scenario, schema: Schema, theta: Floats) -> Accuracy | None:
    """None if the fleet made no charges to learn from, or none later."""
    joined = list(join_visits(scenario, schema))
    earlier = np.array(
        [each.record for each in joined if each.visit.ended_at < scenario.learn_until]
    )
    later = [
        j for j in joined if j.visit.started_at >= scenario.learn_until and j.made.kind == "charger"
    ]
    if not later or not len(earlier):
        return None
    pooled = Objective(schema, earlier.T @ earlier, noise_variance=0.0).newton_step()
    errors = (mean_error_min(schema, model, later) for model in (schema.reference, theta, pooled))
    return Accuracy(len(later), *errors)
