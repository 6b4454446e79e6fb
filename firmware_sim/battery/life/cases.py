"""Training cases: a random part of a curve, spoilt at random, and the life that was then left."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from common.battery.life import (
    MANY_POINTS,
    describe,
    to_log_ratio,
)
from common.battery.log import Series
from common.battery.pack import HIGHEST_END_OF_LIFE, LOWEST_END_OF_LIFE
from common.errors import InputError
from firmware_sim.battery.life.curves import (
    SMOOTHING_CYCLES,
    FadeCurve,
    History,
    as_estimated,
    with_gaps,
)
from firmware_sim.battery.progress import Progress

DRAWS_PER_CELL = 240
MAX_DRAWS = 70_000
# Each part of the cells is left out in turn, to calibrate the interval on.
PARTS = 5
MIN_CELLS = 2 * PARTS


class Cases(NamedTuple):
    features: Series
    log_ratios: Series
    # All cases of one cell are in the same part.
    parts: NDArray[np.int64]


def draw_cases(curves: Sequence[FadeCurve], *, seed: int, progress: Progress) -> Cases:
    random = np.random.default_rng(seed)
    draws = min(DRAWS_PER_CELL, MAX_DRAWS // max(len(curves), 1) + 1)
    by_cell = []
    for done, index in enumerate(random.permutation(len(curves)), 1):
        drawn = (_draw_case(curves[index], random) for _ in range(draws))
        if cases := [case for case in drawn if case is not None]:
            by_cell.append(cases)
        progress(done / len(curves))
    if len(by_cell) < MIN_CELLS:
        raise InputError(
            f"fade curves: training needs {MIN_CELLS} cells that fade to between"
            f" {LOWEST_END_OF_LIFE} and {HIGHEST_END_OF_LIFE} of rated capacity, and has"
            f" {len(by_cell)}; add cells, or check the rated capacity"
        )
    features, remaining_spans = zip(*(case for cases in by_cell for case in cases), strict=True)
    parts = np.repeat(np.arange(len(by_cell)) % PARTS, [len(cases) for cases in by_cell])
    return Cases(np.array(features), to_log_ratio(np.array(remaining_spans)), parts)


def _draw_case(curve: FadeCurve, random: np.random.Generator) -> tuple[Series, float] | None:
    """The features and the life left, in spans. None where the draw gives nothing to learn."""
    estimated = random.random() < 0.4
    foreign = estimated or random.random() < 0.2
    if foreign:
        curve = _as_another_make(curve, random)
    end_of_life = random.uniform(LOWEST_END_OF_LIFE, HIGHEST_END_OF_LIFE)
    end = curve.extended_end_cycle(end_of_life, np.exp(random.normal(0.1, 0.2)))
    if end is None:
        return None
    last = random.uniform(0.02, 1.1) * end
    if last > curve.cycles[-1]:
        return None
    late = random.random() < (0.5 if foreign else 0.1)
    history = curve.between(late * random.uniform(0, 0.95) * last, last)
    if len(history.cycles) < 2:
        return None
    remaining = end - history.cycles[-1]
    if foreign:
        history = _resampled(history, random)
    if foreign and random.random() < 0.4:
        history = with_gaps(history, random)
    if estimated:
        history = as_estimated(history, random)
    description = describe(*history, end_of_life)
    if description is None or description.worn_out:
        return None
    return description.features, remaining / description.span_cycles


def _as_another_make(curve: FadeCurve, random: np.random.Generator) -> FadeCurve:
    """A car's battery is none of these cells. It starts nearer its rating, and tends to last."""
    pace, depth, bend = np.exp(random.normal([0.4, 0.05, 0.1], [0.7, 0.25, 0.25]))
    # A bend above 1 slows the later fade, and so softens a knee.
    cycles = pace * curve.cycles[-1] * (curve.cycles / max(curve.cycles[-1], 1)) ** bend
    start = np.median(curve.health[:SMOOTHING_CYCLES])
    new_start = start + random.random() * (1 - start) + random.normal(0, 0.015)
    return FadeCurve(curve.cell, cycles, new_start + (curve.health - start) * depth)


def _resampled(history: History, random: np.random.Generator) -> History:
    """One point a cycle, or a car's uneven steps. The measured steps would give the pace away."""
    first, last = history.cycles[0], history.cycles[-1]
    even = random.random() < 0.5
    per_cycle = 1 if even else np.exp(random.uniform(-3, 2.3))
    count = min(int((last - first) * per_cycle), MANY_POINTS) + 1
    steps = np.ones(count) if even else random.exponential(size=count)
    cycles = first + (last - first) * np.cumsum(steps) / steps.sum()
    return History(cycles, np.interp(cycles, *history))
