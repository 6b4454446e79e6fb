"""The plain station layout: a row for each charge point, gathered here into sites and banks."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from statistics import mean
from typing import Any, get_args

import msgspec

from common.errors import InputError
from common.files.decimals import Numbers
from common.files.table import Layout, Row, Table, quoted
from common.geo import distance_km
from common.site import RAPID_KW, Bank, Latitude, Longitude, Money, Plug, PowerKw, Product, Site

ASSUMED_PRICE_PER_KWH = 0.30
SITE_SPAN_M = 500
MAX_POINTS_PER_SITE = 500
METRES_PER_DEGREE = 111_195

LAYOUT = Layout(
    required={
        "id": ("point", "point_id", "cp_id", "charge_point_id", "charger_id", "station_id"),
        "latitude": ("lat",),
        "longitude": ("lon", "lng", "long"),
        "power_kw": ("kw", "max_power_kw", "power"),
    },
    optional={
        "site": ("site_name", "name", "station_name"),
        "ports": ("port_count", "number_of_ports"),
        "access": ("access_type",),
        "plugs": ("plug", "plug_type", "plug_types", "connector_type", "connector_types"),
        "price_per_kwh": ("price_kwh", "price"),
        "visit_fee": ("session_fee", "connection_fee"),
        "parking_per_hour": (),
        "timezone": ("tz",),
    },
)
_NUMBER_TYPES: dict[str, Any] = {
    "latitude": Latitude,
    "longitude": Longitude,
    "power_kw": PowerKw,
    "ports": int,
    "price_per_kwh": Money,
    "visit_fee": Money,
    "parking_per_hour": Money,
}


@dataclass(frozen=True)
class ChargePoint:
    """One row. The last three terms belong to the whole site, and are None where not stated."""

    id: str
    place: str = field(compare=False)
    site: str
    access: str
    latitude: float
    longitude: float
    ports: int
    products: tuple[Product, ...]
    visit_fee: float | None
    parking_per_hour: float | None
    timezone: str | None


def read_points(table: Table) -> Iterator[ChargePoint]:
    numbers = Numbers(table, list(_NUMBER_TYPES))
    for row in table.rows:
        if not (point := table.identifier(row, "id")):
            raise table.error(row, "id", "is empty; every charge point needs an id")
        values = _read_numbers(table, numbers, row)
        power_kw, price = values["power_kw"], values.get("price_per_kwh", ASSUMED_PRICE_PER_KWH)
        yield ChargePoint(
            id=point,
            place=table.place(row),
            site=table.text(row, "site") or point,
            access=_folded(table.text(row, "access")) or "public",
            latitude=values["latitude"],
            longitude=values["longitude"],
            ports=int(values.get("ports", 1)),
            products=tuple(Product(plug, price, power_kw) for plug in _plugs(table, row, power_kw)),
            visit_fee=values.get("visit_fee"),
            parking_per_hour=values.get("parking_per_hour"),
            timezone=table.text(row, "timezone") or None,
        )


def _folded(name: str) -> str:
    """A name typed twice is seldom typed alike, and `public.` would shut the public out."""
    return unicodedata.normalize("NFKC", name).lower().rstrip(".")


def _read_numbers(table: Table, numbers: Numbers, row: Row) -> dict[str, float]:
    values = {}
    for column, constrained in _NUMBER_TYPES.items():
        value = numbers.read(row, column)
        if value is None:
            if column in LAYOUT.required:
                raise table.error(row, column, "has no value; every charge point needs one")
            continue
        if column == "ports" and (value < 1 or not value.is_integer()):
            raise table.error(row, column, "is not a whole number of 1 or more")
        try:
            values[column] = msgspec.convert(value, constrained, strict=False)
        except msgspec.ValidationError as error:
            raise table.error(row, column, f"is out of range ({error})") from None
    return values


def _plugs(table: Table, row: Row, power_kw: float) -> list[Plug]:
    joined = re.sub(r"[ _-](?=\d)|(?<=gb)/", "", table.text(row, "plugs").lower())
    names = set(re.findall(r"\w+", joined))
    if not names:
        return ["ccs2", "chademo"] if power_kw >= RAPID_KW else ["type2"]
    if not names <= set(get_args(Plug)):
        raise table.error(row, "plugs", f"is not a list of {', '.join(get_args(Plug))}")
    return [plug for plug in get_args(Plug) if plug in names]


def gather(points: Iterable[ChargePoint]) -> Iterator[tuple[Site, dict[str, int]]]:
    """Each site, with the index of each of its points' bank. Row order has no effect."""
    namesakes: defaultdict[tuple[str, str], list[ChargePoint]] = defaultdict(list)
    for point in sorted(points, key=lambda point: (point.latitude, point.longitude, point.id)):
        namesakes[_folded(point.site), point.access].append(point)
    for _, south_to_north in sorted(namesakes.items()):
        for neighbours in _split_by_distance(south_to_north):
            yield _build_site(sorted(neighbours, key=lambda point: point.id))


def _split_by_distance(south_to_north: list[ChargePoint]) -> list[list[ChargePoint]]:
    groups: list[list[ChargePoint]] = []
    first_in_reach = 0
    for point in south_to_north:
        reach = point.latitude - SITE_SPAN_M / METRES_PER_DEGREE
        while first_in_reach < len(groups) and groups[first_in_reach][0].latitude < reach:
            first_in_reach += 1
        for group in groups[first_in_reach:]:
            if all(1000 * distance_km(point, other) <= SITE_SPAN_M for other in group):
                if len(group) == MAX_POINTS_PER_SITE:
                    raise InputError(
                        f"{point.place}: site {quoted(point.site)} has more than the limit of "
                        f"{MAX_POINTS_PER_SITE} charge points"
                    )
                group.append(point)
                break
        else:
            groups.append([point])
    return groups


def _build_site(points: list[ChargePoint]) -> tuple[Site, dict[str, int]]:
    first = points[0]
    ports: Counter[tuple[Product, ...]] = Counter()
    for point in points:
        ports[point.products] += point.ports
    try:
        site = Site(
            name=first.site,
            latitude=mean(point.latitude for point in points),
            longitude=mean(point.longitude for point in points),
            banks=tuple(Bank(count, products) for products, count in ports.items()),
            access=first.access,
            **_site_terms(points),
        )
        site.validate()
    except ValueError as error:
        raise InputError(f"{first.place}: site {quoted(first.site)}: {error}") from None
    return site, {point.id: list(ports).index(point.products) for point in points}


def _site_terms(points: list[ChargePoint]) -> dict[str, Any]:
    terms: dict[str, Any] = {}
    for term in ("visit_fee", "parking_per_hour", "timezone"):
        for point in points:
            value = getattr(point, term)
            if value is not None and terms.setdefault(term, value) != value:
                raise InputError(
                    f"{point.place}: {term} is {value!r} here and {terms[term]!r} elsewhere at "
                    f"{quoted(point.site)}; make them agree, or name the sites apart"
                )
    return terms
