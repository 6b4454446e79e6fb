"""A table with a forecourt in each row, and a column of prices for each grade."""

from datetime import datetime, time
from typing import get_args

from common.files.catalogues.entries import WholeSite, checked, locate
from common.files.catalogues.hours_text import MIDNIGHT, Span, hours_of, weekly
from common.files.catalogues.listings import Listing, SkippedError
from common.files.dates import parse_clock
from common.site import DAYS, Bank, Day, Fuel, Opening, Product, Site

IMPLAUSIBLE_PRICE = "implausible price"

_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", ""), False),
}


def read_forecourt(listing: Listing) -> WholeSite:
    name, site, latitude, longitude = locate(listing)
    zone = listing.timezone()
    hours, products = _hours(listing, zone), _products(listing)
    pumps = listing.number("pumps")
    if pumps is None:
        listing.note("pumps assumed")
    elif not pumps.is_integer():
        raise listing.fault("pumps", "is not a whole number")
    banks = (Bank(listing.layout.assumed.pumps if pumps is None else int(pumps), products),)
    try:
        whole = Site(site, latitude, longitude, banks, listing.access(), hours, zone or "UTC")
    except ValueError:
        raise listing.fault("timezone", "is not an IANA name such as Europe/London") from None
    return WholeSite(name, listing.place, checked(listing, whole))


def _products(listing: Listing) -> tuple[Product, ...]:
    bounds, products = listing.layout.credible_price, []
    for fuel in get_args(Fuel):
        if (price := listing.price(fuel)) is None:
            continue
        if bounds[0] <= price <= bounds[1] if bounds else price > 0:
            products.append(Product(fuel, price))
        else:
            listing.notes.append(IMPLAUSIBLE_PRICE)
    if not products:
        raise SkippedError("no price")
    return tuple(products)


def _hours(listing: Listing, zone: str | None) -> tuple[Opening, ...]:
    spans: dict[Day, list[Span]] = {}
    for day in DAYS:
        opens, closes = _time(listing, f"{day}_opens"), _time(listing, f"{day}_closes")
        if _flag(listing, f"{day}_all_day"):
            spans[day] = [(MIDNIGHT, MIDNIGHT)]
        elif opens is not None and closes is not None:
            # 00:00 to 00:00 without the 24-hour flag is how Fuel Finder writes a closed Sunday.
            spans[day] = [] if opens == closes == MIDNIGHT else [(opens, closes)]
    if not spans:
        return hours_of(listing, zone)
    if (hours := weekly(spans)) is None:
        raise SkippedError("never open")
    return hours


def _flag(listing: Listing, role: str) -> bool:
    if (flag := _FLAGS.get(listing.text(role).lower())) is None:
        raise listing.fault(role, "is neither true nor false")
    return flag


def _time(listing: Listing, role: str) -> time | None:
    if not (text := listing.text(role)):
        return None
    try:
        since_midnight = parse_clock(text).since_midnight
    except ValueError:
        raise listing.fault(role, "is not a time of day; write it as 23:59") from None
    # 24:00 must stay apart from 00:00, or a whole day would read as a closed one.
    if since_midnight.days:
        return time(23, 59)
    return (datetime.min + since_midnight).time()
