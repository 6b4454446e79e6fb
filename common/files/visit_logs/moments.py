"""Whole columns of dates and times. Whether day or month comes first is never guessed.

Arrow converts a column of ISO times. In any other, `dates` reads each different date, and each
different time of day, once.
"""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from common.files.dates import DateOrder, leading_numbers, parse_clock, parse_date, split_moment
from common.files.decimals import MISSING
from common.files.number_columns import Series
from common.files.table import quoted
from common.files.text_columns import BadCellError
from common.files.visit_logs.rows import EARLIEST_S, LATEST_S, Indexes, distinct

DAY_S = 86_400
# One or two month-long stays can be chargers that never reported an end.
TELLING_NIGHTS = 3

_1970 = datetime(1970, 1, 1)
_NUMERIC = r"^(?P<date>\d+[-/.]\d+[-/.]\d+)[T ](?P<clock>\d\d?:.*)$"
_EPOCH = r"^(\d{9,10}(\.\d+)?|\d{13})$"
_SHORTEST_ISO = len("2024-12-31 23:59")
_END_OF_TIME_S = (datetime(9999, 12, 31) - _1970).total_seconds() + DAY_S


class Moments(NamedTuple):
    """Seconds since 1970 on the log's own clock, and that clock's offset or NaN."""

    wall_s: Series
    offset_s: Series

    def in_utc(self, zone: tzinfo, fold: int = 0) -> Series:
        """`fold` chooses within the hour that is repeated when clocks go back."""

        def offsets(moments: Series) -> Series:
            local = (_1970 + timedelta(seconds=at) for at in moments.tolist())
            found = (at.replace(tzinfo=zone, fold=fold).utcoffset() for at in local)
            return np.array([(each or timedelta()).total_seconds() for each in found])

        offset_s = self.offset_s.copy()
        if zone.utcoffset(None) == timedelta():
            return self.wall_s - np.nan_to_num(offset_s)
        rows = np.flatnonzero(np.isnan(offset_s) & ~np.isnan(self.wall_s))
        wall_s = self.wall_s[rows].clip(EARLIEST_S, LATEST_S)
        days, day_of = np.unique(wall_s // DAY_S * DAY_S, return_inverse=True)
        early, late = offsets(days - 1)[day_of], offsets(days + DAY_S)[day_of]
        early[early != late] = offsets(wall_s[early != late])
        offset_s[rows] = early
        return self.wall_s - offset_s


class Cells(NamedTuple):
    column: str
    texts: pa.ChunkedArray

    def error(self, row: int, cause: str) -> BadCellError:
        return BadCellError(self.column, row, f"{quoted(self.texts[row].as_py())} {cause}")


class MomentTexts:
    """Moments that are written in one column, or with their time of day in a second."""

    def __init__(self, dates: Cells, times: Cells | None = None) -> None:
        self.cells, self._times = dates, times
        self._iso = None if times else _read_iso(dates.texts)
        texts, codes = distinct(dates.texts[:0] if self._iso else dates.texts)
        is_epoch = pc.and_(pc.match_substring_regex(texts, _EPOCH), times is None)
        epochs = pc.cast(pc.if_else(is_epoch, texts, None), pa.float64())
        self._epochs = epochs.to_numpy(zero_copy_only=False)[codes]
        days, clocks = _split(pc.if_else(is_epoch, "", texts))
        self._days = _for_rows(days, codes)
        self._clocks = distinct(times.texts) if times else _for_rows(clocks, codes)

    def leading_numbers(self) -> NDArray[np.int8]:
        """The first two numbers of each row's date if it ends in its year, and else zeros."""
        if self._iso:
            return np.zeros((2, len(self.cells.texts)), np.int8)
        texts, codes = self._days
        pairs = [leading_numbers(text) or (0, 0) for text in texts.to_pylist()]
        return np.array(pairs, np.int8).T.take(codes, axis=1)

    def read(self, order: DateOrder) -> Moments:
        """NaN stands where the date or the time is left empty."""
        if self._iso:
            return self._iso

        def day(text: str) -> tuple[float, float]:
            return (parse_date(text, order) - _1970.date()).total_seconds(), 0

        (day_s, _, is_no_day), clocks = _each(day, *self._days), _each(_clock, *self._clocks)
        if is_no_day.any():
            example = "2024-12-31" if self._times else "2024-12-31 23:59 or 2024-12-31T23:59+01:00"
            raise self.cells.error(int(is_no_day.argmax()), f"is not a date; write it as {example}")
        clock_s, offset_s, is_no_clock = clocks
        wall_s = day_s + clock_s
        is_bad = (is_no_clock > 0) if self._times else np.isnan(clock_s)
        if (is_bad := is_bad & ~np.isnan(day_s) | (wall_s >= _END_OF_TIME_S)).any():
            cause = "gives no valid time of day; write one as 23:59"
            raise (self._times or self.cells).error(int(is_bad.argmax()), cause)
        rows = ~np.isnan(epochs := self._epochs)
        wall_s[rows] = epochs[rows] / np.where(epochs[rows] < 1e10, 1, 1000)
        offset_s[rows] = 0
        return Moments(wall_s, offset_s)


def _read_iso(texts: pa.ChunkedArray) -> Moments | None:
    given = pc.if_else(pc.equal(texts, ""), None, texts)
    # Arrow would take a date alone for midnight.
    if (pc.min(pc.binary_length(given)).as_py() or 0) < _SHORTEST_ISO:
        return None
    for zone, offset_s in ((None, np.nan), ("UTC", 0.0)):
        try:
            # A cast that fails is slow, so a few cells go first.
            pc.cast(given[:100], pa.timestamp("us", zone))
            micros = pc.cast(pc.cast(given, pa.timestamp("us", zone)), pa.int64())
        except pa.ArrowInvalid:
            continue
        return Moments(micros.to_numpy() / 1e6, np.full(len(texts), offset_s))
    return None


def _split(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The date and the time of day of each."""
    parts = pc.extract_regex(texts, _NUMERIC)
    is_odd = parts.is_null()
    odd = [split_moment(text) for text in texts.filter(is_odd).to_pylist()]
    days, clocks = (
        pc.replace_with_mask(parts.field(at), is_odd, pa.array([x[at] for x in odd], pa.string()))
        for at in (0, 1)
    )
    return days, clocks


def _for_rows(texts: pa.Array, codes: Indexes) -> tuple[pa.Array, Indexes]:
    fewer, own_codes = distinct(texts)
    return fewer, own_codes[codes]


def _clock(text: str) -> tuple[float, float]:
    since_midnight, zone = parse_clock(text)
    return since_midnight.total_seconds(), zone.utcoffset(None).total_seconds() if zone else np.nan


def _each(parse: Callable[[str], tuple[float, float]], texts: pa.Array, codes: Indexes) -> Series:
    """Each row's two values, and whether its text was refused."""

    def judged(text: str) -> tuple[float, float, bool]:
        try:
            return *parse(text), False
        except (ValueError, OverflowError):
            return np.nan, np.nan, text.lower() not in MISSING

    return np.array([judged(text) for text in texts.to_pylist()]).T.take(codes, axis=1)


def settle_order(
    columns: Sequence[MomentTexts], given: DateOrder | None, usual: DateOrder | None
) -> DateOrder | None:
    """The order of the dates that end in their year, if there are any. `usual` is the layout's."""
    numbers = np.stack([column.leading_numbers() for column in columns], axis=-1)
    first, second = numbers.reshape(2, -1)
    if not first.any():
        return None

    def error(cell: int, cause: str) -> BadCellError:
        return columns[cell % len(columns)].cells.error(cell // len(columns), cause)

    shows = {"dmy": (first > 12) & (second <= 12), "mdy": (second > 12) & (first <= 12)}
    order, reason = given, f"--date-order is {given}"
    if order is None and (telling := shows["dmy"] | shows["mdy"]).any():
        order = "dmy" if shows["dmy"][cell := int(telling.argmax())] else "mdy"
        reason = f"{error(cell, 'above')} is {order}; use one order throughout"
    if order and shows[other := "mdy" if order == "dmy" else "dmy"].any():
        raise error(int(shows[other].argmax()), f"can only be {other}, but {reason}")
    order = order or _order_of_nights(numbers) or usual
    if order is None and (is_open := (first != second) & (first <= 12)).any():
        cause = "could have the day or the month first; say which with --date-order dmy|mdy"
        raise error(int(is_open.argmax()), cause)
    return order or "dmy"


def _order_of_nights(numbers: NDArray[np.int8]) -> DateOrder | None:
    """Stays over midnight show which number is the day: the other way, each would last a month."""
    first, second = numbers[..., -1] - numbers[..., 0]
    day_first, month_first = (
        ((a == 1) & (b == 0)).sum() for a, b in ((first, second), (second, first))
    )
    if min(day_first, month_first) or max(day_first, month_first) < TELLING_NIGHTS:
        return None
    return "dmy" if day_first else "mdy"
