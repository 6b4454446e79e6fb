"""A fleet list: one vehicle a row, by its id. Other columns are passed over."""

import re
from pathlib import Path

from common.errors import InputError
from common.files.table import Layout, read_table
from common.members import ID_PATTERN
from common.model.privacy import LARGEST_COHORT

LAYOUT = Layout({"id": ("vehicle id", "vehicle", "fleet number", "unit", "name")})
NOT_AN_ID = "is not an id: up to 40 letters a to z, digits and hyphens"
TOTALS = ("total", "totals", "subtotal", "grand-total")


def tidy_id(text: str) -> str | None:
    """`Van 07` and `van_07` are both `van-07`. None if it cannot be an id."""
    tidied = re.sub(r"[\s_]+", "-", text.strip().lower())
    return tidied if re.match(ID_PATTERN, tidied) else None


def read_fleet(path: Path) -> list[str]:
    table, lines = read_table(path, [LAYOUT], max_rows=LARGEST_COHORT), dict[str, int]()
    for row in table.rows:
        member = tidy_id(table.identifier(row, "id"))
        if member is None:
            raise table.error(row, "id", NOT_AN_ID)
        if member in TOTALS:
            raise table.error(row, "id", "looks like a spreadsheet's total; remove the row")
        if lines.setdefault(member, row.line) != row.line:
            raise InputError(f"{table.place(row)}: {member} is also on line {lines[member]}")
    return list(lines)
