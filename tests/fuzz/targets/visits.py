"""Visit logs: delimited text, CDRs and workbooks."""

import gzip
import math
from datetime import datetime
from functools import cache, partial
from unittest.mock import patch

from common.files.inspection import inspect_file
from common.files.visit_logs import tables
from common.files.visit_logs.rows import EARLIEST_S, LATEST_S
from common.files.visits import read_visits
from tests.fuzz.forms import as_bytes, as_cells, as_json, as_workbook
from tests.fuzz.samples import CDR, documents, lines, short_sheets, workbook
from tests.fuzz.target import Decoder, written

WORDS = (
    *("Z", "+01:00", "-23:59", " UTC", " pm", " at ", "T", "Jan", "31 December 2024", "20240131"),
    *("1700000000", "1700000000000", "1:30:00", "kWh", "Wh", "n/a", "1.234,5", "duration_s"),
    *("energy_wh", "duration", "start_date", "start_time", "sep=;", "\r", "1971", "2999", "3000"),
)
_SWAPPED = [
    f"{n},a,2017-0{n}-12T00:00:00,23:00,2017-0{n + 1}-12T00:00:00,01:00,7" for n in (1, 3, 5)
]
TABLES = [
    lines(
        "point,user,start,end,energy_kwh",
        "a,u1,2024-03-31 00:30,2024-03-31 02:30,12.5",
        "b,,2024-10-27 01:50,2024-10-27 01:10,3",
        "a,u1,2024-03-31 00:30,2024-03-31 02:30,12.5",
    ),
    lines(
        "Export",
        "point;start;duration;energy_wh",
        ";;;Wh",
        "1.234;13/01/2024 8:05 pm;1:30:00;2.418",
        '"b";14 Jan 2024 at 08:05+01:00;0:45;1.200,5',
    ),
    lines(
        "station\tarrival\tduration_min\tkwh",
        "a\t1700000000\t1,200\t7.5",
        "b\t20240131T101500Z\t30\t8",
    ),
    lines("Charging event,CP ID,Start Date,Start Time,End Date,End Time,Total kWh", *_SWAPPED),
    lines(
        "Station Name,Transaction Date,Transaction Start Time,Charging Time (min),Energy (kWh)",
        "BOULDER,1/2/2018,5:49 PM,122,6.5",
    ),
]
_CREDIT = CDR | {"id": "C3", "credit": True, "credit_reference_id": "C2", "total_energy": -20.5}
_SHEET = workbook(
    ("point", "start", "end", "kwh"),
    ("a", datetime(2024, 1, 13, 8), datetime(2024, 1, 13, 9), 7.5),
)

# Reading the shipped layouts would take most of the time.
_shapes = cache(tables.load_shapes)


def check_log(name, options, content, folder):
    path = written(folder, name, content)
    with patch.object(tables, "load_shapes", _shapes), short_sheets():
        log = read_visits(path, *options)
        told = inspect_file(path, *options)
    assert log.rows == len(log.visits) + log.skipped.total() == told.rows
    assert math.isfinite(told.energy_kwh)
    starts = [visit.started_at for visit in log.visits]
    assert starts == sorted(starts)
    for visit in log.visits:
        assert EARLIEST_S <= visit.started_at <= visit.ended_at <= LATEST_S
        assert visit.point
        assert visit.energy_kwh >= 0


DECODERS = [
    Decoder(partial(check_log, "log.csv", ()), as_cells, TABLES),
    Decoder(partial(check_log, "log.csv", ("dmy", "Europe/London")), as_cells, TABLES),
    Decoder(
        partial(check_log, "log.json", ()),
        as_json,
        documents(CDR, {"data": [CDR, CDR | {"id": "C2"}, _CREDIT]}),
    ),
    Decoder(partial(check_log, "log.xlsx", ()), as_workbook, [_SHEET]),
    Decoder(partial(check_log, "log.gz", ()), as_bytes, [gzip.compress(TABLES[0], mtime=0)]),
]
