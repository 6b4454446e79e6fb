"""An agent's view of the ledger: cloudlets, committee, zones, rounds and models, but no blocks.

It trusts the genesis block alone. A cloudlet sends the headers that changed the roster, the latest
header, and whatever has changed. That is taken only if it hashes to the state in the latest header.
"""

import secrets
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from agent.models import Models
from common.backoff import backoff_s
from common.committee import Committee
from common.context import LONGEST_ALARM_S, Context
from common.core import Duty, Handlers
from common.errors import BadMessageError
from common.federation import Progress, Roster
from common.ledger.blocks import Header
from common.ledger.messages import (
    HEARTBEAT_LIFETIME_S,
    Notice,
    SyncReply,
    SyncRequest,
    confirmed_at,
)
from common.ledger.proofs import Trusted, follow
from common.ledger.transactions import RefusedError
from common.members import ANY_CLOUDLET
from common.site import Record
from common.wire import CLOCK_SKEW_S, Signed
from common.zones import Zone

FIRST_PATIENCE_S = 2.0
SPREAD_S_PER_100_STATIONS, LONGEST_SPREAD_S = 3, 60
# Notices say when to ask. This is in case a broker keeps them back.
POLL_S = 3600.0
# After so many requests in vain it asks every cloudlet, and after twice as many, by another broker.
ATTEMPTS = 2


class Followed(Record, frozen=True):
    header: Header
    roster: Roster
    committee: Committee
    progress: Progress


def news_delay_s(stations: int) -> float:
    """A notice reaches every agent at once, and their requests together would hold up the lists.

    An agent does not know how many cars there are, so the stations stand for the fleet's size.
    """
    spread_s = min(stations // 100 * SPREAD_S_PER_100_STATIONS, LONGEST_SPREAD_S)
    return secrets.randbelow(10 * spread_s + 1) / 10


class LightClient(Duty):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.head = context.genesis.header
        # The cloudlets whose last will has been published.
        self.absent: set[str] = set()
        self._followed = context.state.table("ledger", Followed)
        self._zones = context.state.table("zones", Zone)
        if (stored := self._followed.get("head")) is not None:
            self.head, founded = stored.header, context.genesis.federation
            context.federation = replace(
                founded,
                roster=stored.roster,
                committee=stored.committee,
                progress=stored.progress,
                atlas=founded.atlas.with_zones(self._zones.values()),
            )
        self.models = Models(context)
        self.models.choose()
        # Cloudlets that say they are further on. A claim is good for one request.
        self._ahead: dict[str, int] = {}
        self._answered_at: float | None = None
        self._confirmed_at: float | None = None
        self._needs_heartbeats = False
        self._attempts = 0
        self._ask_at = context.now

    @property
    def own_zone(self) -> str | None:
        """A station's. None until it has read of its enrolment, and once it has been revoked."""
        me = self.context.identity.id
        return self.federation.zone_of[me] if me in self.federation.station else None

    def present(self) -> list[str]:
        validators = list(self.federation.roster.validators)
        return [each for each in validators if each not in self.absent] or validators

    @property
    def _is_fresh(self) -> bool:
        at = self._confirmed_at
        return at is not None and -CLOCK_SKEW_S <= self.context.now - at <= HEARTBEAT_LIFETIME_S

    def require_fresh(self) -> bool:
        """Whether a quorum has lately confirmed this view. If not, it asks until the next tick."""
        self._needs_heartbeats = True
        return self._is_fresh

    def handlers(self) -> Handlers:
        return {Notice: self._on_notice, SyncReply: self._on_reply}

    def topics(self) -> Iterable[str]:
        yield self.context.topic(SyncReply, self.context.identity.id, "+")
        yield from (self.context.topic(Notice, each) for each in self.federation.roster.validators)

    def _on_notice(self, signed: Signed[Notice]) -> None:
        if signed.message.is_gone:
            self.absent.add(signed.sender)
            return
        self.absent.discard(signed.sender)
        if signed.message.height > self.head.height:
            if self._attempts or self._is_lacking:
                self._ask_at = min(self._ask_at, self.context.now + FIRST_PATIENCE_S)
            elif not self._ahead:
                self._ask_at = self.context.now + news_delay_s(len(self.federation.station))
            self._ahead[signed.sender] = signed.message.height

    def _on_reply(self, signed: Signed[SyncReply]) -> None:
        reply, now = signed.message, self.context.now
        if reply.checkpoints and reply.checkpoints[-1].header.height > self.head.height:
            self._adopt(reply)
        if reply.model is not None and self.models.lacks_latest:
            self.models.offer(reply.model)
        if not self._is_fresh:
            self._confirmed_at = confirmed_at(self.federation, self.head, reply.heartbeats, now)
        # One cloudlet's word that nothing is new could keep an agent behind for ever.
        if self._is_fresh:
            self._answered_at = now
        self._ahead = {each: at for each, at in self._ahead.items() if at > self.head.height}
        if not self._is_lacking:
            self._attempts, self._ask_at = 0, now

    def _adopt(self, reply: SyncReply) -> None:
        before = self.federation
        try:
            header, roster = follow(before.id, Trusted(self.head, before.roster), reply.checkpoints)
        except RefusedError as error:
            raise BadMessageError("forged", f"a block is not final: {error}") from None
        after = replace(
            before,
            roster=roster,
            committee=reply.committee or before.committee,
            progress=reply.progress or before.progress,
            atlas=before.atlas.with_zones(reply.zones),
        )
        if after.digest != header.state:
            raise BadMessageError("forged", "it does not lead to the state that its block names")
        self.head, self.context.federation = header, after
        self._followed["head"] = Followed(header, roster, after.committee, after.progress)
        self._zones.update({zone.id: zone for zone in reply.zones})
        self.models.choose()

    def on_connection(self) -> None:
        self._answered_at, self._ask_at = None, self.context.now
        self.absent.clear()

    def tick(self) -> None:
        self._needs_heartbeats = False
        if self._answered_at is not None and abs(self.context.now - self._answered_at) > POLL_S:
            self._answered_at = None

    @property
    def _lacks_heartbeats(self) -> bool:
        return (self._needs_heartbeats or self._answered_at is None) and not self._is_fresh

    @property
    def _is_lacking(self) -> bool:
        return self._answered_at is None or self.models.lacks_latest or self._lacks_heartbeats

    def alarms(self) -> Iterable[float]:
        if self.context.online_since is not None and (self._ahead or self._is_lacking):
            yield self._ask_at

    def advance(self) -> None:
        if not any(map(self.context.is_due, self.alarms())):
            return
        cloudlet = secrets.choice(list(self._ahead) or self.present())
        if self._ahead.pop(cloudlet, None) is None and self._attempts % (ATTEMPTS + 1) == ATTEMPTS:
            cloudlet = ANY_CLOUDLET
        elif self._attempts and self._attempts % (2 * ATTEMPTS) == 0 and self._is_lacking:
            self.context.wants_another_broker = True
        self.context.send(
            SyncRequest(cloudlet, self.head.height, self.models.held, self._lacks_heartbeats)
        )
        patience_s = backoff_s(FIRST_PATIENCE_S, self._attempts, LONGEST_ALARM_S / 2)
        self._attempts, self._ask_at = self._attempts + 1, self.context.now + patience_s

    def status(self) -> Mapping[str, object]:
        return {"height": self.head.height, "model_round": self.models.round}
