"""On-board ranking: drop what this car cannot use, cost the rest, and put the cheapest first."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from agent.config import Car
from agent.inputs.events import Reading
from agent.vehicle.history import (
    CHARGING_EFFICIENCY,
    CarHistory,
    StationPaces,
    log_inlet_limit,
    values_of,
)
from agent.vehicle.roads import Drive, Drives, Source, drive_to
from common import offers
from common.claims import StationClaim
from common.messages import Offer, Score
from common.model.published import REFERENCE_MODEL
from common.model.schema import Floats, Schema
from common.site import Kind, Product, Record
from common.wire import Signed

# A stop for less range than this is not worth making.
LEAST_GAIN_KM = 1.0


class Entry(Record, frozen=True, kw_only=True):
    station: str
    station_id: str
    kind: Kind
    latitude: float
    longitude: float
    bank: int
    product: Product
    # As metered, in kWh or litres.
    amount: float
    range_gained_km: float
    distance_km: float
    drive_min: float
    wait_min: float
    service_min: float
    costs: offers.Costs
    # Further stops like this one, to gain as much range as the list's longest. Zero unless the
    # list mixes chargers and pumps.
    repeat_cost: float = 0.0
    total_cost: float
    cost_per_km: float
    age_s: float
    model_round: int
    uses_reserve: bool


class RankedList(Record, frozen=True):
    ranked: tuple[Entry, ...]
    # How many stations were left out, by reason.
    excluded: dict[str, int]
    # False if any of it comes from the cache, with no cloudlet heard from.
    live: bool
    roads: Source = "estimated"


def predict_service_min(
    amount: float, log_pace: float, connector_kw: float | None, inlet_kw: float | None
) -> float:
    if connector_kw is not None:
        # Whatever was learned, a charge is no faster than its nameplate.
        log_pace = max(log_pace, math.log(60 / connector_kw))
    return amount * math.exp(log_pace + log_inlet_limit(connector_kw, inlet_kw))


class Need(NamedTuple):
    stored: float
    metered: float
    range_km: float


@dataclass
class Ranker:
    """Ranks for one car at one moment."""

    car: Car
    reading: Reading
    history: CarHistory
    schema: Schema
    theta: Floats
    model_round: int
    now: float
    signed_offers: Sequence[Signed[Offer]]
    claimed: StationClaim | None = None
    drives: Drives = field(default_factory=dict)

    def __post_init__(self) -> None:
        car, reading = self.car, self.reading
        capacity_kwh = car.battery_kwh * (reading.battery_health or 1.0)
        room_kwh = (car.target_charge_level - reading.charge_level) * capacity_kwh
        if room_kwh / car.kwh_per_km < LEAST_GAIN_KM:
            room_kwh = (1 - reading.charge_level) * capacity_kwh
        self._range_km = reading.charge_level * capacity_kwh / car.kwh_per_km
        self._needs = {
            "charger": Need(room_kwh, room_kwh / CHARGING_EFFICIENCY, room_kwh / car.kwh_per_km)
        }
        if car.tank is not None and reading.fuel_level is not None:
            self._range_km += reading.fuel_level * car.tank.litres / car.tank.litres_per_km
            litres = (1 - reading.fuel_level) * car.tank.litres
            self._needs["fuel"] = Need(litres, litres, litres / car.tank.litres_per_km)
        self._own_score, self._shared_score = cache(self._score), cache(self._score_without_habit)
        self._station_paces: StationPaces = {
            (signed.sender, product.power_kw): score.log_pace
            for signed in self.signed_offers
            if signed.message.model_round == self.model_round != REFERENCE_MODEL
            for bank, offered in zip(signed.message.site.banks, signed.message.banks, strict=True)
            for product, score in zip(bank.products, offered.scores, strict=True)
        }

    def rank(self, *, live: bool, roads: Source = "estimated") -> RankedList:
        results = [self._best_at(signed) for signed in self.signed_offers]
        excluded = Counter(result for result in results if isinstance(result, str))
        entries = [result for result in results if isinstance(result, Entry)]
        # The reserve is for just this case: nothing else can be reached.
        if keeping_reserve := [entry for entry in entries if not entry.uses_reserve]:
            excluded += Counter({"beyond the reserve": len(entries) - len(keeping_reserve)})
            entries = keeping_reserve
        longest_km = max((entry.range_gained_km for entry in entries), default=0.0)
        entries.sort(key=attrgetter("cost_per_km", "station_id"))
        for at, entry in enumerate(entries):
            if repeat := entry.total_cost * (longest_km / entry.range_gained_km - 1):
                total_cost = entry.total_cost + repeat
                entries[at] = replace(entry, repeat_cost=repeat, total_cost=total_cost)
        return RankedList(tuple(entries), dict(excluded), live, roads)

    def _best_at(self, signed: Signed[Offer]) -> Entry | str:
        """The station's cheapest product for this car, or why there is none."""
        site = signed.message.site
        if not self.car.may_enter(site):
            return "no access"
        usable = [
            (index, place, product)
            for index, bank in enumerate(site.banks)
            for place, product in enumerate(bank.products)
            if self.car.takes(product)
        ]
        if not usable:
            return "no matching plug or fuel"
        if self._needs[site.kind].range_km < LEAST_GAIN_KM:
            return "already full"
        is_routed = signed.sender in self.drives
        drive = self.drives[signed.sender] if is_routed else drive_to(self.reading, site)
        if drive is None:
            return "no road"
        if drive.road_km > self._range_km:
            return "out of range"
        best: Entry | None = None
        for each in usable if site.is_open(self.now + drive.minutes * 60) else ():
            best = self._entry(signed, drive, *each, to_beat=best) or best
        return best or "closed"

    def _score_without_habit(self, kind: Kind, learned: bool) -> Score:
        values = values_of(self.car, kind, self._needs[kind].stored, self.reading)
        theta = self.theta if learned else self.schema.reference
        return Score.held(*self.schema.score("vehicle", values, theta).tolist())

    def _score(self, kind: Kind, connector_kw: float | None, learned: bool) -> Score:
        shared = self._shared_score(kind, learned)
        if not learned or connector_kw is None or not self._station_paces:
            return shared
        habit = self.history.habit(self.theta, self._station_paces, connector_kw)
        return Score.held(shared.log_pace + habit, shared.wait_min)

    def _queue_min(self, signed: Signed[Offer], bank: int, arrives_at: float) -> float:
        ours = self.claimed
        if ours is not None and (ours.station, ours.claim.bank) == (signed.sender, bank):
            return offers.wait_for_claim_min(signed.message, ours.claim)
        return offers.queue_wait_min(signed.message, bank, arrives_at)

    def _entry(
        self,
        signed: Signed[Offer],
        drive: Drive,
        bank: int,
        place: int,
        product: Product,
        to_beat: Entry | None,
    ) -> Entry | None:
        """None if the site will have closed by its turn, or if it is no cheaper."""
        offer, site, kind = signed.message, signed.message.site, product.kind
        need, (road_km, drive_min), offered = self._needs[kind], drive, offer.banks[bank]
        arrives_at = self.now + drive_min * 60
        # The two halves of a score only add up under one model.
        learned = offer.model_round == self.model_round
        theirs = (offered.scores if learned else offered.reference_scores)[place]
        ours = self._own_score(kind, product.power_kw, learned)
        # The queue knows who has announced themselves; the model, who usually turns up.
        wait_min = max(self._queue_min(signed, bank, arrives_at), ours.wait_min + theirs.wait_min)
        if wait_min and not site.is_open(arrives_at + wait_min * 60):
            return None
        log_pace, inlet_kw = ours.log_pace + theirs.log_pace, self.car.inlet_kw(product)
        service_min = predict_service_min(need.metered, log_pace, product.power_kw, inlet_kw)
        costs = offers.stop_costs(
            site,
            product,
            amount=need.metered,
            drive_min=drive_min,
            wait_min=wait_min,
            service_min=service_min,
            value_of_time_per_hour=self.car.value_of_time_per_hour,
        )
        total_cost = costs.total
        if to_beat is not None and to_beat.total_cost <= total_cost:
            return None
        return Entry(
            station=site.name,
            station_id=signed.sender,
            kind=kind,
            latitude=site.latitude,
            longitude=site.longitude,
            bank=bank,
            product=product,
            amount=need.metered,
            range_gained_km=need.range_km,
            distance_km=road_km,
            drive_min=drive_min,
            wait_min=wait_min,
            service_min=service_min,
            costs=costs,
            total_cost=total_cost,
            cost_per_km=total_cost / need.range_km,
            age_s=max(0.0, self.now - signed.sent_at),
            model_round=self.model_round if learned else REFERENCE_MODEL,
            uses_reserve=road_km > self._range_km - self.car.reserve_km,
        )
