"""Units, zones and layouts of visit logs, and the published logs against a plain reading."""

import csv
import lzma
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import InputError
from common.files.table import UnknownLayoutError
from common.files.visit_logs import tables
from common.files.visits import LoggedVisit, read_visits
from tests.support import REPOSITORY

PLAIN = "point,start,end,energy_kwh"
STAY = "2024-07-01 10:00,2024-07-01 11:00"
TEN = datetime(2024, 7, 1, 10, tzinfo=UTC).timestamp()


@pytest.fixture
def own_layout(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOUDLETCHAIN_LAYOUTS", str(tmp_path))
    (tmp_path / "visits").mkdir()
    return tmp_path / "visits" / "depot.toml"


@pytest.mark.parametrize(
    ("headings", "cells", "minutes", "energy_kwh"),
    [
        ("Duration (min);kWh", "2,418;7.5", 2418, 7.5),
        ("Duration (min);kWh", "2.418;7,5", 2418, 7.5),
        ("Duration (min);kWh", "2,418;7,5", 2.418, 7.5),
        ("Duration (h);Energy (Wh)", "2;9,632", 120, 9.632),
        ("Duration (s);Energy (Wh)", "90;9.632", 1.5, 9.632),
        ("Duration;Energy", "26:30:30;7", 1590.5, 7),
        ("Duration;Energy", "1:30;7", 90, 7),
    ],
)
def test_durations_and_units(write, headings, cells, minutes, energy_kwh):
    (visit,) = read_visits(write(f"point;start;{headings}", f"p;2024-07-01 10:00;{cells}")).visits
    assert visit.ended_at - TEN == pytest.approx(60 * minutes, abs=1e-3)
    assert visit.energy_kwh == energy_kwh


@pytest.mark.parametrize(
    ("headings", "cells", "cause"),
    [
        ("duration_min;kwh", "2,418;7", "line 2.*could be 2.418 or 2418"),
        ("duration;kwh", "90;7", "line 2.*'90' is not a duration"),
        ("duration_min;energy", "90;9632", "line 2.*head the column energy_wh"),
    ],
)
def test_a_doubtful_quantity_is_refused(write, headings, cells, cause):
    with pytest.raises(InputError, match=cause):
        read_visits(write(f"point;start;{headings}", f"p;2024-07-01 10:00;{cells}"))


def test_thousands_among_whole_minutes_beside_decimal_commas_and_a_row_of_units(write):
    rows = [f"p;2024-07-01 10:00;{minutes};7,5" for minutes in ("5", "90", "2,418")]
    log = read_visits(write("point;start;Duration (min);Energy (kWh)", ";;min;kWh", *rows))
    assert [(each.ended_at - TEN) / 60 for each in log.visits] == [5, 90, 2418]
    assert log.rows == 3


def test_a_zone_moves_only_the_times_that_have_no_offset(write):
    starts = ("2024-07-01 12:00", "2024-07-01 10:00Z", "2024-07-01 11:00+01:00", int(TEN))
    path = write(PLAIN, *(f"p,{start},2024-07-02 00:00,5" for start in starts))
    assert [each.started_at for each in read_visits(path, None, "Europe/Paris").visits] == [TEN] * 4


def test_a_stay_over_the_change_of_clocks(write):
    path = write(PLAIN, "p,2024-10-27 01:50,2024-10-27 01:10,5")
    (visit,) = read_visits(path, timezone="Europe/London").visits
    assert visit.ended_at - visit.started_at == 20 * 60


@settings(max_examples=25)
@given(
    minutes=st.lists(st.integers(0, 3 * 1440), min_size=1, max_size=20, unique=True),
    eve=st.sampled_from([(3, 9), (3, 30), (4, 6), (10, 26)]),
    zone=st.sampled_from(["America/Denver", "Europe/London", "Australia/Lord_Howe"]),
)
def test_local_times_agree_with_zoneinfo(tmp_path_factory, minutes, eve, zone):
    starts = [datetime(2024, *eve) + timedelta(minutes=minute) for minute in minutes]
    path = tmp_path_factory.getbasetemp() / "local.csv"
    path.write_text("\n".join(["point,start,duration_s,kwh", *(f"p,{at},60,5" for at in starts)]))
    expected = sorted(at.replace(tzinfo=ZoneInfo(zone)).timestamp() for at in starts)
    assert [each.started_at for each in read_visits(path, timezone=zone).visits] == expected


def test_a_swap_shows_in_a_log_with_no_stay_over_midnight(write):
    days = [f"2024-{day:02}-03" if day <= 12 else f"2024-03-{day}" for day in range(1, 29)]
    with pytest.raises(InputError, match="day and month look swapped"):
        read_visits(write(PLAIN, *(f"p,{day} 10:00,{day} 11:00,5" for day in days)))


def test_the_first_days_of_each_month_are_no_swap(write):
    days = [f"2024-{month:02}-0{day}" for month in range(1, 13) for day in (1, 2, 3)]
    visits = read_visits(write(PLAIN, *(f"p,{day} 10:00,{day} 11:00,5" for day in days))).visits
    assert visits[-1].started_at == datetime(2024, 12, 3, 10, tzinfo=UTC).timestamp()


def test_rows_that_differ_only_in_an_unread_column_are_both_kept(write):
    log = read_visits(write(f"{PLAIN},plug", *(f"p,{STAY},5,{plug}" for plug in (1, 2, 1))))
    assert (len(log.visits), log.skipped) == (2, {"duplicate": 1})


def test_a_clock_that_was_never_set_is_counted(write):
    log = read_visits(write(PLAIN, f"p,{STAY},5", "p,1970-01-01 00:05,1970-01-01 00:35,5"))
    assert log.skipped == {"impossible date": 1}


def test_an_unknown_layout_names_what_the_nearest_lacks(write):
    with pytest.raises(UnknownLayoutError, match=r"line 1: missing column energy_kwh$"):
        read_visits(write("point,start_time,end_time,juice", f"p,{STAY},5"))
    with pytest.raises(UnknownLayoutError, match="missing columns point, start, end, energy_kwh"):
        read_visits(write("a,b", "1,2"))


def test_the_manuals_layout_reads_a_log_that_no_shipped_one_does(write, own_layout):
    path = write("Kunde;Ladepunkt;Beginn;Dauer;Menge", "k;L1;01.07.2024 12:00;60;7.500")
    with pytest.raises(UnknownLayoutError):
        read_visits(path)
    manual = (REPOSITORY / "docs" / "files.md").read_text()
    own_layout.write_text(re.search(r"```toml\n(.*?)```", manual, re.S)[1])
    assert read_visits(path).visits == (LoggedVisit("L1", "k", TEN, TEN + 3600, 7.5),)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format = 1", "format = 2", "format"),
        ("format = 1", 'format = 1\ntimezone = "Mars"', "not a name such as"),
        ('end = ["c"]', "", "give start"),
        ("kWh", "MJ", "MJ"),
        ("point", "piont", "unknown field `piont`"),
    ],
)
def test_a_faulty_layout_is_named(write, own_layout, old, new, cause):
    text = 'format = 1\n[columns]\npoint = ["a"]\nstart = ["b"]\nend = ["c"]\nenergy.kWh = ["d"]'
    own_layout.write_text(text.replace(old, new))
    with pytest.raises(InputError, match=f"depot.toml.*{cause}"):
        read_visits(write(PLAIN, f"p,{STAY},5"))


