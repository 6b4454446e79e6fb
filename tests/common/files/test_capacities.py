import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import InputError
from common.files.capacities import read_capacities, read_rated_capacities

HEADER = "cell,cycle,capacity_ah,ok,rated_ah"


def test_rows_not_ok_or_without_a_capacity_are_left_out(write):
    path = write(HEADER, "a,1,2.0,1,", "a,2,junk,0,", "a,3,,1,", "a,4,1.9,,", "b,1,1,FALSE,")
    assert read_capacities(path) == {"a": {1: 2.0, 4: 1.9}}


def test_a_spreadsheet_with_decimal_commas_and_other_headings_is_read(write):
    path = write("Battery ID;Cycle_Index;Discharge Capacity (Ah)", "7;1;1,95", "7;2;1,875")
    assert read_capacities(path) == {"7": {1: 1.95, 2: 1.875}}


def test_a_rating_given_once_holds_for_its_cell_alone(write):
    path = write(HEADER, "a,1,2.0,1,2.2", "a,2,1.9,1,", "b,1,1.0,1,")
    assert read_rated_capacities(path)[1] == {"a": 2.2}


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("a,1,1.9,1,", "'cycle': '1' comes twice for a"),
        ("a,1.5,1.9,1,", "'cycle': '1.5' is not a whole number"),
        ("a,-1,1.9,1,", "'cycle': '-1' is not a whole number"),
        ("a,,1.9,1,", "'cycle': the cell is not a whole number"),
        ("a,2,-1.9,1,", "'capacity_ah': '-1.9' is negative"),
        ("a,2,full,1,", "'capacity_ah': 'full' is not a number"),
        (",2,1.9,1,", "'cell': the cell is empty"),
        ("a,2,1.9,maybe,", "'ok': 'maybe' is neither 1 nor 0"),
        ("a,2,1.9,1,0", "'rated_ah': '0' is not above 0"),
        ("a,2,1.9,1,3", "'rated_ah': '3' differs from a's 2.2 above"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(write, row, complaint):
    with pytest.raises(InputError, match=f"table.csv, line 3, column {complaint}"):
        read_capacities(write(HEADER, "a,1,2.0,1,2.2", row))


def test_a_file_with_nothing_usable_is_refused(write):
    with pytest.raises(InputError, match="every row has `ok` = 0"):
        read_capacities(write(HEADER, "a,1,2.0,0,"))


@given(
    st.dictionaries(
        st.tuples(st.sampled_from("abc"), st.integers(0, 9999)), st.floats(0, 900), min_size=1
    )
)
def test_rows_in_any_order_come_back_by_cell_and_rising_cycle(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("capacities") / "capacity.csv.gz"
    lines = [f"{cell},{cycle},{ah!r}\n" for (cell, cycle), ah in rows.items()]
    path.write_bytes(gzip.compress("".join(["cell,cycle,capacity_ah\n", *lines]).encode()))
    cells = read_capacities(path)
    assert {(cell, cycle): ah for cell in cells for cycle, ah in cells[cell].items()} == rows
    assert all(list(by_cycle) == sorted(by_cycle) for by_cycle in cells.values())


def test_the_published_laboratory_cells_are_read(published):
    cells = read_capacities(published("battery/calce_cs2/capacity.csv"))
    assert list(cells) == ["CS2_35", "CS2_36", "CS2_38"]
    assert cells["CS2_35"][1] == 1.13846
