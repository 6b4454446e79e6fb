"""From a car's samples to a new model on board, with real processes, brokers and training."""

from pathlib import Path

import msgspec
import pytest

from firmware_sim.battery.packs import BATTERY, AgeingPack
from tests.support.processes import cli, cli_json, eventually
from tests.support.town import Town

pytest.importorskip("opacus")
SECTION = f"[battery]\nrated_ah = {BATTERY.rated_ah}\ncells_in_series = {BATTERY.cells_in_series}\n"


def send(car, samples):
    car.ask(**msgspec.to_builtins(samples))


def test_cars_train_in_a_child_and_swap_to_the_rounds_model():
    with Town("--tick-s", 0.2, "--round-days", 0.02, "--t-pool-s", 0, skips_time=True) as town:
        schedule = town.federation.schedule
        town.start_cloudlets()
        cars = town.join(*(f"--vehicle=van-{number}" for number in range(5)))
        for car in cars:
            car.edit("[car]\n", f"{SECTION}\n[car]\n")
        town.start(*cars)
        # Five cars with a week of windows each make a noisy model.
        town.operate("battery", "publish", "--check-margin", 10)
        for number, car in enumerate(cars):
            pack = AgeingPack(number)
            for samples in (*pack.days_before(town.now, 7), pack.plugged_in_until(town.now)):
                send(car, samples)
        for car in cars:
            eventually(lambda car=car: car.logged("has passed the audit"), timeout_s=240)
        first = cli_json("battery", "status", "--config", car.config)
        assert first["soh"] == pytest.approx(pack.cell.health, abs=0.06)
        assert car.children() == []
        assert "libtorch" not in Path(f"/proc/{car.process.pid}/maps").read_text()

        town.skip_to(schedule.opens_at(0))
        eventually(lambda: all(car.logged("a quorum has stored") for car in cars))
        town.skip_to(schedule.settles_at(0))
        eventually(lambda: car.status()["battery"]["model"] != first["model"])
        # The car may have heard of the block from another cloudlet.
        assert eventually(lambda: town.cloudlets[0].status()["battery_rounds"]) == {"0": "accepted"}
        assert "1 update(s) sent" in cli("battery", "status", "--config", car.config).stdout
        verdicts = cli("audit", "log", "--config", car.config).stdout
        assert "20 steps at noise 1.1" in verdicts
        assert "21 more updates" in " ".join(verdicts.split())
        page = town.folder / "report.html"
        report = ("--config", car.config, "--out", page, "--windows", 1, "--iterations", 10)
        assert (
            cli_json("audit", "report", *report)["levels"][0]["attacks"]["First layer"][
                "signal_error"
            ]
            < 1e-3
        )
        shown = cli("ledger", "show", town.cloudlets[0].folder / "ledger.sqlite").stdout
        assert car.status()["battery"]["model"] in shown

        town.operate("rollback", "--battery")
        eventually(lambda: car.status()["battery"]["model"] == first["model"])
