"""How long things take, counted in buckets. Plain integers, as every message passes here."""

import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field

BOUNDS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, math.inf)


@dataclass(slots=True)
class Tally:
    counts: list[int] = field(default_factory=lambda: [0] * len(BOUNDS_S))
    total_s: float = 0.0


class Latencies:
    def __init__(self) -> None:
        self.tallies: defaultdict[str, Tally] = defaultdict(Tally)

    def note(self, what: str, seconds: float) -> None:
        tally = self.tallies[what]
        tally.counts[bisect_left(BOUNDS_S, seconds)] += 1
        tally.total_s += seconds
