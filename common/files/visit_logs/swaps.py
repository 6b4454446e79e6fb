"""Dates whose day and month were swapped wherever the day is 12 or less.

It happens when day-first dates are opened as month-first and saved again. A stay over midnight
then lasts a month or ends before it starts, and a short log is scattered over its whole year.
"""

from typing import NamedTuple

import numpy as np

from common.files.number_columns import Series
from common.files.visit_logs.moments import DAY_S, TELLING_NIGHTS
from common.files.visit_logs.rows import EARLIEST_S, LATEST_S, Mask

LONGEST_CREDIBLE_STAY_S = 20 * DAY_S
# Days that no swap moves show where the log belongs. One of the first of each month has none.
TELLING_DAYS = 8


class Swap(NamedTuple):
    """The stays with day and month swapped back, and what that gains."""

    start_s: Series
    end_s: Series
    # A row that shows it best.
    example: int
    # Nothing speaks against it, or much speaks for it.
    is_no_worse: bool
    is_evident: bool


def _swapped(wall_s: Series) -> Series:
    days = np.floor(np.nan_to_num(wall_s).clip(0, LATEST_S) / DAY_S).astype(np.intp)
    first = days.min()
    calendar = np.arange(first, days.max() + 1).astype("M8[D]")
    months, years = calendar.astype("M8[M]"), calendar.astype("M8[Y]")
    day, month = (calendar - months).astype(int), (months - years).astype(int)
    other = (years + day.astype("m8[M]")).astype("M8[D]") + month
    moves: Series = np.where(day < 12, (other - calendar).astype(int), 0)[days - first] * DAY_S
    return wall_s + moves


def _is_odd(start_s: Series, end_s: Series) -> Mask:
    return (end_s < start_s) | (end_s - start_s > LONGEST_CREDIBLE_STAY_S)


def try_swap(start_s: Series, end_s: Series) -> Swap:
    starts, ends = _swapped(start_s), _swapped(end_s)
    was_odd, is_odd = _is_odd(start_s, end_s), _is_odd(starts, ends)
    gain = int(was_odd.sum() - is_odd.sum())
    is_dated = (start_s >= EARLIEST_S) & (start_s <= LATEST_S)
    days = np.flatnonzero(np.bincount((start_s[is_dated] / DAY_S).astype(np.intp)))
    written = days.astype(np.float64) * DAY_S
    moved = _swapped(written) if len(days) else written
    span_s, new_span_s = (np.ptp(each) if len(days) else 0 for each in (written, moved))
    is_gathered = gain >= 0 and (moved == written).sum() >= TELLING_DAYS and new_span_s < span_s / 2
    telling = was_odd & ~is_odd if gain > 0 else is_dated & (starts != start_s)
    return Swap(
        starts,
        ends,
        example=int(telling.argmax()),
        is_no_worse=bool((gain, span_s) >= (0, new_span_s)),
        is_evident=bool(gain >= TELLING_NIGHTS or is_gathered),
    )
