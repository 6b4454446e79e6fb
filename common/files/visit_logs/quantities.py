"""A log's energies in kWh and its durations in seconds, from the units that its layout names."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from common.files.decimals import MISSING
from common.files.number_columns import Series, read_numbers, without_thousands
from common.files.visit_logs.moments import Cells

# No vehicle takes this much at most of its visits.
MOST_USUAL_KWH = 1000

_PER_KWH = {"kWh": 1, "Wh": 1000}
_SECONDS = {"s": 1, "min": 60, "h": 3600}
# Thousands of these are common.
_SMALL_UNITS = ("Wh", "s", "min")
_HMS = r"^(?P<h>\d{1,6}):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))?$"


def read_quantities(
    cells: Mapping[str, Cells], units: Mapping[str, str], usual_mark: str | None
) -> dict[str, Series]:
    """`energy`, and `duration` if it is among the `units`."""
    numeric = {cells[name].column: name for name in units if units[name] != "h:m:s"}
    texts = {key: cells[name].texts for key, name in numeric.items()}
    for key, name in numeric.items():
        if units[name] in _SMALL_UNITS:
            # No meter counts thousandths of a Wh.
            texts[key] = without_thousands(texts, key, usual_mark, is_whole=units[name] == "Wh")
    values = {numeric[key]: column for key, column in read_numbers(texts).items()}
    values["energy"] = values["energy"] / _PER_KWH[units["energy"]]
    _refuse_watt_hours(cells["energy"], values["energy"])
    if units.get("duration") == "h:m:s":
        values["duration"] = _clock_durations(cells["duration"])
    elif "duration" in units:
        values["duration"] = values["duration"] * _SECONDS[units["duration"]]
    return values


def _refuse_watt_hours(cells: Cells, energy_kwh: Series) -> None:
    is_huge = energy_kwh > MOST_USUAL_KWH
    if 2 * is_huge.sum() > (energy_kwh > 0).sum():
        cause = "is too much for kWh, as are most; if these are Wh, head the column energy_wh"
        raise cells.error(int(is_huge.argmax()), cause)


def _clock_durations(cells: Cells) -> Series:
    parts = pc.extract_regex(cells.texts, _HMS)
    is_empty = pc.is_in(pc.utf8_lower(cells.texts), pa.array(MISSING))
    if (row := pc.index(pc.and_not(parts.is_null(), is_empty), True).as_py()) >= 0:
        raise cells.error(row, "is not a duration; write it as 1:30:00")
    values = read_numbers({name: pc.struct_field(parts, name) for name in "hms"})
    return values["h"] * 3600 + values["m"] * 60 + np.nan_to_num(values["s"])