@pytest.mark.parametrize(("limit", "cause"), [("MAX_ROWS", "2 rows"), ("MAX_BYTES", "MiB")])
def test_a_log_past_a_limit_is_refused(write, monkeypatch, limit, cause):
    monkeypatch.setattr(tables, limit, 2)
    with pytest.raises(InputError, match=f"more than the limit of .*{cause}"):
        read_visits(write(PLAIN, *(f"p,{STAY},{kwh}" for kwh in range(3))))


def test_boulders_two_exports_agree_where_they_overlap(published):
    local, utc = (
        read_visits(published(f"visits/boulder_sessions/export_{year}-03.csv.xz"))
        for year in (2020, 2021)
    )
    assert (local.rows, local.skipped) == (19_711, {"duplicate": 23, "no end": 1430})
    assert (utc.rows, utc.skipped) == (24_081, {"end before start": 1})
    assert sum(each.energy_kwh == 0 for each in utc.visits) == 2097 - 1
    assert max(each.ended_at - each.started_at for each in local.visits) == 2418 * 60
    charges = [
        {(each.point, each.started_at, each.energy_kwh) for each in log.visits}
        for log in (local, utc)
    ]
    assert len(charges[0] - charges[1]) <= 2


def test_epfls_workbook_is_its_csv_in_kwh(published):
    path = published("visits/epfl_fast_charging/session_data.csv")
    with path.open() as file:
        expected = sorted(
            (datetime.fromisoformat(row["Arrival"] + "Z").timestamp(), float(row["Energy (Wh)"]))
            for row in csv.DictReader(file)
        )
    assert len(expected) == 1878
    for each in (path, path.with_name("Session_data.xlsx")):
        found = sorted((visit.started_at, visit.energy_kwh) for visit in read_visits(each).visits)
        assert [at for at, _ in found] == [at for at, _ in expected]
        assert [1000 * kwh for _, kwh in found] == pytest.approx([wh for _, wh in expected])


def test_every_start_in_dundees_2017_export_is_swapped_back(published):
    path = published("visits/dundee_sessions/sessions_2017-09_2017-11.csv.xz")
    starts = set()
    with lzma.open(path, "rt") as file:
        for row in csv.DictReader(file):
            at = datetime.fromisoformat(f"{row['Start Date'][:10]} {row['Start Time']}Z")
            at = at.replace(month=at.day, day=at.month) if at.day <= 12 else at
            starts.add((row["CP ID"], at.timestamp()))
    assert {(each.point, each.started_at) for each in read_visits(path).visits} <= starts
