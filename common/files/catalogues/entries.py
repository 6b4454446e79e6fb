"""What a listing yields: a charger to be gathered with its neighbours, or a whole site."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from common.errors import InputError
from common.files.catalogues.hours_text import hours_of
from common.files.catalogues.layouts import FEES
from common.files.catalogues.listings import Listing, SkippedError
from common.files.catalogues.ports import Ports
from common.files.catalogues.price_text import Quote, read_quote
from common.site import Bank, Opening, Product, Site

MAX_MONEY = 1e6
# Dearer than any charge in pounds, euros or dollars, though not in yen or kronor.
DOUBTFUL_PER_KWH = 5


class Terms(NamedTuple):
    """These belong to a whole site, under Site's names, and are None where not stated."""

    visit_fee: float | None
    parking_per_hour: float | None
    service_per_hour: float | None
    timezone: str | None
    hours: tuple[Opening, ...] | None


@dataclass(frozen=True)
class ChargePoint:
    id: str
    place: str = field(compare=False)
    # Whether a clash with its neighbours is refused, or makes a site of its own.
    strict: bool = field(compare=False)
    site: str
    access: str
    latitude: float
    longitude: float
    banks: tuple[Bank, ...]
    terms: Terms


@dataclass(frozen=True)
class WholeSite:
    id: str
    place: str = field(compare=False)
    site: Site
    # Each charge point's id, with its bank.
    points: tuple[tuple[str, int], ...] = ()


Entry = ChargePoint | WholeSite


def locate(listing: Listing) -> tuple[str, str, float, float]:
    """The id, which may be empty, the site's name and the position, unless a rule skips it."""
    if reason := listing.verdict(listing.layout.skip):
        raise SkippedError(reason)
    name = "" if listing.says("id", listing.layout.no_id) else listing.identifier()
    if not name and listing.layout.strict and "id" in listing.layout.required:
        raise listing.fault("id", "is empty; every charge point needs an id")
    latitude, longitude = listing.position()
    return name, listing.name(name or f"{latitude:.5f}, {longitude:.5f}"), latitude, longitude


def checked(listing: Listing, site: Site) -> Site:
    try:
        site.validate()
    except ValueError as error:
        if listing.layout.strict:
            raise InputError(f"{listing.place}: site {site.name!r}: {error}") from None
        raise SkippedError("beyond the limits of a site") from None
    return site


def charge_point(
    listing: Listing, located: tuple[str, str, float, float], ports: Iterable[Ports]
) -> ChargePoint:
    name, site, latitude, longitude = located
    quote, timezone = _quote(listing), listing.timezone()
    price = _money(listing, "price_per_kwh", listing.price("price_per_kwh"))
    if price is None and quote is None:
        listing.note("price assumed")
        price = listing.layout.assumed.price_per_kwh
    elif price is None:
        price = quote.price_per_kwh if quote else 0.0
    if price > DOUBTFUL_PER_KWH and not listing.layout.credible_price:
        listing.note(f"price over {DOUBTFUL_PER_KWH} a kWh: if in pence, set the layout's `units`")
    fee, parking = (_money(listing, role, listing.number(role)) for role in FEES)
    terms = Terms(
        quote.visit_fee or None if quote and fee is None else fee,
        quote.parking_per_hour or None if quote and parking is None else parking,
        quote.service_per_hour or None if quote else None,
        timezone,
        hours_of(listing, timezone) or None,
    )
    banks = tuple(
        Bank(number, tuple(Product(plug, price, kw) for plug, kw in power_kw.items()))
        for number, power_kw in ports
    )
    access, strict = listing.access(), listing.layout.strict
    return ChargePoint(name, listing.place, strict, site, access, latitude, longitude, banks, terms)


def _money(listing: Listing, role: str, value: float | None) -> float | None:
    if value is not None and not 0 <= value <= MAX_MONEY:
        raise listing.fault(role, f"is out of range (0 to {MAX_MONEY:,.0f})")
    bounds = listing.layout.credible_price
    if value and bounds and role == "price_per_kwh" and not bounds[0] <= value <= bounds[1]:
        listing.note("implausible price replaced")
        return None
    return value


def _quote(listing: Listing) -> Quote | None:
    if listing.says("price_text", listing.layout.free):
        return Quote()
    if not (text := listing.text("price_text")):
        return None
    if (quote := read_quote(text)) is None:
        listing.note("price text not understood")
        return None
    if not quote.is_whole:
        listing.note("price text read in part")
    is_credible = _money(listing, "price_per_kwh", quote.price_per_kwh) is not None
    return quote if is_credible else None
