"""One party's table for a joint fit: record ids, scaled features and, for a station, labels."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from common.errors import InputError
from common.files.decimals import readings
from common.files.table import Layout, Row, Table, quoted, read_table

MAX_ROWS = 100_000
MAX_FEATURES = 50
# A spreadsheet's summary row can lie in [-1, 1] and would then be fitted as a record.
SUMMARY_IDS = frozenset({"total", "totals", "grand total", "sum", "average", "mean"})

LABELLED = Layout(required={"id": (), "label": ()})
UNLABELLED = Layout(required={"id": ()}, optional={"label": ()})


@dataclass(frozen=True)
class PartyTable:
    """In the file's order: a row of `features` for each id, a column for each of `columns`."""

    ids: tuple[str, ...]
    columns: tuple[str, ...]
    features: NDArray[np.float64]
    labels: NDArray[np.float64] | None


def read_party(path: Path, *, labelled: bool) -> PartyTable:
    table = read_table(path, [LABELLED if labelled else UNLABELLED], max_rows=MAX_ROWS)
    if not labelled and "label" in table.indexes:
        raise InputError(
            f"{path}: a vehicle's table takes no 'label' column; remove it, "
            "or give this file as a station's"
        )
    indexes = _feature_indexes(table)
    ids = _read_ids(table)
    features = np.empty((len(ids), len(indexes)))
    for values, row in zip(features, table.rows, strict=True):
        values[:] = [_read_value(table, row, index) for index in indexes]
    labels = None
    if labelled:
        labels = np.array([_read_value(table, row, table.indexes["label"]) for row in table.rows])
    return PartyTable(ids, tuple(table.header[index] for index in indexes), features, labels)


def _feature_indexes(table: Table) -> list[int]:
    indexes: dict[str, int] = {}
    for index, heading in enumerate(table.header):
        name = unicodedata.normalize("NFC", heading).casefold()
        if not name:
            if row := next((row for row in table.rows if row.cells[index]), None):
                raise table.error(row, index, "has no heading; name the column or remove it")
        elif name in indexes:
            raise InputError(f"{table.path}: two columns are named {quoted(heading)}")
        elif index not in table.indexes.values():
            indexes[name] = index
    if not 1 <= len(indexes) <= MAX_FEATURES:
        raise InputError(
            f"{table.path}: {len(indexes)} feature columns; a table takes 1 to {MAX_FEATURES}"
        )
    return list(indexes.values())


def _read_ids(table: Table) -> tuple[str, ...]:
    lines: dict[str, int] = {}
    for row in table.rows:
        record = table.identifier(row, "id")
        if not record:
            raise table.error(row, "id", "is empty; every row needs an id")
        if record.lower().rstrip(":") in SUMMARY_IDS:
            raise table.error(row, "id", "marks a summary row, not a record; remove the row")
        if record in lines:
            raise table.error(row, "id", f"is a duplicate of the id on line {lines[record]}")
        lines[record] = row.line
    return tuple(lines)


def _read_value(table: Table, row: Row, index: int) -> float:
    text = row.cells[index]
    try:
        # No value in range has thousands, so a comma is a decimal comma.
        value = float(text.replace(",", "."))
        if -1 <= value <= 1 and "_" not in text:
            return value
    except ValueError:
        pass
    values = readings(text).values()
    if not values:
        cause = "is not a number" if text else "is empty"
        raise table.error(row, index, f"{cause}; every column but id takes values in [-1, 1]")
    if abs(value := min(values, key=abs)) > 1:
        raise table.error(row, index, "is outside [-1, 1]; scale the column")
    return value
