"""The package as a user gets it: outside the checkout, and with no extra.

One environment serves twice. It gets the last commit, with whatever versions a user would get
today. Then it gets the built wheel, for which pip replaces those that differ from the pinned ones.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import REPOSITORY, readme
from tests.support.demo import check_result, fetch, serving
from tests.support.processes import cli

pytestmark = pytest.mark.install

PAGE_FILES = {"driver": "agent/vehicle/page/static", "operator": "cloudlet/page/static"}
PIP = (sys.executable, "-m", "pip", "--python", ".venv/bin/python", "--quiet")
INSTALL = (*PIP, "install", "--no-compile")
# So that what is imported twice is compiled once.
ENVIRONMENT = {name: value for name, value in os.environ.items() if "PYTHON" not in name}


def run(folder, *command):
    subprocess.run(command, cwd=folder, check=True, env=ENVIRONMENT, stdout=subprocess.PIPE)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("user")


@pytest.fixture(scope="module")
def from_git(folder):
    """What it prints for a short log that names no users, and its exit status on SIGINT."""
    run(folder, sys.executable, "-m", "venv", "--without-pip", ".venv")
    run(folder, *INSTALL, f"git+{REPOSITORY.as_uri()}")
    visits = (
        f"{point},2024-03-14 {hour}:00,2024-03-14 {hour}:40,12"
        for hour in range(10, 22)
        for point in "ABC"
    )
    (folder / "log.csv").write_text("\n".join(("point,start,end,energy_kwh", *visits)))
    (folder / "sites.csv").write_text(
        "id,site,latitude,longitude,power_kw\n"
        "A,<b>Mill</b> [red]Yard,56.46,-2.97,50\nB,Quay,56.47,-2.99,7\n"
    )
    files = ("--visits", "log.csv", "--stations", "sites.csv", "--out", ".")
    command = (readme.PROGRAM, "demo", *files, "--key-bits", 2048, "--cloudlets", 1, "--serve")
    with serving(command, "Operator's page", cwd=folder, env=ENVIRONMENT) as demo:
        for url in re.findall(r"page: +(\S+)", demo.output):
            assert b"<script" in fetch(url)
        return demo.output, demo.stop(signal.SIGINT)


def test_installed_from_git_it_replays_a_short_log_with_no_users_until_ctrl_c(from_git):
    output, status = from_git
    assert status == 0
    assert "12 under 43 kW, 12 unknown point" in output
    assert "[red]Yard" in output
    assert len(set(re.findall(r"page: +(http://127\.0\.0\.1:\d+/)", output))) == 2


def test_from_the_wheel_the_readmes_first_command_learns_and_serves_both_pages(from_git, folder):
    run(folder, sys.executable, "-m", "build", "--outdir", "dist", REPOSITORY)
    run(folder, *PIP, "uninstall", "--yes", "cloudletchain")
    run(
        folder, *INSTALL, "--constraint", REPOSITORY / "constraints.txt", *folder.glob("dist/*.whl")
    )
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(REPOSITORY / name, folder)
    (folder / ".venv/base").touch()

    command = (*readme.arguments("make demo"), "ARGS+=--json --out .", "--silent")
    with serving(command, "\n}\n", cwd=folder, env=ENVIRONMENT | {"MAKEFLAGS": ""}) as demo:
        result = json.loads(demo.output)
        for page, own_files in PAGE_FILES.items():
            for route, source in (("page", own_files), ("shared", "common/web/static")):
                for file in (REPOSITORY / source).iterdir():
                    served = fetch(f"{result['pages'][page]}{route}/{file.name}")
                    assert served == file.read_bytes(), file
        ranked = json.loads(fetch(f"{result['pages']['driver']}api/recommend", {}))
        assert ranked["live"]
        assert sum(entry["wait_min"] >= 3 for entry in ranked["ranked"]) >= 3
        demo.stop(signal.SIGINT)

    check_result(result, rounds=2, cohort=50, trains=False)
    error = result["charging_time_error_min"]
    assert (error["private"] < 0.7 * error["nameplate"], result["key_bits"]) == (True, 3072)
    assert Path(result["report"]).is_relative_to(folder)
    refused = cli("battery", "train", "--out", "model", cwd=folder, program=[readme.PROGRAM])
    assert "needs the `train` extra" in refused.stderr
