"""A world from a real charging log. What the log does not say is assumed."""

import math
from collections import defaultdict
from dataclasses import replace
from random import Random
from statistics import fmean, mode

from msgspec import structs

from agent.config import Car
from common.errors import InputError
from common.files.stations import Stations
from common.files.visits import VisitLog
from common.geo import KM_PER_DEGREE
from common.model.privacy import SMALLEST_COHORT
from common.schedule import DAY_S
from common.site import Bank, Product, Site
from firmware_sim.evaluation.world import Request, WalkIn, World
from firmware_sim.replay import ANONYMOUS_FLEET_SHARE, FLEET_SIZE, assign_cars, rapid_charges
from firmware_sim.scenario import Visit

PRICE_PER_KWH = 0.30
ORIGIN_SPREAD_KM = 2.0
SHORTEST_SPAN_S = DAY_S
# Each request is costed at every site, for every policy and seed.
MAX_REQUESTS_TIMES_SITES = 5_000_000
# A log says nothing of its cars. This one's inlet and range never limit a choice.
ASSUMED_CAR = Car(battery_kwh=30.0, plugs={"ccs2": 5000.0}, kwh_per_km=0.01, reserve_km=0.0)


def _overlaid(visit: Visit, starts_at: float, part_s: float, load: int) -> Visit:
    back_s = min(load - 1, (visit.started_at - starts_at) // part_s) * part_s
    return replace(visit, started_at=visit.started_at - back_s, ended_at=visit.ended_at - back_s)


def _as_one_queue(site: Site, ports: int, visits: list[Visit]) -> Site:
    product = Product("ccs2", PRICE_PER_KWH, mode(visit.product.power_kw for visit in visits))
    banks = (Bank(ports, (product,)),)
    return structs.replace(site, banks=banks, hours=(), visit_fee=0.0, service_per_hour=0.0)


def _provenance(has_users: bool, load: int) -> tuple[str, ...]:
    fleet = (
        f"the log's {FLEET_SIZE} busiest users"
        if has_users
        else f"{ANONYMOUS_FLEET_SHARE:.0%} of the charges, as the log names no users"
    )
    return (
        "Real: the times, sites, energies and durations of public rapid charges, and the sites' "
        "positions.",
        f"Assumed: the fleet is {fleet}, and everyone else walks in as logged. A request starts "
        f"some {ORIGIN_SPREAD_KM:g} km from its logged site. A charge elsewhere takes longer as "
        f"that site's mean power is lower. Time costs 15 an hour, and a kWh {PRICE_PER_KWH:.2f}.",
        *([f"The log is cut into {load} parts, laid over each other."] if load > 1 else []),
    )


def logged_world(
    log: VisitLog, stations: Stations, *, load: int, seed: int, source: object
) -> World:
    rng, (charges, skipped) = Random(seed), rapid_charges(log, stations, source)
    starts_at = charges[0][1].started_at
    part_s = (charges[-1][1].started_at - starts_at) / load
    if part_s < SHORTEST_SPAN_S:
        cut = f", once cut by --load {load}" if load > 1 else ""
        raise InputError(f"{source}: its rapid charges span under a day{cut}")
    visits = [_overlaid(each, starts_at, part_s, load) for each in assign_cars(rng, charges)]
    by_site, first_charges = defaultdict(list), defaultdict[int, dict[str, float]](dict)
    for (logged, _), visit in zip(charges, visits, strict=True):
        by_site[visit.site].append(visit)
        firsts = first_charges[visit.site]
        firsts[logged.point] = min(visit.started_at, firsts.get(logged.point, math.inf))
    index = {site: number for number, site in enumerate(sorted(by_site))}
    mean_kw = [fmean(v.amount / v.service_min * 60 for v in by_site[site]) for site in index]
    sites = [_as_one_queue(stations.sites[s], len(first_charges[s]), by_site[s]) for s in index]
    if (asked := sum(v.car is not None for v in visits)) * len(sites) > MAX_REQUESTS_TIMES_SITES:
        raise InputError(
            f"{source}: {asked:,} requests at {len(sites):,} sites; "
            f"the replay takes {MAX_REQUESTS_TIMES_SITES:,} requests times sites"
        )

    walk_ins, requests = [], []
    for visit in sorted(visits, key=lambda visit: visit.started_at):
        at, here = visit.started_at, index[visit.site]
        if visit.car is None:
            walk_ins.append(WalkIn(at, here, visit.amount, visit.service_min))
            continue
        north, east = (rng.gauss(0, ORIGIN_SPREAD_KM) / KM_PER_DEGREE for _ in range(2))
        latitude = sites[here].latitude + north
        longitude = sites[here].longitude + east / math.cos(math.radians(latitude))
        minutes = tuple(visit.service_min * mean_kw[here] / kw for kw in mean_kw)
        requests.append(Request(at, visit.car, latitude, longitude, visit.amount, minutes))
    cars = max([SMALLEST_COHORT, *(request.car + 1 for request in requests)])
    return World(
        sites=tuple(sites),
        ports_from=tuple(tuple(sorted(first_charges[site].values())) for site in index),
        cars=(ASSUMED_CAR,) * cars,
        walk_ins=tuple(walk_ins),
        requests=tuple(requests),
        starts_at=starts_at,
        ends_at=starts_at + part_s,
        provenance=_provenance(any(logged.user for logged, _ in charges), load),
        skipped=skipped,
    )
