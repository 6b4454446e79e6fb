"""An OCPI Location in a file, which tells what a site has and not what it does this minute."""

from msgspec.structs import replace

from common.errors import InputError
from common.files.catalogues.documents import typed
from common.files.catalogues.entries import WholeSite, locate
from common.files.catalogues.listings import SkippedError, Tags
from common.ocpi.locations import describe
from common.ocpi.objects import Evse, Location
from common.site import Bank, Product, Site

_PASSING = ("UNKNOWN", "BLOCKED")
# No exceptional opening or closing falls here, so the weekly hours stand.
_LONG_AGO = 0.0


def read_location(listing: Tags) -> WholeSite:
    location, assumed = typed(listing.values, Location), listing.layout.assumed
    at = location.coordinates
    listing.values = {**listing.values, "latitude": at.latitude, "longitude": at.longitude}
    name, *_ = locate(listing)
    evses = tuple(map(_at_rest, location.evses or ()))
    bank = Bank(1, (Product("type2", assumed.price_per_kwh, assumed.slow_kw),))
    access = listing.verdict(listing.layout.access) or "public"
    try:
        fallback = Site(name, at.latitude, at.longitude, (bank,), access)
        found = describe(replace(location, evses=evses), {}, _LONG_AGO, fallback)
    except InputError:
        raise SkippedError("bad `time_zone`, or beyond the limits of a site") from None
    if found.withheld:
        raise SkippedError(found.withheld)
    listing.note("price assumed")
    listing.notes += (f"EVSE left out: {reason}" for reason in found.left_out.elements())
    points = (
        (point, found.points[evse.uid.lower()])
        for evse in evses
        if evse.uid.lower() in found.points
        for point in filter(None, (evse.uid, evse.evse_id))
    )
    # A Location's id is unique only within its operator.
    whose = "*".join(map(listing.text, ("country_code", "party_id", "id"))).lstrip("*")
    return WholeSite(whose, listing.place, found.site, tuple(points))


def _at_rest(evse: Evse) -> Evse:
    return replace(evse, status="AVAILABLE") if evse.status in _PASSING else evse
