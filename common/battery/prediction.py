"""Health and remaining life from a whole log."""

import math

import numpy as np

from common.battery.estimates import by_cycle
from common.battery.health import HealthModel
from common.battery.life import Life, LifeModel
from common.battery.log import BatteryLog
from common.battery.pack import Pack
from common.battery.stretches import CELL_VOLTS, CURRENT, LARGEST_C_RATE, stretches_of
from common.battery.trend import Trend, measured_health
from common.battery.windows import NO_WINDOW, lengths_of, tile
from common.errors import InputError
from common.site import Record

# The most that the windows of one log may take up, in steps of 16 bytes.
MAX_STEPS = 50_000_000
TYPICAL_CELL_VOLTS = 3.75
# Between any two states of charge, whatever the current.
MOST_CHARGE = 1.5


class CycleEstimate(Record, frozen=True):
    cycle: int
    # The weighted median of this cycle and the nine before it. 1.0 is the rated capacity.
    soh: float
    # The error to expect of that.
    spread: float
    # From this cycle's windows alone. None if they were out of range.
    soh_alone: float | None


class Series(Record, frozen=True):
    """One window's discharged-capacity series: what is missing from a full battery."""

    cycle: int
    is_charge: bool
    step_ah: float
    discharged_ah: list[float]


class Prediction(Record, frozen=True, kw_only=True):
    estimates: list[CycleEstimate]
    # Cycles that are unlike what the model was trained on, or that say too little.
    out_of_range: list[int]
    # Whether deep charges in the log have set the level.
    is_anchored: bool
    end_of_life: float
    # After the last estimate, in cycles like the log's own.
    rul_cycles: Life | None
    series: list[Series]


def _require_pack(log: BatteryLog, pack: Pack) -> None:
    # A parked car may log 0 V for most of the day.
    is_on = log.voltage_v > 0
    volts = float(np.median(log.voltage_v[is_on])) if is_on.any() else 0.0
    if not CELL_VOLTS[0] <= volts / pack.cells_in_series <= CELL_VOLTS[1]:
        cells = round(volts / TYPICAL_CELL_VOLTS)
        advice = f"set --cells-in-series, to about {cells}" if cells > 0 else "check its unit"
        raise InputError(
            f"its voltage, {volts:.4g} V, is out of range for {pack.cells_in_series} cell(s); "
            f"{advice}"
        )
    if (amperes := np.quantile(np.abs(log.current_a), 0.75)) > LARGEST_C_RATE * pack.rated_ah:
        raise InputError(
            f"its current, {amperes:.4g} A, is out of range for {pack.rated_ah:g} Ah; "
            "check --rated-ah and the unit"
        )


def predict(
    log: BatteryLog,
    pack: Pack,
    model: HealthModel,
    life_model: LifeModel,
    *,
    end_of_life: float,
    wants_series: bool = False,
) -> Prediction:
    _require_pack(log, pack)
    size, stretches, steps = model.size, [], 0
    for stretch in stretches_of(log, pack, size.step):
        if len(stretch.steps) >= size.fewest_steps:
            stretches.append(stretch)
            if (steps := steps + len(stretch.steps) + size.steps) > MAX_STEPS:
                raise InputError("it has more cycles than can be read at once; split it")
    if not stretches:
        raise InputError(f"{NO_WINDOW}; is --rated-ah {pack.rated_ah:g} right?")
    if (charge := np.median([each.charge for each in stretches])) > MOST_CHARGE:
        raise InputError(
            f"its charges hold {charge * pack.rated_ah:.3g} Ah, which is out of range for "
            f"--rated-ah {pack.rated_ah:g}"
        )
    windows, cycles = tile(stretches, size)
    readings, lengths = model.read(windows), lengths_of(windows)
    distinct, alone, weights = by_cycle(cycles, readings.health, readings.weights)
    measured = np.array([measured_health(each, size.step) for each in stretches])
    of_stretch = np.array([each.cycle for each in stretches])
    _, measured, _ = by_cycle(of_stretch, measured, np.isfinite(measured))
    trend = Trend.of(distinct.astype(float), alone, weights, measured)
    is_known = np.isfinite(trend.steady)
    shown = np.flatnonzero(
        readings.is_in_range & np.isin(cycles, distinct[is_known]) & wants_series
    )
    figures = np.stack([trend.steady, trend.spread, trend.alone], axis=1)[is_known].round(4)
    return Prediction(
        estimates=[
            CycleEstimate(cycle, soh, spread, None if math.isnan(own) else own)
            for cycle, (soh, spread, own) in zip(
                distinct[is_known].tolist(), figures.tolist(), strict=True
            )
        ],
        out_of_range=distinct[~is_known].tolist(),
        is_anchored=trend.is_anchored,
        end_of_life=end_of_life,
        rul_cycles=trend.life(life_model, end_of_life),
        series=[
            Series(
                int(cycles[at]),
                bool(windows[at, : lengths[at], CURRENT].mean() > 0),
                size.step * pack.rated_ah,
                (readings.discharged[at, : lengths[at]].astype(float) * pack.rated_ah)
                .round(5)
                .tolist(),
            )
            for at in shown
        ],
    )
