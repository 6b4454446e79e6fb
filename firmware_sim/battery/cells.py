"""Generated cells: two electrodes' potentials, a resistance and two lags. No measured row is in it.

The potentials and electrode sizes are the fits of Chen et al. (2020) for the LG M50, an NMC811 cell
with a graphite and silicon anode. A cell ages by losing lithium and active material.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from common.battery.log import BatteryLog, Series

# In rated capacities.
ANODE, CATHODE, LITHIUM = 1.1655, 1.7465, 1.5221
EMPTY_V, FULL_V = 2.5, 4.2
# Each is a height, a steepness and a centre.
ANODE_STEPS = ((-0.0909, 29.8538, 0.1234), (-0.04478, 14.9159, 0.2769), (-0.0205, 30.4444, 0.6103))
CATHODE_STEPS = ((-0.0428, 18.5138, 0.5542), (-17.7326, 15.789, 0.3117), (17.5842, 15.9308, 0.312))
SAMPLE_S = 10.0
KELVIN = 273.15


def _steps(steps: tuple[tuple[float, float, float], ...], filled: Series) -> Series:
    total: Series = np.sum([h * np.tanh(k * (filled - at)) for h, k, at in steps], axis=0)
    return total


def _lagged(current: Series, seconds: float) -> Series:
    kernel = np.exp(-np.arange(int(5 * seconds / SAMPLE_S) + 1) * SAMPLE_S / seconds)
    return np.convolve(current, kernel / kernel.sum())[: len(current)]


@dataclass(frozen=True)
class Design:
    """What differs between makes of cell, and between the ways in which they age."""

    # At 25 degrees when new, in volts at 1C.
    resistance: float
    # The hours of current by which the electrodes' surfaces lead their bulk.
    lead_h: float
    size: float
    # Of the cathode's potential, in volts from empty to full.
    tilt_v: float
    # Of each electrode, and of resistance, for each share of lithium lost.
    anode_loss: float
    cathode_loss: float
    resistance_gain: float

    @classmethod
    def drawn(cls, rng: Generator) -> "Design":
        return cls(
            resistance=float(np.exp(rng.uniform(np.log(0.04), np.log(0.22)))),
            lead_h=rng.uniform(0.02, 0.12),
            size=rng.uniform(0.96, 1.0),
            tilt_v=rng.normal(0, 0.015),
            anode_loss=rng.uniform(0, 1),
            cathode_loss=rng.uniform(0, 0.8),
            resistance_gain=rng.uniform(0, 4),
        )


@dataclass(frozen=True)
class Cell:
    """Of 1 Ah rated. `stored` is the charge in its anode."""

    design: Design
    lithium_lost: float

    def open_circuit_v(self, stored: Series) -> Series:
        design, lost = self.design, self.lithium_lost
        x = stored / (design.size * ANODE * (1 - design.anode_loss * lost))
        y = (design.size * LITHIUM * (1 - lost) - stored) / (
            design.size * CATHODE * (1 - design.cathode_loss * lost)
        )
        anode = 0.2482 + 1.9793 * np.exp(-39.3631 * x.clip(0)) + _steps(ANODE_STEPS, x)
        cathode = 4.4875 - 0.809 * y + _steps(CATHODE_STEPS, y) + design.tilt_v * (0.55 - y) / 0.6
        volts: Series = cathode - anode
        return volts

    @cached_property
    def _limits(self) -> tuple[float, float]:
        stored = np.linspace(0, ANODE, 400)
        volts = np.maximum.accumulate(self.open_circuit_v(stored))
        empty, full = np.interp([EMPTY_V, FULL_V], volts, stored)
        return float(empty), float(full)

    @property
    def health(self) -> float:
        return self._limits[1] - self._limits[0]

    def run(self, current: Series, level: float, celsius: float) -> BatteryLog:
        """From rest at this charge level, until the current ends or a limit is reached."""
        design = self.design
        levels = level + np.cumsum(current) * SAMPLE_S / 3600 / self.health
        cold = np.exp(2500 * (1 / (celsius + KELVIN) - 1 / (25 + KELVIN)))
        surface = levels * self.health + design.lead_h * cold * _lagged(current, 400)
        resistance = design.resistance * cold * (1 + design.resistance_gain * self.lithium_lost)
        drop = resistance * (0.6 * 1.5 * np.arcsinh(current / 1.5) + 0.4 * _lagged(current, 40))
        volts = self.open_circuit_v(self._limits[0] + surface) + drop
        is_past = (volts < EMPTY_V) | (volts > FULL_V + 0.05) | (levels < 0) | (levels > 1)
        times, temperatures = (
            np.arange(len(current), dtype=float) * SAMPLE_S,
            np.full(len(current), celsius),
        )
        log = BatteryLog(times, current, volts, temperatures, charge_level=levels)
        return log[: int(np.argmax(is_past)) if is_past.any() else len(log)]


def charging(rng: Generator, amount: float) -> Series:
    """From an overnight charge to a rapid one, which steps down as it goes."""
    c_rate = float(np.exp(rng.uniform(np.log(0.08), np.log(1.8))))
    stages = c_rate * np.cumprod([1, *rng.uniform(0.6, 0.9, rng.integers(0, 4) * (c_rate > 0.4))])
    shares = rng.dirichlet(np.full(len(stages), 4))
    return np.repeat(stages, np.ceil(amount * shares / stages * 3600 / SAMPLE_S).astype(int))


def driving(rng: Generator, amount: float) -> Series:
    """From cruising to stop and go, with regeneration."""
    c_rate = float(np.exp(rng.uniform(np.log(0.1), np.log(1.0))))
    swings = _lagged(rng.standard_normal(int(amount / c_rate * 3600 / SAMPLE_S)), 15)
    current: Series = -c_rate * (1 + rng.uniform(0, 2.2) * (swings - swings.mean()))
    return current


def random_use(rng: Generator) -> tuple[BatteryLog, float]:
    """One charge or drive of a cell of any design and age, and that cell's health."""
    cell = Cell(Design.drawn(rng), rng.uniform(0, 0.27))
    celsius, start = rng.uniform(5, 42), rng.uniform(0.02, 0.5)
    if rng.random() < 0.6:
        return cell.run(charging(rng, cell.health), start, celsius), cell.health
    return cell.run(driving(rng, 0.8 * cell.health), 0.95 - start / 2, celsius), cell.health
