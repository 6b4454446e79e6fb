"""Labelled stretches, from which training cuts a fresh window each time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from common.battery.pack import Pack
from common.battery.stretches import CURRENT, TEMPERATURE, VOLTAGE, Floats, stretches_of
from common.battery.windows import SMALL, Size
from firmware_sim.battery.cells import random_use
from firmware_sim.battery.laboratory import LabCell, cycles_of
from firmware_sim.battery.sensors import Sensors

# Each cycle is read this many times, by other sensors each time.
READINGS = 3
GENERATED_SHARE = 0.4
MOST_USES = 40_000
# Pretending to another rating teaches it to measure a curve's width, not to recall a cell.
RATING_SPREAD = 0.06
CURRENT_SPREAD = 0.15
OFFSET_SPREAD_V = 0.003
TEMPERATURE_SPREAD_C = 2.0
NO_TEMPERATURE_SHARE = 0.3


class Labelled(NamedTuple):
    steps: Floats
    health: float


def measured(cell: LabCell, size: Size, rng: Generator) -> Iterator[Labelled]:
    for cycle, rows in cycles_of(cell.log):
        rating = float(np.exp(rng.normal(0, RATING_SPREAD)))
        one = replace(cell, log=cell.log[rows], pack=Pack(cell.pack.rated_ah * rating))
        for stretch in one.stretches(size, Sensors.drawn(rng), rng):
            yield Labelled(stretch.steps, cell.health[cycle] / rating)


def generated(count: int, size: Size, rng: Generator) -> Iterator[Labelled]:
    for _ in range(count):
        log, health = random_use(rng)
        for stretch in stretches_of(Sensors.drawn(rng).read(log, rng), Pack(1.0), size.step):
            if len(stretch.steps) >= size.fewest_steps:
                yield Labelled(stretch.steps, health)


class Corpus:
    def __init__(self, groups: Sequence[tuple[float, Sequence[Labelled]]], size: Size) -> None:
        """Each group has a weight, which its stretches share by their length."""
        every = [each for _, group in groups for each in group]
        self._size = size
        self._steps = np.concatenate([each.steps for each in every])
        self._health = np.array([each.health for each in every], np.float32)
        self._lengths = np.array([len(each.steps) for each in every])
        self._starts = np.cumsum(self._lengths) - self._lengths
        per_step = [
            weight / max(1, sum(len(each.steps) for each in group)) for weight, group in groups
        ]
        chances = np.cumsum(
            np.repeat(per_step, [len(group) for _, group in groups]) * self._lengths
        )
        self._chances = chances / chances[-1]

    @classmethod
    def of(cls, cells: Sequence[LabCell], size: Size, rng: Generator, steps: int) -> "Corpus":
        """Of these cells, and as many generated charges and drives as so many steps can use."""
        uses = min(MOST_USES, 2 * steps + 100) * SMALL.steps // size.steps + 100
        # By the root of its count, so that a source of few cells is neither lost nor memorised.
        counts = Counter(cell.source for cell in cells)
        total = sum(count**0.5 for count in counts.values())
        groups = [
            (
                (1 - GENERATED_SHARE) / total / counts[cell.source] ** 0.5,
                [each for _ in range(READINGS) for each in measured(cell, size, rng)],
            )
            for cell in cells
        ]
        return cls([*groups, (GENERATED_SHARE, list(generated(uses, size, rng)))], size)

    def draw(self, count: int, rng: Generator) -> tuple[Floats, Floats]:
        """Windows and their health. Half are as long as they can be."""
        size, chosen = self._size, np.searchsorted(self._chances, rng.random(count))
        wanted = rng.integers(size.fewest_steps, 2 * size.steps - size.fewest_steps, count)
        lengths = np.minimum(wanted.clip(max=size.steps), self._lengths[chosen])
        # A stretch's first window is the likeliest in use, and its last would be rare by chance.
        room = self._lengths[chosen] - lengths
        offsets = (rng.uniform(-0.25, 1.1, count).clip(0, 1) * room).astype(int)
        along = np.arange(size.steps)
        rows = (self._starts[chosen] + offsets)[:, None] + along
        windows = self._steps.take(rows, axis=0, mode="clip")
        windows[along >= lengths[:, None]] = np.nan
        return windows, self._health[chosen]


def jittered(windows: Floats, rng: Generator) -> Floats:
    count, changed = len(windows), windows.copy()
    changed[:, :, CURRENT] *= np.exp(rng.normal(0, CURRENT_SPREAD, (count, 1)))
    changed[:, :, VOLTAGE] += rng.normal(0, OFFSET_SPREAD_V, (count, 1))
    changed[:, :, TEMPERATURE] += rng.normal(0, TEMPERATURE_SPREAD_C, (count, 1))
    changed[rng.random(count) < NO_TEMPERATURE_SHARE, :, TEMPERATURE] = np.nan
    return changed
