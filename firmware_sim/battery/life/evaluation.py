"""Scores the remaining-life model and its baselines on cells that they never saw."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress, product
from typing import Literal, NamedTuple, get_args

import numpy as np

from common.battery.life import Life, LifeModel, check_end_of_life, describe
from common.errors import InputError
from common.site import Record
from firmware_sim.battery.life.baselines import fit_baselines
from firmware_sim.battery.life.cases import draw_cases
from firmware_sim.battery.life.curves import FadeCurve, History, as_estimated, with_gaps
from firmware_sim.battery.life.network import export_network, fit_network
from firmware_sim.battery.progress import Progress, portion

# "noisy" has gaps, noise, bias and outliers. "late" lacks the first half of the history.
Condition = Literal["clean", "late", "noisy", "noisy and late"]
LIFE_SHARES = (0.25, 0.5, 0.75)
NETWORK = "network"


class LifeScore(Record, frozen=True):
    """One method on one kind of history. Figures are over the cases that the network answered.

    Errors and widths are medians, in per cent of the true total life. None where none was answered.
    """

    method: str
    condition: Condition
    life_share: float
    answered: int
    unanswered: int
    error_pct: float | None
    coverage_pct: float | None
    width_pct: float | None


class LifeScores(Record, frozen=True):
    end_of_life: float
    cells: int
    # The others were never seen to cross the end of life, and so cannot be scored.
    cells_scored: int
    scores: tuple[LifeScore, ...]


class Split(NamedTuple):
    training: Sequence[FadeCurve]
    testing: Sequence[FadeCurve]


class _Trial(NamedTuple):
    condition: Condition
    life_share: float
    history: History
    remaining_cycles: float
    total_cycles: float


def evaluate_life(
    curves: Sequence[FadeCurve],
    *,
    folds: int,
    seed: int,
    end_of_life: float,
    progress: Progress,
) -> LifeScores:
    """Cross-validation by cell. Each fold trains and calibrates without the cells it scores."""
    if not 2 <= folds <= len(curves):
        raise InputError(f"folds: {folds} is not from 2 to the number of cells, {len(curves)}")
    fold_of = np.random.default_rng(seed).permutation(len(curves)) % folds
    splits = [
        Split(
            training=list(compress(curves, fold_of != fold)),
            testing=list(compress(curves, fold_of == fold)),
        )
        for fold in range(folds)
    ]
    return evaluate_splits(splits, seed=seed, end_of_life=end_of_life, progress=progress)


def evaluate_splits(
    splits: Sequence[Split], *, seed: int, end_of_life: float, progress: Progress
) -> LifeScores:
    """Pools the splits' trials. Use it to leave out a publisher, or to test on another set."""
    check_end_of_life(end_of_life)
    ends = [curve.end_cycle(end_of_life) for split in splits for curve in split.testing]
    if not (cells_scored := len(ends) - ends.count(None)):
        raise InputError(f"fade curves: no cell falls through {end_of_life:g} of rated capacity")
    random = np.random.default_rng(seed)
    trials: list[_Trial] = []
    lives: dict[str, list[Life | None]] = defaultdict(list)
    for done, split in enumerate(splits):
        new = [trial for curve in split.testing for trial in _trials(curve, end_of_life, random)]
        stage = portion(progress, done / len(splits), (done + 1) / len(splits))
        for method, found in _forecasts(split.training, new, end_of_life, seed, stage).items():
            lives[method] += found
        trials += new
        stage(1)
    scores = (
        _score(method, condition, share, list(zip(trials, lives[method], strict=True)))
        for condition, method, share in product(get_args(Condition), lives, LIFE_SHARES)
    )
    return LifeScores(end_of_life, len(ends), cells_scored, tuple(scores))


def _trials(curve: FadeCurve, end_of_life: float, random: np.random.Generator) -> Iterator[_Trial]:
    if (end := curve.end_cycle(end_of_life)) is None:
        return
    for condition, share in product(get_args(Condition), LIFE_SHARES):
        history = curve.between(share * end / 2 if "late" in condition else 0, share * end)
        if "noisy" in condition:
            history = as_estimated(with_gaps(history, random), random)
        yield _Trial(condition, share, history, end - history.cycles.max(initial=0), end)


def _forecasts(
    training: Sequence[FadeCurve],
    trials: Sequence[_Trial],
    end_of_life: float,
    seed: int,
    progress: Progress,
) -> dict[str, list[Life | None]]:
    cases = draw_cases(training, seed=seed, progress=portion(progress, 0, 0.25))
    network = fit_network(cases, seed=seed, progress=portion(progress, 0.25, 0.6))
    model = LifeModel(export_network(network))
    lives = {NETWORK: [model.predict(*trial.history, end_of_life) for trial in trials]}
    answered = {
        index: description
        for index, life in enumerate(lives[NETWORK])
        if life is not None and (description := describe(*trials[index].history, end_of_life))
    }
    for method, baseline in fit_baselines(cases, seed=seed).items():
        found = dict(zip(answered, baseline.predict(list(answered.values())), strict=True))
        lives[method] = [found.get(index) for index in range(len(trials))]
    return lives


def _score(
    method: str, condition: Condition, share: float, results: list[tuple[_Trial, Life | None]]
) -> LifeScore:
    results = [
        (t, life) for t, life in results if (t.condition, t.life_share) == (condition, share)
    ]
    rows = [
        (life.low, life.median, life.high, trial.remaining_cycles, trial.total_cycles)
        for trial, life in results
        if life is not None
    ]
    if not rows:
        return LifeScore(method, condition, share, 0, len(results), None, None, None)
    low, median, high, remaining, total = np.array(rows).T
    return LifeScore(
        method,
        condition,
        share,
        answered=len(rows),
        unanswered=len(results) - len(rows),
        error_pct=100 * float(np.median(np.abs(median - remaining) / total)),
        coverage_pct=100 * float(np.mean((low <= remaining) & (remaining <= high))),
        width_pct=100 * float(np.median((high - low) / total)),
    )
