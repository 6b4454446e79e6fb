"""NASA's ageing tests as CSV: one file for each charge or discharge, listed in `metadata.csv`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from common.errors import InputError
from common.files.battery.delimited import RECORD_LIST, LogText
from common.files.battery.samples import GAP_S, Samples, check_rows, joined
from common.files.decimals import Numbers
from common.files.table import Layout, Row, Table, quoted, read_table

METADATA_NAME = "metadata.csv"
# NASA's list of all 34 batteries has under 8,000.
MAX_RECORDS = 20_000

_METADATA = Layout(required={**RECORD_LIST.required, "type": (), "test_id": ()})


def read_records(metadata: Path) -> Samples:
    """A discharge ends a cycle. Time starts again in each cycle, and jumps between records."""
    table = read_table(metadata, [_METADATA], max_rows=MAX_RECORDS)
    records = []
    cycle, start_s, rows = 1, 0.0, 0
    for kind, path in _records_in_order(table):
        record = LogText.read(path).samples()
        check_rows(str(metadata), rows := rows + len(record))
        time_s = record.columns["time_s"] + start_s
        columns = {**record.columns, "time_s": time_s, "cycle": np.full(len(record), float(cycle))}
        records.append(replace(record, columns=columns))
        if kind == "discharge":
            cycle, start_s = cycle + 1, 0.0
        else:
            start_s = float(np.fmax.reduce(time_s, initial=start_s)) + GAP_S
    if not records:
        raise InputError(f"{metadata}: lists no charge or discharge")
    return joined(str(metadata), records)


def _records_in_order(table: Table) -> list[tuple[str, Path]]:
    batteries = sorted({table.text(row, "battery_id").upper() for row in table.rows})
    if len(batteries) > 1:
        raise InputError(
            f"{table.path}: lists {len(batteries)} batteries ({quoted(', '.join(batteries))}); "
            "save the rows of one battery_id as a file beside it, and give that"
        )
    numbers = Numbers(table, ["test_id"])
    records: dict[float, tuple[str, Path]] = {}
    for row in table.rows:
        kind = table.text(row, "type").lower()
        if kind == "impedance":
            continue
        if kind not in ("charge", "discharge"):
            raise table.error(row, "type", "is not charge, discharge or impedance")
        if (test := numbers.read(row, "test_id")) is None:
            raise table.error(row, "test_id", "is needed to put the records in order")
        record = kind, _find_file(table, row)
        if records.setdefault(test, record) != record:
            raise table.error(row, "test_id", "is another record's too")
    return [records[test] for test in sorted(records)]


def _find_file(table: Table, row: Row) -> Path:
    name = table.text(row, "filename")
    if Path(name).name != name or len(name.encode()) > 255:
        raise table.error(row, "filename", "is not the name of a file without its folder")
    # The published copy keeps its records in `data/`.
    for folder in (table.path.parent, table.path.parent / "data"):
        if (folder / name).is_file():
            return folder / name
    raise table.error(row, "filename", "is neither beside this file nor in data/")
