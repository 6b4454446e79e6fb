"""Battery logs: delimited text, NASA's records, Parquet and workbooks."""

import io
import lzma
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from common.files.battery_logs import read_battery_log
from tests.fuzz.forms import as_bytes, as_cells, as_workbook
from tests.fuzz.samples import lines, short_sheets, workbook
from tests.fuzz.target import Decoder, written

WORDS = (
    *("time_ms", "time_h", "current_ma", "voltage_mv", "cycle", "soc", "temperature", "mA", "min"),
    *("total", "n/a", "1.234,5", "\r", "charge", "discharge", "impedance", "record.csv", "log.csv"),
)
_PLAIN = "time_s,current_a,voltage_v"


def _samples(*times):
    return (f"{at},-1.5,{4.2 - at / 100:.2f}" for at in times)


TABLES = [
    lines(_PLAIN, *_samples(0, 10, 20, 30, 0, 10, 20)),
    lines(_PLAIN, *_samples(30, 40, 50, 0, 10, 20, 20, 60)),
    lines(
        "Test_Time;Current;Voltage;Cycle_Index;Temperature;SOC",
        "s;mA;V;;C;",
        *(f"{at};-1500,5;3,9;{1 + at // 3};25;{90 - at}" for at in (5, 4, 3, 2, 1, 0)),
    ),
]
RECORDS = lines(
    "type,battery_id,test_id,filename",
    "charge,B0005,0,record.csv",
    "impedance,B0005,1,none.csv",
    "discharge,B0005,2,record.csv",
)
_COLUMNS = {"time_s": [0, 1, 2], "current_a": [1.0, None, -1.0], "voltage_v": [3.7, 3.8, 3.6]}


def _parquet(**options):
    pq.write_table(pa.table(_COLUMNS), content := io.BytesIO(), compression="none", **options)
    return content.getvalue()


def check_log(name, content, folder):
    written(folder, "record.csv", TABLES[0])
    with short_sheets():
        log, _ = read_battery_log(written(folder, name, content))
    assert {len(each) for each in vars(log).values() if each is not None} == {len(log)} != {0}
    assert np.isfinite([log.time_s, log.current_a, log.voltage_v]).all()
    assert not np.isinf(log.temperature_c).any()
    cycle = np.zeros(len(log)) if log.cycle is None else log.cycle
    moments = list(zip(cycle.tolist(), log.time_s.tolist(), strict=True))
    assert moments == sorted(moments)


DECODERS = [
    Decoder(partial(check_log, "log.csv"), as_cells, [*TABLES, RECORDS]),
    Decoder(
        partial(check_log, "log.parquet"),
        as_bytes,
        [_parquet(store_schema=False), _parquet(use_dictionary=False, row_group_size=2)],
    ),
    Decoder(
        partial(check_log, "log.xlsx"),
        as_workbook,
        [workbook(list(_COLUMNS), *zip(*_COLUMNS.values(), strict=True))],
    ),
    Decoder(partial(check_log, "log.xz"), as_bytes, [lzma.compress(TABLES[0], preset=0)]),
]
