"""The frame that every protocol runs in: no I/O, no clock.

Messages, local requests and the time go in. Records to store and packets to send come out, and
whoever drives a core must store before it sends. A core is a list of *duties*, each one protocol.
"""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import msgspec

from common import wire
from common.control import Status
from common.errors import BadMessageError, InputError
from common.federation import Federation
from common.identity import Identity
from common.messages import Message
from common.state import State, Write

# Anyone on the network can send junk, and must not be able to fill the disk with our log.
LOGGED_DROPS_PER_MINUTE = 20

Handlers = Mapping[type[Message], Callable[[wire.Signed[Any]], None]]


class Packet(NamedTuple):
    topic: str
    payload: bytes
    retained: bool


class Effects(NamedTuple):
    writes: list[Write]
    packets: list[Packet]


class Context:
    """What a core's duties share: who they are, the time, their state, and the way out."""

    def __init__(
        self, federation: Federation, identity: Identity, state: State, now: float
    ) -> None:
        self.federation = federation
        self.identity = identity
        self.state = state
        self.now = now
        self.online_since: float | None = None
        self.log = logging.getLogger(f"cloudletchain.{identity.id}")
        self.outbox: list[Packet] = []
        # Long computations, as generators that yield often enough for ticks to stay on time.
        self.jobs: deque[Iterator[None]] = deque()
        self._kept = state.table("kept", bytes)
        self._last_stamp_us = 0

    def topic(self, kind: type[Message], *address: object) -> str:
        return wire.topic(self.federation, kind, "/".join(map(str, address)))

    def ticks_since(self, moment: float) -> float:
        """A clock that was set back counts as time passing, or every timer would stall."""
        return abs(self.now - moment) / self.federation.schedule.tick_s

    def online_for(self, ticks: float) -> bool:
        return self.online_since is not None and self.ticks_since(self.online_since) >= ticks

    def send(self, message: Message) -> None:
        """Send now, or not at all while offline."""
        self._publish(self._topic_of(message), msgspec.msgpack.encode(message), message.RETAINED)

    def keep(self, message: Message, *, send_now: bool = True) -> None:
        """Send on every connection until `forget`, since a broker may lose it."""
        topic = self._topic_of(message)
        self._kept[topic] = msgspec.msgpack.encode(message)
        if send_now:
            self._publish(topic, self._kept[topic], retained=True)

    def forget(self, kind: type[Message], *address: object) -> None:
        """Stop resending what was kept at or below this address."""
        prefix = f"{self.topic(kind, *address)}/"
        for topic in [topic for topic in self._kept if f"{topic}/".startswith(prefix)]:
            del self._kept[topic]

    def resend_kept(self) -> None:
        for topic, body in self._kept.items():
            self._publish(topic, body, retained=True)

    def _topic_of(self, message: Message) -> str:
        return self.topic(type(message), message.address(self.identity.id))

    def _publish(self, topic: str, body: bytes, retained: bool) -> None:
        if self.online_since is None:
            return
        stamp_us = int(self.now * 1e6) + 1
        # Stamps rise strictly, unless the last one came from a clock that was plainly wrong.
        if 0 <= self._last_stamp_us - stamp_us < wire.CLOCK_SKEW_S * 1e6:
            stamp_us = self._last_stamp_us + 1
        self._last_stamp_us = stamp_us
        payload = wire.sign(self.federation, self.identity, topic, body, stamp_us)
        self.outbox.append(Packet(topic, payload, retained))


class Duty:
    """One protocol. A handler rejects a message by raising BadMessageError."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.federation = context.federation

    def handlers(self) -> Handlers:
        return {}

    def topics(self) -> Iterable[str]:
        """The topic filters that it needs just now."""
        return ()

    def tick(self) -> None:
        """Called once per tick of the federation's schedule."""


class Core:
    REQUESTS: ClassVar[Any] = Status

    def __init__(self, context: Context, duties: Iterable[Duty]) -> None:
        self.context = context
        self.dropped: Counter[str] = Counter()
        self._duties = list(duties)
        self._handlers = {
            kind.KIND: (kind, handler)
            for duty in self._duties
            for kind, handler in duty.handlers().items()
        }
        self._guard = wire.ReplayGuard(context.now)
        self._logged_drops = (0.0, 0)

    def topics(self) -> set[str]:
        return {topic for duty in self._duties for topic in duty.topics()}

    def connected(self, now: float) -> None:
        # Ticking first lets duties forget what has expired while they were away.
        self.tick(now)
        self.context.online_since = now
        self.context.resend_kept()

    def disconnected(self) -> None:
        self.context.online_since = None

    def tick(self, now: float) -> None:
        self.context.now = now
        self._guard.forget_expired(now)
        for duty in self._duties:
            duty.tick()

    def work(self, now: float) -> None:
        """Run one slice of the job whose turn it is. Call it while `context.jobs` has any."""
        self.context.now = now
        job = self.context.jobs.popleft()
        with suppress(StopIteration):
            next(job)
            self.context.jobs.append(job)

    def handle(self, request: Any, now: float) -> object:
        """Answer one of `REQUESTS`. Raises InputError, having changed nothing, if it cannot."""
        self.context.now = now
        return self.status() if isinstance(request, Status) else self._act(request)

    def _act(self, request: Any) -> object:
        raise InputError(f"this daemon takes no {type(request).__name__} request")

    def receive(self, topic: str, payload: bytes, now: float, *, retained: bool = False) -> None:
        self.context.now = now
        kind, handler = self._handlers.get(wire.kind_of(topic), (None, None))
        try:
            if kind is None or handler is None:
                raise BadMessageError("unexpected", "nothing is expected on its topic")
            signed = wire.verify(self.context.federation, kind, payload)
            if signed.topic != topic:
                raise BadMessageError("replayed", "it was signed for another topic")
            self._guard.admit(signed, now, retained=retained)
            handler(signed)
        except BadMessageError as error:
            # Brokers hand over old retained copies as a matter of course.
            if not (retained and error.reason == "stale"):
                self._drop(kind.KIND if kind else "unknown", error)

    def _drop(self, kind: str, error: BadMessageError) -> None:
        self.dropped[error.reason] += 1
        minute = self.context.now // 60
        logged = self._logged_drops[1] if self._logged_drops[0] == minute else 0
        self._logged_drops = (minute, logged + 1)
        if logged < LOGGED_DROPS_PER_MINUTE:
            count = self.dropped[error.reason]
            self.context.log.warning("dropped %s as %s (%d): %s", kind, error.reason, count, error)

    def take_effects(self) -> Effects:
        packets, self.context.outbox = self.context.outbox, []
        return Effects(self.context.state.take_writes(), packets)

    def status(self) -> dict[str, object]:
        return {
            "id": self.context.identity.id,
            "federation": self.context.federation.id[:16],
            "online": self.context.online_since is not None,
            "dropped": dict(self.dropped),
        }
