"""A Location and its Tariffs as a Site, at one moment."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, time
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from common.errors import InputError
from common.ocpi.objects import (
    END_OF_DAY,
    Connector,
    Evse,
    ExceptionalPeriod,
    Hours,
    Location,
    Tariff,
    seconds,
)
from common.ocpi.tariffs import TYPICAL_CHARGE_KWH, Supply, Terms, tariff_in_force, terms_of
from common.site import DAYS, MAX_BANKS, Bank, Day, Opening, Plug, Product, Site

PLUGS: dict[str, Plug] = {
    "IEC_62196_T1": "type1",
    "IEC_62196_T2": "type2",
    "IEC_62196_T1_COMBO": "ccs1",
    "IEC_62196_T2_COMBO": "ccs2",
    "CHADEMO": "chademo",
    "TESLA_S": "nacs",
    "GBT_AC": "gbt",
    "GBT_DC": "gbt",
}
IN_SERVICE = ("AVAILABLE", "CHARGING", "RESERVED")
POWER_RANGE_KW = (0.5, 5000)
# The voltage is meant from line to neutral, which is never as high as this.
LINE_TO_LINE_V = 350
_PHASES = {"AC_2_PHASE": 2, "AC_3_PHASE": 3}


@dataclass(frozen=True)
class Description:
    """EVSEs go by their uid in lower case."""

    site: Site
    # Each offered EVSE's bank.
    points: Mapping[str, int]
    occupied: frozenset[str]
    # For those that are available, when the operator last said so.
    freed_at: Mapping[str, float]
    # Why the site as a whole is not to be offered, if it is not.
    withheld: str | None
    # EVSEs by reason.
    left_out: Counter[str]
    # Connectors with no tariff in force, which have the fallback's prices.
    unpriced: int


class _Outlet(NamedTuple):
    plug: Plug
    supply: Supply
    terms: Terms | None


def supply_of(connector: Connector) -> Supply | None:
    phases, volts = _PHASES.get(connector.power_type or "", 1), connector.max_voltage or 0
    if phases > 1 and volts > LINE_TO_LINE_V:
        volts /= math.sqrt(3)
    current_a = phases * (connector.max_amperage or 0)
    power_kw = round((connector.max_electric_power or volts * current_a) / 1000, 1)
    is_credible = POWER_RANGE_KW[0] <= power_kw <= POWER_RANGE_KW[1]
    return Supply(power_kw, current_a) if is_credible else None


def tariff_ids(location: Location) -> set[str]:
    connectors = (each for evse in location.evses or () for each in evse.connectors or ())
    return {name.lower() for each in connectors for name in each.tariff_ids or ()}


def plug_at(location: Location, evse_uid: str, connector_id: str | None) -> Plug | None:
    evses = (evse for evse in location.evses or () if evse.uid.lower() == evse_uid.lower())
    for connector in (each for evse in evses for each in evse.connectors or ()):
        if connector.id.lower() == (connector_id or "").lower() and supply_of(connector):
            return PLUGS.get(connector.standard)
    return None


def openings(hours: Hours | None, at: float) -> tuple[Opening, ...] | None:
    """None while it is closed for a reason that a week's hours cannot express."""

    def is_within(periods: Iterable[ExceptionalPeriod] | None) -> bool:
        return any(seconds(p.period_begin) <= at < seconds(p.period_end) for p in periods or ())

    if hours is not None and is_within(hours.exceptional_closings):
        return None
    if hours is None or hours.twentyfourseven or is_within(hours.exceptional_openings):
        return ()
    days: defaultdict[tuple[time, time], set[Day]] = defaultdict(set)
    for each in hours.regular_hours or ():
        opens, closes = (
            time() if text in END_OF_DAY else time.fromisoformat(text)
            for text in (each.period_begin, each.period_end)
        )
        days[opens, closes].add(DAYS[each.weekday - 1])
    weekly = (Opening(tuple(sorted(on, key=DAYS.index)), *span) for span, on in days.items())
    return tuple(weekly) or None


def _is_for_customers(evse: Evse) -> bool:
    return "CUSTOMERS" in (evse.parking_restrictions or ())


def _in_service(location: Location, left_out: Counter[str]) -> list[Evse]:
    evses = []
    for evse in {each.uid.lower(): each for each in location.evses or ()}.values():
        if evse.status not in IN_SERVICE:
            left_out["out of service"] += 1
        elif {"DISABLED", "MOTORCYCLES"} & set(evse.parking_restrictions or ()):
            left_out["restricted"] += 1
        elif not any(each.standard in PLUGS and supply_of(each) for each in evse.connectors or ()):
            left_out["no known plug and power"] += 1
        else:
            evses.append(evse)
    # A site has one rule of access, so bays for customers count only where all are.
    public = [evse for evse in evses if not _is_for_customers(evse)] or evses
    left_out["restricted"] += len(evses) - len(public)
    return public


