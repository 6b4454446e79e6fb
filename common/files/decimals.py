"""Numbers with a decimal point or comma. What `1,234` means is settled by the rest of the file."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from common.files.table import Row, Table

# As C's printf writes it, on Linux and on Windows.
_NANS = (f"{sign}nan{kind}" for sign in ("", "+", "-") for kind in ("", "(ind)"))
MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "null", "none", *_NANS})
# Far past any measurement, and small enough that sums and products of two stay finite.
LARGEST = 1e150

# A leading apostrophe is how exports keep a spreadsheet from reformatting a cell.
_DECORATION = re.compile(r"\A['£€$] ?| ?(?:[£€$]|kwh?)\Z")
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{groups}]\d{{3}})+)(?:[{mark}]\d*)?(?:e[+-]?\d+)?"
    )
    for mark, groups in {".": ", '", ",": ". '"}.items()
}


def readings(text: str) -> dict[str, float]:
    """The values that `text` can stand for, by the decimal mark that gives each."""
    plain = unicodedata.normalize("NFKC", text).lower().replace("\N{MINUS SIGN}", "-")
    plain = _DECORATION.sub("", plain)
    values = {}
    for mark, spelling in _SPELLINGS.items():
        if spelling.fullmatch(plain):
            try:
                value = float(re.sub(rf"[^\de+\-{mark}]", "", plain).replace(",", "."))
            except ValueError:
                continue
            if abs(value) < LARGEST:
                values[mark] = value
    return values


def shown_marks(cells: Iterable[dict[str, float]]) -> set[str]:
    """The decimal marks of the cells that can be read in one way only."""
    return {mark for values in cells if len(values) == 1 for mark in values}


def settle(values: dict[str, float], marks: set[str]) -> float:
    """The reading that the file's `marks` bear out. A ValueError's text is the cause."""
    if not values:
        raise ValueError("is not a number; correct it")
    if len(set(values.values())) == 1:
        return next(iter(values.values()))
    # Thousands are too rare in these columns to assume, and 1.234 is what any program writes.
    mark = min(values, key=lambda mark: abs(values[mark]))
    if (marks or {"."}) == {mark}:
        return values[mark]
    low, high = sorted(values.values())
    raise ValueError(
        f"could be {low:g} or {high:g}; use decimal points throughout and no thousands marks"
    )


class Numbers:
    """Reads the numeric columns of one table."""

    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        self._table = table
        texts = {table.cell(row, column) for row in table.rows for column in columns}
        self._readings = {text: readings(text) for text in texts}
        self._marks = shown_marks(self._readings.values())

    def read(self, row: Row, column: str) -> float | None:
        """The cell's value, or None where it is empty or says that it has none."""
        text = self._table.cell(row, column)
        if text.lower() in MISSING:
            return None
        try:
            return settle(self._readings[text], self._marks)
        except ValueError as cause:
            raise self._table.error(row, column, str(cause)) from None
