"""Reads a GPS fix from an NMEA sentence, or from one of gpsd's reports."""

from datetime import UTC, datetime
from typing import Annotated

import msgspec
import pynmea2
from msgspec import Meta, Struct

from common.site import Latitude, Longitude, Record

KMH_PER_KNOT = 1.852
KMH_PER_MPS = 3.6


class Fix(Record, frozen=True):
    latitude: Latitude
    longitude: Longitude
    speed_kmh: Annotated[float, Meta(ge=0, le=1000)] | None
    time: float | None


def _checked(latitude: float, longitude: float, speed: float | None, at: datetime | None) -> Fix:
    time = at and at.replace(tzinfo=at.tzinfo or UTC).timestamp()
    fields = {"latitude": latitude, "longitude": longitude, "speed_kmh": speed, "time": time}
    return msgspec.convert(fields, Fix)


def from_nmea(line: bytes) -> Fix | None:
    """RMC has all that is needed, and every receiver sends it. Raises ValueError."""
    # A receiver's binary messages have no line ends, so they run into the next sentence.
    line = line[max(0, line.rfind(b"$")) :]
    if line[3:7] != b"RMC," or line.startswith(b"$P"):
        return None
    sentence = pynmea2.parse(line.decode("ascii"), check=True)
    # The modes are those of no fix, a manual entry and a simulator.
    if sentence.status != "A" or sentence.data[11:12] in (["N"], ["M"], ["S"]):
        return None
    is_placed = sentence.lat_dir in ("N", "S") and sentence.lon_dir in ("E", "W")
    if not (is_placed and sentence.lat and sentence.lon):
        raise ValueError("a fix with no position")
    knots = sentence.spd_over_grnd
    try:
        at = sentence.datetime
    except TypeError:
        at = None
    speed = None if knots is None else float(knots) * KMH_PER_KNOT
    return _checked(sentence.latitude, sentence.longitude, speed, at)


class _Report(Struct, rename={"kind": "class"}):
    kind: str
    # 2 and 3 are fixes.
    mode: int = 0
    lat: float | None = None
    lon: float | None = None
    speed: float | None = None
    time: datetime | None = None


_REPORTS = msgspec.json.Decoder(_Report)


def from_gpsd(line: bytes) -> Fix | None:
    """Raises ValueError."""
    try:
        report = _REPORTS.decode(line)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if report.kind != "TPV" or report.mode < 2 or report.lat is None or report.lon is None:
        return None
    speed = None if report.speed is None else report.speed * KMH_PER_MPS
    return _checked(report.lat, report.lon, speed, report.time)
