"""From a driver's request to the ranked list, with every member a process, on Mosquitto."""

import asyncio
import json
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil

from benchmarks import mqtt
from benchmarks.measure import run_command, wall_timed
from benchmarks.product import enrol_unseen, operator_desk, run_invite
from benchmarks.report import print_table
from common import control
from tests.support.daemons import Daemon
from tests.support.town import Town

# A car makes its first request only once, so each sample of that takes a new one.
CARS = 9
REQUESTS = 2000
# Only the stations that the cars follow are started: about this many, where there is a choice.
RUNNING_STATIONS = 64
POLL_S = 0.001
RECOMMEND = b'{"type": "recommend"}'


def _live_list(ask: Callable[[bytes], Any]) -> Any:
    give_up_at = time.monotonic() + control.REPLY_TIMEOUT_S
    while not (result := ask(RECOMMEND))["live"] and time.monotonic() < give_up_at:
        time.sleep(POLL_S)
    return result


def _request_s(car: Daemon, stations: set[str], count: int) -> list[float]:
    seconds = []
    with control.connect(car.config.with_name("control.sock")) as ask:
        for _ in range(count):
            result, took_s = wall_timed(_live_list, ask)
            _check(result, stations)
            seconds.append(took_s)
    return seconds


def _check(result: Any, stations: set[str]) -> None:
    assert result["live"]
    assert {entry["station_id"] for entry in result["ranked"]} == stations


def _measure(town: Town, stations: int, vehicles: int) -> dict[str, float]:
    town.start_cloudlets()
    _, tokens = run_invite(town, stations, vehicles)
    with operator_desk(town) as desk:
        federation = desk.federation
    around = {
        zone.id: {s for each in (zone.id, *zone.neighbours) for s in federation.zone[each].sites}
        for zone in federation.atlas.zones
    }
    home = min(around, key=lambda zone: abs(len(around[zone]) - RUNNING_STATIONS))
    followed, place = around[home], federation.zone[home].vacant[0]
    running = {each: tokens.pop(each) for each in (*(f"van-{n}" for n in range(CARS)), *followed)}
    enrol_unseen(town, tokens.values())
    cars = [town.start(each)[0] for each in town.enrol(running)][:CARS]
    for car in cars:
        car.ask(
            type="reading", latitude=place.latitude, longitude=place.longitude, charge_level=0.3
        )
    # A tick for the last station to offer, and one for the cloudlets to push its offer.
    time.sleep(2 * federation.schedule.tick_s + 1)

    first_ms = 1000 * np.array([_request_s(car, followed, 1) for car in cars])
    repeated_ms = 1000 * np.array(_request_s(cars[0], followed, REQUESTS))
    zone_list = asyncio.run(mqtt.retained(town, f"list/{home}/+"))
    bare_ms = 1000 * np.array(asyncio.run(mqtt.round_trips_s(town, zone_list, REQUESTS)))
    command = run_command("recommend", "--config", cars[0].config, "--json", repeats=9)
    _check(json.loads(command.output), followed)
    return {
        "Stations in the ranked list": len(followed),
        "One zone's signed list, kB": len(zone_list) / 1000,
        "Bare MQTT round trip of that size, median ms": np.median(bare_ms),
        "Bare MQTT round trip of that size, p99 ms": np.percentile(bare_ms, 99),
        "First request to a live list, median ms": np.median(first_ms),
        f"First request to a live list, worst of {CARS}, ms": first_ms.max(),
        "First request over bare, medians": np.median(first_ms) / np.median(bare_ms),
        "Repeated request, median ms": np.median(repeated_ms),
        "Repeated request, p99 ms": np.percentile(repeated_ms, 99),
        "Repeated request over bare, p99s": np.divide(
            *np.percentile([repeated_ms, bare_ms], 99, 1)
        ),
        "`recommend --json`, wall ms": 1000 * command.wall_s,
        "Vehicle agent, resident MB": psutil.Process(cars[0].process.pid).memory_info().rss / 1e6,
    }


def run() -> None:
    columns = {}
    for stations, vehicles in ((32, CARS), (5000, 5000)):
        with Town() as town:
            title = f"{stations:,} stations, {vehicles:,} vehicles"
            columns[title] = _measure(town, stations, vehicles)
    rows = ([name, *(column[name] for column in columns.values())] for name in columns[title])
    print_table("lists: wall time", ("", *columns), rows)
