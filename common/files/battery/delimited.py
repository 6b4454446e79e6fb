"""Samples from delimited text, by the rules of `table.py` and `decimals.py` but a column at a time.

Arrow splits a regular file. One with ragged rows or doubtful quotes goes through `split_table`.
"""

import io
import re
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from common.errors import InputError
from common.files.battery.numbers import BadCellError, read_numbers
from common.files.battery.samples import (
    SAMPLES,
    Samples,
    check_rows,
    in_own_units,
    max_unpacked_bytes,
    with_units,
)
from common.files.parties import SUMMARY_IDS
from common.files.table import Header, Layout, Row, decode, quoted, read_bytes, split_table

CYCLE_SUMMARY = Layout(required={"min_current_a": (), "max_current_a": ()})
RECORD_LIST = Layout(required={"battery_id": (), "filename": ()})
MAX_LINE_CHARACTERS = 2**16

_LINE_END = re.compile(rb"\r\n?|\n")
_BATCH_ROWS = 2**16


class LogText:
    """A text whose header has been found."""

    def __init__(self, source: str, content: bytes) -> None:
        self._source = source
        self._content = content
        self._line_ends = content.count(b"\n") or content.count(b"\r")
        check_rows(source, self._line_ends - 1)
        self.header, rows = self._split()
        first = next(rows)
        self._first_line = first.line
        self._headings = self._used(self.header.cells)
        self._headings_with_units = self._headings
        if self.header.layout is SAMPLES and (
            completed := with_units(self._headings, self._used(first.cells))
        ):
            self._headings_with_units = completed
            self._first_line = next(rows, Row(first.line + 1, ())).line

    @classmethod
    def read(cls, path: Path) -> "LogText":
        content = read_bytes(path, max_unpacked_bytes(path.stat().st_size))
        if not content.isascii():
            decode(path, content)
        return cls(str(path), content)

    def samples(self) -> Samples:
        if self.header.layout is CYCLE_SUMMARY:
            raise InputError(
                f"{self._source}: holds a summary of each cycle and no samples; "
                "give the cell's file that ends in _timeseries.csv"
            )
        if self.header.layout is RECORD_LIST:
            raise InputError(f"{self._source}: holds a list of records and no samples")
        self._refuse_summary_row()
        try:
            values = read_numbers(self._split_by_arrow() or self._split_by_row())
        except BadCellError as bad:
            place = f"{self._place(bad.row)}, column {quoted(self._headings[bad.column])}"
            raise InputError(f"{place}: {bad}") from None
        return Samples(self._source, in_own_units(values, self._headings_with_units), self._place)

    def _refuse_summary_row(self) -> None:
        """With its label in a column that is not read, a row of sums would pass for a sample."""
        tail = self._content[-MAX_LINE_CHARACTERS:].rstrip(b" \t\r\n,;|").splitlines()[-1:]
        label = b"".join(tail).split(self.header.separator.encode())[0].strip(b'": ')
        if (text := label.decode(errors="replace")).lower() in SUMMARY_IDS:
            raise InputError(f"{self._source}, last row: {text!r} is not a sample; remove the row")

    def _used(self, cells: tuple[str, ...]) -> dict[str, str]:
        return {name: cells[index] for name, index in self.header.indexes.items()}

    def _split(self) -> tuple[Header, Iterator[Row]]:
        layouts = (SAMPLES, CYCLE_SUMMARY, RECORD_LIST)
        return split_table(self._source, self._lines(), layouts, len(self._content))

    def _lines(self) -> Iterator[str]:
        text = io.TextIOWrapper(io.BytesIO(self._content), encoding="utf-8-sig", newline="")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            check_rows(self._source, number - 1)
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{self._source}, line {number}: "
                    f"more than the limit of {MAX_LINE_CHARACTERS:,} characters"
                )
            yield line

    def _rows(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        """The line and the cells in use, of each row that has any."""
        used = itemgetter(*self.header.indexes.values())
        headings = used(self.header.cells)
        for line, row in self._split()[1]:
            if line >= self._first_line and any(cells := used(row)) and cells != headings:
                yield line, cells

    def _place(self, row: int) -> str:
        line, _ = next(islice(self._rows(), row, None))
        return f"{self._source}, line {line}"

    def _split_by_row(self) -> dict[str, pa.ChunkedArray]:
        chunks: dict[str, list[pa.Array]] = {name: [] for name in self.header.indexes}
        rows = self._rows()
        while batch := [cells for _, cells in islice(rows, _BATCH_ROWS)]:
            for name, cells in zip(chunks, zip(*batch, strict=True), strict=True):
                chunks[name].append(pa.array(cells, pa.string()))
        return {name: pa.chunked_array(arrays, pa.string()) for name, arrays in chunks.items()}

    def _split_by_arrow(self) -> dict[str, pa.ChunkedArray] | None:
        """The same rows as `_rows`, or None where Arrow cannot be trusted to find them."""
        ends_above = islice(_LINE_END.finditer(self._content), self._first_line - 1)
        start = max(end.end() for end in ends_above)
        names = {index: name for name, index in self.header.indexes.items()}
        try:
            table = csv.read_csv(
                pa.py_buffer(self._content).slice(start),
                csv.ReadOptions(
                    column_names=[names.get(at, str(at)) for at in range(len(self.header.cells))]
                ),
                csv.ParseOptions(delimiter=self.header.separator),
                csv.ConvertOptions(
                    include_columns=list(names.values()),
                    column_types=dict.fromkeys(names.values(), pa.string()),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if b'"' in self._content and not self._quotes_are_plain(table.num_rows):
            return None
        cells = {name: pc.utf8_trim_whitespace(table[name]) for name in names.values()}
        return self._without_empty_rows_and_headers(cells)

    def _quotes_are_plain(self, rows: int) -> bool:
        """Arrow lets an unclosed quote swallow rows, and takes a quote after a space as text."""
        lines = self._line_ends + (not self._content.endswith((b"\n", b"\r")))
        spaced = f'{self.header.separator} "'.encode() in self._content
        return rows == lines - self._first_line + 1 and not spaced

    def _without_empty_rows_and_headers(
        self, cells: dict[str, pa.ChunkedArray]
    ) -> dict[str, pa.ChunkedArray]:
        empty = header = True
        for name, heading in self._headings.items():
            empty = pc.and_(empty, pc.equal(cells[name], ""))
            header = pc.and_(header, pc.equal(cells[name], heading))
        kept = pc.invert(pc.or_(empty, header))
        if pc.all(kept).as_py():
            return cells
        return {name: column.filter(kept) for name, column in cells.items()}
