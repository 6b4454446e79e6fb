"""Samples from the `Channel_*` sheets of an Arbin workbook, or the first sheet of any other.

Each sheet is turned into text with one line a row, so that it is read by the same rules as a CSV.
"""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np
import openpyxl
from openpyxl.utils.exceptions import InvalidFileException

from common.errors import InputError
from common.files.battery.delimited import LogText
from common.files.battery.samples import Samples, check_rows, joined, max_unpacked_bytes
from common.files.table import MAX_COLUMNS, quoted

# Excel's own limit.
MAX_SHEET_ROWS = 2**20

# Arbin's `Statistics_*` sheets have the same columns, and `Channel_Chart` has no samples.
_CHANNEL = re.compile(r"channel[_ ]?\d", re.IGNORECASE)
_SYNTAX = re.compile(r'["\t\r\n]')
# openpyxl passes on whatever its zip and XML readers raise.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(InvalidFileException, SyntaxError, LookupError, TypeError, ValueError),
)


def read_workbook(path: Path) -> Samples:
    sheets = []
    for name, content in _sheets_as_text(path):
        samples = LogText(f"{path}, sheet {quoted(name)}", content).samples()
        times = samples.columns["time_s"]
        span = (np.fmin.reduce(times, initial=np.inf), np.fmax.reduce(times, initial=-np.inf))
        sheets.append((span, name, samples))
        check_rows(str(path), sum(len(samples) for *_, samples in sheets))
    sheets.sort(key=lambda sheet: sheet[0])
    for ((_, end), earlier, _), ((start, _), later, _) in pairwise(sheets):
        if start < end:
            raise InputError(
                f"{path}: sheets {quoted(earlier)} and {quoted(later)} overlap in time, as "
                "different batteries do; save each battery in a file of its own"
            )
    return joined(str(path), [samples for *_, samples in sheets])


def _sheets_as_text(path: Path) -> list[tuple[str, bytes]]:
    room = max_unpacked_bytes(path.stat().st_size)
    too_large = InputError(f"{path}: unpacks to more than the limit of {room // 2**20:,} MiB")
    texts = []
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > room:
                raise too_large
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                channels = [sheet for sheet in book.worksheets if _CHANNEL.match(sheet.title)]
                for sheet in channels or [book.worksheets[0]]:
                    # Some programs state a sheet's size wrongly.
                    sheet.reset_dimensions()
                    lines = []
                    for line in _lines(path, sheet.iter_rows(values_only=True)):
                        # One long shared string can stand in every cell.
                        if (room := room - len(line)) < 0:
                            raise too_large
                        lines.append(line)
                    texts.append((sheet.title, _equally_wide(lines)))
    except _DAMAGE:
        raise InputError(f"{path}: damaged, locked by a password, or not a workbook") from None
    return texts


def _lines(path: Path, rows: Iterable[tuple[object, ...]]) -> Iterator[str]:
    for number, row in enumerate(rows, 1):
        if number > MAX_SHEET_ROWS:
            raise InputError(f"{path}: more than the limit of {MAX_SHEET_ROWS:,} rows in a sheet")
        if len(row) > MAX_COLUMNS:
            raise InputError(f"{path}, row {number}: more than the limit of {MAX_COLUMNS} columns")
        yield "\t".join(map(_cell_text, row))


def _cell_text(cell: object) -> str:
    if isinstance(cell, str):
        return _SYNTAX.sub(" ", cell)
    return "" if cell is None else str(cell)


def _equally_wide(lines: list[str]) -> bytes:
    """A sheet leaves out the empty cells at the end of a row."""
    tabs = max((line.count("\t") for line in lines), default=0)
    return "\n".join(line and line + "\t" * (tabs - line.count("\t")) for line in lines).encode()
