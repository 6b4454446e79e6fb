import time
from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.battery.life import Life, LifeModel, without_spikes
from common.errors import InputError

MODEL = LifeModel.shipped()


def fading(until, *, life=600, noise=0.0, seed=0):
    """A straight fade from 1, which reaches 0.8 at `life`."""
    cycles = np.arange(1.0, until + 1)
    return cycles, 1 - 0.2 * cycles / life + np.random.default_rng(seed).normal(0, noise, until)


def test_the_shipped_graph_is_small_loaded_once_and_names_no_source_file():
    graph = files("common.battery").joinpath("shipped/life.onnx").read_bytes()
    assert len(graph) < 300_000
    assert b".py" not in graph
    assert LifeModel.shipped() is MODEL


def test_a_steady_fade_ends_about_where_it_points():
    assert MODEL.predict(*fading(480)).median == pytest.approx(120, rel=0.25)


def test_a_lower_end_of_life_is_further_off():
    medians = [MODEL.predict(*fading(200), end).median for end in (0.9, 0.85, 0.8, 0.75, 0.7)]
    assert medians == sorted(set(medians))


def test_noise_widens_the_interval():
    clean, noisy = (MODEL.predict(*fading(480, noise=noise)) for noise in (0.0003, 0.02))
    assert noisy.high - noisy.low > 2 * (clean.high - clean.low)


def test_where_the_count_of_cycles_starts_does_not_matter():
    cycles, health = fading(400, noise=0.01)
    assert MODEL.predict(cycles[200:] - 201, health[200:]) == MODEL.predict(
        cycles[200:], health[200:]
    )


@pytest.mark.parametrize("place", [0, 200, -2, -1])
@pytest.mark.parametrize("reading", [0.3, 1.4, 0.0, np.nan, np.inf])
def test_one_wild_reading_changes_little(place, reading):
    cycles, health = fading(400, noise=0.005)
    before = MODEL.predict(cycles, health)
    health[place] = reading
    assert MODEL.predict(cycles, health).median == pytest.approx(before.median, rel=0.15)


def test_a_battery_well_past_its_end_has_no_life_left():
    assert MODEL.predict(*fading(800, noise=0.01)) == Life(0, 0, 0)


def test_a_noisy_history_just_past_its_end_leaves_room_for_its_own_bias():
    assert MODEL.predict(*fading(610, noise=0.02)).high > 0


@pytest.mark.parametrize(
    ("cycles", "health"),
    [
        pytest.param([], [], id="empty"),
        pytest.param(*fading(9), id="few points"),
        pytest.param(np.linspace(0, 3, 50), np.linspace(1, 0.99, 50), id="few cycles"),
        pytest.param(np.arange(200), np.linspace(100, 90, 200), id="in per cent"),
        pytest.param(np.arange(200), np.linspace(1.7, 1.6, 200), id="wrong rating"),
        pytest.param(*fading(200, noise=0.2), id="all noise"),
        pytest.param(np.arange(1000), np.full(1000, 0.9), id="level"),
        pytest.param(np.arange(1000), np.linspace(0.85, 0.95, 1000), id="improving"),
    ],
)
def test_the_model_cannot_say(cycles, health):
    assert MODEL.predict(cycles, health) is None


@given(st.integers(30, 400), st.floats(0.85, 1.05), st.floats(0, 0.03), st.floats(0, 0.02))
def test_a_young_level_or_improving_history_gets_a_wide_interval(count, level, gain, noise):
    errors = np.random.default_rng(count).normal(0, noise, count)
    life = MODEL.predict(np.arange(count), level + np.linspace(0, gain, count) + errors)
    assert life is None or life.high > 1.5 * life.low > 0


@given(
    st.lists(st.tuples(st.floats(0, 500), st.floats(0.6, 1.2) | st.floats()), min_size=8),
    st.floats(0.7, 0.9),
)
@pytest.mark.filterwarnings("error")
def test_any_ordered_history_gets_a_finite_answer_or_none(points, end_of_life):
    steps, health = np.array(points).T
    life = MODEL.predict(np.cumsum(steps), health, end_of_life)
    assert life is None or 0 <= life.low <= life.median <= life.high < np.inf


@given(st.lists(st.floats(0.5, 1.1), min_size=10))
def test_a_spike_is_replaced_by_the_median_of_its_five(values):
    cleaned = without_spikes(np.array(values))
    for index in range(2, len(values) - 2):
        assert cleaned[index] in (values[index], np.median(values[index - 2 : index + 3]))


@pytest.mark.parametrize(
    ("cycles", "end_of_life", "complaint"),
    [
        ([1, 2], 0.8, "2 cycles for 3 values"),
        ([1, 3, 2], 0.8, "point 3: cycle 2 is out of order"),
        ([1, np.nan, 2], 0.8, "point 2: cycle nan"),
        ([1, 2, 3], 80, "80 is not a share of rated capacity from 0.7 to 0.9"),
        ([1, 2, 3], np.nan, "nan is not a share"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cycles, end_of_life, complaint):
    with pytest.raises(InputError, match=complaint):
        MODEL.predict(cycles, [1.0, 0.99, 0.98], end_of_life)


def test_a_life_out_of_order_cannot_be_made():
    with pytest.raises(ValueError, match="low <= median"):
        Life(5, 4, 6)


def test_a_long_dense_history_is_answered_quickly():
    cycles, health = fading(20_000, life=30_000, noise=0.01)
    start = time.thread_time()
    assert MODEL.predict(cycles / 20, health).high > 0
    assert time.thread_time() - start < 0.1
