"""Distances on the ground."""

from typing import Protocol

import h3


class Located(Protocol):
    @property
    def latitude(self) -> float: ...
    @property
    def longitude(self) -> float: ...


def distance_km(a: Located, b: Located) -> float:
    return float(h3.great_circle_distance((a.latitude, a.longitude), (b.latitude, b.longitude)))
