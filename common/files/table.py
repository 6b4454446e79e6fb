"""Delimited text as people and spreadsheets save it, matched against known layouts.

The header decides the separator: it is the first line that, split by one of the separators,
names every column of a layout. Whatever stands above it, Excel's `sep=` included, is a title.
"""

import csv
import gzip
import io
import lzma
import re
import unicodedata
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from common.errors import InputError

# The largest party table, written at full precision, is about 105 MB.
MAX_BYTES = 128 * 2**20
MAX_ROWS = 500_000
# Empty lines count too: a sheet saved down to its last row has 2**20.
MAX_LINES = 2_000_000
MAX_COLUMNS = 256
MAX_TITLE_LINES = 50
SEPARATORS = ",;\t|"

_ZERO_WIDTH = re.compile("[\u200b\u2060\ufeff]")
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_FORMATTED_INTEGER = re.compile(r"(\d+|[1-9]\d{0,2}(?:[, ]\d{3})+)(?:\.0+)?")


class UnknownLayoutError(InputError):
    """No header fits a layout. The nearest one has `matched` of its required columns."""

    def __init__(self, message: str, matched: int = 0) -> None:
        super().__init__(message)
        self.matched = matched


@dataclass(frozen=True)
class Layout:
    """Columns by the name that messages use, each with its other names, the likeliest first."""

    required: Mapping[str, tuple[str, ...]]
    optional: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def find(self, header: Sequence[str]) -> dict[str, int]:
        indexes = {heading_key(heading): index for index, heading in enumerate(header)}
        found = {}
        for column, aliases in {**self.required, **self.optional}.items():
            if keys := [key for key in map(heading_key, (column, *aliases)) if key in indexes]:
                found[column] = indexes[keys[0]]
        return found


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]


class Header(NamedTuple):
    layout: Layout
    cells: tuple[str, ...]
    indexes: dict[str, int]
    separator: str


@dataclass(frozen=True)
class Table:
    """At least one row, each as wide as the header and with its cells stripped."""

    path: Path
    layout: Layout
    header: tuple[str, ...]
    indexes: Mapping[str, int]
    rows: tuple[Row, ...]

    def cell(self, row: Row, column: str) -> str:
        """The cell as written, or "" where the file lacks this optional column."""
        index = self.indexes.get(column)
        return "" if index is None else row.cells[index]

    def text(self, row: Row, column: str) -> str:
        return plain_text(self.cell(row, column))

    def identifier(self, row: Row, column: str) -> str:
        return plain_id(self.cell(row, column))

    def place(self, row: Row) -> str:
        return f"{self.path}, line {row.line}"

    def error(self, row: Row, column: str | int, cause: str) -> InputError:
        """An error that quotes the cell. `cause` continues the sentence: "is not a number"."""
        index = self.indexes[column] if isinstance(column, str) else column
        value = quoted(row.cells[index]) if row.cells[index] else "the cell"
        heading = quoted(self.header[index]) if self.header[index] else index + 1
        return InputError(f"{self.place(row)}, column {heading}: {value} {cause}")


