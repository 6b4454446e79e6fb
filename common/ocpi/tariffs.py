"""A tariff as three numbers, which give its cost for a typical charge that starts now.

Restrictions by the clock are judged at this moment. Those by energy, duration, power or current
are followed through the charge, at the connector's full power.
"""

from collections.abc import Iterable
from datetime import date, datetime
from itertools import pairwise
from typing import NamedTuple, TypeVar

from common.ocpi.objects import END_OF_DAY, Price, Restrictions, Tariff, TariffElement, seconds

TYPICAL_CHARGE_KWH = 20.0
_WEEKDAYS = ("MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY")
# What a driver pays who has a card and states no preference comes first.
_TYPE_ORDER = {"REGULAR": 0, None: 1, "AD_HOC_PAYMENT": 2}

_Bounded = TypeVar("_Bounded", float, date)


class Supply(NamedTuple):
    power_kw: float
    # Summed over the phases.
    current_a: float

    @property
    def typical_hours(self) -> float:
        return TYPICAL_CHARGE_KWH / self.power_kw


class Terms(NamedTuple):
    """With VAT. The price of staying on after a charge is no part of them."""

    per_kwh: float
    per_visit: float
    per_hour: float

    def typical_cost(self, supply: Supply) -> float:
        energy = self.per_kwh * TYPICAL_CHARGE_KWH
        return energy + self.per_visit + self.per_hour * supply.typical_hours


def _within(low: _Bounded | None, value: _Bounded, high: _Bounded | None) -> bool:
    return (low is None or low <= value) and (high is None or value < high)


def tariff_in_force(tariffs: Iterable[Tariff], at: float) -> Tariff | None:
    def is_in_force(tariff: Tariff) -> bool:
        start, end = tariff.start_date_time, tariff.end_date_time
        return _within(seconds(start) if start else None, at, seconds(end) if end else None)

    in_force = filter(is_in_force, tariffs)
    return min(in_force, key=lambda each: _TYPE_ORDER.get(each.type, 3), default=None)


def _holds_now(limits: Restrictions, supply: Supply, local: datetime) -> bool:
    clock, start = f"{local:%H:%M}", limits.start_time or "00:00"
    end = limits.end_time if limits.end_time and limits.end_time not in END_OF_DAY else "24:00"
    return (
        limits.reservation is None
        and (start <= clock < end if start < end else not end <= clock < start)
        and _within(limits.start_date, local.date(), limits.end_date)
        and _WEEKDAYS[local.weekday()] in (limits.day_of_week or _WEEKDAYS)
        and _within(limits.min_power, supply.power_kw, limits.max_power)
        and _within(limits.min_current, supply.current_a, limits.max_current)
    )


def _span_kwh(element: TariffElement, supply: Supply) -> tuple[float, float]:
    """The part of the typical charge in which the element applies."""
    limits, kwh_per_s = element.restrictions or Restrictions(), supply.power_kw / 3600
    ends = [TYPICAL_CHARGE_KWH]
    # Zero is how some operators write that there is no limit.
    ends += filter(None, (limits.max_kwh, (limits.max_duration or 0) * kwh_per_s))
    start = max(limits.min_kwh or 0, (limits.min_duration or 0) * kwh_per_s)
    return min(start, TYPICAL_CHARGE_KWH), min(ends)


def _prices(
    elements: list[TariffElement], dimension: str, supply: Supply
) -> list[tuple[float, float]]:
    """Each share of the charge that has a price, with that of the first element to apply."""
    priced = [
        (*_span_kwh(element, supply), each.price * (1 + (each.vat or 0) / 100))
        for element in elements
        for each in element.price_components
        if each.type == dimension
    ]
    shares = []
    for low, high in pairwise(sorted({kwh for *span, _ in priced for kwh in span})):
        if applying := [price for start, end, price in priced if start <= low < end]:
            shares.append(((high - low) / TYPICAL_CHARGE_KWH, applying[0]))
    return shares


def _gross(price: Price) -> float:
    return price.excl_vat if price.incl_vat is None else price.incl_vat


def terms_of(tariff: Tariff, supply: Supply, local: datetime) -> Terms:
    elements = [
        each
        for each in tariff.elements
        if each.restrictions is None or _holds_now(each.restrictions, supply, local)
    ]
    per_kwh, per_hour = (
        sum(share * price for share, price in _prices(elements, dimension, supply))
        for dimension in ("ENERGY", "TIME")
    )
    fee = next((price for _, price in _prices(elements, "FLAT", supply)), 0.0)
    terms = Terms(per_kwh, fee, per_hour)
    cost = terms.typical_cost(supply)
    if tariff.min_price is not None and cost < _gross(tariff.min_price):
        return terms._replace(per_visit=fee + _gross(tariff.min_price) - cost)
    if tariff.max_price is not None and cost > _gross(tariff.max_price) > 0:
        return Terms(*(each * _gross(tariff.max_price) / cost for each in terms))
    return terms
