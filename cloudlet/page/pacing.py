"""Long work on the loop that ranks: it is cut into slices, and its result is shared."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice
from typing import Generic, TypeVar

SLICE_S = 0.003
# A real pause: a bare yield would let sockets make only one move per slice.
PAUSE_S = 0.001
ROWS_PER_BATCH = 250
# So remaking a result takes a twentieth of the time at the most, however many pages are open.
REST_PER_WORK = 19

T = TypeVar("T")


class Pace:
    def __init__(self) -> None:
        self._earlier_s = 0.0
        self._resumed_at = time.perf_counter()

    @property
    def worked_s(self) -> float:
        return self._earlier_s + time.perf_counter() - self._resumed_at

    async def breathe(self) -> None:
        if time.perf_counter() - self._resumed_at >= SLICE_S:
            self._earlier_s = self.worked_s
            await asyncio.sleep(PAUSE_S)
            self._resumed_at = time.perf_counter()

    async def in_batches(self, items: Iterable[T], take: Callable[[list[T]], object]) -> None:
        rest = iter(items)
        while batch := list(islice(rest, ROWS_PER_BATCH)):
            take(batch)
            await self.breathe()


async def matching(rows: Iterable[T], is_wanted: Callable[[T], bool]) -> list[T]:
    found: list[T] = []
    await Pace().in_batches(rows, lambda batch: found.extend(filter(is_wanted, batch)))
    return found


class Shared(Generic[T]):
    def __init__(self, make: Callable[[Pace], Awaitable[T]]) -> None:
        self._make = make
        self._making = asyncio.Lock()
        self._made: T | None = None
        self._good_until = 0.0

    async def get(self) -> T:
        async with self._making:
            if self._made is None or time.monotonic() >= self._good_until:
                self._made = await self._make(pace := Pace())
                self._good_until = time.monotonic() + REST_PER_WORK * pace.worked_s
            return self._made
