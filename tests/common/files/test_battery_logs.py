import gzip
import lzma
import random
import subprocess
import sys
import zipfile
from dataclasses import astuple

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import InputError
from common.files.battery import samples
from common.files.battery_logs import read_battery_log
from common.files.decimals import MISSING, readings, settle, shown_marks
from common.files.number_columns import BadCellError, read_numbers

HEADER = "time_s,current_a,voltage_v"
ROWS = [f"{10 * step},-0.5,{4.2 - step / 64:.4f}" for step in range(20)]
AGED = [f"{10 * step},-0.5,{4.2 - step / 32:.4f}" for step in range(20)]
ARBIN = ["Data_Point", "Test_Time(s)", "Step_Time(s)", "Cycle_Index", "Current(A)", "Voltage(V)"]
METADATA = "type,battery_id,test_id,filename"


def assert_same(path, clean, **skipped):
    log, counted = read_battery_log(path)
    np.testing.assert_equal(astuple(log), astuple(read_battery_log(clean)[0]))
    assert counted == skipped


def refusal(path):
    with pytest.raises(InputError) as caught:
        read_battery_log(path)
    assert str(path.parent) in str(caught.value)
    return str(caught.value)


def workbook(path, sheets):
    book = openpyxl.Workbook()
    book.active.title = "Info"
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.fixture
def clean(write):
    return write(HEADER, *ROWS, name="clean.csv")


def test_columns_are_found_by_name_and_converted(write):
    path = write(
        "Note,Voltage (mV),Time (min),Current (mA),Cycle,Temperature", "x,3500,2,-250,7.0,21"
    )
    log, skipped = read_battery_log(path)
    assert [list(column) for column in astuple(log)[:5]] == [[120], [-0.25], [3.5], [21], [7]]
    assert log.cycle.dtype == np.int64
    assert not skipped


def test_optional_columns_may_be_absent_or_empty(write, clean):
    log, _ = read_battery_log(clean)
    assert log.cycle is None
    assert np.isnan(log.temperature_c).all()
    assert_same(write(f"{HEADER},cycle,temperature_c", *(f"{row},," for row in ROWS)), clean)


@pytest.mark.parametrize(
    "lines",
    [
        [line.replace(",", ";").replace(".", ",") for line in (HEADER, *ROWS)],
        [line.replace(",", "\t") + "\r" for line in (HEADER, *ROWS)],
        ["\r".join([HEADER, *ROWS])],
        [line.replace(",", " , ") for line in (HEADER, *ROWS)],
        ['"' + line.replace(",", '", "') + '"' for line in (HEADER, *ROWS)],
        ['"' + line.replace(",", '","').replace(".", ",") + '"' for line in (HEADER, *ROWS)],
        ["\ufeffCell 7 at 25 °C", "", HEADER.upper(), "", *ROWS[:5], ",,", "", *ROWS[5:]],
        [HEADER, *ROWS[:5], HEADER, *ROWS[5:]],
        [HEADER, *(f"{row},," for row in ROWS)],
        [f"{HEADER},note", *(f'{row},"two\nlines"' for row in ROWS)],
        [HEADER, *(row.replace("-", "\N{MINUS SIGN}") for row in ROWS)],
        [HEADER, "s,A,V", *ROWS],
        ["Time,Current,Voltage", "[s],[mA],[V]", *(row.replace("-0.5", "-500") for row in ROWS)],
        [HEADER, "s,A,V", *(f"{row}," for row in ROWS)],
        [HEADER, *reversed(ROWS)],
        [HEADER, *ROWS[8:], *ROWS[:8]],
        [HEADER, *ROWS[1:5], ROWS[0], *ROWS[5:]],
    ],
)
def test_files_as_people_save_them(write, clean, lines):
    assert_same(write(*lines), clean)


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("XZ", lzma.compress)])
def test_compressed(tmp_path, clean, suffix, compress):
    path = tmp_path / f"log.csv.{suffix}"
    path.write_bytes(compress(clean.read_bytes()))
    assert_same(path, clean)


