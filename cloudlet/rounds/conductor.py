"""Puts each step of a round to the chain, and checks another miner's against what is held here."""

from collections.abc import Iterable

import msgspec

from cloudlet.chain import round_rules
from cloudlet.chain.chain import Chain
from cloudlet.rounds.averaging import Averaging
from cloudlet.rounds.opening import Opening, next_model
from cloudlet.rounds.uploads import HeldUpload, Uploads
from common.context import Context
from common.core import Duty
from common.digests import DIGEST_BYTES
from common.ledger.transactions import (
    CommitCohort,
    OpenRound,
    PublishBattery,
    PublishModel,
    RoundAction,
    Transaction,
)
from common.model.published import Model, decode_model, model_digest
from common.sequences import chunks


class RoundConductor(Duty):
    def __init__(
        self,
        context: Context,
        chain: Chain,
        uploads: Uploads,
        opening: Opening,
        averaging: Averaging,
    ) -> None:
        super().__init__(context)
        self._chain = chain
        self._uploads = uploads
        self._opening = opening
        self._averaging = averaging
        # The next step waits `t_pool` like any transaction.
        self._ripens_at: float | None = None
        self._is_ripe = False
        # The root of the roll that was last looked for, and its uploads if all are here.
        self._gathered: tuple[bytes, list[HeldUpload] | None] = (b"", None)
        self._held_then = 0

    def _can_publish(self) -> bool:
        current, cohort = self.federation.progress.round, self._opening.current
        if current is not None and current.trains_battery:
            return self._averaging.outcome is not None
        return cohort is not None and cohort.is_opened

    def _is_pending(self) -> bool:
        federation, now = self.federation, self.context.now
        is_opening = round_rules.due_opening(federation, now) is not None
        return self._can_publish() or is_opening or round_rules.is_cohort_due(federation, now)

    def on_ledger(self) -> None:
        self._gathered = (b"", None)
        if self._chain.changed_at["progress"] == self._chain.height:
            self._ripens_at, self._is_ripe = None, False

    def alarms(self) -> Iterable[float]:
        return () if self._ripens_at is None or self._is_ripe else (self._ripens_at,)

    def advance(self) -> None:
        if not self._is_pending():
            self._ripens_at, self._is_ripe = None, False
            return
        self._ripens_at = self._ripens_at or self.context.now + self.federation.t_pool_s
        self._is_ripe = self._is_ripe or self.context.is_due(self._ripens_at)

    def is_due(self) -> bool:
        return self._is_ripe

    def transaction(self) -> Transaction | None:
        current = self.federation.progress.round
        if not self._is_ripe:
            return None
        if current is not None and (outcome := self._averaging.outcome) is not None:
            return outcome.transaction(current.number)
        if current is not None and self._can_publish():
            model = self._next_model()
            annex = b"" if model is None else msgspec.msgpack.encode(model)
            digest = None if model is None else model_digest(annex)
            return Transaction.unsigned(PublishModel(current.number, digest), annex)
        opening = round_rules.due_opening(self.federation, self.context.now)
        if opening is not None or current is None:
            return None if opening is None else Transaction.unsigned(opening)
        roll = self._uploads.roll()
        return Transaction.unsigned(CommitCohort(current.number, round_rules.cohort_of(roll)), roll)

    def _next_model(self) -> Model | None:
        cohort, previous = self._opening.current, self._chain.model
        if cohort is None or cohort.slots is None:
            return None
        return next_model(self.federation, previous, cohort.round, len(cohort.roll), cohort.slots)

    def _uploads_of(self, action: CommitCohort, roll: bytes, miner: str) -> list[HeldUpload] | None:
        root, uploads = self._gathered
        if root != action.cohort.root or (
            uploads is None and self._held_then != len(self._uploads)
        ):
            uploads = self._uploads.gather(chunks(roll, DIGEST_BYTES), miner)
            self._gathered, self._held_then = (action.cohort.root, uploads), len(self._uploads)
        return uploads

    def approves(self, action: RoundAction, annex: bytes, miner: str) -> bool | None:
        """None while the uploads or the opened sums behind it are missing."""
        if isinstance(action, OpenRound):
            # A block dated a little ahead must not end a round early.
            return self.federation.schedule.opens_at(action.round) <= self.context.now
        if isinstance(action, CommitCohort):
            return self._approves_cohort(action, annex, miner)
        if isinstance(action, PublishBattery):
            outcome = self._averaging.outcome
            return None if outcome is None else outcome.allows(action)
        if not self._can_publish():
            return None
        own = self._next_model()
        if own is None or action.digest is None:
            return own is None and action.digest is None
        return decode_model(self.federation.schema, annex).agrees_with(own)

    def _approves_cohort(self, action: CommitCohort, roll: bytes, miner: str) -> bool | None:
        # It must not be final while this cloudlet still acknowledges uploads.
        if self.federation.open_round(self.context.now) is not None:
            return False
        if (uploads := self._uploads_of(action, roll, miner)) is None:
            return None
        cars = {each.car for each in uploads if each.round == action.round}
        is_sound = len(cars) == len(uploads) and cars <= self.federation.vehicles.keys()
        return is_sound and not self._uploads.leaves_out(uploads)
