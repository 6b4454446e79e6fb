import numpy as np
import pytest

from common.battery.life import LifeModel
from common.battery.trend import Trend

CYCLES = np.arange(300.0)
TRUTH = 1 - 0.0004 * CYCLES
UNMEASURED = np.full(300, np.nan)


def trend(health, spread, measured=UNMEASURED):
    noise = np.random.default_rng(1).normal(0, 0.005, 300)
    return Trend.of(CYCLES, health + noise, np.full(300, spread**-2.0), measured)


def test_deep_charges_take_out_a_makes_bias_and_one_wrong_measurement_does_nothing():
    measured = np.where(CYCLES % 10 == 5, TRUTH, np.nan)
    measured[155] = 0.4
    anchored = trend(0.3 + 0.5 * TRUTH, 0.06, measured)
    assert anchored.steady[50:250] == pytest.approx(TRUTH[50:250], abs=0.012)
    assert (anchored.is_anchored, anchored.spread[-1]) == (True, 0.02)
    measured[20:] = np.nan
    assert not trend(TRUTH, 0.06, measured).is_anchored


@pytest.mark.parametrize(("measurement", "error"), [(TRUTH[290], -0.02), (0.4, -0.1)])
def test_a_first_deep_charge_moves_a_doubtful_level_unless_it_is_wild(measurement, error):
    moved = trend(TRUTH - 0.1, 0.06, np.where(CYCLES == 290, measurement, np.nan))
    assert moved.steady[-1] - TRUTH[-1] == pytest.approx(error, abs=0.008)
    assert moved.spread[-1] >= abs(error) / 2


def test_a_level_in_doubt_widens_the_life_and_never_declares_its_end():
    sure, doubtful = (trend(TRUTH, each).life(LifeModel.shipped(), 0.8) for each in (0.02, 0.03))
    assert doubtful.low < sure.low < sure.median == doubtful.median < sure.high < doubtful.high
    assert trend(TRUTH - 0.12, 0.02).life(LifeModel.shipped(), 0.8).high == 0
    life = trend(TRUTH - 0.12, 0.06).life(LifeModel.shipped(), 0.8)
    assert life is None or life.high > 0
