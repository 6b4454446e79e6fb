from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from operator import xor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.inputs.car.fixes import from_gpsd, from_nmea
from firmware_sim.hardware import gps
from firmware_sim.hardware.car import Point, SimulatedCar

FIELDS = ["GPRMC", "120000.00", "A", "5627.72", "N", "00258.20", "W", "10", "", "020127", "", ""]


def sentence(fields):
    body = ",".join(fields).encode()
    return b"$%s*%02X\r\n" % (body, reduce(xor, body))


def changed(at, to):
    return sentence([*FIELDS[:at], to, *FIELDS[at + 1 :]])


def fixes_in(path, read):
    return [*filter(None, map(read, path.read_bytes().splitlines(keepends=True)))]


@pytest.mark.parametrize(
    ("name", "place", "day"),
    [
        ("bt451", (55.780, 23.578), "2009-12-09"),
        ("bu353-glonass", (55.687, 37.621), "2014-05-26"),
        ("telit-he910", (50.840, 4.347), "2019-03-12"),
    ],
)
def test_real_receivers(published, name, place, day):
    fixes = fixes_in(published(f"vehicle/nmea/{name}.nmea"), from_nmea)
    assert (fixes[-1].latitude, fixes[-1].longitude) == pytest.approx(place, abs=0.001)
    assert datetime.fromtimestamp(fixes[-1].time, UTC).date().isoformat() == day
    assert all(fix.latitude == pytest.approx(place[0], abs=0.02) for fix in fixes)


def test_gpsd_and_nmea_agree_on_one_capture(published):
    nmea = fixes_in(published("vehicle/nmea/bt451.nmea"), from_nmea)
    gpsd = fixes_in(published("vehicle/nmea/bt451.gpsd.jsonl"), from_gpsd)
    ours, theirs = ((f.latitude, f.longitude, f.speed_kmh) for f in (nmea[-2], gpsd[-1]))
    assert ours == pytest.approx(theirs, rel=1e-4)
    assert max(fix.speed_kmh for fix in nmea) == pytest.approx(32.273 * 1.852)


def test_a_sentence_that_follows_binary_messages_is_read():
    assert from_nmea(b"\xb5b\x01\x07$\x00" + sentence(FIELDS)).latitude == pytest.approx(56.462)


@pytest.mark.parametrize("line", [changed(2, "V"), sentence([*FIELDS, "N"]), changed(0, "GPGGA")])
def test_what_is_no_fix(line):
    assert from_nmea(line) is None


@pytest.mark.parametrize(
    "line",
    [
        sentence(FIELDS).replace(b"5627", b"5628"),
        sentence(FIELDS)[:-5],
        *(changed(3, bad) for bad in ("", "9927.72", "north")),
        changed(4, ""),
        changed(7, "nan"),
    ],
)
def test_what_is_garbled(line):
    with pytest.raises(ValueError):  # noqa: PT011
        from_nmea(line)


@given(st.integers(1, 11), st.text("0123456789.-AENSW e", max_size=12), st.integers(1, 12))
def test_any_field_gives_a_fix_on_earth_or_a_value_error(at, text, count):
    with suppress(ValueError):
        fix = from_nmea(sentence([*FIELDS[:at], text, *FIELDS[at + 1 :]][: count + 1]))
        assert fix is None or (abs(fix.latitude) <= 90 and abs(fix.longitude) <= 180)


@given(st.floats(-90, 90), st.floats(-180, 180))
def test_the_simulated_gps_is_read_back(latitude, longitude):
    car = SimulatedCar(Point(latitude, longitude), None, speed_kmh=50)
    for say, read in ((gps.nmea_sentence, from_nmea), (gps.gpsd_report, from_gpsd)):
        fix = read(say(car, 1.8e9, has_fix=True))
        assert (fix.latitude, fix.longitude) == pytest.approx(car.position, abs=1e-6)
        assert (round(fix.speed_kmh), fix.time) == (50, 1.8e9)
        assert read(say(car, 1.8e9, has_fix=False)) is None
