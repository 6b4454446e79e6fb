"""Four ways to recover a window's current and voltage from its gradient.

The attacker is given all that could help: the model, a gradient of one window alone, that window's
labels, length and temperature, and the mean of its owner's windows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from agent.battery.training.transformer import CURRENT_LIMIT, TYPICAL_VOLTS, VOLTS_SCALE
from firmware_sim.audit.victim import Victim

# Steps of the search's random updates, in the units of a guess.
LARGEST_UPDATE, SMALLEST_UPDATE = 0.15, 0.005
KNOTS = 5
MATCHING_RATE = 0.02


def scaled(signals: Tensor) -> Tensor:
    """A *guess*: C-rate, and volts on the model's own scale, on which the two weigh about alike."""
    return torch.stack([signals[..., 0], (signals[..., 1] - TYPICAL_VOLTS) * VOLTS_SCALE], dim=-1)


def unscaled(guesses: Tensor) -> Tensor:
    return torch.stack([guesses[..., 0], guesses[..., 1] / VOLTS_SCALE + TYPICAL_VOLTS], dim=-1)


@dataclass(frozen=True)
class Intercepts:
    """One row for each window at each level of protection."""

    victim: Victim
    seen: Tensor
    deviation: Tensor
    is_clipped: Tensor
    # What the attacker is told.
    is_there: Tensor
    other_signals: Tensor
    discharged: Tensor
    health: Tensor
    mean: Tensor

    def gradients(self, guesses: Tensor) -> Tensor:
        signals = torch.cat([unscaled(guesses), self.other_signals], dim=2) * self.is_there
        return self.victim.gradients(signals, self.discharged, self.health, self.is_clipped)

    def mismatch(self, guesses: Tensor) -> Tensor:
        return (self.gradients(guesses) - self.seen).square().mean(dim=1)

    def first_guess(self) -> Tensor:
        return self.mean.expand(len(self.seen), -1, -1).clone()


def _best_so_far(
    intercepts: Intercepts, start: Tensor, trials: Iterator[Tensor]
) -> Iterator[Tensor]:
    """Keeps `start` at whichever trial has matched best, in place."""
    least = torch.full((len(start),), torch.inf)
    for trial in trials:
        mismatch = intercepts.mismatch(trial)
        is_better = mismatch < least
        start[is_better], least[is_better] = trial[is_better], mismatch[is_better]
        yield start


def random_updates(intercepts: Intercepts, iterations: int) -> Iterator[Tensor]:
    """The paper's Algorithm 1. Its updates are smooth, and of all sizes."""
    best = intercepts.first_guess()
    count, steps, _ = best.shape

    def trials() -> Iterator[Tensor]:
        yield best.clone()
        for _ in range(iterations - 1):
            sizes = SMALLEST_UPDATE * (LARGEST_UPDATE / SMALLEST_UPDATE) ** torch.rand(count, 2, 1)
            knots = sizes * (torch.randn(count, 2, 1) + torch.randn(count, 2, KNOTS) / 2)
            update = torch.nn.functional.interpolate(
                knots, steps, mode="linear", align_corners=True
            )
            yield best + update.transpose(1, 2)

    return _best_so_far(intercepts, best, trials())


def probe_set(intercepts: Intercepts, probes: Tensor) -> Iterator[Tensor]:
    """The paper's second method: tries known signals. Here the true one is among them."""
    best = intercepts.first_guess()
    return _best_so_far(intercepts, best, (probe.expand_as(best) for probe in probes))


def gradient_matching(intercepts: Intercepts, iterations: int) -> Iterator[Tensor]:
    """Adam on the angle between the gradients, over coarse and fine shapes at once."""
    start = intercepts.first_guess()
    count, steps, _ = start.shape
    layers = [torch.zeros(count, 2, knots, requires_grad=True) for knots in (2, 9, steps)]
    rates = [
        {"params": [each], "lr": MATCHING_RATE * (2 / each.shape[2]) ** 0.5} for each in layers
    ]
    optimiser = torch.optim.Adam(rates)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, iterations)
    for _ in range(iterations):
        shapes = (
            torch.nn.functional.interpolate(each, steps, mode="linear", align_corners=True)
            for each in layers
        )
        guesses = start + torch.stack(list(shapes)).sum(dim=0).transpose(1, 2)
        likeness = torch.cosine_similarity(intercepts.gradients(guesses), intercepts.seen)
        optimiser.zero_grad()
        # A gradient turns around as the estimate passes its label, so its sign says little.
        (-likeness.abs().sum()).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        yield guesses.detach()


def first_layer(intercepts: Intercepts) -> Tensor:
    """The closed form. The first layer's gradient is D^T X, and the positions' is D^T itself.

    There are fewer patches than the layer is wide, so X follows by least squares. Under noise it is
    drawn towards the mean by as much as the noise calls for, which is the attacker's best choice.
    """
    victim, size = intercepts.victim, intercepts.victim.size
    errors = victim.part(intercepts.seen, "positions.weight").double()
    outer = victim.part(intercepts.seen, "embed.weight")[:, :, : 2 * size.patch_steps].double()
    prior = intercepts.first_guess().double() * intercepts.is_there
    prior[..., 0] = CURRENT_LIMIT * torch.tanh(prior[..., 0] / CURRENT_LIMIT)
    prior = prior.reshape(len(prior), size.patches, size.patch_steps, 2).transpose(2, 3).flatten(2)
    variance = intercepts.deviation.double().square()[:, None, None]
    # Only this share of the D that is seen is signal.
    share = (1 - variance / errors.square().mean(dim=(1, 2), keepdim=True)).clamp(min=0)
    gram = errors.mT @ errors + variance * torch.eye(size.patches)
    change = torch.linalg.pinv(gram, hermitian=True) @ errors.mT @ (outer - share * errors @ prior)
    features = (
        (prior + share * change)
        .reshape(len(prior), size.patches, 2, -1)
        .transpose(2, 3)
        .flatten(1, 2)
    )
    current = CURRENT_LIMIT * torch.atanh((features[..., 0] / CURRENT_LIMIT).clamp(-0.999, 0.999))
    return torch.stack([current, features[..., 1]], dim=2).float()