def test_incomplete_rows_are_counted_once_and_odd_values_kept(write):
    rows = [",,3,1", "1,n/a,3,1", "2,1,NaN,1", "3,1,3,", "4,-900,65535,1"]
    log, skipped = read_battery_log(write(f"{HEADER},cycle", *rows))
    assert skipped == {"no time": 1, "no current": 1, "no voltage": 1, "no cycle": 1}
    assert list(log.voltage_v) == [65535]


@pytest.mark.parametrize(
    "rows", [[*ROWS[:3], *ROWS[2:]], ROWS + ROWS, ROWS[:12] + ROWS[7:], [*ROWS, ROWS[4]]]
)
def test_duplicates_are_dropped(write, clean, rows):
    assert_same(write(HEADER, *rows), clean, duplicate=len(rows) - len(ROWS))


@pytest.mark.parametrize("direction", [1, -1])
def test_different_samples_at_one_time_keep_their_order(write, direction):
    log, _ = read_battery_log(write(HEADER, *["0,1,3", "5,1,4", "5,0,3.9", "9,0,3.8"][::direction]))
    assert list(log.voltage_v) == [3, 4, 3.9, 3.8]


@pytest.mark.parametrize("direction", [1, -1])
def test_a_clock_that_starts_again_opens_a_stretch_after_a_gap(write, direction):
    log, skipped = read_battery_log(write(HEADER, *(ROWS + AGED)[::direction]))
    assert list(log.voltage_v) == [float(row.split(",")[2]) for row in ROWS + AGED]
    assert list(np.diff(log.time_s)) == [10] * 19 + [900] + [10] * 19
    assert not skipped


def test_rows_that_arrived_slightly_late_are_sorted_however_noisy(write):
    rows = [f"{step},1,{3 + step % 2}" for step in range(30)]
    late = [*rows[:9], rows[10], rows[9], *rows[11:]]
    assert_same(write(HEADER, *late), write(HEADER, *rows, name="clean.csv"))


@pytest.mark.parametrize("later", [AGED, [f"{10 * step + 3},1,3.{step}" for step in range(20)]])
def test_shuffled_stretches_are_refused(write, later):
    rows = random.Random(1).sample(ROWS + later, 40)
    assert "neither start again nor sort into one stretch" in refusal(write(HEADER, *rows))


@pytest.mark.parametrize("times", [range(12), [0, 1, 2, 3, 4, 5] * 2])
def test_a_count_of_cycles_that_starts_again_is_refused(write, times):
    rows = [f"{time},1,{3 + row / 16},{row // 3 % 2 + 1}" for row, time in enumerate(times)]
    assert "line 8: the count of cycles goes back to 1" in refusal(write(f"{HEADER},cycle", *rows))


@given(st.integers(0, 2**32), st.integers(1, 4), st.integers(0, 5))
def test_the_order_of_rows_does_not_matter(tmp_path_factory, seed, cycles, copies):
    rows = [f"{row},{cycle}" for cycle in range(cycles) for row in ROWS]
    rng = random.Random(seed)
    mixed = rng.sample(rows + rng.choices(rows, k=copies), len(rows) + copies)
    folder = tmp_path_factory.mktemp("order")
    for name, lines in {"clean.csv": rows, "mixed.csv": mixed}.items():
        (folder / name).write_text("\n".join([f"{HEADER},cycle", *lines]))
    assert_same(
        folder / "mixed.csv", folder / "clean.csv", **{"duplicate": copies} if copies else {}
    )


