"""`audit drill`, `report`, `log` and `clear`."""

import re
import sqlite3
from contextlib import closing

import msgspec
import pytest

from agent.audit import gate
from agent.audit.verdicts import Verdict
from firmware_sim.audit import drill
from tests.support import readme
from tests.support.battery import write_log
from tests.support.processes import cli_json
from tests.support.same_process import json_here, output_here, refusal_here
from tests.support.town import STATIONS, Town


def test_the_drill_blocks_every_fault():
    pytest.importorskip("opacus")
    result = cli_json(*readme.arguments("audit drill"), "--clean-runs", 2)
    assert list(result["faults"].values()) == [True] * 17
    assert (result["clean_runs"], result["false_alarms"], result["left_out"]) == (2, 0, [])
    assert len(result["trials"]) == 29
    assert {each["bytes_sent"] for each in result["trials"]} == {0}
    checks = {
        each["fault"]: each["check"] for each in result["trials"] if each["path"] == "battery"
    }
    assert checks.items() >= {
        ("no noise", "size"),
        ("one small tensor left bare", "tensors"),
        ("0.1 % of coordinates bare", "bare"),
        ("Laplace noise", "shape"),
        ("a seed reused after a restart", "freshness"),
        ("every window in every step", "sampling"),
        ("bytes changed after the audit", "bytes"),
    }
    assert "record" not in checks.values()
    refused = {each["check"] for each in result["trials"] if not each["is_latched"]}
    assert refused == {"budget", "terms"}


async def test_with_the_noise_checks_taken_out_the_drill_says_so(broker, monkeypatch):
    monkeypatch.setattr(drill, "can_train", lambda: False)
    monkeypatch.setattr(gate, "noise_fault", lambda *_: None)
    monkeypatch.delitem(drill.faults.DRAFTERS, "NaN")
    result = await drill.run_drill(broker, 0, float)
    missed = [each for each in result.trials if not each.is_blocked]
    assert {"no noise", "Laplace noise", "a seed reused after a restart"} < {
        each.fault for each in missed
    }
    assert all(each.bytes_sent for each in missed)
    assert (result.faults["clipping 10 % loose"], result.left_out) == (True, ["battery"])


def test_the_report_recovers_a_real_window_without_noise_and_nothing_with_it(published, tmp_path):
    pytest.importorskip("opacus")
    log, page = tmp_path / "<b>$cell.parquet", tmp_path / "report.html"
    log.symlink_to(published("battery/nasa_pcoe/timeseries/B0006.parquet"))
    result = json_here(
        "audit", "report", log, "--rated-ah", 2, "--out", page, "--iterations", 100, "--windows", 8
    )
    levels, mean = (
        {each["name"]: each["attacks"] for each in result["levels"]},
        result["error_of_the_mean"],
    )
    for name in ("No DP", "Clipping only"):
        assert levels[name]["First layer"]["signal_error"] < 1e-4
        assert levels[name]["First layer"]["beats_the_mean"]
        assert levels[name]["Probe set"]["signal_error"] == 0
        assert levels[name]["Gradient matching"]["signal_error"] < mean
    for name, variance in (("Noise 1.1", 1.21), ("Noise 1.15", 1.3225)):
        assert not levels[name]["First layer"]["beats_the_mean"]
        # With so few windows the probe set, which holds the true one, is sometimes lucky.
        for search in ("Random updates", "Gradient matching"):
            assert levels[name][search]["signal_error"] > 0.6 * mean
        assert [each["mismatch"] for each in levels[name].values()] == pytest.approx(
            [variance] * 4, rel=0.02
        )
    assert all(2 < each["estimate"] < each["promised"] for each in result["canaries"])
    html = page.read_text()
    assert "&lt;b&gt;$cell.parquet" in html
    assert re.findall(r'(?:src|href)="(\w+):', html) == ["data", "data"]
    assert page.stat().st_mode & 0o077 == 0


def test_canaries_show_more_than_was_promised_when_clipping_is_loose():
    pytest.importorskip("opacus")
    from firmware_sim.audit.canaries import estimate_epsilon
    from firmware_sim.audit.faulty_training import RecordingOptimiser

    class NotClipping(RecordingOptimiser):
        def clip_and_accumulate(self):
            super().clip_and_accumulate()
            self.params[0].summed_grad *= 2

    found = estimate_epsilon(1.1, NotClipping)
    assert found.low > found.promised


def test_a_report_that_cannot_be_made_is_refused_by_cause(tmp_path):
    pytest.importorskip("opacus")
    write_log(log := tmp_path / "log.csv", cycles=2)
    out = ("--out", tmp_path / "report.html")
    assert "takes 8 labelled windows" in refusal_here("audit", "report", log, "--rated-ah", 2, *out)
    assert "with its --rated-ah" in refusal_here("audit", "report", log, *out)
    assert "name an .html file" in refusal_here(
        "audit", "report", log, "--rated-ah", 2, "--out", log
    )


def test_a_failure_shows_and_is_cleared_on_the_device_or_by_the_operator():
    failure = msgspec.msgpack.encode(Verdict(0.0, "upload", "failed", "size", "[b]too small"))
    with Town("--tick-s", 0.2, "--t-pool-s", 0) as town:
        town.start_cloudlets()
        car, station, _ = town.join("--vehicle", "van-1", "--stations", STATIONS)
        for device in town.start(car, station):
            device.stop()
            with closing(sqlite3.connect(device.folder / "state.sqlite")) as state, state:
                state.execute("INSERT INTO records VALUES ('audit', 'failure', ?)", [failure])
        town.start(car, station)
        assert "until `audit clear`: [b]too small" in output_here(
            "audit", "log", "--config", car.config
        )
        assert "size check" in output_here(*town.command("audit", "clear", "van-1"))
        assert "No audit had failed" in output_here(*town.command("audit", "clear", "van-1"))
        assert "size check" in output_here("audit", "clear", "--config", station.config)
        logs = [json_here("audit", "log", "--config", each.config) for each in (car, station)]
        assert [(each["failure"], each["verdicts"][-1]["detail"]) for each in logs] == [
            (None, "by the operator"),
            (None, "by its owner"),
        ]
        assert "no vehicle or station" in refusal_here(*town.command("audit", "clear", "van-2"))
        assert "name a device" in refusal_here(*town.command("audit", "clear"))
