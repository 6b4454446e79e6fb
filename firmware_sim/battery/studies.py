"""The health model on cells that it has never seen: trained centrally, and across a fleet."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from agent.audit.accountant import epsilon_after, steps_within
from common.battery.health import HealthModel
from common.battery.training_terms import DEFAULT_EPSILON, DEFAULT_TERMS
from common.battery.windows import SMALL, Size
from common.errors import InputError
from common.site import Record
from firmware_sim.battery.baselines import fit_baselines
from firmware_sim.battery.corpus import Corpus
from firmware_sim.battery.federated import rounds_of
from firmware_sim.battery.laboratory import LabCell
from firmware_sim.battery.pretraining import BATCH, pretrain
from firmware_sim.battery.progress import Progress, portion
from firmware_sim.battery.scoring import Condition, Row, Scoreboard, Trial, score


class FederatedResult(Record, frozen=True):
    rounds: int
    epsilon: float
    # Mean errors in points, on the cells that were left out.
    before: float | None
    private: float | None
    without_noise: float | None
    # Over all folds of the private run.
    rounds_rejected: int


def _splits(cells: Sequence[LabCell], folds: int) -> Iterator[tuple[list[LabCell], list[LabCell]]]:
    """Dealt in turn, so that each fold has its share of every source and test condition."""
    if len(cells) < folds:
        raise InputError(f"{folds} folds take as many cells, and there are {len(cells)}")
    for fold in range(folds):
        yield (
            [each for at, each in enumerate(cells) if at % folds != fold],
            list(cells[fold::folds]),
        )


def cross_validate(
    cells: Sequence[LabCell],
    size: Size,
    *,
    folds: int,
    steps: int,
    rng: Generator,
    progress: Progress,
) -> list[Row]:
    board = Scoreboard()
    for fold, (kept, left_out) in enumerate(_splits(cells, folds)):
        corpus = Corpus.of(kept, size, rng, steps)
        model = pretrain(
            corpus, size, steps, rng, portion(progress, fold / folds, (fold + 0.8) / folds)
        )
        board.add(left_out, model, fit_baselines(corpus, size, steps * BATCH, rng), rng)
    return board.rows()


def _outcomes(model: HealthModel, trial: Trial) -> NDArray[np.float64]:
    """With no range check: the fleet's cells are meant to be unlike those that it started from."""
    readings = model.read(trial.windows)
    return trial.outcomes(readings.health, readings.spread**-2)


def federate(
    public: Sequence[LabCell],
    fleet: Sequence[LabCell],
    *,
    folds: int,
    steps: int,
    rng: Generator,
    progress: Progress,
) -> FederatedResult:
    """Each of the fleet's cells is a car, until its windows' budgets are spent."""
    splits, terms = list(_splits(fleet, folds)), DEFAULT_TERMS
    rounds, rejected = steps_within(DEFAULT_EPSILON) // terms.steps, 0
    start = pretrain(
        Corpus.of(public, SMALL, rng, steps), SMALL, steps, rng, portion(progress, 0, 0.2)
    )
    done = iter(np.linspace(0.2, 1, 2 * folds * rounds).tolist())
    outcomes: dict[float | None, list[NDArray[np.float64]]] = defaultdict(list)
    for cells in splits:
        cars, left_out = (
            [Trial.of(each, SMALL, Condition(), rng) for each in part] for part in cells
        )
        outcomes[None] += [_outcomes(start, each) for each in left_out]
        for noise in (terms.noise_multiplier, 0.0):
            model = start
            for new in islice(rounds_of(start, cars, terms, noise_multiplier=noise), rounds):
                rejected += noise > 0 and new is model
                model = new
                progress(next(done))
            outcomes[noise] += [_outcomes(model, each) for each in left_out]
    before, private, without_noise = (score(each).error for each in outcomes.values())
    return FederatedResult(
        rounds, epsilon_after(rounds * terms.steps), before, private, without_noise, rejected
    )
