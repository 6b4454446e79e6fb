"""`demo`. The default run, as a user gets it, is in test_built_package.py."""

import csv
import json
import signal
import socket
from pathlib import Path

import pytest

from common.version import VERSION
from tests.support import readme
from tests.support.browser import ODD_NAME, PHONE, chromium, visiting
from tests.support.demo import check_result, fetch, serving
from tests.support.processes import COMMAND, cli_json, eventually, refusal
from tests.support.same_process import refusal_here

STATIONS = (
    ("id", "site", "latitude", "longitude", "power_kw"),
    ("A", ODD_NAME, 56.46, -2.97, 50),
    ("B", "Quay", 56.47, -2.99, 7),
    ("C", "Mill Yard", 56.48, -2.96, 50),
)
FORECOURT = {
    "type": "Feature",
    "id": "node/1",
    "properties": {"amenity": "fuel", "name": "Pumps"},
    "geometry": {"type": "Point", "coordinates": [-2.95, 56.47]},
}


@pytest.fixture(scope="module")
def stations(tmp_path_factory):
    with (path := tmp_path_factory.mktemp("demo") / "stations.csv").open("w") as file:
        csv.writer(file).writerows(STATIONS)
    return path


@pytest.fixture(scope="module")
def small_town(stations):
    """Six cars and ten cloudlets, being served."""
    visits = (
        f"{'AC'[user % 2]},{user},{day} {9 + user}:00,{day} {9 + user}:{30 + user},{12 + user}"
        for day in (f"2024-03-{each}" for each in range(14, 20))
        for user in range(6)
    )
    log = stations.with_name("log.csv")
    log.write_text("\n".join(("point,user,start,end,energy_kwh", *visits)))
    fuel = stations.with_name("fuel.geojson")
    fuel.write_text(json.dumps({"type": "FeatureCollection", "features": [FORECOURT]}))
    files = ("--visits", log, "--stations", stations, "--stations", fuel, "--out", log.parent)
    options = ("--timezone", "Asia/Tokyo", "--cloudlets", 10, "--key-bits", 2048, "--json")
    with serving((*COMMAND, "demo", *files, *options, "--serve"), "\n}\n") as demo:
        yield demo, json.loads(demo.output)


def test_ten_cloudlets_end_with_the_same_head(small_town):
    check_result(small_town[1], rounds=1, cohort=6, cloudlets=10)


def test_the_report_needs_no_other_file_and_its_names_stay_text(small_town):
    result = small_town[1]
    with chromium() as browser, visiting(browser, Path(result["report"]).as_uri(), PHONE) as page:
        for title in ("After learning", "Before learning"):
            cells = page.locator(f"table:has(caption:has-text('{title}')) td:nth-child(2)")
            names = [text.split("\n")[0] for text in cells.all_inner_texts()]
            ranked = result["ranked" if title == "After learning" else "ranked_before"]
            assert names == [entry["station"] for entry in ranked]
            assert ODD_NAME in names
        drawn = (
            "images => images.map(each => each.src.startsWith('data:') && each.naturalWidth > 0)"
        )
        assert page.locator("img").evaluate_all(drawn) == [True] * 3
        assert page.locator("script, link, a").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        text = page.inner_text("body")
    assert result["head"][:12] in text
    assert f"{result['batteries'][5]['true_soh']:.1%}" in text
    assert "Real: the times" in text
    # The round opens 70 % through a log that starts at 09:00 in Tokyo, which is midnight in UTC.
    assert "17 Mar 15:30" in text


def test_both_pages_answer_a_claim_goes_out_and_sigterm_ends_it_cleanly(small_town):
    demo, result = small_town
    driver, operator = result["pages"]["driver"], result["pages"]["operator"]
    assert fetch(driver) != fetch(operator)
    devices = json.loads(fetch(f"{operator}api/devices"))["rows"]
    assert [each["version"] for each in devices] == [VERSION] * (6 + 4)

    def car():
        return json.loads(fetch(f"{driver}api/car"))

    before, station = car(), result["ranked"][0]["station_id"]
    assert before["claim"] is None
    fetch(f"{driver}api/claim", {"station": station})
    eventually(lambda: car()["claim"]["is_sent"] and car()["reading"] != before["reading"])
    assert car()["claim"]["station_id"] == station
    assert car()["now"] > before["now"]
    assert demo.stop(signal.SIGTERM) == 0


def test_a_port_that_is_taken_is_refused_before_any_work():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on 127.0.0.1:{port}" in refusal("demo", "--serve", "--port", port)
        assert "goes with --serve" in refusal_here("demo", "--port", port)


@pytest.mark.parametrize(
    ("visit", "cause"),
    [
        (
            "B,2024-03-14 10:00,2024-03-14 10:40,4",
            "no public rapid charge is left to replay (1 under 43 kW)",
        ),
        ("A,2024-03-14 10:00,2024-03-14 10:40,4", "too little time"),
        ("A,1970-01-14 10:00,1970-01-14 10:40,4", "impossible date: 1"),
        ("A,1999-01-14 10:00,1999-01-14 10:40,4", "1 dated before 2000"),
        ("A,01/02/2024 10:00,01/02/2024 10:40,4", "--date-order"),
    ],
)
def test_a_log_that_cannot_be_replayed_gets_one_clear_message(write, stations, visit, cause):
    log = write("point,start,end,energy_kwh", visit, name="log.csv")
    assert cause in refusal_here("demo", "--visits", log, "--stations", stations)
    assert "go together" in refusal_here("demo", "--visits", log)


def test_the_demo_learns_from_the_dundee_log(tmp_path):
    result = cli_json(*readme.arguments("demo --visits"), "--out", tmp_path, "--key-bits", 2048)
    check_result(result, rounds=2, cohort=50)
    error = result["charging_time_error_min"]
    assert error["private"] < 0.7 * error["nameplate"]
    assert error["private_without_habit"] < 0.9 * error["nameplate"]
    assert sum(each["visits_matched"] for each in result["round_summaries"]) > 1000
