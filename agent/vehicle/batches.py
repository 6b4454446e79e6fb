"""Stations' batches of receipts as they reach a car, which fetches them all and holds only a few.

To hide where it stopped, a car fetches every station's batch. It holds those of the stations that
it visited, up to a bound. Nothing that it sends or waits for depends on what it holds.
"""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field

from common.messages import MIB, Receipts

# Some 30,000 receipts, shared evenly, so that no station can crowd out another's.
HELD_BYTES = 64 * MIB

# A station, and a period.
Source = tuple[str, int]


@dataclass
class _Batch:
    # As its first part has it.
    parts: int | None = None
    come: set[int] = field(default_factory=set)
    held: dict[int, tuple[bytes, ...]] = field(default_factory=dict)
    held_bytes: int = 0


class Batches:
    def __init__(self, sought: Set[Source], held_bytes: float) -> None:
        self.sought = sought
        self._room_bytes = held_bytes / max(1, len(sought))
        self._batches: dict[Source, _Batch] = defaultdict(_Batch)

    def add(self, station: str, part: Receipts) -> None:
        batch = self._batches[station, part.round]
        batch.come.add(part.part)
        if part.part == 0:
            batch.parts = part.parts
        # A station that posts a period again shuffles it anew.
        batch.held_bytes -= sum(map(len, batch.held.pop(part.part, ())))
        held_bytes = batch.held_bytes + sum(map(len, part.sealed))
        if held_bytes <= self._room_bytes and (station, part.round) in self.sought:
            batch.held[part.part], batch.held_bytes = part.sealed, held_bytes

    def is_whole(self, source: Source) -> bool:
        batch = self._batches[source]
        return batch.parts is not None and batch.come >= set(range(batch.parts))

    def sealed(self, source: Source) -> list[bytes]:
        """What it holds of a batch, in order, once every part has come."""
        batch = self._batches[source]
        parts = range(batch.parts or 0) if self.is_whole(source) else ()
        return [receipt for number in parts for receipt in batch.held.get(number, ())]
