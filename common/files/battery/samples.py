"""What every format of battery log has in common: its columns, their units and the limits."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from common.battery.log import Series
from common.errors import InputError
from common.files.table import Layout, heading_key, limit_rows

# A year at 2 s is 16 million rows.
MAX_ROWS = 20_000_000
MAX_CYCLES = 100_000
# An Arbin export takes about 200 bytes a row.
MAX_BYTES = 2 * 2**30
# Measured logs shrink about 5 to 20 times. Small files may unpack to the floor regardless.
MAX_EXPANSION = 100
EXPANSION_FLOOR_BYTES = 64 * 2**20
# Put between stretches whose real distance is unknown, so that nothing integrates across it.
GAP_S = 900.0

# Each column's headings, the likeliest first, with the factor that gives the column's own unit.
# `test_time` and `cycle_index` are Arbin's and Battery Archive's, and `*_measured` NASA's.
_HEADINGS: Mapping[str, Mapping[str, float]] = {
    "time_s": {
        "test_time_s": 1,
        "time_ms": 1e-3,
        "time_min": 60,
        "time_h": 3600,
        "test_time": 1,
        "time": 1,
    },
    "current_a": {"current_ma": 1e-3, "current_measured": 1, "current": 1},
    "voltage_v": {"voltage_mv": 1e-3, "voltage_measured": 1, "voltage": 1},
    "cycle": {"cycle_index": 1, "cycle_number": 1},
    "temperature_c": {
        "cell_temperature_c": 1,
        "temperature_measured": 1,
        "aux_temperature_1_c": 1,
        "temperature_c_1": 1,
        "temperature": 1,
    },
    "charge_level": {"soc_pct": 1, "soc": 1},
}
_FACTORS = {
    heading_key(heading): factor
    for headings in _HEADINGS.values()
    for heading, factor in headings.items()
}
SAMPLES = Layout(
    required={name: tuple(_HEADINGS[name]) for name in ("time_s", "current_a", "voltage_v")},
    optional={name: tuple(_HEADINGS[name]) for name in ("cycle", "temperature_c", "charge_level")},
)

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Samples:
    """Every column of `SAMPLES`, in the file's order, with NaN where there is no value."""

    source: str
    columns: Mapping[str, Series]
    # Names a row's place for a message. It may read the file again.
    place: Callable[[int], str]

    def __len__(self) -> int:
        return len(self.columns["time_s"])


def in_own_units(values: Mapping[str, Series], headings: Mapping[str, str]) -> dict[str, Series]:
    """All columns, from those that a file has under these `headings`."""
    rows = len(values["time_s"])
    return {
        name: values[name] * _FACTORS.get(heading_key(headings[name]), 1)
        if name in values
        else np.full(rows, np.nan)
        for name in _HEADINGS
    }


def with_units(headings: Mapping[str, str], units: Mapping[str, str]) -> dict[str, str] | None:
    """The headings completed by the row below them, or None if that is not a row of units."""
    completed = {}
    for name, heading in headings.items():
        key, unit = heading_key(heading), heading_key(units[name])
        if key + unit in map(heading_key, (name, *_HEADINGS[name])):
            completed[name] = key + unit
        elif key.endswith(unit) and not unit.isdigit():
            completed[name] = key
        else:
            return None
    return completed if any(heading_key(units[name]) for name in SAMPLES.required) else None


def joined(source: str, parts: Sequence[Samples]) -> Samples:
    starts = np.cumsum([0, *map(len, parts)])
    places = [part.place for part in parts]

    def place(row: int) -> str:
        part = int(np.searchsorted(starts, row, side="right")) - 1
        return places[part](row - int(starts[part]))

    columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in _HEADINGS}
    return Samples(source, columns, place)


def complete_rows(samples: Samples, skipped: Counter[str]) -> Rows:
    """The rows that have every value they need. The others are counted in `skipped`."""
    needed = {"time_s": "no time", "current_a": "no current", "voltage_v": "no voltage"}
    if not np.isnan(samples.columns["cycle"]).all():
        needed["cycle"] = "no cycle"
    complete = np.ones(len(samples), dtype=bool)
    for name, reason in needed.items():
        absent = complete & np.isnan(samples.columns[name])
        skipped += Counter({reason: int(absent.sum())})
        complete &= ~absent
    if not complete.any():
        reasons = ", ".join(f"{reason}: {rows}" for reason, rows in skipped.most_common())
        raise InputError(f"{samples.source}: no row is a usable sample ({reasons or 'no rows'})")
    return np.flatnonzero(complete)


def check_rows(source: str, rows: int) -> None:
    limit_rows(source, rows, MAX_ROWS)


def max_unpacked_bytes(packed_bytes: int) -> int:
    return min(MAX_BYTES, max(EXPANSION_FLOOR_BYTES, MAX_EXPANSION * packed_bytes))
