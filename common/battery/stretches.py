"""Finds the unbroken charges and discharges in a log, and samples each at even steps of charge.

Steps of charge make irregular sampling, rests and regeneration drop out. Each step holds means
weighted by signed charge, under which voltage stays linear in current, so a drive looks like the
steady discharge that it amounts to.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from common.battery.log import BatteryLog, Series
from common.battery.pack import Pack

Floats = NDArray[np.float32]

# The columns of `Stretch.steps`. Charge is in rated capacities, and so current is a C-rate.
CURRENT, VOLTAGE, TEMPERATURE, LEVEL = range(4)
LONGEST_GAP_S = 600.0
# The most charge that may pass between two samples.
LARGEST_GAP = 0.03
# A swing back of this much ends a stretch. Braking stays under it.
REVERSAL = 0.02
# A step back of this much between two charges, or two drives, shows that the other came between.
UNSEEN_TURN_V = 0.1
# Beyond these a sample is a glitch or a placeholder.
CELL_VOLTS = (1.5, 5.0)
LARGEST_C_RATE = 30.0
CELSIUS = (-39.0, 90.0)


@dataclass(frozen=True)
class Stretch:
    # The log's own, or else the count of charges so far.
    cycle: int
    # Of its last sample.
    ended_at: float
    is_charge: bool
    # Net, and positive either way.
    charge: float
    steps: Floats


def credible(log: BatteryLog, pack: Pack) -> BatteryLog:
    volts = log.voltage_v / pack.cells_in_series
    is_kept = (CELL_VOLTS[0] <= volts) & (volts <= CELL_VOLTS[1])
    return log[is_kept & (np.abs(log.current_a) <= LARGEST_C_RATE * pack.rated_ah)]


def net_charge(log: BatteryLog, pack: Pack) -> tuple[Series, NDArray[np.intp]]:
    """The charge taken in up to each sample, and the samples that follow a break."""
    seconds, c_rate = np.diff(log.time_s), log.current_a / pack.rated_ah
    passed = (c_rate[1:] + c_rate[:-1]) * seconds / 7200
    is_break = (seconds < 0) | (seconds > LONGEST_GAP_S) | (np.abs(passed) > LARGEST_GAP)
    if log.cycle is not None:
        is_break |= np.diff(log.cycle) != 0
    charge = np.concatenate([[0.0], np.cumsum(np.where(is_break, 0.0, passed))])
    return charge[: len(log)], np.flatnonzero(is_break) + 1


def _turning_points(charge: Series) -> list[int]:
    is_rising = np.diff(charge) > 0
    peaks = [0, *(np.flatnonzero(is_rising[1:] != is_rising[:-1]) + 1).tolist(), len(charge) - 1]
    values, turns = charge[peaks].tolist(), list[int]()
    low = high = direction = 0
    for at, value in enumerate(values):
        low, high = (at if value <= values[low] else low), (at if value >= values[high] else high)
        if direction <= 0 and value - values[low] >= REVERSAL:
            turns.append(low)
            direction, high = 1, at
        elif direction >= 0 and values[high] - value >= REVERSAL:
            turns.append(high)
            direction, low = -1, at
    return [peaks[at] for at in (*turns, high if direction > 0 else low)]


def _step_means(progress: Series, signals: Series, step: float) -> Floats:
    edges = np.arange(int(progress[-1] / step) + 1) * step
    after = np.searchsorted(np.maximum.accumulate(progress), edges).clip(1, len(progress) - 1)
    widths, rises = np.diff(progress)[:, None], np.diff(signals, axis=0)
    areas = widths * (signals[:-1] + rises / 2)
    at, part = after - 1, (edges - progress[after - 1])[:, None]
    share = np.divide(part, widths[at], out=np.zeros_like(part), where=widths[at] > 0)
    totals = (np.cumsum(areas, axis=0) - areas)[at] + part * (signals[at] + share * rises[at] / 2)
    means: Floats = (np.diff(totals, axis=0) / step).astype(np.float32)
    return means


def _filled(values: Series) -> Series:
    """A sensor that is read less often than the current is interpolated."""
    known = np.flatnonzero(np.isfinite(values))
    if len(known) in (0, len(values)):
        return values
    return np.interp(np.arange(len(values)), known, values[known])


def _starts_a_cycle(before: Stretch, stretch: Stretch) -> bool:
    """A charge does. In a log of only charges or only drives, the voltage tells."""
    if stretch.is_charge != before.is_charge:
        return stretch.is_charge
    rise_v = stretch.steps[0, VOLTAGE] - before.steps[-1, VOLTAGE]
    return bool((-rise_v if stretch.is_charge else rise_v) > UNSEEN_TURN_V)


def stretches_of(log: BatteryLog, pack: Pack, step: float) -> Iterator[Stretch]:
    cycle, before = 1, None
    for stretch in _stretches(log, pack, step):
        cycle += before is not None and _starts_a_cycle(before, stretch)
        yield (before := replace(stretch, cycle=cycle) if log.cycle is None else stretch)


def _stretches(log: BatteryLog, pack: Pack, step: float) -> Iterator[Stretch]:
    log = credible(log, pack)
    charge, breaks = net_charge(log, pack)
    is_credible = (CELSIUS[0] <= log.temperature_c) & (log.temperature_c <= CELSIUS[1])
    celsius = np.where(is_credible, log.temperature_c, np.nan)
    level = np.full(len(log), np.nan) if log.charge_level is None else log.charge_level
    for start, stop in pairwise([0, *breaks.tolist(), len(log)]):
        if stop - start < 2:
            continue
        for first, last in pairwise(_turning_points(charge[start:stop])):
            rows = slice(start + first, start + last + 1)
            progress = charge[rows] - charge[rows.start]
            is_charge = bool(progress[-1] > 0)
            cell = (log.current_a[rows] / pack.rated_ah, log.voltage_v[rows] / pack.cells_in_series)
            signals = np.stack([*cell, _filled(celsius[rows]), _filled(level[rows])], axis=1)
            yield Stretch(
                cycle=0 if log.cycle is None else int(log.cycle[rows.start]),
                ended_at=float(log.time_s[rows.stop - 1]),
                is_charge=is_charge,
                charge=abs(float(progress[-1])),
                steps=_step_means(progress if is_charge else -progress, signals, step),
            )
