"""A town generated from a seed. Every number here is assumed; none is measured.

Sites and cars each have a hidden slowness, charges taper, and cold slows them, so that there is
something for the model to learn beyond nameplate figures.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time
from random import Random

from agent.config import Car, Tank
from common.schedule import DAY_S
from common.site import DAYS, Bank, Opening, Product, Site
from firmware_sim.scenario import Scenario, Visit

CENTRE = (56.47, -2.98)
STARTS_AT = datetime(2026, 3, 2, tzinfo=UTC).timestamp()
SCORING_DAYS = 14
WALK_INS_PER_CAR = 0.4
HYBRID_TANK = Tank(litres=36.0, litres_per_km=0.06, fuels=("e10", "e5"))


def _site(rng: Random, name: str, banks: tuple[Bank, ...], **terms: float) -> Site:
    latitude, longitude = CENTRE[0] + rng.gauss(0, 0.02), CENTRE[1] + rng.gauss(0, 0.05)
    hours = (Opening(DAYS, time(6), time(22)),) if rng.random() < 0.2 else ()
    parking, fee = terms.get("parking_per_hour", 0.0), terms.get("visit_fee", 0.0)
    return Site(
        name, latitude, longitude, banks, hours=hours, visit_fee=fee, parking_per_hour=parking
    )


def _charging_site(rng: Random, number: int) -> Site:
    power_kw = rng.choice([50.0, 50.0, 50.0, 100.0, 150.0])
    price = round(rng.uniform(0.28, 0.42) + power_kw / 2000, 2)
    plugs = [Product("ccs2", price, power_kw)]
    if rng.random() < 0.7:
        plugs.append(Product("chademo", price, 50.0))
    banks = [Bank(rng.randint(1, 4), tuple(plugs))]
    if rng.random() < 0.3:
        banks.append(Bank(2, (Product("type2", round(price - 0.08, 2), 22.0),)))
    parking, fee = rng.choice([0.0, 0.0, 1.5, 3.0]), rng.choice([0.0, 0.0, 0.5])
    return _site(
        rng, f"Charging site {number}", tuple(banks), parking_per_hour=parking, visit_fee=fee
    )


def _forecourt(rng: Random, number: int) -> Site:
    price = round(rng.uniform(1.28, 1.46), 3)
    grades = (Product("e10", price), Product("b7", round(price + 0.09, 3)))
    return _site(rng, f"Forecourt {number}", (Bank(rng.choice([2, 4, 6, 8]), grades),))


def _car(rng: Random, *, is_hybrid: bool) -> Car:
    if is_hybrid:
        return Car(rng.choice([24.0, 30.0]), {"ccs2": 50.0, "type2": 7.0}, tank=HYBRID_TANK)
    if rng.random() < 0.3:
        return Car(rng.choice([30.0, 40.0]), {"chademo": 50.0, "type2": 7.0})
    return Car(rng.choice([50.0, 64.0, 77.0]), {"ccs2": rng.choice([100.0, 150.0]), "type2": 11.0})


def _stops(rng: Random, starts_at: float, ends_at: float, per_day: float) -> Iterator[float]:
    """Arrival times, at most one in each of a day's morning and afternoon."""
    for day in range(math.ceil((ends_at - starts_at) / DAY_S)):
        for hour in (7, 15):
            if rng.random() < per_day / 2:
                yield starts_at + day * DAY_S + rng.uniform(hour, hour + 4) * 3600


def _usable(sites: Sequence[Site], car: Car, kind: str) -> list[tuple[int, int, Product]]:
    return [
        (number, index, product)
        for number, site in enumerate(sites)
        for index, bank in enumerate(site.banks)
        for product in bank.products
        if site.kind == kind and car.takes(product) and product.name != "type2"
    ]


def refuels(
    rng: Random, sites: Sequence[Site], cars: Sequence[Car], starts_at: float, ends_at: float
) -> Iterator[Visit]:
    """About two a week for each hybrid, at forecourts that each have a pace of their own."""
    usual_min = [rng.uniform(3.5, 8.0) for _ in sites]
    for number, car in enumerate(cars):
        choices = _usable(sites, car, "fuel")
        if car.tank is None or not choices:
            continue
        for at in _stops(rng, starts_at + 3 * 3600, ends_at, per_day=0.3):
            site, bank, product = rng.choice(choices)
            litres = car.tank.litres * rng.uniform(0.5, 0.9)
            minutes = usual_min[site] * (litres / 30) ** 0.3 * rng.lognormvariate(0, 0.15)
            yield Visit(site, bank, product, at, at + 60 * minutes, litres, number)


