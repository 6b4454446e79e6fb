"""What the relay's thread leaves for the core. It outlasts a core, and never makes the relay wait.

An exchange stays until what came of it is on disk, so a core that fails leaves it to the next.
"""

import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

# About a day of 20 busy connectors, at a reading a minute.
MAX_QUEUED_BYTES = 16 * 1024 * 1024
_OVERHEAD_BYTES = 300


@dataclass(frozen=True, slots=True)
class Exchange:
    """A charger's call, and the back office's answer."""

    charger: str
    # These hold card ids.
    call: bytes = field(repr=False)
    answer: bytes = field(repr=False)
    called_at_uptime: float
    # Since the connection's last answer. A backlog comes with no pauses.
    pause_s: float
    # Since anything that a backlog or a second try could follow: connecting, a boot, an error.
    calm_s: float

    @property
    def size(self) -> int:
        return len(self.call) + len(self.answer) + _OVERHEAD_BYTES


class Inbox:
    def __init__(self, max_bytes: int = MAX_QUEUED_BYTES) -> None:
        self._lock = threading.Lock()
        self._room_bytes = max_bytes
        # Each with the number of frames that came before its answer.
        self._queue: deque[tuple[int, Exchange]] = deque()
        self._frames = 0
        self._connections: Counter[str] = Counter()
        self._faults: Counter[str] = Counter()
        self._wake: Callable[[], object] | None = None

    def add_frame(self, completes: Exchange | None = None) -> None:
        with self._lock:
            if completes is not None and completes.size > self._room_bytes:
                self._faults["queue_full"] += 1
            elif completes is not None:
                self._room_bytes -= completes.size
                self._queue.append((self._frames, completes))
                if self._wake is not None and len(self._queue) == 1:
                    self._wake()
            self._frames += 1

    def count_connection(self, charger: str, change: int) -> None:
        with self._lock:
            self._connections += Counter({charger: change})

    def count_fault(self, reason: str) -> int:
        with self._lock:
            self._faults[reason] += 1
            return self._faults[reason]

    def wake_with(self, wake: Callable[[], object] | None) -> None:
        """It is called, on the relay's thread, when the queue stops being empty."""
        with self._lock:
            self._wake = wake

    def oldest(self, count: int) -> list[Exchange]:
        with self._lock:
            return [exchange for _, exchange in islice(self._queue, count)]

    def finish(self, count: int) -> None:
        with self._lock:
            for _ in range(count):
                self._room_bytes += self._queue.popleft()[1].size

    def status(self) -> dict[str, object]:
        with self._lock:
            return {
                "chargers_connected": len(self._connections),
                "frames_seen": self._queue[0][0] if self._queue else self._frames,
                "queued": len(self._queue),
                "faults": dict(self._faults),
            }
