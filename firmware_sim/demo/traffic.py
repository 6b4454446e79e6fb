"""A rush hour that never ends: generated visits at every bank, first come, first served."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from random import Random

from agent.inputs.events import VisitEnded, VisitStarted
from common.shell import Shell
from common.site import Product, Site

# Assumed. A bank's load is the share of its ports that its arrivals would keep in use.
LOADS = (0.4, 1.2)
CHARGE_KWH, SHARE_OF_NAMEPLATE = (8.0, 30.0), (0.5, 0.85)
REFUEL_LITRES, REFUEL_MIN = (15.0, 50.0), (3.5, 8.0)
# A walk-in who finds this many waiting drives on.
LONGEST_QUEUE = 2


@dataclass(eq=False)
class Stop:
    product: Product
    amount: float
    service_s: float
    name: str = ""
    started_at: float | None = None
    ended_at: float | None = None

    def share_done(self, now: float) -> float:
        if self.started_at is None:
            return 0.0
        return min(1.0, ((self.ended_at or now) - self.started_at) / self.service_s)


class BusyBank:
    def __init__(self, station: Shell, site: Site, index: int, rng: Random) -> None:
        """It begins with visits under way, as if the rush had been on for a while."""
        self.site, self.products = site, site.banks[index].products
        self._station, self._index, self._rng = station, index, rng
        self._ports, self._load = site.banks[index].ports, rng.uniform(*LOADS)
        self._names: Iterator[str] = (f"live {index} {number}" for number in count())
        self._waiting: deque[Stop] = deque()
        self._served: list[Stop] = []
        now = self._next_arrival_at = station.clock()
        for _ in range(self._ports if site.is_open(now) else 0):
            if rng.random() < self._load:
                stop = self._walk_in()
                self._start(stop, now - rng.random() * stop.service_s)

    def _walk_in(self) -> Stop:
        rng, product = self._rng, self._rng.choice(self.products)
        if product.power_kw is None:
            return Stop(product, rng.uniform(*REFUEL_LITRES), 60 * rng.uniform(*REFUEL_MIN))
        kwh, share = rng.uniform(*CHARGE_KWH), rng.uniform(*SHARE_OF_NAMEPLATE)
        return Stop(product, kwh, 3600 * kwh / (share * product.power_kw))

    def _start(self, stop: Stop, at: float) -> None:
        stop.name, stop.started_at = next(self._names), at
        self._served.append(stop)
        self._station.handle(
            VisitStarted(visit=stop.name, at=at, bank=self._index, product=stop.product.name)
        )

    def join(self, stop: Stop) -> None:
        self._waiting.append(stop)

    def leave(self, stop: Stop, now: float) -> None:
        stop.ended_at = now
        if stop in self._waiting:
            self._waiting.remove(stop)
        else:
            self._served.remove(stop)
            amount = stop.amount * stop.share_done(now)
            self._station.handle(VisitEnded(visit=stop.name, at=now, amount=amount))

    def advance(self, now: float) -> None:
        for stop in [each for each in self._served if each.share_done(now) >= 1]:
            self.leave(stop, now)
        if now >= self._next_arrival_at:
            stop = self._walk_in()
            per_s = self._load * self._ports / stop.service_s
            self._next_arrival_at = now + self._rng.expovariate(per_s)
            if len(self._waiting) < LONGEST_QUEUE and self.site.is_open(now):
                self.join(stop)
        while self._waiting and len(self._served) < self._ports:
            self._start(self._waiting.popleft(), now)
