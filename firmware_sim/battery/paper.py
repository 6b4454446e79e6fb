"""The training curves of the battery privacy paper: its model, optimiser, split and noise."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from agent.audit.accountant import epsilon_after
from agent.battery.training.dp_sgd import PrivateTrainer
from agent.battery.training.transformer import HealthTransformer, Outputs, series_errors
from common.battery.stretches import Floats
from common.battery.windows import PAPER, discharged_of
from common.errors import InputError
from common.site import Record
from firmware_sim.battery.laboratory import LabCell
from firmware_sim.battery.progress import Progress
from firmware_sim.battery.scoring import Condition, Trial

NOISE_MULTIPLIERS = (None, 1.1, 1.15)
LEARNING_RATE = 1e-4
TRAINING_SHARE = 0.7
# The paper gives neither its batch size nor its count of windows.
BATCHES_PER_EPOCH = 20
TRAINING_WINDOWS = 700


class Curve(Record, frozen=True):
    noise_multiplier: float | None
    epsilon: float | None
    # Of the discharged series on the cells left out, in rated capacities: at first, then by epoch.
    mse: list[float]


def _loss(outputs: Outputs, discharged: Tensor, health: Tensor) -> Tensor:
    return series_errors(outputs, discharged) + (outputs.health - health).square()


def _windows(cells: Sequence[LabCell], count: int, rng: Generator) -> tuple[Floats, Floats]:
    windows, health = [], []
    for trial in (Trial.of(cell, PAPER, Condition(), rng) for cell in cells):
        chosen = rng.permutation(len(trial.windows))[: -(-count // len(cells))]
        windows.append(trial.windows[chosen])
        health.append(trial.labels[chosen])
    return np.concatenate(windows), np.concatenate(health)


def _tensors(windows: Floats, health: Floats) -> list[Tensor]:
    arrays = (PAPER.inputs(windows), discharged_of(windows, health), health)
    return [torch.from_numpy(each) for each in arrays]


def training_curves(
    cells: Sequence[LabCell], *, epochs: int, rng: Generator, progress: Progress
) -> list[Curve]:
    if len(cells) < 2:
        raise InputError("it takes two cells or more, as some are left out of training")
    shuffled = [cells[at] for at in rng.permutation(len(cells))]
    kept = int(TRAINING_SHARE * len(cells))
    windows, health = _windows(shuffled[:kept], TRAINING_WINDOWS, rng)
    left_out = round(TRAINING_WINDOWS * (1 - TRAINING_SHARE) / TRAINING_SHARE)
    patches, discharged, _ = _tensors(*_windows(shuffled[kept:], left_out, rng))
    seed, rate = int(rng.integers(2**31)), 1 / BATCHES_PER_EPOCH
    done = iter(np.linspace(0, 1, len(NOISE_MULTIPLIERS) * (epochs + 1)).tolist())

    def curve(noise: float | None) -> Curve:
        torch.manual_seed(seed)
        model = HealthTransformer(PAPER)
        optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE)
        private = noise and PrivateTrainer(model, optimiser, noise_multiplier=noise, loss=_loss)
        errors = []
        for epoch in range(epochs + 1):
            batches = np.array_split(rng.permutation(len(windows)), BATCHES_PER_EPOCH)
            for batch in batches if epoch else ():
                if private:
                    private.step(windows, health, rate)
                elif len(batch):
                    inputs, *labels = _tensors(windows[batch], health[batch])
                    optimiser.zero_grad()
                    _loss(model(inputs), *labels).mean().backward()  # type: ignore[no-untyped-call]
                    optimiser.step()
            progress(next(done))
            with torch.no_grad():
                errors.append(float(series_errors(model(patches), discharged).mean()))
        steps = epochs * BATCHES_PER_EPOCH
        return Curve(
            noise, noise and epsilon_after(steps, noise_multiplier=noise, sample_rate=rate), errors
        )

    return [curve(noise) for noise in NOISE_MULTIPLIERS]
