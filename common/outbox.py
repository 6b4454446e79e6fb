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
        self._bytes = sum(map(len, self._bodies.values()))
        self._limit_bytes = limit_mb * MIB
        self._log = log
        self._shed = 0

    def put(self, topic: str, body: bytes) -> None:
        self._remove(topic)
        self._bodies[topic] = body
        self._bytes += len(body)
        while self._bytes > self._limit_bytes:
            self._remove(next(iter(self._bodies)))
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

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        return iter(self._bodies.items())

    def status(self) -> dict[str, int]:
        return {"messages": len(self._bodies), "bytes": self._bytes, "shed": self._shed}
