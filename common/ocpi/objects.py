"""The fields of OCPI's objects that we use, under the specification's names.

All others are skipped undecoded, so a driver's `cdr_token` never becomes a value here. Enumerations
are plain text, as operators add their own, and a list may be null.
"""

from datetime import UTC, date, datetime
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from common.config import explain
from common.site import Latitude, Longitude, Money

T = TypeVar("T")

# Compared without regard to case. The specification allows 36 characters, and some operators more.
Id = Annotated[str, Meta(min_length=1, max_length=100)]
Quantity = Annotated[float, Meta(ge=0, le=1e9)]
Kwh = Annotated[float, Meta(ge=0, le=10_000)]
TimeOfDay = Annotated[str, Meta(pattern=r"\A(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)\Z")]
END_OF_DAY = ("23:59", "24:00")


def load(document: bytes | msgspec.Raw, kind: type[T]) -> T:
    """Raises InputError, which names the field and never quotes its value."""
    try:
        # Not strict, since coordinates are numbers written as text.
        return msgspec.json.decode(document, type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise explain(f"not a valid {kind.__name__}", error) from None


def seconds(moment: datetime) -> float:
    """A time with no zone is UTC."""
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


class RegularHours(Struct, frozen=True):
    weekday: Annotated[int, Meta(ge=1, le=7)]
    period_begin: TimeOfDay
    period_end: TimeOfDay


class ExceptionalPeriod(Struct, frozen=True):
    period_begin: datetime
    period_end: datetime


class Hours(Struct, frozen=True):
    twentyfourseven: bool = False
    regular_hours: tuple[RegularHours, ...] | None = None
    exceptional_openings: tuple[ExceptionalPeriod, ...] | None = None
    exceptional_closings: tuple[ExceptionalPeriod, ...] | None = None


class EnergyMix(Struct, frozen=True):
    is_green_energy: bool = False
    supplier_name: str | None = None


class Connector(Struct, frozen=True):
    id: Id
    standard: str
    power_type: str | None = None
    max_voltage: Quantity | None = None
    max_amperage: Quantity | None = None
    # In watts.
    max_electric_power: Quantity | None = None
    tariff_ids: tuple[Id, ...] | None = None


class Evse(Struct, frozen=True):
    uid: Id
    status: str
    connectors: Annotated[tuple[Connector, ...], Meta(max_length=50)] | None = None
    evse_id: str | None = None
    parking_restrictions: tuple[str, ...] | None = None
    last_updated: datetime | None = None


class GeoLocation(Struct, frozen=True):
    latitude: Latitude
    longitude: Longitude


class Location(Struct, frozen=True):
    id: Id
    publish: bool
    coordinates: GeoLocation
    time_zone: str
    name: str | None = None
    address: str | None = None
    evses: Annotated[tuple[Evse, ...], Meta(max_length=500)] | None = None
    opening_times: Hours | None = None
    energy_mix: EnergyMix | None = None


class Price(Struct, frozen=True):
    excl_vat: Money
    incl_vat: Money | None = None


class PriceComponent(Struct, frozen=True):
    type: str
    # Before VAT, which is in per cent.
    price: Money
    vat: Annotated[float, Meta(ge=0, le=100)] | None = None


class Restrictions(Struct, frozen=True):
    """Each lower bound is inclusive, and each upper one exclusive. Times and dates are local."""

    start_time: TimeOfDay | None = None
    end_time: TimeOfDay | None = None
    start_date: date | None = None
    end_date: date | None = None
    day_of_week: tuple[str, ...] | None = None
    min_kwh: Quantity | None = None
    max_kwh: Quantity | None = None
    min_current: Quantity | None = None
    max_current: Quantity | None = None
    min_power: Quantity | None = None
    max_power: Quantity | None = None
    min_duration: Quantity | None = None
    max_duration: Quantity | None = None
    reservation: str | None = None


class TariffElement(Struct, frozen=True):
    price_components: Annotated[tuple[PriceComponent, ...], Meta(max_length=16)]
    restrictions: Restrictions | None = None


class Tariff(Struct, frozen=True):
    id: Id
    currency: str
    elements: Annotated[tuple[TariffElement, ...], Meta(min_length=1, max_length=1000)]
    type: str | None = None
    min_price: Price | None = None
    max_price: Price | None = None
    start_date_time: datetime | None = None
    end_date_time: datetime | None = None


class Dimension(Struct, frozen=True):
    type: str
    volume: float


class ChargingPeriod(Struct, frozen=True):
    start_date_time: datetime
    dimensions: tuple[Dimension, ...]


class Session(Struct, frozen=True):
    id: Id
    status: str
    location_id: Id
    evse_uid: Id
    start_date_time: datetime
    last_updated: datetime
    kwh: Kwh
    connector_id: str | None = None
    end_date_time: datetime | None = None
    charging_periods: tuple[ChargingPeriod, ...] | None = None


class CdrLocation(Struct, frozen=True):
    id: Id
    evse_uid: Id
    connector_id: str | None = None


class Cdr(Struct, frozen=True):
    """The bill of a finished session."""

    id: Id
    cdr_location: CdrLocation
    start_date_time: datetime
    end_date_time: datetime
    total_energy: Annotated[float, Meta(ge=-10_000, le=10_000)]
    session_id: Id | None = None
    # An id is unique within its operator.
    country_code: str = ""
    party_id: str = ""
    # A credit takes back the earlier bill that it refers to.
    credit: bool | None = None
    credit_reference_id: Id | None = None
    charging_periods: tuple[ChargingPeriod, ...] | None = None
