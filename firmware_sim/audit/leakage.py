"""Runs every attack at every level of protection, and scores what each recovers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from common.battery.stretches import CURRENT, Floats
from common.battery.training_terms import CLIP_NORM
from common.battery.windows import discharged_of, lengths_of
from common.crypto.noise import standard_normal
from common.site import Record
from firmware_sim.audit import attacks
from firmware_sim.audit.canaries import CanaryEstimate, estimate_epsilon
from firmware_sim.audit.victim import FEWEST_WINDOWS, Victim
from firmware_sim.battery.progress import Progress

# The noise multiplier of each. None is not even clipped.
LEVELS = {
    "No DP": None,
    "Clipping only": 0.0,
    "Noise 0.01": 0.01,
    "Noise 0.1": 0.1,
    "Noise 1.1": 1.1,
    "Noise 1.15": 1.15,
}
PROBES = 128
CLEAR_SHARE = 0.9
CURVE_POINTS = 30


class Attack(Record, frozen=True):
    """Over all the windows."""

    # Of current and voltage together, relative to their size, as a root mean square.
    signal_error: float
    # The mean square by which the guess's gradient differs from the one seen.
    mismatch: float
    # By a tenth or more, and by more than chance would give with so few windows.
    beats_the_mean: bool


class Level(Record, frozen=True):
    name: str
    noise_variance: float
    attacks: dict[str, Attack]


class Summary(Record, frozen=True):
    windows: int
    probes: int
    error_of_the_mean: float
    levels: list[Level]
    canaries: list[CanaryEstimate]


@dataclass(frozen=True)
class Course:
    """One attack at every level."""

    iterations: list[int]
    # By iteration and level.
    signal_errors: Floats
    mismatches: Floats
    # The first window's current and voltage as recovered, by level.
    recovered: Floats
    beats_the_mean: list[bool]


@dataclass(frozen=True)
class Leakage:
    summary: Summary
    step: float
    true: Floats
    mean: Floats
    courses: dict[str, Course]


def _targets(victim: Victim, count: int) -> np.typing.NDArray[np.intp]:
    """The longest windows. All charges or all drives, or their mean would be a poor guess."""
    is_charge = np.nanmean(victim.windows[:, :, CURRENT], axis=1) > 0
    are_charges = is_charge.sum() >= min(FEWEST_WINDOWS, len(is_charge) / 2)
    lengths = lengths_of(victim.windows) * (is_charge == are_charges)
    shortest = np.sort(lengths)[::-1][: max(FEWEST_WINDOWS, count)].min()
    return np.flatnonzero(lengths >= max(1, shortest))


def _intercepted(
    victim: Victim, pool: np.typing.NDArray[np.intp], count: int
) -> tuple[attacks.Intercepts, Tensor]:
    """And each row's true signal, as a guess."""
    rows = np.tile(pool[:count], len(LEVELS))
    windows, health = victim.windows[rows], victim.health[rows]
    signals = torch.from_numpy(windows[:, :, : victim.size.signals])
    noises = [noise for noise in LEVELS.values() for _ in range(count)]
    intercepts = attacks.Intercepts(
        victim,
        seen=torch.empty(0),
        deviation=torch.tensor([CLIP_NORM * (noise or 0.0) for noise in noises]),
        is_clipped=torch.tensor([noise is not None for noise in noises]),
        is_there=signals[:, :, 1:2].isfinite().float(),
        other_signals=signals[:, :, 2:].nan_to_num(),
        discharged=torch.from_numpy(discharged_of(windows, health)),
        health=torch.from_numpy(health),
        mean=attacks.scaled(torch.from_numpy(victim.windows[pool])).nanmean(dim=0).nan_to_num(),
    )
    true = attacks.scaled(signals).nan_to_num()
    bare = intercepts.gradients(true)
    noise = torch.from_numpy(standard_normal(bare.numel())).float().view_as(bare)
    return replace(intercepts, seen=bare + intercepts.deviation[:, None] * noise), true


def measure_leakage(
    victim: Victim, count: int, iterations: int, seed: int, progress: Progress
) -> Leakage:
    torch.manual_seed(seed)
    rng, lengths = np.random.default_rng(seed), lengths_of(victim.windows)
    pool = rng.permutation(_targets(victim, count))[:PROBES]
    count = min(count, len(pool))
    intercepts, true = _intercepted(victim, pool, count)
    probes = attacks.scaled(torch.from_numpy(victim.windows[rng.permutation(pool)])).nan_to_num()
    done = iter(np.linspace(0, 0.95, 2 * iterations + len(probes) + 1).tolist())

    def squared_errors(guesses: Tensor) -> Tensor:
        """The mean guess is the best one by squared error, so that is the fair comparison."""
        off = ((guesses - true) * intercepts.is_there).square().sum(dim=(1, 2))
        return off / true.square().sum(dim=(1, 2))

    def errors(guesses: Tensor) -> Floats:
        return np.sqrt(by_level(squared_errors(guesses)))

    def beats_the_mean(guesses: Tensor) -> list[bool]:
        gains = CLEAR_SHARE**2 * squared_errors(intercepts.first_guess()) - squared_errors(guesses)
        gains = gains.reshape(len(LEVELS), count)
        are_clear = gains.mean(dim=1) > 2 * gains.std(dim=1, correction=0) / count**0.5
        return [bool(each) for each in are_clear]

    def by_level(values: Tensor) -> Floats:
        means: Floats = values.reshape(len(LEVELS), count).mean(dim=1).numpy()
        return means

    def course(guesses: Iterable[Tensor], length: int) -> Course:
        kept, points = set(np.geomspace(1, length, CURVE_POINTS).round().astype(int).tolist()), []
        for number, guess in enumerate(guesses, 1):
            progress(next(done))
            if number in kept:
                points.append((errors(guess), by_level(intercepts.mismatch(guess))))
        recovered = attacks.unscaled(guess[::count]).numpy()
        signal_errors, mismatches = map(np.array, zip(*points, strict=True))
        return Course(sorted(kept), signal_errors, mismatches, recovered, beats_the_mean(guess))

    courses = {
        "Random updates": course(attacks.random_updates(intercepts, iterations), iterations),
        "Probe set": course(attacks.probe_set(intercepts, probes), len(probes)),
        "Gradient matching": course(attacks.gradient_matching(intercepts, iterations), iterations),
        "First layer": course([attacks.first_layer(intercepts)], 1),
    }
    levels = [
        Level(
            name,
            (CLIP_NORM * (noise or 0.0)) ** 2,
            {
                method: Attack(
                    float(c.signal_errors[-1, at]),
                    float(c.mismatches[-1, at]),
                    c.beats_the_mean[at],
                )
                for method, c in courses.items()
            },
        )
        for at, (name, noise) in enumerate(LEVELS.items())
    ]
    canaries = [estimate_epsilon(noise) for noise in LEVELS.values() if noise and noise > 1]
    summary = Summary(
        count, len(probes), float(errors(intercepts.first_guess())[0]), levels, canaries
    )
    true_first = victim.windows[pool[0], : lengths[pool[0]], :2]
    return Leakage(
        summary, victim.size.step, true_first, attacks.unscaled(intercepts.mean).numpy(), courses
    )
