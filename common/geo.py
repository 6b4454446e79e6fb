"""Distances on the ground."""

from typing import Protocol

import h3

# Of latitude, on the sphere that distances are taken on.
KM_PER_DEGREE: float = h3.great_circle_distance((0, 0), (1, 0))


class Located(Protocol):
    @property
    def latitude(self) -> float: ...
    @property
    def longitude(self) -> float: ...


def distance_km(a: Located, b: Located) -> float:
    return float(h3.great_circle_distance((a.latitude, a.longitude), (b.latitude, b.longitude)))
