"""Every round so far, told from the ledger's transactions alone."""

from typing import Literal

from msgspec.structs import replace

from common.federation import BatteryVerdict, Federation
from common.ledger import transactions as acts
from common.model import privacy
from common.model.published import decode_model, loss_terms_of
from common.site import Record

RoundState = Literal["open", "summing", "published", "rolled-back", "too-few", "void", "expired"]


class RoundRow(Record, frozen=True, kw_only=True):
    round: int
    state: RoundState
    opened_at: float
    # Of the block that opened it.
    height: int
    min_cohort: int
    cohort_size: int | None = None
    # These two come from the noised sums of this round and, with less weight, the earlier ones.
    visits: float | None = None
    loss_per_visit: float | None = None
    # What it spent on each visit, and what all rounds so far have on a car with one visit in each.
    epsilon: float = 0.0
    epsilon_so_far: float = 0.0
    battery_verdict: BatteryVerdict | None = None


class Rounds:
    def __init__(self, founded: Federation) -> None:
        # Oldest first.
        self.rows: dict[int, RoundRow] = {}
        self._schema = founded.schema
        self._noise_multiplier = founded.terms.noise_multiplier
        self._committee_faults = founded.committee.faults
        self._rounds_spent = 0
        self._model_digests: set[bytes | None] = set()

    @property
    def latest(self) -> RoundRow | None:
        return next(reversed(self.rows.values()), None)

    def _epsilon_after(self, rounds: int) -> float:
        spent = [(1, self._noise_multiplier)] * rounds
        return privacy.cumulative_epsilon(spent, delta=privacy.DEFAULT_DELTA)

    def _change(self, number: int, **changes: object) -> None:
        self.rows[number] = replace(self.rows[number], **changes)

    def _spend(self, number: int) -> None:
        if not self.rows[number].epsilon:
            self._rounds_spent += 1
            so_far = self._epsilon_after(self._rounds_spent)
            self._change(number, epsilon=self._epsilon_after(1), epsilon_so_far=so_far)

    def _expire(self) -> None:
        if (last := self.latest) is not None and last.state in ("open", "summing"):
            self._change(last.round, state="expired")

    def note(self, transaction: acts.Transaction, height: int, at: float) -> None:
        match action := transaction.action():
            case acts.OpenRound():
                self._open(action, height, at)
            case acts.CommitCohort():
                is_enough = action.cohort.size >= self.rows[action.round].min_cohort
                state = "summing" if is_enough else "too-few"
                self._change(action.round, state=state, cohort_size=action.cohort.size)
                # From here on the committee may open the sum, whether or not a model comes of it.
                if is_enough:
                    self._spend(action.round)
            case acts.PublishBattery():
                self._change(action.round, battery_verdict=action.verdict)
            case acts.PublishModel():
                self._publish(action, transaction.annex)
            case acts.RollBack(model=model) if model.digest in self._model_digests:
                self._change(model.round, state="rolled-back")
            case acts.Deal():
                self._expire()
                self._committee_faults = action.committee.faults

    def _open(self, action: acts.OpenRound, height: int, at: float) -> None:
        self._expire()
        self.rows[action.round] = RoundRow(
            round=action.round,
            state="open",
            opened_at=at,
            height=height,
            min_cohort=action.min_cohort,
            epsilon_so_far=self._epsilon_after(self._rounds_spent),
        )
        # A cloudlet that holds the whole key needs no cohort to read an upload.
        if self._committee_faults == 0:
            self._spend(action.round)

    def _publish(self, action: acts.PublishModel, annex: bytes) -> None:
        if action.digest is None:
            self._change(action.round, state="void")
            return
        self._model_digests.add(action.digest)
        model = decode_model(self._schema, annex)
        loss = sum(loss_terms_of(self._schema, model).values())
        # Noise can take a small count below zero.
        per_visit = loss / model.visits if model.visits >= 1 else None
        self._change(action.round, state="published", visits=model.visits, loss_per_visit=per_visit)
