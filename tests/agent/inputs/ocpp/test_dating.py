"""Wrong clocks and backlogs."""

import pytest

from agent.inputs.ocpp import dating
from tests.agent.inputs.ocpp.site_bench import event, meter, start, status, stop
from tests.support.federation import NOON

IN_1970 = 3600 - NOON
ERRORS = [IN_1970, -3600, -90, 90, 3600, 4e9]


def charge(error_s=0):
    return (
        start(0, error_s=error_s),
        *(meter(at, 1000 + at * 500, error_s=error_s) for at in range(1, 40)),
        stop(40, 21_000, error_s=error_s),
    )


@pytest.mark.parametrize("error_s", ERRORS)
@pytest.mark.parametrize("connected_at", [-60, 0])
def test_a_wrong_clock_is_corrected(site, error_s, connected_at):
    site.connect(connected_at)
    site.live(*charge(error_s)[:2])
    assert site.running == 1
    site.live(*charge(error_s)[2:])
    assert site.visits == [(0, 40, 20)]


@pytest.mark.parametrize("error_s", ERRORS)
def test_a_clock_that_is_set_during_a_charge_changes_nothing(site, error_s):
    site.connect(-60)
    site.live(*charge(error_s)[:20], *charge()[20:])
    assert site.visits == [(0, 40, 20)]


def test_a_clock_that_goes_wrong_just_after_connecting_is_not_taken_for_a_backlog(site):
    site.live(status(0), *charge(-3600))
    assert site.visits == [(0, 40, 20)]


@pytest.mark.parametrize("error_s", [0, -1200, 6000, IN_1970])
@pytest.mark.parametrize("sent_live", [0, 10])
def test_a_backlog_keeps_its_times_if_the_clock_has_kept_its_lag(site, error_s, sent_live):
    site.live(*(status(at, error_s=error_s) for at in (-20, -10)), *charge(error_s)[:sent_live])
    site.late(120, *charge(error_s)[sent_live:])
    assert (site.visits, site.status["held"]) == ([], 41 - sent_live)
    site.restart()
    site.live(status(121, error_s=error_s))
    assert (site.visits, site.status["held"]) == ([(0, 40, 20)], 0)


def test_a_backlog_from_before_the_first_connection_is_kept_if_the_clock_is_right(site):
    site.late(120, *charge(), status(120))
    assert site.visits == [(0, 40, 20)]


def test_a_backlog_may_come_after_the_status_that_ends_it(site):
    site.live(*charge()[:10])
    site.late(120, status(120), *charge()[10:])
    assert site.running == 0
    site.live(status(150, "Preparing"))
    assert site.visits == [(0, 40, 20)]


def test_a_status_on_reconnecting_is_not_taken_for_the_start(site):
    site.live(start(0), status(0, "SuspendedEVSE"))
    site.late(30, status(30, "Charging"), *charge()[1:30])
    site.live(*charge()[31:])
    assert site.visits == [(0, 40, 20)]


def test_a_backlog_that_says_so_is_never_taken_as_live(site):
    site.connect(-60)
    site.hear(100, *event(0, "Started", 0, "Charging", 0, offline=True)[1:])
    site.hear(101, *event(40, "Ended", 1, "Idle", 20_000, offline=True)[1:])
    site.live(status(102))
    assert site.visits == [(0, 40, 20)]


@pytest.mark.parametrize(
    ("before_s", "during_s", "after_s"),
    [
        (None, IN_1970, 0),
        (None, IN_1970, IN_1970),
        (None, -3600, -3600),
        (None, 6000, 6000),
        (0, IN_1970, 0),
        (0, -600, -600),
        (0, 6000, 6000),
        (-600, -600, 0),
        (IN_1970, IN_1970 - 600, IN_1970 - 600),
    ],
)
def test_a_backlog_whose_time_cannot_be_known_makes_no_visit(site, before_s, during_s, after_s):
    if before_s is not None:
        site.live(*(status(at, error_s=before_s) for at in (-200, -190)))
    site.late(120, *charge(during_s))
    site.live(*(status(at, error_s=after_s) for at in (121, 125)))
    assert (site.visits, site.running, site.status["held"]) == ([], 0, 0)
    assert site.status["ignored"] == {"unknown_time": 1}


def test_a_start_with_no_readable_time_counts_only_on_a_settled_connection(site):
    for charger, connected_at in (("settled", -60), ("fresh", 0)):
        site.connect(connected_at, charger)
        _, action, call, answer = start(0)
        site.hear(0, action, call | {"timestamp": "0000-00-00"}, answer, charger)
    for charger in ("settled", "fresh"):
        site.live(stop(40, 21_000), charger=charger)
    assert (site.visits, site.status["ignored"]) == ([(0, 40, 20)], {"unknown_time": 1})


def test_setting_the_agents_own_clock_spoils_only_the_visits_under_way(site):
    site.live(start(0))
    site.own_error_s = 3600
    site.live(stop(30, 21_000), start(40, number=8), stop(70, 6000, number=8))
    assert (site.visits, site.status["ignored"]) == ([(100, 130, 5)], {"unknown_time": 1})


def test_no_more_is_held_than_the_limit(site, monkeypatch):
    monkeypatch.setattr(dating, "MAX_HELD", 30)
    site.late(120, *charge())
    assert site.status["held"] == 10
    site.live(status(121))
    assert (site.visits, site.status["ignored"]) == ([], {"unknown_time": 1})
