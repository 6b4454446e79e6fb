"""The small tables, and the fast reader of columns beside the plain reader of rows."""

import math
import re
from functools import partial

import numpy as np

from common.errors import InputError
from common.files.capacities import read_rated_capacities
from common.files.decimals import Numbers
from common.files.fleet import read_fleet
from common.files.number_columns import read_numbers
from common.files.parties import read_party
from common.files.prices import CREDIBLE_FACTOR, read_prices
from common.files.table import Layout, read_table, read_utf8
from common.files.text_columns import BadCellError, TextColumns
from common.members import ID_PATTERN
from tests.fuzz.forms import as_cells
from tests.fuzz.samples import lines
from tests.fuzz.target import Decoder, written

WORDS = (
    "id",
    "label",
    "total",
    "n/a",
    "£",
    "'",
    "\N{MINUS SIGN}",
    "e-3",
    "\r",
    "sep=;",
    "ok",
    "b7s",
)
NUMBERS = Layout({"a": (), "b": ()})
USUAL = {"e10": 1.4, "b7": 1.5}


def check_party(labelled, content, folder):
    party = read_party(written(folder, "party.csv", content), labelled=labelled)
    assert party.features.shape == (len(set(party.ids)), len(set(party.columns)))
    assert (abs(party.features) <= 1).all()
    assert (abs(party.labels) <= 1).all() if labelled else party.labels is None


def check_fleet(content, folder):
    ids = read_fleet(written(folder, "fleet.csv", content))
    assert len(set(ids)) == len(ids) > 0
    assert all(re.fullmatch(ID_PATTERN, each) for each in ids)


def check_prices(content, folder):
    prices = read_prices(written(folder, "prices.csv", content), USUAL)
    assert prices.keys() == USUAL.keys()
    for fuel, usual in USUAL.items():
        assert usual / CREDIBLE_FACTOR - 1e-6 <= prices[fuel] <= usual * CREDIBLE_FACTOR + 1e-6


def check_capacities(content, folder):
    cells, ratings = read_rated_capacities(written(folder, "capacity.csv", content))
    assert all(0 < rated_ah < math.inf and cell in cells for cell, rated_ah in ratings.items())
    for by_cycle in cells.values():
        assert list(by_cycle) == sorted(by_cycle)
        assert all(0 <= capacity_ah < math.inf for capacity_ah in by_cycle.values())


def check_columns(content, folder):
    path = written(folder, "numbers.csv", content)
    text = TextColumns("numbers", read_utf8(path, 2**20), [NUMBERS], 10_000)
    cells = {name: text.cells()[at] for name, at in text.header.indexes.items()}
    table = read_table(path, [NUMBERS])
    headings = [table.header[at] for at in table.indexes.values()]
    told = ((row, [table.cell(row, name) for name in cells]) for row in table.rows)
    rows = [row for row, used in told if any(used) and used != headings]
    for name, column in cells.items():
        assert column.to_pylist() == [table.cell(row, name) for row in rows]
    try:
        values = read_numbers(cells)
    except BadCellError as bad:
        raise text.error(bad) from None
    numbers = Numbers(table, list(cells))
    for name, column in values.items():
        try:
            plain = np.array([numbers.read(row, name) for row in rows], float)
        except InputError as error:
            raise AssertionError("only the fast reader takes it") from error
        assert np.array_equal(column, plain, equal_nan=True)


DECODERS = [
    Decoder(
        check_columns,
        as_cells,
        [lines("a,b,note", '1.5,-2e3,"x, y"', ",,", "a,b,note", "3,,"), b"Title\r\na;b\r\n1,5;n/a"],
    ),
    Decoder(partial(check_party, False), as_cells, [lines("id,a,b,", "1,0.5,-1,", "x,1e-3,0,")]),
    Decoder(partial(check_party, True), as_cells, [lines("Title", "id;a;label", '"1,234";0,5;1')]),
    Decoder(check_fleet, as_cells, [lines("Vehicle\tDriver", "Van 07\tA", "1234.0\t")]),
    Decoder(
        check_prices,
        as_cells,
        [lines("fuel,price", "E10,£1.399", "Diesel,1.479"), b"grade;ppl\ne10;139,9\nb7;147,9"],
    ),
    Decoder(
        check_capacities,
        as_cells,
        [lines("cell,cycle,capacity,ok,rated_ah", "a,2,1.05,1,1.1", "a,1,1.08,,", "b,1,,0,2")],
    ),
]
