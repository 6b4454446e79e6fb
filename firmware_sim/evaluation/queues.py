"""What truly happens in a world, once a policy has said where each car goes."""

import heapq
from bisect import bisect_right, insort
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import Protocol

from agent.vehicle.roads import drive_to
from common.offers import DEFAULT_VALUE_OF_TIME_PER_HOUR, Costs, stop_costs
from common.site import Site
from firmware_sim.evaluation.world import Request, World

# At one instant, in this order.
ENDS, STARTS, ARRIVES, ASKS = range(4)

_arrival = attrgetter("arrived_at")


@dataclass(eq=False, slots=True)
class Stay:
    site: int
    arrived_at: float
    amount: float
    service_min: float
    # None for a walk-in.
    request: Request | None = None
    # Set on arrival.
    wait_min: float = 0.0

    @property
    def started_at(self) -> float:
        return self.arrived_at + self.wait_min * 60

    @property
    def ended_at(self) -> float:
        return self.started_at + self.service_min * 60

    def costs(self, site: Site) -> Costs:
        return stop_costs(
            site,
            site.banks[0].products[0],
            amount=self.amount,
            drive_min=(self.arrived_at - self.request.at) / 60 if self.request else 0.0,
            wait_min=self.wait_min,
            service_min=self.service_min,
            value_of_time_per_hour=DEFAULT_VALUE_OF_TIME_PER_HOUR,
        )


class Policy(Protocol):
    """It is told of starts and ends as a station would see them, and of nothing else."""

    def choose(self, request: Request, options: list[Stay]) -> Stay:
        """Of an option, only `foresight` may read the `service_min`."""

    def on_start(self, stay: Stay) -> None:
        return

    def on_end(self, stay: Stay) -> None:
        return


class Queues:
    def __init__(self, world: World) -> None:
        self.world = world
        self._free_at = [list(ports) for ports in world.ports_from]
        # Those yet to arrive at each site, in order: walk-ins, and cars that are on their way.
        self._coming: list[list[Stay]] = [[] for _ in world.sites]
        for at, site, amount, service_min in world.walk_ins:
            self._coming[site].append(Stay(site, at, amount, service_min))

    def ports_at(self, site: int, now: float) -> int:
        return bisect_right(self.world.ports_from[site], now)

    def true_wait_min(self, stay: Stay) -> float:
        """Behind the walk-ins to come, and the cars that have been sent so far."""
        free_at, coming = list(self._free_at[stay.site]), self._coming[stay.site]
        for ahead in coming[: bisect_right(coming, stay.arrived_at, key=_arrival)]:
            _serve(free_at, ahead)
        return _serve(free_at, stay)

    def _options(self, request: Request) -> list[Stay]:
        car = self.world.cars[request.car]
        return [
            Stay(
                number,
                request.at + 60 * drive_to(request, site).minutes,
                request.amount(car, site.kind),
                request.service_min[number],
                request,
            )
            for number, site in enumerate(self.world.sites)
            if self.ports_at(number, request.at) and car.takes(site.banks[0].products[0])
        ]

    def play(self, policy: Policy) -> list[Stay]:
        """Every stay, in order of arrival. It can be played once."""
        order, stays = count(), []
        events: list[tuple[float, int, int, Stay | Request]] = [
            *((each.at, ASKS, next(order), each) for each in self.world.requests),
            *((s.arrived_at, ARRIVES, next(order), s) for each in self._coming for s in each),
        ]
        heapq.heapify(events)
        while events:
            _, kind, _, stay = heapq.heappop(events)
            if isinstance(stay, Request):
                stay = policy.choose(stay, self._options(stay))
                insort(self._coming[stay.site], stay, key=_arrival)
                heapq.heappush(events, (stay.arrived_at, ARRIVES, next(order), stay))
            elif kind == ARRIVES:
                self._coming[stay.site].remove(stay)
                stay.wait_min = _serve(self._free_at[stay.site], stay)
                stays.append(stay)
                heapq.heappush(events, (stay.started_at, STARTS, next(order), stay))
            elif kind == STARTS:
                policy.on_start(stay)
                heapq.heappush(events, (stay.ended_at, ENDS, next(order), stay))
            else:
                policy.on_end(stay)
        return stays


def _serve(free_at: list[float], stay: Stay) -> float:
    """First come, first served. Returns the wait in minutes."""
    starts_at = max(free_at[0], stay.arrived_at)
    heapq.heapreplace(free_at, starts_at + stay.service_min * 60)
    return (starts_at - stay.arrived_at) / 60
