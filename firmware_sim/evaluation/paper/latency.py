"""From a driver's request to a live ranked list, for a car that is connected but holds no offer."""

import asyncio
import time
from itertools import islice

from agent.inputs.events import Reading, Recommend
from agent.vehicle.ranking import RankedList
from common.shell import Shell
from common.site import Record
from firmware_sim.evaluation.paper.live import Links, LiveStage, open_live_stage, until
from firmware_sim.evaluation.paper.spread import Spread
from firmware_sim.evaluation.world import Request, World
from firmware_sim.fleet import Fleet
from firmware_sim.scenario import Scenario


class Latency(Record, frozen=True):
    nodes: int
    links: Links
    zones: int
    # The fewest that any car's list was ranked from.
    stations: int
    time: Spread


async def _timed_list(car: Shell, reading: Reading) -> tuple[RankedList, float]:
    answers: list[RankedList] = []
    asked_at_step = -1

    def is_live() -> bool:
        nonlocal asked_at_step
        # Asking costs a ranking, so it asks again only once the car has heard something.
        if car.steps != asked_at_step:
            ranked, asked_at_step = car.handle(Recommend(reading=reading)), car.steps
            assert isinstance(ranked, RankedList)
            answers.append(ranked)
        return answers[-1].live

    started = time.perf_counter()
    await until("a live list", is_live)
    return answers[-1], time.perf_counter() - started


async def _fill_lists(stage: LiveStage, fleet: Fleet, links: Links) -> None:
    """Brings forward the two ticks that take the stations' first offers into the lists."""
    for cores in (fleet.stations, fleet.cloudlets):
        for core in cores:
            stage.shells[core.context.identity.id].tick()
        await asyncio.sleep(4 * links.wired_ms / 1000)
        await stage.settle()


async def measure_latency(world: World, nodes: int, links: Links, requests: int) -> Latency:
    """Every car is connected. The first to make their `requests` in `world` ask, one at a time."""
    origins: dict[int, Request] = {}
    for request in world.requests:
        origins.setdefault(request.car, request)
    town = Scenario(world.sites, world.cars, (), world.starts_at, world.ends_at, ())
    stations, seconds = [], []
    async with open_live_stage(nodes, links, world.sites, len(world.cars)) as stage:
        fleet = Fleet(stage, town)
        await stage.connect()
        await _fill_lists(stage, fleet, links)
        for car, origin in islice(origins.items(), requests):
            reading = Reading(
                latitude=origin.latitude,
                longitude=origin.longitude,
                charge_level=0.2,
                fuel_level=0.25,
            )
            shell = stage.shells[fleet.vehicles[car].context.identity.id]
            ranked, took_s = await _timed_list(shell, reading)
            stations.append(len(ranked.ranked) + sum(ranked.excluded.values()))
            seconds.append(took_s)
    return Latency(nodes, links, len(fleet.federation.zone), min(stations), Spread.of(seconds))
