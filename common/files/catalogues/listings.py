"""One row or record of a station file, read by role, and what every layout asks of it."""

import fnmatch
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from common.errors import InputError
from common.files.catalogues.layouts import Box, Patterns, Rule, StationLayout
from common.files.decimals import MISSING, Numbers, readings, settle
from common.files.table import Row, Table, plain_text

MAX_NAME = 200
# No fuel costs under 10 pence or over 10 pounds a litre.
LEAST_PENCE = 10


class SkippedError(Exception):
    """The listing is no usable station. The text is the reason that it is counted under."""


class Listing(ABC):
    def __init__(self, layout: StationLayout, place: str) -> None:
        self.layout, self.place = layout, place
        self.notes: list[str] = []

    @abstractmethod
    def text(self, role: str) -> str: ...

    @abstractmethod
    def number(self, role: str) -> float | None: ...

    def identifier(self) -> str:
        return self.text("id")

    def fault(self, role: str, cause: str) -> Exception:
        return SkippedError(f"{role} {cause}")

    def note(self, what: str) -> None:
        if what not in self.notes:
            self.notes.append(what)

    def says(self, role: str, patterns: Patterns) -> bool:
        return bool(patterns and _matcher(patterns)(folded(self.text(role))))

    def verdict(self, rules: tuple[Rule, ...]) -> str | None:
        for rule in rules:
            if all(self.says(*test) for test in rule.when.items()) and not any(
                self.says(*test) for test in rule.unless.items()
            ):
                return rule.then
        return None

    def position(self) -> tuple[float, float]:
        latitude, longitude = self._degrees("latitude", 90), self._degrees("longitude", 180)
        region = self.layout.region

        def is_in(boxes: tuple[Box, ...]) -> bool:
            return any(s <= latitude <= n and w <= longitude <= e for s, w, n, e in boxes)

        if region and not is_in(region.boxes):
            raise SkippedError(f"position outside {region.name}")
        # 0, 0 is what a failed geocoder leaves.
        if latitude == longitude == 0 or (region and is_in(region.sea)):
            raise SkippedError("position in the sea")
        return latitude, longitude

    def _degrees(self, role: str, limit: int) -> float:
        if (value := self.number(role)) is None:
            if self.layout.strict:
                raise self.fault(role, "has no value; every station needs one")
            raise SkippedError("no position")
        if abs(value) > limit and not self.layout.region:
            raise self.fault(role, f"is out of range (-{limit} to {limit} degrees)")
        return value

    def name(self, fallback: str) -> str:
        name = " ".join(filter(None, map(self.text, self.layout.site_name)))
        if len(name) > MAX_NAME:
            self.note("name cut short")
        return (name or fallback)[:MAX_NAME].rstrip()

    def access(self) -> str:
        """Words that no rule knows are kept as the name of a group, and so are never public."""
        if stated := self.verdict(self.layout.access) or folded(self.text("access")):
            return stated[:MAX_NAME]
        self.note(f"access assumed {self.layout.assumed.access}")
        return self.layout.assumed.access

    def timezone(self) -> str | None:
        text, zones = self.text("timezone"), self.layout.timezones
        if zones:
            area = folded(text)
            text = next((zone for zone, areas in zones.items() if _matcher(areas)(area)), "")
        if not (zone := text or self.layout.assumed.timezone):
            self.note("time zone assumed UTC")
        return zone

    def price(self, role: str) -> float | None:
        """In whole units of the currency."""
        price, unit = self.number(role), self.layout.units.price
        if price is None or unit == "whole":
            return price
        if unit == "pence or pounds" and price < LEAST_PENCE:
            self.note("pounds among pence")
            return price
        return round(price / 100, 6)


class TableRow(Listing):
    def __init__(
        self, layout: StationLayout, table: Table, numbers: Numbers, row: Row, names: dict[str, str]
    ) -> None:
        super().__init__(layout, table.place(row))
        self._table, self._numbers, self._row, self._names = table, numbers, row, names

    def text(self, role: str) -> str:
        return self._table.text(self._row, self._names[role]) if role in self._names else ""

    def identifier(self) -> str:
        return self._table.identifier(self._row, self._names["id"]) if "id" in self._names else ""

    def number(self, role: str) -> float | None:
        if role not in self._names:
            return None
        try:
            return self._numbers.read(self._row, self._names[role])
        except InputError:
            if self.layout.strict:
                raise
            raise self.fault(role, "is not a clear number") from None

    def fault(self, role: str, cause: str) -> Exception:
        if not self.layout.strict:
            return super().fault(self._names.get(role, role), cause)
        if role in self._names:
            return self._table.error(self._row, self._names[role], cause)
        return InputError(f"{self.place}: {role} {cause}")


def table_rows(layout: StationLayout, table: Table) -> Iterator[TableRow]:
    names = {role: each[0] for role, each in layout.columns.items() if each[0] in table.indexes}
    numbers = Numbers(table, [names[role] for role in layout.number_roles if role in names])
    return (TableRow(layout, table, numbers, row, names) for row in table.rows)


class Tags(Listing):
    """A JSON record, flattened to values by role."""

    def __init__(self, layout: StationLayout, place: str, values: Mapping[str, object]) -> None:
        super().__init__(layout, place)
        self.values = values

    def text(self, role: str) -> str:
        value = self.values.get(role)
        return "" if value is None else plain_text(str(value))

    def number(self, role: str) -> float | None:
        return None if self.text(role).lower() in MISSING else lone_number(self.text(role))


def lone_number(text: str) -> float | None:
    """A number with no column to settle its decimal mark. None unless it is clear."""
    try:
        return settle(readings(text.strip()), set())
    except ValueError:
        return None


def folded(name: str) -> str:
    """A name typed twice is seldom typed alike, and `public.` would shut the public out."""
    return unicodedata.normalize("NFKC", name).lower().rstrip(".")


@lru_cache(maxsize=1024)
def _matcher(patterns: Patterns) -> Callable[[str], object]:
    return re.compile("|".join(fnmatch.translate(folded(each)) for each in patterns)).match
