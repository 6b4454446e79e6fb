"""A model as the ledger holds it."""

import hashlib
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from common.digests import Hashed
from common.model.schema import Floats, Schema
from common.model.solver import Objective

# Stands for a round's number, where no round has given a model yet.
REFERENCE_MODEL = -1
# Eigensolvers differ in their last digits from one machine to the next.
THETA_TOLERANCE = 1e-6

Finite = Annotated[float, Meta(ge=-1e30, le=1e30)]


class Model(Hashed, frozen=True):
    """The model after a round, with the noised sums of all rounds that it rests on."""

    round: int
    cohort_size: int
    visits: Finite
    noise_variance: Annotated[float, Meta(ge=0, le=1e30)]
    sums: tuple[Finite, ...]
    theta: tuple[Finite, ...]

    def agrees_with(self, other: "Model") -> bool:
        same_sums = msgspec.structs.replace(self, theta=other.theta) == other
        tolerance = THETA_TOLERANCE
        return same_sums and np.allclose(self.theta, other.theta, rtol=tolerance, atol=tolerance)


def model_digest(encoded: bytes) -> bytes:
    return hashlib.sha256(encoded).digest()


def decode_model(schema: Schema, encoded: bytes) -> Model:
    """Raises ValueError."""
    model = msgspec.msgpack.decode(encoded, type=Model)
    if (len(model.theta), len(model.sums)) != (schema.reference.size, schema.width**2):
        raise ValueError("the model does not fit the schema")
    return model


def theta_of(schema: Schema, model: Model | None) -> Floats:
    return schema.reference if model is None else np.reshape(model.theta, schema.reference.shape)


def objective_of(schema: Schema, model: Model) -> Objective:
    sums = np.reshape(model.sums, (schema.width, schema.width))
    return Objective(schema, sums, model.noise_variance)


def loss_terms_of(schema: Schema, model: Model) -> dict[str, float]:
    """The first output's, at the model's own weights."""
    terms = objective_of(schema, model).loss_terms(theta_of(schema, model))
    return {name: float(term[0]) for name, term in terms.items()}
