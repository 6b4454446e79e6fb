"""A cell's measured fade, when it reaches an end of life, and the histories a car would keep."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from common.battery.log import Series

# Wide enough to pass over a bad cycle, and the six-cycle ripple of rotating protocols.
SMOOTHING_CYCLES = 7
# How far past its last cycle, as a share of its length, a curve may be continued for a label.
MAX_EXTENSION = 0.3
# The standard deviation of a health estimate's noise, and of its constant bias.
NOISE_RANGE = (0.003, 0.035)
BIAS = 0.015
OUTLIER = 0.08


class History(NamedTuple):
    cycles: Series
    health: Series


@dataclass(frozen=True)
class FadeCurve:
    """One cell from new. Cycles rise, and health is capacity over rated capacity."""

    cell: str
    cycles: Series
    health: Series

    @cached_property
    def _best_to_come(self) -> Series:
        """The highest smoothed health from each cycle on: a dip that recovers is no end."""
        padded = np.pad(self.health, SMOOTHING_CYCLES // 2, mode="edge")
        smooth = np.sort(sliding_window_view(padded, SMOOTHING_CYCLES))[:, SMOOTHING_CYCLES // 2]
        return np.maximum.accumulate(smooth[::-1])[::-1]

    def end_cycle(self, end_of_life: float) -> float | None:
        """The cycle from which health stays below the end. None if it was not seen to cross."""
        first_below = int(np.argmax(self._best_to_come < end_of_life))
        return float(self.cycles[first_below]) if first_below else None

    def extended_end_cycle(self, end_of_life: float, steepening: float) -> float | None:
        """As `end_cycle`, but a test that stopped a little early goes on at its last slope."""
        health, cycles = self._best_to_come, self.cycles
        if health[-1] < end_of_life:
            return self.end_cycle(end_of_life)
        back = min(max(len(cycles) // 20, SMOOTHING_CYCLES), len(cycles))
        fade, further = steepening * (health[-back] - health[-1]), health[-1] - end_of_life
        if fade <= 0:
            return None
        extension = further / fade * (cycles[-1] - cycles[-back])
        near = extension <= MAX_EXTENSION * (cycles[-1] - cycles[0])
        return float(cycles[-1] + extension) if near else None

    def between(self, first_cycle: float, last_cycle: float) -> History:
        part = slice(
            np.searchsorted(self.cycles, first_cycle),
            np.searchsorted(self.cycles, last_cycle, side="right"),
        )
        return History(self.cycles[part], self.health[part])


def with_gaps(history: History, random: np.random.Generator) -> History:
    """Loses points at random, and perhaps one long stretch. The last point stays."""
    count = len(history.cycles)
    kept = random.random(count) < random.uniform(0.2, 1.2)
    if random.random() < 0.3:
        start = int(random.uniform(0, 0.9) * count)
        kept[start : start + int(random.uniform(0, 0.4) * count)] = False
    kept[-1:] = True
    return History(history.cycles[kept], history.health[kept])


def as_estimated(history: History, random: np.random.Generator) -> History:
    """The history as a model on board would give it: noisy, drifting, biased and with outliers."""
    count = len(history.cycles)
    noise = np.exp(random.uniform(*np.log(NOISE_RANGE)))
    drifting_share, points_per_turn = random.uniform(0, 0.7), 2 ** random.uniform(1, 6)
    turns = random.normal(size=int(count / points_per_turn) + 3)
    places = np.arange(count) / points_per_turn + random.random()
    # Interpolation leaves two thirds of the variance.
    drift = np.interp(places, np.arange(len(turns)), turns) * np.sqrt(1.5 * drifting_share)
    error = noise * (drift + random.normal(0, np.sqrt(1 - drifting_share), count))
    outliers = np.flatnonzero(random.random(count) < random.uniform(0, 0.04))
    error[outliers] += random.normal(0, OUTLIER, len(outliers))
    return History(history.cycles, history.health + error + random.normal(0, BIAS))
