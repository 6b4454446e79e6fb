"""What an owner says: requests on the control socket, and TOML configs, profiles and layouts."""

import os
from functools import partial
from unittest.mock import patch

import msgspec
import tomli_w

from agent.config import Battery, StationConfig, VehicleConfig
from agent.inputs.car.profile import SHIPPED as PROFILES
from agent.inputs.car.profile import Profile
from cloudlet.config import CloudletConfig
from common.config import load_config
from common.control import decode_request
from common.files.layout_files import SHIPPED as LAYOUTS
from common.files.stations import read_stations
from common.files.visits import read_visits
from tests.fuzz.cores import founding, require_sound
from tests.fuzz.forms import as_json, as_lines_of, as_toml
from tests.fuzz.recording import READING, recording
from tests.fuzz.samples import documents
from tests.fuzz.target import Decoder, written
from tests.fuzz.targets import stations, visits
from tests.support import REPOSITORY
from tests.support.federation import NOON, Bench

WORDS = (
    *("status", "reading", "recommend", "claim", "health", "clear_audit", "audit_log", "visit"),
    *("battery_sample", "station-2", "station-3", "fuel", "e10", "ccs2", "type2", "point", "bank"),
    *("vehicle", "station", "cloudlet", "mqtt://", "wss://", "https://", "[::1]", "localhost"),
    *("extends", "plain", "afdc", "forecourts", "osm", "strict", "Europe/London", "*", "["),
)
BATTERY = Battery(rated_ah=60, cells_in_series=96)
_HERE = {"latitude": READING.latitude, "longitude": READING.longitude}
_TIMES = {"started_at": NOON - 3000, "ended_at": NOON - 1200, "amount": 12.5}
_VISIT = {"type": "visit", **_HERE, **_TIMES, "kind": "charger", "arrived_at": NOON - 3100}
_READING = {"type": "reading", **_HERE, "charge_level": 0.2, "fuel_level": 0.3, "speed_kmh": 30}
_SAMPLES = {
    "type": "battery",
    "time_s": [NOON - 900 + 8 * at for at in range(60)],
    "current_a": [40] * 60,
    "voltage_v": [350 + at // 3 for at in range(60)],
    "charge_level": [at / 70 for at in range(60)],
}
FOR_A_CAR = [
    [_READING | {"battery_health": 0.9, "temperature_c": 5}, {"type": "recommend"}],
    [_VISIT | {"peak_kw": 6}, _READING, {"type": "claim", "station": "station-1"}],
    [{"type": "import_car_visits", "visits": [_VISIT | {"connector_kw": 50, "inlet_kw": 50}]}],
]
FOR_A_BATTERY = [[_SAMPLES, _READING | {"battery_health": 0.9}, {"type": "health"}]]
FOR_A_STATION = [
    [
        {"type": "visit_started", "visit": "a", "at": NOON - 900, "bank": 0},
        {"type": "visit_ended", "visit": "a", "at": NOON - 60, "amount": 5.5},
        {"type": "visit_started", "visit": "b", "at": NOON - 30},
    ],
    [
        {
            "type": "import_site_visits",
            "source": "log",
            "visits": [{"point": "a", "bank": 0, **_TIMES}],
        }
    ],
]
_OCPP = {
    "listen": "127.0.0.1:9000",
    "back_office": "wss://localhost",
    "connectors": [{"charger": "a"}],
}
_OCPI = {"versions_url": "https://localhost/versions", "token_file": "token", "location_id": "a"}


def check_requests(make_bench, content, _):
    bench = make_bench()
    try:
        for line in content.splitlines():
            msgspec.json.encode(bench.handle(decode_request(line, bench.core.REQUESTS)))
    finally:
        require_sound(bench)


def check_config(content, folder):
    path = written(folder, "config.toml", content)
    config = load_config(path, VehicleConfig | StationConfig | CloudletConfig)
    if isinstance(config, StationConfig):
        member = next(
            name for name, site in founding().sites.items() if site.kind == config.site.kind
        )
        require_sound(Bench(founding(), member, demands=config.privacy, site=config.site))


def check_profile(content, folder):
    load_config(written(folder, "profile.toml", content), Profile)


def check_layout(kind, read, sample, content, folder):
    (folder / kind).mkdir(exist_ok=True)
    written(folder / kind, "own.toml", content)
    with patch.dict(os.environ, CLOUDLETCHAIN_LAYOUTS=str(folder)):
        read(written(folder, "sample.csv", sample))


def _requests(make_bench, seeds):
    lines = [b"\n".join(documents(*each)) for each in seeds]
    return Decoder(partial(check_requests, make_bench), as_lines_of(as_json), lines)


def _configs():
    for path in sorted((REPOSITORY / "deploy").glob("*.example.toml")):
        yield path.read_bytes()
    station = msgspec.toml.decode((REPOSITORY / "deploy" / "station.example.toml").read_bytes())
    station["site"]["banks"][0]["products"] = [{"name": "ccs2", "price": 0.5, "power_kw": 50}]
    yield tomli_w.dumps(station | {"ocpp": _OCPP, "inputs": {"ocpi": _OCPI}}).encode()


def _layout(kind, name, read, sample):
    seed = (LAYOUTS / kind / f"{name}.toml").read_bytes()
    return Decoder(partial(check_layout, kind, read, sample), as_toml, [seed])


DECODERS = [
    _requests(recording().car_with_a_list.bench, FOR_A_CAR),
    _requests(partial(Bench, founding(), "vehicle-1", battery=BATTERY), FOR_A_BATTERY),
    _requests(partial(Bench, founding(), "station-1"), FOR_A_STATION),
    Decoder(check_config, as_toml, list(_configs())),
    Decoder(check_profile, as_toml, [(PROFILES / "simulated.toml").read_bytes()]),
    _layout("stations", "afdc", lambda path: read_stations([path]), stations.TABLES[1]),
    _layout("stations", "uk_fuel_finder", lambda path: read_stations([path]), stations.TABLES[5]),
    _layout("visits", "dundee-2017", read_visits, visits.TABLES[3]),
]
