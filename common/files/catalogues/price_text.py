"""Prices written as free text. A clause is read whole or not at all, so no condition is lost."""

import re
from functools import lru_cache
from typing import NamedTuple

from common.files.catalogues.listings import folded, lone_number

MAX_LENGTH = 500

_FREE = ("free", "free of charge", "0", "0.00", "0,00", "kostenlos", "gratis", "gratuit")
_BETWEEN_CLAUSES = re.compile(r" ?(?:;|, |\+| and | plus ) ?")
_CURRENCY = r"(?:[$€£]|usd|cad|eur|euro|gbp|chf)"
_CLAUSE = re.compile(
    rf"{_CURRENCY}? ?(?P<amount>\d*[.,]?\d+) ?(?:(?P<cents>p|ct|cents?|¢)|{_CURRENCY})? ?"
    r"(?:(?:/|per |pro ) ?(?P<unit>kwh|h|hr|hour|min|minute|session)"
    r"(?: energy fee| (?P<parking>parking) fee)?|(?:activation|connection|session) fee)"
)
_PER_HOUR = {"h": 1, "hr": 1, "hour": 1, "min": 60, "minute": 60}


class Quote(NamedTuple):
    price_per_kwh: float = 0.0
    visit_fee: float = 0.0
    parking_per_hour: float = 0.0
    service_per_hour: float = 0.0
    is_whole: bool = True


@lru_cache(maxsize=4096)
def read_quote(text: str) -> Quote | None:
    """None where the text leaves the price of energy in doubt."""
    if len(text) > MAX_LENGTH:
        return None
    if (plain := folded(text)) in _FREE:
        return Quote()
    terms: dict[str, float] = {}
    is_whole = True
    for clause in _BETWEEN_CLAUSES.split(plain):
        if (term := _term(clause)) is None:
            if "kwh" in clause:
                return None
            is_whole = False
        elif terms.setdefault(*term) != term[1]:
            return None
    return Quote(**terms, is_whole=is_whole) if is_whole or "price_per_kwh" in terms else None


def _term(clause: str) -> tuple[str, float] | None:
    if not (found := _CLAUSE.fullmatch(clause)) or (amount := lone_number(found["amount"])) is None:
        return None
    # `0.15p` is fifteen pence as often as not.
    if found["cents"] and 0 < amount < 1:
        return None
    amount = round(amount * _PER_HOUR.get(found["unit"], 1) / (100 if found["cents"] else 1), 6)
    if found["unit"] in _PER_HOUR:
        return "parking_per_hour" if found["parking"] else "service_per_hour", amount
    return "price_per_kwh" if found["unit"] == "kwh" else "visit_fee", amount
