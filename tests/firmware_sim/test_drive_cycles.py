import csv
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import InputError
from common.files.battery_logs import read_battery_log
from firmware_sim.battery.drive_cycles import simulate_cells
from firmware_sim.battery.road_load import NOMINAL_V, PACK_CELLS, cell_current_a, read_drive

HEADER = "cycSecs,cycMps,cycGrade"
TRIP = [HEADER, "0,0,0", "30,30,0", "570,30,0", "590,0,0", "600,0,0"]


def pack_w(speed_mps, grade=0.0):
    speeds = np.array(speed_mps, dtype=float)
    return -cell_current_a(speeds, np.full(len(speeds), grade)) * PACK_CELLS * NOMINAL_V


def simulate(trace, out, **options):
    simulate_cells(trace, out, **{"cells": 1, "cycles": 2, "seed": 0, "progress": float, **options})


def test_a_standing_car_feeds_only_its_auxiliaries():
    assert pack_w([0, 0], grade=0.2) == pytest.approx(300)


def test_cruising_pays_for_rolling_and_drag():
    assert pack_w([20, 20]) == pytest.approx((141.3 + 168) * 20 / 0.88 + 300, rel=1e-3)


def test_braking_and_descending_regenerate_up_to_a_limit():
    assert (pack_w([20, 19, 18]) < 0).all()
    assert (pack_w([20, 20], grade=-0.1) < 0).all()
    assert pack_w([40, 30, 20]) == pytest.approx(300 - 30e3)


@given(st.lists(st.floats(0, 20), min_size=1, max_size=8))
def test_a_level_trip_from_rest_to_rest_costs_energy(speeds):
    knots = [0, *speeds, 0]
    seconds = np.arange(20 * len(knots))
    assert pack_w(np.interp(seconds / 20, range(len(knots)), knots)).sum() > 0


def test_a_trace_is_sorted_and_sampled_each_second(write):
    current_a = read_drive(write(*TRIP))
    assert len(current_a) == 601
    rows = [row.removesuffix(",0") for row in reversed(TRIP[1:])]
    assert list(read_drive(write("Time (s),Speed (mps)", *rows))) == list(current_a)


def test_the_urban_schedule_takes_what_a_small_car_takes(published):
    current_a = read_drive(published("vehicle/udds/udds.csv"))
    assert 90 < -current_a.sum() * PACK_CELLS * NOMINAL_V / 3600 / 11.99 < 150


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["0,0,0", "90,-1,0"], "line 3, column 'cycMps': '-1' is not a number from 0 to 100"),
        (["0,,0"], "the cell is not a number"),
        (["0,0,0", "0,5,0"], "is another row's time too"),
        (["0,5,0"], "under a minute"),
        (["0,0,0", "90,0,0"], "over 50 hours"),
    ],
)
def test_unusable_traces(write, rows, message):
    with pytest.raises(InputError, match=message):
        read_drive(write(HEADER, *rows))


def test_bad_options_write_nothing(write, tmp_path):
    trace = write(*TRIP)
    for out, options, message in [
        (tmp_path, {}, "not an empty folder"),
        (tmp_path / "new", {"cycles": 0}, "1 or more"),
    ]:
        with pytest.raises(InputError, match=message):
            simulate(trace, out, **options)
    assert list(tmp_path.iterdir()) == [trace]


def test_importing_the_module_leaves_pybamm_alone():
    code = "import sys, firmware_sim.battery.drive_cycles; print('pybamm' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_simulated_cells_age_and_follow_the_protocol(write, tmp_path, monkeypatch):
    monkeypatch.setenv("PYBAMM_DISABLE_TELEMETRY", "true")
    pybamm = pytest.importorskip("pybamm")
    del os.environ["PYBAMM_DISABLE_TELEMETRY"]
    out, calls = tmp_path / "cells", []
    simulate(write(*TRIP), out, progress=lambda _: calls.append(pybamm.config.check_env_opt_out()))
    assert calls == [True, True]
    rows = list(csv.DictReader((out / "capacity.csv").read_text().splitlines()))
    capacities = [float(row["capacity_ah"]) for row in rows]
    assert np.divide(capacities, 5) == pytest.approx([1, 0.75], abs=0.04)
    log, skipped = read_battery_log(out / "timeseries" / f"{rows[0]['cell']}.parquet")
    assert not skipped
    assert log.voltage_v.max() == pytest.approx(4.2, abs=0.005)
    for cycle, capacity_ah in enumerate(capacities, 1):
        time_s, current_a = (each[log.cycle == cycle] for each in (log.time_s, log.current_a))
        level = 0.2 + np.cumsum(current_a * np.diff(time_s, prepend=0)) / 3600 / capacity_ah
        assert [level.max(), level[-1]] == pytest.approx([1, 0.2], abs=0.01)
        assert (current_a[level.argmax() :] > 1).any()
