"""Runs the manual's walk-through as it is written. A host is a folder and a loopback address."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support import REPOSITORY
from tests.support.mosquitto import require_mosquitto
from tests.support.processes import eventually
from tests.support.same_process import json_here
from tests.support.town import STATIONS

MANUAL = (REPOSITORY / "docs" / "operate.md").read_text()
STEPS = re.findall(r"```sh\n# On (.+)\n((?:.+\n)+?)```", MANUAL)
CLOUDLETS = [f"cloudlet-{number}" for number in range(1, 5)]
PLACES = {"the operator's machine": ["operator"], "each cloudlet": CLOUDLETS}
# Stands in for scp: copies into the folder of the host that the last argument names.
SCP = """scp() {
  local target="${@: -1}"
  cp "${@:1:$#-1}" "$HOSTS/${target%%.*}/${target#*:}"
}
"""


class Hosts:
    def __init__(self, stack):
        self._stack = stack
        self.folder = Path(stack.enter_context(TemporaryDirectory()))
        self._subnet = f"127.0.{1 + secrets.randbelow(250)}"
        for host in ("operator", *CLOUDLETS, "station-1", "van-1"):
            (self.folder / host).mkdir()

    def run(self, host, script):
        """Its exit status and output. What it leaves running is killed at the end of the test."""
        script = re.sub(
            r"(--broker )cloudlet-(\d)\.example\.org", rf"\g<1>{self._subnet}.\2", script
        )
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        with (log := self.folder / f"{secrets.token_hex(4)}.log").open("w") as output:
            shell = subprocess.Popen(
                ["bash", "-ec", SCP + script],
                cwd=self.folder / host,
                env=os.environ | {"PATH": path, "HOSTS": str(self.folder)},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        if "&\n" in script:
            self._stack.callback(self._kill, shell.pid)
        return shell.wait(300), log.read_text()

    def _kill(self, group):
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)


@pytest.fixture
def hosts():
    require_mosquitto()
    with ExitStack() as stack:
        yield Hosts(stack)


def test_the_walk_through_ends_with_a_recommendation(hosts):
    shutil.copy(STATIONS, hosts.folder / "operator" / "stations.csv")
    *steps, (van, asking) = STEPS
    for place, script in steps:
        for host in PLACES.get(place, [place]):
            status, output = hosts.run(host, script)
            assert status == 0, output
    eventually(lambda: "Mill Yard" in hosts.run(van, asking)[1])

    keys = [path.relative_to(hosts.folder).parts[0] for path in hosts.folder.rglob("key.json")]
    assert sorted(keys) == sorted(["operator", *CLOUDLETS, "station-1", "van-1"])
    # Three cloudlets make a block, and the fourth may fetch it a tick later.
    ledgers = [hosts.folder / host / "cloudlet" / "ledger.sqlite" for host in CLOUDLETS]
    eventually(lambda: {json_here("ledger", "verify", each)["height"] for each in ledgers} == {3})


def test_the_readme_enrols_a_device_on_one_machine(hosts):
    (script,) = re.findall(r"```bash\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.S)
    checkout = hosts.folder / "operator"
    (checkout / ".venv").symlink_to(sys.prefix)
    (checkout / "deploy").symlink_to(REPOSITORY / "deploy")
    # The environment is the tests' own, and the wait is for the offer and not for the clock.
    stand_ins = f'make() {{ command make -n -C "{REPOSITORY}" "$@"; }}\nsleep() {{ :; }}\n'
    status, output = hosts.run("operator", stand_ins + script)
    assert status == 0 or "no daemon answers" in output, output
    eventually(lambda: "Mill Yard" in hosts.run("operator", script.splitlines()[-1])[1])
    for member in ("van-1", "cloudlet-1"):
        config = tomllib.loads((checkout / "town" / member / "config.toml").read_text())
        assert f"<http://{config['web']['listen']}/>" in (REPOSITORY / "README.md").read_text()
