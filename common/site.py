"""What a station is: where it stands, what it sells, to whom and when."""

from datetime import datetime, time
from typing import Annotated, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta, Struct, convert, to_builtins

Kind = Literal["charger", "fuel"]
Plug = Literal["type1", "type2", "ccs1", "ccs2", "chademo", "nacs", "gbt"]
Fuel = Literal["e5", "e10", "b7", "b7_premium", "b10", "hvo", "lpg"]
Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day)
PLUGS: tuple[Plug, ...] = get_args(Plug)
MAX_BANKS = 16
# Below this a charge is alternating current, and slow for other reasons.
RAPID_KW = 43.0

Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
Money = Annotated[float, Meta(ge=0, le=1e6)]
PowerKw = Annotated[float, Meta(ge=0.5, le=5000)]
# Names reach terminals and logs, where a control character would be a command.
Name = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z")]


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """An immutable value that refuses misspelt fields when it is decoded."""


class Product(Record, frozen=True):
    """A plug with its power and price per kWh, or a fuel grade with its price per litre."""

    name: Plug | Fuel
    price: Money
    power_kw: PowerKw | None = None

    def __post_init__(self) -> None:
        if (self.name in PLUGS) != (self.power_kw is not None):
            raise ValueError("a plug needs `power_kw`, and a fuel takes none")

    @property
    def kind(self) -> Kind:
        return "fuel" if self.power_kw is None else "charger"


class Bank(Record, frozen=True):
    """Identical ports or pumps that share a queue. Each serves one car, with any product."""

    ports: Annotated[int, Meta(ge=1, le=500)]
    products: Annotated[tuple[Product, ...], Meta(min_length=1, max_length=8)]


class Opening(Record, frozen=True):
    """Local opening hours. If `closes` is not after `opens`, it falls on the next day."""

    days: Annotated[tuple[Day, ...], Meta(min_length=1, max_length=7)]
    opens: time
    closes: time

    def __post_init__(self) -> None:
        if self.opens.tzinfo or self.closes.tzinfo:
            raise ValueError("opening hours are local times, with no offset")

    def covers(self, local: datetime) -> bool:
        today, yesterday = (DAYS[local.weekday() - back] in self.days for back in (0, 1))
        clock = local.time()
        if self.opens < self.closes:
            return today and self.opens <= clock < self.closes
        return (today and clock >= self.opens) or (yesterday and clock < self.closes)


class Site(Record, frozen=True):
    """A charging site or a forecourt. With no `hours` it never closes."""

    name: Name
    latitude: Latitude
    longitude: Longitude
    banks: Annotated[tuple[Bank, ...], Meta(min_length=1, max_length=MAX_BANKS)]
    access: Name = "public"
    hours: Annotated[tuple[Opening, ...], Meta(max_length=28)] = ()
    timezone: Name = "UTC"
    visit_fee: Money = 0.0
    parking_per_hour: Money = 0.0
    # Unlike parking, it is not due while the car waits.
    service_per_hour: Money = 0.0

    def __post_init__(self) -> None:
        if any(product.kind != self.kind for bank in self.banks for product in bank.products):
            raise ValueError("a site sells either charging or fuel; run one agent for each")
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("`timezone` is not an IANA name such as Europe/London") from None

    @property
    def kind(self) -> Kind:
        return self.banks[0].products[0].kind

    def validate(self) -> None:
        """Apply the fields' bounds, which msgspec checks only on decoding. Raises ValueError."""
        convert(to_builtins(self), Site)

    def local_time(self, at: float) -> datetime:
        return datetime.fromtimestamp(at, ZoneInfo(self.timezone))

    def is_open(self, at: float) -> bool:
        if not self.hours:
            return True
        local = self.local_time(at)
        return any(opening.covers(local) for opening in self.hours)
