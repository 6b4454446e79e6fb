"""Plans which sites share a zone. The operator does this, and the ledger holds the result."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import h3
import numpy as np
from numpy.typing import NDArray

from common.geo import distance_km, on_sphere
from common.members import Place
from common.zones import MAX_NEIGHBOURS, MAX_STATIONS, MIN_STATIONS, Atlas, ZonePlan

FINEST_RESOLUTION = 15
# A new site this close to an old one joins its zone.
JOINING_KM = 5.0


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


def _merge_sparse(points: NDArray[np.float64], groups: list[list[int]]) -> None:
    centres = np.array([points[group].mean(axis=0) for group in groups])
    while len(groups) > 1 and len(smallest := min(groups, key=len)) < MIN_STATIONS:
        at = groups.index(smallest)
        del groups[at]
        centre, centres = centres[at], np.delete(centres, at, axis=0)
        nearest = _nearest_first(centres, centre)[0]
        groups[nearest] += smallest
        centres[nearest] = points[groups[nearest]].mean(axis=0)


def _name_groups(atlas: Atlas, groups: list[list[str]]) -> list[str]:
    """A group keeps the name of a zone that it comes from, so that few stations move."""
    unused = (name for number in count(1) if (name := f"zone-{number}") not in atlas.zone)
    names: dict[str, None] = {}
    for group in groups:
        former = (atlas.zone_of[site] for site in group if site in atlas.zone_of)
        names[next((name for name in former if name not in names), None) or next(unused)] = None
    return list(names)


def plan_zones(atlas: Atlas, new: Sequence[Place]) -> tuple[ZonePlan, ...]:
    """The zones that change when `new` sites are added.

    Sites far from any old one are grouped by splitting H3 cells until none is too full. Then each
    sparse group is merged into its nearest, and each crowded one is halved.
    """
    old = [site for zone in atlas.zones for site in zone.sites.values()]
    sites = [*old, *new]
    cells = [h3.latlng_to_cell(s.latitude, s.longitude, FINEST_RESOLUTION) for s in sites]
    points = np.array([on_sphere(site) for site in sites])

    by_zone, outlying = defaultdict(list), []
    for index, site in enumerate(sites):
        nearest = site
        if index >= len(old) > 0:
            nearest = old[int(np.argmax(points[: len(old)] @ points[index]))]
        if old and distance_km(site, nearest) <= JOINING_KM:
            by_zone[atlas.zone_of[nearest.id]].append(index)
        else:
            outlying.append(index)
    groups = [*by_zone.values(), *filter(None, _split_by_cell(cells, outlying, 0))]
    _merge_sparse(points, groups)
    groups = [half for group in groups for half in _halve(points, group)]

    centres = np.array([points[group].mean(axis=0) for group in groups])
    members = [sorted(sites[index].id for index in group) for group in groups]
    names = _name_groups(atlas, members)
    plans = {zone: ZonePlan(zone, (), ()) for zone in atlas.zone}
    for at, name in enumerate(names):
        others = [other for other in _nearest_first(centres, centres[at]) if other != at]
        neighbours = tuple(names[other] for other in others[:MAX_NEIGHBOURS])
        plans[name] = ZonePlan(name, tuple(members[at]), neighbours)
    unchanged = {ZonePlan(z.id, tuple(sorted(z.sites)), z.neighbours) for z in atlas.zones}
    return tuple(plan for plan in plans.values() if plan not in unchanged)
