"""A GeoJSON feature with OpenStreetMap's tags: a charging station or a fuel station."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct

from common.files.catalogues.documents import typed
from common.files.catalogues.entries import Entry, WholeSite, charge_point, checked, locate
from common.files.catalogues.hours_text import hours_of
from common.files.catalogues.listings import SkippedError, Tags, lone_number
from common.files.catalogues.ports import (
    Ports,
    assumed_plugs,
    credible_kw,
    plugs_in,
    share_cabinets,
)
from common.site import PLUGS, Bank, Plug, Product, Site

UNTAGGED = "no `amenity` tag (add it, or put `fuel` or `charging` in the file's name)"

_RINGS = {"Point": 0, "MultiPoint": 1, "LineString": 1, "Polygon": 2, "MultiPolygon": 3}
_SOCKET = re.compile(r"(?:socket|plug):([^:]+)")
_POWER = re.compile(r"([\d.,]+) ?(kw|kva|w)?")


class _Geometry(Struct):
    type: str
    coordinates: Any = None


class _Feature(Struct):
    geometry: _Geometry | None = None
    properties: dict[str, Any] | None = None
    id: str | int | None = None
    name: str | None = None


def amenity_by_name(path: Path, records: list[Any]) -> str:
    """What an extract holds whose features have all lost their `amenity` tag."""
    is_fuel, is_charging = ("fuel" in path.name.lower()), ("charg" in path.name.lower())
    properties = (each.get("properties") for each in records if isinstance(each, dict))
    if is_fuel == is_charging or any(isinstance(p, dict) and _is_tagged(p) for p in properties):
        return ""
    return "fuel" if is_fuel else "charging_station"


def _is_tagged(properties: dict[str, Any]) -> bool:
    """Columns of another schema may say that a site is private, and would go unread."""
    return bool(properties.keys() - {"name", "brand", "operator", "id", "@id", "osm_id"})


def read_feature(listing: Tags, usual_amenity: str) -> Entry:
    feature = typed(listing.values, _Feature)
    tags = feature.properties or {}
    # osmtogeojson can nest the tags.
    tags = tags | tags["tags"] if isinstance(tags.get("tags"), dict) else tags
    longitude, latitude = _centre(feature.geometry)
    listing.values = tags | {
        "id": feature.id or tags.get("@id"),
        "site": tags.get("name") or feature.name or tags.get("brand") or tags.get("operator"),
        "latitude": latitude,
        "longitude": longitude,
        "hours": tags.get("opening_hours"),
        "price_text": tags.get("charge") or ("free" if tags.get("fee") == "no" else None),
    }
    if usual_amenity:
        listing.note(f"`amenity={usual_amenity}` assumed from the file's name")
    match listing.text("amenity") or usual_amenity:
        case "charging_station":
            return charge_point(listing, locate(listing), _ports(listing))
        case "fuel":
            return _forecourt(listing)
        case "":
            raise SkippedError(UNTAGGED)
    raise SkippedError("another amenity")


def _centre(geometry: _Geometry | None) -> tuple[float, float]:
    """The middle of the bounds of the first outline."""
    if geometry is None or geometry.type not in _RINGS:
        raise SkippedError("no position")
    try:
        ring = geometry.coordinates if _RINGS[geometry.type] else [geometry.coordinates]
        for _ in range(_RINGS[geometry.type] - 1):
            ring = ring[0]
        x, y = ([float(each) for each in axis] for axis in zip(*(p[:2] for p in ring), strict=True))
    except (TypeError, LookupError, ValueError, OverflowError):
        raise SkippedError("no position") from None
    return (min(x) + max(x)) / 2, (min(y) + max(y)) / 2


def _count(listing: Tags, *keys: str) -> int | None:
    numbers = (listing.number(key) for key in keys)
    return next((int(each) for each in numbers if each and each >= 1 and each.is_integer()), None)


def _power_kw(listing: Tags, plug: Plug, *keys: str) -> float:
    """The least of a list, since nothing says how many sockets reach the others."""
    text = next(filter(None, map(listing.text, keys)), "").lower()
    found = filter(None, (_POWER.fullmatch(part.strip()) for part in text.split(";")))
    powers = ((lone_number(each[1]) or 0) / (1000 if each[2] == "w" else 1) for each in found)
    return credible_kw(listing, plug, min(powers, default=None), None)


def _ports(listing: Tags) -> list[Ports]:
    capacity = _count(listing, "capacity:motorcar", "capacity:car", "capacity:cars", "capacity")
    keys = [
        key
        for key in sorted(listing.values)
        if _SOCKET.fullmatch(key) and listing.text(key) not in ("", "no", "0")
    ]
    if not keys:
        if not capacity:
            listing.note("one port assumed")
        output = lone_number(listing.text("charging_station:output"))
        plugs = assumed_plugs(listing, output)
        power_kw = {plug: _power_kw(listing, plug, "charging_station:output") for plug in plugs}
        return [Ports(capacity or 1, power_kw)]
    usual = capacity if len(keys) == 1 else None
    ports = share_cabinets(listing, (_socket(listing, key, usual) for key in keys))
    if capacity is None or sum(each.number for each in ports) <= capacity:
        return ports
    listing.note("more sockets than `capacity`: assumed to share its ports")
    slowest_first = sorted((kw, plug) for each in ports for plug, kw in each.power_kw.items())
    fastest = {plug: kw for kw, plug in slowest_first}
    return [Ports(capacity, {plug: fastest[plug] for plug in PLUGS if plug in fastest})]


def _socket(listing: Tags, key: str, usual: int | None) -> Ports | None:
    if not (plugs := plugs_in(listing, key)):
        return None
    if not (number := _count(listing, key) or usual):
        listing.note("one port assumed")
    power_kw = _power_kw(listing, plugs[0], f"{key}:output", f"{key}:power")
    return Ports(number or 1, {plugs[0]: power_kw})


def _forecourt(listing: Tags) -> WholeSite:
    name, site, latitude, longitude = locate(listing)
    layout = listing.layout
    said = {key[5:]: listing.text(key) for key in listing.values if key.startswith("fuel:")}
    if "yes" in said.values():
        sold = [fuel for fuel, keys in layout.fuels.items() if "yes" in map(said.get, keys)]
    else:
        listing.note("grades assumed")
        sold = [fuel for fuel in ("e10", "b7") if "no" not in map(said.get, layout.fuels[fuel])]
    prices = layout.assumed.price_per_litre
    if not (products := tuple(Product(fuel, prices[fuel]) for fuel in sold if fuel in prices)):
        raise SkippedError("other fuel")
    listing.note("price assumed")
    if not (pumps := _count(listing, "capacity")):
        listing.note("pumps assumed")
    banks, zone = (Bank(pumps or layout.assumed.pumps, products),), listing.timezone()
    hours = hours_of(listing, zone)
    whole = Site(site, latitude, longitude, banks, listing.access(), hours, zone or "UTC")
    return WholeSite(name, listing.place, checked(listing, whole))
