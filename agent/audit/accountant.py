"""What steps of DP-SGD cost one window, without torch.

It composes the privacy loss distribution of the Poisson-sampled Gaussian mechanism by FFT
(Koskela, Jälkö and Honkela 2020), for a window removed and for one added.
"""

import math
from bisect import bisect_right
from functools import cache, lru_cache

import numpy as np

from common.battery.training_terms import AUDIT_DELTA, DELTA, NOISE_MULTIPLIER, SAMPLE_RATE
from common.model.schema import Floats

# Losses lie on a ring of so many points. Up to MOST_STEPS, nothing that matters wraps around it.
POINTS, SPACING = 2**16, 1e-3
MOST_STEPS = 1000
DEVIATIONS = 9.0
SLICES = 100_000


def _on_grid(losses: Floats, density: Floats) -> Floats:
    """Each is shared between its neighbours so that E[exp(-loss)] is kept, which errs safely."""
    below = np.floor(losses / SPACING).astype(int)
    upper = np.expm1(below * SPACING - losses) / math.expm1(-SPACING)
    places = np.concatenate([below, below + 1]) % POINTS
    shares = np.concatenate([1 - upper, upper]) * np.tile(density, 2)
    return np.bincount(places, shares, POINTS).astype(np.float64)


def _loss_distributions(noise_multiplier: float, sample_rate: float) -> tuple[Floats, ...]:
    reach, removed, added = DEVIATIONS * noise_multiplier, np.zeros(POINTS), np.zeros(POINTS)
    # In parts, which spares a small board 10 MB.
    for outputs in np.array_split(np.linspace(-reach, 1 + reach, SLICES), 10):
        without, shifted = (
            np.exp(-0.5 * ((outputs - at) / noise_multiplier) ** 2) for at in (0, 1)
        )
        within = (1 - sample_rate) * without + sample_rate * shifted
        loss = np.log(within / without)
        removed += _on_grid(loss, within)
        added += _on_grid(-loss, without)
    return removed / removed.sum(), added / added.sum()


@lru_cache(maxsize=256)
def epsilon_after(
    steps: int,
    *,
    noise_multiplier: float = NOISE_MULTIPLIER,
    sample_rate: float = SAMPLE_RATE,
    delta: float = DELTA - AUDIT_DELTA,
) -> float:
    """Rounded up to SPACING. By default, with the audit's share of delta kept back."""
    losses, epsilons = np.arange(POINTS // 2)[::-1] * SPACING, [0.0]
    for one_step in _loss_distributions(noise_multiplier, sample_rate) if steps else ():
        mass = np.fft.irfft(np.fft.rfft(one_step) ** steps)[: POINTS // 2][::-1].clip(0)
        deltas = np.cumsum(mass) - np.exp(losses) * np.cumsum(mass * np.exp(-losses))
        epsilons.append(losses[deltas <= delta].min())
    return float(max(epsilons))


@cache
def steps_within(epsilon: float) -> int:
    return bisect_right(range(1, MOST_STEPS + 1), epsilon, key=epsilon_after)
