"""The product as a policy: its stations' own offers and its cars' own ranking, with no network."""

from itertools import count
from random import Random

from msgspec.structs import replace

from agent.inputs.events import Reading, VisitEnded, VisitMade, VisitStarted
from agent.station.history import SiteHistory, labels_of
from agent.station.plan import SitePlan
from agent.station.quotes import Quotes
from agent.vehicle.claims import claim_on
from agent.vehicle.history import CHARGING_EFFICIENCY, CarHistory, row_of
from agent.vehicle.ranking import Ranker
from common.messages import Offer
from common.receipts import possible_identifiers, visit_identifier
from common.state import State
from common.wire import Signed
from firmware_sim.evaluation.learning import Joined, Untrained
from firmware_sim.evaluation.queues import Policy, Queues, Stay
from firmware_sim.evaluation.world import Request
from firmware_sim.replay import CLOCK_ERROR_S, DELIVERED_SHARE

# Not in any log. At the middle of its range, it tells the model nothing.
CHARGE_LEVEL = 0.35


class CloudletChain(Policy):
    def __init__(self, queues: Queues, learner: Untrained, seed: int) -> None:
        self._queues, self._world = queues, queues.world
        self._learner, self._schema = learner, learner.schema
        self._sites = [SiteHistory(site, State()) for site in self._world.sites]
        self._quotes = [Quotes(history, self._schema) for history in self._sites]
        self._cars = [CarHistory(car, self._schema, State()) for car in self._world.cars]
        self._names: dict[Stay, str] = {}
        self._numbers = count()
        self._rng = Random(seed)

    def _history(self, site: int, now: float) -> SiteHistory:
        """With the ports that it has by now."""
        history, ports = self._sites[site], self._queues.ports_at(site, now)
        if (bank := history.site.banks[0]).ports != ports:
            history.replan(SitePlan(replace(history.site, banks=(replace(bank, ports=ports),))))
        return history

    def _offer(self, site: int, now: float) -> Signed[Offer]:
        self._history(site, now)
        offer = self._quotes[site].offer("zone", now, self._learner.round, self._learner.theta)
        return Signed(offer, str(site), now, "", b"")

    def choose(self, request: Request, options: list[Stay]) -> Stay:
        now, car = request.at, self._world.cars[request.car]
        self._learner.advance(now)
        # The driver's target is set so that the car wants just what the request does.
        wanted = request.energy_kwh * CHARGING_EFFICIENCY / car.battery_kwh
        ranker = Ranker(
            car=replace(car, target_charge_level=CHARGE_LEVEL + wanted),
            reading=Reading(
                latitude=request.latitude,
                longitude=request.longitude,
                charge_level=CHARGE_LEVEL,
                fuel_level=1 - request.amount(car, "fuel") / car.tank.litres if car.tank else None,
            ),
            history=self._cars[request.car],
            schema=self._schema,
            theta=self._learner.theta,
            model_round=self._learner.round,
            now=now,
            signed_offers=[self._offer(option.site, now) for option in options],
        )
        if not (ranked := ranker.rank(live=True).ranked):
            # A driver with an empty list goes to the nearest.
            return min(options, key=lambda option: option.arrived_at)
        chosen = next(option for option in options if str(option.site) == ranked[0].station_id)
        self._quotes[chosen.site].note_claim(claim_on(ranked[0], now).claim, now)
        return chosen

    def on_start(self, stay: Stay) -> None:
        name = self._names[stay] = str(next(self._numbers))
        history = self._history(stay.site, stay.started_at)
        history.start(VisitStarted(visit=name, at=stay.started_at))
        self._quotes[stay.site].note_arrival(0, stay.started_at)

    def _as_the_car_saw(self, stay: Stay, request: Request) -> VisitMade:
        site, error_s = self._world.sites[stay.site], self._rng.uniform(-1, 1) * CLOCK_ERROR_S
        product = site.banks[0].products[0]
        loss = self._rng.uniform(*DELIVERED_SHARE) if site.kind == "charger" else 1.0
        return VisitMade(
            latitude=site.latitude,
            longitude=site.longitude,
            kind=site.kind,
            arrived_at=stay.arrived_at + error_s,
            started_at=stay.started_at + error_s,
            ended_at=stay.ended_at + error_s,
            amount=stay.amount * loss,
            connector_kw=product.power_kw,
            inlet_kw=self._world.cars[request.car].inlet_kw(product),
        )

    def on_end(self, stay: Stay) -> None:
        ended = VisitEnded(visit=self._names.pop(stay), at=stay.ended_at, amount=stay.amount)
        history, station, joined = self._sites[stay.site], str(stay.site), None
        if (running := history.end(ended)) is None:
            return
        if (request := stay.request) is not None:
            made = self._as_the_car_saw(stay, request)
            if self._cars[request.car].add(made, station):
                joined = Joined(
                    request.car,
                    made.kind,
                    visit_identifier(station, made.started_at, made.amount),
                    row_of(self._schema, self._world.cars[request.car], made),
                    self._schema.row(made.kind, running.values, labels_of(running, ended)),
                )
        identifiers = possible_identifiers(station, stay.started_at, stay.amount)
        self._learner.add(stay.ended_at, identifiers, joined)
