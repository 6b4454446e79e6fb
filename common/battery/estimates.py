"""From windows' readings to one health for each cycle, and to a steady figure over several."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from common.battery.log import Series
from common.battery.stretches import Floats

MEDIAN_OF = 10


def by_cycle(
    cycles: NDArray[np.int64], health: Floats, weights: Floats
) -> tuple[NDArray[np.int64], Series]:
    """Each cycle that has windows, and their weighted mean. NaN if none of them has a weight."""
    distinct, places = np.unique(cycles, return_inverse=True)
    totals = np.bincount(places, weights)
    sums = np.bincount(places, np.where(weights > 0, health * weights, 0))
    return distinct, np.divide(sums, totals, out=np.full(len(totals), np.nan), where=totals > 0)


def steadied(health: Series) -> Series:
    """The median of each cycle and those just before it. NaN stands for out of range.

    Where most of them are out of range, the rest are taken to have slipped in by chance.
    """
    if not len(health):
        return health
    recent = np.sort(
        sliding_window_view(np.pad(health, (MEDIAN_OF - 1, 0), constant_values=np.nan), MEDIAN_OF)
    )
    known, rows = np.isfinite(recent).sum(axis=1), np.arange(len(health))
    medians = (recent[rows, (known - 1) // 2] + recent[rows, known // 2]) / 2
    return np.where(2 * known > np.minimum(rows + 1, MEDIAN_OF), medians, np.nan)
