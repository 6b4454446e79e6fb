"""The rig's command and fixture. Its shipped scenarios are in test_rig_scenarios.py."""

import asyncio
import json
import shutil
import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from common.errors import InputError
from common.latencies import Latencies
from common.web.metrics import exposition
from firmware_sim.rig.daemon import Daemon
from firmware_sim.rig.machines import RemoteMachine
from firmware_sim.rig.scenario import Host, load_scenario
from tests.support.mosquitto import require_mosquitto
from tests.support.processes import cli

VAN = 'vehicles = [{ id = "van-1", at = [56.462, -2.970] }]'


def test_a_wrong_expectation_fails_its_case_and_a_step_that_cannot_be_played_skips_the_rest(
    write, tmp_path
):
    require_mosquitto()
    scenario = write(
        "format = 1",
        VAN,
        "steps = [",
        '{ do = "expect", of = "van-1", value = "inputs.can.bad", is = 7, within_s = 0.2 },',
        '{ do = "expect", of = "van-1", value = "inputs.<\\u0001", is = 0, within_s = 0.2 },',
        '{ do = "expect", of = "van-1", value = "inputs.can.bad", is = 0 },',
        '{ do = "charge" }, { do = "wait", minutes = 1 }]',
        name="wrong.toml",
    )
    result = cli("rig", "run", scenario, "--out", tmp_path, "--json")
    report = json.loads(result.stdout)
    assert (result.returncode, report["scenarios"][0]["passed"]) == (1, False)
    (suite,) = ElementTree.parse(report["junit"]).getroot()
    assert [suite.get(key) for key in ("name", "tests", "failures", "skipped")] == [
        *("wrong", "12", "3", "1")
    ]
    causes = [failure.get("message") for failure in suite.iter("failure")]
    assert "van-1 is not at a station" in causes[2]
    assert {"van-1.log", "cloudlet-1.log"} <= {
        each.name for each in Path(report["scenarios"][0]["logs"]).iterdir()
    }


def test_a_device_on_another_host_is_enrolled_driven_and_cut_off_through_its_shell(rig, write):
    require_mosquitto()
    program = shutil.which("cloudletchain", path=Path(sys.executable).parent)
    host = f'host = {{ via = ["sh", "-c"], program = "{program}" }}'
    rig.start(write("format = 1", VAN.replace(" }", f", {host} }}"), name="remote.toml"))
    rig.do("drive", to=[56.462, -2.9705], speed_kmh=100)
    rig.do("expect", of="van-1", value="inputs.age_s.position", between=[0, 30])
    assert b'sensor_age_seconds{signal="position"}' in exposition(rig.ask("van-1"), Latencies())
    rig.do("fault", kind="power_cut", of="van-1")
    with pytest.raises(InputError, match="no daemon answers"):
        rig.ask("van-1")
    rig.do("mend", kind="power_cut", of="van-1")
    assert rig.ask("van-1", "health")["state"] == "too few charges"
    with pytest.raises(InputError, match="it cannot take van-1"):
        rig.do("fault", kind="clock_jump", of="van-1")


async def test_a_hosts_greeting_is_not_taken_for_its_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    machine = await RemoteMachine.at(Host(("sh", "-c", 'echo Welcome; eval "$0"')))
    assert machine.folder.parent == tmp_path
    with pytest.raises(InputError, match="true has made no folder"):
        await RemoteMachine.at(Host(("true",)))


async def test_a_host_that_has_gone_neither_hangs_the_run_nor_fails_its_clearing(tmp_path):
    # The daemon's connection stays open, and every new one fails.
    via = ("sh", "-c", 'case "$0" in echo*) exec sleep 9;; *) exit 255;; esac')
    daemon = Daemon(RemoteMachine(Host(via), "/gone"), "agent", tmp_path / "log")
    daemon.start()
    while not daemon.log.exists():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    assert await daemon.stop(signal.SIGTERM, 0.05) == -signal.SIGKILL
    await daemon.machine.clear()


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ('do = "fly"', "Invalid value 'fly'"),
        ('do = "drive", to = "nowhere"', "step 1: it cannot take nowhere"),
        ('do = "fault", kind = "broker_loss", of = "van-1"', "only: cloudlet-1"),
        ('do = "expect", of = "van-1", value = "online"', "give one of `is`"),
        ('do = "expect", of = "van-1", refused = ""', "would match anything"),
        ('do = "fault", kind = "lost_fix", of = "van-1", by_s = 9', "only for a `clock_jump`"),
        ('do = "refuel"', "it cannot take van-1"),
        ('do = "finish_round"', "a round needs 5 cars"),
    ],
)
def test_a_bad_scenario_is_refused_before_anything_starts(write, step, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(write("format = 1", VAN, f"steps = [{{ {step} }}]", name="bad.toml"))
