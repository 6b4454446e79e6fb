"""A workbook's sheets as text with one line a row, to be read by the same rules as a CSV."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import openpyxl

from common.errors import InputError
from common.files.table import MAX_COLUMNS

# Excel's own limit.
MAX_SHEET_ROWS = 2**20

_SYNTAX = re.compile(r'["\t\r\n]')


def sheets_as_text(path: Path, room: int, titles: re.Pattern[str]) -> list[tuple[str, bytes]]:
    """The sheets with such titles, or else the first. They may unpack to `room` bytes."""
    too_large = InputError(f"{path}: unpacks to more than the limit of {room // 2**20:,} MiB")
    texts = []
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > room:
                raise too_large
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                chosen = [sheet for sheet in book.worksheets if titles.match(sheet.title)]
                for sheet in chosen or [book.worksheets[0]]:
                    # Some programs state a sheet's size wrongly.
                    sheet.reset_dimensions()
                    lines = []
                    for line in _lines(path, sheet.iter_rows(values_only=True)):
                        # One long shared string can stand in every cell.
                        if (room := room - len(line)) < 0:
                            raise too_large
                        lines.append(line)
                    texts.append((sheet.title, _equally_wide(lines)))
    except InputError:
        raise
    # openpyxl passes on whatever a wrong value causes, in it or in its zip and XML readers.
    except Exception:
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
