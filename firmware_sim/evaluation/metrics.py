"""A policy's figures, over one replay and over several seeds."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np
from msgspec.structs import asdict

from common.errors import InputError
from common.schedule import WEEK_S
from common.site import Record
from firmware_sim.evaluation.queues import Stay
from firmware_sim.evaluation.world import World

# Of the span. The rest is scored.
WARM_UP = 1 / 3
# Student's t at 97.5 %, for 2 seeds and up. Beyond them the last errs on the wide side.
T_VALUES = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)


class Figures(Record, frozen=True, kw_only=True):
    # Means over the fleet's requests.
    total_cost: float
    waiting_probability: float
    mean_wait_min: float
    parking_cost: float
    # The mean change in wait from one request to the next, either way, in minutes.
    rho: float
    first_week_cost: float
    # Over all sites, with the walk-ins.
    time_utilisation: float
    hourly_revenue: float
    # 95 % intervals of those means over the seeds. With one seed there are none.
    intervals: dict[str, tuple[float, float]] = {}


def figures_of(world: World, stays: Sequence[Stay]) -> Figures:
    scored_from = world.starts_at + WARM_UP * (world.ends_at - world.starts_at)
    costs = {stay: stay.costs(world.sites[stay.site]) for stay in stays}
    asked = sorted(((s.request.at, s) for s in stays if s.request), key=lambda pair: pair[0])
    scored = [stay for at, stay in asked if at >= scored_from]
    if len(scored) < 2:
        raise InputError("the fleet makes under two charges in the last two thirds of the log")
    early = [stay for at, stay in asked if at < asked[0][0] + WEEK_S]
    waits = np.array([stay.wait_min for stay in scored])

    def scored_s(start: float, end: float) -> float:
        return max(0.0, min(end, world.ends_at) - max(start, scored_from))

    port_s = sum(scored_s(at, math.inf) for ports in world.ports_from for at in ports)
    paid = (costs[stay] for stay in stays if scored_from <= stay.arrived_at <= world.ends_at)
    return Figures(
        total_cost=fmean(costs[stay].total for stay in scored),
        waiting_probability=float(np.mean(waits > 0)),
        mean_wait_min=float(waits.mean()),
        parking_cost=fmean(costs[stay].parking for stay in scored),
        rho=float(np.abs(np.diff(waits)).mean()),
        first_week_cost=fmean(costs[stay].total for stay in early),
        time_utilisation=sum(scored_s(stay.started_at, stay.ended_at) for stay in stays) / port_s,
        hourly_revenue=sum(each.energy + each.fees + each.parking for each in paid)
        / (scored_s(-math.inf, math.inf) / 3600),
    )


def interval(values: Sequence[float]) -> tuple[float, float]:
    half = T_VALUES[: len(values) - 1][-1] * stdev(values) / math.sqrt(len(values))
    return fmean(values) - half, fmean(values) + half


def over_seeds(runs: Sequence[Figures]) -> Figures:
    names = [name for name in asdict(runs[0]) if name != "intervals"]
    columns = {name: [getattr(run, name) for run in runs] for name in names}
    intervals = {name: interval(values) for name, values in columns.items() if len(runs) > 1}
    return Figures(**{name: fmean(values) for name, values in columns.items()}, intervals=intervals)
