"""Separate processes on Mosquitto and the real clock, set up and driven as an operator would."""

import json
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import paho.mqtt.publish
import pytest

from common.config import load_json
from common.errors import InputError
from common.federation import Federation
from firmware_sim.broker import free_port
from tests.support import REPOSITORY
from tests.support.daemons import Daemon
from tests.support.processes import cli, cli_json, eventually, refusal

STATIONS = REPOSITORY / "deploy" / "stations.example.csv"
ASK = ("--at", 56.463, -2.971, "--charge", 0.3)


@pytest.fixture
def found():
    """In a short folder, since the path of a Unix socket is limited to about 100 bytes."""
    daemons = {}

    def init(*options):
        made = cli_json(
            "init", Path(folder, "f"), "--stations", STATIONS, "--key-bits", 2048, *options
        )
        daemons.update({member: Daemon(config) for member, config in made["configs"].items()})
        return daemons

    with tempfile.TemporaryDirectory() as folder:
        yield init
        for daemon in daemons.values():
            daemon.kill()


def start(daemons):
    for daemon in daemons:
        daemon.start()
    eventually(lambda: all(daemon.status().get("online") for daemon in daemons))


def report_visit(car, station, at):
    events = [
        {"type": "visit_started", "visit": str(at), "at": at},
        {"type": "visit_ended", "visit": str(at), "at": at + 1, "amount": 0.5},
    ]
    for event in events:
        station.ask(**event)
    times = {"arrived_at": at, "started_at": at, "ended_at": at + 1}
    return car.ask(
        type="visit", kind="charger", latitude=56.462, longitude=-2.97, amount=0.47, **times
    )


def test_from_init_to_a_learned_list_through_junk_a_dead_broker_and_a_killed_car(found, mosquitto):
    mosquitto.start()
    daemons = found(
        "--vehicles",
        5,
        "--broker-port",
        mosquitto.port,
        "--tick-s",
        0.15,
        "--round-days",
        60 / 86400,
    )
    car, station, cloudlet = daemons["vehicle-1"], daemons["station-1"], daemons["cloudlet-1"]
    federation = load_json(car.config.with_name("federation.json"), Federation)
    start(daemons.values())
    assert report_visit(car, station, time.time()) == {"kept_for_learning": True}

    def ranked(*options):
        return cli_json("recommend", "--config", car.config, *ASK, *options)

    eventually(lambda: len(ranked()["ranked"]) == 2)
    assert [entry["station"] for entry in ranked("--claim")["ranked"]] == [
        "Mill Yard",
        "Ring Road Services",
    ]
    eventually(lambda: station.status()["claims"] == 1)

    topic = f"cloudletchain/{federation.id[:16]}/offer/zone-1/station-1"
    paho.mqtt.publish.multiple(
        [(topic, b"junk", 1), (topic, bytes(2**20), 1)], "127.0.0.1", mosquitto.port
    )
    eventually(lambda: cloudlet.status()["dropped"].items() >= {("malformed", 1), ("oversized", 1)})
    assert "dropped offer as oversized" in cloudlet.log.read_text()

    mosquitto.kill()
    car.kill()
    car.start()
    eventually(car.status)
    offline = ranked("--wait-s", 0)
    assert (offline["live"], len(offline["ranked"])) == (False, 2)
    mosquitto.start()

    eventually(lambda: all(daemon.status()["model_round"] >= 0 for daemon in daemons.values()), 240)
    assert cli_json("agent", "status", "--config", car.config)["privacy"]["visits_used"] == 1
    assert 5 in cli_json("node", "status", "--config", cloudlet.config)["cohorts"].values()
    eventually(lambda: {entry["model_round"] >= 0 for entry in ranked()["ranked"]} == {True})
    assert "Mill Yard" in cli("recommend", "--config", car.config).stdout

    for daemon in daemons.values():
        daemon.process.terminate()
    for daemon in daemons.values():
        assert daemon.process.wait(30) == 0
        assert not any(word in daemon.log.read_text() for word in ("Traceback", "56.46"))
        assert not daemon.config.with_name("control.sock").exists()


def test_mutual_tls_connects_only_to_the_broker_that_the_ca_vouches_for(found, mosquitto, tmp_path):
    for name in ("ours", "other"):
        request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=broker"
        request += " -addext subjectAltName=IP:127.0.0.1"
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"]
        subprocess.run([*request.split(), *files], check=True, capture_output=True)
    port = free_port()
    mosquitto.start(
        f"listener {port} 127.0.0.1\ncertfile {tmp_path}/ours.pem\nkeyfile {tmp_path}/ours.key\n"
        f"cafile {tmp_path}/ours.pem\nrequire_certificate true\n"
    )
    daemons = found("--vehicles", 1, "--broker-port", port, "--broker-ca", tmp_path / "ours.pem")
    client = f'[broker]\ncert_file = "{tmp_path}/ours.pem"\nkey_file = "{tmp_path}/ours.key"'
    for daemon in daemons.values():
        daemon.config.write_text(daemon.config.read_text().replace("[broker]", client))
    misled = daemons["station-2"]
    misled.config.with_name("ca.pem").write_bytes((tmp_path / "other.pem").read_bytes())
    misled.start()
    start([daemons["station-1"]])
    eventually(lambda: "CERTIFICATE_VERIFY_FAILED" in misled.log.read_text())
    assert misled.status()["online"] is False


def test_bad_requests_get_one_message_and_the_daemon_goes_on(found):
    daemons = found("--vehicles", 1, "--broker-port", free_port())
    station = daemons["station-1"]
    send = ("agent", "send", "--config", station.config)
    assert "is it running?" in refusal(*send, stdin="{}")
    station.start()
    eventually(station.status)
    assert station.config.with_name("control.sock").stat().st_mode & 0o777 == 0o600
    good = json.dumps({"type": "visit_started", "visit": "a", "at": time.time()})
    for bad, cause in [
        ("{", "truncated"),
        ('{"type": "reading"}', "reading"),
        ("x" * 70_000, "limited to"),
    ]:
        message = refusal(*send, stdin=f"{good}\n\n{bad}\n")
        assert "line 3" in message
        assert cause in message
    assert "another daemon" in refusal("agent", "run", "--config", station.config)
    assert cli("audit", "clear", "--config", station.config).returncode == 0
    assert station.status()["running_visits"] == 1


def test_a_full_disk_stops_the_daemon_and_acknowledges_nothing(found):
    station = found("--vehicles", 1, "--broker-port", free_port())["station-1"]
    station.start()
    eventually(station.status)
    station.ask(type="visit_started", visit="stored", at=time.time())
    resource.prlimit(station.process.pid, resource.RLIMIT_FSIZE, (4096, 4096))
    with pytest.raises(InputError, match="did not answer"):
        station.ask(type="visit_started", visit="lost", at=time.time())
    assert station.process.wait(30) == 2
    assert "state.sqlite: cannot be written" in station.log.read_text().splitlines()[-1]
    station.start()
    assert eventually(station.status)["running_visits"] == 1
