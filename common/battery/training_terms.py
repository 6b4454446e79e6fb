"""What a round of DP-SGD is, for the car that runs it and the cloudlet that averages it."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from common.battery.stretches import Floats
from common.digests import Hashed, digest_of

# No device takes less. Its budget is worked out for this noise, and so holds for more.
NOISE_MULTIPLIER = 1.1
SAMPLE_RATE = 0.05
CLIP_NORM = 1.0
DEFAULT_EPSILON = 6.0
DELTA = 1e-5
# The gate's test for too little noise raises a false alarm in so many updates. Each such chance
# adds e^epsilon times itself to delta, so a budget must not be spread over too many updates.
SHORTFALL_ALARM_RATE = 1e-10
AUDIT_DELTA = 2e-6
FEWEST_STEPS, MAX_STEPS = 10, 100
# About so many cars are asked in a round. Each update is some 170 kB in every cloudlet's memory.
EXPECTED_UPDATES = 256
FEWEST_UPDATES = 5
MOST_UPDATES = 1000
# An update is the sum of its noised gradients, in fixed point. MOST_UPDATES of them fit 32 bits.
SCALE = 2**12
LARGEST_VALUE = 512 * SCALE

Update = NDArray[np.int32]


class TrainingTerms(Hashed, frozen=True):
    noise_multiplier: Annotated[float, Meta(gt=0, le=10)]
    steps: Annotated[int, Meta(ge=1, le=MAX_STEPS)]
    # On a step's sum of gradients: dividing by the car's count of windows would reveal that count.
    learning_rate: Annotated[float, Meta(gt=0, le=1)]
    # How far a new model's error on the check set may lie above the bar, as a share of capacity.
    check_margin: Annotated[float, Meta(ge=0, le=1)]


DEFAULT_TERMS = TrainingTerms(NOISE_MULTIPLIER, steps=20, learning_rate=3e-3, check_margin=0.005)


def is_asked(federation_id: str, round_number: int, fleet_size: int, car: str) -> bool:
    lot = int.from_bytes(digest_of("cloudletchain battery lot", federation_id, round_number, car))
    return lot % fleet_size < EXPECTED_UPDATES


def update_of(noised_gradients: Iterable[Floats]) -> Update:
    total = np.asarray(sum(each.astype(np.float64) for each in noised_gradients)) * SCALE
    update: Update = np.rint(total).clip(-LARGEST_VALUE, LARGEST_VALUE).astype(np.int32)
    return update


def averaged(weights: Floats, total: Update, count: int, terms: TrainingTerms) -> Floats:
    """FedAvg: the mean of the cars' weights. Single operations give each machine the same bits."""
    moved = total.astype(np.float64) * (terms.learning_rate / (SCALE * count))
    return (weights.astype(np.float64) - moved).astype(np.float32)