def _outlets(
    evses: Iterable[Evse], tariffs: Mapping[str, Tariff], local: datetime
) -> dict[str, list[_Outlet]]:
    """Each EVSE's fastest connector of each plug."""

    @cache
    def terms(names: tuple[str, ...], supply: Supply) -> Terms | None:
        known = (tariffs[name] for name in map(str.lower, names) if name in tariffs)
        tariff = tariff_in_force(known, local.timestamp())
        return None if tariff is None else terms_of(tariff, supply, local)

    outlets = {}
    for evse in evses:
        best: dict[Plug, _Outlet] = {}
        for each in evse.connectors or ():
            plug, supply = PLUGS.get(each.standard), supply_of(each)
            if plug and supply and (plug not in best or supply > best[plug].supply):
                best[plug] = _Outlet(plug, supply, terms(each.tariff_ids or (), supply))
        outlets[evse.uid.lower()] = [best[plug] for plug in sorted(best)]
    return outlets


def _with_banks(
    site: Site, outlets: Mapping[str, list[_Outlet]], left_out: Counter[str]
) -> tuple[Site, dict[str, int]]:
    """A site has one fee and one hourly price. What a connector costs beyond them goes per kWh."""
    sold = [product for bank in site.banks for product in bank.products]

    def terms(outlet: _Outlet) -> Terms:
        alike = next((each for each in sold if each.name == outlet.plug), sold[0])
        return outlet.terms or Terms(alike.price, site.visit_fee, site.service_per_hour)

    def product(outlet: _Outlet) -> Product:
        beyond = terms(outlet).typical_cost(outlet.supply) - shared.typical_cost(outlet.supply)
        return Product(outlet.plug, round(beyond / TYPICAL_CHARGE_KWH, 4), outlet.supply.power_kw)

    every = [terms(outlet) for each in outlets.values() for outlet in each]
    shared = Terms(0.0, min(t.per_visit for t in every), min(t.per_hour for t in every))
    alike: defaultdict[tuple[Product, ...], list[str]] = defaultdict(list)
    for uid in sorted(outlets):
        alike[tuple(map(product, outlets[uid]))].append(uid)
    largest = sorted(alike, key=lambda products: -len(alike[products]))[:MAX_BANKS]
    kept = [products for products in alike if products in largest]
    points = {uid: bank for bank, products in enumerate(kept) for uid in alike[products]}
    left_out["too many kinds"] += len(outlets) - len(points)
    banks = tuple(Bank(len(alike[products]), products) for products in kept)
    fee, per_hour = round(shared.per_visit, 4), round(shared.per_hour, 4)
    return replace(site, banks=banks, visit_fee=fee, service_per_hour=per_hour), points


def _name_of(location: Location) -> str:
    text = location.name or location.address or location.id
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:200]


def describe(
    location: Location, tariffs: Mapping[str, Tariff], at: float, fallback: Site
) -> Description:
    """`tariffs` go by their id in lower case. `fallback` gives what OCPI leaves unsaid."""
    left_out: Counter[str] = Counter()
    evses, hours = _in_service(location, left_out), openings(location.opening_times, at)
    is_public = fallback.access.casefold() == "public"
    is_for_customers = is_public and any(map(_is_for_customers, evses))
    try:
        site = replace(
            fallback,
            name=_name_of(location) or fallback.name,
            latitude=location.coordinates.latitude,
            longitude=location.coordinates.longitude,
            access="customers" if is_for_customers else fallback.access,
            hours=hours or (),
            timezone=location.time_zone,
        )
        site.validate()
        outlets = _outlets(evses, tariffs, site.local_time(at))
        site, points = _with_banks(site, outlets, left_out) if outlets else (site, {})
        site.validate()
    except ValueError as error:
        raise InputError(f"the Location makes no valid site: {error}") from None
    reasons = {
        # Whoever names a group in `access` has chosen to show the site to the federation.
        "not to be published": not location.publish and is_public,
        "closed": hours is None,
        "no EVSE in service": not points,
    }
    return Description(
        site,
        points,
        occupied=frozenset(evse.uid.lower() for evse in evses if evse.status != "AVAILABLE"),
        freed_at={
            evse.uid.lower(): seconds(evse.last_updated)
            for evse in evses
            if evse.status == "AVAILABLE" and evse.last_updated
        },
        withheld=next((reason for reason, holds in reasons.items() if holds), None),
        left_out=+left_out,
        unpriced=sum(outlet.terms is None for each in outlets.values() for outlet in each),
    )
