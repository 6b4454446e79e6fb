"""The paper's scenario, from a seed. It gives the counts and the span; all the rest is assumed."""

import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from agent.config import Car
from common.geo import KM_PER_DEGREE
from common.schedule import DAY_S
from common.site import Bank, Product, Site
from firmware_sim.evaluation.world import Request, WalkIn, World
from firmware_sim.town import CENTRE, HYBRID_TANK, STARTS_AT

TOWN_KM = 10.0
# It charges fast enough that neither a charger nor a pump is always the cheaper.
HYBRID = Car(40.0, {"ccs2": 100.0}, tank=HYBRID_TANK)
STOPS_PER_CAR_DAY = 1 / 7
WALK_INS_PER_PORT_DAY = 5.0
# The least, the greatest and the likeliest hour of the day.
HOURS = (6.0, 23.0, 17.0)

ENERGY_KWH, WALK_IN_LITRES = (10.0, 30.0), (15.0, 45.0)
POWERS_KW, PORTS, PUMPS = (50.0, 100.0, 150.0), (1, 4), (2, 4)
PRICE_PER_KWH, PRICE_PER_LITRE = (0.20, 0.40), (1.28, 1.46)
PARKING_PER_HOUR = (0.0, 0.0, 1.5, 3.0)
# Hidden from the policies: a charger's time over nameplate, and a pump's minutes for 30 litres.
SLOWNESS, PUMP_MIN = (1.1, 2.2), (3.5, 8.0)


class Size(NamedTuple):
    cars: int
    # Of each kind.
    stations: int
    days: int


PAPER_SIZE = Size(cars=50, stations=20, days=120)


def _between(ends: Sequence[float]) -> str:
    return f"{min(ends):g} to {max(ends):g}"


def _provenance(size: Size) -> tuple[str, ...]:
    return (
        f"Generated: {size.cars} hybrids, {size.stations} charging and {size.stations} gas "
        f"stations, {size.days} days.",
        f"Assumed: stations and requests lie evenly over a square of {TOWN_KM:g} km. A car stops "
        f"every {1 / STOPS_PER_CAR_DAY:g} days on average, for {_between(ENERGY_KWH)} kWh at up to "
        f"{HYBRID.plugs['ccs2']:g} kW, or for the fuel that gives as much range.",
        f"Assumed: a charging station has {_between(PORTS)} ports of {_between(POWERS_KW)} kW, "
        f"asks {_between(PRICE_PER_KWH)} a kWh and {_between(PARKING_PER_HOUR)} an hour for "
        f"parking, and takes {_between(SLOWNESS)} times as long as its nameplate says.",
        f"Assumed: a gas station has {_between(PUMPS)} pumps, asks {_between(PRICE_PER_LITRE)} a "
        f"litre, and takes {_between(PUMP_MIN)} minutes over 30 litres.",
        f"Assumed: about {WALK_INS_PER_PORT_DAY:g} walk-ins a day for each port or pump, most in "
        "the afternoon, and more at some stations than at others.",
    )


def _place(rng: Random) -> tuple[float, float]:
    north, east = (rng.uniform(-0.5, 0.5) * TOWN_KM / KM_PER_DEGREE for _ in range(2))
    return CENTRE[0] + north, CENTRE[1] + east / math.cos(math.radians(CENTRE[0]))


class _Station(NamedTuple):
    site: Site
    # From `SLOWNESS` or `PUMP_MIN`.
    pace: float

    def usual_min(self, amount: float) -> float:
        if (power_kw := self.site.banks[0].products[0].power_kw) is None:
            return self.pace * math.pow(amount / 30, 0.3)
        return self.pace * 60 * amount / min(power_kw, HYBRID.plugs["ccs2"])


def _charging_station(rng: Random, number: int) -> _Station:
    plug = Product("ccs2", round(rng.uniform(*PRICE_PER_KWH), 2), rng.choice(POWERS_KW))
    banks, parking = (Bank(rng.randint(*PORTS), (plug,)),), rng.choice(PARKING_PER_HOUR)
    site = Site(f"Charging station {number}", *_place(rng), banks, parking_per_hour=parking)
    return _Station(site, rng.uniform(*SLOWNESS))


def _gas_station(rng: Random, number: int) -> _Station:
    fuel = Product("e10", round(rng.uniform(*PRICE_PER_LITRE), 3))
    site = Site(f"Gas station {number}", *_place(rng), (Bank(rng.randint(*PUMPS), (fuel,)),))
    return _Station(site, rng.uniform(*PUMP_MIN))


def _time_on(rng: Random, day: int) -> float:
    return STARTS_AT + day * DAY_S + 3600 * rng.triangular(*HOURS)


def _luck(rng: Random) -> float:
    return rng.lognormvariate(0, 0.15)


def _walk_ins(rng: Random, number: int, station: _Station, days: int) -> Iterator[WalkIn]:
    per_day = WALK_INS_PER_PORT_DAY * station.site.banks[0].ports * rng.lognormvariate(0, 0.4)
    for _ in range(round(per_day * days)):
        amount = rng.uniform(*(WALK_IN_LITRES if station.site.kind == "fuel" else ENERGY_KWH))
        at = _time_on(rng, rng.randrange(days))
        yield WalkIn(at, number, amount, station.usual_min(amount) * _luck(rng))


def _requests(rng: Random, car: int, stations: Sequence[_Station], days: int) -> Iterator[Request]:
    for day in rng.sample(range(days), math.ceil(days * STOPS_PER_CAR_DAY)):
        asked = Request(_time_on(rng, day), car, *_place(rng), rng.uniform(*ENERGY_KWH), ())
        # The same at every station, or foresight would win by picking a lucky draw.
        luck = _luck(rng)
        minutes = (luck * each.usual_min(asked.amount(HYBRID, each.site.kind)) for each in stations)
        yield asked._replace(service_min=tuple(minutes))


def paper_world(seed: int, size: Size = PAPER_SIZE) -> World:
    rng, numbers = Random(seed), range(1, size.stations + 1)
    stations = [make(rng, n) for make in (_charging_station, _gas_station) for n in numbers]
    walk_ins = (w for at, each in enumerate(stations) for w in _walk_ins(rng, at, each, size.days))
    requests = (r for car in range(size.cars) for r in _requests(rng, car, stations, size.days))
    return World(
        sites=tuple(each.site for each in stations),
        ports_from=tuple((STARTS_AT,) * each.site.banks[0].ports for each in stations),
        cars=(HYBRID,) * size.cars,
        walk_ins=tuple(sorted(walk_ins)),
        requests=tuple(sorted(requests)),
        starts_at=STARTS_AT,
        ends_at=STARTS_AT + size.days * DAY_S,
        provenance=_provenance(size),
    )
