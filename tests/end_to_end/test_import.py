"""`agent import`, into real agents."""

import json
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from typer.testing import CliRunner

from cloudletchain.cli import app
from common.errors import InputError
from tests.agent.inputs.site.processes import agent_process
from tests.support.processes import eventually

DAY_S = 86_400
NOW = time.time() // 60 * 60
# With no summer time, so that no local time is ambiguous.
ZONE = "Asia/Kolkata"


@pytest.fixture(scope="module")
def agents(founding):
    with (
        agent_process(founding, "station-1", founding.sites["station-1"]) as station,
        agent_process(founding, "vehicle-01") as car,
    ):
        station.start()
        car.start()
        eventually(lambda: station.status() and car.status())
        yield station, car


def row(point, user, started_at, kwh=20):
    start, end = (datetime.fromtimestamp(started_at + s, ZoneInfo(ZONE)) for s in (0, 1800))
    return f"{point},{user},{start:%F %R},{end:%F %R},{kwh}"


@pytest.fixture
def log(write):
    return write(
        "point,user,start,end,energy_kwh",
        row("R1", "van-7", NOW - 400 * DAY_S),
        row("r1", "VAN-7", NOW - 9000),
        row("S1", "van-7", NOW - 5000),
        row("S1", "van-8", NOW - 20_000),
        row("far", "van-8", NOW - 30_000),
        row("unlisted", "van-7", NOW - 40_000),
        row("R1", "van-7", NOW + DAY_S),
        row("R1", "van-7", NOW - 50_000, kwh=0),
        row("R1", "van-7", NOW - 60_000, kwh=""),
    )


@pytest.fixture
def stations(write, founding):
    site = founding.sites["station-1"]
    here = f"{site.name},{site.latitude},{site.longitude}"
    rows = (f"S1,{here},22,type2", f"R1,{here},50,ccs2", "far,Elsewhere,51.5,0,50,ccs2")
    return write("id,site,latitude,longitude,power_kw,plugs", *rows, name="stations.csv")


def run(agent, log, *options):
    arguments = ["agent", "import", log, "--config", agent.config, "--timezone", ZONE, *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


UNUSABLE = {"in the future": 1, "nothing to learn from": 1, "no energy": 1}


def test_a_station_takes_its_own_rows_once(agents, log, stations):
    station, _ = agents
    station.ask(type="visit_started", visit="live", at=NOW - 8975)
    station.ask(type="visit_ended", visit="live", at=NOW - 7400, amount=19.96)
    skipped = {"not at this site": 2, "already known": 1, **UNUSABLE}
    report = json.loads(run(station, log, "--stations", stations, "--json"))
    assert report == {"rows": 9, "taken": 3, "kept_for_learning": 2, "skipped": skipped}
    again = run(station, log, "--point", "R1=0", "--point", "s1=1")
    assert again.startswith("Took 0 of 9 rows")
    assert "Skipped 4: already known\n" in again
    assert run(station, log, "--point", "S1=1", "--timezone", "Asia/Tokyo").startswith("Took 0 ")
    assert station.status()["running_visits"] == 0


def test_a_car_takes_its_own_rows_once(agents, log, stations):
    _, car = agents
    times = {"arrived_at": NOW - 9100, "started_at": NOW - 8975, "ended_at": NOW - 7400}
    car.ask(type="visit", kind="charger", latitude=0, longitude=0, amount=18.4, **times)
    options = ("--stations", stations, "--user", "van-7", "--json")
    skipped = {"another user's": 2, "point not in --stations": 1, "already known": 1, **UNUSABLE}
    report = json.loads(run(car, log, *options))
    assert report == {"rows": 9, "taken": 2, "kept_for_learning": 1, "skipped": skipped}
    assert json.loads(run(car, log, *options))["skipped"] == skipped | {"already known": 3}
    assert car.status()["privacy"]["visits_waiting"] == 1
    # The live visit has no row to go by, so a wrong zone repeats that one alone.
    assert json.loads(run(car, log, *options, "--timezone", "Asia/Tokyo"))["taken"] == 1


def test_it_never_guesses_whose_the_rows_are(agents, log, stations):
    station, car = agents
    for agent, options, cause in [
        (station, (), "by --point or --stations"),
        (station, ("--point", "R1"), "ID=BANK, from 0 to 1"),
        (station, ("--point", "R1=2"), "ID=BANK, from 0 to 1"),
        (station, ("--user", "van-7"), "--user is for a vehicle"),
        (station, ("--timezone", "Mars"), "not a name such as"),
        (car, ("--user", "van-7"), "needs --stations"),
        (car, ("--stations", stations), "has 2 users"),
    ]:
        with pytest.raises(InputError, match=cause):
            run(agent, log, *options)
