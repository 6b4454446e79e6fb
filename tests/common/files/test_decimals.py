import pytest

from common.errors import InputError
from common.files.decimals import Numbers
from common.files.table import Layout, read_table


def read(write, texts):
    path = write("id;x", *(f"a;{text}" for text in texts))
    table = read_table(path, [Layout(required={"id": (), "x": ()})])
    numbers = Numbers(table, ["x"])
    return [numbers.read(row, "x") for row in table.rows]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["1.234", "-1\uff0e234", "7"], [1.234, -1.234, 7]),
        (["1,234", "7,5"], [1.234, 7.5]),
        (["0,125", "1.234,5", "1\u00a0234,5"], [0.125, 1234.5, 1234.5]),
        (["1,234.5", ".5", "+2.", "1.5E+01"], [1234.5, 0.5, 2, 15]),
        (["\u22123.5", "\uff11\uff12", "£0.30", "50 kW", "'12.5"], [-3.5, 12, 0.3, 50, 12.5]),
        (["", "NaN", "n/a"], [None, None, None]),
    ],
)
def test_spellings(write, texts, values):
    assert read(write, texts) == values


@pytest.mark.parametrize("texts", [["1,234"], ["1,234", "7.5"], ["1.234", "7,5"]])
def test_a_mark_that_the_file_does_not_settle_is_refused(write, texts):
    with pytest.raises(InputError, match=r"line 2, column 'x': '1.234' could be 1\.234 or 1234"):
        read(write, texts)


@pytest.mark.parametrize("text", ["inf", "1e999", "#DIV/0!", "about 5", "1_0", "1,2,3", "."])
def test_what_is_not_a_number_is_refused(write, text):
    with pytest.raises(InputError, match="is not a number"):
        read(write, [text])
