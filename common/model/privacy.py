"""How much Gaussian noise a round needs, and what it buys.

The relation between noise, epsilon and delta is the exact one for the Gaussian mechanism (Balle
and Wang 2018, Theorem 8), not the looser textbook bound.
"""

import math
from collections.abc import Callable, Iterable
from typing import Annotated

from msgspec import Meta

from common.crypto.noise import MAX_DEVIATIONS
from common.crypto.packing import require_headroom
from common.model.schema import Positive, Schema
from common.site import Record

DEFAULT_EPSILON = 4.0
DEFAULT_DELTA = 1e-6
SMALLEST_COHORT = 5
DEFAULT_MAX_VISITS = 30
# A cohort's roll lists every upload, and has to fit one block.
LARGEST_COHORT = 20_000
# Kept back from delta for honest noise that the audit gate rejects.
AUDIT_SHARE_OF_DELTA = 0.01
# What one visit adds to the count's slot. The count only reports, so it gets little of the budget.
COUNT_WEIGHT = 0.25


class Terms(Record, frozen=True):
    """What a round promises the devices that take part."""

    noise_multiplier: Positive
    min_cohort: Annotated[int, Meta(ge=1, le=LARGEST_COHORT)]
    max_cohort: Annotated[int, Meta(ge=1, le=LARGEST_COHORT)]
    max_visits: Annotated[int, Meta(ge=1, le=100_000)] = DEFAULT_MAX_VISITS

    def __post_init__(self) -> None:
        if self.min_cohort > self.max_cohort:
            raise ValueError("`min_cohort` is above `max_cohort`")


def _delta(*, epsilon: float, noise_multiplier: float) -> float:
    shift, spread = 1 / (2 * noise_multiplier), epsilon * noise_multiplier
    head = math.erfc((spread - shift) / math.sqrt(2)) / 2
    tail = math.erfc((spread + shift) / math.sqrt(2)) / 2
    # Where the tail underflows, leaving it out errs on the side of a larger delta.
    return head - (math.exp(epsilon + math.log(tail)) if tail > 1e-300 else 0.0)


def _least(is_enough: Callable[[float], bool]) -> float:
    low, high = 0.0, 1.0
    while not is_enough(high):
        low, high = high, 2 * high
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def _usable(delta: float) -> float:
    return delta * (1 - AUDIT_SHARE_OF_DELTA)


def meets(*, noise_multiplier: float, epsilon: float, delta: float) -> bool:
    return _delta(epsilon=epsilon, noise_multiplier=noise_multiplier) <= _usable(delta)


def noise_multiplier_for(*, epsilon: float, delta: float) -> float:
    return _least(lambda noise: meets(noise_multiplier=noise, epsilon=epsilon, delta=delta))


def default_terms(epsilon: float = DEFAULT_EPSILON) -> Terms:
    """Each round raises `min_cohort` from here, to suit the fleet."""
    return Terms(
        noise_multiplier=noise_multiplier_for(epsilon=epsilon, delta=DEFAULT_DELTA),
        min_cohort=SMALLEST_COHORT,
        max_cohort=LARGEST_COHORT,
    )


def epsilon_for(*, noise_multiplier: float, delta: float) -> float:
    return _least(lambda e: meets(noise_multiplier=noise_multiplier, epsilon=e, delta=delta))


def cumulative_epsilon(spent: Iterable[tuple[int, float]], *, delta: float) -> float:
    """Epsilon for all of a car's visits at once, from each round's (visits, noise multiplier).

    Visits in one round may all pull the same way, so they add up. Rounds add in quadrature.
    """
    exposure = math.hypot(*(visits / noise_multiplier for visits, noise_multiplier in spent))
    return epsilon_for(noise_multiplier=1 / exposure, delta=delta) if exposure else 0.0


def sensitivity(schema: Schema) -> float:
    """The most that one visit moves the sums: |z z^T| = |z|^2 in Frobenius norm, and the count."""
    vehicle, *stations = (block.clip_norm**2 for block in schema.blocks)
    return math.hypot(vehicle + (sum(stations) if schema.paired else max(stations)), COUNT_WEIGHT)


def share_deviation(schema: Schema, terms: Terms, *, committee_faults: int) -> float:
    """The deviation of the noise that one upload adds to a diagonal slot.

    The promise has to hold when a third of the smallest cohort adds nothing. If one cloudlet can
    decrypt alone, it has to hold for each upload by itself.
    """
    contributors = terms.min_cohort - terms.min_cohort // 3 if committee_faults else 1
    return terms.noise_multiplier * sensitivity(schema) / math.sqrt(contributors)


def largest_upload_slot(schema: Schema, terms: Terms, *, committee_faults: int) -> int:
    """No slot of an upload that follows the protocol is further from zero than this."""
    per_visit = max(COUNT_WEIGHT, *(block.clip_norm**2 for block in schema.blocks))
    noise = MAX_DEVIATIONS * share_deviation(schema, terms, committee_faults=committee_faults)
    return math.ceil((terms.max_visits * per_visit + noise) * 4.0**schema.fraction_bits) + 1


def require_round_headroom(schema: Schema, terms: Terms, *, committee_faults: int) -> None:
    slot = largest_upload_slot(schema, terms, committee_faults=committee_faults)
    require_headroom(terms.max_cohort * slot)
