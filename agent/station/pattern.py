"""What a bank's recent visits say of it: how long they last, and when they come."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
from msgspec.structs import astuple

from common.model.schema import Floats
from common.schedule import DAY_S
from common.site import Record

# Fewer than this say too little about a bank.
ENOUGH_VISITS = 5
# Arrivals within about this much of a time of day count towards its rate.
NEAR_S = 1.5 * 3600
# More than this comes of a log's rounded minutes, or a wrong meter.
LARGEST_POWER_SHARE = 1.5


class Finished(Record, frozen=True, array_like=True):
    started_at: float
    ended_at: float
    # How long it would have taken at nameplate power; zero at a pump.
    nameplate_min: float


class Pattern:
    def __init__(self, visits: Sequence[Finished]) -> None:
        """Takes at least ENOUGH_VISITS."""
        columns = np.fromiter(chain.from_iterable(map(astuple, visits)), float).reshape(-1, 3).T
        self._starts, self._ends, nameplate_min = columns
        self._durations_min = np.sort(self._ends - self._starts) / 60
        self.mean_service_min = float(self._durations_min.mean())
        # Of nameplate power. Taken visit by visit, so a car that is left plugged in counts little.
        shares = nameplate_min * 60 / (self._ends - self._starts)
        self.mean_power_share = float(shares.clip(max=LARGEST_POWER_SHARE).mean())
        self._spent_min = np.concatenate([[0.0], self._durations_min.cumsum()])

    def busy_at(self, moment: float) -> int:
        return int(np.count_nonzero((self._starts <= moment) & (moment < self._ends)))

    def _count_longer(self, minutes: Floats) -> Floats:
        shorter = self._durations_min.searchsorted(minutes, "right")
        longer: Floats = float(len(self._durations_min)) - shorter.astype(np.float64)
        return longer

    def median_remaining_min(self, age_min: float) -> float | None:
        longer = self._durations_min[self._durations_min.searchsorted(age_min, "right") :]
        if len(longer) < ENOUGH_VISITS:
            return None
        return float(longer[(len(longer) - 1) // 2] + longer[len(longer) // 2]) / 2 - age_min

    def chance_still_there(self, age_min: float, after_min: Floats) -> Floats:
        """`after_min` starts at 0. One made-up visit, which may end at any time, fills the tail."""
        longer = self._count_longer(age_min + after_min)
        longer += np.exp(-after_min / self.mean_service_min)
        chances: Floats = longer / longer[0]
        return chances

    def minutes_stayed(self, within_min: Floats) -> Floats:
        """On average, of a visit's first so many minutes."""
        durations = self._durations_min
        shorter = durations.searchsorted(within_min)
        spent = self._spent_min[shorter]
        means: Floats = (spent + within_min * (len(durations) - shorter)) / len(durations)
        return means

    def arrivals_per_min(self, at: float) -> float:
        """At this time of day. It fades while nobody comes."""
        since = at - self._starts
        apart = (since + DAY_S / 2) % DAY_S - DAY_S / 2
        per_day_and_s = np.exp(-0.5 * (apart / NEAR_S) ** 2).sum() / NEAR_S / math.sqrt(math.tau)
        return float(60 * per_day_and_s / max(1.0, since.max() / DAY_S))
