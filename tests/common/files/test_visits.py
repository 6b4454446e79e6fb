from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import InputError
from common.files.visits import LoggedVisit, read_visits

PLAIN = "point,user,start,end,energy_kwh"
DUNDEE = "Charging event,User ID,CP ID,Start Date,Start Time,End Date,End Time,Total kWh,,"
DUNDEE_2017 = "_id,Charging event,CP ID,Start Date,Start Time,End Date,End Time,Total kWh"


def at(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


def one_visit(write, moment, order=None):
    return read_visits(write(PLAIN, f'p,,"{moment}",2030-01-01 00:00,5'), order).visits[0]


def test_both_layouts_give_the_same_visit(write):
    visit = LoggedVisit("p1", "ann", at(2024, 3, 14, 23, 30), at(2024, 3, 15, 0, 10), 7.5)
    plain = write(PLAIN, "p1,ann,2024-03-14 23:30,2024-03-15 00:10,7.5")
    assert read_visits(plain).visits == (visit,)
    dundee = write(DUNDEE, "1,ann,p1,14/03/2024,23:30,15/03/2024,00:10,7.5,,Some car")
    assert read_visits(dundee).visits == (visit,)


@pytest.mark.parametrize(
    "moment",
    [
        "2024-03-14T17:00:00.000Z",
        "2024-03-14 18:00+01:00",
        "2024/3/14 11:30 -0530",
        "20240314T170000Z",
        "14.03.2024 17.00",
        "14-03-24, 17:00:00 UTC",
        "3/14/2024 5:00\u202fPM",
        "14-Mar-24 5 p.m.",
        "Thursday, March 14th, 2024 at 5:00 pm",
        "1710435600",
        "1710435600000",
    ],
)
def test_spellings_of_one_moment(write, moment):
    assert one_visit(write, moment).started_at == at(2024, 3, 14, 17)


@pytest.mark.parametrize("moment", ["2024-03-14 12:00 AM", "2024-03-13 24:00"])
def test_spellings_of_midnight(write, moment):
    assert one_visit(write, moment).started_at == at(2024, 3, 14)


@pytest.mark.parametrize(
    "moment",
    [
        "2024-03-14",
        "2024-02-30 10:00",
        "2024-03-14 25:00",
        "2024-03-14 17:00 CST",
        "14 March 2024 17:00 CST",
        "14 March 17:00",
        "45365.7",
        "9999-12-31 24:00",
    ],
)
def test_an_incomplete_or_impossible_moment_is_refused(write, moment):
    with pytest.raises(InputError, match=f"line 2, column 'start': '{moment}'"):
        one_visit(write, moment)


def test_an_unsettled_date_order_needs_the_option(write):
    with pytest.raises(InputError, match=r"line 2.*01/02/2024.*--date-order dmy\|mdy"):
        one_visit(write, "01/02/2024 10:00")
    assert one_visit(write, "01/02/2024 10:00", "dmy").started_at == at(2024, 2, 1, 10)
    assert one_visit(write, "01/02/2024 10:00", "mdy").started_at == at(2024, 1, 2, 10)


@pytest.mark.parametrize("spelling", ["0{}/09/2018", "09/0{}/2018"])
def test_three_stays_over_midnight_settle_the_date_order(write, spelling):
    rows = [
        f"p,,{spelling.format(day)} 23:00,{spelling.format(day + 1)} 06:00,5" for day in (1, 2, 3)
    ]
    assert read_visits(write(PLAIN, *rows)).visits[0].started_at == at(2018, 9, 1, 23)
    with pytest.raises(InputError, match="--date-order"):
        read_visits(write(PLAIN, *rows[:2]))


def test_any_row_settles_the_date_order_and_none_may_contradict_it(write):
    rows = [f"p,,{day} 10:00,{day} 11:00,5" for day in ("01/02/24", "01/13/24", "13/01/24")]
    assert read_visits(write(PLAIN, *rows[:2])).visits[0].started_at == at(2024, 1, 2, 10)
    with pytest.raises(InputError, match=r"line 4.*can only be dmy, but '01/13/24 10:00' above"):
        read_visits(write(PLAIN, *rows))
    with pytest.raises(InputError, match="can only be mdy, but --date-order is dmy"):
        read_visits(write(PLAIN, *rows[:2]), "dmy")


def test_the_swap_in_dundees_2017_export_is_undone(write):
    row = "1,9,p,2017-12-10T00:00:00,22:00,2017-10-13T00:00:00,06:00,5"
    (visit,) = read_visits(write(DUNDEE_2017, row)).visits
    assert (visit.started_at, visit.ended_at) == (at(2017, 10, 12, 22), at(2017, 10, 13, 6))


def test_a_corrected_2017_export_is_not_swapped_again(write):
    row = "1,9,p,2017-10-03T00:00:00,22:00,2017-10-04T00:00:00,06:00,5"
    assert read_visits(write(DUNDEE_2017, row)).visits[0].started_at == at(2017, 10, 3, 22)


def test_a_swap_in_another_log_is_undone_only_when_asked(write):
    rows = [f"p,,2024-0{day}-10 22:00,2024-0{day + 1}-10 06:00,5" for day in (1, 2, 3)]
    with pytest.raises(InputError, match=r"line 2.*look swapped.*--date-order dmy"):
        read_visits(write(PLAIN, *rows))
    visits = read_visits(write(PLAIN, *rows), "dmy").visits
    assert [visit.started_at for visit in visits] == [at(2024, 10, day, 22) for day in (1, 2, 3)]


def test_unusable_rows_are_counted_and_odd_ones_kept(write):
    early, late = "2024-03-14 10:00", "2024-03-14 11:00"
    log = read_visits(
        write(
            PLAIN,
            f"p,,{early},{late},900",
            f"p,,{early},{late},900",
            f"p,,{early},{early},0",
            f",,{early},{late},5",
            f"p,,,{late},5",
            f"p,,{early},,5",
            f"p,,{early},{late},",
            f"p,,{early},{late},-1",
            f"p,,{late},{early},5",
        )
    )
    assert [(visit.user, visit.energy_kwh) for visit in log.visits] == [(None, 0), (None, 900)]
    reasons = "duplicate,no point,no start,no end,no energy,negative energy,end before start"
    assert log.skipped == dict.fromkeys(reasons.split(","), 1)
    assert log.rows == 9


def test_a_log_with_nothing_usable_says_why(write):
    with pytest.raises(InputError, match=r"no row is a usable visit \(no end: 1\)"):
        read_visits(write(PLAIN, "p,,2024-03-14 10:00,,5"))


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    minutes=st.lists(st.integers(0, 10**6), min_size=1, max_size=6, unique=True),
    spelling=st.sampled_from(["%Y-%m-%dT%H:%M:%S", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M"]),
)
def test_spelling_and_row_order_change_nothing(tmp_path_factory, minutes, spelling):
    starts = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=minute) for minute in minutes]
    rows = [f"p,,{start:{spelling}},{start + timedelta(hours=9):{spelling}},5" for start in starts]
    path = tmp_path_factory.getbasetemp() / "visits.csv"
    path.write_text("\n".join([PLAIN, *rows]))
    visits = read_visits(path, "mdy").visits
    assert [visit.started_at for visit in visits] == sorted(start.timestamp() for start in starts)


