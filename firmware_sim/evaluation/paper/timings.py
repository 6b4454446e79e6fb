"""The three timed experiments, one after another, as they would disturb each other."""

import os
from collections.abc import Callable
from typing import NamedTuple

from common.site import Record
from firmware_sim.evaluation.paper.blocks import BlockTime, measure_blocks
from firmware_sim.evaluation.paper.latency import Latency, measure_latency
from firmware_sim.evaluation.paper.live import FAR_AWAY, IN_TOWN
from firmware_sim.evaluation.paper.run_time import RunTime, measure_run_time
from firmware_sim.evaluation.world import World


class Plan(NamedTuple):
    # Cars, and stations of each kind.
    sizes: tuple[tuple[int, int], ...]
    cloudlets_in_round: int
    key_bits: int
    cloudlets_for_lists: tuple[int, ...]
    requests: int
    cloudlets_for_blocks: tuple[int, ...]
    blocks: int


class Timings(Record, frozen=True):
    run_times: tuple[RunTime, ...]
    central: Latency
    # Tells what comes from being near, from what comes from being many.
    one_in_town: Latency
    with_cloudlets: tuple[Latency, ...]
    block_times: tuple[BlockTime, ...]
    # The machine's, over the last minute. Up to 1 of it is this process.
    load_average: float

    @property
    def latencies(self) -> tuple[Latency, ...]:
        return self.central, self.one_in_town, *self.with_cloudlets


async def measure_timings(
    plan: Plan, world: World, seed: int, say: Callable[[str], None]
) -> Timings:
    run_times, with_cloudlets, block_times = [], [], []
    for cars, stations in plan.sizes:
        say(f"Run time: an encrypted round of {cars} cars and {stations} + {stations} stations")
        run_times.append(
            await measure_run_time(
                seed,
                cars=cars,
                stations=stations,
                cloudlets=plan.cloudlets_in_round,
                key_bits=plan.key_bits,
            )
        )
    say("Latency: one node, far away and then in town")
    central = await measure_latency(world, 1, FAR_AWAY, plan.requests)
    one_in_town = await measure_latency(world, 1, IN_TOWN, plan.requests)
    for cloudlets in plan.cloudlets_for_lists:
        say(f"Latency: {cloudlets} cloudlets")
        with_cloudlets.append(await measure_latency(world, cloudlets, IN_TOWN, plan.requests))
    for cloudlets in plan.cloudlets_for_blocks:
        say(f"Block time: {cloudlets} cloudlets")
        block_times.append(await measure_blocks(cloudlets, IN_TOWN, plan.blocks))
    return Timings(
        tuple(run_times),
        central,
        one_in_town,
        tuple(with_cloudlets),
        tuple(block_times),
        os.getloadavg()[0],
    )
