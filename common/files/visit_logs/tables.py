"""The rows of a log that is delimited text or a workbook."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, tzinfo
from pathlib import Path

import numpy as np
import pyarrow as pa

from common.errors import InputError
from common.files.dates import DateOrder
from common.files.number_columns import Series
from common.files.table import (
    UnknownLayoutError,
    find_header,
    first_lines,
    heading_key,
    is_workbook,
    read_utf8,
)
from common.files.text_columns import BadCellError, TextColumns
from common.files.visit_logs.layouts import Shape, VisitLayout, load_shapes, time_zone
from common.files.visit_logs.moments import Cells, Moments, MomentTexts, settle_order
from common.files.visit_logs.quantities import read_quantities
from common.files.visit_logs.rows import MAX_BYTES, MAX_ROWS, Ids, Mask, Rows, Understood
from common.files.visit_logs.swaps import try_swap

_SHEET = re.compile(r"(charging\W*)?(sessions?|visits)\Z", re.IGNORECASE)


def read_table_rows(path: Path, order: DateOrder | None, zone: tzinfo | None) -> Rows:
    shapes = load_shapes()
    try:
        text = _open(path, shapes)
    except UnknownLayoutError as error:
        if error.matched:
            raise
        missing = "missing columns point, start, end, energy_kwh"
        raise UnknownLayoutError(f"{path}: no header found: {missing}") from None
    shape = next(shape for shape in shapes if shape.header is text.header.layout)
    try:
        return _read(text, shape, order, zone)
    except BadCellError as bad:
        raise text.error(bad) from None


def _open(path: Path, shapes: Sequence[Shape]) -> TextColumns:
    headers = [shape.header for shape in shapes]
    if is_workbook(path):
        from common.files.sheets import sheets_as_text

        (_, content), *others = sheets_as_text(path, MAX_BYTES, _SHEET)
        if others:
            raise InputError(f"{path}: several sheets hold visits; save each in a file of its own")
    else:
        # A file of another kind is turned away unread.
        find_header(str(path), first_lines(path), headers)
        content = read_utf8(path, MAX_BYTES)
    return TextColumns(str(path), content, headers, MAX_ROWS, every_column=True)


def _read(text: TextColumns, shape: Shape, order: DateOrder | None, zone: tzinfo | None) -> Rows:
    layout, header = shape.layout, text.header
    indexes = {
        name: header.indexes[key] for name, key in shape.keys.items() if key in header.indexes
    }
    understood = Understood(shape.name, {name: header.cells[at] for name, at in indexes.items()})
    for name in [name for name in ("energy", "duration") if name in indexes]:
        understood.units[name] = layout.columns.unit(name, understood.columns[name])
    below = {name: heading_key(text.first_row.cells[indexes[name]]) for name in understood.units}
    if all(heading_key(understood.columns[name]).endswith(below[name]) for name in below) and (
        below["energy"] == understood.units["energy"].lower()
    ):
        # The row below the header only repeats its units.
        text.skip_first_row()
    everything = text.cells()
    if not len(everything[indexes["point"]]):
        raise InputError(f"{text.source}: no rows below the header")
    cells = {name: Cells(shape.keys[name], everything[at]) for name, at in indexes.items()}
    quantities = read_quantities(cells, understood.units, layout.decimal_mark)
    moments = _read_moments(cells, layout, order, understood)
    if zone is None and layout.timezone:
        zone = time_zone(layout.timezone)
    started_at, ended_at = _in_utc(moments, zone, understood)
    if "duration" in quantities:
        ended_at = started_at + quantities["duration"]
    points, energy_kwh = Ids.read(cells["point"].texts), quantities["energy"]
    users = Ids.read(cells["user"].texts) if "user" in cells else Ids.absent(len(started_at))
    faults = {"duplicate": _repeats(everything, started_at, points)}
    return Rows(text.source, understood, points, users, started_at, ended_at, energy_kwh, faults)


def _read_moments(
    cells: Mapping[str, Cells], layout: VisitLayout, given: DateOrder | None, understood: Understood
) -> list[Moments]:
    """The starts, and the ends if the log has any."""
    columns = [
        MomentTexts(cells.get(name) or cells[f"{name}_date"], cells.get(f"{name}_time"))
        for name in ("start", "end")
        if name in cells or f"{name}_date" in cells
    ]
    order = settle_order(columns, given, layout.date_order)
    understood.date_order = order or "ymd"
    moments = [column.read(order or "dmy") for column in columns]
    start, end = moments[0], moments[-1]
    swap = try_swap(start.wall_s, end.wall_s)
    is_known = layout.swapped_dates and (swap.is_evident or (order is None and swap.is_no_worse))
    if is_known or (swap.is_evident and order is None and given == "dmy"):
        moved = (abs(swap.start_s - start.wall_s) > 0) | (abs(swap.end_s - end.wall_s) > 0)
        understood.notes += Counter({"day and month swapped back": int(moved.sum())})
        mended = [start._replace(wall_s=swap.start_s), end._replace(wall_s=swap.end_s)]
        return mended[: len(moments)]
    if swap.is_evident:
        mend = "correct --date-order, or set swapped_dates in a layout"
        if order is None:
            mend = "give --date-order dmy to swap them back"
        cause = "the log makes more sense the other way, wherever the day is 12 or less"
        raise columns[0].cells.error(
            swap.example, f"and others: day and month look swapped, as {cause}; {mend}"
        )
    return moments


def _in_utc(
    moments: Sequence[Moments], zone: tzinfo | None, understood: Understood
) -> tuple[Series, Series]:
    start, end = moments[0], moments[-1]
    if local := int((np.isnan(start.offset_s) & ~np.isnan(start.wall_s)).sum()):
        understood.zone = zone or UTC
        if zone is None:
            understood.notes["no zone, so taken as UTC; --timezone names another"] = local
    started_at, ended_at = start.in_utc(zone or UTC), end.in_utc(zone or UTC)
    # Such an end may lie in the second pass of the hour that clocks repeat.
    early = ended_at < started_at
    ended_at[early] = Moments(end.wall_s[early], end.offset_s[early]).in_utc(zone or UTC, fold=1)
    return started_at, ended_at


def _repeats(cells: Mapping[int, pa.ChunkedArray], started_at: Series, points: Ids) -> Mask:
    """The rows equal in every cell to one above. Few share even their point and start."""
    keys = np.nan_to_num(started_at).astype(np.int64) * len(points.names) + points.codes
    ordered = np.sort(keys)
    is_repeat = np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]])
    if is_repeat.any():
        alike = pa.table({str(at): column for at, column in cells.items()}).filter(is_repeat)
        numbered = alike.append_column("row", pa.array(np.flatnonzero(is_repeat)))
        firsts = numbered.group_by(alike.column_names).aggregate([("row", "min")])
        is_repeat[firsts["row_min"].to_numpy()] = False
    return is_repeat
