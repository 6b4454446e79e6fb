from dataclasses import replace
from statistics import median_low

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.battery.estimates import by_cycle, steadied
from common.battery.pack import Pack
from common.battery.stretches import CURRENT, VOLTAGE, stretches_of
from common.battery.windows import LONGEST_WINDOW, PAPER, SMALL, lengths_of, tile
from tests.support.battery import a_charge, log_of

CELL = Pack(1.0)


def cut(log, pack=CELL, size=SMALL):
    return list(stretches_of(log, pack, size.step))


def resistive(time_s, current_a):
    """Its voltage is 3.9 V, plus 0.5 V for each capacity charged, plus 0.1 V for each C."""
    passed = (current_a[1:] + current_a[:-1]) * np.diff(time_s) / 7200
    return log_of(time_s, current_a, 3.9 + 0.5 * np.cumsum([0, *passed]) + 0.1 * current_a)


@given(st.integers(0, 10**6))
def test_a_drive_reads_as_its_steady_discharge_however_it_is_sampled(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.uniform(0.5, 8, 900))
    current = -0.5 + rng.uniform(0, 1.2) * np.sin(times / 9)
    (stretch,) = cut(resistive(times, current))
    open_circuit = stretch.steps[:, VOLTAGE] - 0.1 * stretch.steps[:, CURRENT]
    assert not stretch.is_charge
    assert np.diff(open_circuit) == pytest.approx(-0.5 * SMALL.step, abs=2e-5)


def test_a_pack_reads_as_its_cell():
    log, _ = a_charge(0.1)
    pack_log = replace(log, current_a=log.current_a * 150, voltage_v=log.voltage_v * 96)
    assert cut(pack_log, Pack(150, 96))[0].steps == pytest.approx(cut(log)[0].steps)


def test_turns_and_gaps_end_a_stretch_and_charges_count_the_cycles():
    times = np.arange(0, 9000, 10.0)
    current = np.where(times // 1800 % 2, -0.5, 0.5)
    log = resistive(times, current)
    log = replace(log, time_s=times + 3600 * (times >= 8100))
    found = cut(log)
    assert [(each.cycle, each.is_charge) for each in found] == [
        *((1, True), (1, False), (2, True), (2, False), (3, True), (3, True))
    ]
    assert [each.charge for each in found] == pytest.approx([0.25] * 4 + [0.125] * 2, abs=0.003)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_log_of_only_charges_or_only_drives_has_a_cycle_for_each(direction):
    one = resistive(np.arange(0, 3000, 10.0), np.full(300, 0.5 * direction))
    times = np.concatenate([one.time_s + day * 86_400 for day in range(3)])
    found = cut(log_of(times, 0.5 * direction, np.tile(one.voltage_v, 3)))
    assert [each.cycle for each in found] == [1, 2, 3]


def test_placeholders_change_nothing():
    log, _ = a_charge(0.1)
    volts, celsius = log.voltage_v.copy(), log.temperature_c.copy()
    volts[[50, 90]], celsius[[7, 8, 300]] = (0, 65535), (-40, 255, np.nan)
    spoiled = replace(log, voltage_v=volts, temperature_c=celsius)
    assert cut(spoiled)[0].steps == pytest.approx(cut(log)[0].steps, abs=1e-4)


@given(
    st.lists(st.tuples(st.floats(-50, 700), st.floats(-40, 40), st.floats(0, 6)), max_size=60),
    st.sampled_from([SMALL, PAPER]),
)
def test_any_samples_give_finite_windows_that_never_overlap_or_pass_the_limit(rows, size):
    seconds, current, volts = np.array(rows).reshape(-1, 3).T
    found = cut(log_of(np.cumsum(seconds), current, volts), size=size)
    windows, _ = tile(found, size)
    assert all(np.isfinite(each.steps[:, :2]).all() for each in found)
    assert (lengths_of(windows) * size.step <= LONGEST_WINDOW + 1e-9).all()
    assert lengths_of(windows).sum() <= sum(len(each.steps) for each in found)


def test_the_papers_input_is_30_by_128():
    windows, _ = tile(cut(a_charge(0.1)[0], size=PAPER), PAPER)
    patches = PAPER.inputs(windows)
    assert patches.shape == (2, 30, 128)
    assert np.array_equal(patches[0, 1, 64:], windows[0, 64:128, VOLTAGE])


@given(st.lists(st.none() | st.floats(0.5, 1), max_size=30))
def test_with_equal_weights_steadied_is_the_trailing_median_wherever_most_are_in_range(values):
    expected = []
    for end in range(1, len(values) + 1):
        recent = values[max(0, end - 10) : end]
        known = [each for each in recent if each is not None]
        expected.append(median_low(known) if 2 * len(known) > len(recent) else np.nan)
    health = np.array(values, float)
    assert steadied(health, 10_000 * np.isfinite(health)) == pytest.approx(expected, nan_ok=True)


def test_vague_readings_give_no_figure_and_yield_to_a_sharp_one():
    steady = steadied(np.array([0.7, 0.72, 0.95]), np.array([0.08, 0.09, 0.02]) ** -2)
    assert steady == pytest.approx([np.nan, np.nan, 0.95], nan_ok=True)


def test_a_window_out_of_range_counts_for_nothing():
    health, weights = np.array([0.9, 0.6, np.nan, 0.8]), np.array([3.0, 1.0, 0.0, 0.0])
    cycles, means, _ = by_cycle(np.array([4, 4, 4, 7]), health, weights)
    assert (cycles.tolist(), means) == ([4, 7], pytest.approx([0.825, np.nan], nan_ok=True))
