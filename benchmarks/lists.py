"""From a driver's request to the ranked list: a real car, cloudlet and Mosquitto."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle, islice
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec
import numpy as np
import psutil
from msgspec.structs import replace

from agent.vehicle.adviser import MAX_PLACES_FOLLOWED
from benchmarks import mqtt
from benchmarks.measure import run_command, wall_timed
from benchmarks.report import figure, print_table
from benchmarks.scale.district import (
    CLOUDLET,
    District,
    found_district,
    open_district,
    refounded,
    running,
    town_sites,
)
from benchmarks.scale.stand_ins import StandIns
from common import control
from common.founding import Founding
from common.messages import ZoneList
from common.web.app import REQUESTS_PER_SECOND
from common.zones import MAX_STATIONS, Atlas, Zone

FIRST_REQUESTS, REQUESTS = 500, 2000
# About this many stations are followed, where there is a choice.
FOLLOWED = 64
WAIT_S = 10
# One more than a car keeps following.
PLACES = MAX_PLACES_FOLLOWED + 1
Ask = Callable[[bytes], Any]


class Place(NamedTuple):
    request: bytes
    zones: tuple[str, ...]
    stations: frozenset[str]


def _lone_zones() -> Founding:
    """Full, and none of them another's neighbour."""
    sites = town_sites(PLACES * MAX_STATIONS, forecourt_share=0)
    apart = [replace(site, latitude=site.latitude + at % PLACES) for at, site in enumerate(sites)]
    founding = found_district(apart, 1)
    stations = list(founding.federation.station.values())
    zones = (Zone.of(f"zone-{at + 1}", stations[at::PLACES], ()) for at in range(PLACES))
    return refounded(founding, atlas=Atlas(tuple(zones)))


def _places(district: District) -> list[Place]:
    """With no zone in common, so that a car that goes round them starts afresh at each."""
    places, federation = [], district.federation
    for zone in federation.zone.values():
        zones, at = (zone.id, *zone.neighbours), zone.enrolled[0]
        reading = {"latitude": at.latitude, "longitude": at.longitude, "charge_level": 0.3}
        stations = frozenset(s for each in zones for s in federation.zone[each].stations)
        request = json.dumps({"type": "recommend", "reading": reading, "wait_s": WAIT_S}).encode()
        places.append(Place(request, zones, stations))
    chosen: list[Place] = []
    for place in sorted(places, key=lambda place: abs(len(place.stations) - FOLLOWED)):
        if not any(place.stations & each.stations for each in chosen):
            chosen.append(place)
    return chosen[:PLACES]


def _is_whole(result: Any, place: Place) -> bool:
    ranked = {entry["station_id"] for entry in result["ranked"]}
    is_counted = len(ranked) + sum(result["excluded"].values()) == len(place.stations)
    return result["live"] and is_counted and set() < ranked <= place.stations


def _request_ms(ask: Ask, place: Place) -> float:
    result, took_s = wall_timed(ask, place.request)
    assert _is_whole(result, place)
    return 1000 * took_s


def _first_request_ms(ask: Ask, place: Place) -> float:
    followed = ask(b'{"type": "status"}')["subscriptions"]
    assert not any(f"/{zone}/" in topic for zone in place.zones for topic in followed)
    return _request_ms(ask, place)


def _over_http_ms(url: str, place: Place) -> list[float]:
    def ask(request: bytes) -> Any:
        server.request("POST", "/api/recommend", request, {"Content-Type": "application/json"})
        return msgspec.json.decode(server.getresponse().read())

    with closing(HTTPConnection(urlsplit(url).netloc)) as server:
        ask(place.request)
        took_ms = []
        for _ in range(REQUESTS // 4):
            time.sleep(1 / REQUESTS_PER_SECOND)
            took_ms.append(_request_ms(ask, place))
        return took_ms


def _measure(district: District) -> dict[str, str | float]:
    here, *_ = places = _places(district)
    car = district.vehicle_agent(next(iter(district.federation.vehicles)))
    with closing(StandIns(district.founding, district.broker)) as stand_ins, running(car):
        stand_ins.connect(stations := [each for place in places for each in place.stations])
        for station in stations:
            stand_ins.send(station, district.offer(station, time.time()))
        with control.connect(car.folder / "control.sock") as ask:
            while not all(_is_whole(ask(place.request), place) for place in places):
                time.sleep(1)
            tour = islice(cycle(places), FIRST_REQUESTS)
            first_ms = [_first_request_ms(ask, each) for each in tour]
            ask(here.request)
            repeated_ms = [_request_ms(ask, here) for _ in range(REQUESTS)]
        resident_mb = psutil.Process(car.process.pid).memory_info().rss / 1e6
        http_ms = np.percentile(_over_http_ms(car.status()["web"], here), [50, 99])
        topics = (district.topic(ZoneList, f"{zone}/{CLOUDLET}") for zone in here.zones)
        lists = b"".join(asyncio.run(mqtt.retained(district, topic)) for topic in topics)
        bare_ms = 1000 * np.array(asyncio.run(mqtt.round_trips_s(district, lists, REQUESTS)))
        command = run_command("recommend", "--config", car.config, "--json", repeats=5)
        assert _is_whole(json.loads(command.output), here)
    bare, first, repeated = (
        np.percentile(each, [50, 99]) for each in (bare_ms, first_ms, repeated_ms)
    )
    return {
        "Stations followed / zones": f"{len(here.stations)} / {len(here.zones)}",
        "Their signed lists, kB": len(lists) / 1000,
        "Bare MQTT round trip of that size, median / p99, ms": " / ".join(map(figure, bare)),
        "Request to a live list, from none": " / ".join(map(figure, first)),
        "That over the bare round trip": " / ".join(map(figure, first / bare)),
        "Request with the lists already verified": " / ".join(map(figure, repeated)),
        "The same over HTTP": " / ".join(map(figure, http_ms)),
        "`recommend --json`, ms": 1000 * command.wall_s,
        "Vehicle agent, resident MB": resident_mb,
    }


def run() -> None:
    columns = {}
    for title, founding in (
        ("Lone zones", _lone_zones()),
        (
            "5,000 stations, 5,000 vehicles",
            found_district(town_sites(5000, forecourt_share=0), 5000),
        ),
    ):
        with open_district(founding) as district:
            columns[title] = _measure(district)
    rows = ([name, *(column[name] for column in columns.values())] for name in columns[title])
    print_table("lists: wall time", ("", *columns), rows)
