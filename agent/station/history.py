"""A site's running and recent visits, and the model's features that follow from them."""

import math
from bisect import insort
from itertools import chain
from operator import attrgetter

from msgspec import field

from agent.inputs.events import Outcome, VisitEnded, VisitStarted
from agent.station.ended import LONGEST_STAY_S, Ended, EndedVisits
from agent.station.pattern import ENOUGH_VISITS, Finished, Pattern
from agent.station.plan import Place, SitePlan
from common.errors import InputError
from common.ocpi.tariffs import TYPICAL_CHARGE_KWH
from common.site import Kind, Product, Record, Site
from common.state import State

RECENT_VISITS = 400
# Charge points that are out of service, and whose visits are kept in case they come back.
KEPT_RETIRED_POINTS = 256
# A driver chooses some minutes before arriving, so the model learns from how busy it was then.
DECISION_LEAD_S = 600.0
# After this, a visit whose end was never reported no longer holds its port.
LONGEST_VISIT_S: dict[Kind, float] = {"charger": LONGEST_STAY_S, "fuel": 3600.0}
BUSIEST_HOUR = 14
# Assumed until a bank has a history.
TYPICAL_REFUEL_MIN = 4.0


class Running(Record, frozen=True):
    place: Place = field(name="bank")
    started_at: float
    power_kw: float | None
    values: dict[str, float | None]


_end = attrgetter("ended_at")


def _key(place: Place) -> str:
    return f"point {place}" if isinstance(place, str) else str(place)


