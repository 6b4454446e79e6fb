"""How well a model predicts the fleet's later charging times, beside two yardsticks.

Features and habits come from the agents' own code, fed the scenario in order of time. Of the visit
that it predicts, a prediction knows only the amount, which stands for what the car wanted.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from agent.inputs.events import VisitEnded, VisitMade, VisitStarted
from agent.station.history import SiteHistory, labels_of
from agent.vehicle.history import CarHistory, row_of, values_of
from agent.vehicle.ranking import predict_service_min
from common.errors import InputError
from common.model.schema import Floats, Schema, Values
from common.model.solver import Objective
from common.site import Record
from common.state import State
from firmware_sim.scenario import Scenario, Visit


class JoinedVisit(NamedTuple):
    visit: Visit
    car: int
    made: VisitMade
    station_values: Values
    # Both parties' rows in their columns, as no party to a real round ever has them.
    record: Floats


class Accuracy(Record, frozen=True):
    """Mean absolute errors in minutes."""

    visits: int
    nameplate: float
    private: float
    pooled: float
    # What a car with no charges of its own yet would get.
    private_without_habit: float
    pooled_without_habit: float


def join_visits(scenario: Scenario, schema: Schema) -> Iterator[JoinedVisit]:
    sites = [SiteHistory(site, State()) for site in scenario.sites]
    last_ended: tuple[Visit, Values, dict[str, float]] | None = None
    for _, visit, event in scenario.happenings():
        match event:
            case VisitStarted():
                sites[visit.site].start(event)
            case VisitEnded():
                with suppress(InputError):
                    if running := sites[visit.site].end(event):
                        last_ended = visit, running.values, labels_of(running, event)
            case VisitMade() if visit.car is not None and last_ended and last_ended[0] is visit:
                record = np.zeros(schema.width)
                record[schema.columns["vehicle"]] = row_of(schema, scenario.cars[visit.car], event)
                record[schema.columns[event.kind]] = schema.row(event.kind, *last_ended[1:])
                yield JoinedVisit(visit, visit.car, event, last_ended[1], record)


def errors_min(
    scenario: Scenario, schema: Schema, theta: Floats, charges: list[JoinedVisit]
) -> Iterator[list[float]]:
    """For each later charge, the error with the car's habit and without."""
    histories = [CarHistory(car, schema, State()) for car in scenario.cars]
    paces: dict[tuple[str | None, float | None], float] = {}
    for visit, car, made, station_values, _ in charges:
        station, connector_kw = str(visit.site), made.connector_kw or 0.0
        paces[station, connector_kw] = theirs = schema.score("charger", station_values, theta)[0]
        if visit.started_at >= scenario.learn_until:
            values = values_of(scenario.cars[car], "charger", made.amount, made)
            log_pace = schema.score("vehicle", values, theta)[0] + theirs
            habit = histories[car].habit(theta, paces, connector_kw)
            yield [
                abs(
                    predict_service_min(visit.amount, pace, connector_kw, made.inlet_kw)
                    - visit.service_min
                )
                for pace in (log_pace + habit, log_pace)
            ]
        histories[car].add(made, station)


def score(scenario: Scenario, schema: Schema, theta: Floats) -> Accuracy | None:
    """None if the fleet made no visits to learn from, or no charges later."""
    joined = list(join_visits(scenario, schema))
    earlier = np.array(
        [each.record for each in joined if each.visit.ended_at < scenario.learn_until]
    )
    charges = [each for each in joined if each.made.kind == "charger"]
    later = sum(each.visit.started_at >= scenario.learn_until for each in charges)
    if not later or not len(earlier):
        return None
    pooled_theta = Objective(schema, earlier.T @ earlier, noise_variance=0.0).newton_step()
    (_, nameplate), private, pooled = (
        np.mean(list(errors_min(scenario, schema, model, charges)), axis=0).tolist()
        for model in (schema.reference, theta, pooled_theta)
    )
    return Accuracy(later, nameplate, private[0], pooled[0], private[1], pooled[1])
