"""A model and its owner's windows, and the gradients that an eavesdropper would see of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, grad, vmap

from agent.battery.job import Job
from agent.battery.training.transformer import HealthTransformer, losses
from common.battery.health import HealthModel
from common.battery.log import BatteryLog
from common.battery.pack import Pack
from common.battery.published import floats_of
from common.battery.stretches import LEVEL, Floats, stretches_of
from common.battery.training_terms import CLIP_NORM
from common.battery.windows import SMALL, Size, tile
from common.errors import InputError

FEWEST_WINDOWS = 8


@dataclass(frozen=True)
class Victim:
    size: Size
    weights: Floats
    windows: Floats
    health: Floats

    def __post_init__(self) -> None:
        if len(self.windows) < FEWEST_WINDOWS:
            raise InputError(
                f"it takes {FEWEST_WINDOWS} labelled windows, and there are {len(self.windows)}"
            )

    @classmethod
    def of_job(cls, job: Job) -> "Victim":
        windows = floats_of(job.windows).reshape(-1, SMALL.steps, LEVEL + 1)
        return cls(SMALL, floats_of(job.weights), windows, floats_of(job.health))

    @classmethod
    def of_log(cls, log: BatteryLog, pack: Pack, model: HealthModel) -> "Victim":
        """A log has no labels, so each window gets the median of the model's own estimates."""
        windows, _ = tile(stretches_of(log, pack, model.size.step), model.size)
        health = np.median(model.read(windows).health) if len(windows) else 0
        return cls(model.size, model.weights, windows, np.full(len(windows), health, np.float32))

    @cached_property
    def model(self) -> HealthTransformer:
        return HealthTransformer.holding(self.size, self.weights)

    def gradients(
        self, signals: Tensor, discharged: Tensor, health: Tensor, is_clipped: Tensor
    ) -> Tensor:
        """A row for each of `signals`: (windows, steps, signals), with 0 for unknown."""
        size, parameters = (
            self.size,
            {name: each.detach() for name, each in self.model.named_parameters()},
        )
        patches = (
            signals.reshape(len(signals), size.patches, size.patch_steps, -1)
            .transpose(2, 3)
            .flatten(2)
        )

        def loss(parameters: dict[str, Tensor], *one: Tensor) -> Tensor:
            patches, *labels = (each[None] for each in one)
            return losses(functional_call(self.model, parameters, (patches,)), *labels).sum()

        each = vmap(grad(loss), in_dims=(None, 0, 0, 0))(parameters, patches, discharged, health)
        flat = torch.cat([part.flatten(1) for part in each.values()], dim=1)
        factors = (CLIP_NORM / flat.norm(dim=1).clamp(min=1e-12)).clamp(max=1)
        return flat * torch.where(is_clipped, factors, 1.0)[:, None]

    def part(self, gradients: Tensor, name: str) -> Tensor:
        named = dict(self.model.named_parameters())
        parts = torch.split(gradients, [each.numel() for each in named.values()], dim=1)
        return parts[list(named).index(name)].reshape(-1, *named[name].shape)
