"""A battery's current and voltage over time, from a file, a simulation or the car."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Series = NDArray[np.float64]


@dataclass(frozen=True)
class BatteryLog:
    """Samples of equal length, in order of cycle and then of time.

    Time may start again in each cycle, and may have gaps. Only a temperature can be NaN.
    """

    time_s: Series
    # Positive charges the battery.
    current_a: Series
    voltage_v: Series
    temperature_c: Series
    # None if the source counts no cycles.
    cycle: NDArray[np.int64] | None = None
    # From 0 to 1, as the car's BMS has it. It measures deep charges, and labels windows.
    charge_level: Series | None = None

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> "BatteryLog":
        columns = vars(self).values()
        return BatteryLog(*(None if each is None else each[rows] for each in columns))  # type: ignore[arg-type]
