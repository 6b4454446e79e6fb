"""However and however often a visit is reported, it counts once, and the newest are kept."""

from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from agent.inputs.events import ImportSiteVisits, SiteVisit, VisitEnded, VisitMade, VisitStarted
from agent.station import ended
from agent.station.ended import Ended
from agent.station.history import RECENT_VISITS, SiteHistory
from agent.vehicle import history as car_history
from agent.vehicle.history import CarHistory
from common.errors import InputError
from common.schedule import WEEK_S
from common.site import Bank, Product, Site
from common.state import State
from tests.support.federation import NOON, TOWN, Bench

SITE = Site("Yard", 56.46, -2.97, (Bank(2, (Product("ccs2", 0.3, 50.0),)),))


def imported(station, *visits, source="log"):
    rows = tuple(SiteVisit("A1", at, at + minutes * 60, kwh, 0) for at, minutes, kwh in visits)
    return station.handle(ImportSiteVisits(source=source, visits=rows))


@pytest.fixture
def station(founding):
    return Bench(founding, "station-1", site=SITE)


@given(
    st.lists(st.tuples(st.integers(0, 7), st.sampled_from(["live", "a", "b", "restart"]))),
    st.sampled_from([3, 100]),
)
def test_a_site_counts_each_visit_once_and_all_of_them_while_it_has_room(reports, room):
    stored, counted = [], []
    history = SiteHistory(SITE, state := State())
    with patch.object(ended, "REMEMBERED_VISITS", room):
        for number, source in reports:
            at, name, visit = NOON + 4000 * number, f"pump {number % 2}", None
            if source == "restart":
                stored += state.take_writes()
                history = SiteHistory(SITE, state := State(stored))
            elif source != "live":
                # As a log has it: to the minute, and until the car left.
                visit = history.add_past(0, Ended(at, at + 3000, 20.0, str(number), source))
            elif history.start(VisitStarted(visit=name, at=at + 41)) is not None:
                visit = history.end(VisitEnded(visit=name, at=at + 1800, amount=20.04))
            counted += [] if visit is None or isinstance(visit, str) else [number]
    assert len(counted) == len(set(counted))
    assert history.running_since(0, NOON) == []
    if room == 100:
        assert set(counted) == {number for number, source in reports if source != "restart"}


@given(st.lists(st.integers(0, 9), max_size=30))
def test_a_car_counts_each_visit_once_and_keeps_the_newest(founding, numbers):
    def visit(number):
        times = {"arrived_at": 1e3 * number, "started_at": 1e3 * number}
        place = {"kind": "charger", "latitude": 0, "longitude": 0}
        return VisitMade(**place, **times, ended_at=1e3 * number + 600, amount=5)

    history = CarHistory(TOWN.cars[0], founding.federation.schema, State())
    with patch.object(car_history, "REMEMBERED_VISITS", 4):
        counted = [number for number in numbers if history.add(visit(number), None)]
    known = [n for n in range(10) if history.refusal(visit(n)) == "already known"]
    assert (len(counted), known) == (len(set(counted)), sorted(set(numbers))[-4:])


def test_old_visits_teach_an_empty_history_and_never_displace_newer_ones():
    history = SiteHistory(SITE, State())

    def usual_after(first_at, minutes):
        for at in range(int(first_at), int(first_at) + RECENT_VISITS * 1000, 1000):
            history.add_past(0, Ended(at, at + minutes * 60, 20.0, str(at), "log"))
        return history.values(0, SITE.banks[0].products[0], NOON, NOON)["usual_service_min"]

    assert usual_after(NOON - 9 * WEEK_S, 60) == 60
    assert usual_after(NOON - WEEK_S, 30) == 30
    assert usual_after(NOON - 5 * WEEK_S, 45) == 30


def test_an_import_keeps_for_receipts_only_what_a_round_will_still_take(ledger, station):
    assert imported(station, (NOON - WEEK_S, 30, 20), (NOON - 4000, 30, 20), (NOON, 30, 20)) == {
        "history only": 1,
        "kept for learning": 1,
        "in the future": 1,
    }
    ledger.open_round(0)
    station.now = ledger.now
    ledger.feed(station)
    station.tick(2)
    assert imported(station, (NOON, 30, 20)) == {"history only": 1}
    assert [write.table for write in station.stored].count("visits") == 1
    assert station.core.status()["running_visits"] == 0


def test_twins_in_one_log_both_count_and_a_bad_bank_changes_nothing(station):
    twins = tuple(SiteVisit(point, NOON - 4000, NOON - 2000, 20.0, 0) for point in "AB")
    with pytest.raises(InputError, match="no bank 1"):
        station.handle(ImportSiteVisits(source="a", visits=(twins[0], replace(twins[1], bank=1))))
    assert station.handle(ImportSiteVisits(source="a", visits=twins)) == {"kept for learning": 2}
    assert station.handle(ImportSiteVisits(source="b", visits=twins)) == {"already known": 2}


def test_a_log_in_local_time_does_not_repeat_a_live_visit(founding):
    station = Bench(founding, "station-1", site=replace(SITE, timezone="Europe/Berlin"))
    station.handle(VisitStarted(visit="live", at=NOON - 9000))
    station.handle(VisitEnded(visit="live", at=NOON - 7200, amount=20))
    assert imported(station, (NOON - 9000 + 3600, 30, 20)) == {"already known": 1}


@pytest.mark.parametrize("is_live_first", [True, False])
def test_a_logged_stay_does_not_repeat_the_live_charge_within_it(station, is_live_first):
    stay = (NOON - 20_000, 300, 20)
    if not is_live_first:
        imported(station, stay)
    station.handle(VisitStarted(visit="live", at=NOON - 9000))
    station.handle(VisitEnded(visit="live", at=NOON - 7200, amount=20))
    assert imported(station, stay, source="again") == {"already known": 1}
    assert [write.table for write in station.stored].count("visits") == 1
    assert imported(station, (NOON - 21_000, 300, 25)) == {"kept for learning": 1}


def test_a_night_on_which_the_clocks_change_is_the_same_in_either_zone(station):
    assert imported(station, (NOON - WEEK_S, 600, 20), source="utc") == {"history only": 1}
    assert imported(station, (NOON - WEEK_S - 3600, 540, 20)) == {"already known": 1}
