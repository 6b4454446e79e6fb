"""From a round's opened sums to the loss, its gradient and the next model.

The objective for each output is L = 1/2 sum d^2 + ridge/2 |theta|^2, with d the sum of the parties'
u - label. d is linear in the joined record, so the matrix of sums gives L, its gradient and its
Hessian exactly, at any theta.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Literal

import numpy as np

from common.model.schema import Floats, Schema

Solver = Literal["newton", "gradient"]


@dataclass(frozen=True)
class Objective:
    schema: Schema
    sums: Floats
    # Of the noise on a diagonal sum; the others have half of it.
    noise_variance: float

    @property
    def _features(self) -> list[int]:
        outputs = len(self.schema.outputs)
        return [column for span in self.schema.columns.values() for column in span[:-outputs]]

    def _readout(self, theta: Floats) -> Floats:
        """For each output, the vector w with d = w . z for a joined record z."""
        schema, outputs = self.schema, len(self.schema.outputs)
        readout = np.zeros((outputs, schema.width))
        readout[:, self._features] = theta - schema.reference
        for span in schema.columns.values():
            readout[:, span[-outputs:]] = np.eye(outputs)
        return readout

    def loss_terms(self, theta: Floats) -> dict[str, Floats]:
        """L split into a term per party and per pair of parties, each with a value per output."""
        schema, readout, terms = self.schema, self._readout(theta), {}
        for first, second in combinations_with_replacement(schema.parties, 2):
            lines, columns = schema.columns[first], schema.columns[second]
            block = self.sums[np.ix_(lines, columns)]
            product = np.sum(readout[:, lines] @ block * readout[:, columns], axis=1)
            if first == second:
                penalty = schema.ridge * np.sum(theta[:, schema.weights[first]] ** 2, axis=1)
                terms[str(first)] = (product + penalty) / 2
            else:
                terms[f"{first}_{second}"] = product
        return terms

    def gradient(self, theta: Floats) -> Floats:
        """One line per output; `schema.weights` cuts it into the parties' gradients."""
        return self._readout(theta) @ self.sums[:, self._features] + self.schema.ridge * theta

    def hessian(self) -> Floats:
        features = self._features
        return self.sums[np.ix_(features, features)] + self.schema.ridge * np.eye(len(features))

    def newton_step(self) -> Floats:
        """The optimum, shrunk towards the schema's prior as far as the noise calls for.

        The true step s solves H s = -g. Noise of variance v on that equation, and a prior of
        variance p on s, make the posterior mean -(H^2 + v/p)^-1 H g.
        """
        schema, hessian, theta = self.schema, self.hessian(), self.schema.prior.copy()
        lines = zip(schema.outputs, schema.is_learned, self.gradient(theta), theta, strict=True)
        for output, is_learned, gradient, weights in lines:
            curvatures, directions = np.linalg.eigh(hessian[np.ix_(is_learned, is_learned)])
            # Only noise or rounding can make a curvature this small.
            curvatures[curvatures < 1e-12 * np.abs(curvatures).max(initial=0.0)] = 0.0
            prior = output.prior_deviation**2
            # g adds up one noisy column per party, and the noise in H acts on s itself.
            variance = self.noise_variance / 2 * (len(schema.blocks) + len(curvatures) * prior)
            gains = curvatures / np.maximum(curvatures**2 + variance / prior, np.finfo(float).tiny)
            weights[is_learned] -= directions @ (gradient[is_learned] @ directions * gains)
        return theta

    def gradient_step(self, theta: Floats) -> Floats:
        """One step of plain gradient descent, at the rate 1 / |H| that cannot overshoot."""
        step = self.gradient(theta) / float(np.linalg.norm(self.hessian(), 2))
        return theta - step * self.schema.is_learned