class SiteHistory:
    def __init__(self, site: Site, state: State) -> None:
        self.plan = SitePlan(site)
        self._running = state.table("running", Running)
        self._recent = state.table("recent", tuple[Finished, ...])
        self._patterns: dict[int | None, Pattern | None] = {}
        self._ended = EndedVisits(state)

    @property
    def site(self) -> Site:
        return self.plan.site

    def replan(self, plan: SitePlan) -> None:
        """What was reported by charge point follows that point to its new bank."""
        self.plan = plan
        self._patterns.clear()
        # Until its input has named the points, they would all seem retired.
        if plan.points:
            self._forget_retired_points()

    def pattern(self, bank: int) -> Pattern | None:
        """None until it has had enough visits."""
        if bank not in self._patterns:
            recent = (self._recent.get(_key(place), ()) for place in self.plan.places_in(bank))
            merged = sorted(chain.from_iterable(recent), key=_end)[-RECENT_VISITS:]
            self._patterns[bank] = Pattern(merged) if len(merged) >= ENOUGH_VISITS else None
        return self._patterns[bank]

    def is_running(self, visit: str) -> bool:
        return visit in self._running

    def running_since(self, bank: int, now: float) -> list[float]:
        plan, longest_s = self.plan, LONGEST_VISIT_S[self.site.kind]
        at_points = {p: at for p, at in plan.occupied_since.items() if plan.bank_of(p) == bank}
        elsewhere = []
        for visit in sorted(self._running.values(), key=attrgetter("started_at")):
            if plan.bank_of(visit.place) == bank and now - visit.started_at < longest_s:
                if not isinstance(visit.place, str):
                    elsewhere.append(visit.started_at)
                elif visit.started_at >= plan.freed_at.get(visit.place, 0.0):
                    # A point serves one car, so the ends of its earlier visits were lost.
                    at_points[visit.place] = visit.started_at
        return [*elsewhere, *at_points.values()]

    def remaining_min(self, bank: int, age_min: float) -> float:
        """The median time left in visits that got this old."""
        pattern = self.pattern(bank)
        if pattern and (remaining_min := pattern.median_remaining_min(age_min)) is not None:
            return remaining_min
        power_kw = self.site.banks[bank].products[0].power_kw
        typical_min = TYPICAL_CHARGE_KWH / power_kw * 60 if power_kw else TYPICAL_REFUEL_MIN
        # One that has outlasted what is known of is not about to end.
        return max(typical_min - age_min, age_min / 4)

    def values(
        self, bank: int, product: Product, at: float, busy_at: float
    ) -> dict[str, float | None]:
        pattern, ports = self.pattern(bank), self.site.banks[bank].ports
        busy = sum(started_at <= busy_at for started_at in self.running_since(bank, at))
        busy += pattern.busy_at(busy_at) if pattern else 0
        values = {
            "constant": 1.0,
            "nameplate_kw": product.power_kw,
            "ports": ports,
            "share_busy": busy / ports,
            "daytime": math.cos((self.site.local_time(at).hour - BUSIEST_HOUR) * math.pi / 12),
            "price": product.price,
        }
        if pattern:
            values["usual_service_min"] = pattern.mean_service_min
            if pattern.mean_power_share:
                values["site_slowness"] = 1 / pattern.mean_power_share
        return values

    def bank_of(self, place: Place) -> int:
        if (bank := self.plan.bank_of(place)) is not None:
            return bank
        if isinstance(place, str):
            raise InputError(f"no charge point {place!r} is in service at this site")
        raise InputError(f"no bank {place}: this site has {len(self.site.banks)}, from 0")

    def _begin(self, place: Place, product_name: str | None, at: float) -> Running:
        bank = self.bank_of(place)
        products = self.site.banks[bank].products
        product = next((each for each in products if product_name in (None, each.name)), None)
        if product is None:
            raise InputError(f"bank {bank} does not sell {product_name}")
        values = self.values(bank, product, at, at - DECISION_LEAD_S)
        return Running(place, at, product.power_kw, values)

    def start(self, event: VisitStarted) -> int | None:
        """Its bank, or None if it is old news: reported already, or overtaken by a namesake."""
        known = self._running.get(event.visit)
        if known is not None and known.started_at == event.at:
            return None
        if self._ended.covers(event.visit, event.at) or self._ended.is_beyond_memory(event.at):
            return None
        place = event.bank if event.point is None else event.point
        visit, bank = self._begin(place, event.product, event.at), self.bank_of(place)
        if known is not None and known.started_at > event.at:
            return None
        self._running[event.visit] = visit
        # Ends get lost, and logs overlap a little. This bounds the table and allows for both.
        ports = 1 if isinstance(place, str) else self.site.banks[bank].ports
        here = sorted((v.started_at, k) for k, v in self._running.items() if v.place == place)
        for _, key in here[: -4 * ports]:
            if key != event.visit:
                del self._running[key]
        return bank

    def _forget_retired_points(self) -> None:
        """An operator may give its charge points new names for ever."""
        last_used = {key: visits[-1].ended_at for key, visits in self._recent.items()}
        last_used |= {_key(visit.place): visit.started_at for visit in self._running.values()}
        in_use = {_key(place) for place in (*range(len(self.site.banks)), *self.plan.points)}
        retired = sorted(last_used.keys() - in_use, key=last_used.__getitem__)
        if forgotten := set(retired[:-KEPT_RETIRED_POINTS]):
            self._running.discard_where(lambda visit: _key(visit.place) in forgotten)
            for key in forgotten:
                self._recent.pop(key, None)

    def end(self, event: VisitEnded) -> Running | None:
        """The visit that ended, or None if it is known already or has nothing to learn from."""
        visit = self._running.get(event.visit)
        if visit is None or event.at <= visit.started_at:
            if self._ended.has_end(event.visit, event.at):
                return None
            if visit is None:
                raise InputError(f"visit {event.visit!r} is not running")
            if event.at < visit.started_at:
                raise InputError(f"visit {event.visit!r} ends before it started")
        del self._running[event.visit]
        ended = Ended(visit.started_at, event.at, event.amount, event.visit)
        refusal = self._refusal(ended)
        # Even one that does not count, or its start would be taken again.
        self._ended.add(ended)
        return None if refusal else self._finish(visit, ended)

    def add_past(self, place: Place, ended: Ended) -> Running | Outcome:
        """A whole visit at once, so that it never holds a port."""
        if refusal := self._refusal(ended):
            return refusal
        visit = self._begin(place, None, ended.started_at)
        self._ended.add(ended)
        return self._finish(visit, ended)

    def _refusal(self, ended: Ended) -> Outcome | None:
        duration_s = ended.ended_at - ended.started_at
        if ended.amount < 0.01 or not 1 <= duration_s < LONGEST_VISIT_S[self.site.kind]:
            return "nothing to learn from"
        offset = self.site.local_time(ended.started_at).utcoffset()
        return self._ended.refusal(ended, offset.total_seconds() if offset else 0.0)

    def _finish(self, visit: Running, ended: Ended) -> Running:
        nameplate_min = ended.amount / visit.power_kw * 60 if visit.power_kw else 0.0
        recent = list(self._recent.get(_key(visit.place), ()))
        insort(recent, Finished(ended.started_at, ended.ended_at, nameplate_min), key=_end)
        self._recent[_key(visit.place)] = tuple(recent[-RECENT_VISITS:])
        self._patterns.pop(self.plan.bank_of(visit.place), None)
        return visit


def labels_of(visit: Running, ended: VisitEnded) -> dict[str, float]:
    return {"log_pace": math.log((ended.at - visit.started_at) / 60 / ended.amount)}
