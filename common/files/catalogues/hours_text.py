"""Weekly hours written as text: `Mo-Fr 08:00-18:00; Su off` or `Mon: 6:00am-11:59pm`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import time
from functools import lru_cache

from common.files.catalogues.listings import Listing, folded
from common.site import DAYS, Day, Opening

MAX_LENGTH = 1000
MAX_OPENINGS = 28
MIDNIGHT = time()

Span = tuple[time, time]

_DAY_NAMES = {
    name: index
    for index, names in enumerate(
        (
            ("mo", "mon", "monday", "montag"),
            ("tu", "tue", "tuesday", "dienstag"),
            ("we", "wed", "wednesday", "mittwoch"),
            ("th", "thu", "thursday", "donnerstag"),
            ("fr", "fri", "friday", "freitag"),
            ("sa", "sat", "saturday", "samstag"),
            ("su", "sun", "sunday", "sonntag"),
        )
    )
    for name in names
}
_ALWAYS = re.compile(r"(?:24/7|24 ?hrs?|24 hours)\Z|24 hours daily(?:\Z|[;.])")
_LABEL = re.compile(r"\Apublic[ -]*")
_BETWEEN_RULES = re.compile(r";|(?<=[\dm]) (?=[a-z]{3}: )")
_RULE = re.compile(r"(?:(?P<days>[a-z][a-z, -]*?):? )?(?P<spans>\d.*?|off|closed)(?: daily)?")
_CLOCK = re.compile(r"(\d\d?)(?::([0-5]\d)|(?= ?[ap]m)) ?([ap]m)?")


def weekly(spans: Mapping[Day, Iterable[Span]]) -> tuple[Opening, ...] | None:
    """No hours for a site that never closes, and None for one that never opens."""
    days: defaultdict[Span, list[Day]] = defaultdict(list)
    for day in DAYS:
        for opens, closes in spans.get(day, ()):
            days[opens, MIDNIGHT if closes >= time(23, 59) else closes].append(day)
    if days.get((MIDNIGHT, MIDNIGHT)) == list(DAYS):
        return ()
    return tuple(Opening(tuple(on), *span) for span, on in days.items()) or None


def hours_of(listing: Listing, timezone: str | None) -> tuple[Opening, ...]:
    text, days = listing.text("hours"), listing.text("hours_days").split(";")
    if any(days) and len(days) == len(spans := text.split(";")):
        text = ";".join(f"{day} {span.strip()}" for day, span in zip(days, spans, strict=True))
    elif any(days):
        text = f"{','.join(days)} {text}"
    if not text:
        listing.note("no hours: assumed always open")
    elif (hours := read_hours(text)) is None:
        listing.note("hours not understood: assumed always open")
    elif hours and not timezone:
        listing.note("hours need the layout's `assumed.timezone`: assumed always open")
    else:
        return hours
    return ()


@lru_cache(maxsize=4096)
def read_hours(text: str) -> tuple[Opening, ...] | None:
    """None unless all of it is understood. A later rule replaces an earlier one for its days."""
    if _ALWAYS.match(plain := _LABEL.sub("", folded(text))):
        return ()
    if len(plain) > MAX_LENGTH:
        return None
    spans: dict[Day, tuple[Span, ...]] = {}
    try:
        for part in filter(None, map(str.strip, _BETWEEN_RULES.split(plain))):
            if not (rule := _RULE.fullmatch(part)):
                return None
            listed = [] if rule["spans"] in ("off", "closed") else rule["spans"].split(",")
            spans |= dict.fromkeys(_days(rule["days"]), tuple(dict.fromkeys(map(_span, listed))))
    except (KeyError, ValueError):
        return None
    hours = weekly(spans)
    return hours if len(hours or ()) <= MAX_OPENINGS else None


def _days(text: str | None) -> list[Day]:
    days: list[Day] = []
    for run in (text or "mo-su").split(","):
        start, _, end = run.partition("-")
        first, last = _DAY_NAMES[start.strip()], _DAY_NAMES[(end or start).strip()]
        days += (DAYS[(first + step) % 7] for step in range((last - first) % 7 + 1))
    return days


def _span(text: str) -> Span:
    opens, closes = map(_clock, text.split("-"))
    return opens, closes


def _clock(text: str) -> time:
    if not (found := _CLOCK.fullmatch(text.strip())):
        raise ValueError(text)
    hour, minute, half = int(found[1]), int(found[2] or 0), found[3]
    if half and hour <= 12:
        hour = hour % 12 + 12 * (half == "pm")
    return MIDNIGHT if (hour, minute) == (24, 0) else time(hour, minute)
