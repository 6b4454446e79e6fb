"""What is kept of a set of timings."""

import statistics
from collections.abc import Sequence

from common.site import Record


class Spread(Record, frozen=True):
    samples: int
    least_s: float
    median_s: float
    mean_s: float
    greatest_s: float

    @classmethod
    def of(cls, seconds: Sequence[float]) -> "Spread":
        middle = statistics.median(seconds), statistics.fmean(seconds)
        return cls(len(seconds), min(seconds), *middle, max(seconds))
