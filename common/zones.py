"""Zones: groups of 8 to 32 neighbouring stations, the finest location that leaves a car."""

from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from common.digests import Hashed, digest_of
from common.geo import Located, on_sphere
from common.members import Id, Place, Station
from common.site import Record

MIN_STATIONS = 8
MAX_STATIONS = 32
MAX_NEIGHBOURS = 3
# An agent that has just enrolled fetches them all in one message.
MAX_SITES = 40_000

Neighbours = Annotated[tuple[Id, ...], Meta(max_length=MAX_NEIGHBOURS)]


class ZonePlan(Record, frozen=True):
    id: Id
    sites: Annotated[tuple[Id, ...], Meta(max_length=MAX_STATIONS)]
    neighbours: Neighbours


class Zone(Hashed, frozen=True, dict=True):
    id: Id
    enrolled: tuple[Station, ...]
    vacant: tuple[Place, ...]
    # A car here also follows these. Were it to choose by its own position, the choice would place
    # it more finely than its zone does.
    neighbours: Neighbours

    @classmethod
    def of(cls, zone: str, sites: Iterable[Place | Station], neighbours: Neighbours) -> "Zone":
        ordered = sorted(sites, key=lambda site: site.id)
        enrolled = tuple(site for site in ordered if isinstance(site, Station))
        return cls(zone, enrolled, tuple(s for s in ordered if isinstance(s, Place)), neighbours)

    @cached_property
    def sites(self) -> dict[str, Place | Station]:
        every: tuple[Place | Station, ...] = (*self.enrolled, *self.vacant)
        return {site.id: site for site in every}

    @cached_property
    def stations(self) -> tuple[str, ...]:
        return tuple(station.id for station in self.enrolled)

    @cached_property
    def digest(self) -> bytes:
        return digest_of(self)


class Atlas(Record, frozen=True, dict=True):
    """Every zone, in the order in which they were made. A zone can be emptied, never deleted."""

    zones: tuple[Zone, ...] = ()

    def with_zones(self, changed: Iterable[Zone]) -> "Atlas":
        by_id = {zone.id: zone for zone in changed}
        return Atlas(tuple((self.zone | by_id).values())) if by_id else self

    @cached_property
    def zone(self) -> dict[str, Zone]:
        return {zone.id: zone for zone in self.zones}

    @cached_property
    def zone_of(self) -> dict[str, str]:
        return {site: zone.id for zone in self.zones for site in zone.sites}

    @cached_property
    def station(self) -> dict[str, Station]:
        return {station.id: station for zone in self.zones for station in zone.enrolled}

    @cached_property
    def _points(self) -> tuple[list[Station], NDArray[np.float64]]:
        stations = list(self.station.values())
        return stations, np.array([on_sphere(each) for each in stations])

    def nearest(self, place: Located) -> Station:
        """There has to be one."""
        stations, points = self._points
        return stations[(points @ on_sphere(place)).argmax()]

    @cached_property
    def cover(self) -> dict[str, tuple[str, ...]]:
        """The zones that a car asks together, by each of them, so that no query names a station.

        A zone has enough sites, but few of their agents may have enrolled. Such zones are pooled.
        """
        is_enough = {zone.id: len(zone.enrolled) >= MIN_STATIONS for zone in self.zones}
        groups = [[zone] for zone in self.zones if is_enough[zone.id]]
        pooled: list[Zone] = []
        for zone in (zone for zone in self.zones if zone.enrolled and not is_enough[zone.id]):
            pooled.append(zone)
            if sum(len(each.enrolled) for each in pooled) >= MIN_STATIONS:
                groups.append(pooled)
                pooled = []
        groups[-1:] = [[*chain(*groups[-1:]), *pooled]]
        return {zone.id: tuple(each.id for each in group) for group in groups for zone in group}

    @cached_property
    def digest(self) -> bytes:
        return digest_of([zone.digest for zone in self.zones])