@lru_cache(maxsize=4096)
def heading_key(heading: str) -> str:
    """`Energy (kWh)`, `energy_kwh` and `EnergyKWh` are the same heading."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold())


def plain_text(cell: str) -> str:
    """The cell on one line, safe to print, and equal to any text that looks the same."""
    visible = _ZERO_WIDTH.sub("", cell)
    return unicodedata.normalize("NFC", _SPACE_OR_CONTROL.sub(" ", visible)).strip()


def plain_id(cell: str) -> str:
    """An id is text, but a spreadsheet may have saved 1234 as 1234.0 or 1,234."""
    if cell.isascii() and cell.isalnum():
        return cell
    text = plain_text(cell)
    integer = _FORMATTED_INTEGER.fullmatch(text)
    return re.sub("[, ]", "", integer[1]) if integer else text


def limit_rows(source: object, rows: int, max_rows: int) -> None:
    if rows > max_rows:
        raise InputError(f"{source}: more than the limit of {max_rows:,} rows")


def quoted(text: str) -> str:
    return repr(text if len(text) <= 70 else text[:67] + "...")


def read_table(path: Path, layouts: Sequence[Layout], *, max_rows: int = MAX_ROWS) -> Table:
    lines = io.StringIO(decode(path, read_bytes(path, MAX_BYTES)), newline="")
    header, records = split_table(str(path), lines, layouts, MAX_LINES)
    rows = tuple(islice(records, max_rows + 1))
    limit_rows(path, len(rows), max_rows)
    return Table(path, header.layout, header.cells, header.indexes, rows)


def split_table(
    source: str, lines: Iterator[str], layouts: Sequence[Layout], max_lines: int
) -> tuple[Header, Iterator[Row]]:
    """The header, and one or more rows that are read only as they are asked for."""
    top = list(islice(lines, MAX_TITLE_LINES + 1))
    title_lines, separator, layout = find_header(source, top, layouts)
    records = _split(source, chain(top[title_lines:], lines), separator, title_lines, max_lines)
    line, cells = next(records)
    header = Header(layout, cells, find_once(f"{source}, line {line}", layout, cells), separator)
    rows = _fit_to_header(source, records, cells)
    if (first := next(rows, None)) is None:
        raise InputError(f"{source}: no rows below the header on line {line}")
    return header, chain([first], rows)


def find_once(place: str, layout: Layout, header: Sequence[str]) -> dict[str, int]:
    indexes = layout.find(header)
    keys = [heading_key(heading) for heading in header]
    for column, index in indexes.items():
        if keys.count(keys[index]) > 1:
            raise InputError(f"{place}: two columns are named {column!r}")
    return indexes


def read_bytes(path: Path, max_bytes: int) -> bytes:
    too_large = InputError(f"{path}: more than the limit of {max_bytes // 2**20:,} MiB of text")
    content = io.BytesIO()
    with _reading(path) as file:
        if path.stat().st_size > max_bytes:
            raise too_large
        while content.write(file.read(2**20)):
            if content.tell() > max_bytes:
                raise too_large
    return content.getvalue()


def read_utf8(path: Path, max_bytes: int) -> bytes:
    content = read_bytes(path, max_bytes)
    if not content.isascii():
        decode(path, content)
    return content


def first_lines(path: Path) -> list[str]:
    """Enough to tell what kind of file it is, however large."""
    with _reading(path) as file:
        text = file.read(2**18).decode("utf-8-sig", errors="replace")
    return list(islice(io.StringIO(text, newline=""), MAX_TITLE_LINES + 1))


def is_workbook(path: Path) -> bool:
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{path}: this kind of workbook is not read; save it as .xlsx or CSV")
    return path.suffix.lower() in (".xlsx", ".xlsm")


def is_json(top: Sequence[str]) -> bool:
    return re.match(r"\s*(\{|\[\s*[\]{])", "".join(top)) is not None


@contextmanager
def _reading(path: Path) -> Iterator[io.BufferedIOBase]:
    try:
        with _open(path) as file:
            yield file
    except (gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError):
        raise InputError(f"{path}: damaged, or not compressed as its name says") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from None


def decode(path: Path, content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save it as CSV UTF-8") from None


def _open(path: Path) -> io.BufferedIOBase:
    match path.suffix.lower():
        case ".gz":
            return gzip.open(path)
        case ".xz":
            return lzma.open(path)
    return path.open("rb")


def find_header(source: str, top: list[str], layouts: Sequence[Layout]) -> tuple[int, str, Layout]:
    """The number of lines above the header, the separator and the layout."""
    if not any(line.strip() for line in top):
        raise InputError(f"{source}: the file is empty")
    most_found, place, absent = 0, f"{source}: no header found", list(layouts[0].required)
    for start in range(len(top)):
        for separator in SEPARATORS:
            try:
                cells = next(csv.reader(top[start:], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            for layout in layouts:
                found = layout.find(cells[:MAX_COLUMNS])
                missing = [column for column in layout.required if column not in found]
                if not missing:
                    return start, separator, layout
                matched = len(layout.required) - len(missing)
                if matched and (matched, -len(missing)) > (most_found, -len(absent)):
                    most_found = matched
                    place, absent = f"{source}, line {start + 1}", missing
    if not most_found and "\0" in "".join(top):
        raise InputError(f"{source}: binary data, not UTF-8 text; save it as CSV UTF-8")
    columns = f"column{'s' * (len(absent) > 1)} {', '.join(absent)}"
    raise UnknownLayoutError(f"{place}: missing {columns}", most_found)


def _split(
    source: str, lines: Iterator[str], separator: str, title_lines: int, max_lines: int
) -> Iterator[Row]:
    # Without `strict`, one unclosed quote would swallow the rows below it unnoticed.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = title_lines + 1
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                raise InputError(
                    f"{source}, line {line}: more than the limit of {MAX_COLUMNS} columns"
                )
            if line > max_lines:
                raise InputError(f"{source}: more than the limit of {max_lines:,} lines")
            if any(stripped := tuple(map(str.strip, cells))):
                yield Row(line, stripped)
            line = title_lines + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: check the quotes in this row ({error})") from None


def _fit_to_header(source: str, records: Iterator[Row], header: tuple[str, ...]) -> Iterator[Row]:
    """Only trailing empty columns may come and go: any other misfit means shifted cells."""
    width = len(header)
    named = max(index for index, heading in enumerate(header) if heading) + 1
    for line, cells in records:
        if len(cells) < named or any(cells[width:]):
            fix = (
                "complete or remove the row"
                if len(cells) < named
                else "quote cells with separators"
            )
            raise InputError(
                f"{source}, line {line}: expected {named} cells, found {len(cells)}; {fix}"
            )
        # Exports that were joined end to end repeat their header.
        if cells != header:
            yield Row(line, cells[:width] + ("",) * (width - len(cells)))
