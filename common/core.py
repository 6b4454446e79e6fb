"""The frame that every protocol runs in: no I/O, no clock.

Messages, local requests and the time go in. Records to store and packets to send come out, and
whoever drives a core must store before it sends. A core is a list of *duties*, each one protocol.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

from common import wire
from common.context import Context, Packet
from common.control import Request, Status
from common.errands import Errand
from common.errors import BadMessageError, InputError
from common.federation import Federation
from common.ledger.blocks import FinalBlock
from common.messages import Message
from common.state import Write
from common.version import VERSION

# Anyone on the network can send junk, and must not be able to fill the disk with our log.
LOGGED_DROPS_PER_MINUTE = 20

Handlers = Mapping[type[Message], Callable[[wire.Signed[Any]], None]]


class Effects(NamedTuple):
    """In the order in which they must take effect."""

    blocks: Sequence[FinalBlock]
    writes: list[Write]
    packets: list[Packet]


class Wait(NamedTuple):
    """For what would make a request's answer final."""

    longest_s: float
    # It may send for more, and raises InputError if there can be no answer any longer.
    is_over: Callable[[], bool]
    # What is left of the request, to be handled afterwards.
    rest: Request


class Duty:
    """One protocol. A handler rejects a message by raising BadMessageError."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @property
    def federation(self) -> Federation:
        return self.context.federation

    def handlers(self) -> Handlers:
        return {}

    def topics(self) -> Iterable[str]:
        """The topic filters that it needs just now."""
        return ()

    def on_connection(self) -> None:
        """Called on coming online."""

    def on_ledger(self) -> None:
        """Called at the start, and whenever `federation` has changed."""

    def tick(self) -> None:
        """Called once per tick of the federation's schedule."""

    def advance(self) -> None:
        """Called after every step of the core, and at each of `alarms`. It has to be cheap."""

    def alarms(self) -> Iterable[float]:
        """The times at which it has to advance, for what cannot wait for a tick."""
        return ()

    def status(self) -> Mapping[str, object]:
        return {}


class Core:
    REQUESTS: ClassVar[Any] = Status
    # A car pays for its data, so it uses one broker at a time.
    USES_EVERY_BROKER: ClassVar[bool] = True

    def __init__(self, context: Context, duties: Iterable[Duty]) -> None:
        self.context = context
        self.dropped: Counter[str] = Counter()
        self._duties: list[Duty] = []
        self._handlers: dict[str, tuple[type[Message], Callable[[wire.Signed[Any]], None]]] = {}
        self._guard = wire.ReplayGuard(context.now)
        self._logged_drops = (0.0, 0)
        self._announced: Federation | None = None
        for duty in duties:
            self.add(duty)
        self.advance(context.now)

    def add(self, duty: Duty) -> None:
        self._duties.append(duty)
        self._handlers |= {kind.KIND: (kind, act) for kind, act in duty.handlers().items()}

    def topics(self) -> set[str]:
        return {topic for duty in self._duties for topic in duty.topics()}

    def last_will(self) -> Packet | None:
        return None

    def connected(self, now: float) -> None:
        # Ticking first lets duties forget what has expired while they were away.
        self.tick(now)
        self.context.online_since = now
        for duty in self._duties:
            duty.on_connection()
        self.advance(now)

    def disconnected(self) -> None:
        self.context.online_since = None

    def tick(self, now: float) -> None:
        self.context.now = now
        self._guard.forget_expired(now)
        for duty in self._duties:
            duty.tick()
        self.advance(now)

    @property
    def alarm_at(self) -> float | None:
        """Call `advance` then."""
        return min((at for duty in self._duties for at in duty.alarms()), default=None)

    def advance(self, now: float) -> None:
        self.context.now = now
        while True:
            if self._announced is not self.context.federation:
                self._announced = self.context.federation
                for duty in self._duties:
                    duty.on_ledger()
            for duty in self._duties:
                duty.advance()
                if self._announced is not self.context.federation:
                    break
            else:
                return

    def work(self, now: float) -> Errand | None:
        """Run one slice of the job whose turn it is. Call it while `context.jobs` has any."""
        self.context.now = now
        job, errand = self.context.jobs.popleft(), None
        with suppress(StopIteration):
            errand = next(job)
            self.context.jobs.append(job)
        self.advance(now)
        return errand

    def prepare(self, request: Any, now: float) -> Wait | None:
        """Sends for what a request is willing to wait for, if anything. Raises InputError."""
        return None

    def handle(self, request: Any, now: float) -> object:
        """Answer one of `REQUESTS`. Raises InputError, having changed nothing, if it cannot."""
        self.context.now = now
        result = self.status() if isinstance(request, Status) else self._act(request)
        self.advance(now)
        return result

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
        if kind is not None and not kind.IS_PROMPT:
            self.advance(now)

    def _drop(self, kind: str, error: BadMessageError) -> None:
        self.dropped[error.reason] += 1
        minute = self.context.now // 60
        logged = self._logged_drops[1] if self._logged_drops[0] == minute else 0
        self._logged_drops = (minute, logged + 1)
        if logged < LOGGED_DROPS_PER_MINUTE:
            count = self.dropped[error.reason]
            self.context.log.warning("dropped %s as %s (%d): %s", kind, error.reason, count, error)

    def take_effects(self) -> Effects:
        return Effects((), self.context.state.take_writes(), self.context.take_packets())

    def status(self) -> dict[str, object]:
        """Duties may share a section, such as `inputs`."""
        shown: dict[str, Any] = {
            "id": self.context.identity.id,
            "version": VERSION,
            "federation": self.context.federation.id[:16],
            "online": self.context.online_since is not None,
            "outbox": self.context.outbox.status(self.context.now),
            "dropped": dict(self.dropped),
        }
        for duty in self._duties:
            for name, value in duty.status().items():
                shown[name] = shown.get(name, {}) | value if isinstance(value, dict) else value
        return shown
