"""Replays each seed's world under each policy, on every core."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from common.schedule import WEEK_S, Schedule
from common.site import Record
from firmware_sim.evaluation import baselines, learning
from firmware_sim.evaluation.metrics import Figures, figures_of, over_seeds
from firmware_sim.evaluation.product import CloudletChain
from firmware_sim.evaluation.queues import Policy, Queues
from firmware_sim.evaluation.world import World

POLICIES = ("nearest", "rt", "eft", "untrained", "cloudletchain", "pooled", "foresight")


class Evaluation(Record, frozen=True, kw_only=True):
    policies: dict[str, Figures]
    # The share of the cost from `eft` to `foresight` that `cloudletchain` saves, if there is any.
    gap_closed: float | None
    seeds: list[int]
    # Of the first seed.
    sites: int
    requests: int
    walk_ins: int
    provenance: tuple[str, ...]
    skipped: dict[str, int]


def policy_named(name: str, queues: Queues, seed: int) -> Policy:
    schedule = Schedule.every(WEEK_S, starts_at=queues.world.starts_at)
    cars = len(queues.world.cars)
    makers: dict[str, Callable[[], Policy]] = {
        "nearest": baselines.Nearest,
        "rt": lambda: baselines.RealTime(queues),
        "eft": lambda: baselines.EarliestFinish(queues),
        "untrained": lambda: CloudletChain(queues, learning.Untrained(schedule), seed),
        "cloudletchain": lambda: CloudletChain(
            queues, learning.Private(schedule, cars, seed), seed
        ),
        "pooled": lambda: CloudletChain(queues, learning.Pooled(schedule), seed),
        "foresight": lambda: baselines.Foresight(queues),
    }
    return makers[name]()


def replay(world: World, name: str, seed: int) -> Figures:
    queues = Queues(world)
    return figures_of(world, queues.play(policy_named(name, queues, seed)))


def _gap_closed(policies: Mapping[str, Figures]) -> float | None:
    if not policies.keys() >= {"eft", "cloudletchain", "foresight"}:
        return None
    eft, ours, best = (policies[each].total_cost for each in ("eft", "cloudletchain", "foresight"))
    return (eft - ours) / (eft - best) if eft > best else None


def evaluate(worlds: Mapping[int, World], policies: Sequence[str] = POLICIES) -> Evaluation:
    """`worlds` go by their seeds."""
    cores = min(len(os.sched_getaffinity(0)), len(worlds) * len(policies))
    # Not forked, as the caller may have threads.
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        runs = {
            name: [pool.submit(replay, world, name, seed) for seed, world in worlds.items()]
            for name in policies
        }
        figures = {name: over_seeds([run.result() for run in each]) for name, each in runs.items()}
    first = next(iter(worlds.values()))
    return Evaluation(
        policies=figures,
        gap_closed=_gap_closed(figures),
        seeds=list(worlds),
        sites=len(first.sites),
        requests=len(first.requests),
        walk_ins=len(first.walk_ins),
        provenance=first.provenance,
        skipped=dict(first.skipped),
    )
