"""A site in the JSON of Open Charge Map's API, verbose or compact."""

from typing import Annotated

from msgspec import Meta, Struct

from common.files.catalogues.documents import typed
from common.files.catalogues.entries import ChargePoint, charge_point, locate
from common.files.catalogues.listings import SkippedError, Tags
from common.files.catalogues.ports import Ports, credible_kw, plugs_in, share_cabinets

Count = Annotated[int, Meta(ge=0)]
_FAST_LEVEL = 3


def _pascal(name: str) -> str:
    return "".join(
        word.upper() if word in ("id", "kw") else word.title() for word in name.split("_")
    )


class _Object(Struct, rename=_pascal):
    """Each reference is given as an id, as an object with that id, or as both."""


class _Reference(_Object):
    id: int | None = None


class _Address(_Object):
    title: str | None = None
    latitude: float | None = None
    longitude: float | None = None


class _Connection(_Object):
    connection_type_id: int | None = None
    connection_type: _Reference | None = None
    status_type_id: int | None = None
    status_type: _Reference | None = None
    level_id: int | None = None
    power_kw: float | None = None
    quantity: Count | None = None


class _Poi(_Object):
    id: int
    address_info: _Address
    connections: Annotated[list[_Connection], Meta(max_length=500)] | None = None
    number_of_points: Count | None = None
    usage_cost: str | None = None
    usage_type_id: int | None = None
    usage_type: _Reference | None = None
    status_type_id: int | None = None
    status_type: _Reference | None = None


def _either(number: int | None, reference: _Reference | None) -> int | None:
    return reference.id if number is None and reference else number


def read_poi(listing: Tags) -> ChargePoint:
    poi = typed(listing.values, _Poi)
    listing.values = {
        "id": poi.id,
        "site": poi.address_info.title,
        "latitude": poi.address_info.latitude,
        "longitude": poi.address_info.longitude,
        "price_text": poi.usage_cost,
        "usage": _either(poi.usage_type_id, poi.usage_type),
        "status": _either(poi.status_type_id, poi.status_type),
    }
    located, connections = locate(listing), _in_service(listing, poi.connections or [])
    # With one kind of connection, the site's count of points is that connection's.
    usual = poi.number_of_points if len(connections) == 1 else None
    sockets = (_socket(listing, each, usual) for each in connections)
    return charge_point(listing, located, share_cabinets(listing, sockets))


def _in_service(listing: Tags, connections: list[_Connection]) -> list[_Connection]:
    def is_working(each: _Connection) -> bool:
        status = {"status": _either(each.status_type_id, each.status_type)}
        return not Tags(listing.layout, listing.place, status).verdict(listing.layout.skip)

    working = list(filter(is_working, connections))
    if connections and not working:
        raise SkippedError("no connection in service")
    if len(working) < len(connections):
        listing.note("connections out of service left out")
    # Some entries list every type of plug, with a quantity of 0 for those that are not there.
    is_counted = any(each.quantity for each in working)
    return [each for each in working if each.quantity != 0 or not is_counted]


def _socket(listing: Tags, connection: _Connection, usual: int | None) -> Ports | None:
    kind = _either(connection.connection_type_id, connection.connection_type)
    if not (plugs := plugs_in(listing, str(kind))):
        return None
    if not (number := connection.quantity or usual):
        listing.note("one port assumed")
    is_fast = connection.level_id == _FAST_LEVEL
    usual_kw = listing.layout.assumed.rapid_kw if is_fast else None
    power_kw = credible_kw(listing, plugs[0], connection.power_kw, usual_kw)
    return Ports(number or 1, {plugs[0]: power_kw})
