"""Remaining life from a history of health, with an 80 % interval.

A history is described relative to its own span and never by its cycle numbers, so it may begin
anywhere in a battery's life. The graph answers on the scale of `to_log_ratio`, already calibrated.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from common.battery.log import Series
from common.battery.pack import DEFAULT_END_OF_LIFE, HIGHEST_END_OF_LIFE, LOWEST_END_OF_LIFE
from common.battery.runtime import MAX_FILE_BYTES, SHIPPED, LoadError, open_session
from common.config import read_file
from common.errors import InputError
from common.site import Record

LIFE_FILE = "life.onnx"
MIN_POINTS = 10
MIN_SPAN_CYCLES = 5.0
# The model does not tell larger counts apart, so no history has too many points.
MANY_POINTS = 2000
# Young cells hold level, or even gain, but no training cell did for this long.
MAX_LEVEL_CYCLES = 400.0
MIN_FADE = 0.002
# A reading outside this is a fault, not a capacity.
PLAUSIBLE_HEALTH = (0.0, 2.0)

# Straight lines are fitted to these trailing shares of the span.
WINDOWS = np.array([1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])
# Where `describe` puts the log of the noise, and each line's own forecast.
NOISE_FEATURE = 0
LINE_FEATURES = slice(1, 1 + len(WINDOWS))

_MIN_WINDOW_POINTS = 5
_SEGMENT_EDGES = np.linspace(-1, 0, 37)
# In spans. The first keeps the logarithm of no life finite; the second ends a level line.
_RATIO_FLOOR = 0.02
_RATIO_CEILING = 50.0
# About the resolution of a tester, in health.
_RESOLUTION = 1e-4


class Life(Record, frozen=True):
    """Cycles that remain after the last point. `low` to `high` is the 80 % interval."""

    low: float
    median: float
    high: float

    def __post_init__(self) -> None:
        if not 0 <= self.low <= self.median <= self.high:
            raise ValueError("a life needs 0 <= low <= median <= high")


class Description(NamedTuple):
    features: Series
    span_cycles: float
    worn_out: bool
    # Long, and with no fade that stands out from the noise.
    stalled: bool


class LifeModel:
    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return cls(read_file(folder / LIFE_FILE, MAX_FILE_BYTES))
        except LoadError:
            raise InputError(f"{folder / LIFE_FILE}: it is damaged") from None

    @classmethod
    @cache
    def shipped(cls) -> Self:
        return cls.load(SHIPPED)

    def predict(
        self, cycles: Series, health: Series, end_of_life: float = DEFAULT_END_OF_LIFE
    ) -> Life | None:
        """None if the history is too short, stays level, or is unlike any trained on."""
        description = describe(cycles, health, end_of_life)
        if description is None:
            return None
        if description.worn_out:
            return Life(0.0, 0.0, 0.0)
        if description.stalled:
            return None
        features = description.features[None].astype(np.float32)
        log_ratios, familiar = self._session.run(None, {"features": features})
        return to_life(log_ratios[0], description.span_cycles) if familiar[0] else None


def to_log_ratio(remaining_spans: Series) -> Series:
    return np.log(np.maximum(remaining_spans, 0) + _RATIO_FLOOR)


def to_life(log_ratios: Series, span_cycles: float) -> Life:
    remaining_spans = np.maximum(np.exp(log_ratios) - _RATIO_FLOOR, 0)
    return Life(*(float(each) * span_cycles for each in remaining_spans))


def check_end_of_life(end_of_life: float) -> None:
    if not LOWEST_END_OF_LIFE <= end_of_life <= HIGHEST_END_OF_LIFE:
        raise InputError(
            f"end of life: {end_of_life:g} is not a share of rated capacity"
            f" from {LOWEST_END_OF_LIFE} to {HIGHEST_END_OF_LIFE}"
        )


def describe(cycles: Series, health: Series, end_of_life: float) -> Description | None:
    """What the model sees of a history. None if it is too short."""
    check_end_of_life(end_of_life)
    cycles, health = _usable_points(cycles, health)
    if len(cycles) < MIN_POINTS or (span := float(cycles[-1] - cycles[0])) < MIN_SPAN_CYCLES:
        return None
    position = (cycles - cycles[-1]) / span
    health = without_spikes(health)
    noise = _roughness(health)
    levels, slopes = _trailing_lines(position, health)
    fine_profile = _segment_means(position, health)
    profile = fine_profile.reshape(-1, 3).mean(axis=1)
    margins = levels - end_of_life
    forecasts = np.minimum(margins / np.maximum(-slopes, 1e-9), _RATIO_CEILING)
    # Autocorrelated noise survives averaging, so it is measured again on the segments.
    drift = _roughness(fine_profile)
    features = np.concatenate(
        [
            [np.log(noise + _RESOLUTION)],
            to_log_ratio(forecasts),
            np.log([drift + _RESOLUTION, span, min(len(cycles), MANY_POINTS)]),
            np.arcsinh(margins / 0.02),
            np.arcsinh(slopes / 0.005),
            np.arcsinh(np.diff(profile) / 0.001),
            np.arcsinh((profile[:-1:2] - profile[-1]) / 0.01),
            [levels[1], profile[0], profile.max(), end_of_life],
        ]
    )
    # A history's bias cannot be measured, but tends to be about as large as its noise.
    worn_out = max(levels[0], levels[1], health[-3:].mean()) + 1.5 * noise < end_of_life
    fade = -(slopes * WINDOWS)[-2:].min()
    stalled = span > MAX_LEVEL_CYCLES and fade < MIN_FADE + 2 * drift
    return Description(features, span, bool(worn_out), bool(stalled))


def without_spikes(health: Series) -> Series:
    """Puts the median of five neighbours in place of each point that is far from it."""
    padded = np.concatenate([health[4:2:-1], health, health[-4:-6:-1]])
    a, b, c, d, e = (padded[start : start + len(health)] for start in range(5))
    # Ten comparisons are many times quicker than a sort of each five.
    f = np.maximum(np.minimum(a, b), np.minimum(c, d))
    g = np.minimum(np.maximum(a, b), np.maximum(c, d))
    median = np.maximum(np.minimum(f, g), np.minimum(np.maximum(f, g), e))
    steps = np.abs(np.diff(health))
    usual_step = np.partition(steps, len(steps) // 2)[len(steps) // 2]
    return np.where(np.abs(health - median) > 3 * usual_step + 0.005, median, health)


def _usable_points(cycles: Series, health: Series) -> tuple[Series, Series]:
    cycles, health = np.asarray(cycles, np.float64), np.asarray(health, np.float64)
    if cycles.ndim != 1 or cycles.shape != health.shape:
        raise InputError(f"health history: {cycles.size} cycles for {health.size} values of health")
    in_order = np.isfinite(cycles)
    in_order[1:] &= cycles[1:] >= cycles[:-1]
    if not in_order.all():
        at = in_order.argmin()
        raise InputError(f"health history, point {at + 1}: cycle {cycles[at]:g} is out of order")
    plausible = (health > PLAUSIBLE_HEALTH[0]) & (health < PLAUSIBLE_HEALTH[1])
    return cycles[plausible], health[plausible]


def _roughness(values: Series) -> float:
    """The standard deviation of the white noise that would bend a line this much."""
    bends = values[2:] - 2 * values[1:-1] + values[:-2]
    return float(np.abs(bends).mean() * np.sqrt(np.pi / 12))


def _trailing_lines(position: Series, health: Series) -> tuple[Series, Series]:
    """For each of WINDOWS, the fitted health at the last point and its change per span."""
    x, y = position[::-1], health[::-1]
    counts = np.maximum(len(x) - np.searchsorted(position, -WINDOWS), _MIN_WINDOW_POINTS)
    mean_x, mean_y, mean_xx, mean_xy = np.cumsum([x, y, x * x, x * y], 1)[:, counts - 1] / counts
    # The addition flattens a line through points that nearly share one cycle.
    slopes = (mean_xy - mean_x * mean_y) / (mean_xx - mean_x**2 + 1e-7)
    return mean_y - slopes * mean_x, slopes


def _segment_means(position: Series, health: Series) -> Series:
    """Mean health over equal parts of the span. Gaps are bridged by straight lines."""
    knots = np.sort(np.concatenate([position, _SEGMENT_EDGES]), kind="stable")
    heights = np.interp(knots, position, health)
    areas = np.concatenate([[0], np.cumsum(np.diff(knots) * (heights[1:] + heights[:-1]) / 2)])
    return np.diff(areas[np.searchsorted(knots, _SEGMENT_EDGES)]) * (len(_SEGMENT_EDGES) - 1)
