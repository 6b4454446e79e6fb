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
