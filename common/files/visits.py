"""Logs of past charging visits."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from common.errors import InputError
from common.files.dates import DateOrder, MomentColumns, Moments
from common.files.decimals import MISSING, Numbers
from common.files.table import Layout, Row, Table, read_table

_POINT = ("point_id", "cp_id", "charge_point", "charge_point_id", "charger", "charger_id")
_STATION = ("evse_id", "station_id", "station", "station_name")
_ENERGY = ("total_kwh", "kwh", "energy_delivered_kwh", "kwh_delivered", "energy")
_USER = ("user_id", "driver", "driver_id", "vehicle_id")

PLAIN = Layout(
    required={
        "point": _POINT + _STATION,
        "start": ("started_at", "start_date_time", "start_time", "started", "start_date"),
        "end": ("ended_at", "end_date_time", "end_time", "ended", "end_date", "stop", "stop_time"),
        "energy_kwh": _ENERGY,
    },
    optional={"user": _USER},
)
DUNDEE = Layout(
    required={
        "point": _POINT + _STATION,
        **dict.fromkeys(("start_date", "start_time", "end_date", "end_time"), ()),
        "energy_kwh": _ENERGY,
    },
    optional={"user": _USER, "charging_event": ()},
)
_MOMENT_COLUMNS = (
    (PLAIN, MomentColumns("start"), MomentColumns("end")),
    (DUNDEE, MomentColumns("start_date", "start_time"), MomentColumns("end_date", "end_time")),
)
# With day and month swapped, a visit over midnight lasts a month, or ends before it starts.
_LONGEST_CREDIBLE_STAY = timedelta(days=20)


@dataclass(frozen=True, slots=True)
class LoggedVisit:
    """Times are seconds since the epoch."""

    point: str
    user: str | None
    started_at: float
    ended_at: float
    energy_kwh: float


@dataclass(frozen=True)
class VisitLog:
    """Each of the `rows` is either in `visits`, sorted by start, or counted in `skipped`."""

    visits: tuple[LoggedVisit, ...]
    rows: int
    skipped: Counter[str]


class _Stay(NamedTuple):
    row: Row
    start: datetime
    end: datetime

    def swapped(self) -> "_Stay":
        start, end = (
            at.replace(month=at.day, day=at.month) if at.day <= 12 else at
            for at in (self.start, self.end)
        )
        return _Stay(self.row, start, end)

    def is_credible(self) -> bool:
        return timedelta() <= self.end - self.start <= _LONGEST_CREDIBLE_STAY


def read_visits(path: Path, date_order: DateOrder | None = None) -> VisitLog:
    # Dundee's goes first: its `Start Time` alone would pass for the plain layout's start.
    table = read_table(path, (DUNDEE, PLAIN))
    skipped: Counter[str] = Counter()
    numbers = Numbers(table, ["energy_kwh"])
    visits = []
    for row, start, end in _mend_swapped_dates(table, _read_stays(table, date_order, skipped)):
        point, user = table.identifier(row, "point"), table.identifier(row, "user")
        energy_kwh = numbers.read(row, "energy_kwh")
        if point.lower() in MISSING:
            skipped["no point"] += 1
        elif energy_kwh is None:
            skipped["no energy"] += 1
        elif energy_kwh < 0:
            skipped["negative energy"] += 1
        elif end < start:
            skipped["end before start"] += 1
        else:
            known = None if user.lower() in MISSING else user
            visits.append(LoggedVisit(point, known, start.timestamp(), end.timestamp(), energy_kwh))
    if not visits:
        reasons = ", ".join(f"{reason}: {rows}" for reason, rows in skipped.most_common())
        raise InputError(f"{path}: no row is a usable visit ({reasons})")
    visits.sort(key=lambda v: (v.started_at, v.ended_at, v.point, v.user or "", v.energy_kwh))
    return VisitLog(tuple(visits), len(table.rows), skipped)


def _read_stays(table: Table, order: DateOrder | None, skipped: Counter[str]) -> list[_Stay]:
    columns = next(columns for layout, *columns in _MOMENT_COLUMNS if layout is table.layout)
    moments = Moments(table, columns, order)
    seen: set[tuple[str, ...]] = set()
    stays = []
    for row in table.rows:
        start, end = moments.read(row, columns[0]), moments.read(row, columns[1])
        if row.cells in seen:
            skipped["duplicate"] += 1
        elif start is None:
            skipped["no start"] += 1
        elif end is None:
            skipped["no end"] += 1
        else:
            stays.append(_Stay(row, start, end))
        seen.add(row.cells)
    return stays


def _mend_swapped_dates(table: Table, stays: list[_Stay]) -> list[_Stay]:
    """Undo the known swap in Dundee's 2017 export, and refuse any other log that shows one."""
    is_2017_export = (
        "charging_event" in table.indexes
        and "user" not in table.indexes
        and all(table.cell(stay.row, "start_date").endswith("T00:00:00") for stay in stays)
    )
    odd = [stay for stay in stays if not stay.is_credible()]
    mended = [stay for stay in odd if stay.swapped().is_credible()]
    if not is_2017_export and not mended:
        return stays
    swapped = [stay.swapped() for stay in stays]
    gain = len(odd) - sum(not stay.is_credible() for stay in swapped)
    if is_2017_export:
        return swapped if gain >= 0 else stays
    # One or two such visits can be chargers that never reported an end.
    if gain > 2:
        raise InputError(
            f"{table.place(mended[0].row)}: day and month look swapped: this visit runs from "
            f"{mended[0].start:%d %B} to {mended[0].end:%d %B}, and {len(mended) - 1} more are "
            "like it; correct the dates, or --date-order if you gave it"
        )
    return stays
