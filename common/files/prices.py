"""A site's price file: a row for each fuel or plug that it sells."""

import re
from collections.abc import Mapping
from pathlib import Path

from common.errors import InputError
from common.files.decimals import Numbers
from common.files.table import Layout, Row, Table, heading_key, read_bytes, read_table

MAX_BYTES = 2**20
MAX_ROWS = 200
# Wider than any market moves, and narrow enough that no price fits in both pounds and pence.
CREDIBLE_FACTOR = 5

LAYOUT = Layout(
    required={
        "fuel": ("grade", "fuel_grade", "fuel_type", "product", "plug", "name"),
        "price": (
            *("price_per_litre", "price_per_liter", "price_per_kwh", "unit_price"),
            *("price_gbp", "price_eur", "price_pence", "price_p", "pence_per_litre", "ppl"),
        ),
    }
)
_OTHER_NAMES = {"b7s": "b7", "b7standard": "b7", "diesel": "b7", "b7p": "b7premium"}


def read_prices(path: Path, usual: Mapping[str, float]) -> dict[str, float]:
    """A price for each product in `usual`, whose own prices tell pence from pounds."""
    is_ended = read_bytes(path, MAX_BYTES).endswith((b"\n", b"\r"))
    table = read_table(path, [LAYOUT], max_rows=MAX_ROWS)
    if not is_ended:
        _refuse_if_cut(table)
    rows = _rows_by_product(table, usual)
    numbers, prices, first_in = Numbers(table, ["price"]), {}, dict[int, Row]()
    for product, row in rows.items():
        if (written := numbers.read(row, "price")) is None:
            raise table.error(row, "price", f"gives no price for {product}")
        per_unit = _parts_per_unit(table, row, written, usual[product])
        first_in.setdefault(per_unit, row)
        prices[product] = round(written / per_unit, 6)
    if len(first_in) > 1:
        cause = f"is in pence or cents, and line {first_in[1].line} is not; use one unit throughout"
        raise table.error(first_in[100], "price", cause)
    return prices


def _refuse_if_cut(table: Table) -> None:
    """Editors leave the last line open too, but then its price has all its decimals."""
    *others, last = (len(re.sub(r"\A\D*\d*", "", table.cell(row, "price"))) for row in table.rows)
    is_last_cell = table.indexes["price"] == len(table.header) - 1
    if is_last_cell and (not others or last < max(1, *others)):
        raise table.error(table.rows[-1], "price", "may be cut short; end the line if it is whole")


def _rows_by_product(table: Table, usual: Mapping[str, float]) -> dict[str, Row]:
    sold = {heading_key(product): product for product in usual}
    rows: dict[str, Row] = {}
    for row in table.rows:
        key = heading_key(table.text(row, "fuel"))
        if (product := sold.get(_OTHER_NAMES.get(key, key))) is not None:
            first = rows.setdefault(product, row)
            if table.cell(first, "price") != table.cell(row, "price"):
                raise table.error(row, "fuel", f"has another price on line {first.line}")
    if missing := [product for product in usual if product not in rows]:
        raise InputError(f"{table.path}: no row for {', '.join(missing)}, which this site sells")
    return rows


def _parts_per_unit(table: Table, row: Row, written: float, usual: float) -> int:
    for parts in (1, 100):
        if usual / CREDIBLE_FACTOR <= written / parts <= usual * CREDIBLE_FACTOR:
            return parts
    cause = f"is too far from the config's {usual:g} to be believed; correct one of them"
    raise table.error(row, "price", cause)
