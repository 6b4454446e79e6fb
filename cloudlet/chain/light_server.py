"""Serves agents, which hold no blocks: tells them when to ask, and proves what has changed."""

from collections.abc import Iterable

from cloudlet.chain.catch_up import CatchUp
from cloudlet.chain.chain import Chain
from common.context import Context, Packet
from common.core import Duty, Handlers
from common.digests import DIGEST_BYTES
from common.ledger import merkle
from common.ledger.messages import Notice, SyncReply, SyncRequest
from common.members import ANY_CLOUDLET
from common.messages import BatteryModelReply, BatteryModelRequest, CohortReply, CohortRequest
from common.quota import RateLimit
from common.sequences import chunks
from common.wire import Signed

REQUESTS_PER_SECOND = 25
MODELS_PER_SECOND = 1


class LightServer(Duty):
    def __init__(self, context: Context, chain: Chain, catch_up: CatchUp) -> None:
        super().__init__(context)
        self._chain = chain
        self._catch_up = catch_up
        self._limit = RateLimit(context, REQUESTS_PER_SECOND)
        self._model_limit = RateLimit(context, MODELS_PER_SECOND)
        self._rolls: dict[bytes, merkle.Tree] = {}
        self._noticed: int | None = None
        # Each notice wakes every agent, so there is one a tick at the most.
        self._may_notice = True

    def handlers(self) -> Handlers:
        return {
            SyncRequest: self._on_sync,
            CohortRequest: self._on_cohort,
            Notice: self._on_notice,
            BatteryModelRequest: self._on_battery_model,
        }

    def topics(self) -> Iterable[str]:
        me, topic = self.context.identity.id, self.context.topic
        yield from (topic(SyncRequest, asked, "+") for asked in (me, ANY_CLOUDLET))
        yield from (topic(kind, me, "+") for kind in (CohortRequest, BatteryModelRequest))
        yield topic(Notice, me)

    def last_will(self) -> Packet:
        return self.context.pack(Notice(0, is_gone=True))

    def _on_notice(self, signed: Signed[Notice]) -> None:
        # The will of a broken connection can land after the next one has been made.
        if signed.message.is_gone:
            self._noticed = None

    def tick(self) -> None:
        self._may_notice = True
        self._rolls = {root: t for root, t in self._rolls.items() if root in self._chain.annexes}

    def advance(self) -> None:
        height = self._chain.changed_at["anything"]
        if self._may_notice and self._noticed != height:
            self._may_notice, self._noticed = False, height
            self.context.keep(Notice(height))
            self.context.send_kept(Notice)

    def _on_sync(self, signed: Signed[SyncRequest]) -> None:
        request, chain, federation = signed.message, self._chain, self.federation
        is_new = {part: height > request.after for part, height in chain.changed_at.items()}
        changed = {zone for zone, at in chain.zone_changed_at.items() if at > request.after}
        self._limit.spend(signed.sender, 1 + len(changed))
        lacking = {model.digest for model in federation.progress.models[-1:]} - {*request.models}
        self.context.send(
            SyncReply(
                to=signed.sender,
                checkpoints=chain.checkpoints(request.after, chain.height),
                committee=federation.committee if is_new["committee"] else None,
                zones=tuple(zone for zone in federation.atlas.zones if zone.id in changed),
                progress=federation.progress if is_new["progress"] else None,
                model=chain.annexes[lacking.pop()] if lacking else None,
                heartbeats=self._catch_up.heartbeats() if request.wants_heartbeats else (),
            )
        )

    def _on_battery_model(self, signed: Signed[BatteryModelRequest]) -> None:
        self._model_limit.spend(signed.sender)
        if (digest := signed.message.digest) in self.federation.progress.battery_lineage:
            self.context.send(BatteryModelReply(signed.sender, self._chain.annexes[digest]))

    def _on_cohort(self, signed: Signed[CohortRequest]) -> None:
        self._limit.spend(signed.sender)
        request = signed.message
        asked = self.federation.progress.find(request.round)
        if asked is None or asked.cohort is None:
            return
        if (root := asked.cohort.root) not in self._rolls:
            self._rolls[root] = merkle.Tree(chunks(self._chain.annexes[root], DIGEST_BYTES))
        around = self._rolls[root].around(request.digest)
        self.context.send(CohortReply(request.round, signed.sender, around))
