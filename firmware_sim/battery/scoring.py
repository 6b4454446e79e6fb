"""Scores health, as `battery predict` would give it, against what a tester measured."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from common.battery.estimates import by_cycle, steadied
from common.battery.health import HealthModel
from common.battery.stretches import TEMPERATURE, Floats, Stretch
from common.battery.windows import Size, tile
from common.site import Record
from firmware_sim.battery.laboratory import LabCell
from firmware_sim.battery.sensors import Sensors

IN_SERVICE = 0.7

# From windows to the health of each, and its weight in a mean. A weight of 0 declines it.
Estimator = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Condition:
    sensors: Sensors = field(default_factory=Sensors)
    has_temperature: bool = True
    # Only one window of each cycle, from anywhere in it.
    is_sparse: bool = False


CONDITIONS = {
    "tester": Condition(),
    "car sensors": Condition(Sensors(noise_v=0.002, offset_v=0.005, gain_error=0.01)),
    "no temperature": Condition(has_temperature=False),
    "one window a cycle": Condition(is_sparse=True),
}


@dataclass(frozen=True)
class Trial:
    cell: LabCell
    windows: Floats
    cycles: NDArray[np.int64]

    @classmethod
    def of(cls, cell: LabCell, size: Size, condition: Condition, rng: Generator) -> "Trial":
        # An offset and a gain error can have either sign.
        offset, gain = rng.choice([-1, 1], 2) * (
            condition.sensors.offset_v,
            condition.sensors.gain_error,
        )
        stretches = cell.stretches(
            size, replace(condition.sensors, offset_v=offset, gain_error=gain), rng
        )
        windows, cycles = tile(
            _one_each(stretches, size, rng) if condition.is_sparse else stretches, size
        )
        if not condition.has_temperature:
            windows[:, :, TEMPERATURE] = np.nan
        return cls(cell, windows, cycles)

    @property
    def labels(self) -> Floats:
        return np.array([self.cell.health[cycle] for cycle in self.cycles.tolist()], np.float32)

    def outcomes(self, health: Floats, weights: Floats) -> NDArray[np.float64]:
        """For each cycle, the measured health and its estimate, which is NaN if there is none."""
        cycles, means, totals = by_cycle(self.cycles, health, weights)
        return np.stack(
            [[self.cell.health[each] for each in cycles.tolist()], steadied(means, totals)], axis=1
        )


def _one_each(stretches: Iterable[Stretch], size: Size, rng: Generator) -> Iterator[Stretch]:
    of_cycle: dict[int, list[Stretch]] = {}
    for stretch in stretches:
        of_cycle.setdefault(stretch.cycle, []).append(stretch)
    for choices in of_cycle.values():
        stretch = choices[rng.integers(len(choices))]
        start = rng.integers(max(0, len(stretch.steps) - size.steps) + 1)
        yield replace(stretch, steps=stretch.steps[start : start + size.steps])


class Score(Record, frozen=True):
    """Mean errors are in points of rated capacity, over the cycles that got an estimate."""

    error: float | None
    error_above_70: float | None
    answered: float


def score(outcomes: Iterable[NDArray[np.float64]]) -> Score:
    measured, estimated = np.concatenate(list(outcomes)).T
    errors, is_answered = 100 * np.abs(estimated - measured), np.isfinite(estimated)
    chosen = (is_answered, is_answered & (measured > IN_SERVICE))
    overall, in_service = (float(errors[each].mean()) if each.any() else None for each in chosen)
    return Score(overall, in_service, int(is_answered.sum()) / max(1, len(measured)))


class Row(Record, frozen=True):
    source: str
    condition: str
    scores: dict[str, Score]


class Scoreboard:
    def __init__(self) -> None:
        self._outcomes: dict[tuple[str, str], dict[str, list[NDArray[np.float64]]]] = {}

    def add(
        self,
        cells: Iterable[LabCell],
        model: HealthModel,
        rivals: Mapping[str, Estimator],
        rng: Generator,
    ) -> None:
        """The rivals are asked about just the windows that the model takes."""
        for cell, (name, condition) in product(cells, CONDITIONS.items()):
            trial = Trial.of(cell, model.size, condition, rng)
            if not len(trial.windows):
                continue
            readings = model.read(trial.windows)
            estimates = {"transformer": (readings.health, readings.weights)}
            for rival, estimator in rivals.items():
                health, weights = estimator(trial.windows)
                estimates[rival] = (health, weights * readings.is_in_range)
            outcomes = self._outcomes.setdefault((cell.source, name), {})
            for method, estimate in estimates.items():
                outcomes.setdefault(method, []).append(trial.outcomes(*estimate))

    def rows(self) -> list[Row]:
        return [
            Row(source, condition, {method: score(each) for method, each in outcomes.items()})
            for (source, condition), outcomes in self._outcomes.items()
        ]
