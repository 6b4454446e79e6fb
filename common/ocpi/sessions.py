"""A Session or its bill as a charge: where, when energy flowed, and how much."""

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


def _delivery(
    start: float, end: float, periods: Iterable[ChargingPeriod] | None
) -> tuple[float, float]:
    """A session lasts while the car is there, and a visit while it takes its charge."""
    timed = sorted((seconds(each.start_date_time), _is_parking(each)) for each in periods or ())
    while timed and timed[-1][1]:
        end = min(end, timed.pop()[0])
    if timed and timed[0][1]:
        start = max(start, next(at for at, is_parking in timed if not is_parking))
    return start, max(start, end)


def charge_of(session: Session) -> Charge | None:
    """None for one that has not begun. One that was declared invalid has ended with nothing."""
    started_at = seconds(session.start_date_time)
    if session.status not in ("ACTIVE", "COMPLETED", "INVALID") or started_at <= 0:
        return None
    left_at = seconds(session.end_date_time or session.last_updated)
    started_at, ended_at = _delivery(started_at, left_at, session.charging_periods)
    return Charge(
        session.id.lower(),
        session.evse_uid.lower(),
        session.connector_id,
        started_at,
        None if session.status == "ACTIVE" else ended_at,
        0.0 if session.status == "INVALID" else session.kwh,
    )


def billed_charge(cdr: Cdr) -> Charge:
    place = cdr.cdr_location
    return Charge(
        (cdr.session_id or cdr.id).lower(),
        place.evse_uid.lower(),
        place.connector_id,
        *_delivery(seconds(cdr.start_date_time), seconds(cdr.end_date_time), cdr.charging_periods),
        cdr.total_energy,
    )
