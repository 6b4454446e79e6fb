"""Measured capacities, one cycle of one cell a row. Other columns are passed over."""

from collections.abc import Iterator
from pathlib import Path

from common.errors import InputError
from common.files.decimals import Numbers
from common.files.table import Layout, Row, Table, read_table

LAYOUT = Layout(
    required={
        "cell": ("cell id", "battery id", "battery"),
        "cycle": ("cycle index", "cycle number"),
        "capacity_ah": ("discharge capacity (Ah)", "capacity"),
    },
    optional={"ok": (), "rated_ah": ("rated capacity (Ah)", "nominal capacity (Ah)")},
)
_FLAGS = {"": True, "1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}


def read_capacities(path: Path) -> dict[str, dict[int, float]]:
    """Ah by cell, then by rising cycle. Rows with `ok` = 0 or no capacity are left out."""
    return read_rated_capacities(path)[0]


def read_rated_capacities(path: Path) -> tuple[dict[str, dict[int, float]], dict[str, float]]:
    """The capacities, and the rated Ah of each cell for which the file gives one."""
    table = read_table(path, [LAYOUT])
    numbers = Numbers(table, ("cycle", "capacity_ah", "rated_ah"))
    cells: dict[str, dict[int, float]] = {}
    ratings: dict[str, float] = {}
    for row in _rows_marked_ok(table):
        if (capacity_ah := numbers.read(row, "capacity_ah")) is None:
            continue
        if capacity_ah < 0:
            raise table.error(row, "capacity_ah", "is negative; give the charge delivered in Ah")
        if not (cell := table.identifier(row, "cell")):
            raise table.error(row, "cell", "is empty; name the cell in every row")
        if (cycle := _read_cycle(table, numbers, row)) in cells.setdefault(cell, {}):
            raise table.error(row, "cycle", f"comes twice for {cell}; remove one of the rows")
        cells[cell][cycle] = capacity_ah
        if (rated_ah := numbers.read(row, "rated_ah")) is not None:
            if rated_ah <= 0:
                raise table.error(row, "rated_ah", "is not above 0")
            if ratings.setdefault(cell, rated_ah) != rated_ah:
                raise table.error(row, "rated_ah", f"differs from {cell}'s {ratings[cell]:g} above")
    if not cells:
        raise InputError(f"{path}: every row has `ok` = 0 or no capacity")
    return {cell: dict(sorted(by_cycle.items())) for cell, by_cycle in cells.items()}, ratings


def _rows_marked_ok(table: Table) -> Iterator[Row]:
    for row in table.rows:
        if (ok := _FLAGS.get(table.cell(row, "ok").lower())) is None:
            raise table.error(row, "ok", "is neither 1 nor 0")
        if ok:
            yield row


def _read_cycle(table: Table, numbers: Numbers, row: Row) -> int:
    cycle = numbers.read(row, "cycle")
    if cycle is None or cycle < 0 or not cycle.is_integer():
        raise table.error(row, "cycle", "is not a whole number from 0 up")
    return int(cycle)
