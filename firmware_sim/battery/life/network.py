"""The remaining-life network: small quantile regressors, each blind to one part of the cells."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from agent.battery.training.export import exported
from common.battery.life import NOISE_FEATURE
from firmware_sim.battery.life.calibration import NOISY_LOG_HEALTH, QUANTILES, stretches
from firmware_sim.battery.life.cases import PARTS, Cases
from firmware_sim.battery.progress import Progress

HIDDEN = (64, 64, 64)
BATCH = 256
EPOCHS = 40
LEARNING_RATE = 8e-3
WEIGHT_DECAY = 0.1
# How far outside the training cases' range a feature may lie, in standard deviations.
RANGE_SLACK = 0.25


class LifeNetwork(nn.Module):
    centre: Tensor
    spread: Tensor
    lowest: Tensor
    highest: Tensor
    stretches: Tensor

    def __init__(self, features: Tensor, generator: torch.Generator) -> None:
        super().__init__()
        spread = features.std(0).clamp(min=1e-3)
        self.register_buffer("centre", features.mean(0))
        self.register_buffer("spread", spread)
        self.register_buffer("lowest", features.amin(0) - RANGE_SLACK * spread)
        self.register_buffer("highest", features.amax(0) + RANGE_SLACK * spread)
        self.register_buffer("stretches", torch.ones(2, len(QUANTILES)))
        shapes = list(pairwise((features.shape[1], *HIDDEN, len(QUANTILES))))
        # The members' layers are stacked, so that one product serves them all.
        self.weights = nn.ParameterList(
            torch.randn(PARTS, inputs, outputs, generator=generator) / inputs**0.5
            for inputs, outputs in shapes
        )
        self.biases = nn.ParameterList(torch.zeros(PARTS, 1, outputs) for _, outputs in shapes)

    def members(self, features: Tensor) -> Tensor:
        """Each member's quantiles, in order: (member, case, quantile)."""
        values = (features - self.centre) / self.spread
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (nn.functional.silu(values) if layer else values) @ weight + bias
        median, reach = values[..., 1:2], nn.functional.softplus(values)
        return torch.cat([median - reach[..., :1], median, median + reach[..., 2:]], dim=-1)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The calibrated quantiles, and whether each case is within the range trained on."""
        quantiles = self.members(features).mean(0)
        median = quantiles[:, 1:2]
        noisy = features[:, NOISE_FEATURE : NOISE_FEATURE + 1] > NOISY_LOG_HEALTH
        stretch = torch.where(noisy, self.stretches[1], self.stretches[0])
        excess = torch.maximum(self.lowest - features, features - self.highest)
        return median + (quantiles - median) * stretch, excess.amax(1) <= 0


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sums then add up in one order, so the weights do not depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
def fit_network(cases: Cases, *, seed: int, progress: Progress) -> LifeNetwork:
    generator = torch.Generator().manual_seed(seed)
    features = torch.tensor(cases.features, dtype=torch.float32)
    targets = torch.tensor(cases.log_ratios, dtype=torch.float32)
    network = LifeNetwork(features, generator)
    seen = [torch.tensor(np.flatnonzero(cases.parts != part)) for part in range(PARTS)]
    steps = EPOCHS * (len(features) // BATCH + 1)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, total_steps=steps)
    levels = torch.tensor(QUANTILES)
    for step in range(1, steps + 1):
        batch = torch.stack(
            [rows[torch.randint(len(rows), (BATCH,), generator=generator)] for rows in seen]
        )
        miss = targets[batch, None] - network.members(features[batch])
        optimiser.zero_grad()
        torch.autograd.backward(torch.maximum(levels * miss, (levels - 1) * miss).mean())
        optimiser.step()
        schedule.step()
        if step % 100 == 0 or step == steps:
            progress(step / steps)
    with torch.no_grad():
        unseen = network.members(features).numpy()[cases.parts, np.arange(len(features))]
    network.stretches.copy_(torch.tensor(stretches(cases.features, unseen, cases.log_ratios)))
    return network.eval()


def export_network(network: LifeNetwork) -> bytes:
    example, outputs = network.centre[None].clone(), ["log_ratios", "familiar"]
    return bytes(exported(network, example, "features", outputs).SerializeToString())
