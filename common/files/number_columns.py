"""Whole columns of text as numbers, with the results and refusals of `decimals.Numbers`.

Arrow converts the plain spellings. `decimals` judges one cell of each such spelling, and every
cell that has another.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from common.files.decimals import LARGEST, MISSING, readings, settle, shown_marks
from common.files.table import quoted
from common.files.text_columns import BadCellError

Series = NDArray[np.float64]

# Two digits of exponent and thirty of mantissa stay below LARGEST.
_PLAIN = r"^-?\d{1,30}([.,]\d+)?([eE][+-]?\d\d?)?$"
_THOUSANDS = r"^(-?[1-9]\d{0,2})[%s](\d{3})$"
_COULD_BE_THOUSANDS = r"^-?[1-9]\d{0,2}[.,]\d{3}([eE].*)?$"


def read_numbers(cells: Mapping[str, pa.ChunkedArray]) -> dict[str, Series]:
    """NaN stands for a cell that is empty or says that it has no value."""
    try:
        values = {
            name: _floats(pc.if_else(pc.equal(texts, ""), None, texts))
            for name, texts in cells.items()
        }
        if not any((np.abs(column) >= LARGEST).any() for column in values.values()):
            return values
    except pa.ArrowInvalid:
        pass
    columns = {name: _Spellings(name, texts) for name, texts in cells.items()}
    marks = _marks(columns.values())
    return {name: column.read(marks) for name, column in columns.items()}


def without_thousands(
    cells: Mapping[str, pa.ChunkedArray],
    name: str,
    usual_mark: str | None = None,
    *,
    is_whole: bool = False,
) -> pa.ChunkedArray:
    """For a column in which thousands are common: `2,418` as `2418`, where the file bears it out.

    Its own fractions decide. Where it has none, it counts whole numbers if most of its cells have
    no mark. Else the other columns' decimal mark decides, and then the usual one.
    """
    texts = cells[name]
    if not (doubtful := pc.sum(pc.match_substring_regex(texts, _THOUSANDS % ".,")).as_py()):
        return texts
    marks = _marks([_Spellings(name, texts)])
    if not marks and not is_whole and pc.sum(pc.ascii_is_decimal(texts)).as_py() <= doubtful:
        marks = _marks(_Spellings(*column) for column in cells.items()) or set(usual_mark or ".,")
    if not (groupings := "".join({".", ","} - marks)):
        return texts
    return pc.replace_substring_regex(texts, _THOUSANDS % groupings, r"\1\2")


def _marks(columns: Iterable["_Spellings"]) -> set[str]:
    return shown_marks(cell for column in columns for cell in column.judged.values())


def _floats(texts: pa.ChunkedArray) -> Series:
    return np.asarray(pc.cast(texts, pa.float64()).to_numpy(), dtype=np.float64)


class _Spellings:
    def __init__(self, name: str, texts: pa.ChunkedArray) -> None:
        self._name = name
        self._texts = texts
        self._plain = pc.match_substring_regex(texts, _PLAIN)
        self._odd = pc.unique(texts.filter(pc.invert(self._plain))).to_pylist()
        self.judged = {
            text: readings(text)
            for text in (*self._one_of_each_plain_spelling(), *self._odd)
            if text.lower() not in MISSING
        }

    def _one_of_each_plain_spelling(self) -> list[str]:
        plain = self._texts.filter(self._plain)
        examples = []
        for mark in ".,":
            marked = plain.filter(pc.match_substring(plain, mark))
            doubtful = pc.match_substring_regex(marked, _COULD_BE_THOUSANDS)
            rows = (pc.index(doubtful, kind).as_py() for kind in (True, False))
            examples += [marked[row].as_py() for row in rows if row >= 0]
        return examples

    def read(self, marks: set[str]) -> Series:
        settled = {}
        for text, values in self.judged.items():
            try:
                settled[text] = settle(values, marks)
            except ValueError as cause:
                row = pc.index(self._texts, text).as_py()
                raise BadCellError(self._name, row, f"{quoted(text)} {cause}") from None
        plain = _floats(pc.replace_substring(pc.if_else(self._plain, self._texts, None), ",", "."))
        if not self._odd:
            return plain
        odd = pa.array([settled.get(text, np.nan) for text in self._odd], pa.float64())
        others = _floats(odd.take(pc.index_in(self._texts, pa.array(self._odd, pa.string()))))
        return np.where(np.isnan(plain), others, plain)
