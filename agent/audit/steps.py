"""Measures what each step of DP-SGD really did, from the record that the training child gives."""

import math

import numpy as np

from agent.audit.checks import Fault
from agent.audit.noise import PRINT_BITS, Draws, is_too_many, noise_fault
from agent.battery.job import Job, Step, Steps
from common.battery.published import floats_of
from common.battery.stretches import Floats
from common.battery.training_terms import (
    CLIP_NORM,
    SAMPLE_RATE,
    SHORTFALL_ALARM_RATE,
    TrainingTerms,
)
from common.battery.windows import SMALL

# For float32 sums over the whole model.
ROUNDING = 1e-3


def _is_whole(steps: Steps, terms: TrainingTerms, windows: int) -> bool:
    if len(steps) != terms.steps:
        return False
    tensors, first = steps[0].tensors, next((step for step in steps if step.norms), None)
    vectors = [each for step in steps for each in (step.clipped, step.noised)]
    vectors += [] if first is None else [first.without_first]
    return (
        {len(each) for each in vectors} == {4 * SMALL.parameters}
        and all(len(step.norms) == len(step.products) <= windows for step in steps)
        and all(np.isfinite(step.norms + step.products).all() for step in steps)
        and sum(tensors) == SMALL.parameters
        and min(tensors) > 0
        and max(tensors) >= PRINT_BITS
    )


def _squared_norm(vector: Floats) -> float:
    # Not by BLAS, whose threads would spin for far longer than this takes.
    return float(np.square(vector, dtype=np.float64).sum())


def _clipping_fault(step: Step) -> Fault | None:
    """A sum S of gradients g, each scaled by its own factor c, has S.S = the sum of c (g.S)."""
    clipped = floats_of(step.clipped)
    factors = CLIP_NORM / np.maximum(step.norms, CLIP_NORM)
    terms, squared = factors * np.array(step.products), _squared_norm(clipped)
    is_short = math.sqrt(squared) <= len(step.norms) * CLIP_NORM * (1 + ROUNDING)
    if is_short and abs(squared - terms.sum()) <= ROUNDING * (np.abs(terms).sum() + ROUNDING):
        return None
    return Fault("clipping", f"the gradients were not each clipped to {CLIP_NORM:g}")


def _removal_fault(step: Step) -> Fault | None:
    """This one does not rest on the library's gradients: it sees a window that moves others'."""
    moved = math.sqrt(_squared_norm(floats_of(step.clipped) - floats_of(step.without_first)))
    if abs(moved - (own := min(step.norms[0], CLIP_NORM))) <= ROUNDING * CLIP_NORM:
        return None
    return Fault("remove-one", f"leaving a window out moved the sum by {moved:.3f}, not {own:.3f}")


def draws_of(steps: Steps, terms: TrainingTerms) -> Draws:
    deviation = np.float32(terms.noise_multiplier * CLIP_NORM)
    rows = ((floats_of(step.noised) - floats_of(step.clipped)) / deviation for step in steps)
    draws: Draws = np.fromiter(rows, f"({SMALL.parameters},)f4", len(steps))
    return draws


def training_fault(steps: Steps, job: Job, earlier: bytes = b"") -> Fault | None:
    """`earlier` holds the prints of former updates' noise."""
    terms, windows = job.terms, len(floats_of(job.health))
    if not _is_whole(steps, terms, windows):
        return Fault("record", "the steps are not those that were asked for")
    if is_too_many(sum(len(step.norms) for step in steps), len(steps) * windows, SAMPLE_RATE):
        return Fault("sampling", f"the steps took more than {SAMPLE_RATE:.0%} of the windows")
    first = [step for step in steps if step.norms][:1]
    faults = (*map(_removal_fault, first), *map(_clipping_fault, steps))
    of_noise = noise_fault(
        draws_of(steps, terms), steps[0].tensors, earlier, shortfall_rate=SHORTFALL_ALARM_RATE
    )
    return of_noise or next(filter(None, faults), None)
