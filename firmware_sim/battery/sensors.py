"""A car's sensors in place of a tester's."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from common.battery.log import BatteryLog


@dataclass(frozen=True)
class Sensors:
    noise_v: float = 0.0
    offset_v: float = 0.0
    gain_error: float = 0.0
    # The share of samples that never arrive.
    loss: float = 0.0

    @classmethod
    def drawn(cls, rng: Generator) -> "Sensors":
        return cls(
            noise_v=rng.uniform(0, 0.004),
            offset_v=rng.normal(0, 0.004),
            gain_error=rng.normal(0, 0.008),
            loss=max(0.0, rng.uniform(-0.3, 0.3)),
        )

    def read(self, log: BatteryLog, rng: Generator) -> BatteryLog:
        volts = log.voltage_v + rng.normal(self.offset_v, self.noise_v, len(log))
        misread = replace(log, voltage_v=volts, current_a=log.current_a * (1 + self.gain_error))
        is_kept: np.typing.NDArray[np.bool_] = rng.random(len(log)) >= self.loss
        return misread[is_kept]
