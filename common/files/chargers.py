"""Charge points, gathered into sites and banks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import mean
from typing import Any

import h3

from common.errors import InputError
from common.files.catalogues.entries import ChargePoint
from common.files.catalogues.listings import folded
from common.files.table import quoted
from common.geo import distance_km
from common.site import MAX_BANKS, Bank, Product, Site

SITE_SPAN_M = 500
MAX_POINTS_PER_SITE = 500
MAX_PORTS_PER_BANK = 500
# Edges are about 1 km or more, so whatever is in reach lies in the same cell or the next.
_CELL_RESOLUTION = 7


def _ports(points: Iterable[ChargePoint]) -> Counter[tuple[Product, ...]]:
    ports: Counter[tuple[Product, ...]] = Counter()
    for point in points:
        for bank in point.banks:
            ports[bank.products] += bank.ports
    return ports


def _is_within_limits(ports: Counter[tuple[Product, ...]]) -> bool:
    return len(ports) <= MAX_BANKS and max(ports.values()) <= MAX_PORTS_PER_BANK


def fits_a_site(point: ChargePoint) -> bool:
    return _is_within_limits(_ports([point]))


@dataclass
class _Group:
    points: list[ChargePoint] = field(default_factory=list)
    ports: Counter[tuple[Product, ...]] = field(default_factory=Counter)
    by_position: dict[tuple[float, float], ChargePoint] = field(default_factory=dict)

    @property
    def is_full(self) -> bool:
        return len(self.points) == MAX_POINTS_PER_SITE

    def takes(self, point: ChargePoint) -> bool:
        if not point.strict and (
            self.is_full or not _is_within_limits(self.ports + _ports([point]))
        ):
            return False
        others = self.by_position.values()
        return all(1000 * distance_km(point, other) <= SITE_SPAN_M for other in others)

    def add(self, point: ChargePoint) -> None:
        if self.is_full:
            raise InputError(
                f"{point.place}: site {quoted(point.site)} has more than the limit of "
                f"{MAX_POINTS_PER_SITE} charge points"
            )
        self.points.append(point)
        self.ports.update(_ports([point]))
        self.by_position[point.latitude, point.longitude] = point


def gather(points: Iterable[ChargePoint]) -> Iterator[tuple[Site, list[tuple[ChargePoint, int]]]]:
    """Each site, and its points with the index of their fastest bank. Row order has no effect."""
    namesakes: defaultdict[tuple[str, str, str], list[ChargePoint]] = defaultdict(list)
    for point in sorted(
        points, key=lambda point: (point.latitude, point.longitude, *_order(point))
    ):
        name, terms = folded(point.site), ""
        if not point.strict:
            # A name may be joined from several cells, each with its own stray full stop.
            name, terms = name.replace(".", ""), repr(point.terms)
        namesakes[name, point.access, terms].append(point)
    for _, south_to_north in sorted(namesakes.items()):
        for neighbours in _split_by_distance(south_to_north):
            yield _build_site(sorted(neighbours, key=_order))


def _order(point: ChargePoint) -> tuple[str, str]:
    return point.id, "" if point.id else repr((point.site, point.banks))


def _split_by_distance(south_to_north: list[ChargePoint]) -> list[list[ChargePoint]]:
    if len(south_to_north) == 1:
        return [south_to_north]
    groups: list[_Group] = []
    begun_in: defaultdict[str, list[int]] = defaultdict(list)
    for point in south_to_north:
        cell = h3.latlng_to_cell(point.latitude, point.longitude, _CELL_RESOLUTION)
        # The newest are enough, and keep the time linear when a file crowds one spot.
        near = sorted(index for each in h3.grid_disk(cell, 1) for index in begun_in[each][-50:])
        group = next((groups[index] for index in near if groups[index].takes(point)), None)
        if group is None:
            begun_in[cell].append(len(groups))
            groups.append(group := _Group())
        group.add(point)
    return [group.points for group in groups]


def _build_site(points: list[ChargePoint]) -> tuple[Site, list[tuple[ChargePoint, int]]]:
    first, ports = points[0], _ports(points)
    try:
        site = Site(
            name=first.site,
            latitude=_mean([point.latitude for point in points]),
            longitude=_mean([point.longitude for point in points]),
            banks=tuple(Bank(count, products) for products, count in ports.items()),
            access=first.access,
            **_site_terms(points),
        )
        site.validate()
    except ValueError as error:
        raise InputError(f"{first.place}: site {quoted(first.site)}: {error}") from None
    return site, [(point, list(ports).index(_fastest(point).products)) for point in points]


def _mean(values: list[float]) -> float:
    """The exact mean is slow, and most sites of a national file are one row."""
    return mean(values) if len(values) > 1 else values[0]


def _fastest(point: ChargePoint) -> Bank:
    return max(point.banks, key=lambda bank: max(each.power_kw or 0 for each in bank.products))


def _site_terms(points: list[ChargePoint]) -> dict[str, Any]:
    terms: dict[str, Any] = {}
    for point in points:
        for term, value in point.terms._asdict().items():
            if value is not None and terms.setdefault(term, value) != value:
                raise InputError(
                    f"{point.place}: {term} is {value!r} here and {terms[term]!r} elsewhere at "
                    f"{quoted(point.site)}; make them agree, or name the sites apart"
                )
    return terms