def without_clashes(visits: Sequence[Visit]) -> tuple[Visit, ...]:
    """Drop each refuel that would put a car in two places at once."""
    charges = defaultdict(list)
    for visit in visits:
        if visit.car is not None and visit.product.kind == "charger":
            charges[visit.car].append(visit)
    return tuple(
        visit
        for visit in visits
        if visit.car is None
        or visit.product.kind == "charger"
        or all(
            c.ended_at <= visit.started_at or visit.ended_at <= c.started_at
            for c in charges[visit.car]
        )
    )


def _charges(
    rng: Random, sites: Sequence[Site], cars: Sequence[Car], ends_at: float
) -> Iterator[Visit]:
    site_slowness = [rng.uniform(1.1, 2.2) for _ in sites]
    popularity = [rng.lognormvariate(0, 0.7) for _ in sites]
    for number, car in enumerate(cars):
        choices = _usable(sites, car, "charger")
        weights, car_slowness = (
            [popularity[site] for site, _, _ in choices],
            rng.lognormvariate(0, 0.15),
        )
        for at in _stops(rng, STARTS_AT, ends_at, per_day=1.2) if choices else ():
            site, bank, product = rng.choices(choices, weights)[0]
            level, temperature_c = rng.uniform(0.08, 0.5), rng.gauss(8, 6)
            kwh = car.battery_kwh * rng.uniform(0.15, 0.9 - level)
            rated_kw = min(product.power_kw or 0.0, car.inlet_kw(product) or 0.0)
            slowness = site_slowness[site] * car_slowness * (kwh / 15) ** -0.15
            slowness *= math.exp(
                0.5 * (level - 0.3) - 0.012 * (temperature_c - 10) + rng.gauss(0, 0.1)
            )
            yield Visit(
                site,
                bank,
                product,
                started_at=at,
                ended_at=at + 3600 * kwh / rated_kw * max(1.0, slowness),
                amount=kwh,
                car=number,
                delivered_share=rng.uniform(0.88, 0.96),
                charge_level=level,
                temperature_c=temperature_c,
                speed_kmh=rng.uniform(15, 45),
            )


def _queue(sites: Sequence[Site], arrivals: list[Visit]) -> Iterator[Visit]:
    """First come, first served at each bank."""
    free_at = [[[0.0] * bank.ports for bank in site.banks] for site in sites]
    for visit in sorted(arrivals, key=lambda visit: visit.started_at):
        ports = free_at[visit.site][visit.bank]
        wait_s = max(0.0, ports[0] - visit.started_at)
        heapq.heapreplace(ports, visit.ended_at + wait_s)
        started_at, ended_at = visit.started_at + wait_s, visit.ended_at + wait_s
        yield replace(visit, started_at=started_at, ended_at=ended_at, wait_min=wait_s / 60)


def generate_town(
    seed: int, days: float, *, cars: int = 50, chargers: int = 20, forecourts: int = 20
) -> Scenario:
    rng = Random(seed)
    sites = [_charging_site(rng, number + 1) for number in range(chargers)]
    sites += [_forecourt(rng, number + 1) for number in range(forecourts)]
    everyone = [
        _car(rng, is_hybrid=n % 2 == 0) for n in range(round(cars * (1 + WALK_INS_PER_CAR)))
    ]
    learn_until = STARTS_AT + days * DAY_S
    ends_at = learn_until + SCORING_DAYS * DAY_S
    arrivals = [
        *_charges(rng, sites, everyone, ends_at),
        *refuels(rng, sites, everyone, STARTS_AT, ends_at),
    ]
    offsets_s = [rng.uniform(-40, 40) for _ in range(cars)]
    visits = tuple(
        replace(visit, clock_offset_s=offsets_s[visit.car])
        if visit.car is not None and visit.car < cars
        else replace(visit, car=None)
        for visit in _queue(sites, arrivals)
    )
    provenance = (f"The town, its cars and their visits are all generated, from seed {seed}.",)
    return Scenario(
        tuple(sites),
        tuple(everyone[:cars]),
        without_clashes(visits),
        STARTS_AT,
        learn_until,
        provenance,
    )
