"""Finds a station file's layout, and pairs its listings with the function that reads them."""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from common.errors import InputError
from common.files.catalogues import documents, ocpi, open_charge_map, osm
from common.files.catalogues.entries import Entry, charge_point, locate
from common.files.catalogues.layouts import StationLayout
from common.files.catalogues.listings import Listing, Tags, table_rows
from common.files.catalogues.ports import table_ports
from common.files.forecourts import read_forecourt
from common.files.layout_files import own_folder
from common.files.table import (
    MAX_LINES,
    Table,
    UnknownLayoutError,
    decode,
    find_once,
    is_json,
    limit_rows,
    quoted,
    read_bytes,
    split_table,
)

# AFDC's national export has about 100,000 rows in 35 MiB, and thrice that with a row to a port.
MAX_BYTES = 256 * 2**20
MAX_ROWS = 500_000

_ABOUT_ACCESS = re.compile(r"(?<![a-z])(?:access|private|public|restrict(?:ed|ions?))(?![a-z])")

Readings = Iterator[tuple[Listing, Callable[[], Entry]]]


def open_listings(path: Path, layouts: list[StationLayout]) -> tuple[StationLayout, Readings]:
    content = read_bytes(path, MAX_BYTES)
    # By name too, so that JSON with a stray first line is not blamed for missing columns.
    is_named_json = path.suffix.lower() in (".json", ".geojson")
    if is_named_json or is_json([content[:1024].decode("utf-8-sig", errors="replace")]):
        return _open_json(path, content, layouts)
    layout, table = _open_table(path, content, [each for each in layouts if each.is_table])
    read = read_forecourt if layout.reader == "forecourts" else _read_charger
    return layout, ((row, partial(read, row)) for row in table_rows(layout, table))


def _read_charger(listing: Listing) -> Entry:
    return charge_point(listing, locate(listing), table_ports(listing))


def _open_table(
    path: Path, content: bytes, layouts: list[StationLayout]
) -> tuple[StationLayout, Table]:
    # Of layouts that miss by as much, the message should name the simplest.
    simplest_first = sorted(layouts, key=lambda each: (len(each.required), not each.strict))
    lines = io.StringIO(decode(path, content), newline="")
    try:
        headers = [each.header for each in simplest_first]
        header, records = split_table(str(path), lines, headers, MAX_LINES)
    except UnknownLayoutError as error:
        hint = f"; name the columns so, or add a layout in {own_folder() / 'stations'}"
        raise UnknownLayoutError(f"{error}{hint}", error.matched) from None
    rows = tuple(islice(records, MAX_ROWS + 1))
    limit_rows(path, len(rows), MAX_ROWS)

    def fit(layout: StationLayout) -> int:
        found = layout.header.find(header.cells)
        return len(layout.required) if found.keys() >= layout.header.required.keys() else 0

    # The one that requires the most columns, and the user's own among equals.
    layout = max(layouts, key=fit)
    indexes = find_once(str(path), layout.header, header.cells)
    table = Table(path, layout.header, header.cells, indexes, rows)
    if layout.strict:
        _refuse_unread_access(layout, table)
    return layout, table


def _refuse_unread_access(layout: StationLayout, table: Table) -> None:
    """Any other unknown column can be ignored, but this one could make a depot public."""
    if "access" in layout.columns and layout.columns["access"][0] in table.indexes:
        return
    for index, heading in enumerate(table.header):
        if index not in table.indexes.values() and _ABOUT_ACCESS.search(heading.lower()):
            raise InputError(
                f"{table.path}: column {quoted(heading)} may say who can use a site, and would "
                "not be read; give the file an `access` column, or remove this one"
            )


def _open_json(
    path: Path, content: bytes, layouts: list[StationLayout]
) -> tuple[StationLayout, Readings]:
    reader, records = documents.read_records(path, content, MAX_ROWS)
    layout = next(each for each in layouts if each.reader == reader)
    read: Callable[[Tags], Entry]
    if reader == "osm":
        read = partial(osm.read_feature, usual_amenity=osm.amenity_by_name(path, records))
    else:
        read = ocpi.read_location if reader == "ocpi" else open_charge_map.read_poi
    listings = (
        Tags(layout, f"{path}, record {number}", record)
        for number, record in enumerate(records, start=1)
    )
    return layout, ((each, partial(read, each)) for each in listings)
