"""The policies that the product is held against."""

import heapq
from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace
from operator import attrgetter

from firmware_sim.evaluation.queues import Policy, Queues, Stay
from firmware_sim.evaluation.world import Request, World


class Nearest(Policy):
    def choose(self, request: Request, options: list[Stay]) -> Stay:
        return min(options, key=attrgetter("arrived_at"))


class Foresight(Policy):
    def __init__(self, queues: Queues) -> None:
        self._queues = queues

    def choose(self, request: Request, options: list[Stay]) -> Stay:
        def true_cost(stay: Stay) -> float:
            waited = replace(stay, wait_min=self._queues.true_wait_min(stay))
            return waited.costs(self._queues.world.sites[stay.site]).total

        return min(options, key=true_cost)


def _durations_min(world: World) -> dict[str, list[float]]:
    """By kind, over the whole span: more than the product is told."""
    durations = defaultdict(list)
    for walk_in in world.walk_ins:
        durations[world.sites[walk_in.site].kind].append(walk_in.service_min)
    for request in world.requests:
        at_sites = defaultdict(list)
        for site, minutes in zip(world.sites, request.service_min, strict=True):
            at_sites[site.kind].append(minutes)
        for kind, each in at_sites.items():
            # As at a middling site.
            durations[kind].append(sorted(each)[(len(each) - 1) // 2])
    return {kind: sorted(each) for kind, each in durations.items()}


class RealTime(Policy):
    """The least drive and wait, from the ports in use."""

    def __init__(self, queues: Queues) -> None:
        self._queues = queues
        self._sites = queues.world.sites
        self._durations_min = _durations_min(queues.world)
        self._running: list[list[Stay]] = [[] for _ in self._sites]

    def on_start(self, stay: Stay) -> None:
        self._running[stay.site].append(stay)

    def on_end(self, stay: Stay) -> None:
        self._running[stay.site].remove(stay)

    def _remaining_s(self, site: int, age_s: float) -> float:
        """The median, among visits that got this old."""
        durations = self._durations_min[self._sites[site].kind]
        middle = (bisect_right(durations, age_s / 60) + len(durations)) // 2
        return max(0.0, 60 * durations[min(middle, len(durations) - 1)] - age_s)

    def _free_at(self, site: int, now: float) -> list[float]:
        busy = sorted(
            now + self._remaining_s(site, now - s.started_at) for s in self._running[site]
        )
        return [now] * (self._queues.ports_at(site, now) - len(busy)) + busy

    def choose(self, request: Request, options: list[Stay]) -> Stay:
        return min(options, key=lambda s: max(s.arrived_at, self._free_at(s.site, request.at)[0]))


class EarliestFinish(RealTime):
    """Also the charge at nameplate power, and the fleet's cars that have yet to start."""

    def __init__(self, queues: Queues) -> None:
        super().__init__(queues)
        self._sent: list[list[Stay]] = [[] for _ in self._sites]

    def on_start(self, stay: Stay) -> None:
        super().on_start(stay)
        if stay.request is not None:
            self._sent[stay.site].remove(stay)

    def _finishes_at(self, stay: Stay, request: Request) -> float:
        free_at, usual_s = self._free_at(stay.site, request.at), self._remaining_s(stay.site, 0.0)
        for arrives_at in sorted(each.arrived_at for each in self._sent[stay.site]):
            if arrives_at <= stay.arrived_at:
                heapq.heapreplace(free_at, max(free_at[0], arrives_at) + usual_s)
        product, service_s = self._sites[stay.site].banks[0].products[0], usual_s
        inlet_kw = self._queues.world.cars[request.car].inlet_kw(product)
        if product.power_kw and inlet_kw:
            service_s = stay.amount / min(product.power_kw, inlet_kw) * 3600
        return max(stay.arrived_at, free_at[0]) + service_s

    def choose(self, request: Request, options: list[Stay]) -> Stay:
        chosen = min(options, key=lambda stay: self._finishes_at(stay, request))
        self._sent[chosen.site].append(chosen)
        return chosen
