"""What a GPS says of a simulated car, in NMEA or as gpsd reports it."""

from datetime import UTC, datetime

import msgspec
import pynmea2

from agent.inputs.car.fixes import KMH_PER_KNOT, KMH_PER_MPS
from firmware_sim.hardware.car import SimulatedCar


def _degrees(angle: float, digits: int, hemispheres: str) -> tuple[str, str]:
    degrees, minutes = divmod(round(abs(angle) * 60, 5), 60)
    return f"{degrees:0{digits}.0f}{minutes:08.5f}", hemispheres[angle < 0]


def nmea_sentence(car: SimulatedCar, now: float, *, has_fix: bool) -> bytes:
    moment = datetime.fromtimestamp(now, UTC)
    place = (*_degrees(car.position.latitude, 2, "NS"), *_degrees(car.position.longitude, 3, "EW"))
    fix = ("A", *place, f"{car.speed_kmh / KMH_PER_KNOT:.2f}") if has_fix else ("V", *[""] * 5)
    fields = (f"{moment:%H%M%S.%f}"[:-4], *fix, "", f"{moment:%d%m%y}", "", "", "NA"[has_fix])
    return f"{pynmea2.RMC('GN', 'RMC', fields)}\r\n".encode()


def gpsd_report(car: SimulatedCar, now: float, *, has_fix: bool) -> bytes:
    fix = {
        "mode": 3,
        "time": datetime.fromtimestamp(now, UTC),
        "lat": car.position.latitude,
        "lon": car.position.longitude,
        "speed": car.speed_kmh / KMH_PER_MPS,
    }
    return msgspec.json.encode({"class": "TPV"} | (fix if has_fix else {"mode": 1})) + b"\r\n"
