"""DP-SGD with Opacus, but with sampling and noise from the operating system's generator."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray
from opacus import GradSampleModule
from opacus.optimizers import DPOptimizer
from torch import Tensor

from agent.battery.job import Job, Step, Steps
from agent.battery.training.transformer import HealthTransformer, Outputs, losses
from common.battery.log import Series
from common.battery.published import bytes_of, floats_of
from common.battery.stretches import LEVEL, Floats
from common.battery.training_terms import CLIP_NORM, SAMPLE_RATE
from common.battery.windows import SMALL, discharged_of
from common.crypto import noise

# From the outputs, the discharged series and the health, to a loss for each window.
Loss = Callable[[Outputs, Tensor, Tensor], Tensor]


def poisson_sample(count: int, rate: float) -> NDArray[np.bool_]:
    return noise.uniform(count) <= rate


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

    def clipped_sum(self) -> Floats:
        total: Floats = torch.cat([each.summed_grad.flatten() for each in self.params]).numpy()
        return total

    def draw(self, tensors: Sequence[int]) -> Series:
        """Torch's generator has a seed of 32 bits, which could be searched."""
        return noise.standard_normal(sum(tensors))

    def add_noise(self) -> None:
        clipped, tensors = self.clipped_sum(), tuple(each.numel() for each in self.params)
        deviation = self.noise_multiplier * self.max_grad_norm
        noised = (clipped + deviation * self.draw(tensors)).astype(np.float32)
        self.last = Step(self._norms, self._products, bytes_of(clipped), bytes_of(noised), tensors)
        parts = torch.split(torch.from_numpy(noised), list(tensors))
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
        recorder: type[RecordingOptimiser] = RecordingOptimiser,
    ) -> None:
        self._size = model.size
        self._loss = loss
        self._has_replayed = False
        self._model = GradSampleModule(model, loss_reduction="sum")
        self._optimiser = recorder(
            optimiser,
            noise_multiplier=noise_multiplier,
            max_grad_norm=CLIP_NORM,
            expected_batch_size=None,
            loss_reduction="sum",
        )

    def _backward(self, windows: Floats, health: Floats, *, has_first: bool = True) -> None:
        """A window is taken out by blanking it, so that the others' sums round as they did."""
        self._optimiser.zero_grad()
        if not len(windows):
            for parameter in self._optimiser.params:
                parameter.grad_sample = torch.zeros(0, *parameter.shape)
            return
        patches = self._size.inputs(windows)
        patches[0] *= has_first
        labels = map(torch.from_numpy, (discharged_of(windows, health), health))
        each = self._loss(self._model(torch.from_numpy(patches)), *labels)
        # Torch remarks on each hook of a first layer.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            each[0 if has_first else 1 :].sum().backward()  # type: ignore[no-untyped-call]

    def step(self, windows: Floats, health: Floats, sample_rate: float) -> Step:
        """On a Poisson sample. An empty one still gets its noise, or the update would show it."""
        is_drawn, without_first = poisson_sample(len(windows), sample_rate), b""
        windows, health = windows[is_drawn], health[is_drawn]
        if len(windows) and not self._has_replayed:
            self._backward(windows, health, has_first=False)
            self._optimiser.clip_and_accumulate()
            self._has_replayed, without_first = True, bytes_of(self._optimiser.clipped_sum())
        self._backward(windows, health)
        self._optimiser.step()
        return replace(self._optimiser.last, without_first=without_first)


def run_job(
    job: Job,
    *,
    noise_multiplier: float,
    recorder: type[RecordingOptimiser] = RecordingOptimiser,
    sample_rate: float = SAMPLE_RATE,
) -> Steps:
    model = HealthTransformer.holding(SMALL, floats_of(job.weights))
    optimiser = torch.optim.SGD(model.parameters(), job.terms.learning_rate)
    trainer = PrivateTrainer(model, optimiser, noise_multiplier=noise_multiplier, recorder=recorder)
    windows, health = (
        floats_of(job.windows).reshape(-1, SMALL.steps, LEVEL + 1),
        floats_of(job.health),
    )
    return tuple(trainer.step(windows, health, sample_rate) for _ in range(job.terms.steps))
