import ctypes
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from agent.battery import child
from agent.battery.job import Job
from common.battery.health import shipped_health_model
from common.battery.published import bytes_of
from common.battery.training_terms import DEFAULT_TERMS
from common.battery.windows import SMALL
from firmware_sim.battery.corpus import Corpus, generated
from tests.deploy.tools import require
from tests.support import REPOSITORY

UNITS = [
    REPOSITORY / "deploy" / f"cloudletchain-{role}.service"
    for role in ("vehicle", "station", "cloudlet")
]
PR_SET_MDWE, PR_GET_MDWE = 65, 66


def analyze(*arguments):
    command = [require("systemd-analyze"), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def oom_scores_of_children():
    children = Path("/proc/thread-self/children").read_text().split()
    return [int(Path(f"/proc/{pid}/oom_score_adj").read_text()) for pid in children]


def test_systemd_has_nothing_to_say_about_the_units():
    assert set(UNITS) == set(REPOSITORY.glob("deploy/*.service"))
    result = analyze("verify", "--recursive-errors=no", *UNITS)
    # An unknown key is only a warning.
    assert (result.returncode, "cloudletchain" in result.stderr) == (0, False), result.stderr


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_each_unit_scores_2_or_lower(unit):
    report = analyze("security", "--offline=true", unit).stdout
    assert float(re.search(r"Overall exposure level for \S+: ([\d.]+)", report)[1]) <= 2.0, report


def test_the_units_share_their_hardening():
    shared = {re.search(r"(?s)# The same in.*# This role's", each.read_text())[0] for each in UNITS}
    assert len(shared) == 1


@pytest.mark.skipif(not find_spec("opacus"), reason="needs the train extra")
async def test_training_needs_no_writable_code_and_yields_first_to_the_oom_killer(monkeypatch):
    if ctypes.CDLL(None).prctl(PR_GET_MDWE, 0, 0, 0, 0) < 0:
        pytest.skip("needs Linux 6.3")
    confine = f"import ctypes; assert ctypes.CDLL(None).prctl({PR_SET_MDWE}, 1, 0, 0, 0) == 0"
    # The confinement outlasts an exec.
    then_run = f"{confine}; import os, sys; os.execv(sys.argv[1], sys.argv[1:])"
    monkeypatch.setattr(child, "COMMAND", (sys.executable, "-c", then_run, *child.COMMAND))
    rng = np.random.default_rng(5)
    corpus = Corpus([(1.0, list(generated(5, SMALL, rng)))], SMALL)
    data = (shipped_health_model().weights, *corpus.draw(400, rng))
    async with child.training_child() as train:
        (step,) = await train(Job(replace(DEFAULT_TERMS, steps=1), *map(bytes_of, data)))
        assert 1000 in oom_scores_of_children()
    assert step.norms
