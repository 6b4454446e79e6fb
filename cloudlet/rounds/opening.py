"""Opens the product of a round's final cohort, and nothing else, and publishes the next model."""

import math
from collections.abc import Iterable

import numpy as np
from gmpy2 import mpz

from cloudlet.rounds.cohort import Cohorts
from common.agreement import ModelFollower, Votes, objective_of, theta_of
from common.core import Context, Duty, Handlers
from common.crypto import threshold
from common.federation import Federation
from common.messages import Model, Shares
from common.model.layout import Integers
from common.model.privacy import largest_upload_slot
from common.model.solver import Objective


def next_model(
    federation: Federation,
    previous: Model | None,
    round_number: int,
    cohort_size: int,
    slots: Integers,
) -> Model:
    """Fold a round's opened slots into the earlier rounds' sums, and solve."""
    schema = federation.schema
    sums, visits = federation.layout.sums(slots)
    variance = cohort_size * (federation.share_deviation * federation.share_deviation)
    if previous is not None:
        # Members must agree on the sums to the bit. Multiplication does that; pow may not.
        kept = math.prod([federation.forgetting] * (round_number - previous.round))
        sums = sums + kept * objective_of(schema, previous).sums
        visits += kept * previous.visits
        variance += kept * kept * previous.noise_variance
    objective = Objective(schema, sums, variance)
    if federation.solver == "newton":
        theta = objective.newton_step()
    else:
        theta = objective.gradient_step(theta_of(schema, previous))
    return Model(
        round=round_number,
        epoch=federation.committee.epoch,
        cohort_size=cohort_size,
        visits=visits,
        noise_variance=variance,
        sums=tuple(sums.ravel().tolist()),
        theta=tuple(theta.ravel().tolist()),
    )


class Opening(Duty):
    def __init__(self, context: Context, cohorts: Cohorts, models: ModelFollower) -> None:
        super().__init__(context)
        self._cohorts = cohorts
        self._models = models
        self._shares = Votes[Shares](context)
        self._finished = context.state.table("opened", int)
        self._vouched = context.state.table("vouched", Model)
        self._product: tuple[int, list[mpz]] | None = None

    def handlers(self) -> Handlers:
        return {Shares: self._shares.add}

    def topics(self) -> Iterable[str]:
        return [self.context.topic(Shares, "+")]

    def tick(self) -> None:
        # Repeating the agreed model keeps it vouched for, should a member take its word back.
        agreed, own = self._models.model, self._vouched.get("last")
        if agreed is not None and agreed != own and (own is None or own.round <= agreed.round):
            self._vouch(agreed)
        round_number = self._cohorts.round
        record = self._cohorts.final.get(str(round_number))
        if record is None or round_number <= max(
            self._finished.get("last", -1), self._models.round
        ):
            return
        cohort_size = len(record.cohort.uploads)
        if cohort_size < self.federation.terms.min_cohort:
            self.context.log.warning("round %d had too few uploads to open", round_number)
            self._finished["last"] = round_number
        elif self._product is not None and self._product[0] == round_number:
            self._open(round_number, cohort_size, self._product[1])
        elif uploads := self._cohorts.uploads_of(record.cohort):
            self._answer(round_number, [upload.ciphertexts for upload in uploads])

    def _vouch(self, model: Model) -> None:
        self._vouched["last"] = model
        self.context.keep(model)

    def _answer(self, round_number: int, uploads: list[bytes]) -> None:
        layout = self.federation.layout
        product = layout.add([layout.key.decode(each, layout.ciphertext_count) for each in uploads])
        pieces = {n: int.from_bytes(piece) for n, piece in self.context.identity.pieces.items()}
        answer = threshold.answer(layout.key, pieces, product)
        self._product = (round_number, product)
        self.context.keep(Shares(round_number, self.federation.committee.epoch, dict(answer)))

    def _open(self, round_number: int, cohort_size: int, product: list[mpz]) -> None:
        committee, key = self.federation.committee, self.federation.layout.key
        answers = {vote.sender: vote.message.pieces for vote in self._shares.in_round(round_number)}
        try:
            roots = threshold.combine(key, committee.members, committee.faults, answers)
            if roots is None:
                return
            slots = self._decrypt(product, roots, cohort_size)
        except ValueError as error:
            self.context.log.error("round %d gives no model: %s", round_number, error)
        else:
            previous = self._models.model
            self._vouch(next_model(self.federation, previous, round_number, cohort_size, slots))
        self._finished["last"] = round_number

    def _decrypt(self, product: list[mpz], roots: list[mpz], cohort_size: int) -> Integers:
        federation, layout = self.federation, self.federation.layout
        pairs = zip(product, roots, strict=True)
        slots = layout.unpack([threshold.decrypt(layout.key, *pair) for pair in pairs])
        bound = largest_upload_slot(
            federation.schema, federation.terms, committee_faults=federation.committee.faults
        )
        if np.abs(slots).max() > cohort_size * bound:
            raise ValueError("a sum is out of range, so some device broke the protocol")
        return slots
