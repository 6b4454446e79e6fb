import pytest

from tests.support.demo import check_result
from tests.support.processes import cli, cli_json, refusal

STATIONS = (
    "id,site,latitude,longitude,power_kw",
    "A,<b>Mill</b> [red]Yard,56.46,-2.97,50",
    "B,Quay,56.47,-2.99,7",
)


def test_the_demo_learns_from_the_dundee_log(published, tmp_path):
    result = cli_json(
        *("demo", "--out", tmp_path, "--key-bits", 2048),
        *("--visits", published("visits/dundee_sessions/sessions_2018-06_2018-09.csv")),
        *("--stations", published("visits/dundee_sessions/charge_points.csv")),
        *("--stations", published("stations/uk_fuel_finder/dundee_25km.csv")),
    )
    check_result(result, rounds=2, cohort=50)
    error = result["charging_time_error_min"]
    assert error["private"] < 0.7 * error["nameplate"]
    assert error["private_without_habit"] < 0.9 * error["nameplate"]
    assert sum(each["visits_matched"] for each in result["round_summaries"]) > 1000


def test_ten_cloudlets_end_with_the_same_head(tmp_path):
    options = ("--cloudlets", 10, "--days", 7, "--key-bits", 2048, "--out", tmp_path)
    check_result(cli_json("demo", *options), rounds=1, cohort=50, cloudlets=10)


def test_a_short_log_with_no_users_replays_and_its_names_stay_text(write, tmp_path):
    visits = [
        f"{point},2024-03-14 {hour}:00,2024-03-14 {hour}:40,12"
        for hour in range(10, 22)
        for point in "ABC"
    ]
    log = write("point,start,end,energy_kwh", *visits, name="log.csv")
    result = cli(
        "demo",
        "--visits",
        log,
        "--stations",
        write(*STATIONS),
        "--key-bits",
        2048,
        "--out",
        tmp_path,
    )
    assert result.returncode == 0, result.stderr
    assert "12 under 43 kW, 12 unknown point" in result.stdout
    (report,) = tmp_path.glob("*/report.html")
    assert "&lt;b&gt;Mill&lt;/b&gt; [red]Yard" in report.read_text()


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
def test_a_log_that_cannot_be_replayed_gets_one_clear_message(write, visit, cause):
    log = write("point,start,end,energy_kwh", visit, name="log.csv")
    assert cause in refusal("demo", "--visits", log, "--stations", write(*STATIONS))
    assert "go together" in refusal("demo", "--visits", log)
