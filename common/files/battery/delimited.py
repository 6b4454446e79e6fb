"""Samples from delimited text."""

from pathlib import Path

import pyarrow.compute as pc

from common.errors import InputError
from common.files.battery import samples
from common.files.battery.samples import (
    SAMPLES,
    Samples,
    in_own_units,
    max_unpacked_bytes,
    with_units,
)
from common.files.number_columns import read_numbers, without_thousands
from common.files.parties import SUMMARY_IDS
from common.files.table import Layout, read_utf8
from common.files.text_columns import MAX_LINE_CHARACTERS, BadCellError, TextColumns

CYCLE_SUMMARY = Layout(required={"min_current_a": (), "max_current_a": ()})
RECORD_LIST = Layout(required={"battery_id": (), "filename": ()})
LAYOUTS = (SAMPLES, CYCLE_SUMMARY, RECORD_LIST)


class LogText(TextColumns):
    def __init__(self, source: str, content: bytes) -> None:
        super().__init__(source, content, LAYOUTS, samples.MAX_ROWS)
        self._headings = self._by_name(self.header.cells)
        if self.header.layout is SAMPLES and (
            completed := with_units(self._headings, self._by_name(self.first_row.cells))
        ):
            self._headings = completed
            self.skip_first_row()

    @classmethod
    def read(cls, path: Path) -> "LogText":
        return cls(str(path), read_utf8(path, max_unpacked_bytes(path.stat().st_size)))

    def samples(self) -> Samples:
        if self.header.layout is CYCLE_SUMMARY:
            raise InputError(
                f"{self.source}: holds a summary of each cycle and no samples; "
                "give the cell's file that ends in _timeseries.csv"
            )
        if self.header.layout is RECORD_LIST:
            raise InputError(f"{self.source}: holds a list of records and no samples")
        self._refuse_summary_row()
        columns = self.cells()
        cells = {name: columns[at] for name, at in self.header.indexes.items()}
        # A logger's 1.234 s is a fraction, so only a file with commas in its numbers is in doubt.
        if any(pc.any(pc.match_substring(each, ",")).as_py() for each in cells.values()):
            cells["time_s"] = without_thousands(cells, "time_s")
        try:
            values = read_numbers(cells)
        except BadCellError as bad:
            raise self.error(bad) from None
        return Samples(self.source, in_own_units(values, self._headings), self.place)

    def _refuse_summary_row(self) -> None:
        """With its label in a column that is not read, a row of sums would pass for a sample."""
        tail = self._content[-MAX_LINE_CHARACTERS:].rstrip(b" \t\r\n,;|").splitlines()[-1:]
        label = b"".join(tail).split(self.header.separator.encode())[0].strip(b'": ')
        if (text := label.decode(errors="replace")).lower() in SUMMARY_IDS:
            raise InputError(f"{self.source}, last row: {text!r} is not a sample; remove the row")

    def _by_name(self, cells: tuple[str, ...]) -> dict[str, str]:
        return {name: cells[index] for name, index in self.header.indexes.items()}
