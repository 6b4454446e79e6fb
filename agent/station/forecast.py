"""The wait at a bank, for an arrival at each of the next steps."""

import heapq
from collections.abc import Iterable, Sequence

import numpy as np

from agent.station.pattern import Pattern
from common.claims import Claim
from common.messages import WAIT_STEP_MIN, WAIT_STEPS
from common.model.schema import Floats

STEP_S = WAIT_STEP_MIN * 60
# In a larger bank chance evens out, and the work would grow with the square of its size.
MOST_PORTS_BY_CHANCE = 16
# Steps from now: a row for each arrival, and a column for each length of wait.
_ARRIVALS, _WAITS = np.arange(WAIT_STEPS)[:, None], np.arange(WAIT_STEPS)
_THEN = _ARRIVALS + _WAITS
_MINUTES = np.arange(0, 2 * WAIT_STEPS * WAIT_STEP_MIN, WAIT_STEP_MIN, dtype=np.float64)


def queued_waits(
    ports: int, busy_until: Iterable[float], announced: Sequence[Claim], since: float
) -> Floats:
    """Minutes, if all goes as announced, first come, first served."""
    free_at = sorted(busy_until)[-ports:]
    if len(free_at) + len(announced) < ports:
        return np.zeros(WAIT_STEPS)
    free_at = [0.0] * (ports - len(free_at)) + free_at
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
    return np.array(waits)


def expected_waits(ports: int, ages_min: Sequence[float], pattern: Pattern, at: float) -> Floats:
    """Minutes on average, as running visits may last longer than most, and others turn up.

    A car waits for as long as `ports` of those who came before it are still there. Claims are left
    out, so that one at a bank with ports to spare never shows in its offer.
    """
    if ports > MOST_PORTS_BY_CHANCE:
        return np.zeros(WAIT_STEPS)
    stayed = pattern.minutes_stayed(_MINUTES)
    walk_ins = pattern.arrivals_per_min(at) * (stayed[_THEN] - stayed[_WAITS])
    # The chance of each count under `ports`, starting from the walk-ins' Poisson.
    counts = np.empty((ports, *walk_ins.shape))
    counts[0] = np.exp(-walk_ins)
    for count in range(1, ports):
        counts[count] = counts[count - 1] * walk_ins / count
    for age_min in ages_min:
        moved = counts * pattern.chance_still_there(age_min, _MINUTES)[_THEN]
        counts -= moved
        counts[1:] += moved[:-1]
    is_full = 1 - counts.sum(axis=0)
    waits: Floats = (is_full.sum(axis=1) - is_full[:, 0] / 2) * WAIT_STEP_MIN
    return waits


def in_whole_minutes(waits_min: Floats) -> bytes:
    return np.rint(waits_min).clip(0, 255).astype(np.uint8).tobytes().rstrip(b"\0")
