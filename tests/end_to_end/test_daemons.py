"""Separate processes on Mosquitto, set up and driven as an operator would."""

import asyncio
import json
import resource
import time

import pytest

from common.errors import InputError
from tests.support.clients import connect, credential_of, topic
from tests.support.mosquitto import is_listening
from tests.support.processes import cli, cli_json, eventually, refusal
from tests.support.town import STATIONS, Town

ASK = ("--at", 56.463, -2.971, "--charge", 0.3)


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


async def send_junk(town, station):
    async with connect(town, credential_of(station)) as client:
        for junk in (b"junk", bytes(2**20)):
            await client.publish(topic(town, f"offer/zone-1/{station.id}"), junk, 1)


def test_from_init_to_a_learned_list_through_junk_dead_brokers_and_a_killed_car():
    with Town("--tick-s", 0.3, "--round-days", 0.02, skips_time=True) as town:
        cloudlet, schedule = town.start_cloudlets()[0], town.federation.schedule
        fleet = [f"--vehicle=van-{number}" for number in range(1, 6)]
        *cars, station, _ = town.start(*town.join(*fleet, "--stations", STATIONS))
        car, daemons = cars[0], town.daemons.values()
        eventually(lambda: all(each.status()["height"] for each in daemons))
        assert report_visit(car, station, time.time()) == {"kept_for_learning": True}

        def ranked(*options):
            return cli_json("recommend", "--config", car.config, *ASK, *options)

        eventually(lambda: len(ranked()["ranked"]) == 2)
        names = [entry["station"] for entry in ranked("--claim")["ranked"]]
        assert names == ["Mill Yard", "Ring Road Services"]
        eventually(lambda: station.status()["claims"] == 1)

        asyncio.run(send_junk(town, station))
        expected = {("malformed", 1), ("oversized", 1)}
        eventually(lambda: cloudlet.status()["dropped"].items() >= expected)
        assert cloudlet.logged("dropped offer as oversized")

        for each in (*town.cloudlets, car):
            each.kill()
        car.start()
        eventually(car.status)
        offline = ranked("--wait-s", 0)
        assert (offline["live"], len(offline["ranked"])) == (False, 2)
        town.start_cloudlets()
        eventually(lambda: all(each.status()["online"] for each in daemons))

        town.skip_to(schedule.opens_at(0))
        eventually(lambda: all(each.logged("a quorum has stored its upload") for each in cars))
        town.skip_to(schedule.settles_at(0))
        eventually(lambda: all(each.status()["model_round"] == 0 for each in daemons))
        assert cli_json("agent", "status", "--config", car.config)["privacy"]["visits_used"] == 1
        assert cli_json("node", "status", "--config", cloudlet.config)["cohorts"] == {"0": 5}
        assert "cohorts: 0 5\n" in cli("node", "status", "--config", cloudlet.config).stdout
        eventually(lambda: {entry["model_round"] for entry in ranked()["ranked"]} == {0})
        assert "Mill Yard" in cli("recommend", "--config", car.config).stdout

        for daemon in daemons:
            daemon.process.terminate()
        for daemon in daemons:
            assert daemon.process.wait(60) == 0
            assert not daemon.logged("56.46")
            assert not (daemon.folder / "control.sock").exists()
        assert not any(map(is_listening, town.brokers.values()))


@pytest.fixture(scope="module")
def stations():
    """Enrolled, and with no broker up."""
    with Town("--t-pool-s", 0, cloudlets=1) as town:
        (cloudlet,) = town.start_cloudlets()
        enrolled = town.join("--stations", STATIONS)
        cloudlet.stop()
        yield enrolled


def test_bad_requests_get_one_message_and_the_daemon_goes_on(stations):
    station = stations[0]
    send = ("agent", "send", "--config", station.config)
    assert "is it running?" in refusal(*send, stdin="{}")
    station.start()
    eventually(station.status)
    assert (station.folder / "control.sock").stat().st_mode & 0o777 == 0o600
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


def test_a_full_disk_stops_the_daemon_and_acknowledges_nothing(stations):
    station = stations[1]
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
