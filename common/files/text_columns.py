"""Delimited text by the rules of `table.py`, but a column at a time.

Arrow splits a regular file. One with ragged rows or doubtful quotes goes through `split_table`.
"""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from common.errors import InputError
from common.files.table import Header, Layout, Row, limit_rows, quoted, split_table

MAX_LINE_CHARACTERS = 2**16

_LINE_END = re.compile(rb"\r\n?|\n")
_BATCH_ROWS = 2**14


class BadCellError(Exception):
    """A cell cannot be read. `row` counts from the first below the header."""

    def __init__(self, column: str, row: int, message: str) -> None:
        super().__init__(message)
        self.column = column
        self.row = row


class TextColumns:
    """UTF-8 text whose header has been found."""

    def __init__(
        self,
        source: str,
        content: bytes,
        layouts: Sequence[Layout],
        max_rows: int,
        *,
        every_column: bool = False,
    ) -> None:
        self.source = source
        self._content = content
        self._layouts = layouts
        self._max_rows = max_rows
        self._line_ends = content.count(b"\n") or content.count(b"\r")
        limit_rows(source, self._line_ends - 1, max_rows)
        self.header, rows = self._split()
        self.first_row = next(rows)
        self._first_line = self.first_row.line
        self._used = list(self.header.indexes.values())
        others = [at for at in range(len(self.header.cells)) if at not in self._used]
        self._wanted = self._used + others * every_column

    def skip_first_row(self) -> None:
        beyond = Row(self.first_row.line + 1, ())
        self._first_line = next(islice(self._split()[1], 1, None), beyond).line

    def cells(self) -> dict[int, pa.ChunkedArray]:
        """By the column's index. Those of the layout's columns are stripped."""
        return self._split_by_arrow() or self._split_by_row()

    def place(self, row: int) -> str:
        line, _ = next(islice(self._rows(), row, None))
        return f"{self.source}, line {line}"

    def error(self, bad: BadCellError) -> InputError:
        heading = self.header.cells[self.header.indexes[bad.column]]
        return InputError(f"{self.place(bad.row)}, column {quoted(heading)}: {bad}")

    def _split(self) -> tuple[Header, Iterator[Row]]:
        return split_table(self.source, self._lines(), self._layouts, len(self._content))

    def _lines(self) -> Iterator[str]:
        text = io.TextIOWrapper(io.BytesIO(self._content), encoding="utf-8-sig", newline="")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            limit_rows(self.source, number - 1, self._max_rows)
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{self.source}, line {number}: "
                    f"more than the limit of {MAX_LINE_CHARACTERS:,} characters"
                )
            yield line

    def _rows(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        """The line and the cells in use, of each row that has any."""
        used = itemgetter(*self._wanted)
        headings = used(self.header.cells)
        for line, row in self._split()[1]:
            if line >= self._first_line and any(cells := used(row)) and cells != headings:
                yield line, cells

    def _split_by_row(self) -> dict[int, pa.ChunkedArray]:
        chunks: dict[int, list[pa.Array]] = {at: [] for at in self._wanted}
        rows = self._rows()
        while batch := [cells for _, cells in islice(rows, _BATCH_ROWS)]:
            for at, cells in zip(self._wanted, zip(*batch, strict=True), strict=True):
                chunks[at].append(pa.array(cells, pa.string()))
        return {at: pa.chunked_array(arrays, pa.string()) for at, arrays in chunks.items()}

    def _split_by_arrow(self) -> dict[int, pa.ChunkedArray] | None:
        """The same rows as `_rows`, or None where Arrow cannot be trusted to find them."""
        ends = islice(_LINE_END.finditer(self._content), self._first_line - 2, None)
        if (end_above := next(ends, None)) is None:
            return None
        names = [str(at) for at in self._wanted]
        try:
            table = csv.read_csv(
                # From the line end, or Arrow would drop a byte-order mark that starts the row.
                pa.py_buffer(self._content).slice(end_above.start()),
                csv.ReadOptions(column_names=[str(at) for at in range(len(self.header.cells))]),
                csv.ParseOptions(delimiter=self.header.separator),
                csv.ConvertOptions(
                    include_columns=names,
                    column_types=dict.fromkeys(names, pa.string()),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if b'"' in self._content and not self._quotes_are_plain(table.num_rows):
            return None
        cells = dict(zip(self._wanted, table.columns, strict=True))
        cells |= {at: pc.utf8_trim_whitespace(cells[at]) for at in self._used}
        return self._without_empty_rows_and_headers(cells)

    def _quotes_are_plain(self, rows: int) -> bool:
        """Arrow lets an unclosed quote swallow rows, and takes a quote after a space as text."""
        lines = self._line_ends + (not self._content.endswith((b"\n", b"\r")))
        spaced = f'{self.header.separator} "'.encode() in self._content
        return rows == lines - self._first_line + 1 and not spaced

    def _without_empty_rows_and_headers(
        self, cells: dict[int, pa.ChunkedArray]
    ) -> dict[int, pa.ChunkedArray]:
        empty = header = True
        for at, column in cells.items():
            stripped = column if at in self._used else pc.utf8_trim_whitespace(column)
            empty = pc.and_(empty, pc.equal(stripped, ""))
            header = pc.and_(header, pc.equal(stripped, self.header.cells[at]))
            if not pc.any(dropped := pc.or_(empty, header)).as_py():
                return cells
        return {at: column.filter(pc.invert(dropped)) for at, column in cells.items()}
