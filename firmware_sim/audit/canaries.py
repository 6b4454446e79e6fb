"""Epsilon as measured: planted gradients go through the real sampling, clipping and noise.

Each canary has a coordinate to itself, and half of them are in the data. How far apart the two
halves end up in the summed updates gives the epsilon of a Gaussian mechanism with that distance.
It is what one attacker achieves, so it should lie under the accountant's bound.
"""

import math

import torch

from agent.audit.accountant import epsilon_after, steps_within
from agent.battery.training.dp_sgd import RecordingOptimiser, poisson_sample
from common.battery.training_terms import CLIP_NORM, DEFAULT_EPSILON, DELTA, SAMPLE_RATE
from common.model.privacy import epsilon_for
from common.site import Record

CANARIES = 1024
# Far over the clip norm, so that loose clipping would show.
LOUDNESS = 100.0


class CanaryEstimate(Record, frozen=True):
    noise_multiplier: float
    steps: int
    promised: float
    # With its 95 % interval.
    estimate: float
    low: float
    high: float


def estimate_epsilon(
    noise_multiplier: float, recorder: type[RecordingOptimiser] = RecordingOptimiser
) -> CanaryEstimate:
    """Over the whole of a window's default budget."""
    steps, weights = steps_within(DEFAULT_EPSILON), torch.nn.Parameter(torch.zeros(2 * CANARIES))
    optimiser = recorder(
        torch.optim.SGD([weights], lr=1.0, maximize=True),
        noise_multiplier=noise_multiplier,
        max_grad_norm=CLIP_NORM,
        expected_batch_size=None,
        loss_reduction="sum",
    )
    planted = LOUDNESS * torch.eye(CANARIES, 2 * CANARIES)
    for _ in range(steps):
        optimiser.zero_grad()
        is_drawn = torch.from_numpy(poisson_sample(CANARIES, SAMPLE_RATE))
        weights.grad_sample = planted[is_drawn]  # type: ignore[attr-defined]
        optimiser.step()
    inside, outside = weights.detach().reshape(2, CANARIES)
    distance = float((inside.mean() - outside.mean()) / outside.std())
    doubt = 1.96 * math.sqrt((2 + distance**2 / 2) / CANARIES)
    epsilons = (
        epsilon_for(noise_multiplier=1 / max(distance + each, 1e-3), delta=DELTA)
        for each in (0, -doubt, doubt)
    )
    return CanaryEstimate(
        noise_multiplier, steps, epsilon_after(steps, noise_multiplier=noise_multiplier), *epsilons
    )
