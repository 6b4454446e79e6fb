"""Zones: groups of 8 to 32 neighbouring stations, the finest location that leaves a car."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated

import h3
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from common.geo import Located
from common.site import Record

MIN_STATIONS = 8
MAX_STATIONS = 32
FINEST_RESOLUTION = 15
MAX_NEIGHBOURS = 3

# Ids become topic levels, so they exclude MQTT's separator and wildcards.
Id = Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9-]{0,39}\Z")]


class Zone(Record, frozen=True):
    id: Id
    stations: Annotated[tuple[Id, ...], Meta(min_length=1, max_length=MAX_STATIONS)]
    # A car here also follows these. Were it to choose by its own position, the choice would place
    # it more finely than its zone does.
    neighbours: tuple[Id, ...] = ()


def _split_by_cell(cells: list[str], group: list[int], resolution: int) -> list[list[int]]:
    if len(group) <= MAX_STATIONS or resolution > FINEST_RESOLUTION:
        return [group]
    children = defaultdict(list)
    for index in group:
        children[h3.cell_to_parent(cells[index], resolution)].append(index)
    return [
        part for child in children.values() for part in _split_by_cell(cells, child, resolution + 1)
    ]


def _halve(points: NDArray[np.float64], group: list[int]) -> list[list[int]]:
    """Cut a group that is too large across its longest extent."""
    if len(group) <= MAX_STATIONS:
        return [group]
    axis = np.ptp(points[group], axis=0).argmax()
    ordered = sorted(group, key=lambda index: points[index, axis])
    middle = len(group) // 2
    return _halve(points, ordered[:middle]) + _halve(points, ordered[middle:])


def _nearest_first(centres: NDArray[np.float64], centre: NDArray[np.float64]) -> list[int]:
    order: list[int] = np.linalg.norm(centres - centre, axis=1).argsort(kind="stable").tolist()
    return order


def plan_zones(stations: Mapping[str, Located]) -> tuple[Zone, ...]:
    """Split H3 cells until none is too full, then merge each sparse one into its nearest."""
    ids, places = list(stations), list(stations.values())
    cells = [h3.latlng_to_cell(p.latitude, p.longitude, FINEST_RESOLUTION) for p in places]
    north, east = np.radians([(place.latitude, place.longitude) for place in places]).T
    # On the unit sphere, means and distances need no care at the date line.
    points = np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]

    groups = _split_by_cell(cells, list(range(len(ids))), 0)
    centres = np.array([points[group].mean(axis=0) for group in groups])
    while len(groups) > 1 and len(smallest := min(groups, key=len)) < MIN_STATIONS:
        at = groups.index(smallest)
        del groups[at]
        centre, centres = centres[at], np.delete(centres, at, axis=0)
        nearest = _nearest_first(centres, centre)[0]
        groups[nearest] += smallest
        centres[nearest] = points[groups[nearest]].mean(axis=0)

    groups = [half for group in groups for half in _halve(points, group)]
    centres = np.array([points[group].mean(axis=0) for group in groups])
    names = [f"zone-{number}" for number in range(1, len(groups) + 1)]
    zones = []
    for at, group in enumerate(groups):
        others = [other for other in _nearest_first(centres, centres[at]) if other != at]
        neighbours = tuple(names[other] for other in others[:MAX_NEIGHBOURS])
        zones.append(Zone(names[at], tuple(ids[index] for index in sorted(group)), neighbours))
    return tuple(zones)
