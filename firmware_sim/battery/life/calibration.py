"""Conformal correction: how far to stretch an interval so that it holds 80 % of unseen cases."""

import numpy as np
from numpy.typing import NDArray

from common.battery.life import NOISE_FEATURE
from common.battery.log import Series

QUANTILES = (0.1, 0.5, 0.9)
# Histories rougher than this are calibrated apart, lest one kind's excess hide the other's lack.
NOISY_LOG_HEALTH = float(np.log(0.002))
_MIN_GROUP = 100


def is_noisy(features: Series) -> NDArray[np.bool_]:
    return features[:, NOISE_FEATURE] > NOISY_LOG_HEALTH


def stretches(features: Series, predicted: Series, actual: Series) -> Series:
    """For clean and then noisy histories, a factor on each quantile's distance from the median.

    `predicted` holds the three quantiles, for cases of cells that their model never saw.
    """
    miss = (actual - predicted[:, 1])[:, None] * [-1, 1]
    scores = miss / np.maximum(np.diff(predicted, axis=1), 1e-3)
    noisy = is_noisy(features)
    groups = [scores[each] if each.sum() >= _MIN_GROUP else scores for each in (~noisy, noisy)]
    factors = [np.quantile(group, QUANTILES[2], axis=0, method="higher") for group in groups]
    return np.insert(np.maximum(factors, 0), 1, 1.0, axis=1)