@pytest.mark.parametrize(
    ("name", "rows", "first_day", "last_day", "backwards"),
    [
        ("sessions_2018-06_2018-09.csv", 19_227, (2018, 6, 6), (2018, 9, 6), 0),
        ("sessions_2017-09_2017-11.csv.xz", 15_502, (2017, 9, 1), (2017, 12, 1), 4),
    ],
)
def test_dundees_published_logs(published, name, rows, first_day, last_day, backwards):
    log = read_visits(published(f"visits/dundee_sessions/{name}"))
    assert log.rows == rows == len(log.visits) + log.skipped.total()
    assert 0 <= log.visits[0].started_at - at(*first_day) < 86_400
    assert 0 <= log.visits[-1].started_at - at(*last_day) < 86_400
    assert log.skipped["end before start"] == backwards


def test_a_row_of_units_at_the_very_end_is_not_a_visit(tmp_path):
    (path := tmp_path / "log.csv").write_text("point;start;duration;energy_wh\n;2024-01-14;;Wh")
    with pytest.raises(InputError, match="no rows below the header"):
        read_visits(path)


def test_a_duration_that_would_overflow_is_refused(write):
    with pytest.raises(InputError, match="line 2, column 'duration_h': '1e308' is not a number"):
        read_visits(write("point,start,duration_h,kwh", "a,2024-01-14 08:00,1e308,5"))
