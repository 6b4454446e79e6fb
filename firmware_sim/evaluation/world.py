"""What every policy faces alike: the sites, the walk-ins, and the fleet's requests."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from agent.config import Car
from agent.vehicle.history import CHARGING_EFFICIENCY
from common.site import Kind, Site


class WalkIn(NamedTuple):
    at: float
    site: int
    amount: float
    service_min: float


class Request(NamedTuple):
    at: float
    car: int
    latitude: float
    longitude: float
    # As metered. A hybrid may take the fuel that gives as much range instead.
    energy_kwh: float
    # The truth at each site, which only `foresight` sees.
    service_min: tuple[float, ...]

    def amount(self, car: Car, kind: Kind) -> float:
        if kind == "charger" or car.tank is None:
            return self.energy_kwh
        return self.energy_kwh * CHARGING_EFFICIENCY / car.kwh_per_km * car.tank.litres_per_km


@dataclass(frozen=True)
class World:
    """Each site is one queue, always open: one bank, with one product that every car takes."""

    sites: tuple[Site, ...]
    # For each site, when each of its ports comes into being, in order.
    ports_from: tuple[tuple[float, ...], ...]
    cars: tuple[Car, ...]
    # Both in order of time.
    walk_ins: tuple[WalkIn, ...]
    requests: tuple[Request, ...]
    starts_at: float
    ends_at: float
    # What is real, generated or assumed, in sentences for the report.
    provenance: tuple[str, ...]
    skipped: Counter[str] = field(default_factory=Counter)
