"""A battery's health over its cycles, held to what its own deep charges measure, and its life.

From signals alone, another make of cell can look like an older or a younger one. That error is the
same in every cycle, so no median removes it: either a measurement does, or the life has to show it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from common.battery.estimates import MEDIAN_OF, recent, steadied
from common.battery.life import Life, LifeModel
from common.battery.log import Series
from common.battery.stretches import LEVEL, Stretch

# A rise in the BMS's charge level of this much measures the capacity.
DEEP_CHARGE = 0.3
CREDIBLE_MEASUREMENT = (0.3, 1.2)
# One is off by a few points, as levels are coarse. So it takes some, and the median of more.
FEWEST_MEASUREMENTS, NEIGHBOURS = 3, 4
# Assumed, for those few points.
MEASUREMENT_SPREAD = 0.03
# The life model has been trained on biases of this size. A measured level is taken to be as good.
USUAL_SPREAD = 0.02
DEVIATIONS_FOR_80_PERCENT = 1.28


def measured_health(stretch: Stretch, step: float) -> float:
    """NaN unless it is a deep charge."""
    levels = stretch.steps[:, LEVEL]
    if not (rise := float(levels[-1] - levels[0])) >= DEEP_CHARGE:
        return math.nan
    health = (len(levels) - 1) * step / rise
    return health if CREDIBLE_MEASUREMENT[0] <= health <= CREDIBLE_MEASUREMENT[1] else math.nan


def _drawn_towards(gaps: Series, spread: Series) -> tuple[Series, Series]:
    """Too few measurements to set the level still move it, each side weighed by its certainty."""
    # One that neither's error would explain is taken for a BMS that has reset its level.
    gaps = gaps[np.abs(gaps) <= 3 * np.hypot(spread, MEASUREMENT_SPREAD)]
    if not len(gaps):
        return np.zeros_like(spread), spread
    trust = spread**2 / (spread**2 + MEASUREMENT_SPREAD**2)
    return trust * gaps.mean(), np.sqrt(trust) * MEASUREMENT_SPREAD


@dataclass(frozen=True)
class Trend:
    """NaN wherever there is no figure."""

    cycles: Series
    alone: Series
    steady: Series
    # The error to expect of `steady`.
    spread: Series
    is_anchored: bool

    @classmethod
    def of(cls, cycles: Series, health: Series, weights: Series, measured: Series) -> "Trend":
        steady = steadied(health, weights)
        shares = recent(weights)
        spread = np.sqrt((shares > 0).sum(axis=1) / shares.sum(axis=1).clip(1))
        places = np.flatnonzero(np.isfinite(measured + steady))
        if len(places) < FEWEST_MEASUREMENTS:
            gaps = measured - np.where(np.isfinite(steady), steady, health)
            shift, spread = _drawn_towards(gaps, spread)
            return cls(cycles, health + shift, steady + shift, spread, is_anchored=False)
        gaps = np.pad((measured - steady)[places], NEIGHBOURS, constant_values=np.nan)
        medians = np.nanmedian(sliding_window_view(gaps, 2 * NEIGHBOURS + 1), axis=1)
        shift = np.interp(np.arange(len(cycles)), places, medians)
        # The first few medians are still unsteady, which no shift mends.
        spread[MEDIAN_OF:] = spread[MEDIAN_OF:].clip(max=USUAL_SPREAD)
        return cls(cycles, health + shift, steady + shift, spread, is_anchored=True)

    def life(self, model: LifeModel, end_of_life: float) -> Life | None:
        """None too if, with its level in doubt, either end of the interval is unknown."""
        if not (is_read := np.isfinite(self.steady + self.alone)).any():
            return None
        doubt = math.sqrt(max(0.0, self.spread[is_read][-1] ** 2 - USUAL_SPREAD**2))
        shifts = (-DEVIATIONS_FOR_80_PERCENT * doubt, 0.0, DEVIATIONS_FOR_80_PERCENT * doubt)
        worst, middle, best = (
            model.predict(self.cycles[is_read], self.alone[is_read] + shift, end_of_life)
            for shift in shifts
        )
        if worst is None or middle is None or best is None:
            return None
        if self.steady[is_read][-1] <= end_of_life:
            return Life(0.0, 0.0, max(best.high, middle.high))
        return Life(min(worst.low, middle.low), middle.median, max(best.high, middle.high))
