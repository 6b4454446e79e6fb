"""A log's rows as columns, whatever their source, and the choice of those that are visits."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from common.errors import InputError
from common.files.decimals import MISSING
from common.files.number_columns import Series
from common.files.table import plain_id

MAX_ROWS = 5_000_000
# Dundee's export takes 200 bytes a row, and a CDR about 1,000.
MAX_BYTES = 2**30
# A charger whose clock was never set reports 1970.
EARLIEST_S, LATEST_S = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (1971, 3000))

Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]


def distinct(texts: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, Indexes]:
    """The different texts in order of appearance, and which of them each row has."""
    encoded = texts.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    return encoded.dictionary, encoded.indices.to_numpy().astype(np.intp)


class Ids(NamedTuple):
    """Each row's id is `names[code]`. They are sorted, and the first is "", for none."""

    names: list[str]
    codes: Indexes

    @classmethod
    def read(cls, texts: pa.Array | pa.ChunkedArray) -> "Ids":
        cells, codes = distinct(texts)
        ids = ["" if each.lower() in MISSING else each for each in map(plain_id, cells.to_pylist())]
        ranks = {name: rank for rank, name in enumerate(sorted({"", *ids}))}
        return cls(list(ranks), np.array([ranks[each] for each in ids], np.intp)[codes])

    @classmethod
    def absent(cls, rows: int) -> "Ids":
        return cls([""], np.zeros(rows, np.intp))

    def count_among(self, rows: Indexes) -> int:
        return int(np.count_nonzero(np.bincount(self.codes[rows])[1:]))


@dataclass
class Understood:
    """How a log was read. `notes` counts the rows in which something was mended or assumed."""

    layout: str
    # The file's heading for each column in use.
    columns: dict[str, str]
    units: dict[str, str] = field(default_factory=dict)
    date_order: str = "ymd"
    # That of the times without an offset.
    zone: tzinfo = UTC
    notes: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Rows:
    """In the file's order. Times are seconds since 1970, and NaN stands for no value."""

    source: str
    understood: Understood
    points: Ids
    users: Ids
    started_at: Series
    ended_at: Series
    energy_kwh: Series
    # The rows that their source rules out, by reason.
    faults: Mapping[str, Mask]

    def __len__(self) -> int:
        return len(self.started_at)

    def in_order(self, rows: Indexes) -> Indexes:
        """By start, and then by all else, so that the file's order changes nothing."""
        ids = (self.points.codes, self.users.codes)
        keys = (self.started_at, self.ended_at, *ids, self.energy_kwh)
        table = pa.table({str(at): key[rows] for at, key in enumerate(keys)})
        order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
        return rows[np.asarray(order, np.intp)]

    def usable(self) -> tuple[Indexes, Counter[str]]:
        """The rows that are visits. Each of the others is counted under its first fault."""
        faults = {
            **self.faults,
            "no start": np.isnan(self.started_at),
            "no end": np.isnan(self.ended_at),
            "no point": self.points.codes == 0,
            "no energy": np.isnan(self.energy_kwh),
            "negative energy": self.energy_kwh < 0,
            "end before start": self.ended_at < self.started_at,
            "impossible date": (self.started_at < EARLIEST_S) | (self.ended_at > LATEST_S),
        }
        kept, skipped = np.ones(len(self), bool), Counter[str]()
        for reason, rows in faults.items():
            skipped += Counter({reason: int((kept & rows).sum())})
            kept &= ~rows
        if not kept.any():
            reasons = ", ".join(f"{reason}: {rows}" for reason, rows in skipped.most_common())
            raise InputError(f"{self.source}: no row is a usable visit ({reasons})")
        return np.flatnonzero(kept), skipped
