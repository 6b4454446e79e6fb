from statistics import NormalDist

import numpy as np
import pytest

from common.crypto import noise


def test_the_noise_is_standard_normal():
    draw = np.sort(noise.standard_normal(400_000))
    points = np.linspace(-4, 4, 81)
    seen = np.searchsorted(draw, points) / len(draw)
    # By the Dvoretzky-Kiefer-Wolfowitz bound, this fails by chance once in 1e12 runs.
    assert np.abs(seen - [NormalDist().cdf(point) for point in points]).max() < 0.006


@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
def test_no_random_bits_can_pass_the_bound_that_headroom_relies_on(monkeypatch, byte):
    monkeypatch.setattr(noise.os, "urandom", lambda count: byte * count)
    assert abs(noise.standard_normal(1)[0]) <= noise.MAX_DEVIATIONS
