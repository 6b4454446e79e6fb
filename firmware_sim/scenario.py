"""A town's stations, fleet and visits, and the events that its agents would see."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from agent.config import Car
from agent.inputs.events import VisitEnded, VisitMade, VisitStarted
from common.site import Product, Site


@dataclass(frozen=True, slots=True)
class Visit:
    """What happened, as the station's clock and meter have it."""

    site: int
    bank: int
    product: Product
    started_at: float
    ended_at: float
    amount: float
    # None for a walk-in, who runs no agent.
    car: int | None = None
    wait_min: float = 0.0
    # How the car's own clock and gauge differ from the station's.
    clock_offset_s: float = 0.0
    delivered_share: float = 1.0
    charge_level: float | None = None
    temperature_c: float | None = None
    speed_kmh: float | None = None

    @property
    def service_min(self) -> float:
        return (self.ended_at - self.started_at) / 60


class Happening(NamedTuple):
    at: float
    visit: Visit
    event: VisitStarted | VisitEnded | VisitMade


@dataclass(frozen=True)
class Scenario:
    sites: tuple[Site, ...]
    # The first is a hybrid, whose ranked list the demo shows.
    cars: tuple[Car, ...]
    visits: tuple[Visit, ...]
    starts_at: float
    # Visits that end before this are learned from, and later ones are kept for scoring.
    learn_until: float
    # What is real, generated or assumed, in sentences for the report.
    provenance: tuple[str, ...]
    skipped: Counter[str] = field(default_factory=Counter)

    def happenings(self) -> list[Happening]:
        """In order of time; at one instant, ends come before starts."""
        every = (
            h for number, visit in enumerate(self.visits) for h in self._of(str(number), visit)
        )
        return sorted(every, key=lambda h: (h.at, isinstance(h.event, VisitStarted)))

    def _of(self, name: str, visit: Visit) -> Iterator[Happening]:
        started_at, ended_at, product = visit.started_at, visit.ended_at, visit.product
        started = VisitStarted(visit=name, at=started_at, bank=visit.bank, product=product.name)
        yield Happening(started_at, visit, started)
        yield Happening(ended_at, visit, VisitEnded(visit=name, at=ended_at, amount=visit.amount))
        if visit.car is None:
            return
        site, offset_s = self.sites[visit.site], visit.clock_offset_s
        made = VisitMade(
            latitude=site.latitude,
            longitude=site.longitude,
            kind=site.kind,
            arrived_at=started_at + offset_s - visit.wait_min * 60,
            started_at=started_at + offset_s,
            ended_at=ended_at + offset_s,
            amount=visit.amount * visit.delivered_share,
            connector_kw=product.power_kw,
            inlet_kw=self.cars[visit.car].inlet_kw(product),
            charge_level=visit.charge_level,
            temperature_c=visit.temperature_c,
            speed_kmh=visit.speed_kmh,
        )
        yield Happening(ended_at, visit, made)
