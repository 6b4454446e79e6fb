"""The energy register in a message's meter values, whatever else they hold."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

REGISTER = "Energy.Active.Import.Register"
WH_PER_UNIT = {"wh": 1.0, "kwh": 1000.0}
# Nearest the car first. What the car reports of itself is not the charger's meter.
LOCATIONS = ("Outlet", "Cable", "Body", "Inlet")
PHASES = {"L1": 1, "L2": 2, "L3": 3, "L1-N": 1, "L2-N": 2, "L3-N": 3}
LARGEST_NUMBER = 1e15


class Reading(NamedTuple):
    # By the charger's clock.
    stamp: float | None
    wh: float
    context: str


def as_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_word(value: object, default: str = "") -> str:
    return value if isinstance(value, str) and value else default


def as_number(value: object) -> float | None:
    """Chargers put numbers in strings, and 1.6 asks them to."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and abs(number) < LARGEST_NUMBER else None


def as_stamp(value: object) -> float | None:
    """With no zone it is taken as UTC. If it was local time, the clock is found to be wrong."""
    try:
        moment = datetime.fromisoformat(as_word(value).strip().upper())
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _objects(value: object) -> Iterator[dict[str, Any]]:
    return map(as_object, value if isinstance(value, list) else [value])


def _register_wh(sample: dict[str, Any]) -> float | None:
    if as_word(sample.get("measurand"), REGISTER) != REGISTER:
        return None
    measure = as_object(sample.get("unitOfMeasure")) or sample
    wh_per_unit = WH_PER_UNIT.get(as_word(measure.get("unit"), "Wh").lower())
    value, exponent = as_number(sample.get("value")), as_number(measure.get("multiplier")) or 0
    if value is None or value < 0 or wh_per_unit is None or abs(exponent) > 9:
        return None
    return None if sample.get("format") == "SignedData" else value * wh_per_unit * 10**exponent


def read_meter(meter_values: object) -> list[Reading]:
    readings = []
    for entry in _objects(meter_values):
        # By context, then location, then phase, where 0 is the total.
        found: dict[str, dict[str, dict[int, float]]] = {}
        for sample in _objects(entry.get("sampledValue")):
            phase = PHASES.get(word) if (word := as_word(sample.get("phase"))) else 0
            location = as_word(sample.get("location"), "Outlet")
            wh = _register_wh(sample)
            if wh is not None and phase is not None and location in LOCATIONS:
                locations = found.setdefault(as_word(sample.get("context")), {})
                locations.setdefault(location, {})[phase] = wh
        for context, locations in found.items():
            phases = locations[min(locations, key=LOCATIONS.index)]
            wh = phases.get(0, sum(phases.values()))
            readings.append(Reading(as_stamp(entry.get("timestamp")), wh, context))
    return readings
