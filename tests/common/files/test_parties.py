import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import InputError
from common.files.parties import read_party


@pytest.mark.parametrize(
    "lines",
    [
        ("id,Speed,load,label", "b,0.125,-1,1", "a,0,1,-0.5"),
        ("Speed ;Label;ID;load;", "0,125;1,000;b;\u22121;", "0;-5e-1;a;+1;"),
    ],
)
def test_a_station_table_keeps_its_order_and_names(write, lines):
    party = read_party(write(*lines), labelled=True)
    assert (party.ids, party.columns) == (("b", "a"), ("Speed", "load"))
    assert party.features.tolist() == [[0.125, -1], [0, 1]]
    assert party.labels.tolist() == [1, -0.5]


def test_a_vehicle_table_has_no_labels(write):
    assert read_party(write("id,x", "a,0"), labelled=False).labels is None
    with pytest.raises(InputError, match="takes no 'label' column"):
        read_party(write("id,x,Label", "a,0,0"), labelled=False)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (("id,x,label", "a,1.001,0"), r"line 2, column 'x': '1.001' is outside \[-1, 1\]"),
        (("id,x,label", "a,0,-2"), "line 2, column 'label': '-2' is outside"),
        (("id,x,label", "a,NaN,0"), "'NaN' is not a number"),
        (("id,x,label", "a,0_1,0"), "'0_1' is not a number"),
        (("id,x,label", "a,,0"), "column 'x': the cell is empty"),
        (("id,x,label", ",0,0"), "every row needs an id"),
        (("id,x,label", "a,0,0", "a,0,0"), r"line 3.*duplicate of the id on line 2"),
        (("id,x,X,label", "a,0,0,0"), "two columns are named 'X'"),
        (("id,x,label", "a,0,5,0"), "line 2: expected 3 cells, found 4"),
        (("id,x,label", "a,0,0", "Total,0,0"), r"line 3.*summary row"),
        ((",id,x,label", "0,a,0,0"), "column 1: '0' has no heading"),
        (("id,x", "a,0"), "missing column label"),
        (("id,label", "a,0"), "0 feature columns"),
        (("id,label" + "".join(f",x{n}" for n in range(51)), "a" + ",0" * 52), "takes 1 to 50"),
        (("id,x,label",), "no rows"),
        (("id,x,label", *["a,0,0"] * 100_001), "limit of 100,000 rows"),
    ],
)
def test_a_bad_table_is_refused(write, lines, message):
    with pytest.raises(InputError, match=message):
        read_party(write(*lines), labelled=True)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(values=st.lists(st.floats(-1, 1), min_size=1, max_size=5), mark=st.sampled_from(".,"))
def test_values_are_read_exactly(tmp_path_factory, values, mark):
    path = tmp_path_factory.getbasetemp() / "party.csv"
    rows = [f"{n};{value!r}".replace(".", mark) for n, value in enumerate(values)]
    path.write_text("\n".join(["id;x", *rows]))
    assert read_party(path, labelled=False).features[:, 0].tolist() == values
