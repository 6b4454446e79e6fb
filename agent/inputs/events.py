"""What the car or the site tells its agent, and what the driver asks of it.

Times are seconds since the epoch. An amount is kWh at a charger and litres at a pump.
"""

from itertools import pairwise
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType

from common.control import MAX_WAIT_S, Request
from common.errors import InputError
from common.members import Id
from common.schedule import Schedule, Timestamp, oldest_period_in
from common.site import Fuel, Kind, Latitude, Longitude, Money, Name, Plug, PowerKw, Record
from common.wire import CLOCK_SKEW_S

Level = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=10_000)]
# Which app the page hands a station to. `geo` is the device's own choice.
Navigation = Literal["geo", "apple", "google", "waze", "none"]
READING_LIFETIME_S = 900.0
WIDEST_ZONE_S = 14 * 3600.0

# What became of a past visit. Only the first two count it.
Outcome = Literal[
    "kept for learning",
    "history only",
    "already known",
    "older than the history",
    "in the future",
    "not at this site",
    "nothing to learn from",
]


def is_future(at: float, now: float) -> bool:
    return at > now + CLOCK_SKEW_S


def are_a_zone_apart(one: float, other: float) -> bool:
    """As a logged time is from itself, if its log is imported again in another time zone."""
    return abs(one - other) <= WIDEST_ZONE_S and round(one - other) % 900 == 0


def is_too_old_to_learn(schedule: Schedule, ended_at: float, now: float) -> bool:
    """Neither the round that is open nor a later one would take the visit."""
    open_round = schedule.open_round(now)
    next_round = schedule.period(now) if open_round is None else open_round
    return schedule.period(ended_at) < oldest_period_in(next_round)


def require_not_future(at: float, now: float) -> None:
    if is_future(at, now):
        raise InputError(f"the event is dated {at - now:.0f} s in the future; check the clocks")


class Conditions(Request, frozen=True, kw_only=True):
    latitude: Latitude
    longitude: Longitude
    charge_level: Level | None = None
    temperature_c: Annotated[float, Meta(ge=-90, le=70)] | None = None
    # The mean over the last minutes of driving, as a sign of congestion.
    speed_kmh: Annotated[float, Meta(ge=0, le=400)] | None = None


class Reading(Conditions, frozen=True, kw_only=True, tag="reading"):
    """The car's state now."""

    charge_level: Level
    fuel_level: Level | None = None
    # Capacity now over capacity when new, as the BMS has it.
    battery_health: Annotated[float, Meta(gt=0, le=1.2)] | None = None
    # How long it may be used for.
    lifetime_s: Annotated[float, Meta(gt=0, le=READING_LIFETIME_S)] = READING_LIFETIME_S


class BatterySamples(Request, frozen=True, kw_only=True, tag="battery"):
    """The pack's signals since the last such event, a column each."""

    time_s: Annotated[tuple[Timestamp, ...], Meta(min_length=1)]
    # Positive charges the battery.
    current_a: tuple[Annotated[float, Meta(ge=-1e6, le=1e6)], ...]
    voltage_v: tuple[Annotated[float, Meta(ge=-1e6, le=1e6)], ...]
    temperature_c: tuple[Annotated[float, Meta(ge=-1e6, le=1e6)] | None, ...] | None = None
    charge_level: tuple[Level | None, ...] | None = None

    @property
    def columns(self) -> tuple[tuple[float | None, ...], ...]:
        unknown = (None,) * len(self.time_s)
        optional = (
            unknown if each is None else each for each in (self.temperature_c, self.charge_level)
        )
        return (self.time_s, self.current_a, self.voltage_v, *optional)

    def __post_init__(self) -> None:
        if len(set(map(len, self.columns))) > 1:
            raise ValueError("every column needs as many values as `time_s`")
        if any(earlier >= later for earlier, later in pairwise(self.time_s)):
            raise ValueError("`time_s` has to rise")


