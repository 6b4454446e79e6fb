"""Electrodes' open-circuit potentials, by the share of their sites that hold lithium.

NMC811 and graphite with silicon are the fits of Chen et al. (2020) for the LG M50. NMC532 and plain
graphite are those of Mohtat et al. (2020). Both are as PyBaMM lists them.
"""

import numpy as np
from numpy.polynomial.polynomial import polyval

from common.battery.log import Series


def _steps(filled: Series, *steps: tuple[float, float, float]) -> Series:
    """Each is a height, a steepness and a centre."""
    total: Series = np.sum([h * np.tanh(k * (filled - at)) for h, k, at in steps], axis=0)
    return total


def anode_v(filled: Series, silicon: float) -> Series:
    """A blend, from plain graphite at 0 to the M50's anode at 1."""
    filled = filled.clip(0)
    plain = 0.063 + 0.8 * np.exp(-75 * (filled + 0.001))
    plain += _steps(filled, (-0.012, 62.5, 0.127), (-0.0118, 62.5, 0.155), (-0.0035, 50, 0.22))
    plain += _steps(filled, (-0.0095, 76.9, 0.19), (-0.0145, 50, 0.49), (-0.08, 18.2, 1.03))
    rich = 0.2482 + 1.9793 * np.exp(-39.3631 * filled)
    rich += _steps(
        filled, (-0.0909, 29.8538, 0.1234), (-0.04478, 14.9159, 0.2769), (-0.0205, 30.4444, 0.6103)
    )
    blend: Series = plain + silicon * (rich - plain)
    return blend


def cathode_v(filled: Series, nickel: float) -> Series:
    """A blend, from NMC532 at 0 to NMC811 at 1, on the latter's scale."""
    rescaled = (0.06 + 1.3 * (filled - 0.266)).clip(max=1.1)
    poor = polyval(rescaled, (4.3452, -1.6518, 1.6225, -2.0843, 3.5146, -2.2166))
    poor -= 0.5623e-4 * np.exp(109.451 * rescaled - 100.006)
    rich = 4.4875 - 0.809 * filled
    rich += _steps(
        filled, (-0.0428, 18.5138, 0.5542), (-17.7326, 15.789, 0.3117), (17.5842, 15.9308, 0.312)
    )
    blend: Series = poor + nickel * (rich - poor)
    return blend
