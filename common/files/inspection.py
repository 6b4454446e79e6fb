"""Tells a file's kind by trying each kind's own reader, and says what that made of it."""

from collections import Counter
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from common.errors import InputError
from common.files import fleet, parties
from common.files.battery_logs import PARQUET_SUFFIXES, read_battery_log
from common.files.dates import DateOrder
from common.files.decimals import readings
from common.files.table import (
    Table,
    UnknownLayoutError,
    find_header,
    first_lines,
    is_json,
    is_workbook,
    read_table,
)
from common.files.visits import read_rows

# One heading such as `id` or `date` says nothing about a file's kind.
TELLING_COLUMNS = 2


class Inspection(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Each of the `rows` is either `kept` or counted in `skipped`."""

    kind: str
    rows: int
    kept: int
    skipped: dict[str, int]
    # What was mended or assumed, and how often.
    notes: dict[str, int]
    layout: str | None = None
    columns: dict[str, str] | None = None
    units: dict[str, str] | None = None
    date_order: str | None = None
    timezone: str | None = None
    first: str | None = None
    last: str | None = None
    energy_kwh: float | None = None
    points: int | None = None
    users: int | None = None
    sites: int | None = None
    cycles: int | None = None
    features: tuple[str, ...] | None = None


def inspect_file(
    path: Path, date_order: DateOrder | None = None, timezone: str | None = None
) -> Inspection:
    if path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES:
        return _battery_log(path)
    misses = []
    for inspect in (lambda path: _visits(path, date_order, timezone), _battery_text, _stations):
        try:
            return inspect(path)
        except UnknownLayoutError as miss:
            misses.append(miss)
    nearest = max(misses, key=lambda miss: miss.matched)
    if is_workbook(path) or is_json(first_lines(path)):
        raise nearest
    return _table_of_ids(path, nearest)


def _commonest_first(counts: Counter[str]) -> dict[str, int]:
    return dict((+counts).most_common())


def _visits(path: Path, date_order: DateOrder | None, timezone: str | None) -> Inspection:
    rows = read_rows(path, date_order, timezone)
    (kept, skipped), understood = rows.usable(), rows.understood
    starts = rows.started_at[kept]
    first, last = (
        datetime.fromtimestamp(at, understood.zone).isoformat(timespec="seconds")
        for at in (starts.min(), starts.max())
    )
    return Inspection(
        kind="visits",
        rows=len(rows),
        kept=len(kept),
        skipped=_commonest_first(skipped),
        notes=_commonest_first(understood.notes),
        layout=understood.layout,
        columns=understood.columns,
        units=understood.units,
        date_order=understood.date_order,
        timezone=str(understood.zone),
        first=first,
        last=last,
        energy_kwh=round(float(rows.energy_kwh[kept].sum()), 3),
        points=rows.points.count_among(kept),
        users=rows.users.count_among(kept),
    )


def _stations(path: Path) -> Inspection:
    from common.files.stations import inspect_stations

    found = inspect_stations(path)
    return Inspection(
        kind="stations",
        rows=found.rows,
        kept=found.kept,
        skipped=_commonest_first(found.skipped),
        notes=_commonest_first(found.notes),
        layout=found.layout,
        sites=len(found.sites),
    )


def _battery_text(path: Path) -> Inspection:
    from common.files.battery.delimited import LAYOUTS

    if not is_workbook(path):
        # Its reader would take in a whole file of another kind, and find other faults first.
        find_header(str(path), first_lines(path), LAYOUTS)
    return _battery_log(path)


def _battery_log(path: Path) -> Inspection:
    log, skipped = read_battery_log(path)
    return Inspection(
        kind="battery_log",
        rows=len(log.time_s) + skipped.total(),
        kept=len(log.time_s),
        skipped=_commonest_first(skipped),
        notes={},
        cycles=None if log.cycle is None else len(set(log.cycle.tolist())),
    )


def _table_of_ids(path: Path, nearest: UnknownLayoutError) -> Inspection:
    """These two kinds need only an `id`, so a file that is nearly of another kind is neither."""
    try:
        table = read_table(path, [parties.UNLABELLED, fleet.LAYOUT])
    except InputError as error:
        is_near = isinstance(error, UnknownLayoutError) or nearest.matched >= TELLING_COLUMNS
        raise (nearest if is_near else error) from None
    columns = {name: table.header[at] for name, at in table.indexes.items()}
    if table.layout is parties.UNLABELLED and _has_features(table):
        kind, features = "fit_table", parties.read_party(path, labelled="label" in columns).columns
    elif nearest.matched < TELLING_COLUMNS:
        kind, features = "fleet", None
        fleet.read_fleet(path)
    else:
        raise nearest
    rows = len(table.rows)
    return Inspection(
        kind=kind, rows=rows, kept=rows, skipped={}, notes={}, columns=columns, features=features
    )


def _has_features(table: Table) -> bool:
    """Whether most cells beside the ids are numbers in [-1, 1]."""
    fits = [
        any(abs(value) <= 1 for value in readings(cell).values())
        for row in table.rows[:100]
        for at, cell in enumerate(row.cells)
        if cell and at != table.indexes["id"]
    ]
    return 2 * sum(fits) > len(fits)
