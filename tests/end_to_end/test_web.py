"""Real daemons' ports: health, metrics, the head unit's API, the guards, and the logs."""

import base64
import http.client
import json
import re
import socket
import ssl
import subprocess
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from common.web.serving import MAX_CONNECTIONS
from tests.support import REPOSITORY
from tests.support.osrm import Osrm
from tests.support.processes import cli_json, eventually, refusal
from tests.support.town import STATIONS, Town, free_brokers

HERE = {"latitude": 56.463217, "longitude": -2.971654, "charge_level": 0.3}
JSON = {"Content-Type": "application/json"}


def give_port(daemon, more=""):
    (daemon.port,) = free_brokers(1)
    text = re.sub(r"\[web]\nlisten = .*", f'[web]\nlisten = "{daemon.port}"{more}', read(daemon))
    daemon.config.write_text(text)
    return daemon


def read(daemon):
    return daemon.config.read_text()


def fetch(daemon, path, body=None, headers=None, tls=None):
    place = (daemon.port.host, daemon.port.port, *([] if tls else [60]))
    connection = (
        http.client.HTTPSConnection(*place, context=tls)
        if tls
        else http.client.HTTPConnection(*place)
    )
    sent = json.dumps(body) if isinstance(body, dict) else body
    connection.request("GET" if body is None else "POST", path, sent, JSON | (headers or {}))
    with connection.getresponse() as response:
        answer = response.status, response.read().decode()
    connection.close()
    return answer


def api(car, name, body=None):
    status, text = fetch(car, f"/api/{name}", body)
    assert status == 200, text
    return json.loads(text)


def scrape(daemon, **how):
    families = text_string_to_metric_families(fetch(daemon, "/metrics", **how)[1])
    return {
        " ".join([each.name.removeprefix("cloudletchain_"), *each.labels.values()]): each.value
        for family in families
        for each in family.samples
    }


def routed(car):
    result = api(car, "recommend", {"reading": HERE})
    return result["live"] and result["roads"] != "pending" and result["ranked"]


@pytest.fixture(scope="module")
def town():
    with Town("--tick-s", 0.5, cloudlets=1) as town, Osrm() as town.osrm:
        (cloudlet,) = town.start(give_port(town.cloudlets[0]))
        car, station, *_ = town.join("--vehicle", "van-1", "--stations", STATIONS)
        roads = f'[roads]\nosrm_url = "{town.osrm.url}"\ntimeout_s = 30\n'
        car.config.write_text(f"{read(car)}\n{roads}")
        town.car, town.station = town.start(give_port(car), give_port(station))
        town.cloudlet = cloudlet
        eventually(lambda: routed(car))
        yield town


def test_each_role_is_healthy_and_gives_its_metrics(town):
    for daemon in (town.car, town.station, town.cloudlet):
        assert fetch(daemon, "/healthz") == (200, '{"healthy":true,"problems":[]}')
        figures, status = scrape(daemon), daemon.status()
        assert figures["ledger_height"] == status["height"] > 0
        assert figures["certificate_days"] == pytest.approx(365, abs=0.1)
        assert figures[f"info {daemon.id} {status['version']}"] == figures["brokers_connected"] == 1
        assert figures["process_resident_memory_bytes"] > 1e7
        eventually(lambda each=daemon: scrape(each).get("latency_seconds_count tick_delay"))
        assert status["web"] == f"http://{daemon.port}/"
    eventually(lambda: api(town.cloudlet, "devices?state=heard")["total"] == 2)
    figures = scrape(town.car)
    assert figures["latency_seconds_bucket +Inf recommend"] > 0
    assert (figures["audit_blocked"], figures["visit_epsilon"]) == (0, pytest.approx(4, abs=0.01))
    assert [fetch(each, "/")[0] for each in (town.car, town.cloudlet, town.station)] == [
        200,
        200,
        404,
    ]


def test_a_head_unit_and_the_terminal_get_the_same_list_by_road(town):
    (entry,) = eventually(lambda: routed(town.car))
    assert town.osrm.origins[-1] == "-2.97165,56.46322"
    assert (entry["drive_min"], entry["distance_km"]) == (7, 4.2)
    ask = ("recommend", "--config", town.car.config, "--wait-s", 60)
    planned = cli_json(*ask, "--from", 56.5, -3.1, "--value-of-time", 60)
    assert (planned["roads"], planned["ranked"][0]["costs"]["driving"]) == ("routed", 7)
    assert town.osrm.origins[-1] == "-3.10000,56.50000"
    assert api(town.car, "car")["reading"].items() >= HERE.items()
    assert "--from only plans" in refusal(*ask, "--from", 56.5, -3.1, "--claim")
    api(town.car, "claim", {"station": entry["station_id"]})
    eventually(lambda: town.station.status()["claims"] == 1)