@given(
    st.lists(
        st.from_regex(r"[+-]?[0-9]{1,4}([., ][0-9]{2,4}){0,2}(e[0-9]{1,3})?", fullmatch=True)
        | st.sampled_from(["", "N/A", "nan", "inf", "x", ".5", "1,234", "1.234"]),
        min_size=1,
        max_size=4,
    )
)
def test_a_column_is_read_as_its_cells_are(texts):
    column = {"x": pa.chunked_array([texts])}
    marks = shown_marks(map(readings, texts))
    try:
        expected = [np.nan if t.lower() in MISSING else settle(readings(t), marks) for t in texts]
    except ValueError:
        with pytest.raises(BadCellError):
            read_numbers(column)
    else:
        np.testing.assert_array_equal(read_numbers(column)["x"], expected)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["time_s,current_a", "0,1"], "line 1: missing column voltage_v"),
        ([HEADER], "no rows below the header"),
        ([HEADER, "s,A,V"], "no row is a usable sample (no rows)"),
        ([HEADER, "s,mA,V", "0,1,3"], "line 2, column 'time_s': 's' is not a number"),
        ([f"date,{HEADER}", "x,0,1,3", "Total,0,1,3"], "last row: 'Total' is not a sample"),
        ([HEADER, "0,,3"], "no row is a usable sample (no current: 1)"),
        ([f"{HEADER},note", ",,,x"], "no row is a usable sample"),
        ([HEADER, "0,1,3", "", ",,", "1,1,high"], "line 5, column 'voltage_v': 'high' is not a"),
        (["time_h,current_a,voltage_v", "1e308,1,3"], "'1e308' is not a number"),
        ([HEADER, "0,inf,3"], "line 2, column 'current_a': 'inf' is not a number"),
        ([HEADER, '0.5,"1,234",3'], "line 2, column 'current_a': '1,234' could be 1.234 or 1234"),
        ([HEADER, "0,1,3", "1,1"], "line 3: expected 3 cells, found 2"),
        ([f"{HEADER},note", "0,1,3,a", '1,1,3,"b', "2,1,3,c"], "line 3: check the quotes"),
        ([f"{HEADER},cycle", "0,1,3,1.5"], "line 2: cycle 1.5 is not a whole number"),
        ([f"{HEADER},Time (s)", "0,1,3,0"], "two columns are named 'time_s'"),
        (["," * 2**17], "line 1: more than the limit of 65,536 characters"),
        (["Cycle_Index,Min_Current (A),Max_Current (A)", "1,-1,1"], "_timeseries.csv"),
    ],
)
def test_refusals(write, lines, message):
    assert message in refusal(write(*lines))


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.parquet", "not a Parquet"), ("a.xlsx", "not a workbook"), ("a.xls", "save it as .xlsx")],
)
def test_files_that_are_not_what_their_name_says(write, name, message):
    assert message in refusal(write(HEADER, *ROWS, name=name))


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx"])
def test_a_missing_file(tmp_path, name):
    assert "cannot be read: No such file" in refusal(tmp_path / name)


def test_parquet(tmp_path, write):
    path = tmp_path / "log.parquet"
    columns = {"Voltage (V)": pa.array([3.5, None, 4], pa.float32()), "time_s": [0, 1, 2]}
    pq.write_table(pa.table({**columns, "current_a": [1, 1, 1], "note": list("abc")}), path)
    assert_same(path, write(HEADER, "0,1,3.5", "2,1,4"), **{"no voltage": 1})
    for current, message in [
        ({}, "missing column current_a"),
        ({"current_a": list("abc")}, "column 'current_a': holds string"),
        ({"current_a": [1, 1, np.inf]}, "row 3: current_a inf is not a measurement"),
        ({"current_a": [-1e308, 1, 0]}, "row 1: current_a -1e+308 is not a measurement"),
    ]:
        pq.write_table(pa.table(columns | current), path)
        assert message in refusal(path)


