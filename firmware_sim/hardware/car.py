"""A simulated car: where it is, how it moves, and what is in its pack and tank."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from common.geo import distance_km
from firmware_sim.battery.road_load import pack_power_w
from firmware_sim.hardware.pack import SteppedPack

# With nothing to do for this long, its bus falls silent.
AWAKE_S = 60.0


class Point(NamedTuple):
    latitude: float
    longitude: float


@dataclass
class SimulatedCar:
    position: Point
    pack: SteppedPack
    fuel_level: float = 0.0
    speed_kmh: float = 0.0
    is_plugged: bool = False
    # Since it was plugged in.
    charged_kwh: float = 0.0
    idle_s: float = 0.0
    _heading_for: Point | None = None

    @property
    def is_awake(self) -> bool:
        return self.idle_s < AWAKE_S

    def drive(self, towards: Point, speed_kmh: float) -> None:
        (drawn_w, _) = pack_power_w(np.full(2, speed_kmh / 3.6), np.zeros(2)).tolist()
        self.pack.current_a = -drawn_w / self.pack.voltage_v
        self.speed_kmh, self._heading_for, self.idle_s = speed_kmh, towards, 0.0

    def halt(self) -> None:
        self.speed_kmh = self.pack.current_a = self.idle_s = 0.0

    def plug_in(self) -> None:
        self.is_plugged, self.charged_kwh, self.idle_s = True, 0.0, 0.0

    def unplug(self) -> None:
        self.is_plugged = False
        self.halt()

    def advance(self, seconds: float) -> None:
        self.charged_kwh += self.pack.advance(seconds)
        self.idle_s = 0.0 if self.speed_kmh or self.is_plugged else self.idle_s + seconds
        if self.speed_kmh and (goal := self._heading_for) is not None:
            left_km = distance_km(self.position, goal)
            share = self.speed_kmh * seconds / 3600 / left_km if left_km else math.inf
            moved = (at + (to - at) * share for at, to in zip(self.position, goal, strict=True))
            self.position = goal if share >= 1 else Point(*moved)
