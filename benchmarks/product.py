"""The product's commands, run on generated inputs, with their results checked."""

import json
import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from benchmarks.inputs import PARTIES, RIDGE, Regression, write_stations
from benchmarks.measure import Run, run_command, wall_timed
from cloudletchain.enrolment import Applicant
from cloudletchain.operator.config import OperatorConfig
from cloudletchain.operator.desk import Desk, open_desk
from cloudletchain.tokens import read_token
from common.config import load_config
from common.identity import Identity
from tests.support.town import TIMEOUT_S, Town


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


def run_invite(town: Town, stations: int, vehicles: int) -> tuple[Run, dict[str, Path]]:
    """The run, and each new member's token."""
    write_stations(sites := town.folder / "stations.csv", stations)
    fleet = town.folder / "fleet.csv"
    fleet.write_text("id\n" + "".join(f"van-{number}\n" for number in range(vehicles)))
    options = ("--stations", sites, "--vehicles", fleet, "--out", town.folder / "tokens", "--json")
    run = run_command(*town.command("invite", *options))
    tokens = json.loads(run.output)["tokens"]
    assert len(tokens) == stations + vehicles
    return run, {member: Path(path) for member, path in tokens.items()}


def operator_desk(town: Town) -> AbstractContextManager[Desk]:
    return open_desk(load_config(town.operator, OperatorConfig), TIMEOUT_S)


def enrol_unseen(town: Town, tokens: Iterable[Path]) -> float:
    """Enrols devices that will never run, over one connection. Returns the seconds until final."""
    applicants = (Applicant(t, Identity.generate(t.invitation.id)) for t in map(read_token, tokens))
    enrolments = [each.application.enrolment for each in applicants]
    with operator_desk(town) as desk:
        return wall_timed(desk.deliver, enrolments)[1]
