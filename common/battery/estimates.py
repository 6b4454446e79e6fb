"""From windows' readings to one health for each cycle, and to a steady figure over several."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from common.battery.log import Series

MEDIAN_OF = 10
# Of the recent windows together. Short top-ups say next to nothing, and then there is no figure.
WIDEST_SPREAD = 0.04


def by_cycle(
    cycles: NDArray[np.int64], health: NDArray[Any], weights: NDArray[Any]
) -> tuple[NDArray[np.int64], Series, Series]:
    """Each cycle that has windows, their weighted mean, and their weight. NaN if that is 0."""
    distinct, places = np.unique(cycles, return_inverse=True)
    totals = np.bincount(places, weights).astype(np.float64)
    sums = np.bincount(places, np.where(weights > 0, health * weights, 0))
    means = np.divide(sums, totals, out=np.full(len(totals), np.nan), where=totals > 0)
    return distinct, means, totals


def recent(values: Series) -> Series:
    """A row for each value: it and those just before it, with zeros before the first."""
    return sliding_window_view(np.pad(values, (MEDIAN_OF, 0)), MEDIAN_OF)[1:]


def steadied(health: Series, weights: Series) -> Series:
    """The weighted median of each cycle and those just before it, or NaN.

    A weight is the inverse square of a spread, and 0 for a cycle out of range. Where most are out
    of range, the rest are taken to have slipped in by chance.
    """
    values, shares = recent(health), recent(weights)
    rows, order = np.arange(len(health)), values.argsort(axis=1)
    # By the root, so that one sure cycle does not outvote the rest for ten cycles.
    votes = np.sqrt(np.take_along_axis(shares, order, axis=1)).cumsum(axis=1)
    middle = (votes >= votes[:, -1:] / 2).argmax(axis=1)
    are_most = 2 * (shares > 0).sum(axis=1) > np.minimum(rows + 1, MEDIAN_OF)
    is_sure = shares.sum(axis=1) >= WIDEST_SPREAD**-2
    return np.where(are_most & is_sure, values[rows, order[rows, middle]], np.nan)
