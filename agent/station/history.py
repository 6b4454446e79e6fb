"""A site's running and recent visits, and the model's features that follow from them."""

import math
from statistics import fmean, median

from agent.inputs.events import VisitEnded, VisitStarted
from common.errors import InputError
from common.site import Product, Record, Site
from common.state import State

RECENT_VISITS = 100
# Fewer than this say too little about a bank.
ENOUGH_VISITS = 5
# A driver chooses some minutes before arriving, so the model learns from how busy it was then.
DECISION_LEAD_S = 600.0
# After this, a visit whose end was never reported no longer holds its port.
LONGEST_VISIT_S = 48 * 3600.0
BUSIEST_HOUR = 14
# Assumed until a bank has a history.
TYPICAL_CHARGE_KWH = 20.0
TYPICAL_REFUEL_MIN = 4.0


class Running(Record, frozen=True):
    bank: int
    started_at: float
    power_kw: float | None
    values: dict[str, float | None]


class Finished(Record, frozen=True, array_like=True):
    started_at: float
    ended_at: float
    # How long it would have taken at nameplate power; zero at a pump.
    nameplate_min: float

    @property
    def service_min(self) -> float:
        return (self.ended_at - self.started_at) / 60


class SiteHistory:
    def __init__(self, site: Site, state: State) -> None:
        self._site = site
        self._running = state.table("running", Running)
        self._recent = state.table("recent", tuple[Finished, ...])

    def _finished(self, bank: int) -> tuple[Finished, ...]:
        return self._recent.get(str(bank), ())

    def running_since(self, bank: int, now: float) -> list[float]:
        starts = (visit.started_at for visit in self._running.values() if visit.bank == bank)
        return [started_at for started_at in starts if now - started_at < LONGEST_VISIT_S]

    def remaining_min(self, bank: int, age_min: float) -> float:
        """The median time left in visits that got this old."""
        durations = [visit.service_min for visit in self._finished(bank)]
        longer = [duration for duration in durations if duration > age_min]
        if len(longer) >= ENOUGH_VISITS:
            return median(longer) - age_min
        power_kw = self._site.banks[bank].products[0].power_kw
        typical_min = TYPICAL_CHARGE_KWH / power_kw * 60 if power_kw else TYPICAL_REFUEL_MIN
        # One that has outlasted what is known of is not about to end.
        return max(typical_min - age_min, age_min / 4)

    def values(
        self, bank: int, product: Product, at: float, busy_at: float
    ) -> dict[str, float | None]:
        finished, ports = self._finished(bank), self._site.banks[bank].ports
        busy = sum(started_at <= busy_at for started_at in self.running_since(bank, at))
        busy += sum(visit.started_at <= busy_at < visit.ended_at for visit in finished)
        values = {
            "constant": 1.0,
            "nameplate_kw": product.power_kw,
            "ports": ports,
            "share_busy": busy / ports,
            "daytime": math.cos((self._site.local_time(at).hour - BUSIEST_HOUR) * math.pi / 12),
            "price": product.price,
        }
        if len(finished) >= ENOUGH_VISITS:
            values["usual_service_min"] = service_min = fmean(v.service_min for v in finished)
            if nameplate_min := fmean(visit.nameplate_min for visit in finished):
                values["site_slowness"] = service_min / nameplate_min
        return values

    def start(self, event: VisitStarted) -> bool:
        """False if it had been reported already."""
        if event.bank >= len(self._site.banks):
            raise InputError(f"no bank {event.bank}: this site has {len(self._site.banks)}, from 0")
        bank = self._site.banks[event.bank]
        product = next((p for p in bank.products if event.product in (None, p.name)), None)
        if product is None:
            raise InputError(f"bank {event.bank} does not sell {event.product}")
        known = self._running.get(event.visit)
        if known is not None and known.started_at == event.at:
            return False
        values = self.values(event.bank, product, event.at, event.at - DECISION_LEAD_S)
        self._running[event.visit] = Running(event.bank, event.at, product.power_kw, values)
        # Ends get lost, and logs overlap a little. This bounds the table and allows for both.
        in_bank = sorted(
            (v.started_at, k) for k, v in self._running.items() if v.bank == event.bank
        )
        for _, key in in_bank[: -4 * bank.ports]:
            del self._running[key]
        return True

    def end(self, event: VisitEnded) -> Running | None:
        """The visit that ended, or None if it delivered nothing to learn from."""
        visit = self._running.get(event.visit)
        if visit is None:
            raise InputError(f"visit {event.visit!r} is not running")
        if event.at < visit.started_at:
            raise InputError(f"visit {event.visit!r} ends before it started")
        del self._running[event.visit]
        if event.amount < 0.01 or not 1 <= event.at - visit.started_at < LONGEST_VISIT_S:
            return None
        nameplate_min = event.amount / visit.power_kw * 60 if visit.power_kw else 0.0
        recent = (*self._finished(visit.bank), Finished(visit.started_at, event.at, nameplate_min))
        self._recent[str(visit.bank)] = recent[-RECENT_VISITS:]
        return visit


def labels_of(visit: Running, ended: VisitEnded) -> dict[str, float]:
    return {"log_pace": math.log((ended.at - visit.started_at) / 60 / ended.amount)}
