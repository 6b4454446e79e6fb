"""Zones: groups of 8 to 32 neighbouring stations, the finest location that leaves a car."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated

from msgspec import Meta

from common.digests import digest_of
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


class Zone(Record, frozen=True, dict=True):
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
    def digest(self) -> bytes:
        return digest_of([zone.digest for zone in self.zones])
