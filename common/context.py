"""What a core's duties share: who they are, the time, the federation, and the way out."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple

import msgspec

from common import wire
from common.errands import Job
from common.identity import Identity
from common.kinds import MESSAGE_KINDS
from common.ledger.blocks import Genesis
from common.messages import Message, Route
from common.outbox import DEFAULT_OUTBOX_MB, Outbox
from common.state import State

# No alarm is set further ahead than this.
LONGEST_ALARM_S = 120.0


class Packet(NamedTuple):
    topic: str
    payload: bytes
    retained: bool
    route: Route


@dataclass(frozen=True)
class Cleared(Generic[wire.M_co]):
    """A private message, as the audit gate gives it out."""

    message: wire.M_co


def _require_public(message: Message) -> Message:
    if message.IS_PRIVATE:
        raise TypeError(f"only the audit gate can clear {message.KIND} to leave")
    return message


class Context:
    def __init__(
        self,
        genesis: Genesis,
        identity: Identity,
        state: State,
        now: float,
        outbox_mb: float = DEFAULT_OUTBOX_MB,
    ) -> None:
        self.genesis = genesis
        # Replaced as blocks become final, by whichever duty follows the ledger.
        self.federation = genesis.federation
        self.identity = identity
        self.state = state
        self.now = now
        self.online_since: float | None = None
        # Set by a duty that gets no answers, as a broker may be up and still pass nothing on.
        self.wants_another_broker = False
        # Devices that have flooded a cloudlet by its own broker, which is to shut them out a while.
        self.flooders: set[str] = set()
        self.log = logging.getLogger(f"cloudletchain.{identity.id}")
        self.packets: list[Packet] = []
        self.outbox = Outbox(state, outbox_mb, self.log)
        # Long computations, as generators that yield often enough for ticks to stay on time.
        self.jobs: deque[Job] = deque()
        # The audit gate's word on a private message's topic and body. With no gate, none leaves.
        self.may_leave: Callable[[str, bytes], bool] = lambda topic, body: False
        self._last_stamp_us = 0

    def topic(self, kind: type[Message], *address: object) -> str:
        return wire.topic(self.federation.id, kind, "/".join(map(str, address)))

    def ticks_since(self, moment: float) -> float:
        """A clock that was set back counts as time passing, or every timer would stall."""
        return abs(self.now - moment) / self.federation.schedule.tick_s

    def is_due(self, alarm_at: float) -> bool:
        """Also if the clock has been set far back since."""
        return not self.now < alarm_at <= self.now + LONGEST_ALARM_S

    def online_for(self, ticks: float) -> bool:
        return self.online_since is not None and self.ticks_since(self.online_since) >= ticks

    def send(self, message: Message) -> None:
        """Send now, or not at all while offline."""
        if self.online_since is not None:
            self.packets.append(self.pack(message))

    def take_packets(self) -> list[Packet]:
        packets, self.packets = self.packets, []
        return packets

    def keep(self, kept: Message | Cleared[Message]) -> None:
        """Put in the outbox until `forget`. What is retained goes to each broker on connecting."""
        message = kept.message if isinstance(kept, Cleared) else _require_public(kept)
        self.outbox.put(self.topic_of(message), msgspec.msgpack.encode(message), self.now)

    def forget(self, kind: type[Message], *address: object) -> None:
        self.outbox.discard(self.topic(kind, *address))

    def send_kept(self, kind: type[Message], *address: object) -> None:
        if self.online_since is not None:
            self.packets += self._sign_kept(kind, *address)

    def retained_packets(self) -> list[Packet]:
        """For a broker that has just been reached, and may have lost them."""
        retained = (kind for kind in MESSAGE_KINDS.values() if kind.RETAINED)
        return [packet for kind in retained for packet in self._sign_kept(kind)]

    def pack(self, message: Message) -> Packet:
        body = msgspec.msgpack.encode(_require_public(message))
        return self._sign(type(message), self.topic_of(message), body)

    def topic_of(self, message: Message) -> str:
        return self.topic(type(message), message.address(self.identity.id))

    def _sign_kept(self, kind: type[Message], *address: object) -> list[Packet]:
        kept = list(self.outbox.under(self.topic(kind, *address)))
        allowed = (each for each in kept if not kind.IS_PRIVATE or self.may_leave(*each))
        return [self._sign(kind, *each) for each in allowed]

    def _sign(self, kind: type[Message], topic: str, body: bytes) -> Packet:
        stamp_us = int(self.now * 1e6) + 1
        # Stamps rise strictly, unless the last one came from a clock that was plainly wrong.
        if 0 <= self._last_stamp_us - stamp_us < wire.CLOCK_SKEW_S * 1e6:
            stamp_us = self._last_stamp_us + 1
        self._last_stamp_us = stamp_us
        payload = wire.sign(self.federation.id, self.identity, topic, body, stamp_us)
        return Packet(topic, payload, kind.RETAINED, kind.ROUTE)
