"""Measures what each step of DP-SGD really did, from the evidence that the training child gives."""

import math

import numpy as np

from agent.audit.checks import FALSE_ALARM_RATE, draw_fault
from agent.battery.job import Step, Steps
from common.battery.published import floats_of
from common.battery.training_terms import CLIP_NORM, TrainingTerms
from common.battery.windows import SMALL
from common.model.schema import Floats

# For float32 sums over the whole model.
ROUNDING = 1e-3


def _clipping_fault(step: Step, clipped: Floats) -> str | None:
    """A sum S of gradients g, each scaled by its own factor c, has S.S = the sum of c (g.S)."""
    factors = CLIP_NORM / np.maximum(step.norms, CLIP_NORM)
    terms, squared = factors * np.array(step.products), float(clipped @ clipped)
    is_short = math.sqrt(squared) <= len(step.norms) * CLIP_NORM * (1 + ROUNDING)
    if is_short and abs(squared - terms.sum()) <= ROUNDING * (np.abs(terms).sum() + ROUNDING):
        return None
    return f"the gradients were not each clipped to {CLIP_NORM:g}"


def _freshness_fault(draws: Floats) -> str | None:
    """Given one draw, its product with an independent one is normal, with its norm as deviation."""
    products = draws @ draws.T
    scores = np.tril(products, -1) / np.sqrt(np.diag(products))
    bound = math.sqrt(2 * math.log(2 * scores.size / FALSE_ALARM_RATE))
    return None if np.abs(scores).max() <= bound else "two steps share their noise"


def training_fault(steps: Steps, terms: TrainingTerms) -> str | None:
    sizes = {len(each) for step in steps for each in (step.clipped, step.noised)}
    is_paired = all(len(step.norms) == len(step.products) for step in steps)
    if len(steps) != terms.steps or sizes != {4 * SMALL.parameters} or not is_paired:
        return "the steps are not those that were asked for"
    clipped = np.array([floats_of(step.clipped) for step in steps], np.float64)
    noised = np.array([floats_of(step.noised) for step in steps], np.float64)
    if not np.isfinite(clipped).all() or not np.isfinite(noised).all():
        return "a gradient is not finite"
    draws = (noised - clipped) / (terms.noise_multiplier * CLIP_NORM)
    faults = [_clipping_fault(*pair) for pair in zip(steps, clipped, strict=True)]
    # Each step alone, then all together, which shows a smaller shortfall.
    faults += [draw_fault(each, SMALL.parameters) for each in (*draws, draws.ravel())]
    return next(filter(None, faults), None) or _freshness_fault(draws)
