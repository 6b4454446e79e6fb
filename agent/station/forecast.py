"""The wait at a bank, for an arrival at each of the next steps."""

import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from agent.station.pattern import Pattern
from common.claims import Claim
from common.messages import WAIT_STEP_MIN, WAIT_STEPS
from common.model.schema import Floats

STEP_S = WAIT_STEP_MIN * 60
# In a larger bank chance evens out, and the work would grow with the square of its size.
MOST_PORTS_BY_CHANCE = 16
# Of the log-logistic spread around a claimed length. Assumed: half are within a fifth of it.
CLAIM_SHARPNESS = 6
# Steps from now: a row for each arrival, and a column for each length of wait.
_ARRIVALS, _WAITS = np.arange(WAIT_STEPS)[:, None], np.arange(WAIT_STEPS)
_THEN = _ARRIVALS + _WAITS
AFTER_MIN = np.arange(0, 2 * WAIT_STEPS * WAIT_STEP_MIN, WAIT_STEP_MIN, dtype=np.float64)


def queued_waits(
    ports: int,
    busy_until: Iterable[float],
    announced: Sequence[Claim],
    since: float,
    walk_in_load: float = 0.0,
    full_for_s: float = 0.0,
) -> Floats:
    """Minutes, first come, first served.

    Walk-ins join a queue unseen. They bring `walk_in_load` seconds of work a second, and have done
    so for as long as every port has been taken.
    """
    free_at = sorted(busy_until)[-ports:]
    if len(free_at) + len(announced) < ports:
        return np.zeros(WAIT_STEPS)
    free_at = [0.0] * (ports - len(free_at)) + free_at
    heapq.heapreplace(free_at, free_at[0] + walk_in_load * full_for_s)
    to_come = sorted(announced, key=lambda claim: claim.arrives_at, reverse=True)
    waits = []
    for step in range(WAIT_STEPS):
        arrival = since + step * STEP_S
        while to_come and to_come[-1].arrives_at <= arrival:
            claim = to_come.pop()
            # A car that is overdue can still arrive at any moment.
            starts_at = max(free_at[0], claim.arrives_at, since)
            heapq.heapreplace(free_at, starts_at + claim.service_min * 60)
        waits.append(max(0.0, free_at[0] - arrival) / 60)
        if waits[-1]:
            heapq.heapreplace(free_at, free_at[0] + walk_in_load * STEP_S)
    return np.array(waits)


class Outlook(NamedTuple):
    """Of a running visit."""

    median_left_min: float
    # The chance at each of AFTER_MIN.
    still_there: Floats

    @classmethod
    def as_claimed(cls, age_min: float, claimed_min: float) -> "Outlook":
        longer = 1 / (1 + ((age_min + AFTER_MIN) / claimed_min) ** CLAIM_SHARPNESS)
        median = (2 * age_min**CLAIM_SHARPNESS + claimed_min**CLAIM_SHARPNESS) ** (
            1 / CLAIM_SHARPNESS
        )
        return cls(median - age_min, longer / longer[0])


def expected_waits(
    ports: int, running: Iterable[Outlook], pattern: Pattern, walk_ins_per_min: float
) -> Floats:
    """Minutes on average, as running visits may last longer than most, and others turn up.

    A car waits for as long as `ports` of those who came before it are still there. Cars on their
    way are left out, so that a claim at a bank with ports to spare does not show in its offer
    before its visit has started.
    """
    if ports > MOST_PORTS_BY_CHANCE:
        return np.zeros(WAIT_STEPS)
    stayed = pattern.minutes_stayed(AFTER_MIN)
    walk_ins = walk_ins_per_min * (stayed[_THEN] - stayed[_WAITS])
    # The chance of each count under `ports`, starting from the walk-ins' Poisson.
    counts = np.empty((ports, *walk_ins.shape))
    counts[0] = np.exp(-walk_ins)
    for count in range(1, ports):
        counts[count] = counts[count - 1] * walk_ins / count
    for outlook in running:
        moved = counts * outlook.still_there[_THEN]
        counts -= moved
        counts[1:] += moved[:-1]
    is_full = 1 - counts.sum(axis=0)
    waits: Floats = (is_full.sum(axis=1) - is_full[:, 0] / 2) * WAIT_STEP_MIN
    return waits


def in_whole_minutes(waits_min: Floats) -> bytes:
    return np.rint(waits_min).clip(0, 255).astype(np.uint8).tobytes().rstrip(b"\0")
