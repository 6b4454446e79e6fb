"""A car's side of a round: align, pass the audit, upload once, and account for what was spent.

A visit, or a battery window, is marked spent in the same commit that stores the upload, before
anything is sent. A visit is released only by a final block that leaves that upload out.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from gmpy2 import mpz
from msgspec.structs import replace

from agent.audit.gate import BlockedError, Gate
from agent.audit.log import PrivacySpent
from agent.light_client import LightClient
from agent.vehicle.alignment import Alignment, CarVisit, Match
from agent.vehicle.batches import HELD_BYTES
from agent.vehicle.delivery import Delivery, Participation
from agent.vehicle.draft import draft_upload
from agent.vehicle.history import REMEMBERED_VISITS
from common import wire
from common.context import Context
from common.core import Duty, Handlers
from common.messages import QueryReply, Receipts
from common.model import privacy
from common.model.layout import Segment
from common.schedule import oldest_period_in
from common.wire import Signed

if TYPE_CHECKING:
    from agent.battery.trainee import Trainee


class Learner(Duty):
    def __init__(
        self, context: Context, gate: Gate, ledger: LightClient, trainee: "Trainee | None" = None
    ) -> None:
        super().__init__(context)
        self.delivery = Delivery(context, ledger, self._release)
        self.rounds = self.delivery.rounds
        # `audit drill` puts a faulty one in its place.
        self.draft = draft_upload
        # `fit` lifts it, as its stations are the caller's own tables.
        self.held_bytes: float = HELD_BYTES
        self._gate = gate
        self._ledger = ledger
        self._trainee = trainee
        self._visits = context.state.table("visits", CarVisit)
        self._alignment: Alignment | None = None

    @property
    def duties(self) -> list[Duty]:
        """So ordered, an upload leaves a tick after it is made, hiding how long that took."""
        return [self.delivery, self]

    def add(self, visit: CarVisit) -> None:
        self._visits.setdefault(visit.identifier.hex(), visit)

    def spent(self) -> PrivacySpent:
        delta, noise = self._gate.demands.delta, self.federation.terms.noise_multiplier
        used = [each for each in self.rounds.values() if not each.is_void]
        spent = [(each.visits, each.noise_multiplier) for each in used]
        return PrivacySpent(
            uploads=len(self.rounds),
            visits_waiting=len(
                self._unspent(self.federation.schedule.period(self.context.now) - 1)
            ),
            visits_used=sum(each.visits for each in used),
            epsilon_per_visit=privacy.epsilon_for(noise_multiplier=noise, delta=delta),
            epsilon_all_visits=privacy.cumulative_epsilon(spent, delta=delta),
            delta=delta,
        )

    def handlers(self) -> Handlers:
        return {QueryReply: self._on_reply, Receipts: self._on_receipts}

    def topics(self) -> Iterable[str]:
        return () if self._alignment is None else self._alignment.topics()

    def _on_reply(self, signed: Signed[QueryReply]) -> None:
        if self._alignment is not None:
            self._alignment.on_reply(signed)

    def _on_receipts(self, signed: Signed[Receipts]) -> None:
        if self._alignment is not None:
            self._alignment.on_receipts(signed)

    def _release(self, number: int) -> None:
        self._mark([key for key, visit in self._visits.items() if visit.spent_in == number], None)

    def _mark(self, keys: Iterable[str], spent_in: int | None) -> None:
        for key in keys:
            self._visits[key] = replace(self._visits[key], spent_in=spent_in)

    def tick(self) -> None:
        # By count and not by age, so that a wild clock deletes nothing.
        self._visits.keep_newest(max(REMEMBERED_VISITS, self.federation.terms.max_visits))
        number = self.federation.open_round(self.context.now)
        is_due = number is not None and str(number) not in self.rounds and self._gate.is_open
        if self._alignment is not None and not (is_due and self._alignment.round == number):
            self._alignment = None
        # The first tick online is left for the ledger to release last round's visits.
        if number is None or not is_due or not self.context.online_for(1):
            return
        # Asked in any case, so that no request shows how far alignment has come.
        is_fresh = self._ledger.require_fresh()
        if self._alignment is None and is_fresh:
            visits = self._eligible(number)
            self._alignment = Alignment(
                self.context, number, visits, self._ledger.absent, self.held_bytes
            )
        if self._alignment is not None:
            self._alignment.tick()
            if self._alignment.is_finished and is_fresh:
                self._conclude(self._alignment)

    def _unspent(self, number: int) -> list[tuple[str, CarVisit]]:
        """Those whose receipts are still up in this round, or are yet to come."""
        oldest = oldest_period_in(number)
        return [
            (k, v) for k, v in self._visits.items() if v.spent_in is None and v.period >= oldest
        ]

    def _eligible(self, number: int) -> dict[str, CarVisit]:
        """The newest, up to the cap."""
        posted = [
            (key, visit)
            for key, visit in self._unspent(number)
            if visit.period <= number and set(visit.stations) <= self.federation.station.keys()
        ]
        return dict(posted[-self.federation.terms.max_visits :])

    def _conclude(self, alignment: Alignment) -> None:
        self._upload(alignment, alignment.matches(), {})

    def _upload(
        self,
        alignment: Alignment,
        matches: Sequence[Match],
        between_stations: Mapping[Segment, Sequence[mpz]],
    ) -> None:
        number = alignment.round
        update = None if self._trainee is None else self._trainee.update_for_round()
        try:
            draft = self.draft(self.federation, number, matches, between_stations)
            upload = self._gate.release_upload(draft, update)
        except BlockedError:
            # It may be what failed, and would again after `audit clear`.
            if self._trainee is not None:
                self._trainee.discard()
            return
        if self._trainee is not None and update is not None:
            self._trainee.spend()
        # Unmatched visits are spent too: asking for them again would show that they had missed.
        self._mark(alignment.tried(), number)
        participation = Participation(
            round=number,
            visits=len(matches),
            noise_multiplier=self.federation.terms.noise_multiplier,
            digest=wire.digest(self.context.identity.id, upload.message),
            needs_cohort=self.federation.committee.faults > 0,
        )
        self.delivery.post(upload, participation)
        self.context.log.info("made its upload for round %d", number)
