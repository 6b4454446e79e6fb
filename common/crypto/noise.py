"""Gaussian noise straight from the operating system's generator. There is no seed."""

import math
import os

import numpy as np
from numpy.typing import NDArray

# Box-Muller on 53-bit uniforms cannot go further out; headroom proofs rely on it.
MAX_DEVIATIONS = math.sqrt(2 * 53 * math.log(2))


def uniform(count: int) -> NDArray[np.float64]:
    """Above 0, and up to 1."""
    bits = np.frombuffer(os.urandom(8 * count), dtype=np.uint64)
    return ((bits >> np.uint64(11)) + 1) / 2.0**53


def standard_normal(count: int) -> NDArray[np.float64]:
    radial, angular = uniform(count + count % 2).reshape(2, -1)
    radius, angle = np.sqrt(-2 * np.log(radial)), 2 * np.pi * angular
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])[:count]
