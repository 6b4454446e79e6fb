"""Puts samples in order of cycle and time, without mixing stretches whose clocks overlap.

Within a cycle, or a log that counts none, time that steps back means one of four things:
the newest row comes first, rows were saved twice, the clock started again, or rows were moved.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from common.battery.log import BatteryLog, Series
from common.errors import InputError
from common.files.battery.samples import GAP_S, MAX_CYCLES, Rows, Samples, complete_rows

Mask = NDArray[np.bool_]

# A clock that starts again lands within this share of the time that it had run.
_RESTART_SHARE = 0.1
# Testers log two rows at the instant a step changes, but not at most instants.
_MAX_SHARED_TIMES = 0.1
# In one stretch the voltage moves less in one sample than in four: half as far if it wanders.
# In stretches that were mixed it moves about as far.
_MAX_ROUGHNESS = 0.75
# Beyond any clock. Joined to a stretch that has such a time, another would lose its seconds.
_LARGEST_TIME_S = 1e13


def in_order(samples: Samples) -> tuple[BatteryLog, Counter[str]]:
    skipped: Counter[str] = Counter()
    complete = complete_rows(samples, skipped)
    _check_times(samples)
    _check_cycles(samples)
    time_s, cycle = samples.columns["time_s"], np.nan_to_num(samples.columns["cycle"])
    rows = _oldest_first(complete, time_s)
    if (np.diff(cycle[rows]) < 0).any():
        _check_numbering(samples, rows)
        rows = rows[np.argsort(cycle[rows], kind="stable")]
    cycle_changes = np.diff(cycle[rows]) != 0
    if cycle_changes.sum() >= MAX_CYCLES:
        raise InputError(f"{samples.source}: more than the limit of {MAX_CYCLES:,} cycles")
    times = time_s[rows]
    kept = np.ones(len(rows), dtype=bool)
    bounds = np.r_[0, np.flatnonzero(cycle_changes) + 1, len(rows)]
    steps_back = np.flatnonzero((np.diff(times) < 0) & ~cycle_changes)
    for end in np.unique(np.searchsorted(bounds, steps_back, side="right")):
        first, last = bounds[end - 1], bounds[end]
        mended, mended_times = _mend(samples, rows[first:last], cycle)
        stop = first + len(mended)
        rows[first:stop], times[first:stop], kept[stop:last] = mended, mended_times, False
    rows, times = rows[kept], times[kept]
    # Only rows that share their time with a neighbour can still be copies.
    shared = np.diff(times) == 0
    tied = np.flatnonzero(np.r_[shared, False] | np.r_[False, shared])
    copies = tied[_copies({**_take(samples, rows[tied]), "time_s": times[tied]})]
    rows, times = np.delete(rows, copies), np.delete(times, copies)
    skipped += Counter(duplicate=len(complete) - len(rows))
    columns = samples.columns
    level = columns["charge_level"][rows]
    log = BatteryLog(
        time_s=times,
        current_a=columns["current_a"][rows],
        voltage_v=columns["voltage_v"][rows],
        temperature_c=columns["temperature_c"][rows],
        cycle=None if np.isnan(columns["cycle"][rows[0]]) else cycle[rows].astype(np.int64),
        charge_level=None if np.isnan(level).all() else _as_share(level),
    )
    return log, skipped


def _as_share(level: Series) -> Series:
    """`SOC` and `SOC (%)` are one heading, so the values decide. Placeholders become unknown."""
    share = level / 100 if np.nanmedian(level) > 1 else level
    return np.where((share >= 0) & (share <= 1), share, np.nan)


def _check_times(samples: Samples) -> None:
    time_s = samples.columns["time_s"]
    if (is_bad := np.abs(time_s) >= _LARGEST_TIME_S).any():
        row = int(is_bad.argmax())
        raise InputError(f"{samples.place(row)}: {time_s[row]:g} is not a time in seconds")


def _check_cycles(samples: Samples) -> None:
    cycle = samples.columns["cycle"]
    if (is_bad := (np.floor(cycle) < cycle) | (np.abs(cycle) >= 1e15)).any():
        row, cause = int(is_bad.argmax()), "is not a whole number of up to 15 digits"
        raise InputError(f"{samples.place(row)}: cycle {cycle[row]:g} {cause}")


def _check_numbering(samples: Samples, rows: Rows) -> None:
    """Sorting by cycle must not undo an order that the clock vouches for."""
    steps = np.diff(samples.columns["time_s"][rows])
    # Rows that were sorted by a clock that restarts in each cycle change cycle all the time.
    cycle_steps = np.diff(samples.columns["cycle"][rows])
    if (steps > 0).all() and (cycle_steps != 0).mean() < 0.5:
        raise _numbering_error(samples, int(rows[(cycle_steps < 0).argmax() + 1]))


def _numbering_error(samples: Samples, row: int) -> InputError:
    cycle = samples.columns["cycle"][row]
    return InputError(
        f"{samples.place(row)}: the count of cycles goes back to {cycle:g}, "
        "as in tests joined end to end; number the cycles through, or remove that column"
    )


def _oldest_first(rows: Rows, time_s: Series) -> Rows:
    steps = np.diff(time_s[rows])
    return rows[::-1].copy() if (steps < 0).sum() > (steps > 0).sum() else rows.copy()


def _mend(samples: Samples, rows: Rows, cycle: Series) -> tuple[Rows, Series]:
    """The rows of one cycle in order, and their times."""
    time_s = samples.columns["time_s"]
    rows = _oldest_first(rows, time_s)
    copies = _copies(_take(samples, rows))
    fresh = rows[~(copies & _in_repeated_run(time_s[rows], copies))]
    times = time_s[fresh]
    starts = np.flatnonzero(np.diff(times) < 0) + 1
    if _are_restarts(times, starts):
        for before, after in zip(fresh[starts - 1], fresh[starts], strict=True):
            between = samples.columns["cycle"][min(before, after) : max(before, after)]
            if (np.abs(between - cycle[after]) > 0).any():
                raise _numbering_error(samples, int(after))
        shifts = np.zeros(len(times))
        shifts[starts] = times[starts - 1] + GAP_S - times[starts]
        return fresh, times + np.cumsum(shifts)
    distinct = rows[~copies]
    by_time = distinct[np.argsort(time_s[distinct], kind="stable")]
    is_jitter = (np.maximum.accumulate(times) - times).max() <= _near_s(times)
    if is_jitter or _is_one_stretch(time_s[by_time], samples.columns["voltage_v"][by_time]):
        return by_time, time_s[by_time]
    step = starts[0]
    raise InputError(
        f"{samples.place(int(fresh[step]))}: time jumps from {times[step - 1]:.10g} to "
        f"{times[step]:.10g} s, and the rows neither start again nor sort into one stretch; "
        "put them in the order they were measured, or number the stretches in a cycle column"
    )


def _take(samples: Samples, rows: Rows) -> dict[str, Series]:
    return {name: values[rows] for name, values in samples.columns.items()}


def _copies(columns: Mapping[str, Series]) -> Mask:
    """Which rows equal an earlier one."""
    # Compared as bytes, so NaN and zero need one spelling each.
    table = np.nan_to_num(np.column_stack(list(columns.values())), copy=False, nan=np.inf) + 0.0
    row_type = pa.binary(table.shape[1] * table.itemsize)
    rows = pa.Array.from_buffers(row_type, len(table), [None, pa.py_buffer(table.ravel())])
    # Codes count up in order of first appearance.
    codes = rows.dictionary_encode().indices.to_numpy()
    return np.asarray(np.diff(np.maximum.accumulate(codes), prepend=-1) == 0)


def _in_repeated_run(times: Series, copies: Mask) -> Mask:
    """Which rows follow a step back that only repeats rows, as where two exports overlap.

    After a real restart, a row that equals one of an earlier stretch is still a sample.
    """
    steps_back = np.diff(times) < 0
    run = np.r_[0, np.cumsum(steps_back)]
    time_reached = np.r_[np.inf, times[:-1][steps_back]]
    news = np.bincount(run, weights=~copies & (times <= time_reached[run]))
    return np.asarray(news[run] == 0)


def _are_restarts(times: Series, starts: Rows) -> bool:
    if not len(starts):
        return True
    firsts, lasts = np.r_[0, starts], np.r_[starts, len(times)] - 1
    if (firsts == lasts).any():
        return False
    reached, origin = times[lasts[:-1]], times.min()
    lands_at_origin = times[starts] - origin <= _RESTART_SHARE * (reached - origin)
    # Rows that were moved do not run over the same times: they fill a hole, or lead up to it.
    overlaps = times[starts + 1] <= reached
    lead = times[firsts[:-1]] - times[lasts[1:]]
    leads_up = (lead > 0) & (lead <= _near_s(times))
    return bool((lands_at_origin & overlaps & ~leads_up).all())


def _near_s(times: Series) -> float:
    """A few samples' time, and never much of the whole, as in a shuffled file it would be."""
    return float(min(3 * np.median(np.abs(np.diff(times))), _RESTART_SHARE * np.ptp(times)))


def _is_one_stretch(times: Series, voltage_v: Series) -> bool:
    if (np.diff(times) == 0).mean() > _MAX_SHARED_TIMES:
        return False
    if len(times) <= 4:
        return True
    near, far = (np.abs(voltage_v[lag:] - voltage_v[:-lag]).mean() for lag in (1, 4))
    return bool(near <= _MAX_ROUGHNESS * far)
