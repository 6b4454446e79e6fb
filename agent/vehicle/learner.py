"""A car's side of a round: align, pass the audit, upload once, and account for what was spent.

A visit is marked spent in the same commit that stores the upload, before anything is sent. It is
released only by a final cohort that leaves that upload out.
"""

from collections.abc import Iterable, Mapping, Sequence

from gmpy2 import mpz
from msgspec.structs import replace

from agent.audit.gate import BlockedError, Gate
from agent.vehicle.alignment import Alignment, CarVisit, Match
from agent.vehicle.draft import draft_upload
from agent.vehicle.history import REMEMBERED_VISITS
from common import wire
from common.agreement import Votes, backed_by
from common.core import Context, Duty, Handlers
from common.messages import Endorsement, QueryReply, Receipts, Upload
from common.model import privacy
from common.model.layout import Segment
from common.schedule import oldest_period_in
from common.site import Record
from common.wire import Signed


class Participation(Record, frozen=True):
    round: int
    visits: int
    noise_multiplier: float
    digest: bytes
    # None until the round's final cohort is known, and for good if it never is.
    in_cohort: bool | None = None


class PrivacySpent(Record, frozen=True):
    uploads: int
    visits_waiting: int
    visits_used: int
    epsilon_per_visit: float
    epsilon_all_visits: float
    delta: float


class Learner(Duty):
    def __init__(self, context: Context, gate: Gate) -> None:
        super().__init__(context)
        self.rounds = context.state.table("rounds", Participation)
        self._gate = gate
        self._visits = context.state.table("visits", CarVisit)
        self._votes = Votes[Endorsement](context)
        self._alignment: Alignment | None = None

    def add(self, visit: CarVisit) -> None:
        self._visits.setdefault(visit.identifier.hex(), visit)

    def _is_void(self, upload: Participation) -> bool:
        """Never to be opened. If one cloudlet can decrypt alone, no upload is ever that."""
        return upload.in_cohort is False and self.federation.committee.faults > 0

    def spent(self) -> PrivacySpent:
        delta, noise = self._gate.demands.delta, self.federation.terms.noise_multiplier
        used = [each for each in self.rounds.values() if not self._is_void(each)]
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
        return {
            QueryReply: self._on_reply,
            Receipts: self._on_receipts,
            Endorsement: self._on_endorsement,
        }

    def topics(self) -> Iterable[str]:
        settled = self.federation.schedule.settled_round(self.context.now)
        last = self.rounds.get(str(settled))
        if last is not None and last.in_cohort is None:
            yield self.context.topic(Endorsement, "+")
        if self._alignment is not None:
            yield from self._alignment.topics()

    def _on_reply(self, signed: Signed[QueryReply]) -> None:
        if self._alignment is not None:
            self._alignment.on_reply(signed)

    def _on_receipts(self, signed: Signed[Receipts]) -> None:
        if self._alignment is not None:
            self._alignment.on_receipts(signed)

    def _on_endorsement(self, signed: Signed[Endorsement]) -> None:
        self._votes.add(signed)
        number = signed.message.round
        ours = self.rounds.get(str(number))
        backing = backed_by(self._votes, number, self.federation.committee.quorum)
        if ours is None or ours.in_cohort is not None or not backing:
            return
        in_cohort = ours.digest in backing[0].message.uploads
        self.rounds[str(number)] = replace(ours, in_cohort=in_cohort)
        if self._is_void(self.rounds[str(number)]):
            self._mark([k for k, visit in self._visits.items() if visit.spent_in == number], None)

    def _mark(self, keys: Iterable[str], spent_in: int | None) -> None:
        for key in keys:
            self._visits[key] = replace(self._visits[key], spent_in=spent_in)

    def tick(self) -> None:
        # By count and not by age, so that a wild clock deletes nothing.
        self._visits.keep_newest(max(REMEMBERED_VISITS, self.federation.terms.max_visits))
        number = self.federation.schedule.open_round(self.context.now)
        if str(number) in self.rounds:
            # Sent a tick after it was made, as the time taken would show how many visits matched.
            if self._alignment is not None:
                self._alignment = None
                self.context.resend_kept()
            return
        # Any upload still kept is for a round that has closed.
        self.context.forget(Upload, self.context.identity.id)
        if self._alignment and (self._alignment.round != number or not self._gate.is_open):
            self._alignment = None
        # The first tick online is left for last round's endorsements to release visits.
        if number is None or not self._gate.is_open or not self.context.online_for(1):
            return
        if self._alignment is None:
            self._alignment = Alignment(self.context, number, self._eligible(number))
        self._alignment.tick()
        if self._alignment.is_finished:
            self._conclude(self._alignment)

    def _unspent(self, number: int) -> list[tuple[str, CarVisit]]:
        """Those whose receipts are still up in this round, or are yet to come."""
        oldest = oldest_period_in(number)
        return [
            (k, v) for k, v in self._visits.items() if v.spent_in is None and v.period >= oldest
        ]

    def _eligible(self, number: int) -> dict[str, CarVisit]:
        """The newest, up to the cap."""
        posted = [(key, visit) for key, visit in self._unspent(number) if visit.period <= number]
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
        try:
            draft = draft_upload(self.federation, number, matches, between_stations)
            upload = self._gate.release_upload(draft)
        except BlockedError:
            return
        # Unmatched visits are spent too: asking for them again would show that they had missed.
        self._mark(alignment.tried(), number)
        noise, digest = (
            self.federation.terms.noise_multiplier,
            wire.digest(self.context.identity.id, upload),
        )
        self.rounds[str(number)] = Participation(number, len(matches), noise, digest)
        self.context.keep(upload, send_now=False)
        self.context.log.info("made its upload for round %d", number)
