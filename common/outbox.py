"""Messages that have to outlive a reboot, which the MQTT client's own queue does not."""

import logging
from collections.abc import Iterator

from common.messages import MIB
from common.state import State

DEFAULT_OUTBOX_MB = 64


class Outbox:
    """One message a topic. When it is full, the oldest make way."""

    def __init__(self, state: State, limit_mb: float, log: logging.Logger) -> None:
        self._bodies = state.table("outbox", bytes)
        self._kept_at = state.table("outbox_times", float)
        self._bytes = sum(map(len, self._bodies.values()))
        self._limit_bytes = limit_mb * MIB
        self._log = log
        self._shed = 0

    def put(self, topic: str, body: bytes, now: float) -> None:
        self._remove(topic)
        self._bodies[topic], self._kept_at[topic] = body, now
        self._bytes += len(body)
        while self._bytes > self._limit_bytes:
            self._remove(min(self._kept_at, key=self._kept_at.__getitem__))
            self._shed += 1
            self._log.warning("the outbox is full, so its oldest message is gone; see `outbox_mb`")

    def under(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        """The topics and bodies at or below this topic."""
        return (each for each in self if f"{each[0]}/".startswith(f"{prefix.rstrip('/')}/"))

    def discard(self, prefix: str) -> None:
        for topic, _ in list(self.under(prefix)):
            self._remove(topic)

    def _remove(self, topic: str) -> None:
        self._bytes -= len(self._bodies.pop(topic, b""))
        self._kept_at.pop(topic, None)

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        return iter(self._bodies.items())

    def status(self, now: float) -> dict[str, float]:
        return {
            "messages": len(self._bodies),
            "bytes": self._bytes,
            "oldest_s": max(0.0, now - min(self._kept_at.values(), default=now)),
            "shed": self._shed,
        }
