"""The health transformer, from layers for which Opacus has exact per-sample gradients."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from common.battery.stretches import Floats
from common.battery.windows import Size

TYPICAL_HEALTH, HEALTH_SCALE = 0.8, 0.1
TYPICAL_VOLTS, VOLTS_SCALE, CURRENT_LIMIT = 3.8, 4, 3
SMALLEST_SPREAD = 0.005
SERIES_WEIGHT = 5.0


class Outputs(NamedTuple):
    # For each step, the charge missing from a full battery, in rated capacities.
    discharged: Tensor
    health: Tensor
    # The error that it expects of `health`: some parts of a charge say far more than others.
    spread: Tensor


class Block(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = size
        self.before_attention = nn.LayerNorm(size.width)
        self.query_key_value = nn.Linear(size.width, 3 * size.width)
        self.merge = nn.Linear(size.width, size.width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(size.width),
            nn.Linear(size.width, size.hidden),
            nn.GELU(),
            nn.Linear(size.hidden, size.width),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        size, per_head = self.size, self.size.width // self.size.heads
        mixed = self.query_key_value(self.before_attention(tokens))
        query, key, value = mixed.reshape(-1, size.patches, 3, size.heads, per_head).permute(
            2, 0, 3, 1, 4
        )
        attention = (query @ key.transpose(2, 3) * per_head**-0.5).softmax(dim=3)
        tokens = tokens + self.merge((attention @ value).transpose(1, 2).flatten(2))
        result: Tensor = tokens + self.feed_forward(tokens)
        return result


class HealthTransformer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = size
        features = self._features(torch.zeros(1, size.patches, size.signals * size.patch_steps))
        self.embed = nn.Linear(features.shape[2], size.width)
        # Not an Embedding: Opacus takes the first axis of its input for the batch.
        self.positions = nn.Linear(size.patches, size.width, bias=False)
        self.blocks = nn.Sequential(
            *(Block(size) for _ in range(size.blocks)), nn.LayerNorm(size.width)
        )
        self.series = nn.Linear(size.width, size.patch_steps)
        self.summary = nn.Sequential(
            nn.Linear(size.width, size.width), nn.GELU(), nn.Linear(size.width, 2)
        )

    def _features(self, patches: Tensor) -> Tensor:
        size = self.size
        signals = patches.reshape(-1, size.patches, size.signals, size.patch_steps).unbind(2)
        current, voltage = signals[0].flatten(1), signals[1].flatten(1)
        is_there = (voltage > 0).float()
        features = [
            torch.tanh(current / CURRENT_LIMIT) * CURRENT_LIMIT,
            (voltage - TYPICAL_VOLTS) * VOLTS_SCALE,
        ]
        if size.signals > 2:
            mean = voltage.sum(dim=1, keepdim=True) / is_there.sum(dim=1, keepdim=True).clamp(min=1)
            # dV/dQ, squashed as it is steep at both ends. The first step has none.
            slope = functional.pad(voltage[:, 1:] - voltage[:, :-1], (1, 0)) * 200
            celsius = signals[2].flatten(1)
            features += [
                torch.tanh((voltage - mean) * 4) * 3,
                torch.tanh(slope / 3) * 3,
                (celsius - 25) / 15 * (celsius != 0),
                is_there,
            ]
        return torch.cat(
            [(each * is_there).reshape(-1, size.patches, size.patch_steps) for each in features],
            dim=2,
        )

    def forward(self, patches: Tensor) -> Outputs:
        places = torch.eye(self.size.patches).expand(patches.shape[0], -1, -1)
        tokens = self.blocks(self.embed(self._features(patches)) + self.positions(places))
        health, spread = self.summary(tokens.mean(dim=1)).unbind(1)
        return Outputs(
            discharged=0.5 + 0.25 * self.series(tokens).flatten(1),
            health=TYPICAL_HEALTH + HEALTH_SCALE * health,
            spread=SMALLEST_SPREAD + HEALTH_SCALE * torch.sigmoid(spread) * 2,
        )

    def weights(self) -> Floats:
        flat: Floats = nn.utils.parameters_to_vector(self.parameters()).detach().numpy()
        return flat

    @classmethod
    def holding(cls, size: Size, weights: Floats) -> "HealthTransformer":
        model = cls(size)
        nn.utils.vector_to_parameters(torch.from_numpy(np.array(weights)), model.parameters())
        return model


def series_errors(outputs: Outputs, discharged: Tensor) -> Tensor:
    """Each window's mean squared error, over the steps that have a label."""
    is_labelled = discharged.isfinite()
    errors = (outputs.discharged - discharged.nan_to_num()) * is_labelled
    return errors.square().sum(dim=1) / is_labelled.sum(dim=1).clamp(min=1)


def losses(outputs: Outputs, discharged: Tensor, health: Tensor) -> Tensor:
    """For each window: the Laplace log-likelihood of its health, and the error of its series."""
    misfit = (outputs.health - health).abs() / outputs.spread + outputs.spread.log()
    # Otherwise it gives up on hard windows, which cost little once their spread is wide.
    emphasis = (outputs.spread.detach() / HEALTH_SCALE).sqrt()
    return emphasis * misfit + SERIES_WEIGHT * series_errors(outputs, discharged)
