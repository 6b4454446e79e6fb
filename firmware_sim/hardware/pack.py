"""A car's pack, stepped through time. It loses lithium with every ampere-hour."""

import math
from bisect import bisect

import numpy as np

from firmware_sim.battery.cells import Cell, Design
from firmware_sim.battery.packs import BATTERY

NOMINAL_KWH = 53.0
# For each rated capacity that passes, either way.
LITHIUM_LOST_PER_CAPACITY = 1e-4
# The lags of Cell's voltage behind its current.
LAGS_S = np.array([40.0, 400.0])
# The charging current fades to nothing over this much, below the top voltage.
TAPER_V = 0.05


class SteppedPack:
    def __init__(self, health: float, level: float, celsius: float) -> None:
        self.level = level
        self.celsius = celsius
        # Positive charges.
        self.current_a = 0.0
        losses = np.linspace(0, 0.4, 4001).tolist()
        worn = bisect(losses, -health, key=lambda lost: -Cell(Design(), lost).health)
        self._cell = Cell(Design(), losses[worn])
        self._lithium_lost = self._cell.lithium_lost
        self._lagged_c_rates = np.zeros(2)

    @property
    def health(self) -> float:
        return self._cell.health

    @property
    def voltage_v(self) -> float:
        c_rates = np.array([self.current_a / BATTERY.rated_ah, *self._lagged_c_rates])[:, None]
        (cell_v,) = self._cell.volts(np.array([self.level]), self.celsius, *c_rates)
        return float(cell_v) * BATTERY.cells_in_series

    def charge_at(self, power_kw: float) -> None:
        volts = self.voltage_v
        headroom = (self._cell.design.full_v - volts / BATTERY.cells_in_series) / TAPER_V
        wanted_a = power_kw * 1000 / volts * min(1.0, max(0.05, headroom))
        # Halfway, or the voltage that the current raises would make it swing.
        self.current_a = (self.current_a + wanted_a) / 2 if headroom < 1 else wanted_a

    def advance(self, seconds: float) -> float:
        """Returns the kWh that went in."""
        c_rate, kwh = self.current_a / BATTERY.rated_ah, self.current_a * self.voltage_v / 3.6e6
        self.level = min(1.0, max(0.0, self.level + c_rate * seconds / 3600 / self.health))
        self._lagged_c_rates += (c_rate - self._lagged_c_rates) * -np.expm1(-seconds / LAGS_S)
        self._lithium_lost += abs(c_rate) * seconds / 3600 * LITHIUM_LOST_PER_CAPACITY
        if not math.isclose(self._lithium_lost, self._cell.lithium_lost, abs_tol=1e-5):
            self._cell = Cell(self._cell.design, self._lithium_lost)
        return kwh * seconds
