"""`battery predict`, `train` and `evaluate`."""

import csv

import numpy as np
import pyarrow.parquet as pq
import pytest

from common.files.capacities import read_capacities
from tests.support.battery import write_cells, write_log
from tests.support.processes import cli_json
from tests.support.same_process import json_here, output_here, refusal_here


def test_predict_follows_a_fading_pack_and_draws_it(tmp_path):
    health = write_log(log := tmp_path / "$a_{b$.csv", amperes=150, cells=96)
    options = ("battery", "predict", log, "--rated-ah", 150, "--cells-in-series", 96)
    result = cli_json(*options, "--series", "--plot", tmp_path / "fade.png")
    assert [each["cycle"] for each in result["estimates"]] == list(range(1, 41))
    assert [each["soh"] for each in result["estimates"]] == pytest.approx(health, abs=0.06)
    life = result["rul_cycles"]
    assert 0 <= life["low"] < life["median"] < life["high"] < 200
    assert result["series"][0]["discharged_ah"][0] == pytest.approx(0.9 * 150 * health[0], rel=0.1)
    assert (tmp_path / "fade.png").read_bytes().startswith(b"\x89PNG")
    assert "Life left: none" in output_here(*options, "--end-of-life", 0.9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--rated-ah", 150), "set --cells-in-series, to about 98"),
        (("--rated-ah", 150_000, "--cells-in-series", 96), "--rated-ah 150000: must be"),
        (("--rated-ah", 5000, "--cells-in-series", 96), "no unbroken charge"),
        (("--rated-ah", 40, "--cells-in-series", 96), "out of range for --rated-ah 40"),
        (("--rated-ah", 0.15, "--cells-in-series", 96), "check --rated-ah"),
        (("--rated-ah", "nan"), "must be from"),
        (("--rated-ah", 150, "--end-of-life", 80), "from 0.7 to 0.9"),
        (("--rated-ah", 150, "--plot", "fade.doc"), ".png"),
        (("--rated-ah", 150, "--model", "nowhere"), "health.json"),
    ],
)
def test_a_wrong_option_is_named(tmp_path, options, cause):
    write_log(log := tmp_path / "log.csv", 2, amperes=150, cells=96)
    assert cause in refusal_here("battery", "predict", log, *options)


def test_predict_agrees_with_the_tester_in_its_own_layouts(published):
    for file, rated_ah, measured_ah in (
        ("nasa_csv", 2, 2.025),
        ("calce_arbin/CS2_35_8_18_10.xlsx", 1.1, 1.138),
    ):
        path = published(f"battery/original_layout/{file}")
        result = json_here("battery", "predict", path, "--rated-ah", rated_ah)
        (estimate,) = result["estimates"]
        assert estimate["soh"] == pytest.approx(measured_ah / rated_ah, abs=0.05)
        assert result["rul_cycles"] is None


def test_predict_follows_a_laboratory_cell(published):
    folder = published("battery/calce_cs2")
    measured = read_capacities(folder / "capacity.csv")["CS2_36"]
    result = json_here(
        "battery", "predict", folder / "timeseries/CS2_36.parquet", "--rated-ah", 1.1
    )
    pairs = [
        (e["soh"], measured[e["cycle"]] / 1.1)
        for e in result["estimates"]
        if e["cycle"] in measured
    ]
    assert len(pairs) > 0.95 * len(measured)
    assert np.mean([abs(ours - theirs) for ours, theirs in pairs if theirs > 0.7]) < 0.013


@pytest.mark.parametrize(
    ("vehicle", "rated_ah", "cells"),
    [("01", 150, 91), ("08", 645, 162), ("09", 645, 162), ("10", 505, 162)],
)
def test_field_logs_give_no_confident_absurdity(published, tmp_path, vehicle, rated_ah, cells):
    folder, name = published("battery/scut_ev_field"), f"vehicle_{vehicle}"
    with (folder / "capacity_estimate.csv").open() as file:
        counted = [float(row["capacity_ah"]) for row in csv.DictReader(file) if row["cell"] == name]
    options = ("--rated-ah", rated_ah, "--cells-in-series", cells)
    log, truth = folder / f"timeseries/{name}.parquet", np.median(counted) / rated_ah
    pq.write_table(pq.read_table(log).drop_columns("soc_pct"), tmp_path / "bare.parquet")
    for file, is_anchored in ((log, True), (tmp_path / "bare.parquet", False)):
        result = json_here("battery", "predict", file, *options)
        # The buses are LFP.
        assert bool(result["estimates"]) == (vehicle == "01")
        assert result["is_anchored"] == (is_anchored and vehicle == "01")
        for each in result["estimates"]:
            assert abs(each["soh"] - truth) < 4 * each["spread"]
        assert (life := result["rul_cycles"]) is None or life["high"] > 2 * life["low"]


def test_a_trained_model_predicts_and_is_scored(tmp_path):
    pytest.importorskip("torch")
    cells = ("--cells", write_cells(tmp_path / "cells", 2), "--rated-ah", 2)
    training = ("battery", "train", *cells, "--steps", 150, "--out", model := tmp_path / "model")
    assert cli_json(*training)["cells"] == 2
    health = write_log(log := tmp_path / "log.csv", 12, 0.011)
    result = json_here("battery", "predict", log, "--rated-ah", 2, "--model", model)
    assert [each["soh_alone"] for each in result["estimates"]] == pytest.approx(health, abs=0.06)
    rows = cli_json("battery", "evaluate", *cells, "--model", model)["health"]
    assert rows[0]["scores"]["transformer"]["error"] < 6
    assert "exists and is not empty" in refusal_here(*training)
    assert "is 0.2 its rating" in refusal_here("battery", "evaluate", *cells[:3], 0.2)