def test_a_damaged_parquet_footer_is_refused_and_does_not_abort_the_process(tmp_path):
    path, columns = tmp_path / "log.parquet", dict.fromkeys(HEADER.split(","), range(3))
    pq.write_table(pa.table(columns), path, store_schema=False)
    # In the schema, a column's repetition comes before its name: optional becomes required.
    optional, required = (bytes([0x25, each, 0x18, 6]) + b"time_s" for each in (2, 0))
    path.write_bytes(path.read_bytes().replace(optional, required))
    assert "damaged" in refusal(path)


@pytest.mark.parametrize("nan", ["-nan", "-nan(ind)"])
def test_a_signed_nan_is_no_value_whatever_the_other_cells_hold(write, nan):
    for other in ("nan", "n/a"):
        _, skipped = read_battery_log(write(HEADER, *ROWS, f"900,0,{nan}", f"910,0,{other}"))
        assert skipped == {"no voltage": 2}


def test_a_placeholder_for_a_missing_time_is_named(write):
    path = write(HEADER, *ROWS[:3], f"{-(2**63)},-0.5,3.9", *ROWS[1:3])
    assert "line 5: -9.22337e+18 is not a time in seconds" in refusal(path)


def test_the_row_limit(tmp_path, clean, monkeypatch):
    path = tmp_path / "log.parquet"
    pq.write_table(pa.table(dict.fromkeys(HEADER.split(","), range(20))), path)
    monkeypatch.setattr(samples, "MAX_ROWS", 20)
    assert [len(read_battery_log(file)[0].time_s) for file in (path, clean)] == [20, 20]
    monkeypatch.setattr(samples, "MAX_ROWS", 19)
    assert all("limit of 19 rows" in refusal(file) for file in (path, clean))


def test_files_that_unpack_too_far_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "EXPANSION_FLOOR_BYTES", 2**20)
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(b"0" * 2**22))
    with zipfile.ZipFile(tmp_path / "log.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b"0" * 2**22)
    assert all("limit of 1 MiB" in refusal(tmp_path / name) for name in ("log.csv.gz", "log.xlsx"))


def test_arbin_sheets_are_joined_in_order_of_time(tmp_path, write):
    sheets = {
        "Channel_1-008_2": [["Title"], [], ARBIN, [3, 90, 30, 2, -1.0, 3.9, "note"]],
        "Channel_1-008": [ARBIN, [1, 30, 30, 1, 0.5, 3.5], [2, 60, 60, 1, 0.5]],
        "Statistics_1-008": [ARBIN, [2, 60, 60, 1, 9, 9]],
        "Channel_Chart": [],
    }
    clean = write(",".join(ARBIN), "1,30,30,1,0.5,3.5", "3,90,30,2,-1,3.9")
    assert_same(workbook(tmp_path / "log.xlsx", sheets), clean, **{"no voltage": 1})


def test_workbook_refusals(tmp_path):
    rows = [ARBIN, [1, 30, 30, 1, 0.5, 3.5], [2, 60, 60, 1, 0.5, 3.6]]
    path = workbook(tmp_path / "log.xlsx", {"Channel_1": rows, "Channel_2": rows})
    assert "'Channel_1' and 'Channel_2' overlap in time" in refusal(path)
    workbook(path, {"Channel_1": [*rows, [], [3, 90, 90, 1, "#REF!", 3.7]]})
    assert "sheet 'Channel_1', line 5, column 'Current(A)': '#REF!'" in refusal(path)


def test_nasa_records_are_joined_into_cycles(tmp_path, write):
    (tmp_path / "data").mkdir()
    kinds = ["charge", "impedance", "discharge", "charge", "discharge", "discharge"]
    for test in (0, 2, 3, 4, 5):
        header = "Voltage_measured,Current_measured,Current_load,Time"
        write(header, f"4,{test},9,0", f"4,{test},9,10", name=f"data/{test}.csv")
    rows = [f"{kind},B1,{test},{test}.csv" for test, kind in enumerate(kinds)]
    metadata = write(METADATA, *reversed(rows), name="metadata.csv")
    log, _ = read_battery_log(tmp_path)
    assert list(log.current_a[::2]) == [0, 2, 3, 4, 5]
    assert list(log.cycle[::2]) == [1, 1, 2, 2, 3]
    assert list(log.time_s[::2]) == [0, 910, 0, 910, 0]
    assert_same(metadata, tmp_path)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["charge,B1,0,clean.csv", "charge,B2,0,clean.csv"], "lists 2 batteries ('B1, B2')"),
        (["charge,B1,0,lost.csv"], "line 2, column 'filename': 'lost.csv' is neither beside"),
        (["charge,B1,0,../clean.csv"], "without its folder"),
        (["charge,B1,0,table.csv"], "holds a list of records and no samples"),
        (["rest,B1,0,clean.csv"], "is not charge, discharge or impedance"),
        (["charge,B1,0,clean.csv", "discharge,B1,0,clean.csv"], "is another record's too"),
        (["impedance,B1,0,clean.csv"], "lists no charge or discharge"),
    ],
)
def test_nasa_refusals(write, clean, rows, message):
    assert message in refusal(write(METADATA, *rows))


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("calce_arbin/CS2_35_8_18_10.xlsx", "calce_cs2/timeseries/CS2_35"),
        ("nasa_csv", "nasa_pcoe/timeseries/B0006"),
    ],
)
def test_published_originals_match_their_converted_cycle(published, name, cell):
    original, _ = read_battery_log(published(f"battery/original_layout/{name}"))
    converted, _ = read_battery_log(published(f"battery/{cell}.parquet"))
    np.testing.assert_allclose(
        original.voltage_v, converted.voltage_v[converted.cycle == 2], atol=1e-4
    )
    np.testing.assert_allclose(
        original.current_a, converted.current_a[converted.cycle == 2], atol=1e-3
    )


