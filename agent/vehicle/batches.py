"""Stations' batches of receipts as they reach a car, which fetches them all and holds only a few.

To hide where it stopped, a car fetches every station's batch. It holds those of the stations that
it visited, up to a bound. Nothing that it sends or waits for depends on what it holds.
"""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field

from common.messages import MIB, Receipts
from common.receipts import Locks, locks_on, open_receipt

# Some 30,000 receipts, shared evenly, so that no station can crowd out another's.
HELD_BYTES = 64 * MIB

# A station, and a period.
Source = tuple[str, int]


@dataclass
class _Batch:
    # As its first part has it.
    parts: int | None = None
    # How many receipts each part that has come holds. All but the last hold the same.
    counts: dict[int, int] = field(default_factory=dict)
    locks: Locks = field(default_factory=dict)
    held_bytes: int = 0
    is_whole: bool = False


class Batches:
    def __init__(self, sought: Set[Source], held_bytes: float) -> None:
        self._sought = sought
        self._room_bytes = held_bytes / max(1, len(sought))
        self._batches: dict[Source, _Batch] = defaultdict(_Batch)

    def add(self, station: str, part: Receipts) -> None:
        batch = self._batches[source := (station, part.round)]
        if part.part in batch.counts:
            return
        batch.counts[part.part] = len(part.sealed)
        if part.part == 0:
            batch.parts = part.parts
        # For every station, or a broker could time which ones the car has work for.
        locks = locks_on(part.sealed, part.part)
        held_bytes = batch.held_bytes + sum(map(len, part.sealed))
        if held_bytes <= self._room_bytes and source in self._sought:
            batch.locks |= locks
            batch.held_bytes = held_bytes
        if batch.parts is not None and len(batch.counts) >= batch.parts:
            batch.is_whole = all(number in batch.counts for number in range(batch.parts))

    def is_whole(self, source: Source) -> bool:
        return self._batches[source].is_whole

    def count(self, source: Source) -> int:
        return sum(self._batches[source].counts.values()) if self.is_whole(source) else 0

    def open(self, source: Source, prf_output: bytes) -> tuple[int, bytes] | None:
        """The position and body of the receipt that this unlocks, once the batch is whole."""
        batch, (_, period) = self._batches[source], source
        if not batch.is_whole or (opened := open_receipt(batch.locks, prf_output, period)) is None:
            return None
        part, index, body = opened
        return part * batch.counts[0] + index, body
