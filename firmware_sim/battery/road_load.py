"""From a speed trace to the current in one cell of a small car's pack."""

from pathlib import Path

import numpy as np

from common.battery.log import Series
from common.errors import InputError
from common.files.decimals import Numbers
from common.files.table import Layout, read_table
from common.schedule import DAY_S

RATED_AH, NOMINAL_V = 5.0, 3.63
# A small car with a pack of 24 kWh.
MASS_KG, DRAG_AREA_M2, ROLLING, PACK_CELLS = 1600.0, 0.7, 0.009, 1320
DRIVE_EFFICIENCY, REGENERATION_EFFICIENCY = 0.88, 0.65
MAX_DRIVE_W, MAX_REGENERATION_W, AUXILIARY_W = 80e3, 30e3, 300.0
GRAVITY, AIR_DENSITY = 9.81, 1.2
# A drive must get from 80 to 20 % in a time that can be simulated.
MIN_MEAN_A = RATED_AH / 50

_TRACE = Layout(
    required={"time_s": ("cycSecs",), "speed_mps": ("cycMps",)}, optional={"grade": ("cycGrade",)}
)
_RANGES = {"time_s": (0.0, DAY_S), "speed_mps": (0.0, 100.0), "grade": (-0.5, 0.5)}


def pack_power_w(speed_mps: Series, grade: Series) -> Series:
    """What is drawn at each second."""
    slope = np.arctan(grade)
    force_n = MASS_KG * (
        np.gradient(speed_mps) + GRAVITY * (ROLLING * np.cos(slope) + np.sin(slope))
    )
    wheel_w = (force_n + AIR_DENSITY * DRAG_AREA_M2 * speed_mps**2 / 2) * speed_mps
    motor_w = np.where(wheel_w > 0, wheel_w / DRIVE_EFFICIENCY, wheel_w * REGENERATION_EFFICIENCY)
    return np.asarray(np.clip(motor_w, -MAX_REGENERATION_W, MAX_DRIVE_W) + AUXILIARY_W)


def cell_current_a(speed_mps: Series, grade: Series) -> Series:
    """At each second, and positive when braking charges the cell."""
    return -pack_power_w(speed_mps, grade) / (PACK_CELLS * NOMINAL_V)


def read_drive(speed_trace: Path) -> Series:
    """The cell's current at each second of the trace."""
    table = read_table(speed_trace, [_TRACE])
    numbers = Numbers(table, list(_RANGES))
    points: dict[float, list[float]] = {}
    for row in table.rows:
        point = []
        for column, (low, high) in _RANGES.items():
            value = numbers.read(row, column)
            if value is None and column in _TRACE.optional:
                value = 0.0
            if value is None or not low <= value <= high:
                raise table.error(row, column, f"is not a number from {low:g} to {high:g}")
            point.append(value)
        if points.setdefault(point[0], point) != point:
            raise table.error(row, "time_s", "is another row's time too")
    time_s, speed_mps, grade = np.array(sorted(points.values())).T
    if time_s[-1] - time_s[0] < 60:
        raise InputError(f"{speed_trace}: the trace lasts under a minute")
    seconds = np.arange(time_s[0], time_s[-1] + 0.5)
    current_a = cell_current_a(*(np.interp(seconds, time_s, each) for each in (speed_mps, grade)))
    if -current_a.mean() < MIN_MEAN_A:
        raise InputError(f"{speed_trace}: this drive would take over 50 hours to empty the battery")
    return current_a
