import csv
import gzip
import lzma

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import InputError
from common.files import table as table_module
from common.files.table import Layout, read_table

LAYOUT = Layout(required={"id": (), "energy_kwh": ("kwh",)}, optional={"note": ()})


def cells(path):
    table = read_table(path, [LAYOUT])
    return [(table.identifier(row, "id"), table.cell(row, "energy_kwh")) for row in table.rows]


@pytest.mark.parametrize(
    "text",
    [
        "id,energy_kwh\n1200,5",
        "\ufeffid;energy_kwh\r\n1200;5\r\n",
        "id\tenergy_kwh\r1200\t5\r",
        "sep=|\nid|energy_kwh\n1200|5\n",
        'Visits; by "id, all\n\n,,\nID,Energy (kWh)\n\n1200,5\n , \n',
        ' Id , "Energy\nkWh",,\n 1200 , "5"\n',
        "kWh,id\n5,1200,,\n",
        "id,kwh\nid,kwh\n1200.0,5\n",
        'id,kwh\n"1,200",5\n',
        "id,kwh\n\u200b1200,5\n",
    ],
)
def test_ways_of_saving_give_the_same_cells(write, text):
    assert cells(write(text)) == [("1200", "5")]


@pytest.mark.parametrize(("name", "compress"), [("t.GZ", gzip.compress), ("t.xz", lzma.compress)])
def test_compressed_files_open_unless_cut_short(tmp_path, name, compress):
    path, content = tmp_path / name, compress(b"id,kwh\n007,5\n")
    path.write_bytes(content)
    assert cells(path) == [("007", "5")]
    path.write_bytes(content[:-12])
    with pytest.raises(InputError, match="damaged"):
        cells(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"id,kwh\n\n", "no rows below the header on line 1"),
        (b"id,kwh\ncaf\xe9,1\n", "line 2: not UTF-8 text; save it as CSV UTF-8"),
        ("id,kwh\n".encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04\x00\x00", "binary data"),
        (b"Title\nid;note\n1;a\n", "line 2: missing column energy_kwh"),
        (b"1,2\n", "no header found: missing columns id, energy_kwh"),
        (b"id,kwh,KWH\n1,2,3\n", "two columns are named"),
        (b'Title\nid,kwh\n"a\nb",1\nc,1,5\n', "line 5: expected 2 cells, found 3"),
        (b"id,kwh,note\na,1\n", "line 2: expected 3 cells, found 2"),
        (b'id,kwh\na,"1\nb,2\n', "line 2: check the quotes"),
        (b"id,kwh" + b"," * 300 + b"\na,1\n", "limit of 256 columns"),
    ],
)
def test_an_unusable_file_gets_one_line_with_its_name_and_the_cause(tmp_path, content, message):
    path = tmp_path / "table.csv"
    path.write_bytes(content)
    with pytest.raises(InputError, match=message) as refusal:
        cells(path)
    assert str(refusal.value).startswith(str(path))
    assert str(refusal.value).isprintable()


def test_a_missing_file_and_a_directory_are_input_errors(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        cells(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="cannot be read"):
        cells(tmp_path)


def test_the_byte_limit_applies_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "MAX_BYTES", 2**20)
    path = tmp_path / "table.csv.gz"
    path.write_bytes(gzip.compress(b"id,kwh\n" + b"a,1\n" * 2**18))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        cells(path)


def test_the_row_limit_is_inclusive(write):
    path = write("id,kwh", "a,1", "b,2")
    assert len(read_table(path, [LAYOUT], max_rows=2).rows) == 2
    with pytest.raises(InputError, match="limit of 1 rows"):
        read_table(path, [LAYOUT], max_rows=1)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    notes=st.lists(st.text(',;|\t"\n aé', max_size=8), min_size=1, max_size=5),
    separator=st.sampled_from(table_module.SEPARATORS),
)
def test_cell_contents_never_change_the_separator(tmp_path_factory, notes, separator):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [("id", "kwh"), *(("a", note) for note in notes)]
        csv.writer(file, delimiter=separator).writerows(rows)
    assert cells(path) == [("a", note.strip()) for note in notes]
