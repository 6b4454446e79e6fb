"""Federated training with cells as cars: the agents' DP-SGD, and the cloudlets' average."""

from collections.abc import Iterator, Sequence

import numpy as np

from agent.battery.job import Job, update_from
from agent.battery.trainee import KEPT_WINDOWS
from agent.battery.training.dp_sgd import run_job
from common.battery.acceptance import excess_error
from common.battery.health import HealthModel
from common.battery.published import bytes_of
from common.battery.training_terms import TrainingTerms, averaged
from firmware_sim.battery.check_set import check_set
from firmware_sim.battery.scoring import Trial


def rounds_of(
    model: HealthModel, clients: Sequence[Trial], terms: TrainingTerms, *, noise_multiplier: float
) -> Iterator[HealthModel]:
    """The model in use after each round. Masks are left out, as they come off exactly."""
    held = [
        (bytes_of(each.windows[-KEPT_WINDOWS:]), bytes_of(each.labels[-KEPT_WINDOWS:]))
        for each in clients
    ]
    first, checks = model, check_set()
    while True:
        jobs = (Job(terms, bytes_of(model.weights), *each) for each in held)
        runs = (run_job(job, noise_multiplier=noise_multiplier) for job in jobs)
        updates = [update_from(steps) for steps in runs]
        new = model.holding(averaged(model.weights, np.sum(updates, axis=0), len(updates), terms))
        if excess_error(new, model, first, checks, terms) <= 0:
            model = new
        yield model