@pytest.mark.parametrize(
    ("path", "body", "headers", "status", "cause"),
    [
        ("/api/car", None, {"Host": "example.org"}, 421, "loopback name"),
        ("/api/car", None, {"Host": "127.0.0.1.example.org:80"}, 421, "loopback name"),
        ("/metrics", None, {"Host": "["}, 421, "loopback name"),
        ("/api/car", None, {"Origin": "http://127.0.0.1:1"}, 403, "other pages"),
        ("/api/claim", {}, {"Origin": "null"}, 403, "other pages"),
        ("/api/car", None, {"Sec-Fetch-Site": "same-site"}, 403, "other pages"),
        ("/api/claim", {}, {"Content-Type": "text/plain"}, 415, "application/json"),
        ("/api/claim", None, {}, 405, "Not Allowed"),
        ("/api/claim", {"station": "nowhere"}, {}, 422, "nowhere is not in"),
        ("/api/claim", {"type": "clear_audit"}, {}, 422, "bad request"),
        ("/api/recommend", {"plan": {"latitude": 91, "longitude": 0}}, {}, 422, "plan.latitude"),
        ("/api/recommend", {"wait_s": 61}, {}, 422, "wait_s"),
        ("/api/recommend", "[" * 4000, {}, 422, "bad request"),
        ("/api/recommend", " " * 5000, {}, 413, "4096"),
        ("/page/../api.py", None, {}, 404, "Not Found"),
    ],
)
def test_a_refusal_names_its_cause(town, path, body, headers, status, cause):
    answer = fetch(town.car, path, body, headers)
    assert answer[0] == status
    assert cause in json.loads(answer[1])["error"]


def test_connections_past_the_limit_are_closed(town):
    place = (town.station.port.host, town.station.port.port)
    assert fetch(town.station, "/healthz")[0] == 200
    with ExitStack() as held:
        for _ in range(MAX_CONNECTIONS):
            idle = held.enter_context(socket.create_connection(place, 60))
            idle.sendall(b"HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            idle.recv(1)
        assert held.enter_context(socket.create_connection(place, 20)).recv(1) == b""


def test_off_loopback_it_needs_a_token_and_tls(town, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(read(town.station).replace(str(town.station.port), "0.0.0.0:8820"))
    assert "needs `token_file` and `tls_file`" in refusal("agent", "run", "--config", config)


def test_a_taken_port_is_waited_for_and_a_token_is_asked_of_everyone(town):
    station = town.station
    station.stop()
    give_port(station, '\ntoken_file = "token"\ntls_file = "web.pem"')
    manual = (REPOSITORY / "docs/monitoring.md").read_text()
    recipe = re.search(r"```sh\n(.*?openssl.*?)```", manual, re.S)[1]
    subprocess.run(["sh", "-ec", recipe], cwd=station.folder, check=True, capture_output=True)
    with socket.create_server((station.port.host, station.port.port)):
        town.start(station)
        assert "already in use" in station.status()["web"]
    eventually(lambda: station.status()["web"] == f"https://{station.port}/")
    tls = ssl.create_default_context(cafile=station.folder / "web.crt")
    tls.check_hostname = False
    token = (station.folder / "token").read_text().strip()
    basic = base64.b64encode(f"anyone:{token}".encode()).decode()
    given = ("", "Bearer wrong", "Basic !", f"Bearer {token}", f"Basic {basic}")
    headers = ({"Authorization": each, "Host": "depot.example.org"} for each in given)
    statuses = [fetch(station, "/healthz", None, each, tls)[0] for each in headers]
    assert statuses == [401, 401, 401, 200, 200]


def test_preferences_outlast_a_restart_and_trouble_shows_with_no_position_in_the_log(town):
    car = town.car
    api(car, "preferences", {"value_of_time_per_hour": 40})
    api(car, "preferences", {"navigation": "waze"})
    car.stop()
    town.osrm.answer = lambda _: (500, b"")
    town.start(car)
    shown = api(car, "car")
    assert (shown["value_of_time_per_hour"], shown["navigation"]) == (40, "waze")
    (entry,) = eventually(lambda: routed(car))
    assert entry["drive_min"] < 7
    town.cloudlet.stop()
    eventually(lambda: "no broker" in fetch(car, "/healthz")[1])
    status, text = fetch(car, "/healthz")
    assert (status, "status 500, so drives are estimated" in text) == (503, True)
    assert car.logged("status 500") == 1
    logs = "".join(each.log.read_text() for each in (car, town.station, town.cloudlet))
    assert not re.search(r"56\.[45]|2\.97", logs)