class AskHealth(Request, frozen=True, kw_only=True, tag="health"):
    """Asks for the battery's health, its history and the life that is left."""


class VisitMade(Conditions, frozen=True, kw_only=True, tag="visit"):
    """A finished charge or refuel as the car saw it, with the conditions on arrival."""

    kind: Kind
    arrived_at: Timestamp
    started_at: Timestamp
    ended_at: Timestamp
    amount: Amount
    # The connector's nameplate power, and the most that the car takes through it.
    connector_kw: PowerKw | None = None
    inlet_kw: PowerKw | None = None
    # The most that reached the battery. Without those two, it tells which connector was used.
    peak_kw: Annotated[float, Meta(ge=0, le=5000)] | None = None

    def __post_init__(self) -> None:
        if not (self.arrived_at <= self.started_at < self.ended_at and self.amount >= 0.01):
            raise ValueError("a visit needs arrived_at <= started_at < ended_at, and an amount")


class Plan(Record, frozen=True):
    """Another place to start from. A level that is left out is the car's own."""

    latitude: Latitude
    longitude: Longitude
    charge_level: Level | None = None
    fuel_level: Level | None = None


class Recommend(Request, frozen=True, kw_only=True, tag="recommend"):
    """Asks for the ranked list, and keeps offers coming for a while."""

    # Taken first, and in the same step, so that none from the car's own inputs comes between.
    reading: Reading | None = None
    # These two count for this answer alone.
    plan: Plan | None = None
    value_of_time_per_hour: Money | None = None
    # For a list that is live, with its roads. After that, the answer is the best there is.
    wait_s: Annotated[float, Meta(ge=0, le=MAX_WAIT_S)] = 0.0


class Preferences(Request, frozen=True, kw_only=True, tag="preferences"):
    """The driver's choices, which outlast a restart. What is left out stays as it was."""

    # None goes back to the config's.
    value_of_time_per_hour: Money | UnsetType | None = UNSET
    navigation: Navigation | UnsetType = UNSET


class ClaimStation(Request, frozen=True, kw_only=True, tag="claim"):
    """Tells a station that the car is on its way. With no station, withdraws that."""

    station: Id | None = None


class VisitStarted(Request, frozen=True, kw_only=True, tag="visit_started"):
    # The site's own name for this visit. It stays on the device.
    visit: Name
    at: Timestamp
    bank: Annotated[int, Meta(ge=0)] = 0
    # Without it, the bank's first.
    product: Plug | Fuel | None = None
    # An EVSE's uid, at a site that OCPI describes. It takes the place of `bank`.
    point: Name | None = None


class VisitEnded(Request, frozen=True, kw_only=True, tag="visit_ended"):
    visit: Name
    at: Timestamp
    amount: Amount


class SiteVisit(Record, frozen=True, omit_defaults=True):
    """A row of a site's log. With no `bank`, its `point` has to be one of the site's EVSEs."""

    point: str
    started_at: Timestamp
    ended_at: Timestamp
    amount: Amount
    bank: Annotated[int, Meta(ge=0)] | None = None


class ImportSiteVisits(Request, frozen=True, kw_only=True, tag="import_site_visits"):
    """Past visits, oldest first. The answer counts each `Outcome`."""

    # The same for all parts of one import, whose visits are then known to be distinct.
    source: Name
    visits: tuple[SiteVisit, ...]


class ImportCarVisits(Request, frozen=True, kw_only=True, tag="import_car_visits"):
    """Past visits, oldest first. The answer counts each `Outcome`."""

    visits: tuple[VisitMade, ...]


class ClearAudit(Request, frozen=True, kw_only=True, tag="clear_audit"):
    """An operator's word that the fault behind a failed audit has been mended."""


class AskAuditLog(Request, frozen=True, kw_only=True, tag="audit_log"):
    """Asks for the gate's verdicts, and the privacy that is spent and left."""


class AskSample(Request, frozen=True, kw_only=True, tag="battery_sample"):
    """Asks for the battery model and some of the car's own windows, for `audit report`."""
