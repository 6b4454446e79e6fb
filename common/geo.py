"""Distances on the ground."""

import math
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


def on_sphere(place: Located) -> tuple[float, float, float]:
    """On the unit sphere, means and distances need no care at the date line."""
    north, east = math.radians(place.latitude), math.radians(place.longitude)
    return math.cos(north) * math.cos(east), math.cos(north) * math.sin(east), math.sin(north)
