"""Dates and times in their common spellings."""

import re
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache
from typing import Literal, NamedTuple

from dateutil import parser

DateOrder = Literal["dmy", "mdy"]

_CLOCK = (
    r"(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d)|(?= ?[ap]))(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<off_hour>\d\d?):?(?P<off_minute>\d\d)?)?"
)
_CLOCK_ALONE = re.compile(_CLOCK, re.IGNORECASE)
_DATE_AND_CLOCK = re.compile(rf"(?P<date>.{{6,40}}?)(?:t|,? |,? at )(?P<clock>{_CLOCK})", re.I)
_BASIC_ISO = re.compile(r"\A(\d{8}T\d\d)(\d\d)(\d\d)")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)")
_MONTH_NAME = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)


class Clock(NamedTuple):
    since_midnight: timedelta
    zone: timezone | None


@lru_cache(maxsize=4096)
def parse_clock(text: str) -> Clock:
    """A time of day up to 24:00, with its offset if it has one. Raises ValueError."""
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
    if not (match["utc"] or match["sign"]):
        return Clock(since_midnight, None)
    offset = timedelta(hours=int(match["off_hour"] or 0), minutes=int(match["off_minute"] or 0))
    return Clock(since_midnight, timezone(-offset if match["sign"] == "-" else offset))


def leading_numbers(text: str) -> tuple[int, int] | None:
    """The day and the month, in either order, of a date that ends in its year."""
    match = _YEAR_LAST.fullmatch(text)
    return (int(match[1]), int(match[2])) if match else None


def parse_date(text: str, order: DateOrder) -> date:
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


def split_moment(text: str) -> tuple[str, str]:
    """The date and the time of day, which may be empty."""
    text = _BASIC_ISO.sub(r"\1:\2:\3", " ".join(text.split()))
    match = _DATE_AND_CLOCK.fullmatch(text)
    return (match["date"], match["clock"]) if match else (text, "")
