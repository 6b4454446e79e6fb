"""The product's commands, run on generated inputs, with their results checked."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.inputs import PARTIES, RIDGE, Regression, write_stations
from benchmarks.measure import Run, run_command


def run_fit(problem: Regression, *options: object, repeats: int = 1) -> tuple[Run, float]:
    """The run, and its weights' distance from plain ridge regression's, relative to their size."""
    with tempfile.TemporaryDirectory() as folder:
        settings = ("--ridge", RIDGE, "--noise-multiplier", 1e-6, "--json", *options)
        run = run_command("fit", *problem.write(Path(folder)), *settings, repeats=repeats)
    result, optimum = json.loads(run.output), problem.optimum
    theta = np.array([weight for party in PARTIES for weight in result["weights"][party].values()])
    assert result["records"] == len(problem.x)
    assert problem.loss(theta) < 1.01 * problem.loss(optimum)
    return run, float(np.linalg.norm(theta - optimum) / np.linalg.norm(optimum))


def run_init(
    folder: Path, stations: int, vehicles: int, *options: object
) -> tuple[Run, dict[str, str]]:
    """The run, and each member's config file."""
    write_stations(path := folder / "stations.csv", stations)
    run = run_command(
        "init", folder / "members", "--stations", path, "--vehicles", vehicles, "--json", *options
    )
    configs = json.loads(run.output)["configs"]
    assert sum(not member.startswith("cloudlet") for member in configs) == stations + vehicles
    return run, configs
