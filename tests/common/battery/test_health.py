"""The shipped health model."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from common.battery.health import HealthModel, shipped_health_model
from common.battery.pack import Pack
from common.battery.runtime import SHIPPED
from common.battery.stretches import stretches_of
from common.battery.windows import SMALL, discharged_of, tile
from common.errors import InputError
from tests.support.battery import a_charge, log_of

CHARGE, _ = a_charge(0.1)
TIMES = CHARGE.time_s


def windows_of(log):
    return tile(stretches_of(log, Pack(1.0), SMALL.step), SMALL)[0]


@pytest.mark.parametrize("lithium_lost", [0.03, 0.12, 0.22])
def test_it_reads_the_health_and_the_missing_charge_of_a_generated_cell(lithium_lost):
    log, health = a_charge(lithium_lost)
    readings = shipped_health_model().read(windows := windows_of(log))
    assert readings.is_in_range.all()
    assert np.average(readings.health, weights=readings.weights) == pytest.approx(health, abs=0.06)
    truth = discharged_of(windows, np.full(len(windows), health))
    assert np.nanmean(np.abs(readings.discharged - truth)) < 0.06


@pytest.mark.parametrize(
    "log",
    [
        pytest.param(log_of(TIMES, 0.5, 3.7), id="a stuck sensor"),
        pytest.param(log_of(TIMES, 0.5, 3.35 + 0.08 * TIMES / TIMES[-1]), id="LFP"),
        pytest.param(log_of(TIMES, 0.5, 2.2 + 0.4 * TIMES / TIMES[-1]), id="LTO"),
        pytest.param(replace(CHARGE, current_a=-CHARGE.current_a), id="the sign reversed"),
        pytest.param(log_of(TIMES / 20, 10, CHARGE.voltage_v), id="10C"),
        pytest.param(log_of(TIMES, 0.5, 3.7 + 0.4 * np.sin(TIMES / 20)), id="a sine"),
        pytest.param(replace(CHARGE, temperature_c=np.full(len(TIMES), -25.0)), id="frost"),
    ],
)
def test_what_it_was_not_trained_on_is_out_of_range(log):
    assert not shipped_health_model().read(windows_of(log)).is_in_range.any()


def test_the_package_is_small_and_names_no_path():
    contents = [each.read_bytes() for each in SHIPPED.iterdir()]
    assert sum(map(len, contents)) < 2_000_000
    assert not any(b"site-packages" in each or b".py" in each[:30_000] for each in contents)


@pytest.mark.parametrize("name", ["health.json", "health.onnx", "health.weights"])
def test_a_damaged_file_is_named(tmp_path, name):
    folder = shutil.copytree(SHIPPED, tmp_path / "model")
    (folder / name).write_bytes((SHIPPED / name).read_bytes()[:1000])
    with pytest.raises(InputError, match=name):
        HealthModel.load(folder)


def test_weights_on_a_ledger_keep_their_meaning():
    """If this fails, a change to the graph or its input has broken every published model."""
    weights = (0.1 * np.sin(np.arange(SMALL.parameters) ** 1.5)).astype(np.float32)
    log = log_of(np.arange(0, 3000, 10), 0.5, np.linspace(3.5, 4.0, 300))
    readings = shipped_health_model().holding(weights).read(windows_of(log))
    found = [readings.health[0], readings.spread[0], *readings.discharged[0, [0, 63]]]
    assert found == pytest.approx([0.800695, 0.110176, 0.465162, 0.487119], abs=1e-5)
