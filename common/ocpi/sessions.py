"""A Session or its bill as a charge: where, from when, until delivery stopped, and how much."""

from collections.abc import Iterable
from typing import NamedTuple

from common.ocpi.objects import Cdr, ChargingPeriod, Session, seconds


class Charge(NamedTuple):
    """Its ids are in lower case."""

    id: str
    evse_uid: str
    connector_id: str | None
    started_at: float
    # None while it goes on.
    ended_at: float | None
    energy_kwh: float


def _is_parking(period: ChargingPeriod) -> bool:
    used = {each.type for each in period.dimensions if each.volume > 0}
    return "PARKING_TIME" in used and not used & {"ENERGY", "ENERGY_IMPORT", "TIME"}


def _delivery_end(start: float, end: float, periods: Iterable[ChargingPeriod] | None) -> float:
    """A session lasts until the car leaves, and a visit until it has its charge."""
    for period in sorted(periods or (), key=lambda p: seconds(p.start_date_time), reverse=True):
        if not _is_parking(period):
            break
        end = min(end, seconds(period.start_date_time))
    return max(start, end)


def charge_of(session: Session) -> Charge | None:
    """None for one that has not begun. One that was declared invalid has ended with nothing."""
    started_at = seconds(session.start_date_time)
    if session.status not in ("ACTIVE", "COMPLETED", "INVALID") or started_at <= 0:
        return None
    left_at = seconds(session.end_date_time or session.last_updated)
    ended_at = _delivery_end(started_at, left_at, session.charging_periods)
    return Charge(
        session.id.lower(),
        session.evse_uid.lower(),
        session.connector_id,
        started_at,
        None if session.status == "ACTIVE" else ended_at,
        0.0 if session.status == "INVALID" else session.kwh,
    )


def billed_charge(cdr: Cdr) -> Charge:
    started_at, place = seconds(cdr.start_date_time), cdr.cdr_location
    return Charge(
        (cdr.session_id or cdr.id).lower(),
        place.evse_uid.lower(),
        place.connector_id,
        started_at,
        _delivery_end(started_at, seconds(cdr.end_date_time), cdr.charging_periods),
        cdr.total_energy,
    )
