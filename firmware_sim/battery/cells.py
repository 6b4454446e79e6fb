"""Generated NMC cells: two electrodes, a resistance and two lags. No measured row is in them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from common.battery.log import BatteryLog, Series
from firmware_sim.battery.electrodes import anode_v, cathode_v

# The LG M50's, over its 5 Ah.
ANODE, CATHODE, LITHIUM = 1.1655, 1.7465, 1.5221
EMPTY_V = 2.7
LAST_C_RATE = 0.04
WARP = 0.03
SAMPLE_S = 10.0
KELVIN = 273.15


def _lagged(current: Series, seconds: float) -> Series:
    kernel = np.exp(-np.arange(int(5 * seconds / SAMPLE_S) + 1) * SAMPLE_S / seconds)
    return np.convolve(current, kernel / kernel.sum())[: len(current)]


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@dataclass(frozen=True, kw_only=True)
class Design:
    """What differs between makes of cell, and between the ways in which they age."""

    nickel: float = 1.0
    silicon: float = 1.0
    full_v: float = 4.2
    # Sine waves along the curve. Real makes differ from any fit, and the spread has to say so.
    warp: tuple[float, ...] = ()
    health_when_new: float = 1.0
    # At 25 degrees when new, in volts at 1C.
    resistance: float = 0.1
    # The hours of current by which the electrodes' surfaces lead their bulk.
    lead_h: float = 0.06
    # Of each electrode, and of resistance, for each share of lithium lost.
    anode_loss: float = 0.5
    cathode_loss: float = 0.4
    resistance_gain: float = 2.0

    @classmethod
    def drawn(cls, rng: Generator) -> "Design":
        # Makes gather at the two ends.
        nickel = rng.beta(0.3, 0.3)
        return cls(
            nickel=nickel,
            silicon=nickel * rng.uniform(0.5, 1),
            full_v=4.2 + (1 - nickel) * rng.uniform(-0.02, 0.08),
            warp=tuple(rng.normal(0, WARP / np.arange(1, 4))),
            health_when_new=rng.uniform(0.98, 1.04),
            resistance=_log_uniform(rng, 0.04, 0.2),
            lead_h=rng.uniform(0.01, 0.12),
            anode_loss=rng.uniform(0, 1),
            cathode_loss=rng.uniform(0, 0.8),
            resistance_gain=rng.uniform(0, 4),
        )

    def curve(self, lithium_lost: float) -> tuple[Series, Series, Series]:
        """Charge, the open-circuit volts at each, and the charge when empty and full."""
        stored = np.linspace(0, ANODE, 400)
        in_cathode = (LITHIUM * (1 - lithium_lost) - stored) / CATHODE
        volts = cathode_v(in_cathode / (1 - self.cathode_loss * lithium_lost), self.nickel)
        volts -= anode_v(stored / ANODE / (1 - self.anode_loss * lithium_lost), self.silicon)
        volts = np.maximum.accumulate(volts)
        waves = (size * np.sin(np.pi * k * stored) for k, size in enumerate(self.warp, 1))
        stored = np.maximum.accumulate(stored + sum(waves))
        return stored, volts, np.interp([EMPTY_V, self.full_v], volts, stored)


@dataclass(frozen=True)
class Cell:
    """Of 1 Ah rated."""

    design: Design
    lithium_lost: float

    @cached_property
    def _curve(self) -> tuple[Series, Series, float]:
        """Charge levels, the open-circuit volts at each, and the health."""
        stored, volts, (empty, full) = self.design.curve(self.lithium_lost)
        when_new = np.ptp(self.design.curve(0.0)[2]) / self.design.health_when_new
        return (stored - empty) / (full - empty), volts, float((full - empty) / when_new)

    @property
    def health(self) -> float:
        return self._curve[2]

    def volts(self, levels: Series, celsius: float, *currents: Series) -> Series:
        """From the current now, over the last minute, and over the last several."""
        design, (now, fast, slow) = self.design, currents
        cold = np.exp(2500 * (1 / (celsius + KELVIN) - 1 / (25 + KELVIN)))
        surface = levels + design.lead_h * cold * slow / self.health
        resistance = design.resistance * cold * (1 + design.resistance_gain * self.lithium_lost)
        drop = resistance * (0.9 * np.arcsinh(now / 1.5) + 0.4 * fast)
        volts: Series = np.interp(surface, *self._curve[:2]) + drop
        return volts

    def run(self, current: Series, level: float, celsius: float) -> BatteryLog:
        """From rest at this charge level, until the current ends or the cell is empty."""
        levels = level + np.cumsum(current) * SAMPLE_S / 3600 / self.health
        volts = self.volts(levels, celsius, current, _lagged(current, 40), _lagged(current, 400))
        times, temperatures = (
            np.arange(len(current), dtype=float) * SAMPLE_S,
            np.full(len(current), celsius),
        )
        log = BatteryLog(
            times, current, volts.clip(max=self.design.full_v), temperatures, charge_level=levels
        )
        is_empty = (volts < EMPTY_V) | (levels < 0)
        return log[: int(np.argmax(is_empty)) if is_empty.any() else len(log)]

    def charge(self, c_rates: Series, level: float, to_level: float, celsius: float) -> BatteryLog:
        """At each rate for an equal share of the way, but no faster than the top voltage allows."""
        levels, tried = np.linspace(level, to_level, 120), np.geomspace(LAST_C_RATE, 3, 32)
        settled = self.volts(levels[:, None], celsius, tried, tried, tried)
        most = [np.interp(self.design.full_v, volts, tried) for volts in settled]
        rates = np.minimum(most, c_rates[np.arange(len(levels)) * len(c_rates) // len(levels)])
        ends_s = np.cumsum((to_level - level) / len(levels) * self.health * 3600 / rates)
        current = rates[np.searchsorted(ends_s, np.arange(0, ends_s[-1], SAMPLE_S))]
        return self.run(current, level, celsius)


def charging_rates(rng: Generator) -> Series:
    """From an overnight charge to a rapid one, which may step down as it goes."""
    c_rate = _log_uniform(rng, 0.1, 2.0)
    rates: Series = c_rate * np.cumprod(
        [1, *rng.uniform(0.6, 1, rng.integers(0, 6) * (c_rate > 0.5))]
    )
    return rates


def driving(rng: Generator, amount: float) -> Series:
    """From cruising to stop and go, with regeneration."""
    c_rate = _log_uniform(rng, 0.1, 1.0)
    swings = _lagged(rng.standard_normal(int(amount / c_rate * 3600 / SAMPLE_S)), 15)
    current: Series = -c_rate * (1 + max(0, rng.uniform(-0.5, 3)) * (swings - swings.mean()))
    return current


def random_use(rng: Generator) -> tuple[BatteryLog, float]:
    """One charge or drive of a cell of any design and age, and that cell's health."""
    cell = Cell(Design.drawn(rng), rng.uniform(0, 0.24))
    celsius, start = rng.uniform(5, 42), rng.uniform(0.02, 0.5)
    if rng.random() < 0.6:
        return cell.charge(charging_rates(rng), start, 0.99, celsius), cell.health
    return cell.run(driving(rng, 0.85 * cell.health), 1 - start / 2, celsius), cell.health
