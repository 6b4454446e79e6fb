"""What a member believes of the committee: final cohorts, and models that are vouched for."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import msgspec
import numpy as np

from common.core import Context, Duty, Handlers
from common.errors import BadMessageError
from common.messages import REFERENCE_MODEL, Endorsement, Model, RoundMessage
from common.model.schema import Floats, Schema
from common.model.solver import Objective
from common.wire import Signed

# Eigensolvers differ in their last digits from one machine to the next.
THETA_TOLERANCE = 1e-6

R = TypeVar("R", bound=RoundMessage)


def require_credible(context: Context, message: RoundMessage) -> None:
    """Allows for the sender's clock being up to a whole round ahead."""
    if message.epoch != context.federation.committee.epoch:
        raise BadMessageError("unexpected", f"it is for key epoch {message.epoch}")
    if message.round > context.federation.schedule.period(context.now):
        raise BadMessageError("stale", f"round {message.round} is yet to come; check both clocks")


class Votes(Generic[R]):
    """Each committee member's latest word. A liar can only ever replace its own."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._latest: dict[str, Signed[R]] = {}

    def add(self, signed: Signed[R]) -> None:
        if signed.sender not in self._context.federation.committee.members:
            raise BadMessageError("forged", "the sender is not on the committee")
        require_credible(self._context, signed.message)
        known = self._latest.get(signed.sender)
        if known is not None and signed.message.round < known.message.round:
            raise BadMessageError("stale", "its sender has moved on to a later round")
        self._latest[signed.sender] = signed

    def in_round(self, round_number: int) -> list[Signed[R]]:
        return [vote for vote in self._latest.values() if vote.message.round == round_number]


def backed_by(
    votes: Votes[Endorsement], round_number: int, members: int
) -> list[Signed[Endorsement]]:
    """At least `members` endorsements of one and the same cohort, or none."""
    cast = votes.in_round(round_number)
    for candidate in cast:
        agreeing = [vote for vote in cast if vote.message == candidate.message]
        if len(agreeing) >= members:
            return agreeing
    return []


def theta_of(schema: Schema, model: Model | None) -> Floats:
    return schema.reference if model is None else np.reshape(model.theta, schema.reference.shape)


def objective_of(schema: Schema, model: Model) -> Objective:
    sums = np.reshape(model.sums, (schema.width, schema.width))
    return Objective(schema, sums, model.noise_variance)


def loss_terms_of(schema: Schema, model: Model) -> dict[str, float]:
    """The first output's, at the model's own weights."""
    terms = objective_of(schema, model).loss_terms(theta_of(schema, model))
    return {name: float(term[0]) for name, term in terms.items()}


def _agree(a: Model, b: Model) -> bool:
    same_sums = msgspec.structs.replace(a, theta=b.theta) == b
    return same_sums and np.allclose(a.theta, b.theta, rtol=THETA_TOLERANCE, atol=THETA_TOLERANCE)


class ModelFollower(Duty):
    """Adopts a model once more members vouch for it than may be lying."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._votes = Votes[Model](context)
        self._stored = context.state.table("model", Model)

    @property
    def model(self) -> Model | None:
        return self._stored.get("current")

    @property
    def round(self) -> int:
        return REFERENCE_MODEL if self.model is None else self.model.round

    @property
    def theta(self) -> Floats:
        return theta_of(self.federation.schema, self.model)

    def handlers(self) -> Handlers:
        return {Model: self._on_model}

    def topics(self) -> Iterable[str]:
        return [self.context.topic(Model, "+")]

    def _on_model(self, signed: Signed[Model]) -> None:
        model, schema = signed.message, self.federation.schema
        if (len(model.theta), len(model.sums)) != (schema.reference.size, schema.width**2):
            raise BadMessageError("malformed", "it does not fit the schema")
        self._votes.add(signed)
        vouching = sum(_agree(model, vote.message) for vote in self._votes.in_round(model.round))
        if model.round > self.round and vouching > self.federation.committee.faults:
            self._stored["current"] = model
            self.context.log.info("using the model of round %d", model.round)
