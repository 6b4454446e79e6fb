"""From a file of measured capacities to the remaining-life graph."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from common.battery.life import PLAUSIBLE_HEALTH
from common.errors import InputError
from common.files.capacities import read_rated_capacities
from firmware_sim.battery.life.cases import draw_cases
from firmware_sim.battery.life.curves import FadeCurve
from firmware_sim.battery.life.network import export_network, fit_network
from firmware_sim.battery.progress import Progress, portion

# The public fade curves, by how a cell's name begins.
PUBLISHED_RATED_AH = {
    "HUST_": 1.1,
    "MIT_": 1.1,
    "TJU_NCA_": 3.5,
    "TJU_NCM_": 3.5,
    "TJU_NCMNCA_": 2.5,
    "XJTU_": 2.0,
}
_DRAWING_SHARE = 0.4


def read_fade_curves(
    path: Path, rated_ah: float | None, by_prefix: Mapping[str, float] = PUBLISHED_RATED_AH
) -> list[FadeCurve]:
    """A cell's rating comes from the file, or else `rated_ah`, or else its name's prefix."""
    if rated_ah is not None and not rated_ah > 0:
        raise InputError(f"rated capacity: {rated_ah:g} Ah is not above 0")
    cells, ratings = read_rated_capacities(path)
    curves = []
    for cell, by_cycle in sorted(cells.items()):
        prefix = max(filter(cell.startswith, by_prefix), key=len, default="")
        rating = ratings.get(cell) or rated_ah or by_prefix.get(prefix)
        if rating is None:
            raise InputError(
                f"{path}, cell {cell}: no rated capacity; give one, or add a `rated_ah` column"
            )
        health = np.array(list(by_cycle.values())) / rating
        if np.median(health) >= PLAUSIBLE_HEALTH[1]:
            raise InputError(
                f"{path}, cell {cell}: holds {np.median(health):.3g} times its rated"
                f" {rating:g} Ah; check that both are in Ah"
            )
        curves.append(FadeCurve(cell, np.array(list(by_cycle), np.float64), health))
    return curves


def train_life(curves: Sequence[FadeCurve], *, seed: int, progress: Progress) -> bytes:
    """The ONNX graph for `LifeModel`. `progress` is told the fraction done."""
    cases = draw_cases(curves, seed=seed, progress=portion(progress, 0, _DRAWING_SHARE))
    return export_network(
        fit_network(cases, seed=seed, progress=portion(progress, _DRAWING_SHARE, 1))
    )
