"""What has come by one broker and waits for the core. Senders take turns, so none starves another.

A sender is known here by its topic alone, before any signature is checked: a broker's access list
lets only that member write there. Each broker has an inbox of its own, so one that lets forgeries
through spoils only the shares of what it carries itself.
"""

from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from common.kinds import MESSAGE_KINDS
from common.messages import MIB

# Above the largest cohort, whose cars may all upload at once.
MAX_MESSAGES = 30_000
MAX_BYTES = 128 * MIB
# What one device may have waiting at a cloudlet. It sends a few messages a tick.
SHARE_MESSAGES = 128
SHARE_BYTES = 8 * MIB
# For so long, nothing more is taken from a device that has overrun its share.
PENALTY_S = 1.0
# A backlog after a stall may overrun a share, but never by so many shares within one penalty.
FLOOD_SHARES = 8

_SENDER_LEVEL = {
    name: 3 + kind.ADDRESS.split("/").index("{sender}")
    for name, kind in MESSAGE_KINDS.items()
    if "{sender}" in kind.ADDRESS
}
_TO_CLOUDLETS = {name for name in _SENDER_LEVEL if "cloudlet" in MESSAGE_KINDS[name].READERS}
_PROMPT = {name for name, kind in MESSAGE_KINDS.items() if kind.IS_PROMPT}


class Delivery(NamedTuple):
    topic: str
    payload: bytes
    retained: bool


@dataclass(slots=True)
class _Lane:
    waiting: deque[Delivery] = field(default_factory=deque)
    size_bytes: int = 0


@dataclass(slots=True)
class _Penalty:
    ends_at: float
    shares_shed: float = 0.0


def _fullness(count: int, size_bytes: int) -> float:
    return max(count / MAX_MESSAGES, size_bytes / MAX_BYTES)


class Turns:
    """A lane for each sender that has anything waiting, served in rotation."""

    def __init__(self) -> None:
        self.lanes: OrderedDict[str, _Lane] = OrderedDict()
        self.count = self.size_bytes = 0

    def __bool__(self) -> bool:
        return bool(self.lanes)

    def put(self, sender: str, delivery: Delivery) -> _Lane:
        lane = self.lanes.get(sender) or self.lanes.setdefault(sender, _Lane())
        lane.waiting.append(delivery)
        self._note(lane, 1, delivery)
        return lane

    def take(self) -> Delivery:
        sender, lane = self.lanes.popitem(last=False)
        self._note(lane, -1, delivery := lane.waiting.popleft())
        if lane.waiting:
            self.lanes[sender] = lane
        return delivery

    def _note(self, lane: _Lane, count: int, delivery: Delivery) -> None:
        size_bytes = count * (len(delivery.topic) + len(delivery.payload))
        lane.size_bytes += size_bytes
        self.size_bytes += size_bytes
        self.count += count

    def halve(self, sender: str) -> int:
        """Sheds the older half of a lane, and returns how many that was."""
        lane = self.lanes[sender]
        for _ in range(count := (len(lane.waiting) + 1) // 2):
            self._note(lane, -1, lane.waiting.popleft())
        if not lane.waiting:
            del self.lanes[sender]
        return count

    def make_room(self) -> int:
        """Sheds from the fullest lanes, and enough that it need not search again soon."""
        shed = 0
        while _fullness(self.count, self.size_bytes) > 3 / 4:
            sizes = {s: _fullness(len(it.waiting), it.size_bytes) for s, it in self.lanes.items()}
            least = max(sizes.values()) / 2
            for sender in (each for each, size in sizes.items() if size > least):
                if _fullness(self.count, self.size_bytes) > 3 / 4:
                    shed += self.halve(sender)
        return shed


class Inbox:
    def __init__(self, is_device: Callable[[str], bool], on_flood: Callable[[str], None]) -> None:
        # Requests that a driver is waiting on, and all else.
        self.prompt, self.other = Turns(), Turns()
        self._is_device = is_device
        self._on_flood = on_flood
        # In the order in which they end.
        self._penalties: OrderedDict[str, _Penalty] = OrderedDict()

    def put(self, delivery: Delivery, now: float) -> int:
        """Returns how many messages were shed. `now` must not run backwards."""
        levels = delivery.topic.split("/")
        kind = levels[2] if len(levels) > 3 else ""
        at = _SENDER_LEVEL.get(kind, len(levels))
        # No id is empty, so what names no sender shares a lane with no member.
        sender = levels[at] if at < len(levels) else ""
        while self._penalties and next(iter(self._penalties.values())).ends_at <= now:
            self._penalties.popitem(last=False)
        if sender in self._penalties:
            self._count_against(sender, delivery)
            return 1
        turns = self.prompt if kind in _PROMPT else self.other
        lane = turns.put(sender, delivery)
        is_over = len(lane.waiting) > SHARE_MESSAGES or lane.size_bytes > SHARE_BYTES
        if is_over and kind in _TO_CLOUDLETS and self._is_device(sender):
            self._penalties[sender] = _Penalty(now + PENALTY_S)
            return turns.halve(sender)
        return turns.make_room() if _fullness(turns.count, turns.size_bytes) > 1 else 0

    def _count_against(self, sender: str, delivery: Delivery) -> None:
        penalty, size_bytes = self._penalties[sender], len(delivery.topic) + len(delivery.payload)
        was_flood = penalty.shares_shed >= FLOOD_SHARES
        penalty.shares_shed += max(1 / SHARE_MESSAGES, size_bytes / SHARE_BYTES)
        if penalty.shares_shed >= FLOOD_SHARES and not was_flood:
            self._on_flood(sender)
