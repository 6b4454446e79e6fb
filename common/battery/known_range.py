"""Whether a window is like those that a model was trained on. It does not depend on the weights."""

from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from common.battery.stretches import CURRENT, TEMPERATURE, VOLTAGE, Floats
from common.battery.windows import lengths_of
from common.site import Record

TRAITS = 6
MAX_PROTOTYPES = 4096
Trait = Annotated[float, Meta(ge=-1000, le=1000)]


def traits_of(windows: Floats, step: float) -> Floats:
    """A few numbers for each window, scaled so that a difference of 1 is a plain one."""
    lengths, is_there = lengths_of(windows), np.isfinite(windows[:, :, VOLTAGE])

    def mean(values: Floats) -> Floats:
        means: Floats = np.where(is_there, values, 0).sum(axis=1) / lengths
        return means

    current, voltage = windows[:, :, CURRENT], windows[:, :, VOLTAGE]
    c_rate, volts = mean(current), mean(voltage)
    along = ((np.arange(windows.shape[1]) - (lengths[:, None] - 1) / 2) * step).astype(np.float32)
    # Volts for each rated capacity charged: it tells a flat chemistry, or a stuck sensor.
    slope = mean(along * (voltage - volts[:, None])) / mean(along * along) * np.sign(c_rate)
    unsteadiness = mean(np.abs(current - c_rate[:, None])) / (np.abs(c_rate) + 0.05)
    roughness = np.nanmean(np.abs(np.diff(voltage, n=2, axis=1)), axis=1)
    traits = (
        2 * np.arcsinh(c_rate / 0.5),
        np.arcsinh(unsteadiness / 0.3),
        volts / 0.1,
        2 * np.arcsinh(slope / 0.15),
        np.arcsinh(roughness / 0.01),
        lengths * step / 0.2,
    )
    return np.stack(traits, axis=1).astype(np.float32)


class KnownRange(Record, frozen=True, dict=True):
    # Centres of clusters of training windows' traits. None is a measured window.
    prototypes: Annotated[
        tuple[Annotated[tuple[Trait, ...], Meta(min_length=TRAITS, max_length=TRAITS)], ...],
        Meta(min_length=1, max_length=MAX_PROTOTYPES),
    ]
    radius: Annotated[float, Meta(gt=0, le=1000)]
    celsius: tuple[Trait, Trait]

    @cached_property
    def _centres(self) -> NDArray[np.float64]:
        return np.array(self.prototypes)

    def distances(self, traits: Floats) -> NDArray[np.float64]:
        centres, points = self._centres, traits.astype(np.float64)
        nearest = (np.square(centres).sum(axis=1) - 2 * points @ centres.T).min(axis=1)
        distances: NDArray[np.float64] = np.sqrt((nearest + np.square(points).sum(axis=1)).clip(0))
        return distances

    def holds(self, windows: Floats, step: float) -> NDArray[np.bool_]:
        celsius, (coldest, hottest) = windows[:, 0, TEMPERATURE], self.celsius
        is_near = self.distances(traits_of(windows, step)) <= self.radius
        return is_near & ~((celsius < coldest) | (celsius > hottest))
