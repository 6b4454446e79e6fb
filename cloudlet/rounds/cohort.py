"""Collects a round's uploads, and agrees with the committee on the one cohort that may be opened.

Two opened cohorts for one round would reveal their difference. So each member endorses one cohort
per round, stores that before sending it, and a cohort is final only with a quorum of endorsements.
There is no leader to fail or equivocate: uploads are retained on the broker, so honest members
hold the same ones. If they still disagree, the round expires and nothing is opened.
"""

from collections.abc import Iterable

from common.agreement import Votes, backed_by, require_credible
from common.core import Context, Duty, Handlers
from common.errors import BadMessageError
from common.messages import Endorsement, Upload
from common.schedule import SETTLE_TICKS
from common.site import Record
from common.wire import Signed


class HeldUpload(Record, frozen=True):
    digest: bytes
    upload: Upload


class CohortRecord(Record, frozen=True):
    """A final cohort, and the signed endorsements that make it so."""

    cohort: Endorsement
    endorsements: tuple[bytes, ...]


class Cohorts(Duty):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.final = context.state.table("cohorts", CohortRecord)
        self._uploads = context.state.table("uploads", HeldUpload)
        self._endorsed = context.state.table("endorsed", int)
        self._votes = Votes[Endorsement](context)

    @property
    def round(self) -> int:
        """The round that is being decided. Earlier ones have expired."""
        return self.federation.schedule.settled_round(self.context.now)

    def handlers(self) -> Handlers:
        return {Upload: self._on_upload, Endorsement: self._on_endorsement}

    def topics(self) -> Iterable[str]:
        return [self.context.topic(kind, "+") for kind in self.handlers()]

    def _on_upload(self, signed: Signed[Upload]) -> None:
        upload, schedule, layout = signed.message, self.federation.schedule, self.federation.layout
        require_credible(self.context, upload)
        # Judged by the signed time, which is the same for every member, not by when it came.
        if schedule.open_round(signed.sent_at) != upload.round or upload.round < self.round:
            raise BadMessageError("stale", f"round {upload.round} is not open")
        try:
            layout.key.decode(upload.ciphertexts, layout.ciphertext_count)
        except ValueError as error:
            raise BadMessageError("malformed", str(error)) from None
        # One round is being decided while the next takes uploads, so each car has two places.
        key, held = f"{upload.round % 2}/{signed.sender}", HeldUpload(signed.digest, upload)
        known = self._uploads.get(key)
        if known is not None and known.upload.round != upload.round:
            known = None
        # Of two from one car, members keep the same one, in whichever order they came.
        if known is None or held.digest < known.digest:
            self._uploads[key] = held
        if known is not None and known != held:
            raise BadMessageError("over_quota", f"{signed.sender} uploaded twice in one round")

    def _on_endorsement(self, signed: Signed[Endorsement]) -> None:
        uploads = signed.message.uploads
        if (
            list(uploads) != sorted(set(uploads))
            or 0 < len(uploads) < self.federation.terms.min_cohort
        ):
            raise BadMessageError(
                "malformed", "its cohort is too small, or not sorted and distinct"
            )
        self._votes.add(signed)
        round_number = signed.message.round
        backing = backed_by(self._votes, round_number, self.federation.committee.quorum)
        if backing and str(round_number) not in self.final:
            cohort = backing[0].message
            self.final[str(round_number)] = CohortRecord(cohort, tuple(v.payload for v in backing))
            self.context.log.info(
                "round %d is final: %d uploads", round_number, len(cohort.uploads)
            )

    def _held(self, round_number: int) -> dict[bytes, Upload]:
        return {
            h.digest: h.upload for h in self._uploads.values() if h.upload.round == round_number
        }

    def uploads_of(self, cohort: Endorsement) -> list[Upload] | None:
        """The cohort's uploads, each from a different car, or None if any is missing here."""
        held = self._held(cohort.round)
        return (
            [held[digest] for digest in cohort.uploads]
            if held.keys() >= set(cohort.uploads)
            else None
        )

    def tick(self) -> None:
        current = self.round
        if (
            current >= 0
            and str(current) not in self._endorsed
            and self.context.online_for(SETTLE_TICKS)
        ):
            cohort = self._choose(current)
            self._endorsed[str(current)] = len(cohort.uploads)
            self.context.keep(cohort)

    def _choose(self, round_number: int) -> Endorsement:
        committee = self.federation.committee
        # A member that comes late joins a cohort that an honest member has already endorsed.
        backing = backed_by(self._votes, round_number, committee.faults + 1)
        if backing and self.uploads_of(backing[0].message) is not None:
            return backing[0].message
        digests = sorted(self._held(round_number))
        enough = len(digests) >= self.federation.terms.min_cohort
        return Endorsement(round_number, committee.epoch, tuple(digests) if enough else ())
