import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.audit import noise
from agent.audit.accountant import steps_within
from agent.audit.checks import AUDITED_DRAW
from common.battery import training_terms as terms
from common.crypto.noise import standard_normal


def check_of(draws, tensors=None, **options):
    fault = noise.noise_fault(draws, tensors or [draws.shape[1]], **options)
    return fault and fault.check


@given(st.lists(st.integers(1, 3000), max_size=8), st.integers(1, 12))
def test_sound_noise_passes_in_any_layout(sizes, steps):
    tensors = [*sizes, noise.PRINT_BITS]
    assert check_of(standard_normal(steps * sum(tensors)).reshape(steps, -1), tensors) is None


@pytest.mark.parametrize(
    ("length", "shortfall", "rate"),
    [
        (50_000, 0.03, terms.SHORTFALL_ALARM_RATE),
        (1_200_000, 0.006, terms.SHORTFALL_ALARM_RATE),
        (AUDITED_DRAW, 0.03, noise.FALSE_ALARM_RATE),
    ],
)
def test_a_shortfall_in_one_step_is_caught_99_times_in_100(length, shortfall, rate):
    """It catches a draw whose energy only one in a hundred exceeds, and no sound one."""
    draws = np.random.default_rng(1).standard_normal((1, length))
    draws /= np.sqrt(np.square(draws).mean())
    energies = np.random.default_rng(2).chisquare(length, 100_000) / length
    unlucky, lowest = np.sqrt(np.quantile(energies, [0.99, 0]))
    assert check_of(draws * unlucky * (1 - shortfall), shortfall_rate=rate) == "size"
    assert check_of(draws * lowest, shortfall_rate=rate) is None


def test_the_bounds_hold_where_false_alarms_can_be_counted(monkeypatch):
    rate, rng = 0.02, np.random.default_rng(3)
    monkeypatch.setattr(noise, "_surprise", lambda tests, _=None: math.log(tests / rate))
    found = [check_of(rng.standard_normal((3, 600)), [300, 298, 2]) for _ in range(3000)]
    counts = [found.count(each) for each in ("size", "offset", "tensors", "shape", "freshness")]
    assert all(0 < count < rate * len(found) for count in counts)


def test_noise_is_not_fresh_if_it_is_an_earlier_draw_even_negated():
    draws = standard_normal(4000).reshape(2, -1)
    earlier = noise.prints_of(draws, [2000]).tobytes()
    assert check_of(-draws[1:], earlier=earlier) == "freshness"
    assert check_of(standard_normal(2000)[None], earlier=earlier) is None


def test_a_windows_false_alarms_fit_their_share_of_delta():
    updates = steps_within(terms.DEFAULT_EPSILON) // terms.FEWEST_STEPS
    each = terms.SHORTFALL_ALARM_RATE + noise.CHECKS * noise.FALSE_ALARM_RATE
    assert updates * each * (1 + math.exp(terms.DEFAULT_EPSILON)) < terms.AUDIT_DELTA
