import json
import subprocess
import sys

import pytest

from tests.support import REPOSITORY
from tests.support.demo import check_result


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_the_demo_runs(tmp_path, source):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout

    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", REPOSITORY)
        (requirement,) = tmp_path.glob("dist/*.whl")
    else:
        requirement = f"git+{REPOSITORY.as_uri()}"
    run(sys.executable, "-m", "venv", "env")
    # The wheel gets the pinned versions, and the other whatever a user would get today.
    pins = ["--constraint", REPOSITORY / "constraints.txt"] if source == "wheel" else []
    run(tmp_path / "env/bin/pip", "install", "--quiet", "--no-compile", *pins, requirement)
    # One of the two is the demo as a user gets it, and the other is cut short for time.
    shorter = ["--days", "7", "--key-bits", "2048"] if source == "git" else []
    demo = (tmp_path / "env/bin/cloudletchain", "demo", "--json", "--out", ".", *shorter)
    result = json.loads(run(*demo))
    check_result(result, rounds=1 if shorter else 2, cohort=50, trains=False)
    training = ("battery", "train", "--out", "model")
    refused = subprocess.run([tmp_path / "env/bin/cloudletchain", *training], capture_output=True)
    assert b"needs the `train` extra" in refused.stderr
    assert (
        result["charging_time_error_min"]["private"]
        < 0.7 * result["charging_time_error_min"]["nameplate"]
    )
