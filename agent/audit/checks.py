"""Measurements of what an update really holds. Each returns the fault that it found, or None."""

import math

import numpy as np

from common.model.layout import Integers
from common.model.schema import Floats, Party, Schema

# For each of the three bounds on a draw. Over the largest cohort, at epsilon 4, honest noise
# that is rejected adds under 4e-9 to delta, within `AUDIT_SHARE_OF_DELTA`.
FALSE_ALARM_RATE = 1e-15
# An upload has only some 300 slots, too few to measure. They take the start of a draw this long,
# in which a deviation 3 % short stands out.
AUDITED_DRAW = 65_536


def clipping_fault(schema: Schema, party: Party, rows: Integers) -> str | None:
    limit = schema.block(party).clip_norm
    norms = np.linalg.norm(rows / 2.0**schema.fraction_bits, axis=1)
    return None if np.all(norms <= limit) else f"a row is longer than the clip norm {limit}"


def draw_fault(draw: Floats, fewest: int = AUDITED_DRAW) -> str | None:
    """Whether a draw that should be standard normal has the right size and no offset."""
    count, surprise = len(draw), -math.log(FALSE_ALARM_RATE)
    if count < fewest:
        return f"the noise has {count} values, too few to measure"
    # Laurent and Massart's tail bounds for a chi-squared sum, which hold at any length.
    spread = 2 * math.sqrt(count * surprise)
    energy = float(np.square(draw).sum())
    if not count - spread <= energy <= count + spread + 2 * surprise:
        return f"the noise has {math.sqrt(energy / count):.3f} times the promised deviation"
    if abs(float(draw.sum())) > math.sqrt(2 * count * (surprise + math.log(2))):
        return "the noise is not centred on zero"
    return None


def application_fault(added: Integers, draw: Floats, deviations: Floats) -> str | None:
    """Whether what was added to the slots is that draw, at the promised scale, in every slot."""
    if np.all(np.abs(added - draw[: len(added)] * deviations) <= 1):
        return None
    return "the slots do not hold the audited noise"
