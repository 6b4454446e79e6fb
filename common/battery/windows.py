"""The two sizes of the health model, and the windows that it reads."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from common.battery.stretches import LEVEL, VOLTAGE, Floats, Stretch

# Of rated capacity. A car seldom charges more at once, and under the least there is little to read.
LONGEST_WINDOW = 0.4
SHORTEST_WINDOW = 0.1
NO_WINDOW = f"it has no unbroken charge or discharge of {SHORTEST_WINDOW:.0%} of the rated capacity"


@dataclass(frozen=True)
class Size:
    name: str
    patches: int
    patch_steps: int
    # Current and voltage, and with 3, temperature and what can be derived from them.
    signals: int
    width: int
    blocks: int
    heads: int
    hidden: int
    parameters: int
    # Whether its ONNX graph multiplies in 8-bit integers. Not for a model that cloudlets check.
    is_quantised: bool = False

    @property
    def steps(self) -> int:
        return self.patches * self.patch_steps

    @property
    def step(self) -> float:
        return LONGEST_WINDOW / self.steps

    @property
    def fewest_steps(self) -> int:
        return round(SHORTEST_WINDOW / self.step)

    def inputs(self, windows: Floats) -> Floats:
        """Each patch is its steps of the first signal, then those of the next. Unknown is 0."""
        patches = windows[:, :, : self.signals].reshape(
            -1, self.patches, self.patch_steps, self.signals
        )
        flat = patches.swapaxes(2, 3).reshape(-1, self.patches, self.signals * self.patch_steps)
        return np.nan_to_num(flat)


SMALL = Size(
    "small",
    patches=8,
    patch_steps=8,
    signals=3,
    width=48,
    blocks=2,
    heads=4,
    hidden=96,
    parameters=43_594,
)
PAPER = Size(
    "paper",
    patches=30,
    patch_steps=64,
    signals=2,
    width=128,
    blocks=6,
    heads=8,
    hidden=512,
    parameters=1_235_266,
    is_quantised=True,
)
SIZES = {size.name: size for size in (SMALL, PAPER)}


def tile(stretches: Iterable[Stretch], size: Size) -> tuple[Floats, NDArray[np.int64]]:
    """Windows of (steps, signals), with NaN past their ends, and the cycle of each.

    They never overlap, so that each sample counts against one privacy budget.
    """
    pieces = [
        (stretch.steps[start : start + size.steps], stretch.cycle)
        for stretch in stretches
        for start in range(0, len(stretch.steps) - size.fewest_steps + 1, size.steps)
    ]
    windows = np.full((len(pieces), size.steps, LEVEL + 1), np.nan, np.float32)
    for window, (steps, _) in zip(windows, pieces, strict=True):
        window[: len(steps)] = steps
    return windows, np.array([cycle for _, cycle in pieces], np.int64)


def lengths_of(windows: Floats) -> NDArray[np.intp]:
    lengths: NDArray[np.intp] = np.isfinite(windows[:, :, VOLTAGE]).sum(axis=1)
    return lengths


def discharged_of(windows: Floats, health: Floats) -> Floats:
    """The label for the series: the charge missing from a full battery, in rated capacities."""
    return (1 - windows[:, :, LEVEL]) * health[:, None]
