"""The UK government's Fuel Finder export. Retailers fill it in, so bad rows are only counted."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, time

from common.errors import InputError
from common.files.dates import parse_clock
from common.files.decimals import Numbers
from common.files.table import Layout, Row, Table
from common.site import DAYS, Bank, Day, Fuel, Opening, Product, Site

ASSUMED_PUMPS = 4
# Some retailers enter pounds, and no fuel costs under 10 pence or over 10 pounds a litre.
LEAST_PENCE = 10
CREDIBLE_POUNDS = (0.5, 5.0)
UK_LATITUDES = (49.8, 61.0)
UK_LONGITUDES = (-8.7, 1.8)
MIDNIGHT = time()

_GRADES: dict[Fuel, str] = {
    "e5": "E5",
    "e10": "E10",
    "b7": "B7S",
    "b7_premium": "B7P",
    "b10": "B10",
    "hvo": "HVO",
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_ID, _NAME = "forecourts.node_id", "forecourts.trading_name"
_LATITUDE, _LONGITUDE = "forecourts.location.latitude", "forecourts.location.longitude"

LAYOUT = Layout(
    required=dict.fromkeys((_ID, _NAME, _LATITUDE, _LONGITUDE), ()),
    optional={
        "temporary_closure": ("forecourts.temporary_closure",),
        "permanent_closure": ("forecourts.permanent_closure",),
        **{fuel: (f"forecourts.fuel_price.{grade}",) for fuel, grade in _GRADES.items()},
        **{
            f"{day}.{part}": (f"forecourts.opening_times.usual_days.{weekday}.{part}",)
            for day, weekday in zip(DAYS, _WEEKDAYS, strict=True)
            for part in ("open_time", "close_time", "is_24_hours")
        },
    },
)
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", ""), False),
}


@dataclass(frozen=True)
class Forecourt:
    id: str
    place: str = field(compare=False)
    site: Site


def read_forecourts(table: Table, skipped: Counter[str]) -> Iterator[Forecourt]:
    numbers = Numbers(table, [_LATITUDE, _LONGITUDE, *_GRADES])
    for row in table.rows:
        latitude, longitude = numbers.read(row, _LATITUDE), numbers.read(row, _LONGITUDE)
        if not (node := table.identifier(row, _ID)):
            skipped["no id"] += 1
        elif _flag(table, row, "temporary_closure") or _flag(table, row, "permanent_closure"):
            skipped["closed"] += 1
        elif latitude is None or longitude is None:
            skipped["no position"] += 1
        elif not (_within(latitude, UK_LATITUDES) and _within(longitude, UK_LONGITUDES)):
            skipped["position outside the UK"] += 1
        elif (hours := _hours(table, row)) is None:
            skipped["never open"] += 1
        elif not (products := _products(numbers, row, skipped)):
            skipped["no price"] += 1
        else:
            name, banks = table.text(row, _NAME) or node, (Bank(ASSUMED_PUMPS, products),)
            site = Site(name, latitude, longitude, banks, hours=hours, timezone="Europe/London")
            try:
                site.validate()
            except ValueError as error:
                raise InputError(f"{table.place(row)}: {error}") from None
            yield Forecourt(node, table.place(row), site)


def _within(value: float, bounds: tuple[float, float]) -> bool:
    return bounds[0] <= value <= bounds[1]


def _flag(table: Table, row: Row, column: str) -> bool:
    flag = _FLAGS.get(table.cell(row, column).lower())
    if flag is None:
        raise table.error(row, column, "is neither true nor false")
    return flag


def _products(numbers: Numbers, row: Row, skipped: Counter[str]) -> tuple[Product, ...]:
    products = []
    for fuel in _GRADES:
        if (price := numbers.read(row, fuel)) is not None:
            pounds = price if price < LEAST_PENCE else round(price / 100, 6)
            if _within(pounds, CREDIBLE_POUNDS):
                products.append(Product(fuel, pounds))
            else:
                skipped["implausible price"] += 1
    return tuple(products)


def _hours(table: Table, row: Row) -> tuple[Opening, ...] | None:
    """No hours for a forecourt that never closes, and None for one that never opens."""
    days: defaultdict[tuple[time, time], list[Day]] = defaultdict(list)
    stated = False
    for day in DAYS:
        opens, closes = (_time(table, row, f"{day}.{part}") for part in ("open_time", "close_time"))
        stated |= opens is not None and closes is not None
        if _flag(table, row, f"{day}.is_24_hours"):
            days[MIDNIGHT, MIDNIGHT].append(day)
        # 00:00 to 00:00 without the 24-hour flag is how the export writes a closed Sunday.
        elif opens is not None and closes is not None and not opens == closes == MIDNIGHT:
            days[opens, MIDNIGHT if closes >= time(23, 59) else closes].append(day)
    if not days:
        return None if stated else ()
    if days.get((MIDNIGHT, MIDNIGHT)) == list(DAYS):
        return ()
    return tuple(Opening(tuple(names), opens, closes) for (opens, closes), names in days.items())


def _time(table: Table, row: Row, column: str) -> time | None:
    if not (text := table.cell(row, column)):
        return None
    try:
        since_midnight = parse_clock(text).since_midnight
    except ValueError:
        raise table.error(row, column, "is not a time of day; write it as 23:59") from None
    # 24:00 must stay apart from 00:00, or a whole day would read as a closed one.
    if since_midnight.days:
        return time(23, 59)
    return (datetime.min + since_midnight).time()
