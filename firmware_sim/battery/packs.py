"""A generated car's battery, as its agent would hear of it: a drive and a charge on each day."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from agent.config import Battery
from agent.inputs.events import BatterySamples
from common.battery.log import BatteryLog
from common.schedule import DAY_S
from firmware_sim.battery.cells import SAMPLE_S, Cell, Design, charging_rates, driving
from firmware_sim.battery.sensors import Sensors

BATTERY = Battery(rated_ah=150.0, cells_in_series=96)
# Of the cell model's samples, every so many are sent.
THINNING = 6
PLUGGED_IN_S = 600.0


class AgeingPack:
    """It ages several times as fast as a real one, so that some months show a trend."""

    def __init__(self, seed: int) -> None:
        self._rng = rng = np.random.default_rng(seed)
        self.cell = Cell(Design.drawn(rng), lithium_lost=rng.uniform(0.01, 0.05))
        self._loss_per_day = rng.uniform(3.5e-4, 5.5e-4)
        self._sensors = replace(Sensors.drawn(rng), loss=0.0)

    def _samples(self, log: BatteryLog, starts_at: float) -> BatterySamples:
        read = self._sensors.read(log, self._rng)[::THINNING]
        assert read.charge_level is not None
        return BatterySamples(
            time_s=tuple((starts_at + read.time_s).tolist()),
            current_a=tuple((read.current_a * BATTERY.rated_ah).tolist()),
            voltage_v=tuple((read.voltage_v * BATTERY.cells_in_series).tolist()),
            temperature_c=tuple(read.temperature_c.tolist()),
            charge_level=tuple(read.charge_level.round(3).tolist()),
        )

    def days_before(self, moment: float, days: int) -> Iterator[BatterySamples]:
        rng = self._rng
        for morning in (moment - DAY_S * left for left in range(days, 0, -1)):
            cell = self.cell = replace(
                self.cell, lithium_lost=self.cell.lithium_lost + self._loss_per_day
            )
            celsius, depth = rng.uniform(15, 30), rng.uniform(0.55, 0.75)
            # Of a drive, a thinned sample holds the mean current, as a logger's would.
            drive = driving(rng, depth * cell.health)
            means = drive[: len(drive) // THINNING * THINNING].reshape(-1, THINNING).mean(axis=1)
            yield self._samples(cell.run(means.repeat(THINNING), 0.9, celsius), morning)
            charge = cell.charge(charging_rates(rng), 0.9 - depth, 0.9, celsius)
            yield self._samples(charge, morning + DAY_S / 2)

    def plugged_in_until(self, moment: float) -> BatterySamples:
        current = np.full(int(PLUGGED_IN_S / SAMPLE_S), 0.2)
        return self._samples(self.cell.run(current, 0.4, 20.0), moment - PLUGGED_IN_S)