def test_published_battery_archive(published):
    folder = published("battery/original_layout/battery_archive")
    assert len(read_battery_log(next(folder.glob("*_timeseries.csv")))[0].time_s) == 15
    assert "no samples" in refusal(next(folder.glob("*_cycle_data.csv")))


def test_published_time_series_keep_the_contract(published):
    for path in published("battery").glob("*/timeseries/*.parquet"):
        log, skipped = read_battery_log(path)
        assert len(log.time_s) + skipped.total() == pq.read_metadata(path).num_rows
        assert np.isfinite([log.time_s, log.current_a, log.voltage_v]).all()
        assert ((np.diff(log.cycle) > 0) | (np.diff(log.time_s) >= 0)).all()


def test_importing_the_reader_loads_no_large_library():
    code = (
        "import sys, common.files.battery_logs; print({'pyarrow', 'openpyxl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(("thousand", "volts"), [("1,000", "3.6"), ("1.000", "3,6")])
def test_a_thousands_mark_in_the_time(write, thousand, volts):
    rows = (f"{time};1;{volts}" for time in ("900", thousand))
    log, _ = read_battery_log(write("time_s;current_a;voltage_v", *rows))
    assert log.time_s.tolist() == [900, 1000]


def test_a_workbook_whose_style_overflows_is_damaged(tmp_path):
    good = workbook(tmp_path / "good.xlsx", {"Log": [HEADER.split(","), [0, 1, 3.7]]})
    with zipfile.ZipFile(good) as source, zipfile.ZipFile(tmp_path / "log.xlsx", "w") as damaged:
        for name in source.namelist():
            damaged.writestr(name, source.read(name).replace(b'fontId="0"', b'fontId="4294967296"'))
    assert "damaged" in refusal(tmp_path / "log.xlsx")


@pytest.mark.parametrize("rows", [["\ufeff0,1,3"], ["\ufeff0,1,3", "1,1,3,,"]])
def test_a_byte_order_mark_below_the_header_is_text_however_the_rows_are_split(write, rows):
    assert "line 2, column 'time_s'" in refusal(write(HEADER, *rows))
