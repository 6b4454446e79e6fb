"""Cells whose capacity was measured: a folder of logs, beside a `capacity.csv`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.random import Generator

from common.battery.log import BatteryLog
from common.battery.pack import Pack
from common.battery.stretches import Stretch, credible, net_charge, stretches_of
from common.battery.windows import NO_WINDOW, SMALL, Size
from common.errors import InputError
from common.files.battery_logs import read_battery_log
from common.files.capacities import read_capacities
from firmware_sim.battery.sensors import Sensors

# A label beyond this means a wrong rating, or another unit.
HIGHEST_HEALTH = 1.3


@dataclass(frozen=True)
class LabCell:
    # Its folder's name.
    source: str
    name: str
    pack: Pack
    # Only the cycles that have a health.
    log: BatteryLog
    health: dict[int, float]

    def stretches(self, size: Size, sensors: Sensors, rng: Generator) -> Iterator[Stretch]:
        every = stretches_of(sensors.read(self.log, rng), self.pack, size.step)
        return (each for each in every if len(each.steps) >= size.fewest_steps)


def cycles_of(log: BatteryLog) -> Iterator[tuple[int, slice]]:
    assert log.cycle is not None
    starts = np.flatnonzero(np.diff(log.cycle, prepend=-1)).tolist()
    return ((int(log.cycle[a]), slice(a, b)) for a, b in pairwise([*starts, len(log)]))


def _with_levels(log: BatteryLog, pack: Pack, health: dict[int, float]) -> BatteryLog:
    """A tester's cell is taken to be full once in each cycle."""
    charge, _ = net_charge(log, pack)
    for cycle, rows in cycles_of(log):
        charge[rows] = 1 - (charge[rows].max() - charge[rows]) / health[cycle]
    return replace(log, charge_level=charge)


def read_cells(folder: Path, rated_ah: float) -> list[LabCell]:
    pack, cells = Pack(rated_ah), []
    logs = {path.name.split(".")[0]: path for path in sorted(folder.glob("timeseries/*"))}
    for name, capacities in read_capacities(folder / "capacity.csv").items():
        if name not in logs:
            raise InputError(f"{folder / 'timeseries'}: it has no log of the cell {name!r}")
        health = {cycle: ah / rated_ah for cycle, ah in capacities.items() if ah > 0}
        if not 0.2 <= max(health.values(), default=0) <= HIGHEST_HEALTH:
            most = max(capacities.values())
            raise InputError(
                f"{folder}: {name} holds up to {most:g} Ah; is {rated_ah:g} its rating?"
            )
        log = credible(read_battery_log(logs[name])[0], pack)
        if log.cycle is None or not len(log := log[np.isin(log.cycle, list(health))]):
            raise InputError(
                f"{logs[name]}: it has no single cell's samples of a `cycle` in capacity.csv"
            )
        cell = LabCell(folder.resolve().name, name, pack, _with_levels(log, pack, health), health)
        if not any(
            len(each.steps) >= SMALL.fewest_steps for each in stretches_of(log, pack, SMALL.step)
        ):
            raise InputError(f"{logs[name]}: {NO_WINDOW}")
        cells.append(cell)
    return cells
