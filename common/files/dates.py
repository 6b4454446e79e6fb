"""Dates and times in their common spellings. Whether day or month comes first is never guessed."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import Literal, NamedTuple

from dateutil import parser

from common.files.decimals import MISSING
from common.files.table import Row, Table

DateOrder = Literal["dmy", "mdy"]
# One or two month-long stays can be chargers that never reported an end.
TELLING_NIGHTS = 3

_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)|(?= ?[ap]))(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<off_hour>\d\d?):?(?P<off_minute>\d\d)?)?"
)
_CLOCK_ALONE = re.compile(_CLOCK, re.IGNORECASE)
_DATE_AND_CLOCK = re.compile(rf"(?P<date>.{{6,40}}?)(?:t|,? |,? at )(?P<clock>{_CLOCK})", re.I)
_BASIC_ISO = re.compile(r"\A(\d{8}T\d\d)(\d\d)(\d\d)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_EPOCH = re.compile(r"(?P<seconds>\d{9,10}(?:\.\d+)?)|(?P<milliseconds>\d{13})")


class Clock(NamedTuple):
    since_midnight: timedelta
    zone: timezone


class MomentColumns(NamedTuple):
    """Where a moment is written: all in one column, or with its time of day in a second."""

    date: str
    time: str | None = None


@lru_cache(maxsize=4096)
def parse_clock(text: str) -> Clock:
    """A time of day up to 24:00, in UTC unless it has an offset. Raises ValueError."""
    match = _CLOCK_ALONE.fullmatch(" ".join(text.split()))
    if not match:
        raise ValueError(text)
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    second = float((match["second"] or "0").replace(",", "."))
    if match["half"]:
        if hour > 12:
            raise ValueError(text)
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    since_midnight = timedelta(hours=hour, minutes=minute, seconds=second)
    if minute >= 60 or second >= 61 or since_midnight > timedelta(days=1):
        raise ValueError(text)
    offset = timedelta(hours=int(match["off_hour"] or 0), minutes=int(match["off_minute"] or 0))
    return Clock(since_midnight, timezone(-offset if match["sign"] == "-" else offset))


@lru_cache(maxsize=4096)
def _parse_date(text: str, order: DateOrder) -> date:
    if match := _YEAR_FIRST.fullmatch(text):
        return date(*(int(part) for part in match.groups() if part))
    if match := _YEAR_LAST.fullmatch(text):
        first, second, year = map(int, match.groups())
        day, month = (first, second) if order == "dmy" else (second, first)
        return date(year + 2000 * (len(match[3]) == 2), month, day)
    if _MONTH_NAME.search(text) and len(text) <= 40:
        # dateutil fills in what is missing from `default`; two defaults expose that.
        one, other = (
            parser.parse(text, default=datetime(2000 + 4 * n, n, n), dayfirst=True, ignoretz=True)
            for n in (1, 3)
        )
        if one == other and one.time() == time():
            return date(one.year, one.month, one.day)
    raise ValueError(text)


@lru_cache(maxsize=4096)
def _split(text: str) -> tuple[str, str]:
    """The date and the time of day, which may be empty."""
    text = _BASIC_ISO.sub(r"\1:\2:\3", " ".join(text.split()))
    match = _DATE_AND_CLOCK.fullmatch(text)
    return (match["date"], match["clock"]) if match else (text, "")


class Moments:
    """Reads the dates and times of one table, all in the same order of day and month."""

    def __init__(
        self, table: Table, columns: Sequence[MomentColumns], order: DateOrder | None
    ) -> None:
        self._table = table
        self._order = _settle_order(table, [column.date for column in columns], order)

    def read(self, row: Row, columns: MomentColumns) -> datetime | None:
        """The moment, or None where its date or its time is left empty."""
        table = self._table
        text = table.cell(row, columns.date)
        if text.lower() in MISSING:
            return None
        if not columns.time and (epoch := _EPOCH.fullmatch(text)):
            return datetime.fromtimestamp(float(text) / (1 if epoch["seconds"] else 1000), UTC)
        date_text, clock_text = _split(text)
        try:
            day = _parse_date(date_text, self._order)
        except (ValueError, OverflowError):
            example = "2024-12-31" if columns.time else "2024-12-31 23:59 or 2024-12-31T23:59+01:00"
            raise table.error(row, columns.date, f"is not a date; write it as {example}") from None
        if columns.time:
            clock_text = table.cell(row, columns.time)
            if clock_text.lower() in MISSING:
                return None
        try:
            since_midnight, zone = parse_clock(clock_text)
            return datetime(day.year, day.month, day.day, tzinfo=zone) + since_midnight
        except (ValueError, OverflowError):
            cause = "gives no valid time of day; write one as 23:59"
            raise table.error(row, columns.time or columns.date, cause) from None


def _order_of_nights(table: Table, columns: Sequence[str]) -> DateOrder | None:
    """Stays over midnight show which number is the day: the other way, each would last a month."""
    steps: Counter[tuple[int, int]] = Counter()
    for row in table.rows:
        start, end = (_YEAR_LAST.fullmatch(_split(table.cell(row, each))[0]) for each in columns)
        if start and end:
            steps[int(end[1]) - int(start[1]), int(end[2]) - int(start[2])] += 1
    day_first, month_first = steps[1, 0], steps[0, 1]
    if min(day_first, month_first) or max(day_first, month_first) < TELLING_NIGHTS:
        return None
    return "dmy" if day_first else "mdy"


def _settle_order(table: Table, columns: Sequence[str], given: DateOrder | None) -> DateOrder:
    order, reason = given, f"--date-order is {given}"
    ambiguous: tuple[Row, str] | None = None
    for row in table.rows:
        for column in columns:
            match = _YEAR_LAST.fullmatch(_split(table.cell(row, column))[0])
            if not match or (first := int(match[1])) == (second := int(match[2])):
                continue
            if max(first, second) <= 12:
                ambiguous = ambiguous or (row, column)
            elif min(first, second) <= 12:
                shown: DateOrder = "dmy" if first > 12 else "mdy"
                if order is None:
                    order, reason = shown, f"line {row.line} is {shown}; use one order throughout"
                elif order != shown:
                    raise table.error(row, column, f"can only be {shown}, but {reason}")
    if order is None and ambiguous and not (order := _order_of_nights(table, columns)):
        cause = "could have the day or the month first; say which with --date-order dmy|mdy"
        raise table.error(*ambiguous, cause)
    return order or "dmy"
