"""Layouts of visit logs, which are TOML files, and the headers that each of them stands for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta, Struct

from common.config import load_config
from common.files.dates import DateOrder
from common.files.layout_files import SHIPPED, layout_paths
from common.files.table import Layout, heading_key

Headings = Annotated[tuple[Annotated[str, Meta(pattern=r"[^\W_]")], ...], Meta(min_length=1)]
_PLAIN = SHIPPED / "visits" / "plain.toml"
# The columns that can give a start, and an end, the surest first.
_STARTS = (("start_date", "start_time"), ("start",))
_ENDS = (("end_date", "end_time"), ("end",), ("duration",))


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r}: not a name such as Europe/London") from None


class Columns(Struct, frozen=True, forbid_unknown_fields=True):
    """Each column's headings, the likeliest first. Those of a quantity are listed by unit."""

    point: Headings
    energy: Annotated[dict[Literal["kWh", "Wh"], Headings], Meta(min_length=1)]
    user: tuple[str, ...] = ()
    start: tuple[str, ...] = ()
    start_date: tuple[str, ...] = ()
    start_time: tuple[str, ...] = ()
    end: tuple[str, ...] = ()
    end_date: tuple[str, ...] = ()
    end_time: tuple[str, ...] = ()
    duration: dict[Literal["s", "min", "h", "h:m:s"], Headings] = {}

    def __post_init__(self) -> None:
        if not any(self.shapes()):
            raise ValueError(
                "give start, or start_date and start_time; "
                "and end, or end_date and end_time, or duration"
            )

    def headings(self, column: str) -> tuple[str, ...]:
        listed = getattr(self, column)
        return sum(listed.values(), ()) if isinstance(listed, dict) else tuple(listed)

    def unit(self, column: str, heading: str) -> str:
        by_unit: Mapping[str, Headings] = getattr(self, column)
        key = heading_key(heading)
        return next(unit for unit in by_unit if key in map(heading_key, by_unit[unit]))

    def shapes(self) -> Iterator[tuple[str, ...]]:
        """Each set of columns that makes a visit."""
        for start, end in product(_STARTS, _ENDS):
            if all(map(self.headings, start + end)):
                yield "point", *start, *end, "energy"


class VisitLayout(Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal[1]
    columns: Columns
    # Headings that are not read, but tell this publisher's export from others.
    marks: tuple[str, ...] = ()
    timezone: str | None = None
    # These two hold only where the file itself does not show otherwise.
    date_order: DateOrder | None = None
    decimal_mark: Literal[".", ","] | None = None
    swapped_dates: bool = False

    def __post_init__(self) -> None:
        if self.timezone is not None:
            time_zone(self.timezone)


@dataclass(frozen=True)
class Shape:
    """One header that a layout accepts. `keys` has each column's name in `header`."""

    name: str
    layout: VisitLayout
    header: Layout
    keys: Mapping[str, str]


def load_shapes() -> list[Shape]:
    """In the order to try them: the user's own, then those of publishers, then the plain one."""
    layouts: dict[Path, VisitLayout] = {
        path: load_config(path, VisitLayout) for path in layout_paths("visits")
    }
    order = sorted(
        layouts, key=lambda at: (at.is_relative_to(SHIPPED), at == _PLAIN, -len(layouts[at].marks))
    )
    return [shape for path in order for shape in _shapes(path.stem, layouts[path])]


def _shapes(name: str, layout: VisitLayout) -> Iterator[Shape]:
    columns = layout.columns
    for needed in columns.shapes():
        headings = {column: columns.headings(column) for column in needed}
        required = dict.fromkeys(layout.marks, tuple[str, ...]())
        required |= {names[0]: names[1:] for names in headings.values()}
        optional = {columns.user[0]: columns.user[1:]} if columns.user else {}
        keys = {
            key: names[0] for key, names in (headings | {"user": columns.user}).items() if names
        }
        yield Shape(name, layout, Layout(required, optional), keys)
