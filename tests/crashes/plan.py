"""Where the kills are aimed, round by round."""

import math
from typing import NamedTuple

CAR, STATION, CLOUDLET = "car", "station", "cloudlet"
VICTIMS = (CAR, STATION, CLOUDLET)
PHASES = STARTING, EVENTS, RECEIPTS, ALIGNMENT, UPLOAD, BLOCK = (
    *("starting", "storing events", "posting receipts"),
    *("alignment", "upload", "writing a block"),
)
KILLS_PER_ROUND = 8
SHORTEST_DELAY_S = 50e-6
# About as long as a commit, and as a commit with the work around it.
COMMIT_S, STEP_S = 0.003, 0.05
RESTARTS_KILLED = 0.12
COMMITS_TORN = 0.25
# Three updates to a window, so that budgets run out during the test.
BATTERY_EPSILON = 2.4


class Aim(NamedTuple):
    victim: str
    phase: str
    # One of the moments that `victim.py` reports. Each comes in every round.
    moment: str
    within_s: float
    weight: float = 1.0
    # A car has two queries a round. With both lost it uploads no visit, and leaves them for later.
    may_cost_a_query: bool = False


class Kill(NamedTuple):
    aim: Aim
    # Zero stands for just after the first write to a file, which tears the commit.
    delay_s: float


STARTS = {victim: Aim(victim, STARTING, "open", STEP_S) for victim in VICTIMS}
AIMS = (
    Aim(CAR, EVENTS, "commit past", COMMIT_S),
    Aim(CAR, EVENTS, "commit battery_spans", COMMIT_S),
    Aim(CAR, EVENTS, "commit battery_estimates", COMMIT_S),
    Aim(CAR, EVENTS, "commit battery_update", COMMIT_S, 0.5),
    Aim(STATION, EVENTS, "commit running", COMMIT_S),
    Aim(STATION, EVENTS, "commit ended", COMMIT_S, 1.5),
    Aim(STATION, RECEIPTS, "seal", STEP_S),
    Aim(STATION, RECEIPTS, "commit posted", COMMIT_S),
    Aim(STATION, RECEIPTS, "send receipts", COMMIT_S),
    Aim(CAR, ALIGNMENT, "send query", STEP_S, may_cost_a_query=True),
    Aim(CAR, ALIGNMENT, "receive query-reply", STEP_S, may_cost_a_query=True),
    Aim(STATION, ALIGNMENT, "receive query-batch", STEP_S, may_cost_a_query=True),
    Aim(CLOUDLET, ALIGNMENT, "receive query", STEP_S, may_cost_a_query=True),
    Aim(CAR, UPLOAD, "store upload", 3 * COMMIT_S, 8, may_cost_a_query=True),
    Aim(CAR, UPLOAD, "send upload", 3 * COMMIT_S, 4),
    Aim(CAR, UPLOAD, "receive upload-stored", COMMIT_S, 3),
    Aim(CLOUDLET, UPLOAD, "receive upload", COMMIT_S, 1.5),
    Aim(CLOUDLET, BLOCK, "store blocks", COMMIT_S, 3),
    Aim(CLOUDLET, BLOCK, "commit standing", COMMIT_S, 1.5),
)


def _kill(rng, aim):
    if aim.moment.startswith(("commit", "store")) and rng.random() < COMMITS_TORN:
        return Kill(aim, 0.0)
    # Evenly over the orders of magnitude, so that it suits a fast disk and a slow one.
    return Kill(aim, math.exp(rng.uniform(math.log(SHORTEST_DELAY_S), math.log(aim.within_s))))


def _round(rng, number):
    # Visits can wait for one round, so every other one has to have a query left.
    kills, aims, queries_to_lose = [], list(AIMS), 1 + number % 2
    while len(kills) < KILLS_PER_ROUND:
        (aim,) = rng.choices(aims, [each.weight for each in aims])
        kills.append(_kill(rng, aim))
        # Only after another kill of the same victim, or no start would come.
        if rng.random() < RESTARTS_KILLED:
            kills.append(_kill(rng, STARTS[aim.victim]))
        queries_to_lose -= aim.may_cost_a_query
        aims = [a for a in aims if a != aim and (queries_to_lose or not a.may_cost_a_query)]
    return kills


def draw(rng, count):
    """The kills of each victim's first start, which makes its files, and then of each round."""
    batches = [[_kill(rng, aim) for aim in STARTS.values()][:count]]
    while (left := count - sum(map(len, batches))) > 0:
        batches.append(_round(rng, len(batches) - 1)[:left])
    return batches[0], batches[1:]
