"""DP-SGD with Opacus, but with sampling and noise from the operating system's generator."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import Tensor

from agent.battery.job import Job, Step, Steps
from agent.battery.training.transformer import HealthTransformer, Outputs, losses
from common.battery.published import bytes_of, floats_of
from common.battery.stretches import LEVEL, Floats
from common.battery.training_terms import CLIP_NORM, SAMPLE_RATE
from common.battery.windows import SMALL, discharged_of
from common.crypto import noise

# From the outputs, the discharged series and the health, to a loss for each window.
Loss = Callable[[Outputs, Tensor, Tensor], Tensor]


class RecordingOptimiser(DPOptimizer):  # type: ignore[misc]
    """Keeps the evidence of its last step."""

    last: Step

    def clip_and_accumulate(self) -> None:
        samples = self.grad_samples
        norms = torch.stack([each.flatten(1).norm(dim=1) for each in samples]).norm(dim=0)
        # One window's NaN would otherwise be in every weight, and so show that it was there.
        if (is_broken := ~norms.isfinite()).any():
            for each in samples:
                each[is_broken] = 0
            norms[is_broken] = 0
        super().clip_and_accumulate()
        self._norms = tuple(norms.tolist())
        pairs = zip(samples, self.params, strict=True)
        products = [each.flatten(1) @ total.summed_grad.flatten() for each, total in pairs]
        self._products = tuple(torch.stack(products).sum(dim=0).tolist())

    def add_noise(self) -> None:
        """Torch's generator has a seed of 32 bits, which could be searched."""
        clipped = torch.cat([each.summed_grad.flatten() for each in self.params]).numpy()
        deviation = self.noise_multiplier * self.max_grad_norm
        noised = (clipped + deviation * noise.standard_normal(len(clipped))).astype(np.float32)
        self.last = Step(self._norms, self._products, bytes_of(clipped), bytes_of(noised))
        parts = torch.split(torch.from_numpy(noised), [each.numel() for each in self.params])
        for parameter, part in zip(self.params, parts, strict=True):
            parameter.grad = part.view_as(parameter)


class PrivateTrainer:
    def __init__(
        self,
        model: HealthTransformer,
        optimiser: torch.optim.Optimizer,
        *,
        noise_multiplier: float,
        loss: Loss = losses,
    ) -> None:
        self._size = model.size
        self._loss = loss
        self._model = GradSampleModule(model, loss_reduction="sum")
        self._optimiser = RecordingOptimiser(
            optimiser,
            noise_multiplier=noise_multiplier,
            max_grad_norm=CLIP_NORM,
            expected_batch_size=None,
            loss_reduction="sum",
        )

    def step(self, windows: Floats, health: Floats, sample_rate: float) -> Step:
        """On a Poisson sample. An empty one still gets its noise, or the update would show it."""
        is_drawn = noise.uniform(len(windows)) <= sample_rate
        windows, health = windows[is_drawn], health[is_drawn]
        self._optimiser.zero_grad()
        if len(windows):
            outputs = self._model(torch.from_numpy(self._size.inputs(windows)))
            labels = map(torch.from_numpy, (discharged_of(windows, health), health))
            # Torch remarks on each hook of a first layer.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                self._loss(outputs, *labels).sum().backward()  # type: ignore[no-untyped-call]
        else:
            for parameter in self._optimiser.params:
                parameter.grad_sample = torch.zeros(0, *parameter.shape)
        self._optimiser.step()
        return self._optimiser.last


def run_job(job: Job, *, noise_multiplier: float) -> Steps:
    model = HealthTransformer.holding(SMALL, floats_of(job.weights))
    optimiser = torch.optim.SGD(model.parameters(), job.terms.learning_rate)
    trainer = PrivateTrainer(model, optimiser, noise_multiplier=noise_multiplier)
    windows, health = (
        floats_of(job.windows).reshape(-1, SMALL.steps, LEVEL + 1),
        floats_of(job.health),
    )
    return tuple(trainer.step(windows, health, SAMPLE_RATE) for _ in range(job.terms.steps))
