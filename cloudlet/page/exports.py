"""Rows as CSV, in which a spreadsheet finds no formula."""

import csv
import io
import re
from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec.structs import astuple

from cloudlet.page.pacing import Pace
from common.site import Record

# Where a cell would start with = + - or @, or with their full-width forms. Much of Europe's
# spreadsheets split a line at semicolons, and so start cells in the middle of ours.
_BEFORE_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def _cell(column: str, value: object) -> object:
    if isinstance(value, str):
        return _BEFORE_FORMULA.sub(r"\1'", value)
    if isinstance(value, float) and column.endswith("_at"):
        return datetime.fromtimestamp(value, UTC).isoformat(timespec="seconds")
    return value


async def as_csv(kind: type[Record], rows: Iterable[Record]) -> bytes:
    columns = kind.__struct_fields__
    # Excel takes a file for UTF-8 only if it starts with the mark.
    text = io.TextIOWrapper(encoded := io.BytesIO(), "utf-8-sig", newline="", write_through=True)
    writer = csv.writer(text)
    writer.writerow(columns)
    await Pace().in_batches(
        rows, lambda batch: writer.writerows(map(_cell, columns, astuple(row)) for row in batch)
    )
    return encoded.getvalue()
