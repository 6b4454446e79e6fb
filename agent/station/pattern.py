"""What a bank's recent visits say of it: how long they last, and when they come."""

import math
from collections.abc import Sequence

import numpy as np

from common.model.schema import Floats
from common.schedule import DAY_S
from common.site import Record

# Fewer than this say too little about a bank.
ENOUGH_VISITS = 5
# Arrivals within about this much of a time of day count towards its rate.
NEAR_S = 1.5 * 3600


class Finished(Record, frozen=True, array_like=True):
    started_at: float
    ended_at: float
    # How long it would have taken at nameplate power; zero at a pump.
    nameplate_min: float


class Pattern:
    def __init__(self, visits: Sequence[Finished]) -> None:
        """Takes at least ENOUGH_VISITS."""
        self._starts = np.array([visit.started_at for visit in visits])
        self._ends = np.array([visit.ended_at for visit in visits])
        self._durations_min = np.sort(self._ends - self._starts) / 60
        self.mean_service_min = float(self._durations_min.mean())
        self.mean_nameplate_min = sum(visit.nameplate_min for visit in visits) / len(visits)

    def busy_at(self, moment: float) -> int:
        return int(np.count_nonzero((self._starts <= moment) & (moment < self._ends)))

    def _count_longer(self, minutes: Floats) -> Floats:
        shorter = self._durations_min.searchsorted(minutes, "right")
        return np.subtract(len(self._durations_min), shorter, dtype=np.float64)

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
        spent = np.concatenate([[0.0], durations.cumsum()])[shorter]
        means: Floats = (spent + within_min * (len(durations) - shorter)) / len(durations)
        return means

    def arrivals_per_min(self, at: float) -> float:
        """At this time of day. It fades while nobody comes."""
        since = at - self._starts
        apart = (since + DAY_S / 2) % DAY_S - DAY_S / 2
        per_day_and_s = np.exp(-0.5 * (apart / NEAR_S) ** 2).sum() / NEAR_S / math.sqrt(math.tau)
        return float(60 * per_day_and_s / max(1.0, since.max() / DAY_S))
