"""Logs of past charging visits."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from common.errors import InputError
from common.files.dates import DateOrder
from common.files.table import first_lines, is_json

if TYPE_CHECKING:
    from common.files.visit_logs.rows import Rows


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


def read_rows(
    path: Path, date_order: DateOrder | None = None, timezone: str | None = None
) -> "Rows":
    """`timezone` is that of the times with no offset, and takes the place of the layout's."""
    # Arrow is slow to import, and most commands do not need it.
    from common.files.visit_logs.cdrs import read_cdr_rows
    from common.files.visit_logs.layouts import time_zone
    from common.files.visit_logs.tables import read_table_rows

    try:
        zone = None if timezone is None else time_zone(timezone)
    except ValueError as error:
        raise InputError(f"--timezone {error}") from None
    if is_json(first_lines(path)):
        return read_cdr_rows(path)
    return read_table_rows(path, date_order, zone)


def read_visits(
    path: Path, date_order: DateOrder | None = None, timezone: str | None = None
) -> VisitLog:
    rows = read_rows(path, date_order, timezone)
    kept, skipped = rows.usable()
    kept, points, users = rows.in_order(kept), rows.points, rows.users
    visits = map(
        LoggedVisit,
        np.array(points.names, object)[points.codes[kept]].tolist(),
        np.array([None, *users.names[1:]], object)[users.codes[kept]].tolist(),
        *(column[kept].tolist() for column in (rows.started_at, rows.ended_at, rows.energy_kwh)),
    )
    return VisitLog(tuple(visits), len(rows), skipped)
