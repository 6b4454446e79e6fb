"""Whether draws that should be standard normal are: their size, shape and freshness.

Every limit is a Chernoff or Hoeffding bound, so the false-alarm rates hold at any length.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from agent.audit.checks import Fault

# For each of the CHECKS, that of sampling among them, over all of its tests together.
FALSE_ALARM_RATE = 1e-15
CHECKS = 7
# A value under this may have had no noise at all, as float32 sums round to about a tenth of it.
BARE = 1e-5
SHAPE_AT = (0.25, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0)
PRINT_BITS = 256

Draws = NDArray[np.float32] | NDArray[np.float64]
# The signs of PRINT_BITS values, a row each.
Prints = NDArray[np.uint64]


def _surprise(tests: int, rate: float = FALSE_ALARM_RATE) -> float:
    return math.log(tests / rate)


def _variance_surprise(
    variances: NDArray[np.float64], counts: NDArray[np.int64] | int
) -> NDArray[np.float64]:
    """Minus the log of a bound on the chance of a mean square this far from 1, on its side."""
    surprise: NDArray[np.float64] = counts / 2 * (variances - 1 - np.log(variances.clip(1e-300)))
    return surprise


def _count_surprise(count: int, total: int, chance: float) -> float:
    pairs = ((count, total * chance), (total - count, total * (1 - chance)))
    return sum(seen * math.log(seen / expected) for seen, expected in pairs if seen)


def is_too_many(count: int, total: int, chance: float, tests: int = 1) -> bool:
    return count > total * chance and _count_surprise(count, total, chance) > _surprise(tests)


def _size_faults(
    energies: NDArray[np.float64], length: int, shortfall_rate: float
) -> Iterator[Fault]:
    variances = np.append(energies.mean(), energies) / length
    counts = np.array([len(energies), *[1] * len(energies)]) * length
    limits = np.full(len(variances), _surprise(2 * len(variances)))
    if variances[0] < 1:
        limits[0] = min(limits[0], _surprise(1, shortfall_rate))
    for variance in variances[_variance_surprise(variances, counts) > limits]:
        yield Fault("size", f"the noise has {math.sqrt(variance):.3f} times the promised deviation")


def _shape_faults(draws: Draws) -> Iterator[Fault]:
    bounds, (steps, length) = (BARE, *SHAPE_AT), draws.shape
    under = [[np.count_nonzero(sizes < bound) for bound in bounds] for sizes in map(np.abs, draws)]
    (bare, *within), chance = np.array(under).T, math.erf(BARE / math.sqrt(2))
    for count, total in ((bare.sum(), draws.size), (bare.max(), length)):
        if is_too_many(count, total, chance, steps + 1):
            yield Fault("bare", f"{count:,} of {total:,} values have no noise")
    for bound, counts in zip(SHAPE_AT, within, strict=True):
        count, chance = int(counts.sum()), math.erf(bound / math.sqrt(2))
        if _count_surprise(count, draws.size, chance) > _surprise(2 * len(SHAPE_AT)):
            share = count / draws.size
            yield Fault(
                "shape",
                f"the noise is not Gaussian: {share:.1%} is within {bound:g}, not {chance:.1%}",
            )


def prints_of(draws: Draws, tensors: Sequence[int]) -> Prints:
    """Of the start of each tensor that is long enough, by step and then by tensor."""
    starts = (np.cumsum(tensors) - tensors)[np.array(tensors) >= PRINT_BITS]
    signs = np.packbits(draws[:, starts[:, None] + np.arange(PRINT_BITS)] > 0, axis=2)
    return np.ascontiguousarray(signs).view("<u8")


def _freshness_faults(prints: Prints, earlier: Prints) -> Iterator[Fault]:
    """Two fresh prints differ in about half of their bits."""
    limit = math.sqrt(PRINT_BITS / 2 * _surprise(2 * len(prints) * (len(prints) + len(earlier))))
    for others, whose in ((prints, "another step or tensor"), (earlier, "an earlier update")):
        differing = sum(
            np.bitwise_count(a[:, None] ^ b).astype(np.int16)
            for a, b in zip(prints.T, others.T, strict=True)
        )
        are_alike = np.abs(differing - PRINT_BITS // 2) > limit
        if np.count_nonzero(are_alike) > (len(prints) if others is prints else 0):
            yield Fault("freshness", f"the noise repeats that of {whose}")


def _faults(
    draws: Draws, tensors: Sequence[int], earlier: bytes, shortfall_rate: float
) -> Iterator[Fault]:
    starts = np.cumsum(tensors) - tensors
    # A step at a time, here and for the shape, as a small board has no room for copies of all.
    energies = np.array([np.add.reduceat(np.square(row, dtype=float), starts) for row in draws])
    if not np.isfinite(energies).all():
        yield Fault("finite", "the noise, or what it was added to, is not finite")
    yield from _size_faults(energies.sum(axis=1), draws.shape[1], shortfall_rate)
    if abs(draws.sum(dtype=np.float64)) > math.sqrt(2 * draws.size * _surprise(2)):
        yield Fault("offset", "the noise is not centred on zero")
    counts = len(draws) * np.array(tensors)
    variances = energies.sum(axis=0) / counts
    for at in np.flatnonzero(_variance_surprise(variances, counts) > _surprise(2 * len(tensors))):
        yield Fault(
            "tensors", f"tensor {at} has {math.sqrt(variances[at]):.3f} times the promised noise"
        )
    yield from _shape_faults(draws)
    words = PRINT_BITS // 64
    prints = prints_of(draws, tensors).reshape(-1, words)
    yield from _freshness_faults(prints, np.frombuffer(earlier, "<u8").reshape(-1, words))


def noise_fault(
    draws: Draws,
    tensors: Sequence[int],
    earlier: bytes = b"",
    *,
    shortfall_rate: float = FALSE_ALARM_RATE,
) -> Fault | None:
    """`draws` has a row for each step, made of `tensors` of these sizes. `earlier` holds prints.

    Too little noise in all is the fault that matters most, so its test can be given more
    false alarms, and with them more power.
    """
    return next(_faults(draws, tensors, earlier, shortfall_rate), None)
